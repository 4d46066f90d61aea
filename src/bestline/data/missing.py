"""Values that stand for "missing": those that the user names, and those that look like such codes."""

import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.data.names import find_column
from bestline.data.spread import is_far_out

_NINES = r"-?9{2,}(?:\.9+)?"
# Any other value is suspect if it is repeated, and lies this many ranges from at least this many distinct values.
_FAR, _FEWEST_OTHERS = 3, 8
_MOST_CODES = 3


def _as_numbers(text: pd.Series) -> pd.Series:
    # Three digits after a comma may be thousands, so such a cell matches only as it is spelt.
    text = text.str.replace("−", "-").str.replace(r",(\d{1,2}|\d{4,})$", r".\1", regex=True)
    return text.where(pd.to_numeric(text, errors="coerce").notna()).astype(float)


def without_codes(frame: pd.DataFrame, na_values: Any) -> pd.DataFrame:
    """The table with those values emptied. As in pandas: one, a list, or either by column; -999 matches -999.0."""
    is_by_column = isinstance(na_values, Mapping)
    named = {find_column(str(name), frame.columns): v for name, v in na_values.items()} if is_by_column else {}
    frame = frame.copy(deep=False)
    for position, (header, cells) in enumerate(list(frame.items())):
        given = named.get(header, []) if is_by_column else na_values
        listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if not all(isinstance(value, str | Real) and not isinstance(value, bool) for value in listed):
            raise InputError(f"na_values must be numbers or texts, as in [-999, 'ND'], not {given!r:.60}.")
        codes = pd.Series([str(value).strip() for value in listed], dtype="str")
        text = cells.astype("str").str.strip()
        if (is_code := text.isin(codes) | _as_numbers(text).isin(_as_numbers(codes).dropna())).any():
            frame.isetitem(position, (cells.astype(object) if cells.dtype == bool else cells).mask(is_code))
    return frame


def suspected_codes(name: str, values: pd.Series) -> list[Alert]:
    """A warning for values far from all the others that are repeated, or written in nines."""
    distinct, counts = np.unique(values.dropna().to_numpy(float), return_counts=True)
    ends = {*distinct[:_MOST_CODES], *distinct[-_MOST_CODES:]}
    nines = [value for value in ends if re.fullmatch(_NINES, f"{value:.7g}")]
    rest = distinct[~np.isin(distinct, nines)]
    codes = {v for v in nines if len(rest) > 1 and (v < 0 <= rest[0] or max(v - rest[-1], rest[0] - v) > np.ptp(rest))}
    counts, distinct = (array[~np.isin(distinct, list(codes))] for array in (counts, distinct))
    for size in range(1, min(_MOST_CODES, len(distinct) - _FEWEST_OTHERS) + 1):
        for end in (slice(size), slice(-size, None)):
            others, is_repeated = np.delete(distinct, end), counts[end].min() > 1
            if is_repeated and all(is_far_out(value, others, _FAR) for value in distinct[end]):
                codes |= set(distinct[end])
    if not codes:
        return []
    is_code, shown = values.isin(codes), [f"{code:.15g}" for code in sorted(codes)]
    message = (
        f"Column {name!r} has {' or '.join(shown)} in {is_code.sum():,} of its rows (the first is row "
        f"{is_code.idxmax()}), and all other values are from {values[~is_code].min():.6g} to "
        f"{values[~is_code].max():.6g}. It was fitted as a measurement. If it means missing, give "
        f"na_values=[{', '.join(shown)}], or --na-values {' '.join(shown)}."
    )
    return [Alert("missing-value-code", message)]
