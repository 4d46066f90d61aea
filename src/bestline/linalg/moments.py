"""The posterior mean and covariance of operator · f for a batch of draws, without returning to Python.

Arguments that vary by draw have draws on their first axis.
"""

import numpy as np

from bestline.linalg import tiles
from bestline.linalg.jit import jit
from bestline.linalg.kernels import Points, correlate, gram


@jit
def _prior(
    orders: np.ndarray, amplitudes: np.ndarray, rates: np.ndarray, at: Points, operator: np.ndarray
) -> np.ndarray:
    """operator K operatorᵀ, from the upper triangle of K."""
    terms, count = operator.shape
    weights = operator * at.envelope
    half = np.zeros((terms, count))
    squares, value, slope = np.empty(count), np.empty(count), np.empty(count)
    for i in range(count):
        squares[:] = 0.0
        for u in at.coordinates[:, i:]:
            for j in range(count - i):
                squares[j] += (u[0] - u[j]) ** 2
        for c in range(len(orders)):
            correlate(orders[c], rates[c], squares, value, slope, count - i)
            value[0] /= 2
            for t in range(terms):
                weight = weights[t, i:]
                dot = 0.0
                for j in range(count - i):
                    dot += value[j] * weight[j]
                half[t, i] += amplitudes[c] ** 2 * dot
    upper = _inner(weights, half)
    features = _inner(operator, at.features)
    return upper + upper.T + _inner(features, features)


@jit
def _inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left rightᵀ."""
    out = np.empty((len(left), len(right)))
    for i in range(len(left)):
        for j in range(len(right)):
            dot = 0.0
            for k in range(left.shape[1]):
                dot += left[i, k] * right[j, k]
            out[i, j] = dot
    return out


@jit
def moments(
    orders: np.ndarray,
    amplitudes: np.ndarray,
    rates: np.ndarray,
    seen: Points,
    new: Points,
    noise: np.ndarray,
    coupling: np.ndarray,
    y: np.ndarray,
    operator: np.ndarray,
    nugget: float,
) -> tuple[np.ndarray, np.ndarray]:
    """`noise`, `coupling` and `nugget` are as in `dense.log_density`. The means are NaN where Cholesky fails."""
    n = len(y)
    terms = len(operator)
    size = tiles.padded(len(y))
    means = np.empty((len(noise), terms))
    covariances = np.empty((len(noise), terms, terms))
    for s in range(len(noise)):
        here = Points(seen.coordinates[s], seen.envelope[s], seen.features[s])
        there = Points(new.coordinates[s], new.envelope[s], new.features[s])
        prior = gram(orders, amplitudes[s], rates[s], here, here)
        cross = _inner(gram(orders, amplitudes[s], rates[s], here, there), operator)
        matrix = np.eye(size)
        right = np.zeros((size, tiles.padded(terms + 1)))
        for i in range(n):
            prior[i, i] *= 1 + nugget
            for j in range(i, n):
                matrix[i, j] = prior[i, j] + noise[s, i] * noise[s, j] * (coupling[i, j] if len(coupling) else i == j)
            for t in range(terms):
                right[i, t] = cross[i, t]
            right[i, terms] = y[i]
        if np.isnan(tiles.factorise(matrix)):
            means[s] = np.nan
            continue
        tiles.solve(matrix, right, False)
        products = np.zeros((right.shape[1], right.shape[1]))
        tiles.subtract_product(products, right, right)
        prior = _prior(orders, amplitudes[s], rates[s], there, operator)
        for t in range(terms):
            means[s, t] = -products[t, terms]
            for other in range(terms):
                covariances[s, t, other] = prior[t, other] + products[t, other]
    return means, covariances
