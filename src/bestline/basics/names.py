"""Match the names that a user types to a table's headers."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from bestline.basics.errors import InputError, unknown


def matching_columns(name: str, headers: Sequence[str]) -> list[str]:
    """The header `name`, or else those that differ from it only in case, accents or spacing."""
    return [h for h in headers if h == name] or [h for h in headers if plain(h) == plain(name)]


def find_column(name: str, columns: Iterable[str]) -> str:
    """The one header that `name` means."""
    headers = list(columns)
    matches = matching_columns(name, headers)
    if not matches:
        raise unknown("column", name, headers)
    if len(matches) > 1:
        raise InputError(f"{name!r} could mean any of the columns {matches}. Give them distinct names.")
    return matches[0]


def plain(name: str) -> str:
    """Without case, accents or differences in spacing."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", str(name)) if not unicodedata.combining(c))
    return re.sub(r"[\s_]+", " ", letters.casefold()).strip()


def as_names(argument: str, names: str | Sequence[str] | None) -> list[str]:
    listed = [] if names is None else [names] if isinstance(names, str) else names
    if not hasattr(listed, "__iter__") or not all(isinstance(name, str) for name in listed):
        raise InputError(f"{argument} must be a list of column names, not {names!r}.")
    return list(listed)
