"""The observations in a saved fit: numbers in the group `table`, and names in the JSON description."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.alerts import Alert
from bestline.data.columns import Column
from bestline.data.observations import Observations
from bestline.data.structure import Structure

_BY_ROW = ("size", "group", "other_groups", "time", "input_errors", "censored", "half_width", "copies")


def variables(data: Observations) -> dict[str, tuple]:
    """Each with its dimensions. Users' names stay out, since netCDF forbids some characters in its own."""
    columns = {}
    for k, column in enumerate(data.inputs):
        values = data.rows[column.name]
        columns[f"input_{k}"] = pd.Categorical(values, column.levels).codes if column.levels else values.to_numpy()
    if data.errors is not None:
        columns["standard_error"] = data.errors
    if pd.api.types.is_integer_dtype(data.rows.index):
        columns["row_number"] = data.rows.index.to_numpy()
    return {
        name: (("row", "grouping" if name == "other_groups" else "column")[: values.ndim], values)
        for name, values in (columns | data.by_row).items()
    }


def description(data: Observations) -> dict[str, Any]:
    return {
        "response": data.response,
        "inputs": [asdict(column) for column in data.inputs],
        "warnings": [[warning.code, warning] for warning in data.warnings],
        "reading": {name: getattr(data, name) for name in ("remarks", "is_transformed", "unit", "success")},
        "structure": asdict(data.structure),
        "group_labels": data.group_labels,
        "other_group_labels": data.other_group_labels,
        "grouping_names": data.grouping_names,
    }


def restore(table: dict[str, np.ndarray], y: np.ndarray, described: dict[str, Any]) -> Observations:
    inputs = tuple(Column(**column | {"levels": tuple(column["levels"])}) for column in described["inputs"])
    columns = {}
    for k, column in enumerate(inputs):
        values = table[f"input_{k}"]
        columns[column.name] = np.array(column.levels)[values] if column.levels else values
    return Observations(
        described["response"],
        inputs,
        pd.DataFrame(columns, index=table.get("row_number")),
        y,
        errors=table.get("standard_error"),
        warnings=tuple(Alert(*pair) for pair in described["warnings"]),
        structure=Structure(**described["structure"]),
        by_row={name: table[name] for name in _BY_ROW if name in table},
        group_labels=tuple(described["group_labels"]),
        other_group_labels=tuple(map(tuple, described["other_group_labels"])),
        grouping_names=tuple(described["grouping_names"]),
        **described["reading"] | {"remarks": tuple(described["reading"]["remarks"])},
    )
