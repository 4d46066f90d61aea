"""Rows that are labelled as totals, means and the like, which people leave under their data."""

import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd

# The statistics that each label may stand for.
_LABELS = {
    r".*\b(?:(?:sub-?)?totals?|totaal|totale|sums?|summe|suma|somme|gesamt)\b.*|all|overall": ["sum", "mean"],
    "mean|average|avg|mittelwert|moyenne|media|promedio": ["mean"],
    r"s\.?d|std?\.? ?dev\w*|std|standard deviation": ["std", "population_std"],
    r"s\.?e\.?m?|standard error": ["sem"],
    "var|variance": ["var"],
    "median": ["median"],
    "min|minimum": ["min"],
    "max|maximum": ["max"],
    "count|n": ["count"],
}
_ANY_LABEL = f"(?:{'|'.join(_LABELS)})[.:]?"
_FOOT_ROWS, _MOST_ROWS = 12, 300
# How many digits must agree to rule out chance: when all of a row's numbers do, and when only some do.
_DIGITS, _DIGITS_IF_SOME = 3, 5


def rows_were(numbers: Sequence[object]) -> str:
    listed = ", ".join(map(str, numbers[:5])) + (f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else "")
    return f"Row {listed} was" if len(numbers) == 1 else f"Rows {listed} were"


def has_summary_label(frame: pd.DataFrame) -> bool:
    """Among the last rows, in the index or in a column of text."""
    foot = frame.tail(_FOOT_ROWS)
    texts = [foot.index, *(cells for _, cells in foot.items())]
    return any(re.fullmatch(f"(?i){_ANY_LABEL}", cell) for cells in texts for cell in cells if isinstance(cell, str))


def stands_out(body: pd.DataFrame, rows: Sequence[int]) -> bool:
    """Whether one of these rows has a number beyond those of all the others, by half their range."""
    if not len(rows):
        return False
    values = _numbers(body)
    own = values.loc[rows]
    others = values.drop(index=rows)
    margin = (others.max() - others.min()) / 2
    return bool(((own > others.max() + margin) | (own < others.min() - margin)).any(axis=None))


def _numbers(cells: pd.DataFrame) -> pd.DataFrame:
    def read(column: pd.Series) -> pd.Series:
        column = column.str.strip("$€£¥% ")
        is_grouped = column[column.str.contains(",")].str.fullmatch(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?").all()
        return pd.to_numeric(column.str.replace(",", "" if is_grouped else "."), errors="coerce")

    return cells.apply(read).astype(float)


def _statistics(label: str) -> list[str]:
    return next((names for pattern, names in _LABELS.items() if re.fullmatch(f"(?i)(?:{pattern})[.:]?", label)), [])


def _agreement(cells: pd.Series, values: pd.Series, data: pd.DataFrame, statistics: list[str]) -> tuple[bool, int]:
    """Whether a row's numbers are all such statistics of `data`; and the digits that are, in values no row has."""
    values = values[data.count() > 0].dropna()
    cells = cells[values.index].astype("str")
    data = data[values.index]
    rounding = 0.51 * 10.0 ** -cells.str.extract(r"[.,](\d*)\D*$")[0].str.len().fillna(0).astype(float)
    expected = pd.DataFrame([data.std(ddof=0) if name == "population_std" else data.agg(name) for name in statistics])
    agrees = ((expected - values).abs() <= rounding + 1e-9 * values.abs()).any()
    digits = cells.str.replace(r"\D", "", regex=True).str.strip("0").str.len()
    return bool(len(agrees) and agrees.all()), int(digits[agrees & ~data.eq(values).any()].sum())


def summary_rows(body: pd.DataFrame) -> tuple[list[int], list[int]]:
    """Those that are summaries, since their numbers are what their labels say; and those that only may be."""
    if len(body) < 3:
        return [], []
    is_label = body.apply(lambda column: column.str.fullmatch(_ANY_LABEL, case=False))
    labels = [
        (row, body.loc[row, k]) for row, k in is_label[is_label.any(axis=1)].tail(_MOST_ROWS).idxmax(axis=1).items()
    ]
    counts = Counter(label for _, label in labels)
    foot = body.index[-_FOOT_ROWS:]
    last = body.index[-1]
    if not labels:
        return [], []
    values = _numbers(body)
    summaries = dict[int, tuple[bool, int]]()
    categories = set[str]()
    for row, label in labels:
        if label in categories:
            continue
        above = values.loc[: row - 1].drop(index=list(summaries))
        section = above.loc[max((r for r in summaries if len(above) and r < above.index[-1]), default=0) :]
        summaries[row] = max(
            _agreement(body.loc[row], values.loc[row], d, _statistics(label)) for d in (above, section)
        )
        if not any(summaries[row]) and (counts[label] > 1 or row not in foot or "mean" not in _statistics(label)):
            categories.add(label)
            summaries = {other: summaries[other] for other, text in labels if other in summaries and text != label}
    agreeing = {row: digits for row, (is_all, digits) in summaries.items() if is_all}
    certain = set(agreeing) if sum(agreeing.values()) >= _DIGITS else set()
    certain |= {row for row, (_, digits) in summaries.items() if digits >= _DIGITS_IF_SOME}
    # Data do not resume under the last summaries with the name of another. With any other name, they hardly do.
    closing = min((row for row, label in labels if row in certain & set(foot) and counts[label] == 1), default=last)
    certain |= {row for row, _ in labels if row > closing}
    doubtful = {row for row, (_, digits) in summaries.items() if certain or row in foot or digits >= _DIGITS}
    return sorted(certain), sorted((doubtful | set(foot[foot > closing])) - certain)
