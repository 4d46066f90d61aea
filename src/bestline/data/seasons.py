"""Find the cycles in a series, which no smooth curve could follow and serial noise would otherwise be blamed for."""

import numpy as np

from bestline.data.spread import usual_step

_FEWEST_STEPS, _MOST_STEPS = 24, 2_000_000
# Slower cycles than this many over the data are left to the curve.
_FEWEST_CYCLES = 3
_MOST_SEASONS = 4
_FALSE_ALARMS = 0.001
# Frequencies are tried this many times more finely than the rows can tell apart.
_FINER = 8


def frequencies(x: np.ndarray, y: np.ndarray) -> list[float]:
    """In radians per unit of `x`: each peak of the periodogram that stands far above its neighbours."""
    from scipy.ndimage import median_filter
    from scipy.optimize import minimize_scalar

    at, inverse = np.unique(x, return_inverse=True)
    if len(at) < _FEWEST_STEPS or not (step := usual_step(at)) or np.ptp(at) > _MOST_STEPS * step:
        return []
    y = np.bincount(inverse, y) / np.bincount(inverse)
    places = np.round((at - at[0]) / step).astype(int)
    known = np.vander(2 * (at - at[0]) / np.ptp(at) - 1, 4)
    size = places[-1] + 1

    def rest(*frequency: float) -> np.ndarray:
        angles = np.outer(at - at[0], frequency)
        terms = np.hstack([known, np.cos(angles), np.sin(angles)])
        return y - terms @ np.linalg.lstsq(terms, y, 1e-6)[0]

    def power(residuals: np.ndarray, finer: int) -> np.ndarray:
        return np.abs(np.fft.rfft(np.bincount(places, residuals), finer * size)) ** 2

    frequency = list[float]()
    resolution = 2 * np.pi / (size * step)
    neighbours = int(np.clip(size // 6, 9, 101)) | 1

    def level(residuals: np.ndarray) -> np.ndarray:
        """The power that noise has at each frequency: that of an AR(1), adjusted by a running median."""
        memory = residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-300)
        plain = power(residuals, 1)
        shape = 1 / (1 + memory**2 - 2 * memory * np.cos(2 * np.pi * np.arange(len(plain)) / size))
        return shape * np.maximum(median_filter(plain / shape, neighbours, mode="mirror"), np.median(plain / shape))

    # The level is a median of few, so a peak's ratio to it has a heavier tail than an exponential's.
    limit = neighbours / 2 * np.expm1(np.log(size / _FALSE_ALARMS) / (neighbours / 2)) / np.log(2)
    while len(frequency) < _MOST_SEASONS:
        residuals = rest(*frequency)
        fine = power(residuals, _FINER)
        around = level(residuals)
        ratio = fine / np.interp(np.arange(len(fine)) / _FINER, np.arange(len(around)), around).clip(1e-300)
        near = (_FEWEST_CYCLES + ratio[_FEWEST_CYCLES * _FINER :].argmax() / _FINER) * resolution
        bounds = (near - resolution, min(near + resolution, np.pi / step))
        options = {"xatol": 1e-5 * resolution}
        best = minimize_scalar(lambda w: np.sum(rest(*frequency, w) ** 2), bounds=bounds, options=options)
        # Judged against what is left without it, since a strong peak leaks into its neighbours.
        peak = (residuals @ residuals - best.fun) * len(at) / 2
        around = level(rest(*frequency, best.x))
        if peak <= limit * around[min(round(best.x / resolution), len(around) - 1)] + 1e-20 * (y @ y):
            break
        frequency.append(float(best.x))
    return frequency
