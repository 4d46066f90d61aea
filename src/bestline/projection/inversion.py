"""The input behind a reading: where the band for a new measurement contains it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics import limits
from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError, require_between, require_integer
from bestline.basics.threads import single_blas_thread
from bestline.data.columns import Column, read_column
from bestline.data.groupings import group_among
from bestline.data.observations import Observations
from bestline.data.spread import asinh_warping, spans_decades
from bestline.inference.result import Result
from bestline.linalg.mixture import Empirical, Mixture
from bestline.projection.answer import Answer
from bestline.projection.curves import CurveAnswer
from bestline.projection.views import of_group
from bestline.question.summary import Footnoted

_POINTS, _DRAWS = 601, 1000
# How far past each end of the data to look, as a share of their range on the input's axis.
_MARGIN = 0.25


def held_at(observations: Observations, at: Mapping[str, Any] | None) -> tuple[dict[str, Any], dict[str, int]]:
    """The value of each input that `at` holds, and any group that it names."""
    at = {} if at is None else at
    if not isinstance(at, Mapping) or not all(map(pd.api.types.is_scalar, at.values())):
        raise InputError("at must give each of the other inputs one value, as in at={'site': 'b'}.")
    group, at = group_among(observations, at)
    columns = [observations.column(name) for name in at]
    return {c.name: c.read(pd.DataFrame({c.name: [value]})).item() for c, value in zip(columns, at.values())}, group


def unknown_input(observations: Observations, at: Mapping[str, Any] | None) -> tuple[Column, dict[str, Any]]:
    """The one input that `at` does not hold, and the values of the others."""
    held = held_at(observations, at)[0]
    free = [column for column in observations.inputs if column.name not in held]
    if len(free) != 1 or free[0].levels:
        raise InputError(
            f"A reading can tell one numeric input, and this fit has {', '.join(observations.names)}. "
            "Give each of the others a value, as in at={'site': 'b'}."
        )
    return free[0], held


def readings_in(readings: Any) -> pd.Series:
    try:
        cells = readings if isinstance(readings, pd.Series) else pd.Series(np.atleast_1d(readings))
    except ValueError as error:
        raise InputError("readings must be a number, or a flat list of numbers.") from error
    limits.require_at_most("readings", len(cells), limits.READINGS, "Invert them in batches.")
    column, values = read_column(cells.to_frame("readings"), "readings")
    if column.kind != "number" or not len(values):
        raise InputError("readings must be one or more numbers.")
    return values


@single_blas_thread
def invert(
    result: Result, readings: Any, level: float, replicates: int, at: Any, through: Answer | None = None
) -> pd.DataFrame:
    """By f, or `through` an answer's formula."""
    from scipy.interpolate import CubicSpline

    require_between("level", level, 0, 1)
    require_integer("replicates", replicates, 1, 1000)
    column, held = unknown_input(result.observations, at)
    values = readings_in(readings)
    group = held_at(result.observations, at)[1]
    if through:
        _require_readable(through, column, group)
    posterior = of_group(result, group).posterior.corrected
    data = result.observations.rows[column.name].to_numpy()
    # The search runs along an axis on which the inputs are even: asinh(x / width) over decades, and else x.
    width = asinh_warping(data)[1] if spans_decades(data) else 0
    low, high = (np.arcsinh(end / width) if width else end for end in (data.min(), data.max()))
    axis = np.linspace(low - _MARGIN * (high - low), high + _MARGIN * (high - low), _POINTS)
    axis = np.linspace(min(1e-3, low), axis[-1], _POINTS) if width and axis[0] < 0 else axis

    def inputs(along: Any) -> np.ndarray:
        return width * np.sinh(along) if width else np.asarray(along)

    grid = pd.DataFrame({column.name: inputs(axis), **held})
    if through:  # Such as a logistic below zero.
        with np.errstate(all="ignore"):
            is_defined = np.isfinite(through.question.evaluate(grid, through.typical))
        axis, grid = axis[is_defined], grid[is_defined]
    x = result.observations.encode(grid)
    draws = posterior.spread(_DRAWS)
    f = posterior.pointwise(x, draws)
    y = posterior.measurements(x, draws, f, replicates)
    mean, y = _by_formula(through, grid, f, y) if through else (f.mean, y)
    ends = np.array(y.interval(level))
    if isinstance(y, Empirical):  # Simulated noise makes these ragged, which would seem like many solutions.
        from scipy.ndimage import gaussian_filter1d

        # Each side of the data's ends apart, or the band's flare beyond them would reach back inside.
        parts = np.split(ends - mean, [np.sum(axis < low), np.sum(axis <= high)], axis=1)
        widths = _POINTS / 200, _POINTS / 40, _POINTS / 200
        ends = mean + np.hstack([gaussian_filter1d(p, w, mode="nearest") for p, w in zip(parts, widths) if p.size])
    curves = [CubicSpline(axis, curve) for curve in (mean, *ends)]
    rows = [
        _solve(reading, curves, low, high, column.name in result.observations.structure.monotone) for reading in values
    ]
    table = pd.DataFrame(inputs([row[:3] for row in rows]), values.index, ["estimate", "lower", "upper"])
    if column.kind == "date":
        table = table.apply(lambda days: column.as_dates(days.where(np.isfinite(days))))
    table.insert(0, "reading", values.to_numpy())
    table["warning"] = pd.Series([row[3] for row in rows], values.index, object)
    table = Footnoted(table.rename_axis(columns=column.name))
    table.attrs = {"held": held, "group": group}
    if through:
        table.attrs["formula"] = {"input": grid[column.name].tolist(), "values": mean.tolist()}
    return table


