"""The inputs when the user names none: the other columns, but for those that only say which row or subject it is."""

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics import limits
from bestline.basics.batches import some_rows
from bestline.basics.errors import InputError
from bestline.data import roles
from bestline.data.columns import labels_in

# Labels of units are left to be groups from this many on; from the second, even where f could tell them apart.
_FEWEST_UNITS, _MANY_UNITS = 5, 10
_FEWEST_SORTED = 10
_BY_CHANCE, _MOST_ROWS = 0.01, 20_000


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
        if roles.names_rows(name) or is_words:
            return "names each row"
        if numbers is not None and _is_rank_of(numbers, y):
            return "numbers the rows in the order of the response"
        return ""
    if is_words and len(labels) > limits.CATEGORIES:
        return f"has {len(labels):,} labels"
    if len(labels) < _FEWEST_UNITS or not (roles.names_units(name) or roles.are_numbered(labels)):
        return ""
    is_code = is_numeric or (is_number and not isinstance(frame[name].dtype, pd.CategoricalDtype))
    is_many = len(labels) >= _MANY_UNITS and roles.names_units(name)
    # With one value of another input in each, f could not tell that input's effect from theirs.
    hides_an_input = any(
        roles.is_constant_within(frame[other].astype("str"), codes) for other in others if other != name
    )
    return "names groups of rows" if is_code or is_many or hides_an_input else ""


def _is_rank_of(numbers: pd.Series, y: pd.Series) -> bool:
    """Whether they count through sorted responses, whose steps are uneven, as those of a precise curve are not."""
    rows = pd.DataFrame({"number": numbers.to_numpy(), "y": y.to_numpy()}).dropna().sort_values("number")
    steps = np.diff(rows["y"])
    if len(rows) < _FEWEST_SORTED or np.median(np.diff(rows["number"])) != 1 or steps.min() < 0 < steps.max():
        return False
    smaller, larger = np.sort(np.abs([steps[1:], steps[:-1]]), axis=0)
    return bool(np.mean(3 * smaller <= larger) > 0.25)


def require_harmless_blanks(cells: pd.DataFrame, response: str, inputs: list[str]) -> None:
    """Rows may be left out for an input that nobody named only if a line in the other inputs does not notice."""
    cells = cells.loc[cells[response].notna(), [response, *inputs]]
    cells = cells.iloc[some_rows(len(cells), _MOST_ROWS)]
    for name in (name for name in inputs if len(inputs) > 1 and cells[name].isna().any()):
        others = cells.drop(columns=name).dropna()
        is_blank = cells[name].isna().to_numpy()[cells.drop(columns=name).notna().all(axis=1)]
        x = pd.get_dummies(others.drop(columns=response), dtype=float).to_numpy(float)
        if _changes_the_line(x, others[response].to_numpy(float), is_blank):
            listed = [other for other in inputs if other != name]
            raise InputError(
                f"Column {name!r} is empty in some rows, and those differ from the rest in {response}, so leaving them "
                f"out would change the answer. Name the inputs: inputs={listed} keeps those rows, and a list with "
                f"{name!r} in it leaves them out."
            )


def _changes_the_line(x: np.ndarray, y: np.ndarray, is_blank: np.ndarray) -> bool:
    """Whether the line of the complete rows is off that of all rows, by Hausman's test and by a standard error."""
    from scipy.linalg import orth, pinvh

    if np.sum(~is_blank) < 2 * (x.shape[1] + 1) or not is_blank.any():
        return False
    terms = orth(np.column_stack([np.ones(len(x)), (x - x.mean(axis=0)) / x.std(axis=0).clip(1e-300)]), 1e-9)
    residuals = y - terms @ (y @ terms)
    operator = np.zeros_like(terms.T)
    operator[:, ~is_blank] = np.linalg.pinv(terms[~is_blank])
    # The terms are orthonormal, so every coefficient of all the rows has the noise's own sd.
    shift, noise = operator @ residuals, residuals @ residuals / (len(y) - terms.shape[1])
    change = operator - terms.T
    precision, rank = pinvh(noise * change @ change.T, rtol=1e-9, return_rank=True)
    is_large = shift @ shift > noise > 1e-20 * np.var(y)
    return bool(is_large and shift @ precision @ shift > special.chdtri(rank, _BY_CHANCE))
