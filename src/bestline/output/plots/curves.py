"""Figures of the answer: f, the formula, and what separates them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bestline.basics.batches import some_rows
from bestline.basics.errors import InputError
from bestline.data.columns import Column
from bestline.data.spread import evening, spans_decades
from bestline.data.times import as_dates
from bestline.gaussian.mixture import Empirical, Mixture
from bestline.inference.result import Result
from bestline.output.plots.canvas import BLUE, GREEN, GREY, ORANGE, legend, literal, panels
from bestline.projection.answer import Answer
from bestline.projection.functional import compress
from bestline.projection.prediction import bands

_MOST_POINTS = 2000
_MOST_READINGS = 100
_DRAWS = 200


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: list[float]) -> np.ndarray:
    return np.quantile(values, shares, weights=weights, method="inverted_cdf")


def _log_width(result: Result, column: Column) -> float | None:
    """For an input that spans decades, the size below which its axis is straight."""
    values = result.observations.rows[column.name].to_numpy()
    return evening(values)[1] if column.kind == "number" and spans_decades(values) else None


def _spaced(result: Result, column: Column, low: float, high: float, count: int) -> np.ndarray:
    """Values that lie evenly along the input's axis."""
    if not (width := _log_width(result, column)):
        return np.linspace(low, high, count)
    inner = np.linspace(np.arcsinh(low / width), np.arcsinh(high / width), count)[1:-1]
    return np.r_[low, width * np.sinh(inner), high]  # Exact ends, or rounding would leave the last row outside.


