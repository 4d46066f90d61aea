"""What a column that nobody named is for, as far as its header and its labels tell."""

import re

import numpy as np
import pandas as pd

from bestline.basics.names import plain

_IDS = {"id", "ids", "uid", "uuid", "rowid", "rowname", "rownames", "unnamed", "seqn"}
# These may also end the name of a measurement, as in "price index".
_COUNTERS = {"key", "index", "idx", "row", "record", "obs", "observation", "case", "no", "nr", "serial"}
_UNITS = {"id", "subject", "subj", "participant", "patient", "person", "individual", "respondent", "student", "child"}
_UNITS |= {"animal", "mouse", "rat", "dog", "cow", "pig", "chick", "bird", "fish", "tree", "plant", "donor", "mother"}
_UNITS |= {"household", "family", "litter", "nest", "cage", "pen", "tank", "herd", "flock", "colony", "farm", "plot"}
_UNITS |= {"clinic", "hospital", "ward", "practice", "centre", "center", "site", "station", "lab", "laboratory"}
_UNITS |= {"school", "classroom", "room", "teacher", "doctor", "rater", "operator", "worker", "team", "item", "device"}
_UNITS |= {"village", "district", "county", "firm", "company", "store", "shop", "machine", "sensor", "lake", "pond"}
_UNITS |= {"batch", "lot", "plate", "block", "cluster", "unit", "psu", "sample", "specimen", "run", "study"}
_UNITS |= {"session", "experiment", "pair", "replicate", "town", "city"}
_TIMES = {"t", "time", "timestamp", "date", "datetime", "when", "year", "yr", "quarter", "month", "week", "day", "doy"}
_TIMES |= {"days", "weeks", "months", "hour", "hours", "minute", "minutes", "second", "seconds", "period"}
_TIMES |= {"step", "trial", "cycle", "frame", "depth", "yyyymm", "yyyymmdd"}
# The order in which rows were measured, or only that in which they were sorted.
_ORDERS = {"order", "run", "sequence", "position"}
# They may follow a role's word, as in "clinic no" or "time (s)".
_SUFFIXES = {"id", "no", "nr", "num", "number", "code", "name", "label", "index", "s", "ms", "min", "h", "d", "m", "cm"}
_FEWEST_SORTED = 10


def _names_one_of(header: str, roles: set[str]) -> bool:
    """The role must be the header's last word: "clinic" and "home clinic" are units, and "clinic size" is not."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    words = re.findall(r"[^\W\d_]+", plain(spaced))
    while len(words) > 1 and words[-1] in _SUFFIXES and words[-1] not in roles:
        words.pop()
    is_amount = bool({"n", "num", "number", "per", "of"} & set(words[:-1]))
    return bool(words) and not is_amount and (words[-1] in roles or words[-1].removesuffix("id") in roles & _UNITS)


def names_units(header: str) -> bool:
    """Subjects, batches, sites and the like."""
    return _names_one_of(header, _UNITS) or plain(header) == "group"


def names_time(header: str) -> bool:
    return _names_one_of(header, _TIMES | _ORDERS)


def numbers_rows(header: str, numbers: pd.Series, y: np.ndarray) -> bool:
    """Whether these whole numbers, all different, only count the rows: by their header, or as the response's rank."""
    if _names_one_of(header, _TIMES | {"age"}):
        return False
    if _names_one_of(header, _IDS) or (names_units(header) and not names_time(header)):
        return True
    # A table may have lost some rows since it was numbered.
    is_count = numbers.count() > np.ptp(numbers.dropna()) / 2 and 0 <= numbers.min() <= numbers.count() / 4
    return is_count and (_names_one_of(header, _COUNTERS) or _is_sorted(y[np.argsort(numbers.to_numpy())]))


def _is_sorted(y: np.ndarray) -> bool:
    """Whether it was sorted, perhaps within a few blocks. Its steps are then uneven, as a precise curve's are not."""
    y = y[np.isfinite(y)]
    if len(y) < _FEWEST_SORTED:
        return False
    steps = np.diff(y) * (1 if np.sum(np.sign(np.diff(y))) >= 0 else -1)
    restarts = -steps[steps < 0]
    if len(restarts) > len(y) / _FEWEST_SORTED or np.any(restarts < 5 * np.median(np.abs(steps))):
        return False
    smaller, larger = np.sort(np.abs([steps[1:], steps[:-1]]), axis=0)
    return bool(np.mean(3 * smaller <= larger) > 0.25)


def are_numbered(labels: pd.Index) -> bool:
    """Whether they are one prefix with a number, as c1, c2 and c3 are."""
    parts = labels.astype("str").str.extract(r"^(\D*[^\W\d]\D*)\d+$")[0]
    return bool(parts.notna().all() and parts.nunique() == 1)


def is_constant_within(values: np.ndarray | pd.Series, codes: np.ndarray) -> bool:
    return bool(pd.Series(np.asarray(values)).groupby(codes).nunique().max() == 1)
