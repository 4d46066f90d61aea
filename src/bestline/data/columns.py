"""What a column holds (numbers, dates or categories), and its cells as clean values."""

import calendar
import re
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
import pandas as pd

from bestline.basics import limits
from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError, unknown
from bestline.data.tables import find_column, plain

EPOCH = pd.Timestamp("1970-01-01", tz="UTC")
_NOT_AVAILABLE = ["na", "nan", "n/a", "#n/a", "null"]
_ISO_DATE = r"\d{4}(?:-\d\d|[-/]\d{1,2}[-/]\d{1,2}(?:[T ].*)?)"
_LOCAL_DATE = r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}(?: .*)?"
_MONTH = "|".join(f"{month}|{month[:3]}" for month in calendar.month_name[1:]) + "|Sept"
_NAMED_MONTH = rf"(?:\d{{1,2}}[ -])?(?:{_MONTH})[ -](?:\d{{1,2}},? )?\d\d(?:\d\d)?(?: .*)?"
_DECORATED_NUMBER = r"[-+($€£']{0,2}\s?\d[\d.,:'\s]*(?:[%$€£)-]|\s[^\d\s]{1,4}|[^\d\s]{2,4})?"


@dataclass(frozen=True)
class Column:
    """Dates count as days since 1970. `levels` lists a categorical column's categories."""

    name: str
    kind: Literal["number", "date", "category"] = "number"
    levels: tuple[str, ...] = ()

    @property
    def warnings(self) -> list[Alert]:
        """Categories that differ only in case, accents or stray marks are more often a slip than two things."""
        spellings: dict[str, list[str]] = {}
        for level in self.levels:
            spellings.setdefault(plain(re.sub(r"[\x00-\x1f*]|\.$", "", level)), []).append(level)
        return [
            Alert(
                "look-alike-categories",
                f"Column {self.name!r} has look-alike categories, {alike}, which count as different. "
                "Spell them one way.",
            )
            for alike in spellings.values()
            if len(alike) > 1
        ]

    def read(self, frame: pd.DataFrame) -> pd.Series:
        """This column of another table, such as target rows, read as it was when fitted."""
        found, values = read_column(frame, self.name, categorical=self.kind == "category")
        if values.isna().any():
            raise InputError(f"Column {self.name!r} is empty in row {values.isna().idxmax()}. Fill or remove it.")
        if found.kind != self.kind:
            raise InputError(
                f"Column {self.name!r} holds {found.kind} values here, but {self.kind} values in the data."
            )
        for level in found.levels:
            if level not in self.levels:
                raise unknown(f"category of {self.name!r}, not seen in the data:", level, self.levels)
        return values


def read_column(frame: pd.DataFrame, name: str, *, categorical: bool = False) -> tuple[Column, pd.Series]:
    """The column's kind, and its values with NaN for empty cells."""
    cells = frame[find_column(name, frame.columns)]
    if categorical or isinstance(cells.dtype, pd.CategoricalDtype):
        return _categories(name, cells)
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.start_time
    if pd.api.types.is_datetime64_any_dtype(cells):
        return Column(name, "date"), _days(pd.to_datetime(cells, utc=True))
    if pd.api.types.is_timedelta64_dtype(cells) or pd.api.types.is_complex_dtype(cells):
        raise InputError(f"Column {name!r} has type {cells.dtype}. Convert it to real numbers.")
    if pd.api.types.is_numeric_dtype(cells):
        return Column(name), _finite(name, cells.astype(float))

    text = cells.astype("str").str.strip().replace({"": None})
    text = text.mask(text.str.lower().isin(_NOT_AVAILABLE))
    present = text.dropna()
    numbers = _numbers(name, text, frame.attrs.get("decimal_comma", False))
    if numbers.notna().any() or present.empty:
        _refuse(name, text, numbers.isna() & text.notna(), "among numbers. Correct the cell or empty it")
        return Column(name), _finite(name, numbers)
    is_date = present.str.fullmatch(f"{_ISO_DATE}|{_LOCAL_DATE}|{_NAMED_MONTH}", case=False)
    if is_date.any() or isinstance(cells.iloc[0], date):
        return Column(name, "date"), _dates(name, text)
    decorated = present.str.fullmatch(_DECORATED_NUMBER)
    if decorated.all():
        _refuse(name, present, decorated, "as text. Save plain numbers, or name the column as categorical")
    return _categories(name, cells)


