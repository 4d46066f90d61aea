"""The columns that could say which rows share their noise, although the user has named no groups or time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics.errors import InputError
from bestline.basics.names import matching_columns
from bestline.data import roles
from bestline.data.columns import labels_in, read_column
from bestline.data.observations import Observations
from bestline.data.spread import usual_step
from bestline.data.times import has_dates

# How often a column that says nothing may be taken up. A test at the usual 5% would too often miss dependence that
# matters, so the level is generous where the column's name or form already suggests its role.
LIKELY, PLAUSIBLE, POSSIBLE = 0.15, 0.05, 0.005
# The fewer labels a column has, the likelier it is a property of the rows, as sex or region is.
_FEWEST_GROUPS, _FEW_GROUPS, _MANY_GROUPS = 3, 5, 10
_LEAST_MEAN_SIZE, _FEWEST_TIMES = 1.5, 20
_MOST_COLUMNS, _MOST_UNDATED = 200, 0.1
# The values of a measurement are less evenly used than codes are, whose counts vary by under this share.
_MOST_UNEVEN = 0.4


@dataclass(frozen=True)
class Candidate:
    """For `fit`'s argument of this `kind`, a column's `values` at the observed rows: labels, or times.

    Labels that are `confounded` go with the inputs and the response alike, and may be a cause or an effect.
    """

    kind: Literal["groups", "time"]
    name: str
    values: np.ndarray
    level: float
    is_confounded: bool = False


def candidates(data: Observations) -> list[Candidate]:
    """Among the inputs, and the table's unused columns and index."""
    listed = [*_times_among_inputs(data)]
    if data.table is None:
        return listed
    unused = _with_index(data.table[list(data.unused[:_MOST_COLUMNS])], data.table.columns)[data.kept]
    # Nobody asked for these columns, so cells that cannot be read are no error.
    with suppress(InputError, ValueError):
        listed += _months(data)
    for name in unused:
        with suppress(InputError, TypeError, ValueError):
            listed += filter(None, [_time(unused[[name]], name, data.y), _groups(data, unused[name], name)])
    return listed


def _with_index(unused: pd.DataFrame, headers: pd.Index) -> pd.DataFrame:
    """pandas users keep dates and subjects there."""
    for k, name in enumerate(unused.index.names):
        values = unused.index.get_level_values(k)
        header = str(name or "index")
        if header not in headers and (name or isinstance(values, pd.DatetimeIndex | pd.PeriodIndex)):
            unused = unused.assign(**{header: values})
    return unused


def _months(data: Observations) -> list[Candidate]:
    """A date that is spread over a column of years, and one of months or quarters."""
    assert data.table is not None
    table = data.table[data.kept]
    for part, count in (("month", 12), ("quarter", 4)):
        if matching_columns("year", table.columns) and matching_columns(part, table.columns):
            years, parts = (read_column(table, name)[1].to_numpy(float) for name in ("year", part))
            times = years + (parts - 1) / count
            if np.isfinite(times).all() and len(np.unique(times)) >= _FEWEST_TIMES:
                return [Candidate("time", f"year and {part}", times, LIKELY)]
    return []


def _is_series(times: np.ndarray) -> bool:
    """Whether there is about one row at each of many even steps."""
    distinct = np.unique(times)
    return len(distinct) >= max(_FEWEST_TIMES, len(times) / _LEAST_MEAN_SIZE) and bool(usual_step(distinct))


def _times_among_inputs(data: Observations) -> Iterator[Candidate]:
    for column in (column for column in data.inputs if not column.levels):
        times = data.rows[column.name].to_numpy(float)
        is_named = column.kind == "date" or column.unit == "hour" or roles.names_time(column.name)
        if is_named and len(np.unique(times)) >= _FEWEST_TIMES:
            yield Candidate("time", column.name, times, LIKELY)
        elif _is_series(times):
            yield Candidate("time", column.name, times, PLAUSIBLE)


def _time(table: pd.DataFrame, name: str, y: np.ndarray) -> Candidate | None:
    cells = table[name]
    is_dated = pd.api.types.is_datetime64_any_dtype(cells) or isinstance(cells.dtype, pd.PeriodDtype)
    if not (is_dated or roles.names_time(name) or has_dates(cells.head(20).astype("str"))):
        return None
    column, values = read_column(table, name)
    if column.levels or values.nunique() < _FEWEST_TIMES or values.isna().mean() > _MOST_UNDATED:
        return None
    # A row without a time is not lost: it is placed between its neighbours in the table.
    values = values.reset_index(drop=True).interpolate(limit_direction="both")
    times = values.to_numpy(float)
    if column.kind != "date":
        # A number called time or hours may also be something that was measured, such as a duration.
        is_clock = values.is_monotonic_increasing or _is_series(times)
        if not is_clock or (values.is_unique and roles.numbers_rows(name, values, y)):
            return None
    return Candidate("time", name, times, LIKELY)


