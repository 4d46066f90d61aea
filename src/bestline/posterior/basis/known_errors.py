"""The part of a measured response's noise that is fixed before sampling, in sds of that response."""

import numpy as np

from bestline.data.observations import Observations
from bestline.data.repeats import Repeats
from bestline.data.spread import is_common

# Less would leave too few digits.
LEAST_NOISE = 1e-6
# Rows that tie, as zeros do, get this share of the scatter as an error. They would else seem free of noise.
_TIE_ERROR = 0.3


def known_errors(data: Observations, unit: float) -> tuple[np.ndarray, tuple[float, float]]:
    """Each row's. Then a new measurement's, and the sd of any error that its replicates would share."""
    given = np.zeros(len(data)) if data.errors is None else data.errors
    repeats = Repeats.of(data)
    shared = repeats.zigzag() if repeats else None
    if repeats and shared:  # So that all the repeats of a setting count as one measurement.
        added = shared.sd * np.sqrt(repeats.of_rows)
    else:
        added = 1.0 * (is_common(data.y) & ~data.is_censored)
        if added.any():
            added *= _TIE_ERROR * min(_scatter(data), repeats.pure_error if repeats else np.inf)
    typical = np.hypot(np.quantile(given, 0.5, method="lower") / unit, LEAST_NOISE)
    of_new = float(typical), float(shared.sd / unit) if shared else 0.0
    return np.hypot(np.hypot(given, added) / unit, LEAST_NOISE), of_new


def _scatter(data: Observations) -> float:
    """About a line, so of precise data it is their curvature and not their noise."""
    x = (data.x - data.x.mean(axis=0)) / data.x.std(axis=0)
    y = data.family.bulk(data.y)
    y = y - y.mean()
    return float(np.std(y - x @ np.linalg.lstsq(x, y)[0]))
