"""Figures of a fit and of a projection, by kind."""

from typing import Any

from matplotlib.figure import Figure

from bestline.basics.errors import InputError, unknown
from bestline.basics.threads import single_blas_thread
from bestline.inference.result import Result
from bestline.output.plots import curves, diagnostics
from bestline.projection.answer import Answer

_OF_FIT = {
    "fit": curves.fitted,
    "trace": diagnostics.trace,
    "rank": diagnostics.rank,
    "exact": diagnostics.exact,
    "loo-pit": diagnostics.loo_pit,
    "coverage": diagnostics.coverage,
    "predictive": diagnostics.predictive,
    "prior-predictive": diagnostics.prior_predictive,
}
_OF_TABLES = {"invert": (curves.inverted, "reading"), "simplify": (curves.simplified, "formula")}
_OF_PROJECTION = {
    "projection": curves.projected,
    "remainder": curves.remainder,
    "coefficients": curves.coefficients,
    "shift": curves.shift,
}


@single_blas_thread
def plot_fit(result: Result, kind: str, table: Any = None) -> Figure:
    if kind in _OF_TABLES:
        plot, column = _OF_TABLES[kind]
        if column not in getattr(table, "columns", ()):
            raise InputError(f'Give the table to plot, as in fit.plot("{kind}", fit.{kind}(...)).')
        return plot(result, table)
    if kind not in _OF_FIT:
        raise unknown("plot", kind, [*_OF_FIT, *_OF_TABLES])
    return _OF_FIT[kind](result)


@single_blas_thread
def plot_projection(answer: Answer, kind: str) -> Figure:
    if kind not in _OF_PROJECTION:
        raise unknown("plot", kind, _OF_PROJECTION)
    return _OF_PROJECTION[kind](answer)
