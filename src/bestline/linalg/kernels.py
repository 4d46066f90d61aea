"""Covariance matrices in machine code.

One family serves every kernel. Between points i and j,

    k = featuresᵢ · featuresⱼ + envelopeᵢ envelopeⱼ Σ amplitude² κ(rate ‖coordinatesᵢ − coordinatesⱼ‖),

summed over components whose `orders` pick κ. Arrays keep points on their last axis.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import intrinsic

from bestline.linalg.jit import jit

# Twice the Matérn smoothness; zero stands for its limit.
ORDERS = {"squared-exponential": 0, "matern12": 1, "matern32": 3, "matern52": 5}


class Points(NamedTuple):
    coordinates: Any
    envelope: Any
    features: Any


class Process(NamedTuple):
    """A kernel at some points, with draws on a leading axis."""

    points: Points
    amplitudes: Any
    rates: Any


@intrinsic
def _power_of_two(typing_context: Any, exponent: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = context.get_value_type(numba.int64)
        bits = builder.shl(builder.add(builder.sext(arguments[0], integer), integer(1023)), integer(52))
        return builder.bitcast(bits, context.get_value_type(numba.float64))

    return numba.float64(numba.int32), generate


@jit
def decay(values: np.ndarray, out: np.ndarray, count: int) -> None:
    """out = exp(-values), in a form that vectorises; the C library's exp does not."""
    for p in range(count):
        # Stopping at 1e-100 keeps products of these clear of slow subnormal numbers.
        x = -min(values[p], 230.0)
        whole = np.floor(x * 1.4426950408889634 + 0.5)
        r = x - whole * 0.6931471805599453
        series = 1 / 3628800 + r * (1 / 39916800 + r * (1 / 479001600 + r * (1 / 6227020800)))
        series = 1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * series)))
        series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * series)))))
        out[p] = series * _power_of_two(np.int32(whole))


@jit
def correlate(order: int, rate: float, squares: np.ndarray, value: np.ndarray, slope: np.ndarray, count: int) -> None:
    """κ at the first `count` squared distances, and its derivative by them."""
    factor = rate * rate * (order if order else 0.5)
    if order == 0:
        for p in range(count):
            slope[p] = factor * squares[p]
    else:
        for p in range(count):
            slope[p] = np.sqrt(factor * squares[p])
    decay(slope, value, count)
    if order == 0:
        for p in range(count):
            slope[p] = -factor * value[p]
    elif order == 1:
        for p in range(count):
            slope[p] = -0.5 * factor * value[p] / slope[p] if slope[p] > 0 else 0.0
    elif order == 3:
        for p in range(count):
            q, fall = slope[p], value[p]
            value[p] = (1 + q) * fall
            slope[p] = -0.5 * factor * fall
    else:
        for p in range(count):
            q, fall = slope[p], value[p]
            value[p] = (1 + q + q * q / 3) * fall
            slope[p] = -factor / 6 * (1 + q) * fall


@jit
def gram(orders: np.ndarray, amplitudes: np.ndarray, rates: np.ndarray, left: Points, right: Points) -> np.ndarray:
    """The covariance between two sets of points; quickest with the larger on the right."""
    rows, columns = len(left.envelope), len(right.envelope)
    out = np.zeros((rows, columns))
    squares, value, slope = np.empty(columns), np.empty(columns), np.empty(columns)
    for i in range(rows):
        row = out[i]
        for j in range(columns):
            squares[j] = 0.0
        for d in range(len(left.coordinates)):
            here = left.coordinates[d, i]
            there = right.coordinates[d]
            for j in range(columns):
                squares[j] += (here - there[j]) ** 2
        for c in range(len(orders)):
            correlate(orders[c], rates[c], squares, value, slope, columns)
            size = amplitudes[c] ** 2 * left.envelope[i]
            there = right.envelope
            for j in range(columns):
                row[j] += size * there[j] * value[j]
        for f in range(len(left.features)):
            here = left.features[f, i]
            there = right.features[f]
            for j in range(columns):
                row[j] += here * there[j]
    return out
