"""Find the table in a grid of cells: its header, and which rows and columns are not data."""

from collections.abc import Sequence

import pandas as pd

from bestline.basics.errors import InputError
from bestline.data.cells import Grid
from bestline.data.names import matching_columns
from bestline.data.numbers import GAPS, STARTS_AS_NUMBER
from bestline.data.summaries import summary_rows

_HEAD_ROWS = 500
# Spreadsheets' errors, such as #N/A, begin with a hash too.
_COMMENT = r"#(?![A-Z/0]+[!?]?$)"


def _rows(numbers: Sequence[int]) -> str:
    listed = ", ".join(map(str, numbers[:5])) + (f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else "")
    return f"Row {listed} was" if len(numbers) == 1 else f"Rows {listed} were"


def table_in(grid: Grid, wanted: Sequence[str], thousands: str | None) -> tuple[pd.DataFrame, list[str]]:
    """The rows of data under their names, and notes on all that was left out. `wanted` helps to find the header."""
    cells = grid.cells.apply(lambda column: column.str.strip())
    cells = cells.loc[cells.ne("").any(axis=1)]
    if cells.empty:
        raise InputError(f"{grid.name} is empty. It needs a header row and rows of data.")
    header, names = _header(grid, cells.head(_HEAD_ROWS), wanted)
    body, notes = cells.loc[header + 1 :], list(grid.notes)

    def skip(rows: Sequence[int], reason: str) -> None:
        nonlocal body
        if len(rows):
            notes.append(f"{_rows(list(rows))} skipped as {reason}.")
            body = body.drop(index=rows, errors="ignore")

    skip(cells.index[cells.index < header], "text above the header")
    # Where most rows begin with a hash, it is part of a label.
    if (is_comment := body.iloc[:, 0].str.startswith("#")).any() and is_comment.mean() < 0.5:
        first = body.iloc[:, 0][is_comment].astype(object)
        skip(first.index[first.str.match(_COMMENT)], "commented out with #")
    skip(body.index[body.eq(cells.loc[header]).all(axis=1)], "repeats of the header")
    numeric = [k for k in body if _is_numeric(body[k].head(_HEAD_ROWS).iloc[1:])]
    if len(body) > 2 and numeric:
        if _is_words(body.iloc[0][numeric]) and body.iloc[0][numeric].ne("").any():
            skip(body.index[:1], f"units ({', '.join(filter(None, body.iloc[0]))})")
        foot = body.tail(_HEAD_ROWS)[::-1]
        is_remark = foot.ne("").sum(axis=1).eq(1) & foot[numeric].apply(_is_words, axis=1) & (len(numeric) > 1)
        skip(sorted(foot.index[is_remark.cummin()]), "text below the table")
    body, names = _aligned(grid, body, names, header, thousands, notes)
    skip(summary_rows(body), "totals or summaries of the other rows")
    unnamed = [k + 1 for k, name in enumerate(names) if not name and body.iloc[:, k].ne("").any()]
    if unnamed:
        notes.append(f"Columns without a name were skipped: number {', '.join(map(str, unnamed))}.")
    return body.set_axis(names, axis=1).loc[:, [bool(name) for name in names]], notes


def _is_numeric(cells: pd.Series) -> bool:
    present = cells[~cells.str.lower().isin(["", *GAPS])]
    return bool(present.str.match(STARTS_AS_NUMBER).mean() > 0.5) if len(present) else False


def _is_words(cells: pd.Series) -> bool:
    """No cell is a number or a gap's mark. A unit may begin with a digit, as 1/s and 10^3 do."""
    cells = cells.astype("str")
    is_number = cells.str.match(STARTS_AS_NUMBER) & ~cells.str.match(r"1/\D|10\^")
    return not (is_number | cells.str.lower().isin(GAPS) | cells.str.match("[<>≤≥]")).any()