@dataclass(frozen=True)
class _Slice:
    """One input's panel: `rows` sweep it, with the other inputs held at typical values."""

    result: Result
    column: Column
    rows: pd.DataFrame

    @classmethod
    def along(cls, result: Result, column: Column, target: pd.DataFrame, weights: np.ndarray) -> "_Slice":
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
            sweep = _spaced(result, column, ends.min(), ends.max(), 150)
        return cls(result, column, pd.DataFrame({**typical, column.name: sweep}))

    def place(self, values: Any) -> Any:
        if self.column.levels:
            return np.array([self.column.levels.index(value) for value in values])
        return as_dates(values) if self.column.kind == "date" else np.asarray(values)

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
            self.result.observations.encode(self.rows), self.result.posterior.spread(_DRAWS)
        )

    def data(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Observed rows moved onto the slice, with y adjusted by f's change along the way."""
        observations, posterior = self.result.observations.sorted, self.result.posterior
        shown = observations.take(some_rows(len(observations), _MOST_POINTS))
        moved = self.rows.iloc[[0] * len(shown)].assign(**{self.column.name: shown.rows[self.column.name].to_numpy()})
        # A count moved by a difference in f could leave its range.
        if len(observations.inputs) == 1 or observations.structure.family != "gaussian":
            return moved, shown.y
        before, after = (posterior.pointwise(x, posterior.spread(20)).mean for x in (shown.x, shown.encode(moved)))
        return moved, shown.y - before + after

    def scatter(self, axis: Any, rows: pd.DataFrame, y: np.ndarray) -> None:
        seen = self.result.observations
        others = "adjusted to typical other inputs" if seen.structure.family == "gaussian" else "at any other inputs"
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


def _slices(result: Result, answer: Answer | None = None) -> tuple[Figure, list[tuple[Any, _Slice]]]:
    rows, weights = result.observations.rows, np.ones(len(result.observations))
    if answer:
        nodes = answer.fine_rule.nodes
        rows, weights = nodes.rows, nodes.weights
    figure, axes = panels(len(result.observations.inputs))
    return figure, [(axis, _Slice.along(result, c, rows, weights)) for axis, c in zip(axes, result.observations.inputs)]


def inverted(result: Result, table: pd.DataFrame) -> Figure:
    """The readings, carried across to f and down to their inputs."""
    column = result.observations.column(str(table.columns.name))
    held = pd.DataFrame([table.attrs["held"]]) if table.attrs["held"] else pd.DataFrame(index=[0])
    figure, (axis,) = panels(1)
    view = _Slice.along(
        result, column, held.assign(**{column.name: result.observations.rows[column.name].iloc[0]}), np.ones(1)
    )
    _with_bands(axis, view)
    shown, ends = table.dropna(subset="estimate")[:_MOST_READINGS], axis.get_xlim()
    lower, upper = (shown[end].fillna(shown["estimate"]) for end in ("lower", "upper"))
    if column.kind != "date":
        lower, upper = lower.clip(*ends), upper.clip(*ends)
    axis.hlines(shown["reading"], lower, upper, color=ORANGE, linewidth=2)
    axis.plot(shown["estimate"], shown["reading"], "o", color=ORANGE, label="readings, with their inputs' intervals")
    return legend(figure)


def fitted(result: Result) -> Figure:
    figure, slices = _slices(result)
    for axis, view in slices:
        _with_bands(axis, view)
    return legend(figure)


def _with_bands(axis: Any, view: _Slice) -> None:
    result = view.result
    predicted = bands(result, result.observations.encode(view.rows), 0.95)
    view.band(axis, predicted["y_lower"], predicted["y_upper"], color=BLUE, alpha=0.1, label="95% of new measurements")
    view.band(axis, predicted["lower"], predicted["upper"], color=BLUE, alpha=0.3, label="95% band for f")
    view.line(axis, predicted["mean"], color=BLUE, label="f")
    view.scatter(axis, *view.data())


def _target_strip(axis: Any, view: _Slice, answer: Answer) -> None:
    """The target's distribution along the foot of the panel."""
    name, nodes = view.column.name, answer.rule.nodes
    sweep, strip = view.rows[name].to_numpy(), axis.twinx()
    style = {"color": GREEN, "alpha": 0.25, "linewidth": 0, "label": "target distribution"}
    distribution = answer.question.target.distributions.get(name)
    if view.column.levels:
        heights = np.bincount(view.place(nodes.rows[name]), nodes.weights, len(sweep))
        strip.bar(range(len(sweep)), heights, 0.7, **style)
    else:
        edges = _spaced(view.result, view.column, sweep[0], sweep[-1], 120 if distribution else 25)
        heights = (
            np.diff(distribution.cdf(edges))
            if distribution
            else np.histogram(nodes.rows[name], edges, weights=nodes.weights)[0]
        )
        strip.fill_between(
            view.place(edges), np.r_[heights, heights[-1]], step=None if distribution else "post", **style
        )
    strip.set_ylim(0, 7 * heights.max())
    strip.set_axis_off()


def _frame(axis: Any, *series: np.ndarray) -> None:
    """Fit the view to the data and the curves, not to a band that flares far out."""
    low, high = np.nanmin(np.concatenate(series)), np.nanmax(np.concatenate(series))
    if high > low:
        axis.set_ylim(low - 0.25 * (high - low), high + 0.1 * (high - low))


def _formula(answer: Answer, rows: pd.DataFrame, coefficients: Any) -> np.ndarray:
    return answer.question.evaluate(rows, np.asarray(coefficients))


def projected(answer: Answer) -> Figure:
    figure, slices = _slices(answer.result, answer)
    for axis, view in slices:
        f, (rows, y) = view.f(), view.data()
        ours = _formula(answer, view.rows, answer.typical)
        view.band(axis, *f.interval(0.95), color=BLUE, alpha=0.2, label="f, with its 95% band")
        view.line(axis, f.mean, color=BLUE, linewidth=1)
        view.line(axis, ours, color=ORANGE, linewidth=2.2, label="bestline's formula")
        if classical := answer.classical:
            view.line(
                axis,
                _formula(answer, view.rows, classical.coefficients),
                "--",
                color="black",
                linewidth=1.2,
                label=classical.name,
            )
        view.scatter(axis, rows, y)
        _frame(axis, y, f.mean, ours)
        _target_strip(axis, view, answer)
    return legend(figure)


def remainder(answer: Answer) -> Figure:
    figure, slices = _slices(answer.result, answer)
    for axis, view in slices:
        f, (rows, y) = view.f(), view.data()
        ours, misfit = (_formula(answer, at, answer.typical) for at in (view.rows, rows))
        lower, upper = f.interval(0.95)
        view.band(axis, lower - ours, upper - ours, color=BLUE, alpha=0.2, label="f minus the formula, 95% band")
        view.line(axis, f.mean - ours, color=BLUE)
        axis.axhline(0, color=ORANGE, linewidth=2)
        view.scatter(axis, rows, y - misfit)
        axis.set_ylabel(f"{axis.get_ylabel()} minus the formula")
        _frame(axis, y - misfit, f.mean - ours, np.zeros(1))
        _target_strip(axis, view, answer)
    return legend(figure)


def coefficients(answer: Answer) -> Figure:
    figure, axes = panels(len(answer.terms), height=2.4)
    mixture, draws = answer.distribution, answer.draws.reshape(-1, len(answer.terms))
    low, high = mixture.interval(0.995)
    at = np.linspace(low, high, 120)
    density = None if isinstance(mixture, Empirical) else np.array([mixture.pdf(point) for point in at])
    for k, (axis, term) in enumerate(zip(axes, answer.terms)):
        histogram(axis, draws[:, k], at[:, k], None if density is None else density[:, k], "closed form")
        if classical := answer.classical:
            axis.axvline(classical.coefficients.iloc[k], color="black", linestyle="--", label=classical.name)
        axis.set_xlabel(literal(term))
    return legend(figure)


def histogram(axis: Any, draws: np.ndarray, at: np.ndarray, density: np.ndarray | None, label: str) -> None:
    """Draws against any exact density, over the range of `at`."""
    edges = np.linspace(at[0], at[-1], 41)
    if np.all(np.diff(edges) > 0):
        heights = np.histogram(draws, edges)[0] / len(draws) / np.diff(edges)
        axis.stairs(heights, edges, fill=True, color=BLUE, alpha=0.3, label="draws")
        if density is not None:
            axis.plot(at, density, color=ORANGE, label=label)
    else:
        axis.axvline(at[0], color=ORANGE, label=label)
    axis.set_yticks([])
    axis.locator_params("x", nbins=4)
    axis.spines["left"].set_visible(False)


def shift(answer: Answer) -> Figure:
    """Each input's own coefficient, as the target slides along that input over the range of the data."""
    question, posterior = answer.linear("The shift plot").question, answer.result.posterior
    observations, nodes, probes = question.observations, answer.rule.nodes, posterior.spread(_DRAWS // 2)
    spelt = {column.name: name for name, column in question.formula.columns.items()}
    columns = [c for c in observations.inputs if not c.levels and spelt.get(c.name) in answer.terms]
    if not columns:
        raise InputError("The shift plot needs a formula with a plain slope, such as y ~ x.")
    figure, axes = panels(len(columns))
    for axis, column in zip(axes, columns):
        term, centre = answer.terms.index(spelt[column.name]), nodes.weights @ nodes.rows[column.name]
        ends = np.r_[centre, observations.rows[column.name].quantile([0.02, 0.98])]
        centres, answers = np.linspace(ends.min(), ends.max(), 13), np.full((13, 3), np.nan)
        for k, moved in enumerate(centres):
            rows = nodes.rows.assign(**{column.name: nodes.rows[column.name] + moved - centre})
            try:
                operator = question.formula.solver(rows, nodes.weights).operator[[term]]
                offset = -operator @ question.formula.known(rows)
            except InputError:  # A term is undefined there, and the curve shows a gap.
                continue
            mixture = (
                compress(posterior, observations.encode(rows), operator).shifted(offset).mixture(posterior, probes)
            )
            answers[k] = np.ravel([mixture.mean, *mixture.interval(0.95)])
        view = _Slice(answer.result, column, pd.DataFrame({column.name: centres}))
        view.band(axis, answers[:, 1], answers[:, 2], color=ORANGE, alpha=0.2, label="95% interval")
        view.line(axis, answers[:, 0], color=ORANGE, label="best coefficient")
        axis.plot(view.place([centre]), answer.distribution.mean[term], "o", color=GREEN, label="this target")
        axis.tick_params("x", labelrotation=30 * (column.kind == "date"))
        axis.set(xlabel=f"mean of the target's {literal(column.name)}", ylabel=f"coefficient of {literal(column.name)}")
    return legend(figure)


def simplified(result: Result, table: pd.DataFrame) -> Figure:
    figure, (axis,) = panels(1)
    axis.fill_between(table.index, table["lower"], table["upper"], color=BLUE, alpha=0.2, linewidth=0, label="interval")
    axis.plot(table.index, table["error"], "o-", color=BLUE, label="best formula of each size")
    for size, row in table[table["chosen"]].iterrows():
        axis.plot(size, row["error"], "o", color=ORANGE, markersize=11, label="chosen")
        axis.set_title(literal(row["formula"]), fontsize="medium", wrap=True)
    ylabel = f"rms error against f, in units of {literal(result.observations.response)}"
    axis.set(
        xlabel="coefficients", ylabel=ylabel, xticks=table.index, yscale="log" if table["lower"].min() > 0 else "linear"
    )
    return legend(figure)
