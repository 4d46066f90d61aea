"""Rows that are exact copies of others, which look like measurements without noise."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.data.observations import Observations

_FEWEST_DISTINCT = 8
# Rounded values may agree at a few repeated settings, or at many, but not at nearly all of several.
_SEVERAL, _NEARLY_ALL = 3, 0.9


def _copy_numbers(data: Observations) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many copies of it come before it, and how many there are in all."""
    columns = [data.x, data.y, *data.by_row.values(), *([] if data.errors is None else [data.errors])]
    rows = pd.DataFrame(np.column_stack(columns))
    copies = rows.groupby(list(rows.columns), sort=False)
    return copies.cumcount().to_numpy(), copies[0].transform("size").to_numpy()


def without_pasted_copies(data: Observations) -> Observations:
    """If the whole table is there several times over, once.

    That is right also if each row was read again and rounded to the same value, since the copies share that rounding.
    """
    is_declared = data.structure.frequencies or data.half_widths.any()
    if is_declared or data.kept is None or not data.family.has_units or pd.Series(data.y).value_counts().min() == 1:
        return data
    before, counts = _copy_numbers(data)
    times = int(np.gcd.reduce(counts))
    if times == 1 or np.sum(before == 0) < _FEWEST_DISTINCT:
        return data
    is_kept = before < counts // times
    kept = data.kept.copy()
    kept[data.kept] = is_kept
    message = (
        f"Every row is in the table {times} times, and copies are no new measurements, so {is_kept.sum():,} of the "
        f"{len(data):,} rows were fitted. To fit them all, give independent=True."
    )
    once = data.take(np.flatnonzero(is_kept))
    return replace(once, kept=kept, table=data.table, warnings=(*data.warnings, Alert("copied-rows", message)))


def require_real_frequencies(data: Observations) -> None:
    """A column of weights, or of the readings behind each mean, would make the noise seem to be zero."""
    if data.family.size_argument or data.errors is not None:
        return
    is_exact = ~data.is_censored
    settings = pd.DataFrame(np.column_stack([data.x, *data.by_row.values()])[is_exact])
    values = pd.Series(data.y[is_exact]).groupby([settings[column] for column in settings]).agg(["size", "nunique"])
    repeated = values[values["size"] > 1]
    agreeing = repeated["size"][repeated["nunique"] == 1]
    matters = agreeing.sum() > (1 - _NEARLY_ALL) * len(data)
    if matters and len(agreeing) >= max(_SEVERAL, _NEARLY_ALL * len(repeated)):
        raise InputError(
            f"By {data.structure.frequencies!r}, the repeats of {len(agreeing):,} of {len(repeated):,} settings have "
            f"exactly the same {data.response}, as if there were no noise. If each row is a mean, give its "
            "standard_errors= instead. For survey weights, give weights= and over='population'."
        )
