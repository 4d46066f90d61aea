"""A panel for each input, along which the others are held at typical values, or are averaged over a target."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bestline.basics.batches import some_rows
from bestline.data.columns import Column
from bestline.data.observations import Observations
from bestline.data.spread import spans_decades
from bestline.inference.result import Result, View
from bestline.linalg.mixture import Mixture
from bestline.projection.answer import Answer
from bestline.projection.functional import compress, thinned
from bestline.report.plots.canvas import GREY, literal, panels

_MOST_POINTS, _MOST_PANELS = 2000, 12
# So many of a target's rows stand for its other inputs, among so many.
_AVERAGED, _CANDIDATES = 8, 500
DRAWS = 200
_FITTED: WeakKeyDictionary[Result, dict] = WeakKeyDictionary()
_SLICES: WeakKeyDictionary[Answer, list] = WeakKeyDictionary()


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: list[float]) -> np.ndarray:
    return np.quantile(values, shares, weights=weights, method="inverted_cdf")


def log_width(result: Result, column: Column) -> float | None:
    """For an input that spans decades, the size below which its axis is straight."""
    values = result.observations.rows[column.name].to_numpy()
    if column.kind != "number" or values.min() < 0:
        return None
    # Doses that double are on a log axis too, over however short a range.
    distinct = np.unique(values[values > 0])
    steps = np.diff(np.log(distinct))
    is_geometric = len(steps) > 2 and steps.sum() > np.log(10) and steps.max() < 2 * steps.min()
    return distinct[0] / (4 if values.all() else 1) if is_geometric or spans_decades(values) else None


def spaced(result: Result, column: Column, low: float, high: float, count: int) -> np.ndarray:
    """Values that lie evenly along the input's axis."""
    if not (width := log_width(result, column)):
        return np.linspace(low, high, count)
    inner = np.linspace(np.arcsinh(low / width), np.arcsinh(high / width), count)[1:-1]
    return np.r_[low, width * np.sinh(inner), high]  # Exact ends, or rounding would leave the last row outside.


@dataclass(frozen=True)
class Slice:
    """One input's panel: `rows` sweep it, with the other inputs at typical values.

    With `others`, curves are instead the mean over those rows' values of the other inputs: a partial dependence.
    """

    result: Result
    column: Column
    rows: pd.DataFrame
    only: tuple[str, Any] | None = None
    others: pd.DataFrame | None = None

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
            sweep = spaced(result, column, ends.min(), ends.max(), 150 if len(typical) < 3 else 75)
        return cls(result, column, pd.DataFrame({**typical, column.name: sweep}))

    @property
    def is_free(self) -> bool:
        """Whether the response has no range that an adjusted row could leave."""
        return self.result.observations.family.has_units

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

    def _among_others(self, rows: pd.DataFrame) -> pd.DataFrame:
        if self.others is None:
            return rows
        own = [self.column.name, *(self.only or ())[:1]]
        return rows[own].merge(self.others.drop(columns=own), how="cross")

    @cached_property
    def f(self) -> Mixture:
        posterior = self.result.posterior.corrected
        x, draws = (
            self.result.observations.encode(self._among_others(self.rows)),
            posterior.spread(DRAWS * (1 if posterior.is_gaussian else 4)),
        )
        if self.others is None:
            return posterior.pointwise(x, draws)
        averaging = np.repeat(np.eye(len(self.rows)), len(self.others), axis=1) / len(self.others)
        return compress(posterior, x, averaging).mixture(posterior, draws)

    def formula(self, answer: Answer, coefficients: Any, rows: pd.DataFrame | None = None) -> np.ndarray:
        """Along the slice, or at other `rows` on it."""
        rows = self.rows if rows is None else rows
        if not len(rows):
            return np.zeros(0)
        values = answer.question.evaluate(self._among_others(rows), np.asarray(coefficients))
        return values.reshape(len(rows), -1).mean(axis=1)

    def at(self, name: str, value: Any) -> "Slice":
        """With one other input at this value, and only the rows that have it."""
        return replace(self, rows=self.rows.assign(**{name: value}), only=(name, value))

    @cached_property
    def _shown(self) -> Observations:
        data = self.result.observations.sorted
        if isinstance(self.result, View) and self.result.shown is not None:
            data = data.take(np.flatnonzero(self.result.shown))
        data = data.take(some_rows(len(data), _MOST_POINTS))
        return data.take(np.flatnonzero(data.rows[self.only[0]] == self.only[1])) if self.only else data

    def data(self, *, is_adjusted: bool) -> tuple[pd.DataFrame, np.ndarray]:
        """Observed rows moved onto the slice, with y adjusted by f's change along the way."""
        observations, shown = self.result.observations, self._shown
        if not len(shown):
            return self.rows[:0], shown.y
        moved = self.rows.iloc[[0] * len(shown)].assign(**{self.column.name: shown.rows[self.column.name].to_numpy()})
        if len(observations.inputs) == 1 or not is_adjusted:
            return moved, shown.y
        before = _fitted(self.result, self.only, shown)
        if self.column.levels:
            return moved, shown.y - before + self.f.mean[self.place(moved[self.column.name])]
        return moved, shown.y - before + np.interp(moved[self.column.name], self.rows[self.column.name], self.f.mean)

    def _in_view(self, y: np.ndarray, curve: np.ndarray) -> np.ndarray:
        """Rows that the fit discounted must not squash the curve."""
        if not len(y) or not any(warning.code == "discounted-rows" for warning in self.result.warnings):
            return y
        usual = np.r_[curve, np.quantile(y, [0.15, 0.85], method="nearest")]
        return y.clip(usual.min() - np.ptp(usual) / 2, usual.max() + np.ptp(usual) / 2)

    def scatter(
        self, axis: Any, rows: pd.DataFrame, y: np.ndarray, curve: np.ndarray, *, is_adjusted: bool, colour: str = GREY
    ) -> np.ndarray:
        """The rows about a `curve`. Returns the heights at which they are drawn."""
        data = self.result.observations
        others = "adjusted for the other inputs" if is_adjusted else "at any other inputs"
        label = "data" if len(data.inputs) == 1 + bool(self.only) else f"data, {others}"
        label += f" ({_MOST_POINTS:,} shown)" * (len(data) > _MOST_POINTS)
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
        elif width := log_width(self.result, self.column):
            is_positive = self.rows[self.column.name].min() > 0
            axis.set_xscale("log") if is_positive else _log_with_zero(axis, width, self.rows[self.column.name])
        style = {"s": 6 if many else 16, "alpha": 0.35 if many else 0.8, "zorder": 1.5}
        if (is_off := (near := self._in_view(y, curve)) != y).any():
            axis.scatter(at[is_off], near[is_off], color=colour, marker="x", label="wild rows, off the scale", **style)
        is_seen = ~self._shown.is_censored & ~is_off
        y = near
        if (is_between := (half := self._shown.half_widths) > 0).any():
            ends = (y - half)[is_between], (y + half)[is_between]
            axis.vlines(at[is_between], *ends, color=colour, linewidth=0.8, alpha=0.5, label="between two limits")
        axis.scatter(at[is_seen], y[is_seen], color=colour, linewidths=0, label=None if self.only else label, **style)
        for side, marker, words in ((-1, "v", "censored: at most"), (1, "^", "censored: at least")):
            if (own := self._shown.sides == side).any():
                hollow = {
                    "facecolors": "none",
                    "edgecolors": colour,
                    "linewidths": 0.8,
                    "s": 2 * style["s"],
                    "alpha": 0.8,
                }
                axis.scatter(at[own], y[own], marker=marker, label=words, **style | hollow)
        axis.set(xlabel=literal(self.column.name), ylabel=literal(data.quantity))
        return y


