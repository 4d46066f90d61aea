"""Weights from standard scores, under a Gaussian approximation to their posterior; and the gradient of that map.

Some rows, the columns of `features`, measure `response` with a `variance` of their own. The others together give
`gain` × `information` and `gain` × `linear`. With the prior's diag(sd⁻²), the whole precision is P = LLᵀ, and the
weights are their mean plus L⁻ᵀ scores.
"""

import numpy as np

from bestline.linalg import tiles
from bestline.linalg.jit import jit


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
    padded, whole = tiles.padded(size), np.empty(size)
    precision, solved = np.zeros((padded, padded)), np.zeros((padded, tiles.padded(rows) + padded))
    left, right = np.zeros((rows, padded)), np.zeros((rows, padded))
    for k in range(size):
        total = gain * linear[k]
        for i in range(rows):
            solved[k, i] = left[i, k] = features[k, i]
            right[i, k] = -features[k, i] / variance[i]
            total -= right[i, k] * response[i]
        for j in range(size):
            precision[k, j] = gain * information[k, j]
        whole[k] = total
    first = tiles.padded(rows)
    for k in range(padded):
        precision[k, k] += 1 / (sd[k] * sd[k]) if k < size else 1.0
        solved[k, first + k] = 1.0
    tiles.subtract_product(precision, left, right, True)
    for k in range(size):
        precision[k, k] *= 1 + 1e-14  # Keeps the factorisation whole on data that are exact to rounding.
    log_jacobian = -tiles.factorise(precision) / 2
    tiles.solve(precision, solved, True, first)
    found = np.zeros(size)
    for j in range(size):
        inverse, whitened = solved[j, first:], scores[j]
        for k in range(size):
            whitened += inverse[k] * whole[k]
        for k in range(size):
            found[k] += inverse[k] * whitened
    return found, log_jacobian, solved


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
    by_scores, by_linear, miss, by_precision = np.empty(size), np.zeros(columns), np.zeros(columns), np.zeros(columns)
    for k in range(size):
        miss[first + k] = -found[k]
        for i in range(len(variance)):
            miss[i] -= features[k, i] * found[k]
    for j in range(size):
        row, inverse, along, score = solved[j], solved[j, first:], 0.0, scores[j]
        for k in range(size):
            along += inverse[k] * by_weights[k]
        for k in range(columns):
            by_precision[k] -= row[k] * (score * (by_linear[k] + along * row[k] / 2) + by_jacobian * row[k] / 2)
            by_linear[k] += along * row[k]
            miss[k] += score * row[k]
        by_scores[j], spread = along, spread + along * score
    # Scaling the gain and every precision together leaves the mean alone, which gives the gain's share.
    by_gain, by_sd, by_variance = -(spread + by_jacobian * size) / 2, np.empty(size), np.empty(len(variance))
    for k in range(size):
        share = (by_precision[first + k] + by_linear[first + k] * miss[first + k]) / (sd[k] * sd[k])
        by_gain, by_sd[k] = by_gain - share, -2 * share / sd[k]
    for i in range(len(variance)):
        share = (by_precision[i] + by_linear[i] * (miss[i] + response[i])) / variance[i]
        by_gain, by_variance[i] = by_gain - share, -share / variance[i]
    return by_sd, by_gain / gain, by_variance, by_scores
