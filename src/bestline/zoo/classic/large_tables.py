"""Compress the table of `gp`: pick inducing points with a pilot fit, then weigh the rows with the model itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bestline.basics import limits
from bestline.basics.batches import some_rows
from bestline.data.observations import Observations
from bestline.linalg.compression import Basis
from bestline.linalg.evidence import maximise_evidence
from bestline.linalg.kernels import Points, gram
from bestline.linalg.table import LEAST_NOISE, Table, steady
from bestline.posterior.process import has_square_root

# gp.py calls this module, so its classes cannot be named here.
type GaussianProcess = Any
type StationaryData = Any

_PILOT_ROWS = 200
_REWEIGHTINGS = 4
_MOST_RESCALINGS = 16
# The pilot's kernel has a variance of about 2 beside its line.
_MOST_UNEXPLAINED = 0.1


def compressed(model: GaussianProcess, observations: Observations, whole: StationaryData) -> StationaryData:
    x = steady(whole.table.x).T
    y = whole.table.y
    kernel, noise_ratio = _pilot(model, whole)
    # The square-root form is exact, and linear in the rows, where interpolation would not be exact enough.
    if noise_ratio < 1e-4 and len(y) <= limits.EXACT_ROWS and has_square_root(np.array([model.order]), whole.table):
        return whole
    # Only for a model like itself can the pilot tell how few inducing points would do.
    is_plain = all(h.kind == "default" for h in model.hyperparameters)
    basis = _basis_for(model, x, kernel, min(1e-5, 0.1 * noise_ratio**2 / len(y)) if is_plain else 0)
    y = steady(y)
    errors = whole.table.errors
    data = replace(whole, table=basis.reduce(y, errors, np.sqrt(np.mean(errors**2) or 1.0)))
    # With known errors, how much each row counts depends on the noise.
    for _ in range(_REWEIGHTINGS if errors.any() else 0):
        values = model.optimize(observations, data)
        noise_sd = max(model.scaled(data, values)["noise_sd"][0], LEAST_NOISE)
        f = model.posterior(observations, data, values).at_inducing()
        data = replace(whole, table=basis.reduce(y, errors, noise_sd, f))
    return data


def _basis_for(model: GaussianProcess, x: np.ndarray, kernel: Callable[..., np.ndarray], tolerance: float) -> Basis:
    """Inducing points under the pilot's kernel, with its lengths rescaled until they suit their number."""
    fineness = 1.0
    most = model.basis_size or (64 if x.shape[1] == 1 else 128)
    for _ in range(_MOST_RESCALINGS):
        basis = Basis(x, partial(kernel, fineness), most, tolerance)
        # A few points can hold a smooth f, but cannot show that it is smooth: NUTS would stray to short lengths.
        if len(basis.inducing) < min(most / 2, basis.distinct_rows):
            fineness *= 2
        # A pilot that took noise for detail gives spikes at the inducing points, and no curve between them.
        elif basis.unexplained_variance > _MOST_UNEXPLAINED:
            fineness /= 2
        else:
            break
    return basis


def _pilot(model: GaussianProcess, whole: StationaryData) -> tuple[Callable[..., np.ndarray], float]:
    """A three-part kernel to interpolate with, from a quick fit to some rows, and its least noise over signal."""
    x = whole.table.x
    y = steady(whole.table.y)
    errors = whole.table.errors
    rows = np.sort(some_rows(len(y), _PILOT_ROWS))
    sample = Table(x[:, rows], (y[rows] - y.mean()) / y.std(), np.zeros(len(rows)))
    lengths, signal, noise = maximise_evidence(model.order, sample)
    # The whole table can show finer detail than the sample does, and the user can insist on it.
    lengths = np.minimum(lengths, max(3 * lengths.min(), 4))
    for h in model.hyperparameters:
        if h.name == "length_scale" and h.kind != "default":
            unit = whole.scaling.x_scale
            lengths = np.minimum(lengths, h.fixed_value(unit) / unit if h.kind == "fixed" else 0.5)
    components = np.full(3, model.order), np.array([1.0, 1.0, 0.03]), np.array([0.4, 1.0, 2.5])

    def kernel(fineness: float, *pair: np.ndarray) -> np.ndarray:
        def points(at: np.ndarray) -> Points:
            line = np.ascontiguousarray(np.vstack([np.ones(len(at)), at.T]))
            return Points(np.ascontiguousarray((fineness * at / lengths).T), np.ones(len(at)), line)

        return gram(*components, *map(points, pair))

    # The pilot takes the noise as even, but known errors can make some rows far more precise.
    least = noise * (errors.min() / np.sqrt(np.mean(errors**2)) if errors.any() else 1)
    return kernel, least / signal
