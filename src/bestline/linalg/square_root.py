"""The squared-exponential GP with one input, without ever forming its covariance matrix.

K = ΦΦᵀ exactly, up to terms far below the noise, and QR on Φ loses half the digits that Cholesky
on K does. Coordinates `u` are in length scales, centred on the data. Near the centre Φ is the
kernel's Taylor series; further out it is Gaussian bumps on a grid, whose overlaps sum to the kernel.
"""

import numpy as np

from bestline.linalg import dense
from bestline.linalg.jit import jit
from bestline.linalg.kernels import decay

_SERIES_REACH = 8.0
_BUMPS_PER_LENGTH = 4
_BUMP_REACH = 25  # In grid steps: a bump is below 1e-17 from there on.
# Below this ratio of noise to signal, Cholesky has fewer than eight digits left.
ILL_CONDITIONED = 1e-4


@jit
def series_length(u: np.ndarray, noise_ratio: float) -> int:
    """Taylor terms needed for the rest to be far below the noise; zero where bumps must serve."""
    reach = 0.0
    for value in u:
        reach = max(reach, abs(value))
    if not reach <= _SERIES_REACH:
        return 0
    term = np.exp(-0.5 * reach**2)
    count = 1
    while count <= reach**2 or term > 1e-8 * max(min(noise_ratio, 1.0), 1e-30):
        term *= reach / np.sqrt(count)
        count += 1
    return count


@jit
def is_spread(ascending: np.ndarray) -> bool:
    """Whether many points lie so far apart that Cholesky needs no noise, while each would need its own bumps."""
    for i in range(len(ascending)):
        if i + 4 < len(ascending) and not ascending[i + 4] - ascending[i] > 4:
            return False
        pivot = 1.0
        for j in range(i + 1, min(i + 4, len(ascending))):
            pivot *= min(ascending[j] - ascending[i], 1.0) ** 2
        if not pivot > ILL_CONDITIONED**2:
            return False
    return len(ascending) > 8


@jit
def _first_term(u: np.ndarray) -> np.ndarray:
    term = np.empty(len(u))
    for i in range(len(u)):
        term[i] = 0.5 * u[i] ** 2
    decay(term.copy(), term, len(u))
    return term


