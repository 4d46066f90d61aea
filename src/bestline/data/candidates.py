"""The columns that could say which rows share their noise, although the user has named no groups or time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics.errors import InputError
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
_MOST_COLUMNS = 200


@dataclass(frozen=True)
class Candidate:
    """For `fit`'s argument of this `kind`, a column's `values` at the observed rows: labels, or times."""

    kind: Literal["groups", "time"]
    name: str
    values: np.ndarray
    level: float


def candidates(data: Observations) -> list[Candidate]:
    """Among the inputs, and the table's unused columns."""
    listed = [*_times_among_inputs(data)]
    if data.table is None:
        return listed
    for name in data.unused[:_MOST_COLUMNS]:
        # Nobody asked for this column, so cells that cannot be read are no error.
        with suppress(InputError, TypeError, ValueError):
            column = data.table[[name]][data.kept]
            listed += filter(None, [_time(column, name), _groups(data, column[name], name)])
    return listed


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


def _time(table: pd.DataFrame, name: str) -> Candidate | None:
    cells = table[name]
    is_dated = pd.api.types.is_datetime64_any_dtype(cells) or isinstance(cells.dtype, pd.PeriodDtype)
    if not (is_dated or roles.names_time(name) or has_dates(cells.head(20).astype("str"))):
        return None
    column, values = read_column(table, name)
    if column.levels or values.isna().any() or values.nunique() < _FEWEST_TIMES:
        return None
    # A number called time or hours may also be something that was measured, such as a duration.
    is_clock = column.kind == "date" or values.is_monotonic_increasing or _is_series(values.to_numpy(float))
    return Candidate("time", name, values.to_numpy(float), LIKELY) if is_clock else None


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
    values[lone], codes[lone] = [f"unlabelled {k + 1}" for k in range(len(lone))], len(distinct) + np.arange(len(lone))
    # An input that was set for whole groups, with several groups at a setting or many settings.
    is_assigned = any(
        roles.is_constant_within(column, codes) and (is_named or not is_number or column.nunique() <= len(distinct) / 2)
        for _, column in data.rows.items()
    )
    if is_named:
        return Candidate("groups", name, values, LIKELY if is_assigned or len(distinct) >= _FEW_GROUPS else POSSIBLE)
    if _are_bands(data.y, codes) or (is_number and _is_measurement(data, labels.astype(float).to_numpy())):
        return None
    if len(distinct) >= _FEW_GROUPS and (is_assigned or roles.are_numbered(distinct)):
        return Candidate("groups", name, values, LIKELY)
    if len(distinct) >= _MANY_GROUPS:
        return Candidate("groups", name, values, POSSIBLE if is_number else PLAUSIBLE)
    return None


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
