"""The figure of the best setting: f's contours for each pair of inputs, and where each draw of f is best."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bestline.basics.batches import some_rows
from bestline.data.columns import Column
from bestline.inference.result import Result
from bestline.report.plots.canvas import ORANGE, legend, literal, panels
from bestline.report.plots.curves import held_slice, with_bands
from bestline.report.plots.slices import Slice, log_width

_MOST_PAIRS, _MOST_DOTS, _STEPS = 6, 400, 40


def optimum(result: Result, table: pd.DataFrame) -> Figure:
    draws = pd.DataFrame(table.attrs["draws"])
    free = [result.observations.column(name) for name in table.index[:-1]]
    best = table.attrs["held"] | table.attrs["best"]
    views = {column.name: held_slice(result, column, best, table.attrs["group"]) for column in free}
    numeric = [column for column in free if not column.levels]
    pairs = list(combinations(numeric, 2))[:_MOST_PAIRS]
    alone = [column for column in free if column.levels or len(numeric) == 1][:_MOST_PAIRS]
    figure, axes = panels(len(pairs) + len(alone), height=3.6)
    for axis, (across, up) in zip(axes, pairs):
        _contours(axis, views[across.name], views[up.name], draws)
    for axis, column in zip(axes[len(pairs) :], alone):
        _along(axis, views[column.name], column, draws)
    if len(free) > (2 if pairs else 1):
        figure.suptitle("In each panel the other inputs are at their best values", fontsize="medium")
    return legend(figure)


def _contours(axis: Any, across: Slice, up: Slice, draws: pd.DataFrame) -> None:
    data, posterior = across.result.observations, across.result.posterior.corrected
    sweeps = [view.rows.iloc[np.linspace(0, len(view.rows) - 1, _STEPS).astype(int)] for view in (across, up)]
    grid = sweeps[1][[up.column.name]].merge(sweeps[0].drop(columns=up.column.name), how="cross")
    f = posterior.pointwise(data.encode(grid), posterior.spread(100)).mean.reshape(_STEPS, _STEPS)
    places = [view.place(sweep[view.column.name]) for view, sweep in zip((across, up), sweeps)]
    filled = axis.contourf(*places, f, 12, cmap="Blues")
    axis.figure.colorbar(filled, ax=axis, label=f"f, the mean of {literal(data.quantity)}")
    styles = (
        (draws, {"s": 5, "color": ORANGE, "alpha": 0.6, "linewidths": 0, "label": "the best setting of each draw"}),
        (data.rows, {"s": 12, "color": "white", "edgecolors": "black", "linewidths": 0.6, "label": "data"}),
    )
    for rows, style in styles:
        some = rows.iloc[some_rows(len(rows), _MOST_DOTS)]
        axis.scatter(*(view.place(some[view.column.name]) for view in (across, up)), clip_on=False, **style)
    for view, scale in ((across, axis.set_xscale), (up, axis.set_yscale)):
        if width := log_width(view.result, view.column):
            scale("symlog", linthresh=width)
    axis.set(xlabel=literal(across.column.name), ylabel=literal(up.column.name))


def _along(axis: Any, view: Slice, column: Column, draws: pd.DataFrame) -> None:
    with_bands(axis, view)
    strip = axis.twinx()
    style = {"color": ORANGE, "alpha": 0.5, "linewidth": 0, "label": "the best setting of each draw"}
    if column.levels:
        heights = np.bincount(view.place(draws[column.name]), minlength=len(column.levels))
        strip.bar(range(len(heights)), heights, 0.7, **style)
    else:
        edges = view.rows[column.name].to_numpy()[np.linspace(0, len(view.rows) - 1, _STEPS).astype(int)]
        heights = np.histogram(draws[column.name].clip(edges[0], edges[-1]), edges)[0]
        strip.fill_between(view.place(edges), np.r_[heights, heights[-1]], step="post", **style)
    strip.set_ylim(0, 5 * heights.max())
    strip.set_axis_off()
