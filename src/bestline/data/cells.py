"""From a file to a grid of cells. What the cells mean is for later."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, islice
from pathlib import Path
from zipfile import ZipFile

import pandas as pd

from bestline.basics import limits
from bestline.basics.errors import InputError, unknown
from bestline.basics.names import matching_columns

# In order of preference: a comma may be a decimal mark, the others never are.
_DELIMITERS = "\t;|,"
_LINE = r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+"
_OLD_ENCODINGS = {"sloppy-windows-1252": "Windows-1252", "macroman": "Mac Roman"}
_FEWER_COLUMNS = "Keep only the columns you use."
_FEWER_ROWS = "Use a random sample of the rows."

# The first and last line to read, counted from 1. None is the end of the file.
type Lines = tuple[int, int | None]


@dataclass(frozen=True)
class Grid:
    """`cells` is indexed by line number, with "" where empty. `lengths` counts each row's cells as written."""

    name: str
    cells: pd.DataFrame
    lengths: pd.Series
    delimiter: str = ""
    # Whether the first two rows begin with a quote.
    is_quoted: bool = False
    notes: tuple[str, ...] = ()

    def last_line(self, row: int) -> int:
        """Of the row that begins on this line. In a text file a quoted cell may run over several."""
        breaks = self.cells.loc[row].str.count("\n").sum() if self.delimiter else 0
        return int(row + breaks)


def require_small(path: Path) -> None:
    limits.require_at_most("megabytes", path.stat().st_size // 1_000_000, limits.FILE_MEGABYTES, _FEWER_COLUMNS)


def _bytes(path: Path) -> bytes:
    from fsspec.implementations.local import LocalFileSystem

    most = (limits.FILE_MEGABYTES + 1) * 1_000_000
    if str(path) == "-":
        return sys.stdin.buffer.read(most)
    if path.suffix.lower() != ".zip":
        with LocalFileSystem().open(str(path.resolve()), compression="infer") as file:
            return file.read(most)
    with ZipFile(path) as archive:
        # Folders, and the hidden files that macOS adds, are no tables.
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^./]", name)]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files, {names[:10]}. Unpack it, and give the one to read.")
        return archive.open(names[0]).read(most)


def _text(path: Path) -> tuple[str, str]:
    """The text, and its encoding."""
    from ftfy import guess_bytes

    raw = _bytes(path)
    limits.require_at_most("megabytes", len(raw) // 1_000_000, limits.FILE_MEGABYTES, _FEWER_COLUMNS)
    text, encoding = guess_bytes(raw)
    if "\0" in text:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8, or as .xlsx.")
    return text.removeprefix("\ufeff"), encoding


def _require_line(first: int, count: int, name: object) -> None:
    if first > max(count, 1):
        raise InputError(f"lines begins at {first:,}, but {name} has only {count:,} lines.")


def _delimiter(head: str, wanted: Sequence[str]) -> str:
    """The true separator splits the header too, so it beats a mark inside the cells by at least a row."""
    for mark in _DELIMITERS:
        first = next(csv.reader(io.StringIO(head, newline=""), delimiter=mark), [])
        named = {header for name in wanted for header in matching_columns(name, first)}
        if len(first) > 1 and len(named) > (len(wanted) > 1):
            return mark
    lines = [line.strip(" ") for line in head.splitlines()[:200] if line.strip()]
    if len(uncommented := [line for line in lines if line[0] != "#"]) > 1:
        lines = uncommented

    def alike(delimiter: str) -> list[str]:
        split = (line.expandtabs(1).strip() if delimiter == " " else line for line in lines)
        widths = [len(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))) for line in split]
        usual = Counter(width for width in widths if width > 1).most_common(1)
        return [line for line, width in zip(lines, widths) if usual and width == usual[0][0]]

    best = max(_DELIMITERS, key=lambda delimiter: len(alike(delimiter)))
    # Names and dates hold spaces too, so spaces separate only where no other mark stands between words.
    splits_words = any(re.search(rf"[^\W\d][\W_]*[{best}]", line) for line in lines if best in line and line[0] != "#")
    return (
        " " if len(alike(" ")) > len(alike(best)) and not (splits_words and 2 * len(alike(best)) > len(lines)) else best
    )


