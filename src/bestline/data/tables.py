"""Files and frames in, one DataFrame out. Its index holds the row numbers that messages cite."""

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from bestline.basics import limits
from bestline.basics.errors import InputError, unknown

_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
# In order of preference: a comma may be a decimal mark, the others never are.
_DELIMITERS = "\t;|,"


def read_table(data: Any) -> pd.DataFrame:
    """A path, a pandas or Polars frame, or a dict of arrays, as a pandas frame."""
    if isinstance(data, str | os.PathLike):
        frame = _read_file(Path(data))
    elif isinstance(data, pd.DataFrame):
        frame = data
    elif hasattr(data, "to_pandas"):
        frame = data.to_pandas()
    elif isinstance(data, Mapping):
        try:
            frame = pd.DataFrame(dict(data))
        except (ValueError, TypeError) as error:
            raise InputError(f"Each column must be a flat list, all of one length: {error}.") from error
    else:
        raise InputError(f"Data must be a path, a DataFrame or a dict of arrays, not {type(data).__name__}.")
    limits.require_at_most("rows", len(frame), limits.ROWS, "Use a random sample of them.")
    return frame.rename(columns=str)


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


def _read_file(path: Path) -> pd.DataFrame:
    suffix = path.suffix.lower()
    try:
        megabytes = path.stat().st_size // 1_000_000
        limits.require_at_most("megabytes", megabytes, limits.FILE_MEGABYTES, "Keep only the columns you use.")
        if suffix in {".parquet", ".pq"}:
            return _read_parquet(path)
        return _read_workbook(path) if suffix in _WORKBOOKS else _read_delimited(path)
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, or as .xlsx.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # Each reader has its own exceptions for a damaged file.
        raise InputError(f"Cannot read {path} as a table: {error}.") from error


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    rows = parquet.read_metadata(path).num_rows
    limits.require_at_most("rows", rows, limits.ROWS, "Use a random sample of them.")
    frame = pd.read_parquet(path)
    return frame.reset_index(drop=not any(frame.index.names)).set_axis(range(1, rows + 1))


def _read_workbook(path: Path) -> pd.DataFrame:
    sheets = pd.read_excel(path, sheet_name=None, header=None, engine="calamine", dtype=object, na_filter=False)
    filled = {name: cells for name, cells in sheets.items() if not cells.empty}
    if len(filled) > 1:
        raise InputError(f"{path} has several sheets with data, {list(filled)}. Save the one to fit on its own.")
    return _below_header(next(iter(filled.values()), pd.DataFrame()), path)


def _read_delimited(path: Path) -> pd.DataFrame:
    text = path.read_text(encoding="utf-8-sig")
    limits.require_at_most("lines", text.count("\n"), 2 * limits.ROWS, "Use a random sample of the rows.")
    head = text[:100_000]

    def rows_split_alike(delimiter: str) -> int:
        widths = Counter(len(row) for row in islice(csv.reader(io.StringIO(head), delimiter=delimiter), 100))
        return max((count for width, count in widths.items() if width > 1), default=0)

    # The true separator splits the header too, so it beats a mark inside the cells by at least a row.
    delimiter = max(_DELIMITERS, key=rows_split_alike)
    rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True))
    width = max(map(len, rows), default=0)
    limits.require_at_most("cells", len(rows) * width, limits.CELLS, "Keep only the columns you use.")
    for row in rows:
        row += [""] * (width - len(row))
    frame = _below_header(pd.DataFrame(rows, dtype=object), path)
    # Spreadsheets write semicolons exactly where the comma is the decimal mark.
    frame.attrs["decimal_comma"] = delimiter == ";"
    return frame


def _below_header(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The header is the first row about as full as a typical one; titles above it are shorter."""
    cells = cells.set_axis(range(1, len(cells) + 1)).fillna("")
    filled = cells.ne("")
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    if cells.empty:
        raise InputError(f"{path} is empty. It needs a header row and rows of data.")
    widths = cells.ne("").sum(axis=1)
    typical = widths.mode().max()
    # Unnamed index columns, as pandas and R write them, may open it.
    unnamed = (~cells.ne("").cummax(axis=1)).sum(axis=1)
    header = ((widths + unnamed).ge(typical) & widths.ge(min(typical, 2))).idxmax()
    names = [str(name).strip() for name in cells.loc[header]]
    if pd.to_numeric(pd.Series(names), errors="coerce").notna().sum() == widths[header]:
        raise InputError(f"Row {header} of {path} holds numbers, not names. Give every column a header above it.")
    body = cells.loc[header + 1 :].set_axis(names, axis=1)
    if not names[-1] and (spilled := body.iloc[:, -1].ne("")).any():
        raise InputError(
            f"Row {spilled.idxmax()} of {path} has more cells than the header in row {header}. "
            "Name the last column, or quote cells that contain the separator."
        )
    return body.loc[:, [bool(name) for name in names]]