def _fitted(result: Result, only: tuple[str, Any] | None, shown: Observations) -> np.ndarray:
    """f's mean at the rows that are shown, which every panel needs."""
    known = _FITTED.setdefault(result, {})
    if only not in known:
        posterior = result.posterior.corrected
        known[only] = posterior.pointwise(shown.x, posterior.spread(40)).mean
    return known[only]


def _standing_for(answer: Answer) -> pd.DataFrame:
    """A few of the target's rows, at even steps of f less the formula, so that its mean is nearly the target's."""
    rule, posterior = answer.fine_rule, answer.result.posterior.corrected
    chosen, weights = thinned(rule, _CANDIDATES)
    rows = rule.nodes.rows.iloc[chosen]
    f = posterior.pointwise(rule.x[chosen], posterior.spread(20)).mean
    order = np.argsort(f - answer.question.evaluate(rows, answer.typical), kind="stable")
    return rows.iloc[order[np.searchsorted(np.cumsum(weights[order]), (np.arange(_AVERAGED) + 0.5) / _AVERAGED)]]


def _log_with_zero(axis: Any, width: float, sweep: pd.Series) -> None:
    axis.set_xscale("symlog", linthresh=width, linscale=0.5)
    if sweep.min() == 0:
        decades = 10.0 ** np.arange(np.ceil(np.log10(width)) - 1, np.log10(sweep.max()) + 1)
        ticks = np.outer(decades, (1, 3) if len(decades) < 6 else 1).ravel()
        ticks = ticks[(ticks >= 0.9 * width) & (ticks <= 1.2 * sweep.max())]
        ticks = np.r_[0, ticks[:: 1 + len(ticks) // 8]]
        axis.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axis.set_xlim(-0.15 * width, 1.2 * sweep.max())


def _slices(result: Result, answer: Answer | None) -> list[Slice]:
    """Of a wide table, the formula's inputs come first, and then those along which f changes most."""
    data = result.observations
    if not answer:
        used = []
        slices = [Slice.along(result, column, data.rows, np.ones(len(data))) for column in data.inputs]
    else:
        nodes, formula = answer.fine_rule.nodes, answer.question.formula
        used = list(formula.columns.values())
        shown = [column for column in data.inputs if not formula.spread or column != formula.spread.levels.column]
        slices = [Slice.along(result, column, nodes.rows, nodes.weights) for column in shown or data.inputs]
    if len(slices) > _MOST_PANELS:
        slices = sorted(slices, key=lambda view: (view.column not in used, -np.ptp(view.f.mean)))
    others = _standing_for(answer) if answer and len(slices) > 1 else None
    return [replace(view, others=others) for view in slices]


def slices_of(result: Result, answer: Answer | None = None) -> tuple[Figure, list[tuple[Any, Slice]]]:
    """A formula's `by` has no panel."""
    if answer and answer not in _SLICES:
        _SLICES[answer] = _slices(result, answer)
    slices = _SLICES[answer] if answer else _slices(result, None)
    figure, axes = panels(min(len(slices), _MOST_PANELS), 2 if len(slices) <= 8 else 3)
    if len(axes) < len(slices):
        figure.suptitle(f"The {len(axes)} of {len(slices)} inputs that matter most", fontsize="medium")
    return figure, list(zip(axes, slices))
