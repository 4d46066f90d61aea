"""Rows of totals, means and the like, which people leave under their data."""

import re

import numpy as np
import pandas as pd

from bestline.basics.errors import InputError

_TOTAL = r"\b(?:(?:sub-?)?totals?|totaal|totale|sums?|summe|suma|somme|gesamt)\b"
_SUMMARY = (
    rf"{_TOTAL}|^(?:mean|average|avg|median|s\.?d|std?\.? ?dev\w*|std|standard (?:deviation|error)|s\.?e\.?m?|"
    r"var|variance|min|minimum|max|maximum|count|n|all|overall|mittelwert|moyenne|media|promedio)[.:]?$"
)
_FOOT_ROWS = 12
# Fewer rows could add up to the next by chance.
_FEWEST_FOR_UNLABELLED = 5


def _numbers(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.apply(lambda column: pd.to_numeric(column.str.replace(",", "."), errors="coerce")).astype(float)


def _statistics(values: pd.DataFrame) -> pd.DataFrame:
    """The sums first."""
    found = values.agg(["sum", "mean", "median", "std", "var", "sem", "min", "max", "count"])
    return pd.concat([found, values.std(ddof=0).to_frame().T])


def _agrees(cells: pd.Series, statistics: pd.DataFrame) -> pd.Series:
    """For each number in a row, whether it is one of its column's statistics, to the digits shown."""
    values = _numbers(cells.to_frame().T.astype("str")).iloc[0].dropna()
    places = cells[values.index].astype("str").str.extract(r"[.,](\d*)")[0].str.len().fillna(0).astype(float)
    return ((statistics[values.index] - values).abs() <= 0.51 * 10.0**-places + 1e-9 * values.abs()).any()


def summary_rows(body: pd.DataFrame) -> list[int]:
    """Which rows they are. A label alone may be a category, so the numbers must agree with it."""
    if len(body) < 3:
        return []
    is_total = body.apply(lambda column: column.str.contains(_TOTAL, case=False)).any(axis=1)
    is_labelled = body.tail(_FOOT_ROWS).apply(lambda c: c.str.contains(_SUMMARY, case=False)).any(axis=1)[::-1]
    foot = list(is_labelled.index[is_labelled.cummin()])[::-1]
    candidates = sorted({*foot, *body.index[is_total][:1000]})
    # Most tables end in an ordinary row, which shows in a few columns as well as in all.
    values = _numbers(body if candidates else body.iloc[:, :8])
    data = values.drop(index=candidates)
    if not candidates:
        agrees = _agrees(body.iloc[-1, :8], data.iloc[:-1].sum().to_frame().T)[data.iloc[:-1].abs().sum() > 0].dropna()
        is_sum = len(body) > _FEWEST_FOR_UNLABELLED and agrees.sum() >= 2 and agrees.all()
        return [body.index[-1]] * bool(is_sum and np.any(data.iloc[-1].abs() > data.iloc[:-1].abs().max()))
    found, start, whole = [], 0, _statistics(data)
    for row in candidates if len(data) > 1 else ():
        group = data.loc[start:row].sum().to_frame().T
        if _agrees(body.loc[row], pd.concat([whole, group]) if row in foot else group).any():
            found.append(row)
        elif row in foot and is_total[row] and is_total.sum() == 1:
            label = next(cell for cell in body.loc[row] if re.search(_TOTAL, cell, re.IGNORECASE))
            raise InputError(
                f"Row {row} is labelled {label!r}, but its numbers are not the sums of the others. "
                "Delete it if it is not data, or else give it another label."
            )
        start = row
    # In a long table, a category called Total may match by chance here and there.
    return found if 2 * len(found) > len(candidates) else [row for row in found if row in foot and not is_total[row]]
