"""From the argument `over`, in any of its forms, to a target."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.basics.names import matching_columns
from bestline.data.columns import Column
from bestline.data.groupings import describe_group, group_among, one_group, rows_of
from bestline.data.missing import codes_beside
from bestline.data.observations import Observations
from bestline.data.reading import per_row
from bestline.data.sums import sum_rows
from bestline.data.tables import read_table, said_of
from bestline.question.distributions import from_kde, from_new_style
from bestline.question.survey import sampling_weights
from bestline.question.target import OBSERVED, POPULATION, TREATED, Sample, Target, merged


def make_target(
    observations: Observations, over: Any = None, weights: Any = None, free: Column | None = None
) -> Target:
    """`weights` is a column of the target rows, or one number per row. The caller will set the `free` input."""
    if over is None:
        over = {}
    if isinstance(over, str) and over.lower() == POPULATION:
        return population(observations, weights)
    if isinstance(over, str) and over.lower() == TREATED:
        raise InputError('over="treated" is for a contrast, which says what the treatment is.')
    if isinstance(over, Mapping) and (
        any(map(_is_distribution, over.values())) or all(map(pd.api.types.is_scalar, over.values()))
    ):
        if weights is not None:
            raise InputError(
                'For sampling weights, give over="population" too. Other weights belong to target rows, given as over=.'
            )
        group, over = group_among(observations, over)
        if free and free in map(observations.column, over):
            raise InputError(
                f"The contrast sets {free.name!r}, so the target cannot. To ask about the rows that have one of its "
                "values, give those rows as the target."
            )
        return _by_input(observations, over, free, group)
    if not isinstance(over, Mapping | str | os.PathLike | pd.DataFrame) and not hasattr(over, "to_pandas"):
        raise InputError("over must be a dict of SciPy distributions by column, a table of rows, 'population' or None.")
    if isinstance(over, Mapping) and any(isinstance(value, tuple) for value in over.values()):
        raise InputError(
            "A tuple in over is ambiguous. Give a range as stats.uniform(start, width), one of dates as "
            "pd.date_range(first, last), or rows as a list."
        )
    frame = read_table(over, observations.names)
    given = replace(observations, inputs=tuple(column for column in observations.inputs if column != free))
    try:
        rows = given.read_rows(frame)
    except InputError as error:
        raise InputError(f"In the target rows: {error}") from error
    notes, warnings = said_of(frame, "In the target rows: ")
    group = one_group(observations, frame)
    size = observations.structure.frequencies or observations.structure.size
    if weights is None and isinstance(size, str) and matching_columns(size, frame.columns):
        shares = read_weights(frame, size, f"The target rows' {size}")
        notes = (*notes, f"Each target row counts by its {size}.")
    else:
        shares = read_weights(frame, weights)
        sampling = None if weights is None or group else sampling_weights(observations, frame, rows, shares)
        # Weights that are the rows' own trials or exposure are no survey's.
        if sampling is not None and np.ptp(sampling / observations.shares()) > 0:
            note = "The target rows are fitted ones, so their weights were taken as sampling weights."
            return replace(population(observations, sampling), notes=(*notes, note), warnings=warnings)
    numbers = rows.select_dtypes(float).set_axis(frame.index)
    is_sum, skipped = sum_rows(frame, numbers)
    warnings = (*warnings, *(Alert(each.code, f"In the target rows: {each}") for each in skipped))
    rows, shares = rows[~is_sum], shares[~is_sum]
    for name, values in numbers[~is_sum].items():
        for code in codes_beside(values.to_numpy(), observations.rows[name].to_numpy()):
            raise InputError(
                f"In the target rows, {name!r} has {code}, far from all its other values, which looks like a code for "
                "missing. Remove those rows; or if it is meant, give that input's value or distribution in over."
            )
    description = f"{len(rows):,} {'' if weights is None else 'weighted '}target rows"
    description += f", for {describe_group(observations, group)}" * bool(group)
    return Target({}, *merged(rows, shares), description, notes, warnings, group=group)


def _size_notes(observations: Observations) -> tuple[str, ...]:
    return (f"Each row counts by its {observations.structure.size}.",) if np.ptp(observations.sizes) else ()


def population(data: Observations, weights: Any, is_in: np.ndarray | bool = True, which: str = "") -> Target:
    """That the rows sample, or some of them. The weights are the fitted rows', or those of the whole table."""
    given = None
    if weights is not None:
        if isinstance(weights, str) and data.table is None and not matching_columns(weights, data.names):
            raise InputError(
                f"A saved fit does not keep the column {weights!r}. Start from the table, or in Python give a number "
                f"for each of its {len(data):,} rows."
            )
        if data.table is not None and (isinstance(weights, str) or np.shape(weights) != (len(data),)):
            is_used = data.of_table >= 0
            weights = read_weights(data.table[is_used], per_row(data.table, weights, "weights")[is_used])
            weights = np.bincount(data.of_table[is_used], weights)
        weights = read_weights(data.rows, weights)
        given = weights[data.order]
    shares = (data.shares(weights) * is_in)[data.order]
    if np.count_nonzero(shares) < 2:
        raise InputError(f"Fewer than two rows{which} count, so they can stand for no population.")
    rows = data.true_rows.iloc[data.order].reset_index(drop=True)
    used = np.flatnonzero(shares)
    sample = Sample(rows.iloc[used], shares[used] / shares.sum(), used, given)
    description = f"the population that the rows{which} sample{', by their weights' * (given is not None)}"
    return Target(
        {}, *merged(sample.rows, sample.weights), description, _size_notes(data), sample=sample, is_treated=bool(which)
    )


