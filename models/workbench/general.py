"""What the general model's scripts do: set the plain model beside its fast form and the classical answer."""

import inspect
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import bestline
from bestline.api.fits import result_of
from workbench.script import as_script, run_size, sample_plainly, save, section, summary

Z_LIMIT = 4


def walk_through(build, described, benchmark, link):
    """Run a model script. The exit status is 1 if the two forms disagree, and 2 for bad input.

    `build` makes the plain model from a table, and `described` is what `bestline.fit` must be told of that table.
    """

    def run(frame, arguments):
        section("The model", inspect.getsource(build))
        size, formula = run_size(arguments), arguments.formula or "y ~ x"
        fitted = bestline.fit(frame, response="y", inputs=["x"], seed=arguments.seed, **described, **size)
        seen, line = result_of(fitted).observations, fitted.project(formula, link=link)
        own = sample_plainly(build(_as_read(seen)), seen, arguments.seed, size, "diag")
        plain = own.project(formula, seen.true_rows, link=link)
        section("ArviZ summary of the fast form", summary(fitted.trace, (h.name for h in fitted.model.hyperparameters)))
        section("Projection", line)
        columns = {"plain PyMC": plain, "fast form": line, **({"classical": line.classical} if line.classical else {})}
        section("Coefficients by three routes", pd.DataFrame({k: v.summary().stack() for k, v in columns.items()}))
        z = _gaps(plain.draws.to_numpy(), line.draws.to_numpy())
        print(f"The two forms' means differ by at most {z.max():.1f} Monte Carlo standard errors.")
        print(*(f"Warning for the plain model: {warning}" for warning in plain.warnings), sep="\n")
        section("The fast form's own checks", checks := fitted.check())
        section("Leave-one-out, with Pareto k", fitted.loo())
        section("Power-scaling sensitivity of the coefficients", line.sensitivity())
        kinds = ["trace", "rank", "fit", "loo-pit", "coverage", "predictive", "prior-predictive"]
        figures = {"plain-trace": own.plot("trace"), **{kind: fitted.plot(kind) for kind in kinds}}
        save(figures | {kind: line.plot(kind) for kind in ("projection", "coefficients")}, arguments.out)
        return 0 if z.max() < Z_LIMIT and checks["ok"].all() else 1

    return as_script(run, benchmark, Path(inspect.getfile(build)).stem, "y ~ x; the columns are named as in build")


def _as_read(seen):
    """The table in plain numbers, without its incomplete rows."""
    size = seen.by_row.get("size", 1)
    columns = {"x": seen.x[:, 0], "y": np.round(seen.y * size) if "size" in seen.by_row else seen.y}
    errors = seen.by_row.get("input_errors", 0 * seen.x)[:, 0]
    named = {name: seen.by_row.get(name) for name in ("group", "time")}
    return pd.DataFrame(columns | named | {"n": size, "exposure": size, "x_se": errors})


def _gaps(*pair):
    errors = [array_stats.mcse(draws, chain_axis=0, draw_axis=1) for draws in pair]
    return np.abs(pair[0].mean(axis=(0, 1)) - pair[1].mean(axis=(0, 1))) / np.hypot(*errors)
