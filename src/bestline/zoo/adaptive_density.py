"""The adaptive model's log density and gradient, written out.

PyTensor derives the same from `adaptive_kernel.within`, and the tests hold this to it. But compiling that graph takes
most of a minute, and this is the model that a newcomer meets first.
"""

from collections.abc import Sequence

import numpy as np
from numba import carray
from nutpie.compile_pymc import address_as_void_pointer as pointer

from bestline.basics.records import flatten
from bestline.compiling.density import RECOVERABLE, SIGNATURE, Density
from bestline.gaussian import dense
from bestline.gaussian.jit import c_function
from bestline.zoo.adaptive_kernel import FOLLOWS_NOISE, LEVEL_SD
from bestline.zoo.base import Values
from bestline.zoo.kernel_model import KernelGiven
from bestline.zoo.priors import Hyperparameter

_SLOPE, _NONLINEARITY, _BEND, _QUADRATIC, _CUBIC, _SMOOTH, _ROUGH, _LENGTHS = range(8)
_ARRAYS = (
    "kernel_raw",
    "kernel_even",
    "noise_terms",
    "y",
    "errors",
    "coupling",
    "leftover_centre",
    "leftover_pull",
    "leftover_curvature",
)


def _log_density(size: int, position: int, gradient: int, value: int, table_address: int) -> int:
    """Hyperparameters come in the order of their priors. `at` holds them or their logs, and `by` the slopes."""
    table = carray(pointer(table_address), (15,), np.int64)
    d, n, coupled = table[0], table[1], table[2]
    raw, even = carray(pointer(table[3]), (d, n), np.float64), carray(pointer(table[4]), (d, n), np.float64)
    terms, y = carray(pointer(table[5]), (d + 1, n), np.float64), carray(pointer(table[6]), (n,), np.float64)
    errors, coupling = (
        carray(pointer(table[7]), (n,), np.float64),
        carray(pointer(table[8]), (coupled, coupled), np.float64),
    )
    centre, pull = carray(pointer(table[9]), (d + 1,), np.float64), carray(pointer(table[10]), (d + 1,), np.float64)
    curvature, priors = (
        carray(pointer(table[11]), (d + 1, d + 1), np.float64),
        carray(pointer(table[12]), (size, 3), np.float64),
    )
    rows, squares, known, level_sd, follows_noise, nugget = carray(pointer(table[13]), (6,), np.float64)
    orders = carray(pointer(table[14]), (2,), np.int64)
    scores, out = carray(pointer(position), (size,), np.float64), carray(pointer(gradient), (size,), np.float64)
    rough_length, evenness, noise_sd = _LENGTHS + d, _LENGTHS + d + 1, _LENGTHS + d + 2
    # Each of these is a tilt for every input, and then a power.
    noise_shape, curve_shape = noise_sd + 1, noise_sd + d + 2

    at, by, total = np.empty(size), np.zeros(size), 0.0
    for k in range(size):
        at[k] = priors[k, 0] + priors[k, 1] * scores[k]
        excess = scores[k] - (at[_NONLINEARITY] / priors[k, 1] if priors[k, 2] else 0.0)
        total, out[k] = total - excess**2 / 2, -excess
        by[_NONLINEARITY] += priors[k, 2] * excess / priors[k, 1]

    blend, inverse_squares = 1 / (1 + np.exp(-at[evenness])), 0.0
    slope, bend, quadratic, cubic = np.exp(at[_SLOPE]), np.exp(at[_BEND]), np.exp(at[_QUADRATIC]), np.exp(at[_CUBIC])
    coordinates, features = np.empty((d, n)), np.empty((1 + 4 * d, n))
    for j in range(d):
        rate, inverse_squares = np.exp(-at[_LENGTHS + j]) / np.sqrt(d), inverse_squares + np.exp(-2 * at[_LENGTHS + j])
        for i in range(n):
            u = raw[j, i] + blend * (even[j, i] - raw[j, i])
            coordinates[j, i], features[0, i] = rate * u, level_sd
            features[1 + j, i], features[1 + d + j, i] = slope * raw[j, i], bend * even[j, i]
            features[1 + 2 * d + j, i], features[1 + 3 * d + j, i] = (
                quadratic * (u * u - 1),
                cubic * u * (u * u / 2 - 1),
            )
    envelope, unknown, noise = np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        of_noise, of_curve = at[noise_sd], 0.0
        for j in range(d + 1):
            of_noise += at[noise_shape + j] * terms[j, i]
            of_curve += (at[curve_shape + j] + follows_noise * (j < d) * at[noise_shape + j]) * terms[j, i]
        envelope[i], unknown[i] = np.exp(of_curve), np.exp(2 * of_noise)
        noise[i] = np.sqrt(unknown[i] + errors[i] ** 2)
    typical, amplitudes, rates = np.sqrt(d / inverse_squares), np.empty(2), np.empty(2)
    amplitudes[0], amplitudes[1] = np.exp(at[_SMOOTH]) * typical, np.exp(at[_ROUGH] + at[rough_length])
    rates[0], rates[1] = 1.0, typical * np.exp(-at[rough_length])

    density, by_coordinates, by_envelope, by_features, by_amplitudes, by_rates, by_noise = dense.log_density(
        orders, coordinates, envelope, features, amplitudes, rates, noise, coupling, y, nugget
    )
    by_smooth, by_rough, by_rate = (
        by_amplitudes[0] * amplitudes[0],
        by_amplitudes[1] * amplitudes[1],
        by_rates[1] * rates[1],
    )
    by[_SMOOTH], by[_ROUGH], by[rough_length] = by_smooth, by_rough, by_rough - by_rate
    for j in range(d):
        rate = np.exp(-at[_LENGTHS + j]) / np.sqrt(d)
        by[_LENGTHS + j] = (by_smooth + by_rate) * d * rate**2 / inverse_squares
        for i in range(n):
            u, squared, cubed = coordinates[j, i] / rate, 1 + 2 * d + j, 1 + 3 * d + j
            by[_LENGTHS + j] -= by_coordinates[j, i] * coordinates[j, i]
            by[_SLOPE] += by_features[1 + j, i] * features[1 + j, i]
            by[_BEND] += by_features[1 + d + j, i] * features[1 + d + j, i]
            by[_QUADRATIC] += by_features[squared, i] * features[squared, i]
            by[_CUBIC] += by_features[cubed, i] * features[cubed, i]
            by_u = by_coordinates[j, i] * rate + by_features[squared, i] * quadratic * 2 * u
            by_u += by_features[cubed, i] * cubic * (1.5 * u * u - 1)
            by[evenness] += by_u * (even[j, i] - raw[j, i]) * blend * (1 - blend)
    for i in range(n):
        of_noise, of_curve = by_noise[i] * unknown[i] / noise[i], by_envelope[i] * envelope[i]
        by[noise_sd] += of_noise
        for j in range(d + 1):
            by[noise_shape + j] += (of_noise + follows_noise * (j < d) * of_curve) * terms[j, i]
            by[curve_shape + j] += of_curve * terms[j, i]

    # What a compressed table's residuals say of the noise, as in `Leftover.log_density`.
    of_noise = at[noise_sd]
    for j in range(d + 1):
        of_noise += at[noise_shape + j] * centre[j]
    variance = np.exp(2 * of_noise) + known**2
    by_typical = (squares / variance - rows) * np.exp(2 * of_noise) / variance
    total += density - (rows * np.log(variance) + squares / variance) / 2
    by[noise_sd] += by_typical
    for j in range(d + 1):
        curved = 0.0
        for k in range(d + 1):
            curved += curvature[j, k] * at[noise_shape + k]
        total += (pull[j] - curved / 2) * at[noise_shape + j]
        by[noise_shape + j] += by_typical * centre[j] + pull[j] - curved

    carray(pointer(value), (1,), np.float64)[0] = total
    for k in range(size):
        out[k] += by[k] * priors[k, 1]
        total += out[k]
    return 0 if np.isfinite(total) else RECOVERABLE


_COMPILED = c_function(_log_density, SIGNATURE)


def written_out(
    hyperparameters: Sequence[Hyperparameter], units: Values, given: KernelGiven, orders: np.ndarray
) -> Density:
    named, leftover = flatten(given), given.leftover
    priors = [(h.centre, h.spread, bool(h.parent)) for h in hyperparameters for _ in range(units[h.name].size)]
    numbers = [leftover.rows, leftover.squares, leftover.error, LEVEL_SD, FOLLOWS_NOISE, dense.NUGGET]
    arrays = [np.array(values, float, order="C") for values in (*map(named.get, _ARRAYS), priors, numbers)]
    arrays.append(orders.astype(np.int64))
    table = np.array([*given.kernel.raw.shape, len(given.coupling), *(array.ctypes.data for array in arrays)], np.int64)

    def reported(free: Values) -> Values:
        return {h.name: h.default(np, free[h.random_name]) * units[h.name] for h in hyperparameters}

    return Density(
        _COMPILED, table, arrays, {h.random_name: np.zeros(units[h.name].shape) for h in hyperparameters}, reported
    )
