"""Which rows share a group, for one grouping or for crossed and nested ones."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.data.columns import Column
from bestline.data.numbers import GAPS
from bestline.data.observations import Observations

_FEWEST_GROUPS = 5
# Of groups spelt alike, as thousands of generated codes may be.
_MOST_LISTED = 10


def grouped(plain: Observations, groupings: list[tuple[str, ...]], cells: dict[str, np.ndarray]) -> Observations:
    """`cells` has each row's label in each column. The grouping with the most groups comes first."""
    found, remarks, warnings = {}, list(plain.remarks), list(plain.warnings)
    for columns in groupings:
        codes, distinct = pd.MultiIndex.from_arrays([cells[column] for column in columns]).factorize(sort=True)
        found[name := "/".join(columns)] = codes, tuple(map("/".join, distinct))
        own = tuple(np.unique(cells[columns[-1]]))
        # The other groupings may still be needed.
        remedy = f"leave {columns[-1]!r} out of groups" if len(groupings) > 1 else "leave groups out"
        warnings += _vetted(name, len(distinct), len(plain), remedy)
        warnings += Column(columns[-1], "category", own).warnings[:_MOST_LISTED]
        remarks += [
            f"In {columns[-1]}, {label!r} is taken as one group's name. Empty those cells if it means unknown."
            for label in own
            if label.lower() in GAPS
        ]
        if np.ptp(plain.y) and pd.Series(plain.y).groupby(codes).nunique().max() == 1:
            raise InputError(
                f"{plain.response} is constant within each group of {name!r}, so each group was measured "
                f"once. Give one row for each, and {remedy}."
            )
    for first, second in combinations(found, 2):
        if is_nested(found[first][0], found[second][0]) and is_nested(found[second][0], found[first][0]):
            raise InputError(f"{first!r} and {second!r} put the rows in the same groups. Give only one of them.")
    first, *others = names = sorted(found, key=lambda name: (-len(found[name][1]), name))
    by_row = plain.by_row | {"group": found[first][0].astype(float)}
    if others:
        by_row["other_groups"] = np.column_stack([found[name][0] for name in others]).astype(float)
    plain = replace(plain, remarks=tuple(remarks), warnings=tuple(warnings))
    return replace(plain, by_row=by_row, group_labels=found[first][1], grouping_names=tuple(names))


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    return bool(pd.Series(outer).groupby(inner).nunique().max() == 1)


def outermost(seen: Observations) -> list[np.ndarray]:
    """The groupings that lie within no other: those by which robust errors must cluster."""
    every = list(seen.groupings.values())
    return [own for k, own in enumerate(every) if not any(is_nested(own, other) for other in every[k + 1 :])]


def _vetted(name: str, count: int, rows: int, remedy: str) -> list[Alert]:
    if count < 2:
        raise InputError(f"All rows are in one group of {name!r}, so groups cannot be compared: {remedy}.")
    if count == rows:
        raise InputError(f"No two rows share a group of {name!r}, so it says nothing of what they share: {remedy}.")
    message = (
        f"There are only {count} groups of {name}, so how much groups differ rests largely on the prior. "
        "To speak of these groups alone, make it a categorical input instead."
    )
    return [Alert("few-groups", message)] * (count < _FEWEST_GROUPS)
