"""The log density of y ~ Normal(0, K + noise) and its gradient, by Cholesky factorisation."""

import numpy as np

from bestline.linalg import tiles
from bestline.linalg.jit import jit
from bestline.linalg.kernels import correlate

# The log density, then its gradient by coordinates, envelope, features, amplitudes, rates and noise.
type Gradient = tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]

# The share of its own prior variance that each row gets as noise where Cholesky must cope alone.
NUGGET = 1e-11


@jit
def _weigh(matrix: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """The log density of y, and twice its derivative by the padded covariance `matrix`, which is destroyed."""
    size, n = len(matrix), len(y)
    log_determinant = tiles.factorise(matrix)
    inverse, solved, quadratic = np.eye(size), np.zeros(size), 0.0
    tiles.solve(matrix, inverse, True)
    rest = y.copy()
    for i in range(n):
        whitened = rest[i] / matrix[i, i]
        quadratic += whitened**2
        _add_multiple(rest[i:], -whitened, matrix[i, i:n])
        _add_multiple(solved[: i + 1], whitened, inverse[i])
    for i in range(size):
        for j in range(size):
            matrix[i, j] = solved[i] * solved[j]
    tiles.subtract_square(matrix, inverse)
    return -0.5 * (quadratic + log_determinant + n * np.log(2 * np.pi)), matrix


@jit
def _start(row: int, n: int) -> int:
    """Where a row of the upper triangle begins, once the rows are packed end to end."""
    return row * n - row * (row - 1) // 2


@jit
def _add_multiple(out: np.ndarray, factor: float, values: np.ndarray) -> None:
    for k in range(len(out)):
        out[k] += factor * values[k]


@jit
def log_density(
    orders: np.ndarray,
    coordinates: np.ndarray,
    envelope: np.ndarray,
    features: np.ndarray,
    amplitudes: np.ndarray,
    rates: np.ndarray,
    noise: np.ndarray,
    coupling: np.ndarray,
    y: np.ndarray,
    nugget: float,
) -> Gradient:
    """The noise covariance is noiseᵢ noiseⱼ couplingᵢⱼ; an empty `coupling` stands for the identity."""
    n, components, count = len(y), len(orders), len(features)
    size, pairs = tiles.padded(n), n * (n + 1) // 2
    squares = np.zeros(pairs)
    for d in range(len(coordinates)):
        for i in range(n):
            packed, u = squares[_start(i, n) :], coordinates[d, i:]
            for j in range(n - i):
                packed[j] += (u[0] - u[j]) ** 2
    values, slopes = np.empty((components, pairs)), np.empty((components, pairs))
    total, total_slope = np.zeros(pairs), np.zeros(pairs)
    for c in range(components):
        correlate(orders[c], rates[c], squares, values[c], slopes[c], pairs)
        _add_multiple(total, amplitudes[c] ** 2, values[c])
        _add_multiple(total_slope, amplitudes[c] ** 2, slopes[c])

    matrix = np.zeros((size, size))
    wide, negated, tall = np.zeros((count, size)), np.zeros((count, size)), np.zeros((n, tiles.padded(count)))
    for f in range(count):
        for i in range(n):
            wide[f, i], negated[f, i], tall[i, f] = features[f, i], -features[f, i], -features[f, i]
    tiles.subtract_product(matrix, negated, wide)
    for i in range(n):
        row, packed, there = matrix[i, i:], total[_start(i, n) :], envelope[i:]
        for j in range(n - i):
            row[j] += there[0] * there[j] * packed[j]
        row[0] *= 1 + nugget
        if len(coupling):
            coupled, there = coupling[i, i:], noise[i:]
            for j in range(n - i):
                row[j] += there[0] * there[j] * coupled[j]
        else:
            row[0] += noise[i] ** 2
    for i in range(n, size):
        matrix[i, i] = 1.0

    density, by_matrix = _weigh(matrix, y)

    by_coordinates, by_envelope, by_noise = np.zeros(coordinates.shape), np.zeros(n), np.zeros(n)
    for i in range(n):
        if len(coupling):
            for j in range(n):
                by_noise[i] += by_matrix[i, j] * coupling[i, j] * noise[j]
        else:
            by_noise[i] = by_matrix[i, i] * noise[i]
        by_matrix[i, i] *= 1 + nugget
    by_wide = np.zeros((tiles.padded(count), size))
    tiles.subtract_product(by_wide, tall, by_matrix[:n])
    by_features, weights = by_wide[:count, :n].copy(), np.empty(pairs)
    for i in range(n):
        by_matrix[i, i] *= 0.5
        row, weight, packed = by_matrix[i, i:], weights[_start(i, n) :], total[_start(i, n) :]
        there, by_there, here, dot = envelope[i:], by_envelope[i:], envelope[i], 0.0
        for j in range(n - i):
            weight[j] = row[j] * here * there[j]
            by_there[j] += row[j] * packed[j] * here
            dot += row[j] * packed[j] * there[j]
        by_envelope[i] += dot
        packed = total_slope[_start(i, n) :]
        for d in range(len(coordinates)):
            u, by_u, here, dot = coordinates[d, i:], by_coordinates[d, i:], coordinates[d, i], 0.0
            for j in range(n - i):
                pull = 2 * weight[j] * packed[j] * (here - u[j])
                by_u[j] -= pull
                dot += pull
            by_u[0] += dot
    by_amplitudes, by_rates = np.empty(components), np.empty(components)
    for c in range(components):
        value, slope, by_size, by_square = values[c], slopes[c], 0.0, 0.0
        for p in range(pairs):
            by_size += weights[p] * value[p]
            by_square += weights[p] * slope[p] * squares[p]
        by_amplitudes[c] = 2 * amplitudes[c] * by_size
        by_rates[c] = 2 * amplitudes[c] ** 2 * by_square / rates[c]
    return density, by_coordinates, by_envelope, by_features, by_amplitudes, by_rates, by_noise