def _refuse(name: str, cells: pd.Series, bad: pd.Series, reason: str) -> None:
    if bad.any():
        position = int(np.argmax(bad.to_numpy()))
        cell = str(cells.iloc[position])[:80]
        raise InputError(f"Column {name!r} has {cell!r} in row {cells.index[position]} {reason}.")


def _finite(name: str, values: pd.Series) -> pd.Series:
    _refuse(name, values, values.abs() > 1e100, "where a finite number, at most 1e100, is needed")
    return values


def _numbers(name: str, text: pd.Series, decimal_comma: bool) -> pd.Series:
    text = text.str.replace("−", "-")
    comma = text.str.fullmatch(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")
    if comma.any():
        grouped = text.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}")
        dotted = text.str.contains(".", regex=False)
        _refuse(name, text, dotted, "beside numbers with commas. Save it without thousands separators")
        if not decimal_comma and grouped[comma].all():
            _refuse(name, text, comma, "where the comma could mark decimals or thousands. Save plain numbers")
        text = text.mask(comma, text.str.replace(",", "."))
    elif decimal_comma:
        dotted = text.str.contains(".", regex=False)
        if text[dotted].str.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}").all():
            _refuse(name, text, dotted, "where the point could mark decimals or thousands. Use decimal commas")
    # to_numeric finds the numbers, but only astype rounds them correctly.
    return text.where(pd.to_numeric(text, errors="coerce").notna()).astype(float)


def _dates(name: str, text: pd.Series) -> pd.Series:
    def parse(day_first: bool) -> pd.Series:
        return pd.to_datetime(text, format="mixed", dayfirst=day_first, utc=True, errors="coerce")

    _refuse(name, text, text.notna() & ~text.str.contains(r"\d{4}"), "with no century. Write dates as YYYY-MM-DD")
    local = text.str.fullmatch(_LOCAL_DATE)
    day_first = False
    if local.any():
        first, second = (text[local].str.extract(r"(\d+)\D(\d+)").astype(int).max() > 12).tolist()
        day_first = first or bool(text[local].str.match(r"\d+\.").all())
        if day_first == second or not local[text.notna()].all():
            _refuse(name, text, local, "where day and month could be either way round. Write dates as YYYY-MM-DD")
    parsed = parse(day_first)
    _refuse(name, text, parsed.isna() & text.notna(), "among dates. Write dates as YYYY-MM-DD")
    return _days(parsed)


def _days(times: pd.Series) -> pd.Series:
    return (times - EPOCH) / pd.Timedelta(days=1)


def as_dates(days: np.ndarray) -> pd.DatetimeIndex:
    return pd.to_datetime(np.round(np.asarray(days) * 86400), unit="s")


def _categories(name: str, cells: pd.Series) -> tuple[Column, pd.Series]:
    # A site numbered 1 is the same site whether a reader made it "1" or 1.0.
    labels = cells.astype("str").str.normalize("NFKC").str.strip()
    labels = labels.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True).replace({"": None})
    # Among numbered categories NA is a gap; among names it may be one, such as North America.
    is_gap = labels.str.lower().isin(_NOT_AVAILABLE)
    numbered = labels[~is_gap].dropna().str.fullmatch(r"-?\d+(\.\d+)?").all()
    labels = labels.mask(is_gap & numbered)
    distinct = labels.dropna().unique()
    remedy = "Merge rare ones, or leave the column out."
    limits.require_at_most(f"categories in {name!r}", len(distinct), limits.CATEGORIES, remedy)
    return Column(name, "category", tuple(sorted(distinct, key=float if numbered else str))), labels
