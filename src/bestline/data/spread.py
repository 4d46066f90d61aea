"""How a column's values are spread: over decades, in even steps, heaped on one value, or with one far from the rest."""

from typing import Any

import numpy as np

_LEAST_RATIO = 100
# On a log axis, the share of the range that must lie above the median. Evenly spaced values have 0.15 or less.
_LEAST_UPPER_SHARE = 0.3
# A value is far out if the gap to the others is this many times their whole range.
_FAR = 10
_FEWEST_OTHERS = 7
# February is a tenth shorter than its neighbours, and a week of working days has one long step in five.
_STEP_SLACK, _LEAST_STEPPED = 0.12, 0.7
_COMMON_SHARE, _FEWEST_COMMON = 0.1, 6


def spans_decades(values: np.ndarray, ratio: float = _LEAST_RATIO) -> bool:
    """Whether they lie more evenly on a log axis. Zeros may be among them, as a blank is among doses."""
    if values.min() < 0 or not values.any():
        return False
    low, middle, high = np.quantile(values[values > 0], [0, 0.5, 1])
    return bool(high > ratio * low and np.log(high / middle) > _LEAST_UPPER_SHARE * np.log(high / low))


def asinh_warping(values: np.ndarray, ratio: float = _LEAST_RATIO) -> tuple[Any, Any]:
    """The centre c and width w with which asinh((x − c) / w) spreads the values more evenly.

    Over decades that is their logarithm. Otherwise it is straight in the middle, and draws in long tails.
    """
    if spans_decades(values, ratio):
        return 0.0, values[values > 0].min() / (4 if values.all() else 1)
    middle = np.median(values)
    return (middle), 0.8 * np.mean(np.abs(values - middle))


def is_far_out(value: float, others: np.ndarray, ranges: float = _FAR) -> bool:
    """Whether it lies that many of the others' ranges from them, on the axis that suits those."""
    if spans_decades(others):
        others, value = (np.arcsinh(v / asinh_warping(others)[1]) for v in (others, value))
    return bool(max(value - others.max(), others.min() - value) > ranges * np.ptp(others) > 0)


def lone_far_out(values: np.ndarray) -> int | None:
    """The position of a value that lies far from all the others."""
    ends = (values.argmax(), values.argmin()) if len(values) > _FEWEST_OTHERS else ()
    return next((int(end) for end in ends if is_far_out(values[end], np.delete(values, end))), None)


def usual_step(distinct: np.ndarray) -> float | None:
    """The step between sorted distinct values, if most are that far apart, as months are. There may be gaps."""
    steps = np.diff(distinct)
    is_usual = np.abs(steps / np.quantile(steps, 0.5, method="lower") - 1) < _STEP_SLACK if len(steps) else steps
    return float(steps[is_usual].mean()) if len(steps) and is_usual.mean() >= _LEAST_STEPPED else None


def is_common(values: np.ndarray) -> np.ndarray:
    """Whether each value is one that many rows share exactly, as a zero or a yes is."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[inverse] >= max(_FEWEST_COMMON, _COMMON_SHARE * len(values))
