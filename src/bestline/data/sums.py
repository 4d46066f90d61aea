"""Rows that add up others, found by their numbers whatever their label, in a file or a frame."""

import numpy as np
import pandas as pd

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.data.summaries import has_summary_label, rows_were, stands_out, summary_rows

# The digits that must agree to rule out chance, and the fewer that do for a row that also stands out.
_DIGITS, _DIGITS_IF_OUTSTANDING = 6, 2.5
# A sum stands out if it is this many times its largest part. The top of a doubling series is at most twice the next.
_OUTSTANDING = 2.5
# No measurement is this many times the next largest, and also within this share of the sum of all others.
_TOWERING, _NEAR = 8, 0.02
_MOST_SECTIONS, _MOST_DECIMALS = 300, 8


def sum_rows(frame: pd.DataFrame, numbers: pd.DataFrame) -> tuple[np.ndarray, list[Alert]]:
    """Which rows of a table are summaries of others, and warnings that name them. `numbers` has its used columns."""
    is_summary = np.zeros(len(frame), bool)
    warnings = []
    # A file's labels were read with its layout.
    if not frame.attrs.get("is_file") and has_summary_label(frame):
        cells = frame.astype("str").fillna("").set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
        cells[cells.shape[1]] = "" if pd.api.types.is_numeric_dtype(frame.index) else frame.index.astype("str")
        certain, doubtful = summary_rows(cells)
        is_summary[certain] = True
        is_summary[_unlabelled(numbers.to_numpy(float), is_summary)] = True
        doubtful = [row for row in doubtful if not is_summary[row]]
        if stands_out(cells[~is_summary], doubtful):
            raise InputError(
                f"Row {frame.index[doubtful[0]]} is labelled as a total or summary and lies beyond all the others, "
                "but is not their sum. Remove it if it is no measurement, and else give it another label."
            )
    else:
        is_summary[_unlabelled(numbers.to_numpy(float), is_summary)] = True
    if is_summary.any():
        message = f"{rows_were(list(frame.index[is_summary]))} skipped as totals or summaries of the other rows."
        warnings.append(Alert("rows-skipped", message))
    return is_summary, warnings


def _unlabelled(values: np.ndarray, is_known: np.ndarray) -> list[int]:
    """The positions of subtotals, which each close a stretch of rows, and of a total anywhere."""
    places = np.flatnonzero(~is_known)
    values = np.nan_to_num(values[places])
    if not values.size:
        return []
    units = np.array([_last_place(column) for column in values.T])
    is_sum = np.zeros(len(values), bool)
    start = 0
    for _ in range(_MOST_SECTIONS):
        section = values[start:]
        before = np.cumsum(section, axis=0) - section
        largest = np.maximum.accumulate(np.abs(section), axis=0)
        is_subtotal = _is_sum(section[1:], before[1:], largest[:-1], units, np.arange(1, len(section))[:, None])
        if not is_subtotal.any():
            break
        start += int(is_subtotal.argmax()) + 2
        is_sum[start - 1] = True
    rest = values[~is_sum]
    if len(rest) > 2:
        second, first = np.sort(np.abs(rest), axis=0)[-2:]
        largest = np.where(np.abs(rest) == first, second, first)
        is_sum[~is_sum] = _is_sum(rest, rest.sum(axis=0) - rest, largest, units, np.array(len(rest) - 1))
    return list(places[is_sum])


def _last_place(values: np.ndarray) -> float:
    """The unit that the column was rounded to, if it was."""
    some = values[:1000]
    rounded = (places for places in range(_MOST_DECIMALS) if np.allclose(some, some.round(places), 1e-12, 0))
    return 10.0 ** -next(rounded, np.inf)


def _is_sum(
    values: np.ndarray, sums: np.ndarray, largest: np.ndarray, units: np.ndarray, parts: np.ndarray
) -> np.ndarray:
    """By row: whether it has these `sums` of so many `parts`, to more digits than chance would give."""
    # The parts may have been added before they were rounded.
    slack = units * np.sqrt(parts) * (units < 1) + 1e-11 * np.abs(sums) + 1e-150
    is_outstanding = np.abs(values) > _OUTSTANDING * largest
    agrees = (np.abs(values - sums) <= slack) & (parts > 1) & (values != 0)
    digits = np.log10(1 + np.abs(values) / np.maximum(slack, units / 2)) * agrees
    # A sum of many may have been rounded further, or be a little out of date.
    is_near = (np.abs(values) > _TOWERING * largest) & (np.abs(values - sums) <= _NEAR * np.abs(sums)) & (parts > 1)
    # Exact multiples of one doubling series would else agree in every column.
    is_doubling = np.isclose(np.abs(values), 2 * largest, 1e-3, 0) | np.isclose(np.abs(values), largest, 1e-3, 0)
    is_exact = (digits * ~is_doubling).sum(axis=1) > _DIGITS + np.log10(max(len(values), 1))
    is_whole = (agrees | (values == 0)).all(axis=1)
    return (
        is_near.any(axis=1)
        | ((digits * is_outstanding).sum(axis=1) > _DIGITS_IF_OUTSTANDING)
        | (is_exact & is_whole & (parts > 3).ravel())
    )
