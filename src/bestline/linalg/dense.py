"""The log density of y ~ Normal(0, K + noise) and its gradient, by Cholesky factorisation."""

import numpy as np

from bestline.linalg import tiles
from bestline.linalg.jit import jit
from bestline.linalg.kernels import correlate

# The log density, then its gradient by coordinates, amplitude and noise.
type Gradient = tuple[float, np.ndarray, float, np.ndarray]

# The share of its own prior variance that each row gets as noise where Cholesky must cope alone.
NUGGET = 1e-11


@jit
def _weigh(matrix: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """The log density of y, and twice its derivative by the padded covariance `matrix`, which is destroyed."""
    size, n = len(matrix), len(y)
    log_determinant = tiles.factorise(matrix)
    inverse = np.eye(size)
    solved = np.zeros(size)
    quadratic = 0.0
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
    order: int,
    coordinates: np.ndarray,
    amplitude: float,
    noise: np.ndarray,
    coupling: np.ndarray,
    y: np.ndarray,
    nugget: float,
) -> Gradient:
    """K is stationary. The noise covariance is noiseᵢ noiseⱼ couplingᵢⱼ, and an empty `coupling` is the identity."""
    n = len(y)
    pairs = n * (n + 1) // 2
    squares = np.zeros(pairs)
    for d in range(len(coordinates)):
        for i in range(n):
            packed = squares[_start(i, n) :]
            u = coordinates[d, i:]
            for j in range(n - i):
                packed[j] += (u[0] - u[j]) ** 2
    values, slopes = np.empty(pairs), np.empty(pairs)
    correlate(order, 1.0, squares, values, slopes, pairs)

    variance = amplitude**2
    matrix = np.eye(tiles.padded(n))
    for i in range(n):
        row = matrix[i, i:]
        packed = values[_start(i, n) :]
        for j in range(n - i):
            row[j] = variance * packed[j]
        row[0] *= 1 + nugget
        if len(coupling):
            coupled = coupling[i, i:]
            there = noise[i:]
            for j in range(n - i):
                row[j] += there[0] * there[j] * coupled[j]
        else:
            row[0] += noise[i] ** 2

    density, by_matrix = _weigh(matrix, y)

    by_coordinates = np.zeros(coordinates.shape)
    by_noise = np.zeros(n)
    by_variance = 0.0
    for i in range(n):
        if len(coupling):
            for j in range(n):
                by_noise[i] += by_matrix[i, j] * coupling[i, j] * noise[j]
        else:
            by_noise[i] = by_matrix[i, i] * noise[i]
        # A pair stands for two entries of the matrix, and the diagonal for one.
        by_matrix[i, i] *= (1 + nugget) / 2
        row = by_matrix[i, i:]
        value = values[_start(i, n) :]
        slope = slopes[_start(i, n) :]
        for j in range(n - i):
            by_variance += row[j] * value[j]
        for d in range(len(coordinates)):
            u = coordinates[d, i:]
            by_u = by_coordinates[d, i:]
            total = 0.0
            for j in range(n - i):
                pull = 2 * variance * row[j] * slope[j] * (u[0] - u[j])
                by_u[j] -= pull
                total += pull
            by_u[0] += total
    return density, by_coordinates, 2 * amplitude * by_variance, by_noise
