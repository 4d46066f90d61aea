"""What the scripts of models with a closed form do: set the plain model beside that and beside its fast form."""

import inspect

import numpy as np
import pandas as pd

import bestline
from bestline import InputError
from bestline.api.fits import result_of
from bestline.api.projections import answer_of
from bestline.diagnostics.checks import check_sampler
from bestline.diagnostics.exact import gridded
from bestline.question.question import Question
from bestline.question.reading import read
from bestline.question.syntax import vet
from workbench.references import closed_form_coefficients, closed_form_loo, log_density_gaps
from workbench.script import as_script, run_size, sample_plainly, save, section, summary


def walk_through(build, model, benchmark, formula, over):
    """Run a model script. The exit status is 1 if a check of the fast form fails, and 2 for bad input.

    `build` makes the plain model from a matrix of inputs and a response, and `model` is its fast form.
    """

    def run(frame, arguments):
        if not arguments.file:
            return _run(build, model, frame, formula, over, arguments)
        asked = arguments.formula or f"`{'y' if 'y' in frame else frame.columns[-1]}` ~ ."
        return _run(build, model, frame, asked, None, arguments)

    return as_script(run, benchmark, model.name, "y, or else the last column, on all the others")


def _verdict(gaps):
    if gaps is None:
        return "The plain model has other variables than the fast form, so the columns need not agree."
    largest, typical = np.max(np.abs(gaps)), np.median(np.abs(gaps))
    if largest < 1e-5:
        return f"The plain model and the fast form are one model: their log densities agree to {largest:.0e}."
    return (
        f"The plain model's log density is off the fast form's by {typical:.2g} typically, and {largest:.2g} at most.\n"
        "If you changed the model, that is why. If not, stock PyMC has run out of digits. It forms the covariance\n"
        "matrix, whose entries keep 16 digits, and with precise data the noise variance is in the last few of them.\n"
        "NUTS then sees a rough density, and may diverge or stall. The tests hold the fast form to 60-digit arithmetic."
    )


def _three_columns(build, line, formula, over, seed, size):
    """Print the plain model's coefficients, the closed form's and the fast form's. Returns the plain model's plots."""
    answer, columns, figures = answer_of(line), {}, {}
    observations = answer.result.observations
    if any(column.levels for column in observations.inputs):
        verdict = "The plain model takes numbers only, so it is left out. Give categories as columns of 0 and 1."
    else:
        plain = build(observations.x, observations.y)
        own = sample_plainly(plain, observations, seed, size)
        verdict, figures = _verdict(log_density_gaps(plain, answer.result)), {"plain-trace": own.plot("trace")}
        try:
            drawn = own.project(formula, over)
            columns["plain PyMC"], figures["plain-projection"] = drawn.summary(), drawn.plot()
            verdict += "".join(f"\nWarning for the plain model: {warning}" for warning in drawn.warnings)
        except InputError as error:
            verdict += f"\nThe plain model cannot be projected. {error}"
    exact, method = closed_form_coefficients(answer)
    columns |= {"closed form": exact.summary(line.terms, 0.95), "fast form": line.summary()}
    table = pd.DataFrame({name: column.stack() for name, column in columns.items()})
    section(f"Coefficients by three routes; the closed form has its hyperparameters {method}", table)
    print(verdict)
    if answer.correction:
        print("The fast form's column also has the library's correction by the residuals.")
    return figures


def _leave_one_out(fitted, folder):
    (exact, method), loo = closed_form_loo(result_of(fitted)), fitted.loo()
    columns = {
        "elpd ArviZ": loo.elpd_i.to_numpy(),
        "elpd closed form": exact["elpd"].to_numpy(),
        "PIT ArviZ": fitted.loo_pit().to_numpy(),
        "PIT closed form": exact["pit"].to_numpy(),
        "Pareto k": loo.pareto_k.to_numpy(),
    }
    table = pd.DataFrame(columns, exact.index.rename("row"))
    section(f"Leave-one-out: ArviZ against closed form, with hyperparameters {method}", table.head(30))
    print(f"elpd of all {len(table)} rows: ArviZ {float(loo.elpd):.3f}, closed form {exact['elpd'].sum():.3f}")
    table.to_csv(folder / "loo.csv")


def _run(build, model, frame, formula, over, arguments):
    syntax = vet(formula, list(frame.columns))
    columns, formula = syntax.roles(), syntax.text
    Question.ask(read(frame, **columns), formula, over)
    section("The model", inspect.getsource(build))

    size = run_size(arguments)
    fitted = bestline.fit(frame, model=model, seed=arguments.seed, **columns, **size)
    line, result = fitted.project(formula, over), result_of(fitted)
    figures = _three_columns(build, line, formula, over, arguments.seed, size)
    section("ArviZ summary of the fast form", summary(fitted.trace, result.variables))
    section("Projection", line)
    checks = pd.concat([check_sampler(result), line.check()])
    section("Sampled against closed form", checks)
    _leave_one_out(fitted, arguments.out)

    kinds = ["trace", "rank", "fit", "loo-pit", "coverage", "predictive", *["exact"] * bool(gridded(result))]
    if model.has_proper_prior:
        section("Power-scaling sensitivity of the coefficients", line.sensitivity())
        kinds.append("prior-predictive")
    figures |= {kind: fitted.plot(kind) for kind in kinds} | {k: line.plot(k) for k in ("projection", "coefficients")}
    save(figures, arguments.out)
    return 0 if checks["ok"].all() else 1
