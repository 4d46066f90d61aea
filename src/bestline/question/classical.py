"""Least squares, maximum likelihood and ridge: the answers that bestline is set beside."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError, require_between, unknown
from bestline.data.observations import Observations, observe
from bestline.data.tables import read_table
from bestline.question.formula import Formula
from bestline.question.linear import Solver
from bestline.question.summary import summary_table
from bestline.question.syntax import vet


class LeastSquares:
    """The minimiser of SSE / 2N + ridge ‖w‖² / 2, the intercept included in w.

    Attributes:
        coefficients: The estimates, by term.
        residuals: Observed minus fitted, in row order.
        residual_sd: sqrt(SSE / residual degrees of freedom); infinite when there are none.
        noise_sd: The maximum-likelihood estimate, sqrt(SSE / N).
        warnings: Sentences about the data or the fit.
    """

    def __init__(self, observations: Observations, formula: str, ridge: float = 0) -> None:
        self._observations = observations
        self._formula = Formula(formula, observations)
        rows, terms = len(observations), self._formula.terms
        y = observations.y
        if ridge == 0:
            solver = self._formula.solver(observations.rows, np.ones(rows), "the data")
            padded = y
        else:
            # Ridge is least squares with one made-up row per weight.
            penalty = np.sqrt(rows * require_between("ridge", ridge)) * np.eye(len(terms))
            values = np.vstack([self._formula.values(observations.rows, "the data"), penalty])
            solver = Solver.factorise(values, np.ones(len(values)), np.eye(len(terms)), terms, False, "the data")
            padded = np.r_[y, np.zeros(len(terms))]
        basis = solver.basis[:rows]
        self._operator = solver.operator[:, :rows]
        self._leverage = np.sum(basis**2, axis=1)
        self._freedom = rows - 2 * self._leverage.sum() + np.sum((basis.T @ basis) ** 2)
        self.coefficients = pd.Series(solver.to_terms @ solver.coordinates(padded), terms)
        self.residuals = solver.residuals(padded)[:rows]
        error = float(np.linalg.norm(self.residuals))
        self.noise_sd = error / np.sqrt(rows)
        self.residual_sd = error / np.sqrt(self._freedom) if self._freedom > 1e-6 else np.inf
        self.warnings = list(observations.warnings)
        if np.isinf(self.residual_sd):
            message = "Least squares passes through every row, so its error cannot be estimated."
            self.warnings.append(Alert("no-residuals", message))

    def summary(self, level: float = 0.95, *, errors: str = "classical") -> pd.DataFrame:
        """Estimates with Student-t intervals. `errors="hc3"` allows for uneven noise."""
        if errors not in {"classical", "hc3"}:
            raise unknown("kind of errors", errors, ["classical", "hc3"])
        mean = self.coefficients.to_numpy()
        if np.isinf(self.residual_sd):
            sd = half = np.full(len(mean), np.inf)
        else:
            spare = np.maximum(1 - self._leverage, 1e-9)
            spread = self.residuals / spare if errors == "hc3" else self.residual_sd
            sd = np.linalg.norm(self._operator * spread, axis=1)
            if errors == "hc3":
                # A row that the fit must pass through says nothing of its own noise.
                pinned = np.abs(self._operator[:, spare <= 1e-9]).sum(axis=1)
                sd[pinned > 1e-9 * np.abs(self._operator).sum(axis=1)] = np.inf
            half = sd * special.stdtrit(self._freedom, _upper_tail(level))
        require_between("level", level, 0, 1)
        return summary_table(self._formula.terms, mean, sd, mean - half, mean + half)

    def predict(self, rows: Any, level: float = 0.95) -> pd.DataFrame:
        """The fitted formula (`mean`) and the maximum-likelihood band for a new y (`y_lower`, `y_upper`)."""
        mean = self._formula.values(self._observations.read_rows(rows)) @ self.coefficients.to_numpy()
        half = self.noise_sd * special.ndtri(_upper_tail(level))
        return pd.DataFrame({"mean": mean, "y_lower": mean - half, "y_upper": mean + half})

    def __repr__(self) -> str:
        return f"Least squares: {self._formula.text}\n{self.summary()}"

    def _repr_html_(self) -> str:
        return self.summary().to_html()


def _upper_tail(level: float) -> float:
    return (1 + require_between("level", level, 0, 1)) / 2


def least_squares(
    data: Any, formula: str, ridge: float = 0, *, categorical: Sequence[str] | None = None
) -> LeastSquares:
    """Fit `formula` to the rows of `data` by least squares, or by ridge when `ridge` is positive."""
    frame = read_table(data)
    syntax = vet(formula, list(frame.columns))
    if not isinstance(ridge, int | float | np.number) or ridge < 0:
        raise InputError(f"ridge must be zero or a positive number, not {ridge!r}.")
    return LeastSquares(observe(frame, **syntax.roles(None, categorical), allow_constant=True), syntax.text, ridge)
