"""Project many times: the `Projection` that a fit gives for a formula and a target."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bestline.api.coefficients import Coefficients
from bestline.basics.errors import InputError
from bestline.basics.progress import clocked
from bestline.projection.answer import Answer
from bestline.projection.derivative import average_derivative
from bestline.projection.derived import derive
from bestline.projection.groups import GroupsAnswer
from bestline.projection.inversion import invert
from bestline.projection.linked import LinkedAnswer
from bestline.projection.prediction import predict_formula
from bestline.projection.suggestions import suggest
from bestline.question.baselines import Classical
from bestline.question.classical import LeastSquares
from bestline.report import text


class Projection(Coefficients):
    """The posterior of a formula's best coefficients over a target. Get one from `Fit.project` or `Fit.contrast`.

    Attributes:
        terms: The names of the coefficients, in order.

    Example:
        >>> from scipy import stats
        >>> line = fit.project("force ~ speed", over={"speed": stats.norm(20, 4)})
        >>> line.draws.dims
        ('chain', 'draw', 'term')
    """

    def __init__(self, answer: Answer, progress: bool = False) -> None:
        super().__init__(answer.terms, answer.distribution)
        self._answer, self._progress = answer, progress

    @clocked("Drawing the coefficients")
    def _sampled(self) -> np.ndarray:
        return self._answer.draws

    @property
    @clocked("Checking the answer")
    def explained(self) -> float:
        """The share of f's variance over the target that the formula follows; negative if worse than a constant."""
        return self._answer.explained

    @property
    def beyond_data(self) -> float:
        """The largest share of a coefficient's variance that comes from what f does outside the observed ranges."""
        return self._answer.beyond_data

    @property
    @clocked("Checking the answer")
    def warnings(self) -> list[str]:
        """Sentences on why the answer may not be trusted, the fit's own included. Each has a stable `code`."""
        return list(self._answer.warnings)

    @property
    @clocked("Checking the answer")
    def notes(self) -> list[str]:
        """Sentences on what the answer means and how it was found, of which the printout has only a few."""
        return text.notes(self._answer)

    @property
    def least_squares(self) -> LeastSquares | None:
        """The same formula fitted straight to the rows, or None where they cannot determine it or it has a link."""
        return self._answer.least_squares

    @property
    @clocked("Fitting the classical model")
    def classical(self) -> Classical | None:
        """Least squares or a GLM, with the errors that suit the rows; or None where they cannot determine it."""
        return self._answer.classical

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Give the odds, rate or hazard ratios of a projection through a link.

        Args:
            level: The probability that each interval holds.

        Returns:
            A DataFrame with each term's `ratio` per unit, which is the median, and `lower` and `upper`.

        Raises:
            InputError: If there is no link, or it is the probit.

        Example:
            >>> fit.project("force ~ speed", link="log").ratios().columns.tolist()
            ['ratio', 'lower', 'upper']
        """
        if not isinstance(self._answer, LinkedAnswer | GroupsAnswer) or not self._answer.question.link:
            raise InputError(
                'Ratios need a link. Project with link="logit" or link="log", or ask for a contrast with '
                'scale="ratio" and read its summary().'
            )
        return self._answer.ratios(level)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Summarise the coefficients.

        Args:
            level: The probability that each interval holds.

        Returns:
            A DataFrame with each term's `mean`, `sd`, and equal-tailed interval from `lower` to `upper`. For a curve or
            a ratio it also has the `median`, which is what is printed.

        Raises:
            InputError: If `level` is not between 0 and 1.

        Example:
            >>> slope = line.summary().loc["speed"]
            >>> print(slope["lower"] < 16.8 < slope["upper"])
            True
        """
        return self._answer.summary(level)

    @clocked("Fitting the classical model")
    def comparison(self, level: float = 0.95) -> pd.DataFrame:
        """Give the printed table, with the classical answers, as numbers.

        Args:
            level: The probability that each interval holds.

        Returns:
            A DataFrame by term and method, with the `estimate`, `sd`, `lower` and `upper`.

        Raises:
            InputError: If `level` is not between 0 and 1.

        Example:
            >>> line.comparison().loc["speed"].index.tolist()
            ['bestline', 'least squares']
        """
        answers = {"bestline": self._answer} | {name: each for name, each in self._answer.baselines.items() if each}
        tables = {name: each.summary(level) for name, each in answers.items()}
        tables = {name: table.assign(estimate=table.get("median", table["mean"])) for name, table in tables.items()}
        return pd.concat(tables, names=["method"]).swaplevel().loc[self.terms, ["estimate", "sd", "lower", "upper"]]

    @clocked("Predicting")
    def predict(self, rows: Any, level: float = 0.95) -> pd.DataFrame:
        """Evaluate the formula at some rows. The intervals leave out its misfit to f.

        Args:
            rows: A table with the formula's columns.
            level: The probability that each interval holds.

        Returns:
            A DataFrame with `mean`, `sd`, `lower` and `upper`.

        Raises:
            InputError: If a column is missing, or a term is undefined at a row.

        Example:
            >>> round(line.predict({"speed": [20]})["mean"].item(), -2)
            300.0
        """
        return predict_formula(self._answer, rows, level)

    @clocked("Inverting")
    def invert(
        self, readings: Any, level: float = 0.95, *, replicates: int = 1, at: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Find the input behind each new reading, through the formula. Its misfit to f widens the intervals.

        Args:
            readings: As for `Fit.invert`.
            level: As for `Fit.invert`.
            replicates: As for `Fit.invert`.
            at: The value of each other input.

        Returns:
            A DataFrame like that of `Fit.invert`.

        Raises:
            InputError: As for `Fit.invert`, or if the formula does not depend on the input that is left free.

        Example:
            >>> round(line.invert([297])["estimate"].item())
            20
        """
        return invert(self._answer.result, readings, level, replicates, at, self._answer)

    @clocked("Drawing the coefficients")
    def derive(self, expressions: str | Mapping[str, str], level: float = 0.95) -> pd.DataFrame:
        """Summarise arithmetic on the coefficients.

        Args:
            expressions: One text such as "log(2) / k", or several by name.
            level: The probability that each interval holds.

        Returns:
            A DataFrame like that of `summary`, with the share of draws that leave each `undefined`, and the `median`,
            which is what is printed.

        Raises:
            InputError: If an expression names no coefficient of this formula, or is undefined for every draw.

        Example:
            >>> line.derive({"speed at no force": "-Intercept / speed"}).index.tolist()
            ['speed at no force']
        """
        return derive(self._answer, expressions, level)

    @clocked("Averaging the derivatives")
    def average_derivative(self, level: float = 0.95) -> pd.DataFrame:
        """Average each derivative of f over the target, which gives the average marginal effects.

        That is not in general the best slope. A category, or a number with two values, gets a difference instead.

        Args:
            level: The probability that each interval holds.

        Returns:
            A DataFrame like that of `summary`, by input. Its `attrs["units"]` has the units.

        Raises:
            InputError: If `level` is not between 0 and 1.

        Example:
            >>> line.average_derivative().attrs["units"]
            {'speed': 'force per unit of speed'}
        """
        return average_derivative(self._answer, level)

    @clocked("Choosing the next inputs")
    def suggest(self, k: int = 1, *, candidates: Any = None) -> pd.DataFrame:
        """Choose the next inputs to measure.

        Args:
            k: How many to choose.
            candidates: A table of the inputs that can be measured; by default, the target's and the data's.

        Returns:
            A DataFrame of inputs in order, with the expected `narrowing` of the coefficients' sd so far.

        Raises:
            InputError: If the fit is of your own model, or `k` or the candidates are past their limit.

        Example:
            >>> line.suggest(3).shape
            (3, 2)
        """
        return suggest(self._answer, k, candidates)

    @clocked("Checking against closed forms")
    def check(self) -> pd.DataFrame:
        """Compare the coefficients with their draws, and with direct sums over the target.

        Returns:
            A DataFrame like that of `Fit.check`.

        Raises:
            InputError: If the formula is a curve or has a link, or the fit is of your own model.

        Example:
            >>> print(line.check()["ok"].all())
            True
        """
        from bestline.diagnostics.checks import check_answer

        return check_answer(self._answer)

    @clocked("Scaling the prior and the likelihood")
    def sensitivity(self) -> pd.DataFrame:
        """Measure how far each coefficient moves when the hyperpriors, or the likelihood, are raised to a power.

        Returns:
            A DataFrame by term of ArviZ's power-scaling sensitivities. Above 0.05 is sensitive.

        Raises:
            InputError: If the fit was not sampled, or is of your own model.

        Example:
            >>> line.sensitivity().index.tolist()
            ['Intercept', 'speed']
        """
        from bestline.diagnostics.sensitivity import sensitivity

        return sensitivity(self._answer)

    @clocked("Plotting")
    def plot(self, kind: str = "projection", *, ax: Any = None) -> Any:
        """Draw the answer.

        Args:
            kind: "projection", "remainder", "coefficients" or "shift". A contrast has "projection", "coefficients" and
                "overlap". Groups' own answers have "projection" and "coefficients", which is a forest plot.
            ax: Matplotlib axes to draw on, if the plot has one panel.

        Returns:
            A matplotlib figure, or `ax` if that was given.

        Raises:
            InputError: If the kind is unknown, does not suit the formula, or has too many panels for `ax`.

        Example:
            >>> line.plot("remainder").savefig("remainder.png")
        """
        from bestline.report.plots import plot_projection

        figure = plot_projection(self._answer, kind, ax)
        return ax or figure

    @clocked("Writing the report")
    def report(self, path: str | os.PathLike[str], **tables: pd.DataFrame) -> None:
        """Write the answer, its plots and its checks as one self-contained HTML page.

        Args:
            path: The file to write. A report that is there is replaced.
            **tables: Any of `derived`, `inverted`, `optimum` and `simplified`, which each get a section.

        Raises:
            InputError: If the file cannot be written or is of another kind, or a table is not of its kind.

        Example:
            >>> line.report("report.html", inverted=fit.invert([288]))
        """
        from bestline.report.page import write_report

        write_report(self._answer, path, tables=tables)

    @clocked("Checking the answer")
    def __repr__(self) -> str:
        return text.describe(self._answer)

    @clocked("Checking the answer")
    def _repr_html_(self) -> str:
        from bestline.report.page import notebook_view

        return notebook_view(self._answer)


def answer_of(projection: Projection) -> Answer:
    """The record behind a projection, for the layers below."""
    return projection._answer  # noqa: SLF001  This module owns the class.
