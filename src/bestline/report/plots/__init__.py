"""Figures of a fit and of a projection, by kind."""

from typing import Any

from matplotlib.figure import Figure

from bestline.basics.errors import unknown
from bestline.basics.threads import single_blas_thread
from bestline.inference.result import Result
from bestline.projection.answer import Answer
from bestline.projection.contrasts import ContrastAnswer
from bestline.projection.groups import GroupsAnswer
from bestline.question.summary import require_table_of
from bestline.report.plots import contrasts, curves, diagnostics, groups, optimum
from bestline.report.plots.canvas import drawing_on

_OF_FIT = {
    "fit": curves.fitted,
    "prior": curves.prior,
    "forecast": groups.forecast,
    "components": groups.components,
    "trace": diagnostics.trace,
    "rank": diagnostics.rank,
    "exact": diagnostics.exact,
    "loo-pit": diagnostics.loo_pit,
    "coverage": diagnostics.coverage,
    "predictive": diagnostics.predictive,
    "prior-predictive": diagnostics.prior_predictive,
}
_OF_TABLES = {"invert": curves.inverted, "optimum": optimum.optimum, "simplify": curves.simplified}
_OF_PROJECTION = {
    "projection": curves.projected,
    "remainder": curves.remainder,
    "coefficients": curves.coefficients,
    "shift": curves.shift,
}
_OF_CONTRAST: dict[str, Any] = {
    "projection": contrasts.forest,
    "coefficients": curves.coefficients,
    "overlap": contrasts.overlap,
}
_OF_GROUPS: dict[str, Any] = {"projection": groups.lines, "coefficients": groups.forest}


@single_blas_thread
def plot_fit(result: Result, kind: str, table: Any = None, axis: Any = None) -> Figure:
    if not isinstance(kind, str) or kind not in _OF_FIT | _OF_TABLES:
        raise unknown("plot", kind, [*_OF_FIT, *_OF_TABLES])
    with drawing_on(axis):
        if kind in _OF_TABLES:
            require_table_of(kind, table, f'In fit.plot("{kind}", table), table')
            return _OF_TABLES[kind](result, table)
        return _OF_FIT[kind](result)


@single_blas_thread
def plot_projection(answer: Answer, kind: str, axis: Any = None) -> Figure:
    kinds = _OF_CONTRAST if isinstance(answer, ContrastAnswer) else _OF_PROJECTION
    kinds = _OF_GROUPS if isinstance(answer, GroupsAnswer) else kinds
    if not isinstance(kind, str) or kind not in kinds:
        raise unknown("plot" + " of a contrast:" * (kinds is _OF_CONTRAST), kind, kinds)
    with drawing_on(axis):
        return kinds[kind](answer)
