"""Bernoulli, beta-binomial and negative binomial log densities, without their binomial coefficients and factorials."""

from math import lgamma

import numpy as np

from bestline.gaussian.jit import jit
from bestline.likelihood.rows import BINOMIAL, YES_NO

# Added to the squared dispersion. Any less is lost in the rounding of the gamma functions.
LEAST_DISPERSION = 1e-9


@jit
def _digamma(x: float) -> float:
    """SciPy's cannot be called from cached machine code."""
    total = 0.0
    while x < 8:
        total, x = total - 1 / x, x + 1
    r = 1 / x**2
    return total + np.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r / 240)))


@jit
def _rising(a: float, count: float) -> tuple[float, float]:
    """log a (a + 1) … (a + count − 1), and its derivative by a."""
    if count > 12:
        return lgamma(a + count) - lgamma(a), _digamma(a + count) - _digamma(a)
    product, slope = 1.0, 0.0
    for k in range(int(count)):
        product, slope = product * (a + k), slope + 1 / (a + k)
    return np.log(product), slope


@jit
def log_densities(
    family: int, y: np.ndarray, size: np.ndarray, link: np.ndarray, dispersion: np.ndarray, by_dispersion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's log density and its slope by `link`. The slope by `dispersion` goes into the last argument."""
    values, by_link = np.empty(len(y)), np.empty(len(y))
    for i in range(len(y)):
        if family in (YES_NO, BINOMIAL):
            odds = np.exp(-abs(link[i]))
            p, q = (1 / (1 + odds), odds / (1 + odds)) if link[i] > 0 else (odds / (1 + odds), 1 / (1 + odds))
            if family == YES_NO:
                values[i], by_link[i] = np.log(p if y[i] else q), y[i] - p
                continue
        shape = 1 / (dispersion[i] ** 2 + LEAST_DISPERSION)
        if family == BINOMIAL:
            (yes, by_yes), (no, by_no) = _rising(shape * p, y[i]), _rising(shape * q, size[i] - y[i])
            both, by_both = _rising(shape, size[i])
            values[i], by_link[i] = yes + no - both, shape * p * q * (by_yes - by_no)
            by_shape = p * by_yes + q * by_no - by_both
        else:
            ratio = size[i] * np.exp(link[i]) / shape
            (rising, by_rising), widening = _rising(shape, y[i]), np.log1p(ratio)
            values[i] = rising + y[i] * np.log(ratio) - (shape + y[i]) * widening
            by_link[i] = (y[i] - shape * ratio) / (1 + ratio)
            by_shape = by_rising - widening - by_link[i] / shape
        by_dispersion[i] = -2 * dispersion[i] * shape**2 * by_shape
    return values, by_link
