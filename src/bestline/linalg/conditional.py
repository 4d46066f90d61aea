"""Weights from standard scores, under a Gaussian approximation to their posterior; and the gradient of that map.

Some rows, the columns of `features`, measure `response` with a `variance` of their own. The others together give
`gain` × `information` and `gain` × `linear`. With the prior's diag(sd⁻²), the whole precision is P = LLᵀ, and the
weights are their mean plus L⁻ᵀ scores.
"""

import numpy as np

from bestline.linalg import tiles
from bestline.linalg.jit import jit
from bestline.linalg.products import times, transposed_times


@jit
def weights(
    sd: np.ndarray,
    gain: float,
    variance: np.ndarray,
    scores: np.ndarray,
    information: np.ndarray,
    linear: np.ndarray,
    features: np.ndarray,
    response: np.ndarray,
) -> tuple[np.ndarray, float, np.ndarray]:
    """The weights, the log of the map's Jacobian, and L⁻¹ `features` beside L⁻¹, each padded."""
    size, rows = len(sd), len(variance)
    padded, first = tiles.padded(size), tiles.padded(rows)
    precision, solved = np.zeros((padded, padded)), np.zeros((padded, first + padded))
    left, right, whole = np.zeros((rows, padded)), np.zeros((rows, padded)), np.zeros(first + padded)
    for k in range(size):
        whole[first + k] = gain * linear[k]
        for j in range(size):
            precision[k, j] = gain * information[k, j]
        for i in range(rows):
            solved[k, i] = features[k, i]
    for i in range(rows):
        whole[i], minus = response[i] / variance[i], -1 / variance[i]
        for k in range(size):
            left[i, k] = features[k, i]
        for k in range(padded):
            right[i, k] = minus * left[i, k]
    tiles.subtract_product(precision, left, right, True)
    for k in range(padded):
        precision[k, k] += 1 / (sd[k] * sd[k]) if k < size else 1.0
        precision[k, k] *= 1 + 1e-14  # Keeps the factorisation whole on data that are exact to rounding.
        solved[k, first + k] = 1.0
    log_jacobian = -tiles.factorise(precision) / 2
    tiles.solve(precision, solved, True, first)
    (whitened,) = times(solved, whole)
    for k in range(size):
        whitened[k] += scores[k]
    return transposed_times(solved, whitened)[0][first : first + size], log_jacobian, solved


@jit
def gradient(
    sd: np.ndarray,
    gain: float,
    variance: np.ndarray,
    scores: np.ndarray,
    information: np.ndarray,
    linear: np.ndarray,
    features: np.ndarray,
    response: np.ndarray,
    found: np.ndarray,
    solved: np.ndarray,
    by_weights: np.ndarray,
    by_jacobian: float,
) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """By the first four arguments. A weight's prior is one more measurement, of zero, and a column of `solved`."""
    size, first, columns, spread = len(sd), tiles.padded(len(variance)), solved.shape[1], 0.0
    by_found, by_linear, by_precision = np.zeros(columns), np.zeros(columns), np.zeros(columns)
    each = np.zeros(len(solved))
    for k in range(size):
        by_found[first + k], each[k] = by_weights[k], scores[k]
    (by_scores,), (miss,), (fitted,) = (
        times(solved, by_found),
        transposed_times(solved, each),
        transposed_times(features, found),
    )
    for j in range(size):
        row, along, score = solved[j], by_scores[j], scores[j]
        for k in range(min((first + j + 16) // 16 * 16, columns)):  # The rest is zero.
            by_precision[k] -= row[k] * (score * by_linear[k] + (score * along + by_jacobian) / 2 * row[k])
            by_linear[k] += along * row[k]
        spread += along * score
    # Scaling the gain and every precision together leaves the mean alone, which gives the gain's share.
    by_gain, by_sd, by_variance = -(spread + by_jacobian * size) / 2, np.empty(size), np.empty(len(variance))
    for k in range(size):
        share = (by_precision[first + k] + by_linear[first + k] * (miss[first + k] - found[k])) / (sd[k] * sd[k])
        by_gain, by_sd[k] = by_gain - share, -2 * share / sd[k]
    for i in range(len(variance)):
        share = (by_precision[i] + by_linear[i] * (miss[i] - fitted[i] + response[i])) / variance[i]
        by_gain, by_variance[i] = by_gain - share, -share / variance[i]
    return by_sd, by_gain / gain, by_variance, by_scores[:size]
