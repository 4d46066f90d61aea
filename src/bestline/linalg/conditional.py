"""Weights from standard scores, under a Gaussian approximation to their posterior; and the gradient of that map.

With precision P = gain × information + diag(sd⁻²) = LLᵀ, the weights are P⁻¹ (gain × pull) + L⁻ᵀ scores.
"""

import numpy as np

from bestline.gaussian import tiles
from bestline.gaussian.jit import jit


@jit
def weights(
    sd: np.ndarray, gain: float, scores: np.ndarray, information: np.ndarray, pull: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """The weights, the log of the map's Jacobian, and L⁻¹, which is padded."""
    size, padded = len(sd), tiles.padded(len(sd))
    precision, inverse = np.zeros((padded, padded)), np.zeros((padded, padded))
    for i in range(padded):
        if i < size:
            for k in range(size):
                precision[i, k] = gain * information[i, k]
        precision[i, i] += 1 / (sd[i] * sd[i]) if i < size else 1.0
        inverse[i, i] = 1.0
    log_jacobian = -tiles.factorise(precision) / 2
    tiles.solve(precision, inverse, True)
    found = np.zeros(size)
    for i in range(size):
        whitened = 0.0
        for k in range(size):
            whitened += inverse[i, k] * pull[k]
        whitened = gain * whitened + scores[i]
        for k in range(size):
            found[k] += inverse[i, k] * whitened
    return found, log_jacobian, inverse


@jit
def gradient(
    sd: np.ndarray,
    gain: float,
    scores: np.ndarray,
    information: np.ndarray,
    pull: np.ndarray,
    found: np.ndarray,
    inverse: np.ndarray,
    by_weights: np.ndarray,
    by_jacobian: float,
) -> tuple[np.ndarray, float, np.ndarray]:
    """By `sd`, `gain` and `scores`. Only the precision's diagonal varies freely, so this costs the size squared."""
    size, spread = len(sd), 0.0
    by_scores, by_pull, mean, by_diagonal = np.empty(size), np.zeros(size), np.empty(size), np.zeros(size)
    for k in range(size):
        mean[k] = found[k]
    for i in range(size):
        along, score = 0.0, scores[i]
        for k in range(size):
            along += inverse[i, k] * by_weights[k]
        for k in range(size):
            entry = inverse[i, k]
            by_diagonal[k] -= entry * (score * (by_pull[k] + along * entry / 2) + by_jacobian * entry / 2)
            by_pull[k] += along * entry
            mean[k] -= score * entry
        by_scores[i], spread = along, spread + along * score
    # Scaling the gain and the diagonal together leaves the mean alone, which gives the gain's share.
    by_gain = -(spread + by_jacobian * size) / 2
    for k in range(size):
        share = (by_diagonal[k] - by_pull[k] * mean[k]) / (sd[k] * sd[k])
        by_gain, by_diagonal[k] = by_gain - share, -2 * share / sd[k]
    return by_diagonal, by_gain / gain, by_scores
