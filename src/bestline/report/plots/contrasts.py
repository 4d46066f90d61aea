"""Figures of a contrast: its intervals beside the classical ones, and how well the rows overlap."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from bestline.basics.errors import InputError
from bestline.projection.contrasts import ContrastAnswer
from bestline.projection.functional import thinned
from bestline.projection.overlap import RARER
from bestline.report.plots.canvas import BLUE, GREEN, GREY, ORANGE, legend, literal, panels, users_axis

_MOST_PANELS = 12


def forest(answer: ContrastAnswer) -> Figure:
    figure, (axis,) = panels(1)
    if not users_axis(1):
        figure.set_figheight(1.7 + 0.6 * len(answer.terms))
    methods = {"bestline": answer} | {name: method for name, method in answer.baselines.items() if method}
    for k, ((name, method), colour, marker) in enumerate(zip(methods.items(), (ORANGE, "black", GREY), "osD")):
        table = method.summary(0.95)
        at = np.arange(len(answer.terms)) + 0.22 * (k - (len(methods) - 1) / 2)
        axis.hlines(at, table["lower"], table["upper"], color=colour, linewidth=1.2 if k else 2.5)
        axis.plot(table.get("median", table["mean"]), at, marker, color=colour, markersize=4 if k else 7, label=name)
    axis.axvline(1 if answer.contrast.is_ratio else 0, color=GREY, linewidth=0.8, linestyle=":")
    if answer.contrast.is_ratio:
        axis.set_xscale("log")
        decades = np.ptp(np.log10(axis.get_xlim()))
        ticks = MaxNLocator(6) if decades < 1 else LogLocator(subs=(1, 2, 5) if decades < 3 else (1,))
        axis.xaxis.set(major_locator=ticks, minor_locator=NullLocator())
        axis.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_yticks(range(len(answer.terms)), map(literal, answer.terms))
    axis.set(xlabel=f"{answer.contrast.scale_name} in {literal(answer.contrast.subject)}, with 95% intervals")
    axis.set_ylim(len(answer.terms) - 0.4, -0.6)
    return legend(figure)


def overlap(answer: ContrastAnswer) -> Figure:
    overlaps, compared = answer.overlap, answer.contrast.compared
    if len(answer.result.observations.inputs) == 1:
        raise InputError("The overlap plot needs a fit with other inputs than the one that is compared.")
    chosen, weights = thinned(answer.rule, 5000)
    commonness = overlaps.commonness()
    at_target, at_rows = (commonness(x).clip(np.log(1e-3)) for x in (answer.rule.x[chosen], overlaps.data.x))
    figure, axes = panels(min(len(compared.values), _MOST_PANELS), height=2.8)
    for axis, label, target, rows, is_own in zip(
        axes, compared.labels, at_target.T, at_rows.T, compared.indicators(overlaps.data.rows).T
    ):
        edges = np.linspace(min(target.min(), -np.log(RARER)) - 0.1, max(target.max(), rows.max()) + 0.1, 36)
        axis.stairs(
            np.histogram(target, edges, weights=weights)[0],
            np.exp(edges),
            fill=True,
            color=GREEN,
            alpha=0.35,
            label="the target",
        )
        if answer.contrast.is_discrete:
            shares = np.histogram(rows, edges, weights=is_own / max(is_own.sum(), 1))[0]
            axis.stairs(shares, np.exp(edges), color=BLUE, label="rows that have this value")
        axis.axvline(1 / RARER, color=ORANGE, linestyle="--", label="little overlap to the left")
        axis.set(xscale="log", title=literal(f"{compared.column.name} = {label}"), ylabel="share")
        axis.set_xlabel("its frequency among similar rows,\nover that among all rows")
    return legend(figure)
