"""Project many times: the `Projection` that a fit gives for a formula and a target."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bestline.api.coefficients import Coefficients
from bestline.basics.errors import InputError
from bestline.output import text
from bestline.projection.answer import Answer
from bestline.projection.derivative import average_derivative
from bestline.projection.linked import LinkedAnswer
from bestline.projection.prediction import derive, predict_formula
from bestline.projection.suggestions import suggest
from bestline.question.baselines import Classical
from bestline.question.classical import LeastSquares


class Projection(Coefficients):
    """The posterior of a formula's best coefficients over a target. Get one from `Fit.project`.

    Attributes:
        terms: The formula's terms, in order.
    """

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer.terms, answer.distribution)
        self._answer = answer

    def _sampled(self) -> np.ndarray:
        return self._answer.draws

    @property
    def explained(self) -> float:
        """The share of f's variance over the target that the formula follows; negative if worse than a constant."""
        return self._answer.explained

    @property
    def beyond_data(self) -> float:
        """The largest share of a coefficient's weight that lies on inputs outside the observed ranges."""
        return self._answer.beyond_data

    @property
    def warnings(self) -> list[str]:
        """Sentences on why the answer may not be trusted, the fit's own included. Each has a stable `code`."""
        return list(self._answer.warnings)

    @property
    def least_squares(self) -> LeastSquares | None:
        """The same formula fitted straight to the rows, or None where they cannot determine it or it has a link."""
        return self._answer.least_squares

    @property
    def classical(self) -> Classical | None:
        """Least squares or a GLM, with the errors that suit the rows; or None where they cannot determine it."""
        return self._answer.classical

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """With a link: each term's odds or rate `ratio` per unit, with `lower` and `upper`."""
        if not isinstance(self._answer, LinkedAnswer):
            raise InputError('Ratios need a link. Project with link="logit" or link="log".')
        return self._answer.ratios(level)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's `mean`, `sd`, and equal-tailed interval from `lower` to `upper`; for a curve, its `median`."""
        return self._answer.summary(level)

    def comparison(self, level: float = 0.95) -> pd.DataFrame:
        """The printed table as numbers: by term and method, the `estimate`, `sd`, `lower` and `upper`."""
        found = {"bestline": self._answer} | {name: each for name, each in self._answer.baselines.items() if each}
        tables = {name: each.summary(level) for name, each in found.items()}
        tables = {name: table.assign(estimate=table.get("median", table["mean"])) for name, table in tables.items()}
        return pd.concat(tables, names=["method"]).swaplevel().loc[self.terms, ["estimate", "sd", "lower", "upper"]]

    def predict(self, rows: Any, level: float = 0.95) -> pd.DataFrame:
        """At each row, the formula's `mean`, `sd`, `lower` and `upper`. These leave out its misfit to f."""
        return predict_formula(self._answer, rows, level)

    def derive(self, expressions: str | Mapping[str, str], level: float = 0.95) -> pd.DataFrame:
        """A summary of arithmetic on the coefficients, such as "log(2) / k", or of several by name."""
        return derive(self._answer, expressions, level)

    def average_derivative(self, level: float = 0.95) -> pd.DataFrame:
        """The mean of ∂f/∂x over the target, which is not in general the best slope; and the same for categories."""
        return average_derivative(self._answer, level)

    def suggest(self, k: int = 1, *, candidates: Any = None) -> pd.DataFrame:
        """The next `k` inputs to measure, with the coefficients' expected `narrowing` after each.

        `candidates` is a table of the inputs that can be measured; by default, the target's and the data's.
        """
        return suggest(self._answer, k, candidates)

    def check(self) -> pd.DataFrame:
        """The closed form against the draws and against direct sums over the target, laid out like `Fit.check`."""
        from bestline.diagnostics.checks import check_answer

        return check_answer(self._answer)

    def sensitivity(self) -> pd.DataFrame:
        """How far each coefficient moves when the hyperpriors, or the likelihood, are raised to a power."""
        from bestline.diagnostics.sensitivity import sensitivity

        return sensitivity(self._answer)

    def plot(self, kind: str = "projection", *, ax: Any = None) -> Any:
        """One of: projection, remainder, coefficients, shift."""
        from bestline.output.plots import plot_projection

        figure = plot_projection(self._answer, kind, ax)
        return ax or figure

    def report(self, path: str | os.PathLike[str], **tables: pd.DataFrame) -> None:
        """Write one self-contained HTML page, with a section for any tables `derived`, `inverted` or `simplified`."""
        from bestline.output.report import write_report

        write_report(self._answer, path, tables=tables)

    def __repr__(self) -> str:
        return text.describe(self._answer)

    def _repr_html_(self) -> str:
        from bestline.output.report import notebook_view

        return notebook_view(self._answer)


def answer_of(projection: Projection) -> Answer:
    """The record behind a projection, for the layers below."""
    return projection._answer  # noqa: SLF001  This module owns the class.