def _require_readable(answer: Answer, column: Column, group: Mapping[str, int]) -> None:
    if answer.projected is not answer:
        raise InputError("A reading needs one formula, so it cannot go through a contrast or through every group's.")
    if group:
        raise InputError("For a group's own formula, name the group in the projection's target, and not in at=.")
    if column not in answer.question.formula.columns.values():
        raise InputError(f"The formula does not depend on {column.name}, so it cannot tell it from a reading.")


def _by_formula(answer: Answer, grid: pd.DataFrame, f: Mixture, y: Mixture) -> tuple[np.ndarray, Empirical]:
    """The formula, and measurements about it. What it misses of f counts as one more error of that size."""
    coefficients = answer.distribution.means if isinstance(answer, CurveAnswer) else answer.draws
    coefficients = coefficients.reshape(-1, len(answer.terms))
    chosen, of_noise = (np.linspace(0, len(each) - 1, _DRAWS).astype(int) for each in (coefficients, y.means))
    mean = answer.question.evaluate(grid, answer.typical)
    variance = (y.variances - f.variances).clip(0)[of_noise] + (f.mean - mean) ** 2
    scores = np.random.default_rng(1).permutation(special.ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS))
    noise = (y.means - f.means)[of_noise] + np.sqrt(variance) * scores[:, None]
    with np.errstate(all="ignore"):
        curves = answer.question.evaluate(grid, coefficients[chosen])
    return mean, Empirical.of(np.where(np.isfinite(curves), curves, mean) + noise)


def _solve(reading: float, curves: list, low: float, high: float, is_monotone: bool) -> tuple:
    """The estimate and the interval's ends along the axis, and any warning. `low` to `high` was calibrated."""
    if np.isnan(reading):
        return np.nan, np.nan, np.nan, Alert("no-reading", "There is no reading.")
    mean, lower, upper = curves
    first, last = mean.x[[0, -1]]
    cuts = np.unique(
        np.r_[first, lower.solve(reading, extrapolate=False), upper.solve(reading, extrapolate=False), last]
    )
    middles = (cuts[1:] + cuts[:-1]) / 2
    spans = np.column_stack([cuts[:-1], cuts[1:]])[(lower(middles) <= reading) & (reading <= upper(middles))]
    if not len(spans):
        message = "No input in or near the calibrated range gives this reading."
        return np.nan, np.nan, np.nan, Alert("outside-range", message)
    roots = mean.solve(reading, extrapolate=False)
    calibrated = roots[(low <= roots) & (roots <= high)]
    is_kept = (spans[:, 1] >= low) & (spans[:, 0] <= high)
    # Far outside the data the band flares, and comes to hold any reading. That is no solution if f gives one inside,
    # and else only on the side where f comes nearer to the reading, or where it reaches it.
    if len(calibrated):
        roots = calibrated
    else:
        roots = roots[np.argsort(np.maximum(low - roots, roots - high))]
        is_kept |= spans[:, 0] < low if abs(mean(low) - reading) < abs(mean(high) - reading) else spans[:, 1] > high
        is_kept |= ((spans[:, :1] <= roots) & (roots <= spans[:, 1:])).any(axis=1)
    spans = spans[is_kept] if is_kept.any() else spans
    ends = np.where([spans[0, 0] <= first, spans[-1, 1] >= last], [-np.inf, np.inf], [spans[0, 0], spans[-1, 1]])
    if not len(calibrated):
        message = "The reading is outside the calibrated range, so the answer rests on the model's assumptions."
        return roots[0] if len(roots) else np.nan, *ends, Alert("outside-range", message)
    if not is_monotone and (len(roots) > 1 or len(spans) > 1):
        message = "Two or more inputs give this reading. The estimate is the lowest, and the interval spans them all."
        return roots[0], *ends, Alert("two-solutions", message)
    message = "The curve is too flat here to bound the input on both sides."
    return roots[0], *ends, "" if np.isfinite(ends).all() else Alert("unbounded", message)
