"""The common curves, by name, each with guesses at its coefficients from values y at inputs x."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_WIDTHS = np.array([0.1, 0.3, 1, 3])
_POSITIVE = (1e-300, np.inf)
# The exponential of this can still be squared.
_LARGEST_EXPONENT = 300


@dataclass(frozen=True)
class NamedCurve:
    """`text` has x for its input. `bounds` keep out a second set of coefficients that gives the same curve.

    Where the first coefficient would overflow, `origin` gives an input at which to take it, and `moved` the new x.
    """

    text: str
    terms: tuple[str, ...]
    guesses: Callable[[np.ndarray, np.ndarray], list[tuple]]
    bounds: dict[str, tuple[float, float]]
    origin: Callable[[np.ndarray, np.ndarray], float | None] = lambda x, y: None
    moved: str = ""


def _decay(x: np.ndarray, y: np.ndarray) -> list[tuple]:
    rates = np.r_[1 / _WIDTHS, -1, -3] / np.ptp(x)
    return [(_size(np.exp(-rate * x), y), rate) for rate in rates]


def _decay_origin(x: np.ndarray, y: np.ndarray) -> float | None:
    if x.min() <= 0 <= x.max():
        return None
    folds = np.arange(-30, 30.1, 0.25)
    some = np.lexsort([y, x])[:: 1 + len(x) // 2000]
    shapes = np.exp(np.outer(folds, (x[some] - x.min()) / np.ptp(x)))
    best = folds[np.argmax((shapes @ y[some]) ** 2 / np.sum(shapes**2, axis=1))]
    # One fold more, for the draws that are steeper than the best fit.
    return x.min() if (abs(best) + 1) * np.abs(x).max() / np.ptp(x) > _LARGEST_EXPONENT else None


def _power_origin(x: np.ndarray, y: np.ndarray) -> float | None:
    return x.min() if x.min() > 0 and _decay_origin(np.log(x), y) is not None else None


def _unit_power(x: np.ndarray) -> float:
    """The power of x that changes by a factor of e over the inputs, which is large if they lie far from zero."""
    return 1 / np.ptp(np.log(np.abs(x[x != 0])))


def _saturation(x: np.ndarray, y: np.ndarray) -> list[tuple]:
    return [(_size(x / (half + x), y), half) for half in np.quantile(np.abs(x[x != 0]), [0.1, 0.4, 0.7, 1])]


def _power(x: np.ndarray, y: np.ndarray) -> list[tuple]:
    return [(_size(x**power, y), power) for power in (-2, -1, -0.3, 0.3, 1, 2, 4, -_unit_power(x), _unit_power(x))]


def _logistic(x: np.ndarray, y: np.ndarray) -> list[tuple]:
    middles = np.quantile(np.abs(x[x != 0]), [0.2, 0.5, 0.8])
    slopes = (1, 3, 8 * _unit_power(x))
    return [(y[x.argmin()], y[x.argmax()], middle, slope) for middle in middles for slope in slopes]


def _peak(x: np.ndarray, y: np.ndarray) -> list[tuple]:
    return [(y[k], x[k], width * np.ptp(x) / 3) for k in (y.argmax(), y.argmin()) for width in _WIDTHS]


def _size(shape: np.ndarray, y: np.ndarray) -> float:
    return shape @ y / (shape @ shape)


CURVES = {
    "exponential_decay": NamedCurve(
        "amplitude * exp(-rate * x)", ("amplitude", "rate"), _decay, {}, _decay_origin, "({} - {})"
    ),
    "michaelis_menten": NamedCurve("top * x / (half + x)", ("top", "half"), _saturation, {"half": _POSITIVE}),
    "power_law": NamedCurve("factor * x ** exponent", ("factor", "exponent"), _power, {}, _power_origin, "({} / {})"),
    "logistic4": NamedCurve(
        "top + (bottom - top) / (1 + (x / middle) ** slope)",
        ("bottom", "top", "middle", "slope"),
        _logistic,
        {"middle": _POSITIVE, "slope": _POSITIVE},
    ),
    "logistic5": NamedCurve(
        "top + (bottom - top) / (1 + (x / middle) ** slope) ** asymmetry",
        ("bottom", "top", "middle", "slope", "asymmetry"),
        lambda x, y: [(*guess, 1.0) for guess in _logistic(x, y)],
        {"middle": _POSITIVE, "slope": _POSITIVE, "asymmetry": _POSITIVE},
    ),
    "gaussian_peak": NamedCurve(
        "height * exp(-((x - centre) / width) ** 2 / 2)", ("height", "centre", "width"), _peak, {"width": _POSITIVE}
    ),
}
