"""Notice serial correlation that the user has not declared.

Along an evenly stepped input, the formula and a stiff spline are taken out. What is left must then look correlated in
two ways. The ranks of its steps ignore a jump or an outlier, and the ranks of its spectrum ignore a season.
"""

import numpy as np

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.data.spread import usual_step
from bestline.question.question import Question

_FEWEST_TIMES, _MOST_TIMES = 30, 600
# The spline has a coefficient for this many times, or for fewer while each step down cuts the residual variance by
# more than `_SMOOTH`. Halving cuts that of a random walk by 2, and of a smooth misfit by far more.
_TIMES_PER_COEFFICIENT, _SMOOTH = (16, 8, 4), 3
# In sds of each statistic under independent noise, as simulated.
_LIMIT, _SIMULATIONS = 2.4, 100


def serial_noise(question: Question) -> list[Alert]:
    seen = question.observations.sorted
    if seen.structure.groups or seen.structure.time or seen.structure.input_errors:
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
    from scipy.interpolate import BSpline
    from scipy.linalg import orth

    y, best = y - y.mean(), None
    for each in _TIMES_PER_COEFFICIENT:
        knots = np.quantile(times, np.linspace(0, 1, max(len(times) // each - 2, 2)))
        spline = BSpline.design_matrix(times, np.r_[[times[0]] * 3, knots, [times[-1]] * 3], 3).toarray()
        span = orth(np.hstack([spline, terms]), 1e-9)
        if span.shape[1] > len(y) / 2:
            return False
        variance = np.sum((y - span @ (y @ span)) ** 2) / (len(y) - span.shape[1])
        if best and best[0] < _SMOOTH * variance:
            break
        best = variance, span
    else:
        return False  # What is left is still mostly smooth.
    if best[0] < 1e-20 * np.mean(y**2):
        return False
    series = np.vstack([y, np.random.default_rng(0).standard_normal((_SIMULATIONS, len(y)))])
    found = _statistics(series - series @ best[1] @ best[1].T)
    return bool(np.all(found[:, 0] - found[:, 1:].mean(axis=1) > _LIMIT * found[:, 1:].std(axis=1)))


def _statistics(series: np.ndarray) -> np.ndarray:
    """How much each step follows the last, and how fast power falls with frequency."""
    from scipy.fft import dct

    def ranks(values: np.ndarray) -> np.ndarray:
        return values.argsort(axis=1).argsort(axis=1) / (values.shape[1] - 1) - 0.5

    steps, power = ranks(np.diff(series)), ranks(np.abs(dct(series)[:, series.shape[1] // 12 :]))
    return np.array(
        [np.sum(steps[:, 1:] * steps[:, :-1], axis=1), power @ np.cos(np.linspace(0, np.pi, power.shape[1]))]
    )
