"""Figures of what rows share: each group's own answer, the variance components, and a series' forecast."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bestline.basics.batches import some_rows
from bestline.basics.errors import InputError
from bestline.inference.result import Result
from bestline.projection.components import variance_components
from bestline.projection.contrasts import ContrastAnswer
from bestline.projection.groups import GroupsAnswer
from bestline.projection.prediction import bands
from bestline.report.plots.canvas import BLUE, GREY, ORANGE, legend, literal, panels, users_axis
from bestline.report.plots.slices import Slice, slices_of

_MOST_LABELLED, _MOST_LINES, _MOST_TERMS, _MOST_SERIES = 60, 100, 6, 6
# As shares of the observed span: how far a forecast is drawn ahead, and how much of the past beside it.
_AHEAD, _BEHIND = 0.1, 0.4


def forest(answer: GroupsAnswer) -> Figure:
    """The groups stand in the order of their last coefficient."""
    terms, count = answer.population.terms[:_MOST_TERMS], len(answer.each)
    table, overall = answer.summary(0.95), answer.population.summary(0.95)
    estimate = "median" if "median" in table else "mean"
    middle, lower, upper = (table[name].to_numpy().reshape(-1, count) for name in (estimate, "lower", "upper"))
    order = np.argsort(middle[len(terms) - 1], kind="stable")
    figure, axes = panels(len(terms), 3, height=height if (height := 1.5 + 0.2 * count) < 14 else 5)
    if len(terms) == 1 and not users_axis(1):
        figure.set_figheight(height if height < 14 else 5)
    for k, (axis, term) in enumerate(zip(axes, terms)):
        axis.axvspan(*overall.loc[term, ["lower", "upper"]], color=BLUE, alpha=0.15, linewidth=0)
        axis.axvline(overall.loc[term, estimate], color=BLUE, linewidth=1, label="the average over groups")
        is_many = count > _MOST_LABELLED
        axis.hlines(range(count), lower[k, order], upper[k, order], color=ORANGE, linewidth=0.5 if is_many else 1.5)
        own = {"color": ORANGE, "markersize": 1.5 if is_many else 5, "label": "each group's own, with its 95% interval"}
        axis.plot(middle[k, order], range(count), "o", **own)
        labels = [] if is_many or k % 3 else [literal(answer.question.labels[j]) for j in order]
        axis.set_yticks(range(len(labels)), labels)
        axis.set(xlabel=literal(term), ylabel="" if k % 3 else literal(answer.question.grouping), ylim=(-1, count))
    return legend(figure)


def lines(answer: GroupsAnswer) -> Figure:
    if isinstance(whole := answer.population, ContrastAnswer):
        return forest(answer)
    figure, slices = slices_of(whole.result, whole)
    each = list(answer.each.values())
    for axis, view in slices:
        for own in (each[k] for k in some_rows(len(each), _MOST_LINES)):
            # Over the group's own target alone.
            along, sweep = own.rule.nodes.rows[view.column.name], view.rows[view.column.name]
            is_own = sweep.isin(along) if view.column.levels else sweep.between(along.min(), along.max())
            values = np.where(is_own, view.formula(own, own.typical), np.nan)
            view.line(axis, values, color=ORANGE, alpha=0.6, linewidth=0.9, label="each group's own formula")
        view.line(axis, view.formula(whole, whole.typical), color=BLUE, linewidth=2.5, label="the average over groups")
        view.scatter(axis, *view.data(is_adjusted=view.is_free), view.f.mean, is_adjusted=view.is_free)
    return legend(figure)


def components(result: Result) -> Figure:
    """Each has a panel, as their units differ."""
    table = variance_components(result.whole, 0.95)[: 3 * _MOST_TERMS]
    figure, axes = panels(len(table), 2, height=0.9)
    for axis, (name, median, lower, upper) in zip(axes, table.itertuples()):
        axis.hlines(0, lower, upper, color=BLUE, linewidth=2.5)
        axis.plot(median, 0, "o", color=BLUE, label="median, with its 95% interval")
        axis.set(yticks=[], xlim=(-1, 1) if ": correlation of " in name else (0, 1.1 * upper))
        axis.set_title(literal(name), fontsize="medium", loc="left")
        axis.spines["left"].set_visible(False)
    return legend(figure)


def forecast(result: Result) -> Figure:
    result = result.whole.of_zoo("The forecast plot")
    data = result.observations
    if data.names != [data.structure.time]:
        raise InputError("The forecast plot needs a fit whose one input is its time=. Else use predict.")
    column = data.inputs[0]
    times = data.rows[column.name].to_numpy()
    grouping = next(iter(data.groupings), None)
    series = data.groupings[grouping] if grouping else np.zeros(len(data), int)
    figure, axes = panels(min(series.max() + 1, _MOST_SERIES))
    for k, axis in enumerate(axes):
        last, span = times[series == k].max(), np.ptp(times)
        step = np.median(np.diff(np.unique(times)))
        ahead = np.linspace(last + step, last + max(_AHEAD * span, 3 * step), 60)
        first = np.argmax(series == k)
        codes = {name: np.full(len(ahead), own[first]) for name, own in data.groupings.items()}
        table = bands(result, ahead[:, None], 0.95, None, codes, ahead)
        view = Slice(result, column, pd.DataFrame({column.name: ahead}))
        view.band(axis, table["y_lower"], table["y_upper"], color=BLUE, alpha=0.2, label="95% of new measurements")
        view.line(axis, table["y_mean"], color=BLUE, label="the forecast")
        shown = np.flatnonzero((series == k) & (times >= last - max(_BEHIND * span, 20 * step)))
        shown = shown[np.argsort(times[shown], kind="stable")]
        axis.plot(view.place(times[shown]), data.y[shown], ".-", color=GREY, linewidth=0.6, label="data")
        axis.tick_params("x", labelrotation=30 * (column.kind == "date"))
        axis.set(xlabel=literal(column.name), ylabel=literal(data.quantity))
        axis.set_title(literal(f"{grouping} = {data.group_labels[k]}") if grouping else "", fontsize="medium")
    return legend(figure)
