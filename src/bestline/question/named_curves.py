"""The common curves, by name, each with guesses at its coefficients from values y at inputs x."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_WIDTHS = np.array([0.1, 0.3, 1, 3])
_POSITIVE = (1e-300, np.inf)


@dataclass(frozen=True)
class NamedCurve:
    """`text` has x for its input. `bounds` keep out a second set of coefficients that gives the same curve."""

    text: str
    terms: tuple[str, ...]
    guesses: Callable[[np.ndarray, np.ndarray], list[tuple]]
    bounds: dict[str, tuple[float, float]]


def _decay(x: np.ndarray, y: np.ndarray) -> list[tuple]:
    rates = np.r_[1 / _WIDTHS, -1, -3] / np.ptp(x)
    return [(_size(np.exp(-rate * x), y), rate) for rate in rates]


def _saturation(x: np.ndarray, y: np.ndarray) -> list[tuple]:
    return [(_size(x / (half + x), y), half) for half in np.quantile(np.abs(x[x != 0]), [0.1, 0.4, 0.7, 1])]


def _power(x: np.ndarray, y: np.ndarray) -> list[tuple]:
    return [(_size(x**power, y), power) for power in (-2, -1, -0.3, 0.3, 1, 2, 4)]


def _logistic(x: np.ndarray, y: np.ndarray) -> list[tuple]:
    middles = np.quantile(np.abs(x[x != 0]), [0.2, 0.5, 0.8])
    return [(y[x.argmin()], y[x.argmax()], middle, slope) for middle in middles for slope in (1, 3)]


def _peak(x: np.ndarray, y: np.ndarray) -> list[tuple]:
    return [(y[k], x[k], width * np.ptp(x) / 3) for k in (y.argmax(), y.argmin()) for width in _WIDTHS]


def _size(shape: np.ndarray, y: np.ndarray) -> float:
    return shape @ y / (shape @ shape)


CURVES = {
    "exponential_decay": NamedCurve("amplitude * exp(-rate * x)", ("amplitude", "rate"), _decay, {}),
    "michaelis_menten": NamedCurve("top * x / (half + x)", ("top", "half"), _saturation, {"half": _POSITIVE}),
    "power_law": NamedCurve("factor * x ** exponent", ("factor", "exponent"), _power, {}),
    "logistic4": NamedCurve(
        "top + (bottom - top) / (1 + (x / middle) ** slope)",
        ("bottom", "top", "middle", "slope"),
        _logistic,
        {"middle": _POSITIVE, "slope": _POSITIVE},
    ),
    "gaussian_peak": NamedCurve(
        "height * exp(-((x - centre) / width) ** 2 / 2)", ("height", "centre", "width"), _peak, {"width": _POSITIVE}
    ),
}