def _by_input(
    observations: Observations, over: Mapping[str, Any], free: Column | None, group: dict[str, int]
) -> Target:
    """Each input has a distribution, or one fixed value, or else its observed values in any `group`."""
    distributions = {}
    fixed = {}
    parts = []
    for name, given in over.items():
        column = observations.column(name)
        if column.name in distributions or column.name in fixed:
            raise InputError(f"The target gives {column.name!r} twice. Give each input once.")
        if pd.api.types.is_scalar(given):
            fixed[column.name] = column.read(pd.DataFrame({column.name: [given]}, [1])).item()
            parts.append(f"{column.name} = {given}")
        else:
            distributions[column.name] = _vetted(column, given)
            parts.append(f"{column.name} ~ {_describe(column, distributions[column.name])}")
    if others := [name for name in observations.names if name not in distributions and name not in fixed]:
        named = ", ".join(name for name in others if observations.column(name) != free)
        parts += ([f"{named} as observed"] if named else []) if parts else [OBSERVED]
    rows = observations.true_rows.drop(columns=list(distributions)).assign(**fixed)
    noisy = [name for name in observations.structure.input_errors if observations.column(name).name in others]
    notes = tuple(f"The target's {name} is drawn in towards its mean, to the true input's spread." for name in noisy)
    if any(observations.column(name) != free for name in others):
        notes += _size_notes(observations)
    is_own = rows_of(observations, group)
    description = "; ".join(parts) + f", for {describe_group(observations, group)}" * bool(group)
    return Target(distributions, *merged(rows[is_own], observations.shares()[is_own]), description, notes, group=group)


def read_weights(frame: pd.DataFrame, weights: Any, what: str = "weights") -> np.ndarray:
    values = np.ones(len(frame)) if weights is None else per_row(frame, weights, what)
    if not np.isfinite(values).all() or values.min() < 0 or not values.any():
        raise InputError(f"{what} must be {len(frame)} finite numbers, one per row, none negative and not all zero.")
    return values


def _is_distribution(value: Any) -> bool:
    return hasattr(value, "cdf") or hasattr(value, "pdf")


def _describe(column: Column, distribution: Any) -> str:
    def shown(value: float) -> str:
        return f"{column.as_dates(np.array([value]))[0]:%Y-%m-%d}" if column.kind == "date" else f"{value:.6g}"

    family = getattr(getattr(distribution, "dist", distribution), "name", "distribution")
    if family == "uniform":
        return "uniform from {} to {}".format(*map(shown, distribution.support()))
    family = {"norm": "normal", "lognorm": "lognormal"}.get(family, family)
    return f"{family} with mean {shown(distribution.mean())} and sd {distribution.std():.4g}"


def _vetted(column: Column, distribution: Any) -> Any:
    name = column.name
    if column.kind == "category":
        raise InputError(
            f"{name!r} is categorical, so it has no numeric distribution. Fix its value, or use target rows."
        )
    if hasattr(distribution, "dataset"):
        if distribution.d != 1:
            raise InputError(f"The kernel density for {name!r} has several variables. Give its resample() as rows.")
        return from_kde(distribution)
    try:
        with np.errstate(all="ignore"):
            distribution = from_new_style(distribution) if hasattr(distribution, "icdf") else distribution
            middle = np.asarray(distribution.ppf(0.5))
            variance = np.asarray(distribution.var())
    except (AttributeError, TypeError) as error:
        message = f"The target for {name!r} must be a SciPy distribution with its parameters, as in stats.norm(0, 1)."
        raise InputError(f"{message} For a range of dates, give pd.date_range(first, last).") from error
    if middle.ndim or not np.isfinite(middle):
        raise InputError(f"The target for {name!r} has invalid parameters. Give single numbers, and a positive scale.")
    if not np.isfinite(variance):
        raise InputError(f"The target for {name!r} has no finite variance, so no formula is best. Use lighter tails.")
    return distribution
