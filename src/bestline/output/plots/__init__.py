"""Figures of a fit and of a projection, by kind."""

from typing import Any

from matplotlib.figure import Figure

from bestline.basics.errors import unknown
from bestline.basics.threads import single_blas_thread
from bestline.inference.result import Result
from bestline.output.plots import curves, diagnostics
from bestline.projection.answer import Answer
from bestline.question.summary import require_table_of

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
_OF_TABLES = {"invert": curves.inverted, "simplify": curves.simplified}
_OF_PROJECTION = {
    "projection": curves.projected,
    "remainder": curves.remainder,
    "coefficients": curves.coefficients,
    "shift": curves.shift,
}


@single_blas_thread
def plot_fit(result: Result, kind: str, table: Any = None) -> Figure:
    if not isinstance(kind, str) or kind not in _OF_FIT | _OF_TABLES:
        raise unknown("plot", kind, [*_OF_FIT, *_OF_TABLES])
    if kind in _OF_TABLES:
        require_table_of(kind, table, f'In fit.plot("{kind}", table), table')
        return _OF_TABLES[kind](result, table)
    return _OF_FIT[kind](result)


@single_blas_thread
def plot_projection(answer: Answer, kind: str) -> Figure:
    if not isinstance(kind, str) or kind not in _OF_PROJECTION:
        raise unknown("plot", kind, _OF_PROJECTION)
    return _OF_PROJECTION[kind](answer)
