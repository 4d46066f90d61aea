"""Figures of the answer: f, the formula, and what separates them."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bestline.basics.errors import InputError
from bestline.data.columns import Column
from bestline.inference.result import Result
from bestline.linalg.mixture import Empirical
from bestline.projection.answer import Answer
from bestline.projection.functional import compress, thinned
from bestline.projection.prediction import bands
from bestline.projection.views import of_group
from bestline.report.plots.canvas import BLUE, GREEN, GREY, LEVELS, ORANGE, legend, literal, panels
from bestline.report.plots.slices import DRAWS, Slice, slices_of, spaced

_PRIOR_DRAWS = 30
_MOST_READINGS, _MOST_TERMS, _MOST_SHIFTS = 100, 24, 4
# The target is moved to so many places, on so many of its points.
_PLACES, _SHIFTED_POINTS = 9, 500


def held_slice(result: Result, column: Column, held: dict[str, Any], group: dict[str, int]) -> Slice:
    """Along one input, with each of the others at a given value."""
    at = pd.DataFrame([held | {column.name: result.observations.rows[column.name].iloc[0]}])
    return Slice.along(of_group(result, group), column, at, np.ones(1))


def inverted(result: Result, table: pd.DataFrame) -> Figure:
    """The readings, carried across to f and down to their inputs."""
    column = result.observations.column(str(table.columns.name))
    figure, (axis,) = panels(1)
    with_bands(axis, view := held_slice(result, column, table.attrs.get("held", {}), table.attrs.get("group", {})))
    if formula := table.attrs.get("formula"):
        values = np.interp(view.rows[column.name], formula["input"], formula["values"])
        view.line(axis, values, color=ORANGE, linewidth=1.2, label="the formula")
    shown = table.dropna(subset="estimate")[:_MOST_READINGS]
    ends = axis.get_xlim()
    lower, upper = (shown[end].fillna(shown["estimate"]) for end in ("lower", "upper"))
    if column.kind != "date":
        lower, upper = lower.clip(*ends), upper.clip(*ends)
    axis.hlines(shown["reading"], lower, upper, color=ORANGE, linewidth=2)
    axis.plot(shown["estimate"], shown["reading"], "o", color=ORANGE, label="readings, with their inputs' intervals")
    return legend(figure)


def fitted(result: Result) -> Figure:
    figure, slices = slices_of(result)
    for axis, view in slices:
        with_bands(axis, view)
        if len(slices) > 1:
            axis.set_title(_held(view), fontsize="small")
    return legend(figure)


def _held(view: Slice) -> str:
    """Where the other inputs are."""
    others = [column for column in view.result.observations.inputs if column != view.column]
    if len(others) > 2 or any(column.kind == "date" for column in others):
        return "at typical values of the other inputs"
    values = view.rows.iloc[0]
    return literal("at " + ", ".join(f"{c.name} = {values[c.name]:{'' if c.levels else '.4g'}}" for c in others))


def prior(result: Result) -> Figure:
    result = result.with_prior("The plot of the prior")
    data = result.observations.sorted
    figure, slices = slices_of(result)
    x = [data.encode(view.rows) for _, view in slices]
    rng = result.settings.rng("prior")
    f = result.model.prior_draws(data, result.data, np.vstack(x), np.zeros(0, int), _PRIOR_DRAWS, rng)[0]
    for (axis, view), draws in zip(slices, np.hsplit(f, np.cumsum([len(points) for points in x]))):
        for values in draws:
            view.line(axis, values, color=BLUE, alpha=0.4, linewidth=0.8, label="draws of f from the prior")
        view.scatter(axis, *view.data(is_adjusted=False), np.median(draws, axis=0), is_adjusted=False)
        # A few draws are far wilder than the rest.
        low, high = np.quantile(draws, [0.1, 0.9])
        low, high = min(low, data.y.min()), max(high, data.y.max())
        axis.set_ylim(max(low - (high - low) / 4, axis.get_ylim()[0]), min(high + (high - low) / 4, axis.get_ylim()[1]))
    return legend(figure)


def with_bands(axis: Any, view: Slice) -> None:
    result = view.result
    predicted = bands(result, result.observations.encode(view.rows), 0.95)
    view.band(axis, predicted["y_lower"], predicted["y_upper"], color=BLUE, alpha=0.1, label="95% of new measurements")
    view.band(axis, predicted["lower"], predicted["upper"], color=BLUE, alpha=0.3, label="95% band for f")
    view.line(axis, predicted["mean"], color=BLUE, label="f")
    view.scatter(axis, *view.data(is_adjusted=view.is_free), predicted["mean"], is_adjusted=view.is_free)


def _shares(values: np.ndarray, weights: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Of each bin. Many values each reach halfway to their neighbours, or even steps would beat against the bins."""
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) < len(edges):
        return np.histogram(values, edges, weights=weights)[0]
    cells = np.r_[distinct[0], (distinct[1:] + distinct[:-1]) / 2, distinct[-1]]
    return np.diff(np.interp(edges, cells, np.r_[0, np.cumsum(np.bincount(places, weights))]))


