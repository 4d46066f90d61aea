"""Random effects from standard scores, under a Gaussian approximation to their posterior; and that map's gradient.

Effect j is normal, with `sd[j]`, about `slope[j]` times the effect that stands `lag[j]` before it. Row i measures
`loadings[i]` times the effects from `first[i]` on, as `residual[i]` with `variance[i]`. So the posterior precision
P = LLᵀ is banded, and entry [j, k] of a band is P[j + k, j]. The effects are their mean plus L⁻ᵀ scores.
"""

import numpy as np

from bestline.linalg.jit import jit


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
    size, terms = len(sd), loadings.shape[1]
    width = max(terms, 2)
    band, found, log_jacobian = np.zeros((size + width, width + 1)), np.zeros(size + width), 0.0
    for j in range(size):
        precision = 1 / (sd[j] * sd[j])
        band[j, 0] += precision
        band[j - lag[j], 0] += slope[j] * slope[j] * precision
        band[j - lag[j], lag[j]] -= slope[j] * precision
    for i in range(len(first)):
        for a in range(terms):
            weighted = loadings[i, a] / variance[i]
            band[first[i] + a, width] += weighted * residual[i]
            for b in range(a, terms):
                band[first[i] + a, b - a] += weighted * loadings[i, b]
    for j in range(size):
        root = np.sqrt(band[j, 0])
        band[j, 0] = root
        log_jacobian -= np.log(root)
        for k in range(1, width + 1):
            band[j, k] /= root
        for k in range(1, width):
            entry = band[j, k]
            if entry != 0:
                band[j + k, width] -= entry * band[j, width]
                for m in range(k, width):
                    band[j + k, m - k] -= entry * band[j, m]
    for j in range(size - 1, -1, -1):
        total = band[j, width] + scores[j]
        for k in range(1, width):
            total -= band[j, k] * found[j + k]
        found[j] = total / band[j, 0]
    return found[:size], log_jacobian, band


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
    found: np.ndarray,
    band: np.ndarray,
    by_effects: np.ndarray,
    by_jacobian: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """By the first five arguments: each step of `effects`, in reverse."""
    size, terms, width = len(sd), loadings.shape[1], band.shape[1] - 1
    by, by_scores = np.zeros(band.shape), np.zeros(size + width)
    for j in range(size):
        by_scores[j] = (by_scores[j] + by_effects[j]) / band[j, 0]
        by[j, width] = by_scores[j]
        by[j, 0] = -by_scores[j] * found[j] - by_jacobian / band[j, 0]
        for k in range(1, min(width, size - j)):
            by[j, k] = -by_scores[j] * found[j + k]
            by_scores[j + k] -= by_scores[j] * band[j, k]
    for j in range(size - 1, -1, -1):
        for k in range(1, width):
            by[j, k] -= by[j + k, width] * band[j, width]
            by[j, width] -= by[j + k, width] * band[j, k]
            for m in range(k, width):
                by[j, k] -= by[j + k, m - k] * band[j, m]
                by[j, m] -= by[j + k, m - k] * band[j, k]
        for k in range(1, width + 1):
            by[j, k] /= band[j, 0]
            by[j, 0] -= by[j, k] * band[j, k]
        by[j, 0] /= 2 * band[j, 0]
    by_sd, by_slope, by_variance, by_residual = (
        np.empty(size),
        np.empty(size),
        np.empty(len(first)),
        np.empty(len(first)),
    )
    for j in range(size):
        precision, own, shared = 1 / (sd[j] * sd[j]), by[j - lag[j], 0], by[j - lag[j], lag[j]]
        by_sd[j] = -2 * precision / sd[j] * (by[j, 0] + slope[j] * (slope[j] * own - shared))
        by_slope[j] = precision * (2 * slope[j] * own - shared)
    for i in range(len(first)):
        pulled, squared = 0.0, 0.0
        for a in range(terms):
            pulled += loadings[i, a] * by[first[i] + a, width]
            for b in range(a, terms):
                squared += loadings[i, a] * loadings[i, b] * by[first[i] + a, b - a]
        by_residual[i] = pulled / variance[i]
        by_variance[i] = -(pulled * residual[i] + squared) / (variance[i] * variance[i])
    return by_sd, by_slope, by_variance, by_residual, by_scores[:size]
