"""What a column that nobody named is for, as far as its header and its labels tell."""

import re

import numpy as np
import pandas as pd

from bestline.data.names import plain

_SERIALS = {"id", "ids", "uid", "uuid", "key", "index", "idx", "row", "rowid", "rowname", "rownames", "unnamed"}
_SERIALS |= {"record", "obs", "observation", "case", "no", "nr", "seqn", "serial"}
_UNITS = {"id", "subject", "subj", "participant", "patient", "person", "individual", "respondent", "student", "child"}
_UNITS |= {"animal", "mouse", "rat", "dog", "cow", "pig", "chick", "bird", "fish", "tree", "plant", "donor", "mother"}
_UNITS |= {"household", "family", "litter", "nest", "cage", "pen", "tank", "herd", "flock", "colony", "farm", "plot"}
_UNITS |= {"clinic", "hospital", "ward", "practice", "centre", "center", "site", "station", "lab", "laboratory"}
_UNITS |= {"school", "classroom", "room", "teacher", "doctor", "rater", "operator", "worker", "team", "item", "device"}
_UNITS |= {"village", "district", "county", "firm", "company", "store", "shop", "machine", "sensor", "lake", "pond"}
_UNITS |= {"batch", "lot", "plate", "block", "cluster", "group", "unit", "psu", "sample", "specimen", "run", "study"}
_UNITS |= {"session", "experiment", "pair", "replicate"}
_TIMES = {"t", "time", "timestamp", "date", "datetime", "when", "year", "yr", "quarter", "month", "week", "day", "doy"}
_TIMES |= {"days", "weeks", "months", "hour", "hours", "minute", "minutes", "second", "seconds", "period"}
_TIMES |= {"order", "run", "step", "trial", "cycle", "frame", "sequence", "position", "depth"}
# They may follow a role's word, as in "clinic no" or "time (s)".
_SUFFIXES = {"id", "no", "nr", "num", "number", "code", "name", "label", "index", "s", "ms", "min", "h", "d", "m", "cm"}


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
    return _names_one_of(header, _UNITS)


def names_rows(header: str) -> bool:
    """Its values, if they are all different, only number the rows."""
    return (_names_one_of(header, _SERIALS) or names_units(header)) and not names_time(header)


def names_time(header: str) -> bool:
    return _names_one_of(header, _TIMES)


def are_numbered(labels: pd.Index) -> bool:
    """Whether they are one prefix with a number, as c1, c2 and c3 are."""
    parts = labels.astype("str").str.extract(r"^(\D*[^\W\d]\D*)\d+$")[0]
    return bool(parts.notna().all() and parts.nunique() == 1)


def is_constant_within(values: np.ndarray | pd.Series, codes: np.ndarray) -> bool:
    return bool(pd.Series(np.asarray(values)).groupby(codes).nunique().max() == 1)
