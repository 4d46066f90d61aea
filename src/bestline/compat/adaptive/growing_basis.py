"""Compress a table for the adaptive model onto as few inducing points as will hold the detail that its rows show."""

from functools import partial

import numpy as np

from bestline.compat.adaptive.table import reweighed
from bestline.data.observations import Observations
from bestline.linalg.compression import Basis
from bestline.linalg.kernels import Points, gram
from bestline.zoo.base import Values
from bestline.zoo.large_tables import KernelData, KernelModel

# Up to this many rows, the whole table is about as quick to sample.
_WHOLE_ROWS = 100
# A gradient costs the cube of the points. With fewer than the first, a smooth f could not be shown to be smooth.
_SIZES = (40, 64, 128, 256)
# A basis is ample while the data determine no more than this share of its values.
_MOST_USED = 0.5
# The share of the noise that neighbouring rows may have in common.
_MOST_MISSED = 0.05
# If more inducing points cut the noise to below this share, it was detail, and there may be more to find.
_SETTLED = 0.9
# The sizes of the interpolating kernel's parts, whatever the pilot found: each must be there for NUTS to try it.
_PARTS = {
    "slope_size": 3,
    "bend_size": 3,
    "quadratic_size": 1,
    "cubic_size": 0.3,
    "smooth_slope": 1,
    "rough_slope": 0.3,
}


def sized(model: KernelModel, observations: Observations, whole: KernelData) -> KernelData:
    table, rows = whole.table, len(observations)
    if rows <= (model.exact_rows or _WHOLE_ROWS):
        return whole
    hyper = dict[str, np.ndarray]()
    # A first, quick fit says which inputs matter, and so where the inducing points belong.
    sizes = [model.basis_size] if model.basis_size else [s for s in _SIZES if s >= 4 * len(table.x) + 16] or _SIZES[-1:]
    coarser_noise = 0.0
    for size in [sizes[0], *sizes]:
        if hyper and not model.exact_rows and not model.basis_size and rows <= 1.5 * size:
            return whole
        basis = Basis(table.x.T, partial(_kernel, model, whole, hyper), size, 0)
        is_pilot = not hyper
        data, hyper = reweighed(model, observations, whole, basis, 1 if is_pilot else 3)
        if is_pilot:
            continue
        is_settled = (noise := hyper["noise_sd"].item()) > _SETTLED * coarser_noise
        if len(basis.inducing) < size or (is_settled and _is_ample(model, observations, data, hyper)):
            break
        coarser_noise = noise
    return data


def _kernel(model: KernelModel, data: KernelData, pilot: Values, *pair: np.ndarray) -> np.ndarray:
    """The model's own kernel, with even size, and with the pilot's lengths but none so long as to hide an input."""
    inputs = len(data.table.x)
    hyper = {h.name: np.full((1, inputs) if h.dimension else 1, float(h.positive)) for h in model.hyperparameters}
    hyper |= {name: np.full(1, size) for name, size in _PARTS.items()}
    if pilot:
        # Rounded, so that a change of units cannot move a inducing point.
        lengths, evenness = np.round(pilot["length_scale"], 3).clip(0.05, 3), np.round(pilot["evenness"], 3)
        hyper |= {"length_scale": lengths, "evenness": evenness.clip(-1)}
    left, right = (model.seen_process(np, model.kernel_given(rows.T, data), hyper) for rows in pair)
    points = (Points(*(np.ascontiguousarray(part[0]) for part in process.points)) for process in (left, right))
    return gram(model.orders, left.amplitudes[0], left.rates[0], *points)


def _is_ample(model: KernelModel, observations: Observations, data: KernelData, hyper: Values) -> bool:
    table, units = data.table, model.units(data)
    posterior = model.posterior(observations, data, {name: value * units[name] for name, value in hyper.items()})
    (f,) = posterior.gaussians(posterior.inducing, np.zeros(1, int))
    noise = data.scaling.y_scale * posterior.noise[0]
    used = np.trace(np.linalg.solve(noise * table.coupling * noise[:, None], f.covariance(slice(None))))
    return used <= _MOST_USED * len(noise) and table.compression.missed_share <= _MOST_MISSED
