"""Least squares, maximum likelihood and ridge: the answers that bestline is set beside."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError, require_between, unknown
from bestline.basics.printing import printable
from bestline.data.observations import Observations
from bestline.data.reading import read
from bestline.data.tables import read_table
from bestline.formulas.syntax import mentioned
from bestline.question.curve import Curve, is_curve, vet_either
from bestline.question.formula import Formula, FormulaTerms
from bestline.question.levels import FormulaByLevel, require_by, spread_over
from bestline.question.linear import Solver
from bestline.question.over import read_weights
from bestline.question.summary import on_scale, summary_table


class LeastSquares:
    """The minimiser of SSE / 2N + ridge ‖w‖² / 2, the intercept included in w.

    Attributes:
        coefficients: The estimates, by term.
        residuals: Observed minus fitted, in row order.
        residual_sd: sqrt(SSE / residual degrees of freedom); infinite when there are none.
        noise_sd: The maximum-likelihood estimate, sqrt(SSE / N).
        warnings: Sentences on what is wrong with the data or the fit.
        notes: Sentences on how the formula and the table were read.
    """

    def __init__(
        self, observations: Observations, formula: FormulaTerms, ridge: float = 0, weights: Any = None
    ) -> None:
        weights = np.ones(len(observations)) if weights is None else weights
        if isinstance(formula, Curve):
            formula = at_the_least(formula, observations, weights)
        self._observations, self._formula = observations, formula
        used = weights > 0
        terms = self._formula.terms
        table = observations.rows[used]
        root = np.sqrt(weights[used])
        rows = int(used.sum())
        y = observations.y[used] - self._formula.known(table, "the data")
        if ridge == 0:
            solver = self._formula.solver(table, root**2, "the data")
            padded = y
        else:
            # Ridge is least squares with one made-up row per weight.
            penalty = np.sqrt(rows * require_between("ridge", ridge)) * np.eye(len(terms))
            values = np.vstack([self._formula.values(table, "the data"), penalty])
            padded = np.r_[y, np.zeros(len(terms))]
            solver = Solver.factorise(
                values, np.r_[root**2, np.ones(len(terms))], np.eye(len(terms)), terms, False, "the data"
            )
        # From here on, each row is multiplied by the root of its weight.
        basis = solver.basis[:rows] * root[:, None]
        self._operator = solver.operator[:, :rows] / root
        self._scaled = solver.residuals(padded)[:rows] * root
        self._leverage = np.sum(basis**2, axis=1)
        self._freedom = rows - 2 * self._leverage.sum() + np.sum((basis.T @ basis) ** 2)
        self.coefficients = pd.Series(
            formula.point if isinstance(formula, Curve) else solver.to_terms @ solver.coordinates(padded), terms
        )
        self.residuals = np.empty(len(used))
        self.residuals[used] = self._scaled / root
        if not used.all():
            left_out = self._formula.evaluate(observations.rows[~used], self.coefficients.to_numpy())
            self.residuals[~used] = observations.y[~used] - left_out
        error = float(np.linalg.norm(self._scaled))
        self.noise_sd = error / np.sqrt(rows)
        self.residual_sd = error / np.sqrt(self._freedom) if self._freedom > 1e-6 else np.inf
        self.warnings = list(observations.warnings)
        self.notes = [*formula.notes, *observations.notes]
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
            spread = self._scaled / spare if errors == "hc3" else self.residual_sd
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
        table = self._observations.read_rows(rows)
        mean = self._formula.values(table) @ self.coefficients.to_numpy() + self._formula.known(table)
        half = self.noise_sd * special.ndtri(_upper_tail(level))
        return on_scale(
            pd.DataFrame({"mean": mean, "y_lower": mean - half, "y_upper": mean + half}), self._observations
        )

    def __repr__(self) -> str:
        warnings = [warning.line for warning in self.warnings]
        lines = [f"Least squares: {self._formula.text}", str(self.summary()), *self.notes, *warnings]
        return printable("\n".join(lines))

    def _repr_html_(self) -> str:
        return self.summary().to_html()


def at_the_least(curve: Curve, observations: Observations, everywhere: np.ndarray) -> Curve:
    """The curve at a minimum, where its tangent gives the usual standard errors."""
    rows = observations.rows[everywhere > 0]
    y = observations.y[everywhere > 0]
    weights = everywhere[everywhere > 0]
    curve, has_converged = curve.fitted(rows, weights, y, "the data")
    is_tied = curve.tied(rows, weights, "the data")[1]
    if not has_converged or is_tied.any():
        tied = ", ".join(np.array(curve.terms)[is_tied])
        reason = f"where the rows do not determine {tied}" if tied else "before it converged"
        stopped = curve.written(curve.point, "{:.4g}".format)
        raise InputError(f"Least squares failed: it stopped at {stopped}, {reason}. Try another start.")
    # A start far away can lead to a false minimum, which a start near that one usually escapes.
    others = curve.nearest(rows, weights, y, curve.other_starts())
    best = np.where(others.has_converged, others.loss, np.inf).argmin()
    own = np.sum(weights * (y - curve.evaluate(rows, curve.point)) ** 2)
    is_better = others.has_converged[best] and others.loss[best] < 0.999 * own - 1e-20 * (weights @ y**2)
    return at_the_least(curve.at(others.coefficients[best]), observations, everywhere) if is_better else curve


def _upper_tail(level: float) -> float:
    return (1 + require_between("level", level, 0, 1)) / 2


def least_squares(
    data: Any,
    formula: str,
    ridge: float = 0,
    *,
    categorical: Sequence[str] | None = None,
    weights: Any = None,
    start: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple] | None = None,
    sheet: str | None = None,
    thousands: str | None = None,
    na_values: Any = None,
    lines: tuple[int, int] | None = None,
    by: str | None = None,
    shared: Sequence[str] = (),
) -> LeastSquares:
    """Fit a formula straight to the rows, by least squares or ridge regression.

    Args:
        data: As for `fit`.
        formula: As for `Fit.project`.
        ridge: The penalty in SSE / 2N + ridge ‖w‖² / 2, where w includes the intercept.
        categorical: As for `fit`.
        weights: What multiplies each squared residual: a column's name, or a number for each row.
        start: As for `Fit.project`.
        bounds: As for `Fit.project`.
        sheet: As for `fit`.
        thousands: As for `fit`.
        na_values: As for `fit`.
        lines: As for `fit`.
        by: As for `Fit.project`.
        shared: As for `Fit.project`.

    Returns:
        A record with `summary(level, errors="classical" or "hc3")`, `predict(rows)`, `coefficients`, `residuals`,
        `residual_sd`, the maximum-likelihood `noise_sd`, `warnings` and `notes`.

    Raises:
        InputError: If the terms are collinear, or a curve does not converge.

    Example:
        >>> print(bestline.least_squares("examples/simulated_drag.csv", "force ~ speed").coefficients["speed"].round(1))
        12.6
    """
    frame = read_table(data, mentioned(formula), sheet=sheet, thousands=thousands, na_values=na_values, lines=lines)
    syntax = vet_either(
        formula, [name for name in frame.columns if not isinstance(weights, str) or name != weights], start
    )
    if not isinstance(ridge, int | float | np.number) or ridge < 0:
        raise InputError(f"ridge must be zero or a positive number, not {ridge!r}.")
    if weights is not None:
        weights = read_weights(frame, weights)
        frame = frame if frame.index.is_unique else frame.reset_index(drop=True)
    require_by(by, shared)
    roles = syntax.roles(None, categorical, further=by)
    observations = read(frame, **roles, allow_constant=True, is_counted=weights is None or weights > 0)
    kept = None if weights is None else weights[frame.index.get_indexer(observations.rows.index)]
    if not is_curve(formula, start) and bounds is None:
        terms = Formula(syntax.text, observations)
        whole = terms if by is None else FormulaByLevel(terms, spread_over(observations, terms, by, shared, None))
        return LeastSquares(observations, whole, ridge, kept)
    if ridge or not is_curve(formula, start):
        raise InputError(
            "ridge is for a formula that is linear in its coefficients, and bounds for a curve with a start."
        )
    curve = Curve(formula, observations, start, bounds)
    curve = curve if by is None else curve.by_level(spread_over(observations, curve, by, shared, None))
    return LeastSquares(observations, curve, 0, kept)
