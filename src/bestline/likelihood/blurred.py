"""Gaussian rows whose inputs have errors, with each row's true inputs integrated out.

They are a mixture of narrow normals, one about each node, across which the curve is taken as straight. So noise of any
size leaves the sum smooth, and a line is integrated exactly.
"""

import numpy as np

from bestline.gaussian.jit import jit
from bestline.likelihood.rows import Rows

# After an input's coefficients on its predictors: its log sd, its skew, and the log lightness of its tails.
SHAPE = 3


@jit
def node_densities(rows: Rows, population: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sinh-arcsinh log density of the true inputs at each node, and its slopes by each one's centre and shape."""
    noisy, count = rows.places.shape
    coefficients = rows.predictor_starts[-1]
    values, slopes = np.zeros(count), np.empty((noisy, count, 1 + SHAPE))
    for j in range(noisy):
        first, end = rows.predictor_starts[j], rows.predictor_starts[j + 1]
        log_sd, skew, log_lightness = population[coefficients + j :: noisy]
        lightness, rate = np.exp(log_lightness), np.exp(-log_sd - log_lightness)
        for k in range(count):
            u = rows.places[j, k]
            for c in range(first, end):
                u -= population[c] * rows.predictors[c, k]
            u *= rate
            root = np.sqrt(1 + u * u)
            inner = np.copysign(np.log(abs(u) + root), u)
            grown = np.exp(lightness * inner - skew)
            sinh, cosh = (grown - 1 / grown) / 2, (grown + 1 / grown) / 2
            values[k] += np.log(cosh / root) - sinh**2 / 2 - log_sd
            by_inner = sinh / cosh - sinh * cosh
            by_u = (by_inner * lightness - u / root) / root
            slopes[j, k, 0], slopes[j, k, 1], slopes[j, k, 2] = -by_u * rate, -by_u * u - 1, -by_inner
            slopes[j, k, 3] = by_inner * lightness * inner - by_u * u
    return values, slopes


@jit
def log_densities(
    rows: Rows,
    population: np.ndarray,
    curve: np.ndarray,
    variance: np.ndarray,
    by_population: np.ndarray,
    by_variance: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's log density, of its response and measured inputs together, and the slope by `curve`."""
    (noisy, count), nodes = rows.places.shape, len(rows.node_weights)
    prior, slopes = node_densities(rows, population)
    values, by_curve = np.empty(len(rows.y)), np.empty(len(curve))
    shares, precisions, coefficients = np.empty(nodes), np.empty(nodes), rows.predictor_starts[-1]
    for i in range(len(rows.y)):
        peak, total = -1e300, 0.0
        for node in range(nodes):
            k, spread = i * nodes + node, variance[i]
            for j in range(noisy):
                spread += curve[(j + 1) * count + k] ** 2
            precisions[node], shares[node] = 1 / spread, prior[k] - (rows.y[i] - curve[k]) ** 2 / spread / 2
            peak = max(peak, shares[node])
        for node in range(nodes):
            shares[node] = rows.node_weights[node] * np.exp(shares[node] - peak) * np.sqrt(precisions[node])
            total += shares[node]
        values[i] = peak + np.log(total / np.sqrt(2 * np.pi))
        for node in range(nodes):
            k, share = i * nodes + node, shares[node] / total
            pull = (rows.y[i] - curve[k]) * precisions[node]
            by_curve[k], by_spread = share * pull, share * (pull**2 - precisions[node]) / 2
            by_variance[i] += by_spread
            for j in range(noisy):
                by_curve[(j + 1) * count + k] = 2 * by_spread * curve[(j + 1) * count + k]
                for c in range(rows.predictor_starts[j], rows.predictor_starts[j + 1]):
                    by_population[c] += share * slopes[j, k, 0] * rows.predictors[c, k]
                for c in range(SHAPE):
                    by_population[coefficients + j + c * noisy] += share * slopes[j, k, 1 + c]
    return values, by_curve
