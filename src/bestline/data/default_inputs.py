"""The inputs when the user names none: the other columns, but for those that only say which row or subject it is."""

import numpy as np
import pandas as pd

from bestline.basics import limits
from bestline.basics.batches import some_rows
from bestline.basics.errors import InputError
from bestline.basics.names import plain
from bestline.data import roles
from bestline.data.columns import labels_in
from bestline.data.missing import changes_the_line

# Labels of units are left to be groups from this many on; from the second, even where f could tell them apart.
_FEWEST_UNITS, _MANY_UNITS = 5, 10
# Many labels are categories only if each has about so many rows.
_ROWS_PER_LABEL = 10
_MOST_ROWS = 20_000


def default_inputs(
    frame: pd.DataFrame, others: list[str], y: pd.Series, named: set[str], fallback: list[str]
) -> tuple[list[str], list[str]]:
    """Those of the `others` that are inputs, and a note on each that is not. Any that the user has `named` is one.

    If none would be left, the inputs are the `fallback`, or else all of them.
    """
    if len(others) > 2 * limits.INPUTS or len(set(others)) < len(others):
        return others, []
    reasons = {name: "" if name in named else _reason_to_leave_out(frame, name, others, y) for name in others}
    if all(reasons.values()) and not fallback:
        return others, []
    notes = [
        f"{name} is no input, since it {reason}. To make it one, name the inputs."
        for name, reason in reasons.items()
        if reason
    ]
    return [name for name in others if not reasons[name]] or fallback, notes


def _reason_to_leave_out(frame: pd.DataFrame, name: str, others: list[str], y: pd.Series) -> str:
    if pd.api.types.is_datetime64_any_dtype(frame[name]):
        return "is mostly empty" if frame[name].isna().mean() > 0.5 else ""
    is_numeric = pd.api.types.is_numeric_dtype(frame[name])
    cells, is_number = (frame[name].astype(float), True) if is_numeric else labels_in(frame[name])
    if cells.isna().mean() > 0.5:
        return "is mostly empty"
    numbers = cells.astype(float) if is_number else None
    if numbers is not None and (numbers % 1).any():
        return ""
    codes, labels = pd.factorize(cells)
    # Dates, times and amounts are written with digits first.
    is_words = not is_number and labels.str.match(r"[^\W\d]|#").all() and not labels.str.contains(r"[ -]\d{4}").all()
    if len(labels) == cells.count() >= _FEWEST_UNITS:
        if numbers is not None:
            return "only numbers the rows" if roles.numbers_rows(name, numbers, y.to_numpy()) else ""
        return "names each row" if is_words or roles.names_units(name) else ""
    if is_words and limits.INDICATORS < len(labels) <= min(len(cells) // 2, limits.LEVELS) and len(others) > 1:
        return ""  # It will be fitted as groups.
    if is_words and len(labels) > np.clip(len(cells) / _ROWS_PER_LABEL, limits.CATEGORIES, limits.INDICATORS):
        return f"has {len(labels):,} labels"
    is_unit = roles.names_units(name) and not roles.names_time(name)
    if len(labels) < _FEWEST_UNITS or not (is_words or is_unit):
        return ""
    # With one value of another input in each, f could not tell that input's effect from theirs.
    hides_an_input = any(_is_set_by(frame[other], codes) for other in others if other != name)
    is_code = is_number and not isinstance(frame[name].dtype, pd.CategoricalDtype) and plain(name) != "group"
    return "names groups of rows" if hides_an_input or (is_unit and (is_code or len(labels) >= _MANY_UNITS)) else ""


def _is_set_by(cells: pd.Series, codes: np.ndarray) -> bool:
    """Whether it has one value in each group, and is more than another name for the groups."""
    text = cells.astype("str")
    is_more = text.nunique() <= codes.max() or pd.to_numeric(text, errors="coerce").notna().any()
    return text.nunique() > 1 and is_more and roles.is_constant_within(text, codes)


def require_harmless_blanks(cells: pd.DataFrame, response: str, inputs: list[str]) -> None:
    """Rows may be left out for an input that nobody named only if a line in the other inputs does not notice."""
    cells = cells.loc[cells[response].notna(), [response, *inputs]]
    cells = cells.iloc[some_rows(len(cells), _MOST_ROWS)]
    for name in (name for name in inputs if len(inputs) > 1 and cells[name].isna().any()):
        others = cells.drop(columns=name).dropna()
        is_blank = cells[name].isna().to_numpy()[cells.drop(columns=name).notna().all(axis=1)]
        x = pd.get_dummies(others.drop(columns=response), dtype=float).to_numpy(float)
        if changes_the_line(x, others[response].to_numpy(float), is_blank):
            listed = [other for other in inputs if other != name]
            raise InputError(
                f"Column {name!r} is empty in some rows, and those differ from the rest in {response}, so leaving them "
                f"out would change the answer. Name the inputs: inputs={listed} keeps those rows, and a list with "
                f"{name!r} in it leaves them out."
            )
