"""Which rows share a group, for one grouping or for crossed and nested ones."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.basics.names import find_column, matching_columns
from bestline.data.columns import labels_in
from bestline.data.numbers import GAPS
from bestline.data.observations import Observations
from bestline.data.spellings import look_alikes, respelling_note, usual_spelling

# The code of a row that names no group. Those of new groups are lower still.
UNNAMED = -1
_FEWEST_GROUPS = 5
# Of groups spelt alike, as thousands of generated codes may be.
_MOST_LISTED = 10
# An input with less of its variance within groups than this is a property of the group.
_LEAST_WITHIN = 0.01


def grouped(
    plain: Observations, groupings: list[tuple[str, ...]], cells: dict[str, np.ndarray], remedy: str = ""
) -> Observations:
    """With these groupings beside any that it has. `cells` has each row's label in each column.

    The grouping with the most groups comes first.
    """
    known = zip(plain.groupings.items(), (plain.group_labels, *plain.other_group_labels))
    by_name = {name: (codes, labels) for (name, codes), labels in known}
    remarks = list(plain.remarks)
    warnings = list(plain.warnings)
    cells = dict(cells)
    for column, labels in cells.items():
        respelt, doubtful = look_alikes(Counter(labels))
        if respelt:
            cells[column] = np.array([respelt.get(label, label) for label in labels], object)
            remarks.append(respelling_note(column, respelt))
        for alike in doubtful[:_MOST_LISTED]:
            message = f"Column {column!r} has look-alike labels, {alike}, which count as different groups."
            warnings.append(Alert("look-alike-categories", f"{message} Spell them one way, if they are one."))
    for columns in groupings:
        codes, distinct = pd.MultiIndex.from_arrays([cells[column] for column in columns]).factorize(sort=True)
        name = "/".join(columns)
        by_name[name] = codes, tuple(map("/".join, distinct))
        own = tuple(np.unique(cells[columns[-1]]))
        # The other groupings may still be needed.
        way_out = remedy or (f"leave {columns[-1]!r} out of groups" if len(groupings) > 1 else "leave groups out")
        warnings += _vetted(name, len(distinct), len(plain), way_out)
        remarks += [
            f"In {columns[-1]}, {label!r} is taken as one group's name. Empty those cells if it means unknown."
            for label in own
            if label.lower() in GAPS
        ]
        if np.ptp(plain.y) and pd.Series(plain.y).groupby(codes).nunique().max() == 1:
            raise InputError(
                f"{plain.response} is constant within each group of {name!r}, so each group was measured "
                f"once. Give one row for each, {'or' if remedy else 'and'} {way_out}."
            )
    for first, second in combinations(by_name, 2):
        if is_nested(by_name[first][0], by_name[second][0]) and is_nested(by_name[second][0], by_name[first][0]):
            raise InputError(f"{first!r} and {second!r} put the rows in the same groups. Give only one of them.")
    first, *others = names = sorted(by_name, key=lambda name: (-len(by_name[name][1]), name))
    by_row = plain.by_row | {"group": by_name[first][0].astype(float)}
    if others:
        by_row["other_groups"] = np.column_stack([by_name[name][0] for name in others]).astype(float)
    plain = replace(plain, remarks=tuple(remarks), warnings=tuple(warnings))
    plain = replace(plain, other_group_labels=tuple(by_name[name][1] for name in others))
    return replace(plain, by_row=by_row, group_labels=by_name[first][1], grouping_names=tuple(names))


def regrouped(some: Observations) -> Observations:
    """Rows taken from a table, with the groups that are left numbered from 0 again."""
    if not some.groupings:
        return some
    codes, labels = [], []
    for whole, names in zip(some.groupings.values(), (some.group_labels, *some.other_group_labels)):
        present, renumbered = np.unique(whole, return_inverse=True)
        codes.append(renumbered.astype(float))
        labels.append(tuple(names[k] for k in present))
    by_row = some.by_row | {"group": codes[0]}
    if codes[1:]:
        by_row["other_groups"] = np.column_stack(codes[1:])
    return replace(some, by_row=by_row, group_labels=labels[0], other_group_labels=tuple(labels[1:]))


def ungrouped(some: Observations) -> Observations:
    by_row = {name: values for name, values in some.by_row.items() if name not in {"group", "other_groups"}}
    return replace(some, by_row=by_row, structure=replace(some.structure, groups=None))


def labels_of(data: Observations, grouping: str) -> tuple[str, ...]:
    return (data.group_labels, *data.other_group_labels)[data.grouping_names.index(grouping)]


def grouping_named(data: Observations, name: object) -> str | None:
    """The grouping that `name` means, unless it means an input. A nested one also goes by its own column."""
    if not isinstance(name, str) or matching_columns(name, data.names):
        return None
    return next((each for each in data.groupings if matching_columns(name, [each, each.rpartition("/")[2]])), None)


def groups_in(data: Observations, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """By grouping, the code of the group that each row of another table names. A group brings any around it."""
    named = {}
    for name in data.groupings:
        columns = [name] if matching_columns(name, frame.columns) else name.split("/")
        if not matching_columns(columns[-1], frame.columns):
            continue
        if not all(matching_columns(column, frame.columns) for column in columns):
            raise InputError(f"A group of {name} is named by all of {', '.join(columns)}. Give each of those columns.")
        first, *others = (labels_in(frame[find_column(column, frame.columns)])[0] for column in columns)
        positions, distinct = pd.factorize(first.str.cat(others, "/") if others else first)
        labels = labels_of(data, name)
        known = {label: k for k, label in enumerate(labels)}
        spelt = (label if label in known else usual_spelling(label, labels) for label in distinct)
        named[name] = np.array([*(known.get(label, UNNAMED - 1 - k) for k, label in enumerate(spelt)), UNNAMED])[
            positions
        ]
    for inner, outer in combinations(data.groupings, 2):
        if inner in named and outer not in named and is_nested(data.groupings[inner], data.groupings[outer]):
            around = np.zeros(len(labels_of(data, inner)), int)
            around[data.groupings[inner]] = data.groupings[outer]
            named[outer] = np.where(named[inner] >= 0, around[named[inner].clip(0)], named[inner])
    return named


def one_group(data: Observations, frame: pd.DataFrame) -> dict[str, int]:
    """For each grouping in which all of these rows name one group, its code."""
    named = groups_in(data, frame).items()
    return {name: int(codes[0]) for name, codes in named if not np.ptp(codes) and codes[0] != UNNAMED}


def group_among(data: Observations, values: Mapping[str, Any]) -> tuple[dict[str, int], dict[str, Any]]:
    """From values by column: the group that they name, and the other values."""
    named = {name: value for name, value in values.items() if grouping_named(data, name)}
    if not all(map(pd.api.types.is_scalar, named.values())):
        raise InputError(f"Give one label for {', '.join(named)}. For each group's own answer, give it as by=.")
    group = one_group(data, pd.DataFrame(named, [0], dtype=object)) if named else {}
    return group, {name: value for name, value in values.items() if name not in named}


def rows_of(data: Observations, group: Mapping[str, int]) -> np.ndarray:
    """Whether each row is in that group. For a new group, all stand in."""
    is_own = np.ones(len(data), bool)
    for name, code in group.items():
        is_own &= (data.groupings[name] == code) | (code < 0)
    return is_own if is_own.any() else ~is_own


def describe_group(data: Observations, group: Mapping[str, int]) -> str:
    """By its innermost labels."""
    each = [(name, code) for name, code in group.items() if not any(other.startswith(f"{name}/") for other in group)]
    return " and ".join(f"{name} = {labels_of(data, name)[k]}" if k >= 0 else f"a new {name}" for name, k in each)


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    return bool(pd.Series(outer).groupby(inner).nunique().max() == 1)


def outermost(data: Observations) -> list[np.ndarray]:
    """The groupings that lie within no other: those by which robust errors must cluster."""
    every = list(data.groupings.values())
    return [own for k, own in enumerate(every) if not any(is_nested(own, other) for other in every[k + 1 :])]


def two_level_columns(data: Observations) -> dict[str, np.ndarray]:
    """By grouping, the columns of `x` that vary both within its groups and between them, and so have two slopes."""
    shares = {name: _means(data.x, codes).var(axis=0) / data.x.var(axis=0) for name, codes in data.groupings.items()}
    return {name: np.flatnonzero((share > 1e-9) & (share < 1 - _LEAST_WITHIN)) for name, share in shares.items()}


def group_means(data: Observations, lines: np.ndarray) -> np.ndarray:
    """Mundlak's terms: each group's mean of those columns' `lines`, in sds, beyond what the groups' own inputs say."""
    terms = [np.zeros((len(data), 0))]
    for name, columns in two_level_columns(data).items():
        codes = data.groupings[name]
        means = _means(lines[:, columns], codes)
        is_of_group = _means(data.x, codes).var(axis=0) >= (1 - _LEAST_WITHIN) * data.x.var(axis=0)
        own = np.column_stack([np.ones(len(data)), _means(lines[:, is_of_group], codes)])
        terms.append((means - own @ np.linalg.lstsq(own, means)[0]) / means.std(axis=0).clip(1e-9))
    return np.hstack(terms)


def _means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).groupby(codes).transform("mean").to_numpy(float)


def _vetted(name: str, count: int, rows: int, remedy: str) -> list[Alert]:
    if count < 2:
        raise InputError(f"All rows are in one group of {name!r}, so groups cannot be compared: {remedy}.")
    if count == rows:
        raise InputError(f"No two rows share a group of {name!r}, so it says nothing of what they share: {remedy}.")
    message = (
        f"There are only {count} groups of {name}, so how much groups differ rests largely on the prior. "
        "To speak of these groups alone, make it a categorical input instead."
    )
    return [Alert("few-groups", message)] if count < _FEWEST_GROUPS else []
