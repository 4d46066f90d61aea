"""What the scripts in models/ do: state a model, sample it, project, check and plot."""

import argparse
import inspect
import sys
import textwrap
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd

from bestline import zoo
from bestline.checks import check_sampler
from bestline.errors import InputError
from bestline.exact import gridded
from bestline.fitting import Fit, fit
from bestline.observations import observe
from bestline.predictive import closed_form_loo
from bestline.question import Question
from bestline.syntax import vet
from bestline.tables import read_table


def _section(title: str, body: Any) -> None:
    shown = body.to_string(float_format="{:.5g}".format) if isinstance(body, pd.DataFrame) else body
    print(f"\n== {title}\n{shown}")


def _loo_table(fitted: Fit) -> tuple[pd.DataFrame, str]:
    (exact, method), loo = closed_form_loo(fitted), fitted.loo()
    columns = {
        "elpd ArviZ": loo.elpd_i.to_numpy(),
        "elpd closed form": exact["elpd"].to_numpy(),
        "PIT ArviZ": fitted.loo_pit().to_numpy(),
        "PIT closed form": exact["pit"].to_numpy(),
        "Pareto k": loo.pareto_k.to_numpy(),
    }
    return pd.DataFrame(columns, exact.index.rename("row")), method


def walk_through(
    model: zoo.Model, benchmark: Callable[[np.random.Generator], pd.DataFrame], formula: str, over: Any
) -> int:
    """Run a model script. The exit status is 1 if a check fails, and 2 for bad input."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("file", nargs="?", help="a table to fit instead of the simulated benchmark")
    parser.add_argument(
        "formula", nargs="?", help="for that table (default: y, or else the last column, on all the others)"
    )
    parser.add_argument("--quick", action="store_true", help="2 chains of 400 draws")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("out") / model.name, help="the folder for plots")
    arguments = parser.parse_args()
    try:
        arguments.out.mkdir(parents=True, exist_ok=True)
        if arguments.file:
            frame, over = read_table(arguments.file), None
            formula = arguments.formula or f"`{'y' if 'y' in frame else frame.columns[-1]}` ~ ."
        else:
            frame = benchmark(np.random.default_rng(abs(arguments.seed)))
        with warnings.catch_warnings(action="ignore"):  # The tables show Pareto k.
            return _run(model, frame, formula, over, arguments)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


def _run(model: zoo.Model, frame: pd.DataFrame, formula: str, over: Any, arguments: argparse.Namespace) -> int:
    syntax = vet(formula, list(frame.columns))
    columns, formula = syntax.roles(), syntax.text
    Question.ask(observe(frame, **columns), formula, over)
    parts = [getattr(model, name) for name in ("pymc_model", "process", "noise") if hasattr(model, name)]
    _section("The model", "\n".join(textwrap.dedent(inspect.getsource(part)) for part in parts))

    size: dict[str, Any] = {"chains": 2, "draws": 400, "tune": 400} if arguments.quick else {}
    fitted = fit(frame, model=model, seed=arguments.seed, **columns, **size)
    projection = fitted.project(formula, over)
    names = [name for name in fitted.trace["posterior"].data_vars if name not in {"rotated_weights", "noise_factor"}]
    _section(
        "ArviZ summary", pd.DataFrame(arviz_stats.summary(fitted.trace, var_names=names, ci_prob=0.95, round_to="none"))
    )
    _section("Projection", projection)
    checks = pd.concat([check_sampler(fitted), projection.check()])
    _section("Sampled against closed form", checks)
    table, method = _loo_table(fitted)
    _section(f"Leave-one-out: ArviZ against closed form, with hyperparameters {method}", table.head(30))
    totals = table.sum()
    print(
        f"elpd of all {len(table)} rows: ArviZ {totals['elpd ArviZ']:.3f}, closed form {totals['elpd closed form']:.3f}"
    )
    table.to_csv(arguments.out / "loo.csv")

    kinds = ["trace", "rank", "fit", "loo-pit", "coverage", "predictive"]
    if model.has_proper_prior:
        _section("Power-scaling sensitivity of the coefficients", projection.sensitivity())
        kinds.append("prior-predictive")
    figures = {kind: fitted.plot(kind) for kind in kinds} | {
        k: projection.plot(k) for k in ("projection", "coefficients")
    }
    # Past three hyperparameters, the coefficients' mixture is the exact density that there is.
    figures["exact"] = fitted.plot("exact") if gridded(fitted) else figures["coefficients"]
    for kind, figure in figures.items():
        figure.savefig(arguments.out / f"{kind}.png", dpi=110)
    print(f"\nSaved {len(figures)} plots in {arguments.out}")
    return 0 if checks["ok"].all() else 1