@jit
def _series(u: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Features (count, points) and their derivatives."""
    value, slope = np.empty((count, len(u))), np.empty((count, len(u)))
    for i, first in enumerate(_first_term(u)):
        value[0, i] = first
        slope[0, i] = -u[i] * first
    for k in range(1, count):
        root = np.sqrt(k)
        for i in range(len(u)):
            value[k, i] = value[k - 1, i] * u[i] / root
            slope[k, i] = root * value[k - 1, i] - u[i] * value[k, i]
    return value, slope


@jit
def _bumps(u: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    value, slope = np.zeros((len(centres), len(u))), np.zeros((len(centres), len(u)))
    height = np.sqrt(np.sqrt(2 / np.pi) / _BUMPS_PER_LENGTH)
    for k in range(len(centres)):
        for i in range(len(u)):
            offset = u[i] - centres[k] / _BUMPS_PER_LENGTH
            if abs(offset) * _BUMPS_PER_LENGTH <= _BUMP_REACH + 1:
                value[k, i] = height * np.exp(-(offset**2))
                slope[k, i] = -2 * offset * value[k, i]
    return value, slope


@jit
def _centres(ascending: np.ndarray) -> np.ndarray:
    """The grid steps within reach of any point."""
    centres = np.empty(len(ascending) * (2 * _BUMP_REACH + 1))
    count = 0
    for value in ascending:
        nearest = np.floor(value * _BUMPS_PER_LENGTH + 0.5)
        for step in range(-_BUMP_REACH, _BUMP_REACH + 1):
            if count == 0 or nearest + step > centres[count - 1]:
                centres[count] = nearest + step
                count += 1
    return centres[:count]


@jit
def _factorise(
    value: np.ndarray, amplitude: float, noise: np.ndarray, y: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Householder QR of [I; Φ/noise]: the log density of y, R, the weights' mean, and residuals over noise."""
    count, n = value.shape
    work = np.empty((count + 1, n))
    r = np.zeros((count, count + 1))
    density = -0.5 * n * np.log(2 * np.pi)
    for i in range(n):
        work[count, i] = y[i] / noise[i]
        density -= np.log(noise[i])
    for k in range(count):
        for i in range(n):
            work[k, i] = value[k, i] * amplitude / noise[i]
    for k in range(count):
        pivot = work[k]
        for j in range(k, count + 1):
            other = work[j]
            dot = 0.0
            for i in range(n):
                dot += pivot[i] * other[i]
            if j == k:
                r[k, k] = np.sqrt(1 + dot)
                continue
            r[k, j] = dot / r[k, k]
            ratio = r[k, j] / (1 + r[k, k])
            for i in range(n):
                other[i] -= ratio * pivot[i]
        density -= np.log(r[k, k])
    for i in range(n):
        density -= 0.5 * work[count, i] ** 2
    weights = np.empty(count)
    residuals = work[count]
    for k in range(count - 1, -1, -1):
        rest = r[k, count]
        for j in range(k + 1, count):
            rest -= r[k, j] * weights[j]
        weights[k] = rest / r[k, k]
        # Undoing the reflections keeps the residuals orthogonal to Φ; y − Φw would not, and the gradient needs it.
        pivot = work[k]
        dot = 0.0
        for i in range(n):
            dot += pivot[i] * residuals[i]
        for i in range(n):
            residuals[i] -= dot / (r[k, k] * (1 + r[k, k])) * pivot[i]
    return density, r, weights, residuals


@jit
def _whiten(value: np.ndarray, r: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Turn features, in place, into a square root of their posterior covariance; return their posterior mean."""
    mean = np.zeros(value.shape[1])
    for k in range(len(weights)):
        row = value[k]
        for i in range(len(row)):
            mean[i] += weights[k] * row[i]
        for j in range(k):
            earlier = value[j]
            ratio = r[j, k]
            for i in range(len(row)):
                row[i] -= ratio * earlier[i]
        for i in range(len(row)):
            row[i] /= r[k, k]
    return mean


@jit
def _condition(
    seen: np.ndarray, new: np.ndarray, amplitude: float, noise: np.ndarray, y: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    density, r, weights, _ = _factorise(seen, amplitude, noise, y)
    return density, _whiten(new, r, weights) * amplitude, new * amplitude


def posterior(
    u: np.ndarray, amplitude: float, noise: np.ndarray, y: np.ndarray, at: np.ndarray, noise_ratio: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log density of y, and f's mean and a square root (features, points) of its covariance at `at`."""
    count, further = series_length(u, noise_ratio), series_length(at, noise_ratio)
    # Features that vanish on the data come last, and keep their prior.
    if count and further:
        seen = _series(u, count)[0]
        new = _series(at, max(count, further))[0]
    else:
        centres = _centres(u)
        others = np.setdiff1d(_centres(np.sort(at)), centres)
        seen = _bumps(u, centres)[0]
        new = _bumps(at, np.r_[centres, others])[0]
    return _condition(seen, new, amplitude, noise, y)


@jit
def moments(
    u: np.ndarray, amplitudes: np.ndarray, noise: np.ndarray, y: np.ndarray, at: np.ndarray, operator: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of operator · f(at), for draws on a first axis; NaN where bumps must serve."""
    terms = len(operator)
    means = np.full((len(noise), terms), np.nan)
    covariances = np.zeros((len(noise), terms, terms))
    for s in range(len(noise)):
        amplitude = amplitudes[s, 0]
        ratio = _noise_ratio(noise[s], amplitudes[s, 0])
        count, further = series_length(u[s, 0], ratio), series_length(at[s, 0], ratio)
        if not (count and further):
            continue
        term = _first_term(at[s, 0])
        new = np.empty((max(count, further), terms))
        for k in range(len(new)):
            for t in range(terms):
                dot = 0.0
                for i in range(len(term)):
                    dot += operator[t, i] * term[i]
                new[k, t] = dot
            step = 1 / np.sqrt(k + 1)
            for i in range(len(term)):
                term[i] *= at[s, 0, i] * step
        _, mean, root = _condition(_series(u[s, 0], count)[0], new, amplitude, noise[s], y)
        for t in range(terms):
            means[s, t] = mean[t]
            for other in range(terms):
                for k in range(len(root)):
                    covariances[s, t, other] += root[k, t] * root[k, other]
    return means, covariances


@jit
def _noise_ratio(noise: np.ndarray, amplitude: float) -> float:
    least = np.inf
    for sd in noise:
        least = min(least, sd)
    return least / amplitude


@jit
def log_density(
    order: int,
    coordinates: np.ndarray,
    amplitude: float,
    noise: np.ndarray,
    coupling: np.ndarray,
    y: np.ndarray,
    nugget: float,
) -> dense.Gradient:
    """`dense.log_density`, with no nugget where this form applies.

    It applies to the squared exponential with one ascending coordinate and independent noise.
    """
    arguments = (order, coordinates, amplitude, noise, coupling, y)
    if order != 0 or len(coordinates) > 1 or len(coupling):
        return dense.log_density(*arguments, nugget)
    u = coordinates[0]
    n = len(y)
    noise_ratio = _noise_ratio(noise, amplitude)
    count = series_length(u, noise_ratio)
    if (noise_ratio > ILL_CONDITIONED and not 0 < count < 0.6 * n) or is_spread(u):
        return dense.log_density(*arguments, 0.0)
    value, slope = _series(u, count) if count else _bumps(u, _centres(u))
    density, r, weights, residuals = _factorise(value, amplitude, noise, y)
    _whiten(value, r, weights)
    mean_slope = _whiten(slope, r, weights)
    by_coordinates = np.empty((1, n))
    by_noise = np.empty(n)
    by_amplitude = 0.0
    for i in range(n):
        gain = amplitude / noise[i]
        leverage = 0.0
        tilt = 0.0
        for k in range(len(weights)):
            leverage += value[k, i] ** 2
            tilt += value[k, i] * slope[k, i]
        by_coordinates[0, i] = gain * (residuals[i] * mean_slope[i] - gain * tilt)
        by_noise[i] = (residuals[i] ** 2 + gain**2 * leverage - 1) / noise[i]
        by_amplitude -= gain**2 * leverage / amplitude
    for weight in weights:
        by_amplitude += weight**2 / amplitude
    return density, by_coordinates, by_amplitude, by_noise
