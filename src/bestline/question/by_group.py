"""The same question for each group: its part of the target, or the whole target where that part is too little."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.errors import InputError
from bestline.basics.names import matching_columns
from bestline.data.groupings import groups_in, labels_of, rows_of
from bestline.data.observations import Observations
from bestline.data.tables import read_table
from bestline.question.over import read_weights
from bestline.question.target import POPULATION, TREATED, Target, merged


def parts_of(data: Observations, grouping: str, over: Any, weights: Any) -> Iterator[tuple[str, Any, Any]]:
    """For each group: its label, and the `over` and `weights` that ask about it alone."""
    if isinstance(over, str) and over.lower() in {POPULATION, TREATED}:
        raise InputError(f"Each group of {grouping} is no population. Leave out over, or by.")
    labels = labels_of(data, grouping)
    order = _as_people_sort(labels)
    is_by_input = isinstance(over, Mapping) and not any(map(pd.api.types.is_list_like, over.values()))
    if over is None or is_by_input:
        yield from ((labels[k], {**(over or {}), grouping: labels[k]}, weights) for k in order)
        return
    frame = read_table(over, data.names)
    shares = None if weights is None else read_weights(frame, weights)
    named = groups_in(data, frame).get(grouping)
    for k in order:
        is_own = np.ones(len(frame), bool) if named is None else named == k
        if is_own.any():
            own = frame[is_own].drop(columns=matching_columns(grouping, frame.columns))
            yield labels[k], own.assign(**{grouping: labels[k]}), None if shares is None else shares[is_own]


def _as_people_sort(labels: tuple[str, ...]) -> np.ndarray:
    """2 before 10, also within a label."""
    padded = pd.Series(labels).str.replace(r"\d+", lambda digits: digits[0].zfill(20), regex=True)
    return np.argsort(padded.to_numpy(), kind="stable")


def widened(data: Observations, whole: Target, own: Target) -> Target:
    """The `whole` target for the group of `own`, at that group's value of any input that is a property of groups."""
    rows = data.rows[rows_of(data, own.group)]
    codes = data.groupings[next(iter(own.group))]
    is_property = data.rows.groupby(codes).nunique().max() == 1
    held = {name: rows[name].iloc[0] for name in whole.rows if is_property[name] and own.rows[name].nunique() == 1}
    table, weights = merged(whole.rows.assign(**held), whole.weights)
    return replace(whole, rows=table, weights=weights, group=own.group)
