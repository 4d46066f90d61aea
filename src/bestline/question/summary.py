"""The tables in which estimates and predictions are reported."""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.data.observations import Observations

# By method, the columns of its table that are numbers, and the others that are shown.
_COLUMNS = {
    "derive": (["median", "lower", "upper", "undefined"], []),
    "invert": (["reading"], ["estimate", "lower", "upper", "warning"]),
    "optimum": ([], ["median", "lower", "upper", "warning"]),
    "variance_components": (["median", "lower", "upper"], []),
    "simplify": (["error", "lower", "upper"], ["formula", "chosen"]),
}


def require_table_of(method: str, table: Any, argument: str) -> None:
    numbers, others = _COLUMNS[method]
    is_right = isinstance(table, pd.DataFrame) and table.columns.is_unique and {*numbers, *others} <= {*table.columns}
    is_right = is_right and all(map(pd.api.types.is_numeric_dtype, table.dtypes[numbers]))
    if is_right and method == "invert":  # A copy through a file has lost the input's name and the warnings' codes.
        is_right = table.columns.name and all(
            hasattr(w, "code") or (isinstance(w, str) and not w) for w in table["warning"]
        )
    if is_right and method == "optimum":
        is_right = "draws" in table.attrs
    if not is_right:
        raise InputError(f"{argument} must be the table that {method}() gave, with all its columns as they were.")


class Footnoted(pd.DataFrame):
    """A table with a `warning` column, which prints each one's code there and its whole text below."""

    def _parts(self) -> tuple[pd.DataFrame, list[str]]:
        table = pd.DataFrame(self, copy=True)
        if "warning" not in table:
            return table, []
        warnings = [each for each in dict.fromkeys(table["warning"]) if isinstance(each, Alert)]
        table["warning"] = [getattr(each, "code", each) for each in table["warning"]]
        return table, [each.line for each in warnings]

    def __repr__(self) -> str:
        table, lines = self._parts()
        return "\n".join([repr(table), *lines])

    def _repr_html_(self) -> str:
        table, lines = self._parts()
        return table.to_html(max_rows=60) + "".join(f"<p>{escape(line)}</p>" for line in lines)


def summary_table(
    terms: Sequence[str], mean: np.ndarray, sd: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> pd.DataFrame:
    return pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper}, pd.Index(terms, name="term"))


def on_scale(predictions: pd.DataFrame, observations: Observations) -> pd.DataFrame:
    """Headed by the response, if that is a transformed one."""
    return predictions.rename_axis(columns=observations.response) if observations.is_transformed else predictions
