"""Compress a kernel model's table: pick landmarks with a pilot fit, then weigh the rows with the model itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bestline.basics import limits
from bestline.basics.batches import some_rows
from bestline.data.observations import Observations
from bestline.gaussian.compression import Basis, Moments
from bestline.gaussian.evidence import maximise_evidence
from bestline.gaussian.kernels import ORDERS, Points, gram
from bestline.gaussian.mixture import Mixture
from bestline.gaussian.row_noise import Misses, RowNoise
from bestline.gaussian.table import Leftover, Table, steady
from bestline.zoo.base import Values

# kernel_model.py calls this module, so its classes cannot be named here.
type KernelModel = Any
type KernelData = Any

_PILOT_ROWS = 200
_REWEIGHTINGS = 4
_MOST_RESCALINGS = 16
# The pilot's kernel has a variance of about 2 beside its line.
_MOST_UNEXPLAINED = 0.1


def compressed(model: KernelModel, observations: Observations, whole: KernelData) -> KernelData:
    x, y = steady(whole.table.x).T, whole.table.y
    kernel, noise_ratio = _pilot(model, whole)
    # The square-root form is exact, and linear in the rows, where interpolation would not be exact enough.
    if noise_ratio < 1e-4 and len(y) <= limits.EXACT_ROWS and model.has_square_root(whole):
        return whole
    terms = model.noise_terms(x.T, whole)
    # Only for a model like itself can the pilot tell how few landmarks would do.
    is_plain = not len(terms) and all(h.kind == "default" for h in model.hyperparameters)
    most = model.basis_size or (64 if x.shape[1] == 1 else 128)
    tolerance = min(1e-5, 0.1 * noise_ratio**2 / len(y)) if is_plain else 0
    basis = _basis(x, kernel, most, tolerance)
    return reweighed(model, observations, whole, basis, terms, _REWEIGHTINGS)[0]


def reweighed(
    model: KernelModel, observations: Observations, whole: KernelData, basis: Basis, terms: np.ndarray, passes: int
) -> tuple[KernelData, Values]:
    """The table on a basis, with each row weighed by its noise under the model; and the last hyperparameters found."""
    y, errors, hyper = steady(whole.table.y), whole.table.errors, dict[str, np.ndarray]()
    data = replace(whole, table=basis.reduce(y, errors, RowNoise.guess(errors, len(terms)), terms))
    for step in range(passes if len(terms) or errors.any() else 0):
        misses, hyper, f = _misses(model, observations, data, basis, errors)
        estimate = hyper["noise_sd"][0], model.noise_weights(np, hyper)[0] if len(terms) else np.zeros(0)
        # Each pass makes one Newton step on the noise's shape, which is too few at first.
        if len(terms) and step < 2:
            estimate = misses.fit_noise(terms, *estimate)
        weighed = misses.weigh(terms, *estimate, basis.neighbours)
        data = replace(whole, table=basis.reduce(y, errors, weighed, terms, f))
    return data, hyper


def _basis(x: np.ndarray, kernel: Callable[..., np.ndarray], most: int, tolerance: float) -> Basis:
    """Landmarks under the pilot's kernel, with its lengths rescaled until they suit that many landmarks."""
    fineness = 1.0
    for _ in range(_MOST_RESCALINGS):
        basis = Basis(x, partial(kernel, fineness), most, tolerance)
        # A few landmarks can hold a smooth f, but cannot show that it is smooth: NUTS would stray to short lengths.
        if len(basis.landmarks) < min(most / 2, basis.distinct_rows):
            fineness *= 2
        # A pilot that took noise for detail gives spikes at the landmarks, and no curve between them.
        elif basis.unexplained_variance > _MOST_UNEXPLAINED:
            fineness /= 2
        else:
            break
    return basis


def _misses(
    model: KernelModel, observations: Observations, data: KernelData, basis: Basis, errors: np.ndarray
) -> tuple[Misses, Values, Moments]:
    """How the best fit to the table, as compressed so far, misses each row; its hyperparameters; and its f."""
    values, centre, scale = model.optimize(observations, data), data.scaling.y_centre, data.scaling.y_scale
    posterior = model.posterior(observations, data, values)
    (f,) = posterior.gaussians(posterior.landmarks, np.zeros(1, int))
    mean, covariance = f.mean - centre, f.covariance(slice(None))
    fitted = basis.interpolate(mean, covariance)
    others = posterior.without_compressed(np.arange(len(errors)), Mixture(centre + fitted.means, fitted.variances))
    residuals, variances = (observations.y - others.means[0]) / scale, others.variances[0] / scale**2
    misses = Misses(residuals, variances, errors, *model.noise_factors())
    return misses, model.scaled(data, values), (mean / scale, covariance / scale**2)


def _pilot(model: KernelModel, whole: KernelData) -> tuple[Callable[..., np.ndarray], float]:
    """A kernel to interpolate with, from a quick fit to a sample of rows, and that fit's least noise over signal."""
    order = model.orders[:1] if len(model.orders) == 1 else np.array([ORDERS["matern52"]])
    x, y, errors = whole.table.x, steady(whole.table.y), whole.table.errors
    rows = np.sort(some_rows(len(y), _PILOT_ROWS))
    sample = Table(x[:, rows], (y[rows] - y.mean()) / y.std(), np.zeros(len(rows)), Leftover.none(0))
    lengths, signal, noise = maximise_evidence(order, sample)
    # The whole table can show finer detail than the sample does, and the user can insist on it.
    lengths = np.minimum(lengths, max(3 * lengths.min(), 4))
    for h in model.hyperparameters:
        if h.name == "length_scale" and h.kind != "default":
            unit = whole.scaling.x_scale
            lengths = np.minimum(lengths, h.fixed_value(unit) / unit if h.kind == "fixed" else 0.5)
    # The finest part is as rough as the model can be.
    components = np.r_[order, order, model.orders[-1]], np.array([1.0, 1.0, 0.03]), np.array([0.4, 1.0, 2.5])

    def kernel(fineness: float, *pair: np.ndarray) -> np.ndarray:
        def points(at: np.ndarray) -> Points:
            line = np.ascontiguousarray(np.vstack([np.ones(len(at)), at.T]))
            return Points(np.ascontiguousarray((fineness * at / lengths).T), np.ones(len(at)), line)

        return gram(*components, *map(points, pair))

    # The pilot takes the noise as even, but known errors can make some rows far more precise.
    least = noise * (errors.min() / np.sqrt(np.mean(errors**2)) if errors.any() else 1)
    return kernel, least / signal
