"""Which responses are only limits. A row's side is −1 if the real value is below it, 1 if above, and else 0."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.basics.names import find_column
from bestline.data.columns import CENSORING_MARK, labels_in, read_column
from bestline.data.numbers import GAPS, refuse
from bestline.data.observations import Observations

_WORDS = {
    -1.0: ("left", "<", "<=", "≤", "-1"),
    0.0: ("none", "false", "no", "n", "f", "=", "0"),
    1.0: ("right", ">", ">=", "≥", "true", "yes", "y", "t", "1"),
}
_SIDES = {word: side for side, words in _WORDS.items() for word in words}
# Other ways to write a censored value, with its limit or without.
_WITHOUT_LIMIT = r"(?i)[<>≤≥]=? ?(?:[a-z].*)?|(?:n\.?d\.?|b[dq]l|bl[oq]q?|[lu]?lo[dq])(?: ?\(.*)?|=[<>].*|[\d.,]+ ?\+"
_NON_DETECT = r"(?i)detect|below|(?<![a-z])(?:nd|l?lo[dq]|b[dq]l|blq)(?![a-z])"
_EVENT = r"(?i)event|status|dea[dt]|died|fail|observed"
_NUMBER = r"[-+]?[.,]?\d[\d.,]*?(?:[eE][-+]?\d+)?"
# As in 2 to 5, 2-5 or [2, 5].
_BETWEEN = rf"^[\[(]?({_NUMBER})(?: to | ?(?:\.\.|[-–;]) ?|, )({_NUMBER})[])]?$"
# So many rows are seldom the lowest of all by chance.
_TELLING = 3


def without_marks(frame: pd.DataFrame, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """The table with cells such as <0.5 in this column as plain numbers, and each row's side."""
    header = find_column(name, frame.columns)
    cells = frame[header]
    if pd.api.types.is_numeric_dtype(cells):
        return frame, np.zeros(len(frame))
    text = cells.astype("str").str.normalize("NFKC").str.strip()
    if text.str.contains(r"\d").any() and text.nunique() > 2:
        reason = "where a censored value needs its limit. Write the limit itself, as in <0.5 or >300"
        refuse(name, text, text.str.fullmatch(_WITHOUT_LIMIT), reason)
    # Two labels, such as <50K and >=50K, are a yes and a no.
    if not (is_marked := text.str.match(CENSORING_MARK)).any() or text.nunique() <= 2:
        return frame, np.zeros(len(frame))
    sides = np.where(is_marked, np.where(text.str.match("[<≤]"), -1.0, 1.0), 0.0)
    return frame.assign(**{header: text.str.replace(CENSORING_MARK, "", regex=True)}), sides


def at_ends(frame: pd.DataFrame, name: str) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """If this column has cells such as 2 to 5: the table with their lower ends, and with their upper ones."""
    header = find_column(name, frame.columns)
    if pd.api.types.is_numeric_dtype(frame[header]):
        return None
    text = frame[header].astype("str").str.normalize("NFKC").str.strip()
    ends = text.str.extract(_BETWEEN)
    if ends[0].isna().all() or text.nunique() <= 2:
        return None
    lower, upper = (frame.assign(**{header: ends[k].fillna(text)}) for k in range(2))
    low, high = (read_column(each, name)[1] for each in (lower, upper))
    refuse(name, text, low > high, "where an interval needs its lower limit first, as in 2 to 5")
    return lower, upper


def sides_in(frame: pd.DataFrame, name: str) -> pd.Series:
    """From a column that says them. An empty cell is uncensored if no cell says so otherwise, and else missing."""
    words = labels_in(frame[find_column(name, frame.columns)])[0].str.lower()
    words = words.mask(words.isin(GAPS))
    sides = (words).map(_SIDES).astype(float)
    meanings = 'true or "right" where the real value is larger, "left" where it is smaller, and else false'
    refuse(name, words, sides.isna() & words.notna(), f"where censored needs {meanings}")
    return sides if (sides == 0).any() else sides.fillna(0.0)


def vetted(plain: Observations, column: Any, sides: np.ndarray, between: int) -> tuple[str, list[Alert]]:
    """A note on these censored rows, and on so many `between` two limits; and any warnings."""
    response = plain.response
    if np.sum(sides == 0) < 2:
        raise InputError(f"Nearly every value of {response!r} is censored, so the rows cannot show how large it is.")
    counts = {
        "left-censored (the real value is smaller)": np.sum(sides < 0),
        "right-censored (the real value is larger)": np.sum(sides > 0),
        "between two limits": between,
    }
    said = " and ".join(f"{n:,} {'is' if n == 1 else 'are'} {words}" for words, n in counts.items() if n)
    note = f"Of the {len(sides):,} rows, {said}. f is the mean that {response} would have without censoring."
    if isinstance(column, str):
        _require_plain_meaning(plain.table, column, plain.y, sides)
    return note, _censored_categories(plain, sides)


def _require_plain_meaning(frame: pd.DataFrame, column: str, y: np.ndarray, sides: np.ndarray) -> None:
    """Other tools take a true value to mean a non-detect, or an event that was seen. The word "right" settles it."""
    right = y[sides == 1]
    words = labels_in(frame[find_column(column, frame.columns)])[0].str.lower()
    if not len(right) or words.isin(_WORDS[1.0][:4] + _WORDS[-1.0]).any():
        return
    is_lowest = len(right) >= _TELLING and right.max() <= y[sides == 0].min()
    if is_lowest or re.search(_NON_DETECT, column):
        doubt = 'If it marks values below a detection limit, write "left" in those rows.'
    elif re.search(_EVENT, column) and not re.search(r"(?i)cens|(?<![a-z])(?:no[nt]?|un)", column):
        doubt = 'If it marks the rows whose event was seen, as its name suggests, write "right" in the other rows.'
    else:
        return
    raise InputError(
        f"A true value in {column!r} would mean that the real value is above the one shown, which seems not to "
        f'be meant. {doubt} If it is meant, write "right" in place of true.'
    )


def _censored_categories(plain: Observations, sides: np.ndarray) -> list[Alert]:
    alerts = []
    for column in (column for column in plain.inputs if column.levels or plain.rows[column.name].nunique() == 2):
        means = pd.Series(sides).groupby(plain.rows[column.name].to_numpy()).mean()
        for level in means.index[means.abs() == 1]:
            message = (
                f"Every row with {column.name} = {level} is censored, so the rows bound f there on one side only. "
                "Its debiased interval is then far too wide, and with debias=False its far end rests on the prior."
            )
            alerts.append(Alert("mostly-censored", message))
    return alerts


def limits_of(y: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """(lower or upper, rows), infinite where there is none.

    A censored row shows its own limit. The one that another row stayed within is drawn, as Kaplan and Meier's
    estimate of the limits has it. So a limit that all rows share is found for all.
    """
    limits = np.empty((2, len(y)))
    rng = np.random.default_rng(0)
    for limit, side in zip(limits, (-1, 1)):
        values = side * y
        is_own = sides == side
        cuts, counts = np.unique(values[is_own], return_counts=True)
        further = len(y) - np.searchsorted(np.sort(values), cuts, "right")
        hazard = np.r_[0, np.cumsum(np.log1p(counts / further.clip(1e-30)))]
        passed = hazard[np.searchsorted(cuts, values, "right")] + rng.exponential(size=len(y))
        limit[:] = side * np.where(is_own, values, np.r_[cuts, np.inf][np.searchsorted(hazard[1:], passed)])
    return limits
