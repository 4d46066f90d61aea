"""A panel for each input, along which the others are held at typical values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bestline.basics.batches import some_rows
from bestline.data.columns import Column
from bestline.data.spread import asinh_warping, spans_decades
from bestline.inference.result import Result
from bestline.linalg.mixture import Mixture
from bestline.output.plots.canvas import GREY, literal, panels
from bestline.projection.answer import Answer

_MOST_POINTS = 2000
DRAWS = 200


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: list[float]) -> np.ndarray:
    return np.quantile(values, shares, weights=weights, method="inverted_cdf")


def _log_width(result: Result, column: Column) -> float | None:
    """For an input that spans decades, the size below which its axis is straight."""
    values = result.observations.rows[column.name].to_numpy()
    return asinh_warping(values)[1] if column.kind == "number" and spans_decades(values) else None


def spaced(result: Result, column: Column, low: float, high: float, count: int) -> np.ndarray:
    """Values that lie evenly along the input's axis."""
    if not (width := _log_width(result, column)):
        return np.linspace(low, high, count)
    inner = np.linspace(np.arcsinh(low / width), np.arcsinh(high / width), count)[1:-1]
    return np.r_[low, width * np.sinh(inner), high]  # Exact ends, or rounding would leave the last row outside.


@dataclass(frozen=True)
class Slice:
    """One input's panel: `rows` sweep it, with the other inputs held at typical values."""

    result: Result
    column: Column
    rows: pd.DataFrame

    @classmethod
    def along(cls, result: Result, column: Column, target: pd.DataFrame, weights: np.ndarray) -> "Slice":
        typical = {
            c.name: pd.Series(weights).groupby(target[c.name].to_numpy()).sum().idxmax()
            if c.levels
            else _quantiles(target[c.name].to_numpy(), weights, [0.5])[0]
            for c in result.observations.inputs
        }
        sweep: Any = list(column.levels)
        if not sweep:
            reach = _quantiles(target[column.name].to_numpy(), weights, [0.002, 0.998])
            ends = np.r_[reach, result.observations.rows[column.name]]
            sweep = spaced(result, column, ends.min(), ends.max(), 150)
        return cls(result, column, pd.DataFrame({**typical, column.name: sweep}))

    @property
    def is_free(self) -> bool:
        """Whether the response has no range that an adjusted row could leave."""
        return self.result.observations.structure.family == "gaussian"

    def place(self, values: Any) -> Any:
        if self.column.levels:
            return np.array([self.column.levels.index(value) for value in values])
        return self.column.as_dates(values) if self.column.kind == "date" else np.asarray(values)

    def line(self, axis: Any, values: np.ndarray, style: str = "-", **options: Any) -> None:
        if self.column.levels:
            options |= {"marker": "_" if style == "-" else "x", "markersize": 22 if style == "-" else 8}
        axis.plot(
            self.place(self.rows[self.column.name]), values, linestyle="" if self.column.levels else style, **options
        )

    def band(self, axis: Any, lower: np.ndarray, upper: np.ndarray, **options: Any) -> None:
        at = self.place(self.rows[self.column.name])
        if self.column.levels:
            axis.bar(at, upper - lower, 0.4, lower, **options)
            axis.use_sticky_edges = False
        else:
            axis.fill_between(at, lower, upper, linewidth=0, **options)

    def f(self) -> Mixture:
        return self.result.posterior.pointwise(
            self.result.observations.encode(self.rows), self.result.posterior.spread(DRAWS)
        )

    def data(self, *, is_adjusted: bool) -> tuple[pd.DataFrame, np.ndarray]:
        """Observed rows moved onto the slice, with y adjusted by f's change along the way."""
        observations, posterior = self.result.observations.sorted, self.result.posterior
        shown = observations.take(some_rows(len(observations), _MOST_POINTS))
        moved = self.rows.iloc[[0] * len(shown)].assign(**{self.column.name: shown.rows[self.column.name].to_numpy()})
        if len(observations.inputs) == 1 or not is_adjusted:
            return moved, shown.y
        before, after = (posterior.pointwise(x, posterior.spread(20)).mean for x in (shown.x, shown.encode(moved)))
        return moved, shown.y - before + after

    def scatter(self, axis: Any, rows: pd.DataFrame, y: np.ndarray, *, is_adjusted: bool) -> None:
        seen = self.result.observations
        others = "adjusted to typical other inputs" if is_adjusted else "at any other inputs"
        label = "data" if len(seen.inputs) == 1 else f"data, {others}"
        if len(y) < len(self.result.observations):
            label += f" ({len(y):,} shown)"
        many = len(y) > 150
        at = self.place(rows[self.column.name])
        if self.column.levels:
            at = at + np.random.default_rng(0).uniform(-0.12, 0.12, len(at))
            axis.set_xticks(
                range(len(self.column.levels)),
                map(literal, self.column.levels),
                rotation=30 * (len(self.column.levels) > 4),
            )
        elif self.column.kind == "date":
            axis.tick_params("x", labelrotation=30)
        elif width := _log_width(self.result, self.column):
            is_positive = self.rows[self.column.name].min() > 0
            axis.set_xscale("log") if is_positive else axis.set_xscale("symlog", linthresh=width)
        axis.scatter(
            at, y, s=6 if many else 16, color=GREY, alpha=0.35 if many else 0.8, linewidths=0, label=label, zorder=1.5
        )
        axis.set(xlabel=literal(self.column.name), ylabel=literal(seen.quantity))


def slices_of(result: Result, answer: Answer | None = None) -> tuple[Figure, list[tuple[Any, Slice]]]:
    rows, weights = result.observations.rows, np.ones(len(result.observations))
    if answer:
        nodes = answer.fine_rule.nodes
        rows, weights = nodes.rows, nodes.weights
    figure, axes = panels(len(result.observations.inputs))
    return figure, [(axis, Slice.along(result, c, rows, weights)) for axis, c in zip(axes, result.observations.inputs)]