def _header(grid: Grid, head: pd.DataFrame, wanted: Sequence[str]) -> tuple[int, list[str]]:
    """The row that names most of what is wanted; or else the first about as full as a typical one."""

    def names(row: int, *, bare: bool = False) -> list[str]:
        cells = list(head.loc[row])
        if bare and cells[0].startswith("#"):  # As NumPy writes a header.
            first = cells[0].lstrip("# ")
            return [*cells[1:], ""] if grid.delimiter == " " and not first else [first, *cells[1:]]
        return cells

    widths, is_comment = head.ne("").sum(axis=1), head.iloc[:, 0].str.startswith("#")
    is_data = head.apply(lambda column: pd.to_numeric(column, errors="coerce").notna()).sum(axis=1).eq(widths)
    typical = widths[~is_comment | is_comment.all()].mode().max()
    first_data = (is_data & widths.ge(typical)).cummax().shift(fill_value=False)
    options = [(row, bare) for row in head.index[~first_data][:100] for bare in {False, bool(is_comment[row])}]

    def merit(option: tuple[int, bool]) -> tuple:
        cells = names(option[0], bare=option[1])
        is_plain = not option[1] and cells[0] != "#" if grid.delimiter == " " else not option[1]
        found = sum(bool(matching_columns(name, cells)) for name in wanted)
        return found, is_plain, widths[option[0]] >= typical, option[1]

    row, bare = max(options, key=merit) if wanted else options[0]
    if not merit((row, bare))[0] or widths[row] < min(typical, 2):
        # Unnamed index columns, as pandas and R write them, may open it.
        unnamed = (~head.ne("").cummax(axis=1)).sum(axis=1)
        is_full = (widths + unnamed).ge(typical) & widths.ge(min(typical, 2))
        row, bare = (is_full & ~is_comment).idxmax(), False
        above = head.index[head.index < row]
        if is_data[row] and len(above) and is_comment[above[-1]]:
            row, bare = above[-1], True
        elif is_data[row]:
            raise InputError(f"Row {row} of {grid.name} holds numbers, not names. Give every column a header above it.")
    return row, names(row, bare=bare)


def _aligned(
    grid: Grid, body: pd.DataFrame, names: list[str], header: int, thousands: str | None, notes: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The body with each cell under its own name, where a row's length leaves that in no doubt."""
    lengths = grid.lengths[body.index]
    named = sum(map(bool, names)) if grid.delimiter == " " else grid.lengths[header]
    if body.empty or not grid.delimiter:
        return body, names
    if grid.delimiter == "," and thousands in {None, ","} and lengths.min() < lengths.max():
        body = _without_spills(grid, body, lengths, thousands, notes)
    labels = body.iloc[:, 0]
    is_one_more = lengths.eq(named + 1).all() and body.iloc[:, named].ne("").any() and names[named - 1]
    is_labelled = grid.delimiter in "\t " and not _is_numeric(labels) and _is_numeric(body.iloc[:, -1])
    if is_one_more and labels.is_unique and (grid.is_quoted or is_labelled):
        notes.append("Each row has one cell more than the header, so its first was taken as a row name, as R writes.")
        return body.iloc[:, 1:], names[:-1]
    # Words past the last name are someone's remarks, but a number there has slipped out of its column.
    extra = (
        body.iloc[:, named:] if grid.delimiter != "," else body.iloc[:, max(i for i, n in enumerate(names) if n) + 1 :]
    )
    spilled = extra.apply(lambda column: column.str.fullmatch(r"[-+]?[\d.,]+")).any(axis=1) & lengths.gt(named)
    uneven = body.ne("").sum(axis=1).ne(sum(map(bool, names))) if grid.delimiter == " " else spilled
    if uneven.any():
        kind = "more cells" if lengths[uneven.idxmax()] >= named else "fewer cells"
        raise InputError(
            f"Row {uneven.idxmax()} of {grid.name} has {kind} than the header in row {header}. "
            "Name every column, write NA in empty cells, and quote cells that contain the separator."
        )
    return body, names


def _without_spills(
    grid: Grid, body: pd.DataFrame, lengths: pd.Series, thousands: str | None, notes: list[str]
) -> pd.DataFrame:
    """Unquoted thousands make a row longer than the shortest by a cell of three digits after one of up to three."""
    longer = body[lengths > lengths.min()]
    after_digits = longer.apply(lambda column: column.str.fullmatch(r"-?[1-9]\d{0,2}|\d{3}")).shift(
        axis=1, fill_value=False
    )
    spills = after_digits.astype(bool) & longer.apply(lambda column: column.str.fullmatch(r"\d{3}(\.\d+)?"))
    count, excess = spills.sum(axis=1), lengths[longer.index] - lengths.min()
    if not count.ge(excess).all():
        return body
    unsettled = longer.index[count.ne(excess)] if thousands else longer.index
    if len(unsettled):
        row, k = unsettled[0], int(spills.loc[unsettled[0]].idxmax())
        remedy = (
            'Give --thousands "," if it is, or --thousands none if not.' if not thousands else "Quote such numbers."
        )
        raise InputError(
            f"Row {row} of {grid.name} is longer than others, and has {longer.loc[row, k - 1]},{longer.loc[row, k]}, "
            f"which could be one number with a thousands separator. {remedy}"
        )
    body = body.copy()
    for row, cells, joins in zip(longer.index, longer.to_numpy(), spills.to_numpy()):
        joined = "".join("\0" * (not joins[k]) + cell for k, cell in enumerate(cells)).split("\0")[1:]
        body.loc[row] = joined + [""] * (len(cells) - len(joined))
    notes.append(f"{_rows(list(longer.index))} read with unquoted thousands separators.")
    return body
