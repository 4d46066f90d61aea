"""Infer once: `fit`, `from_pymc` and `load`, and the `Fit` that answers every later question."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from inspect import signature
from typing import Any

import pandas as pd

from bestline import zoo
from bestline.api.projections import Projection
from bestline.basics.errors import InputError
from bestline.basics.threads import graphs
from bestline.data.observations import Observations, as_names
from bestline.data.structure import Structure
from bestline.data.tables import read_table
from bestline.inference.clusters import with_clusters_noticed
from bestline.inference.fitting import infer
from bestline.inference.own import OwnResult, adopt
from bestline.inference.result import Result, Settings
from bestline.output import text
from bestline.projection import prediction
from bestline.projection.projecting import project
from bestline.projection.simplification import simplify
from bestline.question.question import Question
from bestline.question.reading import read
from bestline.question.syntax import mentioned

SAMPLING = ("method", "seed", "chains", "draws", "tune", "target_accept", "cores")


class Fit:
    """The posterior over f. Get one from `fit`, `from_pymc` or `load`.

    Attributes:
        model: The zoo model with its settings, or your own `pm.Model`.
        seed: The seed that was used, also when none was given.
    """

    def __init__(self, result: Result) -> None:
        self._result, self.seed = result, result.settings.seed
        self.model = result.pymc_model if isinstance(result, OwnResult) else result.of_zoo("model").model

    def __reduce__(self) -> tuple:
        return Fit, (self._result,)

    @cached_property
    def trace(self) -> Any:
        """The draws as an ArviZ DataTree, in the user's units."""
        from bestline.diagnostics.trace import full_tree

        result = self._result
        return result.trace if isinstance(result, OwnResult) else full_tree(result.of_zoo("trace"))

    @cached_property
    def pymc_model(self) -> Any:
        """A `pm.Model` over the trace's variables, with which PyMC can sample and predict."""
        if isinstance(self._result, OwnResult):
            return self._result.pymc_model
        with graphs():
            return self.model.pymc_model(self._result.observations, self._result.of_zoo("pymc_model").data)

    @property
    def warnings(self) -> list[str]:
        """Sentences on what is wrong with the data or the sampling. Each has a stable `code`."""
        return list(self._result.warnings)

    @property
    def notes(self) -> list[str]:
        """Sentences on how the fit was made."""
        return self._result.notes

    def project(
        self,
        formula: str,
        over: Any = None,
        *,
        weights: Any = None,
        start: Mapping[str, float] | None = None,
        bounds: Mapping[str, tuple] | None = None,
        link: str = "identity",
        debias: bool | None = None,
        by: str | None = None,
        shared: Sequence[str] = (),
    ) -> Projection:
        """The formula's best coefficients over a target.

        Args:
            formula: Terms, as in "y ~ x + I(x**2)"; a named curve, as in "y ~ logistic4(x)"; or, with `start`,
                arithmetic, as in "y ~ a * exp(-k * x)".
            over: A frozen SciPy distribution or a fixed value by input, a table of rows, or None for the observed rows.
            weights: For target rows: the name of their weight column, or a number for each.
            start: A first guess at each coefficient of a curve.
            bounds: The lowest and highest value of any of them, with None for no limit.
            link: "logit" or "log" makes the formula one for the log odds, or the log, of the mean response.
            debias: Whether the residuals are to correct the posterior's own projection. None is the model's default.
        """
        seen = self._result.observations
        question = Question.ask(seen, formula, over, weights, start, bounds, link, debias, by, shared)
        return Projection(project(self._result, question))

    def contrast(
        self,
        input: str,
        values: Sequence[Any] | None = None,
        *,
        over: Any = None,
        weights: Any = None,
        by: str | None = None,
        scale: str = "difference",
        debias: bool | None = None,
    ) -> Projection:
        """The difference that one input makes, with the others held fixed."""
        question = Question.contrast(self._result.observations, input, values, over, weights, by, scale, debias)
        return Projection(project(self._result, question))

    def predict(self, rows: Any, level: float = 0.95) -> pd.DataFrame:
        """At each row, f's `mean`, `sd`, `lower` and `upper`, and `y_lower` and `y_upper` for a new measurement."""
        return prediction.predict(self._result, rows, level)

    def invert(
        self, readings: Any, level: float = 0.95, *, replicates: int = 1, at: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """For each `reading`, the input's `estimate`, `lower` and `upper`, and a `warning` or "".

        Args:
            readings: New values of the response.
            level: Of the intervals, which include the reading's noise and the uncertainty about f.
            replicates: How many measurements each reading is the mean of.
            at: The value of each other input.
        """
        from bestline.projection.inversion import invert

        return invert(self._result, readings, level, replicates, at)

    def simplify(
        self, over: Any = None, *, tolerance: float | None = None, weights: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """For each number of coefficients, the best `formula`, with its `error` against f, `lower` and `upper`.

        `chosen` marks the shortest whose root-mean-square error over the target is within `tolerance`; or, without
        one, the shortest that the data cannot tell from the longest.
        """
        return simplify(self._result, over, weights, tolerance, level)

    def check(self) -> pd.DataFrame:
        """Sampling against closed forms: `sampled`, `closed_form`, `z` in Monte Carlo standard errors, and `ok`."""
        from bestline.diagnostics.checks import check_result

        return check_result(self._result.of_zoo("check()"))

    def log_evidence(self) -> float:
        """log p(y | hyperparameters) of a `weight-prior` or `gp` fit whose hyperparameters are fixed or optimised."""
        from bestline.diagnostics.exact import log_evidence

        return log_evidence(self._result.closed_form("log_evidence()"))

    def loo(self) -> Any:
        """ArviZ's leave-one-out estimate, per row or per group, with Pareto k."""
        from bestline.diagnostics.predictive import loo

        return loo(self._result)

    def loo_pit(self) -> pd.Series:
        """Where each row, or group's mean, falls in its leave-one-out prediction; uniform if the model is right."""
        from bestline.diagnostics.predictive import loo_pit

        return loo_pit(self._result)

    def predictive(self, *, prior: bool = False) -> Any:
        """A DataTree with simulated responses at the observed inputs, for ArviZ's predictive checks."""
        from bestline.diagnostics.predictive import predictive_tree

        return predictive_tree(self._result, prior)

    def plot(self, kind: str = "fit", table: pd.DataFrame | None = None, *, ax: Any = None) -> Any:
        """One of: fit, trace, rank, exact, loo-pit, coverage, predictive, prior-predictive.

        Or invert or simplify, with the `table` that the method of that name gave.
        """
        from bestline.output.plots import plot_fit

        figure = plot_fit(self._result, kind, table, ax)
        return ax or figure

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the data, model and draws to one netCDF file, which `load` and ArviZ open."""
        from bestline.output.storage import save

        save(self._result, path)

    def __repr__(self) -> str:
        return text.describe_result(self._result)

    def _repr_html_(self) -> str:
        from html import escape

        return "".join(f"<p>{escape(line)}</p>" for line in repr(self).splitlines())


def fit(
    data: Any,
    *,
    response: str,
    inputs: Sequence[str] | None = None,
    model: str | zoo.Model = "adaptive",
    method: str = "nuts",
    seed: int | None = None,
    chains: int = 4,
    draws: int = 1000,
    tune: int = 500,
    cores: int | None = None,
    progress: bool = True,
    categorical: Sequence[str] | None = None,
    standard_errors: Any = None,
    target_accept: float | None = None,
    sheet: str | None = None,
    thousands: str | None = None,
    na_values: Any = None,
    lines: tuple[int, int] | None = None,
    family: str | None = None,
    trials: str | int | None = None,
    exposure: str | float | None = None,
    groups: str | Sequence[str] | None = None,
    time: str | None = None,
    input_errors: Mapping[str, str | float] | None = None,
    censored: str | None = None,
    monotone: Mapping[str, str] | None = None,
) -> Fit:
    """Infer f in `response` = f(`inputs`) + noise.

    Args:
        data: A path, a pandas or Polars frame, or a dict of arrays.
        response: The column to explain, or a transform of it such as "log(y)".
        inputs: The columns that f depends on; by default, all the others.
        model: "adaptive", "gp", "polynomial", "weight-prior", "general", "straight", or a model object.
        method: "nuts" samples the hyperparameters; "optimize" takes their best values.
        seed: One seed gives one result, whatever `cores` is.
        chains: Independent NUTS chains.
        draws: Kept draws per chain.
        tune: Warm-up draws per chain.
        cores: Chains to run at once; by default, one per core.
        progress: Whether to show progress on standard error.
        categorical: Inputs to treat as categories although they hold numbers.
        standard_errors: Known errors, to which the model adds any further noise: a column, a number, or one per row.
        target_accept: Nearer 1 gives smaller steps and fewer divergences; by default 0.9, then 0.99 if that diverges.
        sheet: Which of a workbook's sheets to read.
        thousands: The thousands separator, where numbers such as 1,250 leave it open: ",", "." or "none".
        na_values: Further values that mean "missing", such as -999: one, a list, or a dict of either by column.
        lines: The first and last line of the file that hold the table, its header included, counted from 1.
        family: "gaussian", "binomial" or "count". By default binomial for a response of two labels or of 0 and 1.
        trials: For the binomial family, how many trials each row's successes are out of: a column, or one number.
        exposure: For the count family, the time, area or population that each count is for.
        groups: The column that says which rows share a subject, batch or site.
        time: The column along which the noise is correlated. It may also be an input.
        input_errors: By input, its standard error: a number or a column.
    """
    model, settings = zoo.resolve(model), Settings.checked(method, seed, chains, draws, tune, target_accept)
    described = family, trials, exposure, groups, time, input_errors, censored, monotone
    structure = structure_for([model], standard_errors, *described)
    wanted = [response, *mentioned(response), *as_names("inputs", inputs), *structure.columns()]
    frame = read_table(data, wanted, sheet=sheet, thousands=thousands, na_values=na_values, lines=lines)
    observations = read(frame, response, inputs, categorical, standard_errors, structure)
    return Fit(fitted(observations, frame, model, settings, cores, progress))


def fitted(
    observations: Observations,
    frame: pd.DataFrame,
    model: zoo.Model,
    settings: Settings,
    cores: int | None,
    progress: bool,
) -> Result:
    """For rows that have been read already. Their `frame` is searched for groups that were not declared."""
    return with_clusters_noticed(infer(observations, model, settings, cores, progress), frame)


def sampling_from(**given: Any) -> tuple[Settings, int | None, bool]:
    """The last three arguments of `fitted`, from any of `fit`'s on sampling, with its defaults for the rest."""
    defaults = {name: signature(fit).parameters[name].default for name in (*SAMPLING, "progress")}
    for name in given.keys() - defaults.keys():
        raise TypeError(f"Unexpected keyword argument {name!r}.")
    *settings, cores, progress = (defaults | given).values()
    return Settings.checked(*settings), cores, progress


def structure_for(models: Sequence[zoo.Model], standard_errors: Any, *given: Any, **named: Any) -> Structure:
    """The family is told from the response only where every model, and every other argument, could go with it."""
    structure = Structure.asked(*given, **named)
    may_guess = standard_errors is None and all(map(zoo.takes_families, models))
    return structure if may_guess else replace(structure, family=structure.family or "gaussian")


def from_pymc(
    model: Any,
    trace: Any,
    data: Any,
    *,
    response: str,
    inputs: Mapping[str, str] | Sequence[str],
    f: str = "f",
    na_values: Any = None,
    lines: tuple[int, int] | None = None,
) -> Fit:
    """A `Fit` from your own sampled PyMC model, which is left as it was found.

    Args:
        model: The `pm.Model`.
        trace: What `pm.sample` returned for it.
        data: The table that it was fitted to.
        response: The column that it explains.
        inputs: For each column, the name of the `pm.Data` through which f takes new values of it. A list means
            the same names. Columns that share a matrix are its columns, in order.
        f: The variable that is the mean response, in the response's units.
        na_values: As for `fit`.
        lines: As for `fit`.
    """
    containers = dict(inputs) if isinstance(inputs, Mapping) else {name: name for name in as_names("inputs", inputs)}
    if not all(isinstance(name, str) for name in containers.values()):
        raise InputError("inputs must give each column the name of a pm.Data, as in {'dose': 'x'}.")
    frame = read_table(data, [response, *containers], na_values=na_values, lines=lines)
    return Fit(adopt(model, trace, read(frame, response, list(containers)), containers, f))


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a file that `Fit.save` wrote. No code in it is run, and the source table is not needed."""
    from bestline.output import storage

    return Fit(storage.load(path))


def result_of(fit: Fit) -> Result:
    """The record behind a fit, for the layers below."""
    return fit._result  # noqa: SLF001  This module owns the class.
