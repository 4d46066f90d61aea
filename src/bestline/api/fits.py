"""The `Fit`, which answers every question about f."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from bestline.api.projections import Projection
from bestline.basics.progress import clocked
from bestline.basics.threads import graphs
from bestline.data.as_table import as_table
from bestline.inference.own import OwnResult
from bestline.inference.result import Result
from bestline.projection import prediction
from bestline.projection.components import variance_components
from bestline.projection.inversion import invert
from bestline.projection.optimum import optimum
from bestline.projection.projecting import project
from bestline.projection.simplification import simplify
from bestline.projection.suggestions import suggest_for_optimum
from bestline.question.question import Question
from bestline.report import text


class Fit:
    """The posterior over f. Get one from `fit`, `from_pymc` or `load`.

    Attributes:
        model: The zoo model with its settings, or your own `pm.Model`.
        seed: The seed that was used, also when none was given.

    Example:
        >>> fit = bestline.fit("examples/simulated_drag.csv", response="force", seed=1)
        >>> fit.model.name
        'adaptive'
    """

    def __init__(self, result: Result, progress: bool = False) -> None:
        self._result, self._progress, self.seed = result, progress, result.settings.seed
        self.model = result.pymc_model if isinstance(result, OwnResult) else result.of_zoo("model").model

    def __reduce__(self) -> tuple:
        return Fit, (self._result, self._progress)

    @cached_property
    @clocked("Assembling the trace")
    def trace(self) -> Any:
        """The draws as an ArviZ DataTree, in the user's units."""
        from bestline.diagnostics.trace import full_tree

        result = self._result
        return result.trace if isinstance(result, OwnResult) else full_tree(result.of_zoo("trace"))

    @cached_property
    @clocked("Building the PyMC model")
    def pymc_model(self) -> Any:
        """A `pm.Model` over the trace's variables, with which PyMC can sample and predict."""
        if isinstance(self._result, OwnResult):
            return self._result.pymc_model
        result = self._result.with_prior("pymc_model")
        with graphs():
            return result.model.pymc_model(result.observations, result.data)

    @property
    def table(self) -> pd.DataFrame:
        """The fitted rows, in the columns that the fit used, so that any saved fit can be fitted again."""
        return as_table(self._result.observations)

    @property
    @clocked("Checking the fit")
    def warnings(self) -> list[str]:
        """Sentences on what is wrong with the data or the sampling. Each has a stable `code`."""
        return list(self._result.warnings)

    @property
    @clocked("Checking the fit")
    def notes(self) -> list[str]:
        """Sentences on how the fit was made."""
        return self._result.notes

    @clocked("Projecting")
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
        cycles: bool = True,
    ) -> Projection:
        """Find a formula's best coefficients over a target.

        Args:
            formula: Terms, as in "y ~ x + I(x**2)"; a named curve, as in "y ~ logistic4(x)"; or, with `start`,
                arithmetic, as in "y ~ a * exp(-k * x)".
            over: The target. None is the observed rows, each by its trials or exposure, and "population" the population
                that they sample. A dict gives inputs a SciPy distribution or a fixed value, and the others keep their
                observed values. A table gives rows. A target that names one group is about that group.
            weights: The weights of the target's rows, or the sampling weights of the fitted ones: a column's name, or a
                number for each row.
            start: A first guess at each coefficient of a curve.
            bounds: The lowest and highest value of any of them, with None for no limit. Equal bounds fix one.
            link: "logit", "probit", "cloglog" or "log" makes the formula one for that function of f, as in a GLM.
            debias: Whether the residuals are to correct the posterior's own projection. None leaves it to the model.
            by: An input whose levels each get their own coefficients, named as in middle[a]; or a column of `groups`,
                whose groups each get theirs, partly pooled.
            shared: The coefficients that the levels of `by` have in common.
            cycles: False leaves f's cycles out, which gives the trend that they lie on.

        Returns:
            A `Projection`.

        Raises:
            InputError: If the formula cannot be read, or is undefined or collinear over the target.

        Example:
            >>> from scipy import stats
            >>> line = fit.project("force ~ speed", over={"speed": stats.norm(20, 4)})
            >>> line.terms
            ['Intercept', 'speed']
        """
        data = self._result.observations
        question = Question.ask(data, formula, over, weights, start, bounds, link, debias, by, shared, cycles)
        return Projection(project(self._result, question), self._progress)

    @clocked("Finding the contrast")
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
        """Find the difference that one input makes, with the others held fixed.

        This is the mean of f over the target with the input at each later value, against that mean at the first. It is
        also called standardisation, g-computation, or the average treatment effect.

        Args:
            input: The input to vary.
            values: The values to compare, the reference first. By default they are a category's levels, or a two-valued
                input's two values, sorted.
            over: As for `Fit.project`, or "treated" for the population that has the last of the `values`.
            weights: As for `Fit.project`.
            by: An input or a column of `groups`, whose levels each get their own contrast, over their target rows.
            scale: "difference", "ratio" or "odds". For a response such as log(y), the ratio is of y's geometric means.
            debias: As for `Fit.project`.

        Returns:
            A `Projection` with a term for each contrast.

        Raises:
            InputError: If a number with many values is given no `values`, or f is out of the scale's range.

        Example:
            >>> fit.contrast("speed", [10, 20]).terms
            ['speed: 20 vs 10']
        """
        question = Question.contrast(self._result.observations, input, values, over, weights, by, scale, debias)
        return Projection(project(self._result, question), self._progress)

    @clocked("Predicting")
    def predict(self, rows: Any, level: float = 0.95, *, debias: bool | None = None) -> pd.DataFrame:
        """Predict f, and a new measurement, at some rows.

        Args:
            rows: A table with a column for each input: a path, a frame, or a dict of arrays. With a column of `groups`,
                f is each group's own, and an unknown label is a new group. With that of `time`, a new measurement
                follows the rows near it in time. It has its row's trials or exposure, or else the median, and
                the median of any `standard_errors`.
            level: The probability that each interval holds.
            debias: False gives the posterior's own f, without the remainder that the residuals show.

        Returns:
            A DataFrame with f's `mean`, `sd`, `lower` and `upper`, and the prediction interval from `y_lower` to
            `y_upper`. With `time` it also has the forecast, `y_mean`. A row with an empty input is empty.

        Raises:
            InputError: If an input has no column, or has a category that the fit has not seen.

        Example:
            >>> at = fit.predict({"speed": [20]}).iloc[0]
            >>> print(at["y_lower"] < at["lower"] < at["mean"] < at["upper"] < at["y_upper"])
            True
        """
        return prediction.predict(self._result, rows, level, debias)

    @clocked("Inverting")
    def invert(
        self, readings: Any, level: float = 0.95, *, replicates: int = 1, at: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Find the input behind each new reading, which is also called inverse prediction.

        Args:
            readings: New values of the response.
            level: The probability that each interval holds, given the reading's noise and the uncertainty about f.
            replicates: How many measurements each reading is the mean of.
            at: The value of each other input, and any group.

        Returns:
            A DataFrame with each `reading`, the input's `estimate`, `lower` and `upper`, and a `warning` or "".

        Raises:
            InputError: If a reading is no number, or `at` does not leave exactly one numeric input free.

        Example:
            >>> round(fit.invert([288])["estimate"].item())
            20
        """
        return invert(self._result, readings, level, replicates, at)

    @clocked("Searching for the best setting")
    def optimum(
        self, goal: str = "maximum", *, at: Mapping[str, Any] | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Find the setting at which f is highest or lowest, within the ranges that were measured.

        Args:
            goal: "maximum" or "minimum".
            at: The value of each input that is not to be chosen, and any group.
            level: The probability that each interval holds.

        Returns:
            A DataFrame with a row for each input that is chosen and a last one for f there: the `median`, `lower` and
            `upper`, and a `warning` or "". A category has its likeliest best level, and no interval.

        Raises:
            InputError: If the goal is unknown, or `at` has an unknown category or leaves no input free.

        Example:
            >>> fit.optimum().loc["speed", "warning"].code
            'at-edge'
        """
        return optimum(self._result, goal, at, level)

    @clocked("Choosing the next inputs")
    def suggest(
        self, k: int = 1, goal: str = "maximum", *, at: Mapping[str, Any] | None = None, candidates: Any = None
    ) -> pd.DataFrame:
        """Choose the next inputs to measure, in order to find the `optimum`.

        Args:
            k: How many to choose.
            goal: As for `Fit.optimum`.
            at: As for `Fit.optimum`.
            candidates: A table of the inputs that can be measured; by default, any within the data's ranges.

        Returns:
            A DataFrame of inputs in order, with the expected `narrowing` so far of the sds of the best setting and of f
            there.

        Raises:
            InputError: As for `Fit.optimum` and `Projection.suggest`.

        Example:
            >>> fit.suggest(2).shape
            (2, 2)
        """
        return suggest_for_optimum(self._result, k, goal, at, candidates)

    def variance_components(self, level: float = 0.95) -> pd.DataFrame:
        """Give the sds of the random effects and of the noise, in your units, as a mixed model reports them.

        Args:
            level: The probability that each interval holds.

        Returns:
            A DataFrame with the `median`, `lower` and `upper` of rows such as "Subject: Intercept", "Subject: Days",
            their correlation, and "Residual". An intercept is at inputs of zero. Under a link the sds are on its scale.

        Raises:
            InputError: If the fit has neither groups nor time.

        Example:
            >>> batches = {"batch": list("aabbccddee"), "x": [0, 1] * 5, "y": [1, 2, 4, 5.2, 2, 2.9, 7, 8, 3, 4.1]}
            >>> bestline.fit(batches, response="y", groups="batch").variance_components().index[0]
            'batch: Intercept'
        """
        return variance_components(self._result, level)

    @clocked("Searching for formulas")
    def simplify(
        self, over: Any = None, *, tolerance: float | None = None, weights: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Find the best formula of each size, and the shortest that is good enough.

        Args:
            over: As for `Fit.project`.
            tolerance: The root-mean-square error to allow, in the response's units. Without one, the shortest formula
                that the data cannot tell from the most accurate is chosen.
            weights: As for `Fit.project`.
            level: The probability that each interval holds.

        Returns:
            A DataFrame by number of coefficients: the `formula`, its `error` against f with `lower` and `upper`, and
            whether it is `chosen`.

        Raises:
            InputError: If the target cannot be read, or `tolerance` is not positive.

        Example:
            >>> fit.simplify(tolerance=1000).query("chosen")["formula"].item()
            'force ~ 1'
        """
        return simplify(self._result, over, weights, tolerance, level)

    @clocked("Checking against closed forms")
    def check(self) -> pd.DataFrame:
        """Compare the sampler's draws with closed forms.

        Returns:
            A DataFrame of `sampled`, `closed_form`, `z` in Monte Carlo standard errors, and `ok`.

        Raises:
            InputError: If the fit is of your own model.

        Example:
            >>> print(fit.check()["ok"].all())
            True
        """
        from bestline.diagnostics.checks import check_result

        return check_result(self._result.of_zoo("check()"))

    def log_evidence(self) -> float:
        """Compute the log marginal likelihood, log p(y | hyperparameters).

        Returns:
            That number.

        Raises:
            InputError: Unless the fit is a `weight-prior` or `gp` whose hyperparameters are fixed or optimised.

        Example:
            >>> best = bestline.fit("examples/simulated_drag.csv", response="force", model="gp", method="optimize")
            >>> print(best.log_evidence() < 0)
            True
        """
        from bestline.diagnostics.exact import log_evidence

        return log_evidence(self._result.closed_form("log_evidence()"))

    @clocked("Leaving out rows")
    def loo(self) -> Any:
        """Estimate how well each row, or each whole group, is predicted from the others.

        Returns:
            ArviZ's leave-one-out estimate, with `elpd` and Pareto k.

        Raises:
            InputError: If your own model has no likelihood term for each row.

        Example:
            >>> fit.loo().pareto_k.shape
            (24,)
        """
        from bestline.diagnostics.predictive import loo

        return loo(self._result)

    @clocked("Leaving out rows")
    def loo_pit(self) -> pd.Series:
        """Find where each row, or each group's mean, falls in its leave-one-out prediction.

        Returns:
            A Series of probabilities, which are uniform if the model is right.

        Raises:
            InputError: If your own model has no likelihood term for each row.

        Example:
            >>> print(fit.loo_pit().between(0, 1).all())
            True
        """
        from bestline.diagnostics.predictive import loo_pit

        return loo_pit(self._result)

    @clocked("Simulating responses")
    def predictive(self, *, prior: bool = False) -> Any:
        """Simulate responses at the observed inputs, for ArviZ's predictive checks.

        Args:
            prior: Whether to simulate from the prior instead of the posterior.

        Returns:
            A DataTree with `observed_data`, and `posterior_predictive` or `prior_predictive`.

        Raises:
            InputError: If the prior is wanted and is improper, or was loaded as text.

        Example:
            >>> fit.predictive()["posterior_predictive"]["y"].shape[-1]
            24
        """
        from bestline.diagnostics.predictive import predictive_tree

        return predictive_tree(self._result, prior)

    @clocked("Plotting")
    def plot(self, kind: str = "fit", table: pd.DataFrame | None = None, *, ax: Any = None) -> Any:
        """Draw f, or a diagnostic.

        Args:
            kind: "fit", "prior" (draws of f), "forecast", "components", "trace", "rank", "exact", "loo-pit",
                "coverage", "predictive" or "prior-predictive"; or "invert", "optimum" or "simplify". Of more than 18
                variables, "trace" and "rank" show those with the highest R-hat.
            table: For the last three kinds, what the method of that name returned.
            ax: Matplotlib axes to draw on, if the plot has one panel.

        Returns:
            A matplotlib figure, or `ax` if that was given.

        Raises:
            InputError: If the kind is unknown, does not suit the fit, or has too many panels for `ax`.

        Example:
            >>> fit.plot("loo-pit").savefig("loo-pit.png")
        """
        from bestline.report.plots import plot_fit

        figure = plot_fit(self._result, kind, table, ax)
        return ax or figure

    @clocked("Saving")
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the data, the model and the draws to one netCDF file, which `load` and ArviZ open.

        Args:
            path: The file to write. A saved fit that is there is replaced once the new one is whole, and its
                permissions are kept.

        Raises:
            InputError: If the file cannot be written or is of another kind, or the fit is of your own model.

        Example:
            >>> fit.save("drag.nc")
        """
        from bestline.storage.files import save

        save(self._result, path)

    @clocked("Checking the fit")
    def __repr__(self) -> str:
        return text.describe_result(self._result)

    def _repr_html_(self) -> str:
        from html import escape

        return "".join(f"<p>{escape(line)}</p>" for line in repr(self).splitlines())


def result_of(fit: Fit) -> Result:
    """The record behind a fit, for the layers below."""
    return fit._result  # noqa: SLF001  This module owns the class.
