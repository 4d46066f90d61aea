"""Rows of totals, means and the like, which people leave under their data."""

import re

import pandas as pd

_TOTAL = r"\b(?:(?:sub-?)?totals?|totaal|totale|sums?|summe|suma|somme|gesamt)\b"
# The statistics that each label may stand for.
_LABELS = {
    f".*{_TOTAL}.*|all|overall": ["sum", "mean"],
    "mean|average|avg|mittelwert|moyenne|media|promedio": ["mean"],
    r"s\.?d|std?\.? ?dev\w*|std|standard deviation": ["std", "population_std"],
    r"s\.?e\.?m?|standard error": ["sem"],
    "var|variance": ["var"],
    "median": ["median"],
    "min|minimum": ["min"],
    "max|maximum": ["max"],
    "count|n": ["count"],
}
_FOOT_ROWS = 12
# How many digits must agree to rule out chance: when all of a row's numbers do, and when only some do.
_DIGITS_IF_ALL, _DIGITS_IF_SOME = 3, 5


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
    cells, data = cells[values.index].astype("str"), data[values.index]
    rounding = 0.51 * 10.0 ** -cells.str.extract(r"[.,](\d*)\D*$")[0].str.len().fillna(0).astype(float)
    expected = pd.DataFrame([data.std(ddof=0) if name == "population_std" else data.agg(name) for name in statistics])
    agrees = ((expected - values).abs() <= rounding + 1e-9 * values.abs()).any()
    digits = cells.str.replace(r"\D", "", regex=True).str.strip("0").str.len()
    return bool(len(agrees) and agrees.all()), int(digits[agrees & ~data.eq(values).any()].sum())


def summary_rows(body: pd.DataFrame) -> tuple[list[int], list[int]]:
    """Those that are summaries, since their numbers are what their labels say; and those that only may be."""
    if len(body) < 3:
        return [], []
    foot: dict[int, list[str]] = {}
    for row, cells in body.tail(_FOOT_ROWS)[::-1].iterrows():
        # A label that its column repeats is a category.
        named = [names for k, cell in cells.items() if (names := _statistics(cell)) and body[k].eq(cell).sum() == 1]
        if not named:
            break
        foot[row] = named[0]
    totals = body.index[body.apply(lambda column: column.str.contains(_TOTAL, case=False)).any(axis=1)]
    subtotals = [row for row in totals if row not in foot]
    if not foot and not subtotals:
        # A top standard can be the sum of the others too. A few columns show it as well as all.
        values = _numbers(body[_numbers(body.tail(1)).dropna(axis=1).columns[:8]])
        is_sum, digits = _agreement(body.iloc[-1], values.iloc[-1], values.iloc[:-1], ["sum"])
        return [], [body.index[-1]] * (is_sum and digits >= _DIGITS_IF_ALL)

    values, found, start = _numbers(body), dict[int, tuple[bool, int]](), 0
    for row in subtotals:
        found[row], start = _agreement(body.loc[row], values.loc[row], values.loc[start : row - 1], ["sum"]), row + 1
        if not any(found[row]):  # Then the word is part of a category's name.
            found, start = {}, 0
            break
    data = values.drop(index=[*found, *foot])
    for row, statistics in foot.items():
        found[row] = max(_agreement(body.loc[row], values.loc[row], d, statistics) for d in (data, data.loc[start:]))
    certain = {row for row, (_, digits) in found.items() if digits >= _DIGITS_IF_SOME}
    agreeing = {row: digits for row, (is_all, digits) in found.items() if is_all}
    if certain or sum(agreeing.values()) >= _DIGITS_IF_ALL:
        certain |= set(agreeing)
    # Data do not resume under a summary with the name of another.
    certain |= {row for row in foot if row > min(certain & set(foot), default=row)}
    doubtful = {row for row in found if certain or any(found[row]) or "mean" in foot.get(row, ())}
    return sorted(certain), sorted(doubtful - certain)