def _target_strip(axis: Any, view: Slice, answer: Answer) -> None:
    """The target's distribution along the foot of the panel."""
    name, nodes = view.column.name, answer.rule.nodes
    sweep = view.rows[name].to_numpy()
    strip = axis.twinx()
    style = {"color": GREEN, "alpha": 0.25, "linewidth": 0, "label": "target distribution"}
    distribution = answer.question.target.distributions.get(name)
    if view.column.levels:
        heights = np.bincount(view.place(nodes.rows[name]), nodes.weights, len(sweep))
        strip.bar(range(len(sweep)), heights, 0.7, **style)
    else:
        edges = spaced(view.result, view.column, sweep[0], sweep[-1], 120 if distribution else 25)
        heights = (
            np.diff(distribution.cdf(edges))
            if distribution
            else _shares(nodes.rows[name].to_numpy(), nodes.weights, edges)
        )
        strip.fill_between(
            view.place(edges), np.r_[heights, heights[-1]], step=None if distribution else "post", **style
        )
    strip.set_ylim(0, 7 * heights.max())
    strip.set_axis_off()


def _frame(axis: Any, *series: np.ndarray, below: float = 0.25) -> None:
    """Fit the view to the data and the curves, not to a band that flares far out."""
    low, high = np.nanmin(np.concatenate(series)), np.nanmax(np.concatenate(series))
    if high > low:
        axis.set_ylim(low - below * (high - low), high + 0.1 * (high - low))


def _levels(answer: Answer, view: Slice) -> list[tuple[Slice, str, str]]:
    """The slice at each level of `by`, with its colour and its name."""
    if not (spread := answer.question.formula.spread) or spread.levels.column == view.column:
        return []
    name = spread.levels.column.name
    each = zip(spread.levels.values, spread.levels.labels, cycle(LEVELS))
    return [(view.at(name, value), colour, literal(f"{name} = {label}")) for value, label, colour in each]


def _by_level(answer: Answer, axis: Any, levels: list[tuple[Slice, str, str]]) -> None:
    shown = []
    for view, colour, label in levels:
        f = view.f
        rows, y = view.data(is_adjusted=view.is_free)
        ours = view.formula(answer, answer.typical)
        view.band(axis, *f.interval(0.95), color=colour, alpha=0.15)
        view.line(axis, ours, color=colour, linewidth=2.2, label=label)
        if classical := answer.classical:
            view.line(axis, view.formula(answer, classical.coefficients), "--", color=colour, linewidth=1)
        y = view.scatter(axis, rows, y, f.mean, is_adjusted=view.is_free, colour=colour)
        shown += [y, f.mean, ours]
    axis.fill_between([], [], color=GREY, alpha=0.2, linewidth=0, label="95% band for f")
    if answer.classical:
        axis.plot([], [], "--", color=GREY, linewidth=1, label=answer.classical.name)
    _frame(axis, *shown, below=0.1)


def projected(answer: Answer) -> Figure:
    figure, slices = slices_of(answer.result, answer)
    for axis, view in slices:
        if levels := _levels(answer, view):
            _by_level(answer, axis, levels)
            continue
        f = view.f
        rows, y = view.data(is_adjusted=view.is_free)
        ours = view.formula(answer, answer.typical)
        view.band(axis, *f.interval(0.95), color=BLUE, alpha=0.2, label="f, with its 95% band")
        view.line(axis, f.mean, color=BLUE, linewidth=1)
        view.line(axis, ours, color=ORANGE, linewidth=2.2, label="bestline's formula")
        if classical := answer.classical:
            view.line(
                axis,
                view.formula(answer, classical.coefficients),
                "--",
                color="black",
                linewidth=1.2,
                label=classical.name,
            )
        y = view.scatter(axis, rows, y, f.mean, is_adjusted=view.is_free)
        _frame(axis, y, f.mean, ours, np.quantile(f.interval(0.95), [0.25, 0.75], axis=1).ravel())
        if not view.is_free:  # The room below zero is only for the target's strip.
            axis.set_yticks([tick for tick in axis.get_yticks() if 0 <= tick <= axis.get_ylim()[1]])
        _target_strip(axis, view, answer)
    return legend(figure)