def _groups(data: Observations, cells: pd.Series, name: str) -> Candidate | None:
    is_named = roles.names_units(name)
    if not _FEWEST_GROUPS <= cells.nunique() <= cells.count() / _LEAST_MEAN_SIZE + 1:
        return None
    labels, is_number = labels_in(cells)
    codes, distinct = pd.factorize(labels, sort=True)
    if labels.isna().mean() > 0.5 or not _FEWEST_GROUPS <= len(distinct) <= labels.count() / _LEAST_MEAN_SIZE:
        return None
    if not is_named and distinct.str.fullmatch(r"[-+]?\d*[.,]\d+(?:[eE][-+]?\d+)?").any():
        return None
    # A row without a label is not lost: it is a group of its own.
    lone = np.flatnonzero(codes < 0)
    values = labels.to_numpy(object, copy=True)
    values[lone] = [f"unlabelled {k + 1}" for k in range(len(lone))]
    codes[lone] = len(distinct) + np.arange(len(lone))
    # An input that was set for whole groups, with several groups at a setting or many settings.
    is_assigned = any(
        roles.is_constant_within(column, codes) and (is_named or not is_number or column.nunique() <= len(distinct) / 2)
        for _, column in data.rows.items()
    )
    if is_named:
        return Candidate("groups", name, values, LIKELY if is_assigned or len(distinct) >= _FEW_GROUPS else POSSIBLE)
    sizes = np.bincount(codes)
    if is_number and not is_assigned and sizes.std() > _MOST_UNEVEN * sizes.mean():
        return None
    if _are_bands(data.y, codes) or (is_number and _is_measurement(data, labels.astype(float).to_numpy())):
        return None
    is_numbered = roles.are_numbered(distinct)
    is_many = len(distinct) >= _MANY_GROUPS
    if len(distinct) >= _FEW_GROUPS and (is_assigned or (is_numbered and is_many)):
        return Candidate("groups", name, values, LIKELY)
    if is_many or (is_numbered and len(distinct) >= _FEW_GROUPS):
        level = LIKELY if is_numbered else POSSIBLE if is_number else PLAUSIBLE
        return Candidate("groups", name, values, level, _is_confounded(data, codes))
    return None


def _is_confounded(data: Observations, codes: np.ndarray) -> bool:
    """Hausman's test: whether the groups' levels, beyond the slopes within them, go with their mean of some input."""
    rows = pd.DataFrame(np.column_stack([data.x / data.x.std(axis=0), data.y]))
    means = rows.groupby(codes).mean().to_numpy()
    within = rows.to_numpy() - means[codes]
    levels = means[:, -1] - means[:, :-1] @ np.linalg.lstsq(within[:, :-1], within[:, -1], 1e-9)[0]
    varying = means[:, :-1][:, means[:, :-1].std(axis=0) > 1e-9]
    if not varying.size or not np.ptp(levels):
        return False
    closest = np.max(np.corrcoef(levels, varying.T)[0, 1:] ** 2)
    return bool(special.betainc(len(means) / 2 - 1, 0.5, max(1 - closest, 0)) < PLAUSIBLE / varying.shape[1])


def _are_bands(y: np.ndarray, codes: np.ndarray) -> bool:
    """Whether the labels are made from the response, as grades are from marks."""
    ranges = pd.Series(y).groupby(codes).agg(["min", "max"]).sort_values(["min", "max"])
    return bool(np.all(ranges["max"].to_numpy()[:-1] <= ranges["min"].to_numpy()[1:]))


def _is_measurement(data: Observations, numbers: np.ndarray) -> bool:
    """Whether the response, beyond a line in the inputs, changes smoothly with these numbers, as with no mere code."""
    terms = np.column_stack([np.ones(len(data)), (data.x - data.x.mean(axis=0)) / data.x.std(axis=0)])
    means = pd.Series(data.y - terms @ np.linalg.lstsq(terms, data.y)[0]).groupby(numbers).mean().rank().to_numpy()
    if len(means) < 5:
        return True
    trend = np.vander(np.linspace(-1, 1, len(means)), 3)
    unexplained = np.var(means - trend @ np.linalg.lstsq(trend, means)[0]) / max(np.var(means), 1e-300)
    return bool(special.betainc((len(means) - 3) / 2, 1, min(unexplained, 1)) < 0.05)
