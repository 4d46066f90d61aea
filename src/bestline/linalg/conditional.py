"""Weights from standard scores, under a Gaussian approximation to their posterior; and the gradient of that map.

Some rows, the columns of `features`, measure `response` with a `variance` of their own. The others together give
`gain` × `information` and `gain` × `linear`. With the prior's diag(sd⁻²), the whole precision is P = LLᵀ, and the
weights are their mean plus L⁻ᵀ scores.

That costs the cube of the weights, so it may be done a block at a time, each given the earlier ones. The blocks stand
in `order` and stop at `ends`; all but `sd` is in that order; and `linalg.blocks` prepares `information` and `linear`.
Only a lone block can have rows of its own.
"""

import numpy as np

from bestline.linalg import tiles
from bestline.linalg.jit import jit
from bestline.linalg.products import times, transposed_times

# Rounding can take a quarter of this share of the diagonal, for each weight, from the least eigenvalue of a sum over
# rows. Adding it keeps a factorisation whole where rows are almost exact, as are repeats of one row.
JITTER = 4e-15


@jit
def _places(ends: np.ndarray, rows: int) -> np.ndarray:
    """Where each block's L⁻¹ `features` and L⁻¹, side by side and padded, begin in one long array."""
    places = np.zeros(len(ends) + 1, np.int64)
    for block in range(len(ends)):
        padded = tiles.padded(ends[block] - (ends[block - 1] if block else 0))
        places[block + 1] = places[block] + padded * (tiles.padded(rows) + padded)
    return places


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
    order: np.ndarray,
    ends: np.ndarray,
) -> tuple[np.ndarray, float, np.ndarray]:
    """The weights, the log of the map's Jacobian, and the factors that `_places` describes."""
    rows = len(variance)
    first = tiles.padded(len(variance))
    places = _places(ends, len(variance))
    factors = np.zeros((1, places[-1]))
    weights = np.empty(len(sd))
    ordered = np.empty(len(sd))
    log_jacobian = 0.0
    for block in range(len(ends)):
        start = ends[block - 1] if block else 0
        size = ends[block] - start
        padded = tiles.padded(ends[block] - start)
        solved = factors[0, places[block] : places[block + 1]].reshape(padded, first + padded)
        precision = np.zeros((padded, padded))
        whole = np.zeros(first + padded)
        left, right = np.zeros((rows, padded)), np.empty((rows, padded))
        earlier = times(information[start : start + size], ordered[:start])
        for k in range(size):
            whole[first + k] = gain * (linear[start + k] - earlier[k])
            row = information[start + k, start:]
            for j in range(size):
                precision[k, j] = gain * row[j]
            for i in range(rows):
                solved[k, i] = features[k, i]
        for i in range(rows):
            whole[i] = response[i] / variance[i]
            minus = -1 / variance[i]
            for k in range(size):
                left[i, k] = features[k, i]
            for k in range(padded):
                right[i, k] = minus * left[i, k]
        if rows:
            tiles.subtract_product(precision, left, right, True)
        for k in range(padded):
            precision[k, k] += 1 / sd[order[start + k]] ** 2 if k < size else 1.0
            precision[k, k] *= 1 + JITTER * len(sd)
            solved[k, first + k] = 1.0
        log_jacobian -= tiles.factorise(precision) / 2
        tiles.solve(precision, solved, True, first)
        whitened = times(solved, whole)
        for k in range(size):
            whitened[k] += scores[start + k]
        own = transposed_times(solved, whitened)
        for k in range(size):
            weights[order[start + k]] = ordered[start + k] = own[first + k]
    return weights, log_jacobian, factors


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
    order: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    by_weights: np.ndarray,
    by_jacobian: float,
) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """By the first four arguments. A weight's prior is one more measurement, of zero, and a column of `solved`."""
    first = tiles.padded(len(variance))
    places = _places(ends, len(variance))
    by_sd = np.empty(len(sd))
    by_gain = 0.0
    by_variance = np.empty(len(variance))
    by_scores = np.empty(len(sd))
    fitted = transposed_times(features, weights)
    by_later = np.zeros(len(sd))
    for block in range(len(ends) - 1, -1, -1):
        start = ends[block - 1] if block else 0
        size = ends[block] - start
        padded = tiles.padded(ends[block] - start)
        columns = first + padded
        solved = factors[0, places[block] : places[block + 1]].reshape(padded, columns)
        by_found = np.zeros(columns)
        by_linear = np.zeros(columns)
        by_precision = np.zeros(columns)
        for k in range(size):
            by_found[first + k] = by_weights[order[start + k]] + by_later[start + k]
        along = times(solved, by_found)
        miss = transposed_times(solved, scores[start : start + size])
        for j in range(size):
            row = solved[j]
            by_score = along[j]
            score = scores[start + j]
            for k in range(min((first + j + 16) // 16 * 16, columns)):  # The rest is zero.
                by_precision[k] -= row[k] * (score * by_linear[k] + (score * by_score + by_jacobian) / 2 * row[k])
                by_linear[k] += by_score * row[k]
            # Scaling the gain and every precision together leaves the mean alone, which gives the gain's share.
            by_scores[start + j] = by_score
            by_gain = by_gain - (by_score * score + by_jacobian) / 2
        for k in range(size):
            own = order[start + k]
            share = (by_precision[first + k] + by_linear[first + k] * (miss[first + k] - weights[own])) / sd[own] ** 2
            by_gain = by_gain - share
            by_sd[own] = -2 * share / sd[own]
        for i in range(len(variance)):
            share = (by_precision[i] + by_linear[i] * (miss[i] - fitted[i] + response[i])) / variance[i]
            by_gain = by_gain - share
            by_variance[i] = -share / variance[i]
        if start:
            pulled = transposed_times(information[start : start + size], by_linear[:size])
            for k in range(start):
                by_later[k] -= gain * pulled[k]
    return by_sd, by_gain / gain, by_variance, by_scores
