"""Further starts for a curve, for when the first leads nowhere, or to one of several solutions."""

from collections.abc import Iterable

import numpy as np

_NEAR, _FAR = 24, 400


def nearby(point: np.ndarray) -> np.ndarray:
    """Near enough to `point` to be sensible, and far enough to find another solution: signs, sizes and swaps."""
    rng = np.random.default_rng(0)
    size = len(point)
    signs = np.where(rng.random((_NEAR, size)) < 0.25, -1, 1)
    scattered = point * signs * np.exp(rng.normal(0, 1, signs.shape) * rng.random((_NEAR, 1)))
    return np.vstack([point * (1 - 2 * np.eye(size)), -point, scattered, rng.permuted(scattered[:8], axis=1)])


def from_inputs(point: np.ndarray, inputs: Iterable[np.ndarray]) -> np.ndarray:
    """Each coefficient keeps its start, or is tried as a place along an input, a width, a rate or a pure number."""
    rng = np.random.default_rng(0)
    shape = (_FAR, len(point))
    signs = rng.choice([-1, 1], shape)
    kinds = [np.broadcast_to(point, shape), signs * rng.lognormal(0, 1, shape)]
    for x in inputs:
        if np.ptp(x) > 0:
            widths = np.ptp(x) * 10 ** rng.uniform(-2, 0.5, shape)
            kinds += [np.quantile(x, rng.random(shape)), widths, signs / widths]
    return np.take_along_axis(np.array(kinds), rng.integers(len(kinds), size=(1, *shape)), axis=0)[0]
