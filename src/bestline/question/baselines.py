"""The classical answer that suits the rows and the link, to stand beside bestline's."""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics.errors import InputError, require_between
from bestline.data.observations import Observations
from bestline.question.classical import LeastSquares, at_the_least
from bestline.question.curve import Curve
from bestline.question.estimators import glm, huber, tobit
from bestline.question.formula import FormulaTerms
from bestline.question.links import Link
from bestline.question.sandwich import Estimate, errors_of
from bestline.question.summary import summary_table

_MOST_TANGENTS = 60


@dataclass(frozen=True)
class Classical:
    """Least squares, a GLM, or robust or Tobit regression, fitted straight to the rows.

    Attributes:
        name: The method.
        errors: The kind of standard errors.
        coefficients: The estimates, by term.
    """

    name: str
    errors: str
    coefficients: pd.Series
    _summary: Callable[[float], pd.DataFrame]

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's `mean`, `sd`, `lower` and `upper`."""
        return self._summary(level)

    def __repr__(self) -> str:
        return f"{self.name}, with {self.errors} errors\n{self.summary()}"


def classical(
    data: Observations,
    formula: FormulaTerms,
    link: Link | None,
    weights: np.ndarray | None = None,
    at_hand: Callable[[], LeastSquares | None] = lambda: None,
) -> Classical:
    """`weights` are sampling weights, in the order of `data`. `at_hand` may give their least squares."""
    if not link and np.ptp(data.shares()):  # A GLM weighs the rows by their sizes itself.
        weights = data.shares(weights)
    weighted = "weighted " * (weights is not None)
    if weights is not None:
        data = data.take(np.flatnonzero(weights))
        weights = weights[weights > 0]
    estimator: Callable[..., Estimate] = partial(glm, link=link)
    if not link and (data.sides.any() or data.family.is_robust):
        estimator = tobit if data.sides.any() else huber
    elif not link and not {"group", "time"} & data.by_row.keys():
        plain = copy(at_hand() or LeastSquares(data, formula, 0, weights))
        plain.coefficients = plain.coefficients.copy()  # The user can reach the other, and change it.
        return Classical(f"{weighted}least squares", "HC3", plain.coefficients, partial(plain.summary, errors="hc3"))
    data, even = data.sorted, np.ones(len(data)) if weights is None else weights[data.order] / weights.mean()
    formula = at_the_least(formula, data, even) if isinstance(formula, Curve) else formula
    # A curve is fitted through its tangent, again and again.
    for _ in range(_MOST_TANGENTS):
        solver = formula.solver(data.rows, even / len(data), "the data")
        if len(data) <= (size := solver.basis.shape[1]):
            raise InputError("The rows do not determine the classical fit.")
        try:
            with warnings.catch_warnings(action="ignore"):  # Each checks whether it converged.
                estimate = estimator(data, solver.basis, formula.known(data.rows, "the data"), even)
                errors, covariance, df = errors_of(estimate, data, solver.basis)
        except (ValueError, np.linalg.LinAlgError, ZeroDivisionError) as error:
            raise InputError(f"The classical fit failed: {error}") from error
        variance = np.einsum("tk,kl,tl->t", solver.to_terms, covariance[:size, :size], solver.to_terms)
        mean = solver.to_terms @ estimate.coefficients
        sd = np.sqrt(variance.clip(0))
        if isinstance(formula, Curve):  # The tangent has no term for a fixed coefficient.
            step = np.where(sd > 0, mean, formula.point).clip(*formula.bounds) - formula.point
            if np.any(np.abs(step) > 0.01 * sd):
                formula = formula.at(formula.point + step / 2)
                continue
            mean = formula.point
        summary = partial(_summary, formula.terms, mean, sd, df)
        return Classical(weighted + estimate.name, errors, pd.Series(mean, formula.terms), summary)
    raise InputError("The classical fit of the curve did not converge.")


def _summary(terms: list[str], mean: np.ndarray, sd: np.ndarray, df: float, level: float) -> pd.DataFrame:
    half = sd * special.stdtrit(min(df, 1e12), (1 + require_between("level", level, 0, 1)) / 2)
    return summary_table(terms, mean, sd, mean - half, mean + half)
