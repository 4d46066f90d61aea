"""The log density of y ~ Normal(0, K + noise) and its gradient, by Cholesky factorisation.

Plain loops beat LAPACK's call overhead at the sizes that reach here, and take no lock between chains.
"""

import numpy as np

from bestline.gaussian.kernels import correlate, jit

# The log density, then its gradient by coordinates, envelope, features, amplitudes, rates and noise.
type Gradient = tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]

# The share of its own prior variance that each row gets as noise where Cholesky must cope alone.
NUGGET = 1e-11


@jit
def _solve_and_invert(matrix: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray, float]:
    """Invert in place, from the lower triangle. Returns log|matrix| (NaN if indefinite), matrix⁻¹y, yᵀmatrix⁻¹y."""
    n = len(y)
    root = np.zeros((n, n))
    whitened, solved = np.empty(n), np.zeros(n)
    log_determinant, quadratic = 0.0, 0.0
    for j in range(n):
        pivot_row, scale = matrix[j], 0.0
        for i in range(j, n):
            row, dot = matrix[i], 0.0
            for k in range(j):
                dot += row[k] * pivot_row[k]
            if i == j:
                if not row[j] - dot > 0:
                    return np.nan, solved, np.nan
                log_determinant += np.log(row[j] - dot)
                scale = 1 / np.sqrt(row[j] - dot)
            row[j] = (row[j] - dot) * scale
        # Row j of the inverse factor, and of the forward substitution.
        inverse, rest = root[j], y[j]
        inverse[j] = scale
        for k in range(j):
            earlier, ratio = root[k], pivot_row[k] * scale
            rest -= pivot_row[k] * whitened[k]
            for m in range(k + 1):
                inverse[m] -= ratio * earlier[m]
        whitened[j] = rest * scale
        quadratic += whitened[j] ** 2
        for m in range(j + 1):
            solved[m] += inverse[m] * whitened[j]
    columns = root.T.copy()
    for i in range(n):
        left = columns[i, i:]
        for j in range(i + 1):
            right, dot = columns[j, i:], 0.0
            for k in range(n - i):
                dot += left[k] * right[k]
            matrix[i, j] = matrix[j, i] = dot
    return log_determinant, solved, quadratic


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
    n, components = len(y), len(orders)
    pairs = n * (n + 1) // 2
    squares = np.zeros(pairs)
    for d in range(len(coordinates)):
        u = coordinates[d]
        for i in range(n):
            packed = squares[i * (i + 1) // 2 :]
            for j in range(i + 1):
                packed[j] += (u[i] - u[j]) ** 2
    values, slopes = np.empty((components, pairs)), np.empty((components, pairs))
    total, total_slope = np.zeros(pairs), np.zeros(pairs)
    for c in range(components):
        value, slope, size = values[c], slopes[c], amplitudes[c] ** 2
        correlate(orders[c], rates[c], squares, value, slope, pairs)
        for p in range(pairs):
            total[p] += size * value[p]
            total_slope[p] += size * slope[p]

    matrix = np.empty((n, n))
    for i in range(n):
        row, packed = matrix[i], total[i * (i + 1) // 2 :]
        for j in range(i + 1):
            row[j] = envelope[i] * envelope[j] * packed[j]
        for f in range(len(features)):
            feature = features[f]
            here = feature[i]
            for j in range(i + 1):
                row[j] += here * feature[j]
        row[i] *= 1 + nugget
        if len(coupling):
            for j in range(i + 1):
                row[j] += noise[i] * noise[j] * coupling[i, j]
        else:
            row[i] += noise[i] ** 2

    log_determinant, solved, quadratic = _solve_and_invert(matrix, y)
    density = -0.5 * (quadratic + log_determinant + n * np.log(2 * np.pi))

    by_coordinates, by_features = np.zeros(coordinates.shape), np.zeros(features.shape)
    by_envelope, by_noise, weights = np.zeros(n), np.zeros(n), np.empty(pairs)
    for i in range(n):
        # Twice the derivative of the density by row i of the covariance.
        row, start = matrix[i], i * (i + 1) // 2
        for j in range(n):
            row[j] = solved[i] * solved[j] - row[j]
        if len(coupling):
            for j in range(n):
                by_noise[i] += row[j] * coupling[i, j] * noise[j]
        else:
            by_noise[i] = row[i] * noise[i]
        row[i] *= 1 + nugget
        for f in range(len(features)):
            feature, dot = features[f], 0.0
            for j in range(n):
                dot += row[j] * feature[j]
            by_features[f, i] = dot
        row[i] *= 0.5
        weight, packed, packed_slope, dot = weights[start:], total[start:], total_slope[start:], 0.0
        for j in range(i + 1):
            weight[j] = row[j] * envelope[i] * envelope[j]
            by_envelope[j] += row[j] * packed[j] * envelope[i]
            dot += row[j] * packed[j] * envelope[j]
        by_envelope[i] += dot
        for d in range(len(coordinates)):
            u, by_u, dot = coordinates[d], by_coordinates[d], 0.0
            for j in range(i):
                pull = 2 * weight[j] * packed_slope[j] * (u[i] - u[j])
                by_u[j] -= pull
                dot += pull
            by_u[i] += dot
    by_amplitudes, by_rates = np.empty(components), np.empty(components)
    for c in range(components):
        value, slope, by_size, by_square = values[c], slopes[c], 0.0, 0.0
        for p in range(pairs):
            by_size += weights[p] * value[p]
            by_square += weights[p] * slope[p] * squares[p]
        by_amplitudes[c] = 2 * amplitudes[c] * by_size
        by_rates[c] = 2 * amplitudes[c] ** 2 * by_square / rates[c]
    return density, by_coordinates, by_envelope, by_features, by_amplitudes, by_rates, by_noise
