"""Figures of a fit and of a projection, by kind."""

from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from bestline.errors import unknown
from bestline.plots import answer, diagnostics
from bestline.threads import single_blas_thread

if TYPE_CHECKING:
    from bestline.fitting import Fit
    from bestline.projection import Projection

_OF_FIT = {
    "fit": answer.fitted,
    "trace": diagnostics.trace,
    "rank": diagnostics.rank,
    "exact": diagnostics.exact,
    "loo-pit": diagnostics.loo_pit,
    "coverage": diagnostics.coverage,
    "predictive": diagnostics.predictive,
    "prior-predictive": diagnostics.prior_predictive,
}
_OF_PROJECTION = {
    "projection": answer.projected,
    "remainder": answer.remainder,
    "coefficients": answer.coefficients,
    "shift": answer.shift,
}


@single_blas_thread
def plot_fit(fit: "Fit", kind: str) -> Figure:
    if kind not in _OF_FIT:
        raise unknown("plot", kind, _OF_FIT)
    return _OF_FIT[kind](fit)


@single_blas_thread
def plot_projection(projection: "Projection", kind: str) -> Figure:
    if kind not in _OF_PROJECTION:
        raise unknown("plot", kind, _OF_PROJECTION)
    return _OF_PROJECTION[kind](projection)
