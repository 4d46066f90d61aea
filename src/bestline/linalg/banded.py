"""Random effects from standard scores, under a Gaussian approximation to their posterior; and that map's gradient.

Effect j is normal, with `sd[j]`, about `slope[j]` times the effect that stands `lag[j]` before it. Row i measures
`loadings[i]` times the effects from `first[i]` on, as `residual[i]` with `variance[i]`. So the posterior precision
P = LLᵀ is banded, and entry [j, k] of a band is P[j + k, j]. The effects are their mean plus L⁻ᵀ scores.
"""

import numpy as np

from bestline.linalg.jit import jit

# Unsigned positions spare every access Numba's test for a negative one.
_1 = np.uint64(1)


@jit
def _reach(lag: np.ndarray, first: np.ndarray, terms: int) -> np.ndarray:
    """How many entries of each of L's columns, from the diagonal down, are not always zero."""
    reach = np.ones(len(lag), np.uint64)
    for i in range(len(first)):
        reach[first[i]] = terms
    for j in range(len(lag)):
        reach[j - lag[j]] = max(reach[j - lag[j]], np.uint64(lag[j] + 1))
    for j in range(1, len(lag)):
        reach[j] = max(reach[j], reach[j - 1] - _1)
    return reach


@jit
def effects(
    sd: np.ndarray,
    slope: np.ndarray,
    variance: np.ndarray,
    residual: np.ndarray,
    scores: np.ndarray,
    lag: np.ndarray,
    first: np.ndarray,
    loadings: np.ndarray,
) -> tuple[np.ndarray, float, np.ndarray]:
    """The effects, the log of the map's Jacobian, and L's band, with L⁻¹ times the linear term in a last column."""
    size = len(sd)
    terms = loadings.shape[1]
    width = max(terms, 2)
    reach = _reach(lag, first, terms)
    last = np.uint64(width)
    band = np.zeros((size + width, width + 1))
    values = np.zeros(size + width)
    log_jacobian = 0.0
    for j in range(size):
        precision = 1 / (sd[j] * sd[j])
        band[j, 0] += precision
        band[j - lag[j], 0] += slope[j] * slope[j] * precision
        band[j - lag[j], lag[j]] -= slope[j] * precision
    for i in range(len(first)):
        start = np.uint64(first[i])
        precision = 1 / variance[i]
        measured = residual[i]
        for a in range(np.uint64(terms)):
            weighted = loadings[i, a] * precision
            band[start + a, last] += weighted * measured
            for k in range(np.uint64(terms) - a):
                band[start + a, k] += weighted * loadings[i, a + k]
    for j in range(np.uint64(size)):
        band[j, 0] = root = np.sqrt(band[j, 0])
        band[j, last] = solved = band[j, last] / root
        log_jacobian -= np.log(root)
        for k in range(_1, reach[j]):
            band[j, k] /= root
        for k in range(_1, reach[j]):
            entry = band[j, k]
            band[j + k, last] -= entry * solved
            for m in range(reach[j] - k):
                band[j + k, m] -= entry * band[j, k + m]
    for back in range(size):
        j = np.uint64(size - 1 - back)  # type: ignore[assignment]
        total = band[j, last] + scores[j]
        for k in range(_1, reach[j]):
            total -= band[j, k] * values[j + k]
        values[j] = total / band[j, 0]
    return values[:size], log_jacobian, band


@jit
def gradient(
    sd: np.ndarray,
    slope: np.ndarray,
    variance: np.ndarray,
    residual: np.ndarray,
    scores: np.ndarray,
    lag: np.ndarray,
    first: np.ndarray,
    loadings: np.ndarray,
    values: np.ndarray,
    band: np.ndarray,
    by_effects: np.ndarray,
    by_jacobian: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """By the first five arguments: each step of `effects`, in reverse."""
    size = len(sd)
    terms = np.uint64(loadings.shape[1])
    last = np.uint64(band.shape[1] - 1)
    by = np.zeros(band.shape)
    by_scores = np.zeros(size)
    reach = _reach(lag, first, loadings.shape[1])
    for j in range(np.uint64(size)):
        by[j, last] = by_scores[j] = along = (by_scores[j] + by_effects[j]) / band[j, 0]
        by[j, 0] = -along * values[j] - by_jacobian / band[j, 0]
        for k in range(_1, reach[j]):
            by[j, k] = -along * values[j + k]
            by_scores[j + k] -= along * band[j, k]
    for back in range(size):
        j = np.uint64(size - 1 - back)  # type: ignore[assignment]
        inverse = 1 / band[j, 0]
        by_solved = by[j, last]
        for k in range(_1, reach[j]):
            entry = band[j, k]
            total = by[j + k, last] * band[j, last]
            by_solved -= by[j + k, last] * entry
            for m in range(reach[j] - k):
                total += by[j + k, m] * band[j, k + m]
                by[j, k + m] -= by[j + k, m] * entry
            by[j, k] -= total
        by[j, last] = by_solved * inverse
        total = by[j, last] * band[j, last]
        for k in range(_1, reach[j]):
            by[j, k] *= inverse
            total += by[j, k] * band[j, k]
        by[j, 0] = (by[j, 0] - total) * inverse / 2
    by_sd = np.empty(size)
    by_slope = np.empty(size)
    by_variance = np.empty(len(first))
    by_residual = np.empty(len(first))
    for j in range(size):
        precision = 1 / (sd[j] * sd[j])
        own = by[j - lag[j], 0]
        shared = by[j - lag[j], lag[j]]
        by_sd[j] = -2 * precision / sd[j] * (by[j, 0] + slope[j] * (slope[j] * own - shared))
        by_slope[j] = precision * (2 * slope[j] * own - shared)
    for i in range(len(first)):
        start = np.uint64(first[i])
        pulled = 0.0
        squared = 0.0
        for a in range(terms):
            total = 0.0
            for k in range(terms - a):
                total += loadings[i, a + k] * by[start + a, k]
            pulled = pulled + loadings[i, a] * by[start + a, last]
            squared = squared + loadings[i, a] * total
        by_residual[i] = pulled / variance[i]
        by_variance[i] = -(pulled * residual[i] + squared) / (variance[i] * variance[i])
    return by_sd, by_slope, by_variance, by_residual, by_scores