def read_delimited(path: Path, wanted: Sequence[str], lines: Lines) -> Grid:
    text, encoding = _text(path)
    first, last = lines
    name = "standard input" if str(path) == "-" else str(path)
    if lines != (1, None):
        _require_line(first, sum(1 for _ in re.finditer(_LINE, text)), name)
        text = "".join(match[0] for match in islice(re.finditer(_LINE, text), first - 1, last))
    count = max(text.count("\n"), text.count("\r"))
    limits.require_at_most("lines", count, 2 * limits.ROWS, _FEWER_ROWS)
    delimiter = _delimiter(text[:100_000], wanted)
    if delimiter == " ":
        text = re.sub(r"(?m)^ +| +(?=\r?$)", "", text.replace("\t", " "))
    else:
        limits.require_at_most("cells", count + text.count(delimiter), limits.CELLS, _FEWER_COLUMNS)
    source = (match[0] for match in re.finditer(_LINE, text))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    parts = []
    lengths = list[int]()
    starts = [first]
    width = 0

    def numbered() -> Iterator[list[str]]:
        for row in reader:
            starts.append(first + reader.line_num)
            yield row

    # In batches, because Python's own strings take several times the memory of a frame's.
    for rows in batched(numbered(), 20_000):
        lengths += map(len, rows)
        width = max(width, *lengths[-len(rows) :])
        limits.require_at_most("cells", len(lengths) * width, limits.CELLS, _FEWER_COLUMNS)
        parts.append(pd.DataFrame([row + [""] * (width - len(row)) for row in rows], dtype="str"))
    numbers = pd.Index(starts[:-1], dtype=int)
    cells = pd.concat(parts or [pd.DataFrame()]).astype("str").fillna("").set_axis(numbers)
    is_quoted = all(line.startswith('"') for line in islice(io.StringIO(text[:100_000]), 2))
    notes = (f"{name} was read as {_OLD_ENCODINGS[encoding]} text.",) if encoding in _OLD_ENCODINGS else ()
    return Grid(name, cells, pd.Series(lengths, numbers, int), delimiter, is_quoted, notes)


def read_workbook(path: Path, sheet: str | None, lines: Lines) -> Grid:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with CalamineWorkbook.from_path(path) as book:
        known = [about for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
        names = [about.name for about in known]
        shown = [about.name for about in known if about.visible == SheetVisibleEnum.Visible]
        if sheet is not None and sheet not in names:
            raise unknown("sheet", sheet, names)
        ends = {name: book.get_sheet_by_name(name).end for name in (shown if sheet is None else [sheet])}
    filled = {name: end for name, end in ends.items() if end}
    if len(filled) > 1:
        raise InputError(f"{path} has several sheets with data, {list(filled)}. Name one with sheet=.")
    cells = pd.DataFrame()
    notes = tuple[str, ...]()
    for name, (last_row, last_column) in filled.items():
        limits.require_at_most("cells", (last_row + 1) * (last_column + 1), limits.CELLS, _FEWER_COLUMNS)
        cells = pd.read_excel(path, name, header=None, engine="calamine", dtype=object, na_filter=False).map(str)
        hidden = [other for other in names if other not in shown and sheet is None]
        notes = (f"The sheet {name!r} was read, and not the hidden {', '.join(map(repr, hidden))}.",) * bool(hidden)
    _require_line(lines[0], len(cells), path)
    cells = cells.astype("str").set_axis(pd.RangeIndex(1, len(cells) + 1)).loc[lines[0] : lines[1]]
    return Grid(str(path), cells, pd.Series(cells.shape[1], cells.index), notes=notes)


def read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    about = parquet.read_metadata(path)
    limits.require_at_most("rows", about.num_rows, limits.ROWS, _FEWER_ROWS)
    limits.require_at_most("cells", about.num_rows * about.num_columns, limits.CELLS, _FEWER_COLUMNS)
    frame = pd.read_parquet(path)
    own = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return (frame.reset_index(own) if own else frame).set_axis(range(1, about.num_rows + 1))
