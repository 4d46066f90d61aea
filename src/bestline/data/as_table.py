"""From observations back to a table, which gives the same observations when it is read."""

from typing import Any

import numpy as np
import pandas as pd

from bestline.data.observations import Observations


def as_table(data: Observations) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for column in data.inputs:
        values = data.rows[column.name].to_numpy()
        if column.levels:
            columns[column.name] = pd.Categorical(values, column.levels)
        else:
            columns[column.name] = column.as_dates(values) if column.kind == "date" else values
    columns[data.response] = np.round(data.y * data.sizes) if "size" in data.by_row else data.y
    if data.half_widths.any():
        pairs = zip(data.y.tolist(), data.half_widths.tolist())
        columns[data.response] = [f"{y - half!r} to {y + half!r}" if half else repr(y) for y, half in pairs]
    # An input may be the time or the groups as well.
    for name, values in _describing(data).items():
        columns.setdefault(name, values)
    if data.errors is not None:
        columns[_unused("standard_error", columns)] = data.errors
    if censored := data.structure.censored:
        name = censored if isinstance(censored, str) else _unused("censored", columns)
        columns[name] = np.array(["left", "none", "right"])[data.sides.astype(int) + 1]
    return pd.DataFrame(columns, data.rows.index)


def _describing(data: Observations) -> dict[str, np.ndarray]:
    """The columns that the structure names."""
    structure = data.structure
    columns = {}
    if isinstance(structure.size, str):
        columns[structure.size] = data.sizes
    labels = {
        name: np.array(each, object)[codes]
        for (name, codes), each in zip(data.groupings.items(), (data.group_labels, *data.other_group_labels))
    }
    for name, cells in labels.items():
        outer, _, inner = name.rpartition("/")
        if outer in labels:  # A nested group's label begins with that of the group around it.
            columns[inner] = np.array([cell.removeprefix(f"{around}/") for cell, around in zip(cells, labels[outer])])
        else:
            columns[name] = cells
    if structure.time:
        columns[structure.time] = data.by_row["time"]
    for name, errors in structure.input_errors.items():
        if isinstance(errors, str):
            columns[errors] = data.by_row["input_errors"][:, data.layout.index((data.column(name), None))]
    return columns


def _unused(name: str, columns: dict[str, Any]) -> str:
    while name in columns:
        name += "_"
    return name
