"""Find the table in a grid of cells. A row is skipped only if it cannot be data. One in doubt is kept with a
warning if it lies among the others, and is else refused.
"""

from collections.abc import Sequence

import pandas as pd

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.basics.names import matching_columns
from bestline.data.cells import Grid
from bestline.data.numbers import GAPS, STARTS_AS_NUMBER
from bestline.data.summaries import rows_were, stands_out, summary_rows

_HEAD_ROWS = 500
# Spreadsheets' errors, such as #N/A, begin with a hash too.
_COMMENT = r"#(?![A-Z/0]+[!?]?$)"


def table_in(
    grid: Grid, wanted: Sequence[str], thousands: str | None, *, is_picked: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The rows of data under their names, and notes and warnings on the rest. `wanted` helps to find the header.

    If the user has picked these lines, a row in doubt is data.
    """
    cells = grid.cells.apply(lambda column: column.str.strip())
    is_filled = cells.ne("").any(axis=1)
    if not is_filled.any():
        raise InputError(f"{grid.name} is empty. It needs a header row and rows of data.")
    cells = cells.loc[is_filled]
    # A section begins after more empty lines than usually stand between rows.
    spacing = pd.Series(is_filled.to_numpy().nonzero()[0], cells.index).diff()
    breaks = cells.index[spacing > spacing.quantile(0.5, interpolation="lower")]
    header, names = _header(grid, cells, breaks, wanted)
    body = cells.loc[header + 1 :]
    notes = list(grid.notes)

    def skip(rows: Sequence[int], reason: str) -> None:
        nonlocal body
        if len(rows):
            notes.append(Alert("rows-skipped", f"{rows_were(list(rows))} skipped as {reason}."))
            body = body.drop(index=rows)

    def doubt(rows: Sequence[int], reason: str, remedy: str = "") -> None:
        if not is_picked and (remedy or stands_out(body, rows)):
            whole = int(header), grid.last_line(body.index[-1])
            raise InputError(
                f"Row {rows[0]} of {grid.name} may be {reason}, or may be data. {remedy or 'If it is not, delete it'}. "
                f"If it is data, give lines={whole}."
            )
        if len(rows):
            remedy = remedy or "Delete what is not data, or pick the table with lines="
            notes.append(
                Alert("doubtful-rows", f"{rows_were(list(rows))} kept as data, but may be {reason}. {remedy}.")
            )

    if len(above := cells.index[cells.index < header]):
        note = f"{rows_were(list(above))} skipped as text above the header."
        numbers = cells.loc[above].apply(lambda column: column.str.fullmatch(r"[-+]?[\d.,]+")).sum(axis=1)
        other = Alert("rows-skipped", f"{note} They may hold another table. Pick one with lines=.")
        notes.append(other if numbers.gt(1).sum() > 1 else note)
    breaks = breaks[breaks > body.index[:3].max()]
    sample = body.loc[: breaks[0] - 1 if len(breaks) else None].head(_HEAD_ROWS).iloc[1:]
    numeric = [k for k in body if _is_numeric(sample[k][~sample[0].str.startswith("#") | (k > 0)])]
    # Words where numbers belong, and no number: no reading makes a measurement of such a row.
    is_text = _is_text(body[numeric]) if numeric else pd.Series(False, body.index)
    is_short = body.ne("").sum(axis=1).eq(1) & grid.lengths[body.index].lt(grid.lengths[header]) & (0 not in numeric)
    if len(hashed := _hashed(body[0])):
        is_comment = (is_text | is_short)[hashed] | _is_like_the_rest(body[0], hashed)
        skip(hashed[is_comment], "commented out with #")
        doubt(hashed[~is_comment], "commented out with #")
    skip(body.index[body.eq(cells.loc[header]).all(axis=1) & is_text[body.index]], "repeats of the header")
    if len(body) > 2 and numeric and sum(map(bool, names)) > 1:
        first = body.iloc[0]
        is_alone = len(numeric) > 1 or first.drop(numeric).eq("").all()
        if is_text[first.name] and is_alone and not _recurs(first[numeric], body):
            skip(body.index[:1], f"units ({', '.join(filter(None, first))})")
        foot = body.tail(_HEAD_ROWS)[::-1]
        is_remark = foot.ne("").sum(axis=1).eq(1) & (is_text | is_short)[foot.index]
        skip(sorted(foot.index[is_remark.cummin()]), "text below the table")
    for row in breaks.intersection(body.index)[:_HEAD_ROWS]:
        if is_text[row] or (numeric and body.loc[row, numeric].eq("").all()):
            span = int(header), grid.last_line(body.index[body.index < row].max())
            remedy = f"To read only lines {span[0]} to {span[1]}, give lines={span}"
            if is_text[row]:
                title = next(filter(None, body.loc[row]))[:80]
                raise InputError(f"Line {row} of {grid.name} begins another section, with {title!r}. {remedy}.")
            doubt(body.index[body.index >= row], "the start of another section", remedy)
            break
    body, names = _aligned(grid, body, names, header, thousands, notes)
    certain, doubtful = summary_rows(body)
    skip(certain, "totals or summaries of the other rows")
    doubt(doubtful, "a total or summary of the other rows")
    unnamed = [k + 1 for k, name in enumerate(names) if not name and body.iloc[:, k].ne("").any()]
    if unnamed:
        notes.append(f"Columns without a name were skipped: number {', '.join(map(str, unnamed))}.")
    return body.set_axis(names, axis=1).loc[:, [bool(name) for name in names]], notes


def _is_numeric(cells: pd.Series) -> bool:
    present = cells[~cells.str.lower().isin(["", *GAPS])]
    return bool(present.str.match(STARTS_AS_NUMBER).mean() > 0.5) if len(present) else False


def _is_text(cells: pd.DataFrame) -> pd.Series:
    """For each row, whether it has a word, and no number or gap's mark. A unit may begin with a digit, as 1/s does."""
    is_text = cells.ne("").any(axis=1).to_numpy(copy=True)
    for k in cells:
        column = cells[k][is_text]
        is_number = column.str.match(STARTS_AS_NUMBER) & ~column.str.match(r"1/\D|10\^")
        is_text[is_text] = ~(is_number | column.str.lower().isin(GAPS) | column.str.match("[<>≤≥]"))
    return pd.Series(is_text, cells.index)


def _recurs(first: pd.Series, body: pd.DataFrame) -> bool:
    """Whether a later row has one of these cells too, as it would a label."""
    return any(cell and body[k].eq(cell).sum() > 1 for k, cell in first.items())


def _hashed(labels: pd.Series) -> pd.Index:
    """The rows that begin with a hash, unless most do."""
    hashed = labels[labels.str.startswith("#")].astype(object)
    return hashed.index[hashed.str.match(_COMMENT) & (2 * len(hashed) < len(labels))]


def _is_like_the_rest(labels: pd.Series, hashed: pd.Index) -> pd.Series:
    """Whether each would, without its hash, be numbered as all the other labels are: #r21 among r1, r2 and r3."""
    shapes = labels.str.lstrip("# ").str.replace(r"-?\d[\d.,]*(?:[eE][-+]?\d+)?", "0", regex=True)
    usual = set(shapes.drop(hashed))
    return shapes[hashed].isin(usual) & shapes[hashed].str.contains("0") & (len(usual) == 1)


def _header(grid: Grid, cells: pd.DataFrame, breaks: pd.Index, wanted: Sequence[str]) -> tuple[int, list[str]]:
    """The row that names most of what is wanted; or else the first about as full as a typical one."""
    # A later section's header is among its first few rows.
    later = [row for start in breaks[:100] for row in cells.loc[start:].index[:3]]
    head = cells.loc[cells.index[:_HEAD_ROWS].union(later)]

    def names(row: int, *, bare: bool = False) -> list[str]:
        cells = list(head.loc[row])
        if bare and cells[0].startswith("#"):  # As NumPy writes a header.
            first = cells[0].lstrip("# ")
            return [*cells[1:], ""] if grid.delimiter == " " and not first else [first, *cells[1:]]
        return cells

    widths, is_comment = head.ne("").sum(axis=1), head.iloc[:, 0].str.startswith("#")
    is_data = head.apply(lambda column: pd.to_numeric(column, errors="coerce").notna()).sum(axis=1).eq(widths)
    typical = widths[~is_comment | is_comment.all()].mode().max()
    # Unnamed index columns, as pandas and R write them, may open the header.
    is_full = (widths + (~head.ne("").cummax(axis=1)).sum(axis=1)).ge(typical) & widths.ge(min(typical, 2))
    first_data = (is_data & widths.ge(typical)).cummax().shift(fill_value=False)
    rows = head.index[~first_data][:100].union(later)
    options = [(row, bare) for row in rows for bare in {False, bool(is_comment[row])}]

    def merit(option: tuple[int, bool]) -> tuple:
        cells = names(option[0], bare=option[1])
        is_plain = not option[1] and cells[0] != "#" if grid.delimiter == " " else not option[1]
        matches = sum(bool(matching_columns(name, cells)) for name in wanted)
        return matches, is_plain, is_full[option[0]] or matches > 1, option[1]

    row, bare = max(options, key=merit) if wanted else options[0]
    if not merit((row, bare))[0] or widths[row] < min(typical, 2):
        row = (is_full & ~is_comment).idxmax()
        bare = False
        above = head.index[head.index < row]
        if is_data[row] and len(above) and is_comment[above[-1]]:
            row = above[-1]
            bare = True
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
    count = spills.sum(axis=1)
    excess = lengths[longer.index] - lengths.min()
    if not count.ge(excess).all():
        return body
    unsettled = longer.index[count.ne(excess)] if thousands else longer.index
    if len(unsettled):
        row = unsettled[0]
        k = int(spills.loc[unsettled[0]].idxmax())
        remedy = 'Give thousands="," if it is, or thousands="none" if not.' if not thousands else "Quote such numbers."
        raise InputError(
            f"Row {row} of {grid.name} is longer than others, and has {longer.loc[row, k - 1]},{longer.loc[row, k]}, "
            f"which could be one number with a thousands separator. {remedy}"
        )
    body = body.copy()
    for row, cells, joins in zip(longer.index, longer.to_numpy(), spills.to_numpy()):
        joined = "".join("\0" * (not joins[k]) + cell for k, cell in enumerate(cells)).split("\0")[1:]
        body.loc[row] = joined + [""] * (len(cells) - len(joined))
    notes.append(f"{rows_were(list(longer.index))} read with unquoted thousands separators.")
    return body