def remainder(answer: Answer) -> Figure:
    figure, slices = slices_of(answer.result, answer)
    for axis, whole in slices:
        shown = [np.zeros(1)]
        for view, colour, label in _levels(answer, whole) or [(whole, BLUE, "f minus the formula, 95% band")]:
            f = view.f
            rows, y = view.data(is_adjusted=True)
            ours, misfit = (view.formula(answer, answer.typical, at) for at in (view.rows, rows))
            lower, upper = f.interval(0.95)
            view.band(axis, lower - ours, upper - ours, color=colour, alpha=0.2, label=label)
            view.line(axis, f.mean - ours, color=colour)
            rest = np.r_[lower - ours, upper - ours]
            colour = colour if view.only else GREY
            y = view.scatter(axis, rows, y - misfit, rest, is_adjusted=True, colour=colour)
            shown += [y, f.mean - ours, np.median([lower - ours, upper - ours], axis=1)]
        axis.axhline(0, color=GREY if view.only else ORANGE, linewidth=1 if view.only else 2)
        axis.set_ylabel(f"{axis.get_ylabel()} minus the formula")
        _frame(axis, *shown)
        if not view.only:
            _target_strip(axis, whole, answer)
    return legend(figure)


def coefficients(answer: Answer) -> Figure:
    figure, axes = panels(min(len(answer.terms), _MOST_TERMS), 2 if len(answer.terms) <= 8 else 4, 2.4)
    mixture = answer.distribution
    draws = answer.draws.reshape(-1, len(answer.terms))
    low, high = (Empirical.of(draws) if isinstance(mixture, Empirical) else mixture).interval(0.995)
    if isinstance(mixture, Empirical):  # Runaway draws would squeeze all the others into one bar.
        first, third = np.quantile(draws, [0.25, 0.75], axis=0)
        reach = np.where(third > first, 10 * (third - first), np.inf)
        low = np.maximum(low, first - reach)
        high = np.minimum(high, third + reach)
    at = np.linspace(low, high, 120)
    density = None if isinstance(mixture, Empirical) else np.array([mixture.pdf(point) for point in at])
    for k, (axis, term) in enumerate(zip(axes, answer.terms)):
        axis.set_xlabel(literal(term))
        if np.isnan(low[k]):
            axis.text(0.5, 0.5, "not identified", ha="center", transform=axis.transAxes)
            axis.set(xticks=[], yticks=[])
            axis.spines["left"].set_visible(False)
            continue
        if density is None:
            histogram(axis, draws[:, k], at[:, k], None, "every draw")
        else:
            histogram(axis, draws[:, k], at[:, k], density[:, k], "closed form")
        if classical := answer.classical:
            axis.axvline(classical.coefficients.iloc[k], color="black", linestyle="--", label=classical.name)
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
    question = answer.linear("The shift plot").question
    posterior = answer.result.posterior
    observations = question.observations
    chosen, weights = thinned(answer.rule, _SHIFTED_POINTS)
    target = answer.rule.nodes.rows.iloc[chosen]
    probes = posterior.spread(DRAWS)
    spelt = {column.name: name for name, column in question.formula.columns.items()}
    columns = [c for c in observations.inputs if not c.levels and spelt.get(c.name) in answer.terms][:_MOST_SHIFTS]
    if not columns:
        raise InputError("The shift plot needs a formula with a plain slope, such as y ~ x.")
    figure, axes = panels(len(columns))
    for axis, column in zip(axes, columns):
        term = answer.terms.index(spelt[column.name])
        centre = weights @ target[column.name]
        ends = np.r_[centre, observations.rows[column.name].quantile([0.02, 0.98])]
        centres = np.union1d(np.linspace(ends.min(), ends.max(), _PLACES), centre)
        answers = np.full((len(centres), 3), np.nan)
        for k, moved in enumerate(centres):
            rows = target.assign(**{column.name: target[column.name] + moved - centre})
            try:
                operator = question.formula.solver(rows, weights).operator[[term]]
                offset = -operator @ question.formula.known(rows)
            except InputError:  # A term is undefined there, and the curve shows a gap.
                continue
            mixture = (
                compress(posterior, observations.encode(rows), operator).shifted(offset).mixture(posterior, probes)
            )
            answers[k] = np.ravel([mixture.mean, *mixture.interval(0.95)])
        # These are not debiased one by one, so all move as this target's answer did.
        answers += answer.distribution.mean[term] - answers[centres == centre, 0]
        view = Slice(answer.result, column, pd.DataFrame({column.name: centres}))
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
