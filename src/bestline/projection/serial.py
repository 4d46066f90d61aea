"""Notice serial correlation that the user has not declared.

Along an evenly stepped input, the formula and any seasons are taken out. What is left must be rougher over a few steps
than over one, but not by as much as a smooth f would make it; and its power must fall with frequency throughout.
"""

import numpy as np

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.data.seasons import frequencies
from bestline.data.spread import usual_step
from bestline.question.question import Question

_FEWEST_TIMES, _MOST_TIMES = 30, 600
# Second differences at these lags. From the first to the second, their size grows 1.7-fold under a random walk, and
# 9-fold under a smooth f. From the second to the third, it grows 1.4-fold and 4-fold.
_LAGS, _MOST_GROWTH = (1, 3, 6), (3, 1.7)
# The share of second differences that is kept, and of the lowest frequencies that is not.
_KEPT, _LOW = 0.8, 1 / 8
# In sds of each statistic under independent noise, as simulated.
_LIMIT, _SIMULATIONS = 2.4, 100


def serial_noise(question: Question) -> list[Alert]:
    seen = question.observations.sorted
    if seen.structure.groups or seen.structure.time or seen.structure.input_errors or seen.structure.censored:
        return []
    for column in (column for column in seen.inputs if not column.levels):
        times, inverse, counts = np.unique(seen.rows[column.name], return_inverse=True, return_counts=True)
        if len(times) < _FEWEST_TIMES or not (column.kind == "date" or usual_step(times)):
            continue
        try:
            solver = question.formula.solver(seen.rows, np.full(len(seen), 1 / len(seen)), "the data")
        except InputError:
            return []
        columns = np.column_stack([seen.y - question.formula.known(seen.rows, "the data"), solver.basis])
        means = np.column_stack([np.bincount(inverse, values) / counts for values in columns.T])
        middle = slice(first := max(len(times) - _MOST_TIMES, 0) // 2, first + _MOST_TIMES)
        if _is_correlated(times[middle], means[middle, 0], means[middle, 1:]):
            message = (
                f"Neighbouring rows along {column.name} share their noise, beyond what a smooth f explains. This fit "
                "takes the rows as independent, so its intervals may be several times too narrow. "
                f"Fit with time={column.name!r}, or --time."
            )
            return [Alert("serial-correlation", message)]
    return []


def _is_correlated(times: np.ndarray, y: np.ndarray, terms: np.ndarray) -> bool:
    from scipy.linalg import orth

    angles = np.outer(times - times[0], frequencies(times, y))
    span = orth(np.column_stack([np.ones(len(y)), terms, np.cos(angles), np.sin(angles)]), 1e-9)
    series = np.vstack([y - y.mean(), np.random.default_rng(0).standard_normal((_SIMULATIONS, len(y)))])
    rest = series - series @ span @ span.T
    if span.shape[1] > len(y) / 2 or rest[0].std() <= 1e-10 * y.std():
        return False
    growth = np.diff([_roughness(rest, lag) for lag in _LAGS], axis=0)
    return bool(np.all(growth[:, 0] < np.log(_MOST_GROWTH))) and _stands_out(growth[0]) and _stands_out(_redness(rest))


def _stands_out(values: np.ndarray) -> bool:
    """Whether the first is far above the others."""
    return bool(values[0] - values[1:].mean() > _LIMIT * values[1:].std())


def _roughness(series: np.ndarray, lag: int) -> np.ndarray:
    """The log of the typical second difference, without the largest, which a jump or an outlier makes."""
    sizes = np.sort(np.abs(series[:, 2 * lag :] - 2 * series[:, lag:-lag] + series[:, : -2 * lag]))
    return np.log(sizes[:, : int(_KEPT * sizes.shape[1])].mean(axis=1) + 1e-300)


def _redness(series: np.ndarray) -> np.ndarray:
    """How fast power falls with frequency, by ranks, and without the lowest frequencies, where a smooth f lives."""
    from scipy.fft import dct

    ranks = np.abs(dct(series)[:, int(_LOW * series.shape[1]) :]).argsort(axis=1).argsort(axis=1)
    return ranks @ np.cos(np.linspace(0, np.pi, ranks.shape[1]))
