"""Gaussian rows, with the groups' departures and the serial noise integrated out.

A Kalman filter whitens the serial noise, and Woodbury's identity then takes out each group's few terms.
"""

import numpy as np

from bestline.compat.general import triangles
from bestline.compat.general.rows import Scatter
from bestline.linalg.jit import jit


@jit
def log_densities(
    residuals: np.ndarray, variance: np.ndarray, scatter: Scatter, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's log density, and its slopes by each residual and each row's own `variance`."""
    (n, terms), is_serial = scatter.loadings.shape, scatter.serial[0] > 0
    # The loadings and then the residuals, with the filter's state after each row.
    white, means = np.empty((n, terms + 1)), np.zeros((n * is_serial + 1, terms + 1))
    doubts, scales = np.zeros(n * is_serial + 1), np.empty(n)
    for i in range(n):
        size, memory = scatter.serial[i], scatter.memory[i]
        ahead = 1 + memory**2 * (doubts[i] - 1) if is_serial else 0.0
        scales[i] = scale = 1 / np.sqrt(size**2 * ahead + variance[i])
        for c in range(terms + 1):
            surprise = scatter.loadings[i, c] if c < terms else residuals[i]
            if is_serial:
                surprise -= size * memory * means[i, c]
                means[i + 1, c] = memory * means[i, c] + ahead * size * scale**2 * surprise
            white[i, c] = surprise * scale
        if is_serial:
            doubts[i + 1] = ahead * variance[i] * scale**2

    values, by_white = _without_groups(white, scales, starts)

    by_residuals, by_variance, by_mean, by_doubt = np.empty(n), np.empty(n), np.zeros(terms + 1), 0.0
    for i in range(n - 1, -1, -1):
        size, memory, scale = scatter.serial[i], scatter.memory[i], scales[i]
        ahead = 1 + memory**2 * (doubts[i] - 1) if is_serial else 0.0
        gain, by_gain, by_log_total = ahead * size * scale**2, 0.0, -0.5
        for c in range(terms + 1):
            by_surprise = by_white[i, c] * scale + by_mean[c] * gain
            by_log_total -= by_white[i, c] * white[i, c] / 2
            if c == terms:
                by_residuals[i] = by_surprise
            if is_serial:
                by_gain += by_mean[c] * white[i, c] / scale
                by_mean[c] = (by_mean[c] - by_surprise * size) * memory
        if is_serial:
            by_log_total -= by_gain * gain + by_doubt * doubts[i + 1]
            by_ahead = (by_gain * size + by_doubt * variance[i] + by_log_total * size**2) * scale**2
            by_log_total, by_doubt = by_log_total + by_doubt * ahead, by_ahead * memory**2
        by_variance[i] = by_log_total * scale**2
    return values, by_residuals, by_variance


@jit
def _without_groups(white: np.ndarray, scales: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    terms = white.shape[1] - 1
    values, by_white = np.empty(len(starts) - 1), np.empty(white.shape)
    precision, inverse, covariance = np.empty((terms, terms)), np.empty((terms, terms)), np.empty((terms, terms))
    pull, half, departure = np.empty(terms), np.empty(terms), np.empty(terms)
    for g in range(len(values)):
        first, end = starts[g], starts[g + 1]
        for a in range(terms):
            for b in range(a + 1):
                total = 1.0 * (a == b)
                for i in range(first, end):
                    total += white[i, a] * white[i, b]
                precision[a, b] = total
            total = 0.0
            for i in range(first, end):
                total += white[i, a] * white[i, terms]
            pull[a] = total
        value, product = -triangles.invert_root(precision, inverse), 1.0
        triangles.solve(inverse, pull, half, departure)
        for a in range(terms):
            value -= departure[a] ** 2 / 2
            for b in range(terms):
                total = 0.0
                for k in range(terms):
                    total += inverse[a, k] * inverse[b, k]
                covariance[a, b] = total
        for i in range(first, end):
            rest = white[i, terms]
            for a in range(terms):
                rest -= white[i, a] * departure[a]
            for a in range(terms):
                total = rest * departure[a]
                for b in range(terms):
                    total -= covariance[a, b] * white[i, b]
                by_white[i, a] = total
            by_white[i, terms], value, product = -rest, value - rest**2 / 2, product * scales[i]
            if not 1e-100 < product < 1e100:  # A logarithm for each row would take a third of the time.
                value, product = value + np.log(product), 1.0
        values[g] = value + np.log(product) - (end - first) * np.log(2 * np.pi) / 2
    return values, by_white
