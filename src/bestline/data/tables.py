"""Files and frames in, one DataFrame out. Its index holds the row numbers that messages cite."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from bestline.basics import limits
from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError, unknown
from bestline.data import cells
from bestline.data.layout import table_in
from bestline.data.missing import without_codes
from bestline.data.numbers import THOUSANDS, Marks

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}


def read_table(
    data: Any,
    wanted: Sequence[str] = (),
    *,
    sheet: str | None = None,
    thousands: str | None = None,
    na_values: Any = None,
    lines: Any = None,
) -> pd.DataFrame:
    """A path, "-" for standard input, a pandas or Polars frame, or a dict of arrays, as a pandas frame.

    `wanted` is names that the header is likely to hold. `said_of` says what was skipped.
    """
    if thousands is not None and thousands not in THOUSANDS:
        raise unknown("thousands separator", thousands, THOUSANDS)
    is_file = isinstance(data, str | os.PathLike)
    if sheet is not None and not (is_file and Path(data).suffix.lower() in _WORKBOOKS):
        raise InputError("Only a workbook has sheets. Leave out sheet=.")
    if lines is not None and (not is_file or Path(data).suffix.lower() in _PARQUET):
        raise InputError("Only a text file or a workbook has lines. Leave out lines=.")
    if is_file:
        names = [name for name in wanted if isinstance(name, str)]
        frame = _read_file(Path(data), names, sheet, thousands, _checked(lines))
    elif isinstance(data, pd.DataFrame):
        frame = data
    elif hasattr(data, "to_pandas"):
        frame = data.to_pandas()
        # Every Polars Enum arrives as ordered, whether or not its order means anything.
        frame.attrs["is_order_incidental"] = True
    elif isinstance(data, Mapping):
        try:
            frame = pd.DataFrame(dict(data))
        except (ValueError, TypeError) as error:
            raise InputError(f"Each column must be a flat list, all of one length: {error}.") from error
    else:
        raise InputError(f"Data must be a path, a DataFrame or a dict of arrays, not {type(data).__name__}.")
    limits.require_at_most("rows", len(frame), limits.ROWS, "Use a random sample of them.")
    frame = frame.rename(columns=str)
    if thousands:
        frame.attrs["marks"] = replace(frame.attrs.get("marks", Marks()), thousands=thousands)
    return frame if na_values is None else without_codes(frame, na_values)


def _checked(lines: Any) -> cells.Lines:
    match (None, None) if lines is None else lines:
        case [Integral() | None as first, Integral() | None as last]:
            start, end = 1 if first is None else int(first), None if last is None else int(last)
            if start >= 1 and (end is None or start < end):
                return start, end
    raise InputError(
        f"lines must be the line of the header and a later one, counted from 1, as in (378, 402), not {lines!r:.60}."
    )


def said_of(frame: pd.DataFrame, prefix: str = "") -> tuple[tuple[str, ...], tuple[Alert, ...]]:
    """The notes, and the warnings, from reading it."""
    said = frame.attrs.get("notes_on_reading", ())
    notes = tuple(prefix + note for note in said if not isinstance(note, Alert))
    return notes, tuple(Alert(note.code, prefix + note) for note in said if isinstance(note, Alert))


def _read_file(
    path: Path, wanted: Sequence[str], sheet: str | None, thousands: str | None, lines: cells.Lines
) -> pd.DataFrame:
    suffix = path.suffix.lower()
    try:
        if str(path) != "-":
            cells.require_small(path)
        if suffix in _PARQUET:
            return cells.read_parquet(path)
        grid = (
            cells.read_workbook(path, sheet, lines)
            if suffix in _WORKBOOKS
            else cells.read_delimited(path, wanted, lines)
        )
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # Each reader has its own exceptions for a damaged file.
        raise InputError(f"Cannot read {path} as a table: {error}.") from error
    frame, notes = table_in(grid, wanted, thousands, is_picked=lines != (1, None))
    # A workbook's numbers are numbers, so their points are decimal whatever they look like.
    marks = Marks.of(frame.head(500), grid.delimiter) if grid.delimiter else Marks(".", is_certain=True)
    frame.attrs = {"marks": marks, "notes_on_reading": tuple(notes), "is_file": True}
    return frame
