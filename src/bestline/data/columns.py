"""What a column holds (numbers, dates or categories), and its cells as clean values."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from bestline.basics import limits
from bestline.basics.errors import InputError, unknown
from bestline.basics.names import find_column, matching_columns, plain
from bestline.data import times
from bestline.data.numbers import GAPS, Marks, as_numbers, refuse, without_unit
from bestline.data.spellings import usual_spelling

_HOURS = "holds times, read as hours (or as minutes, if a pair such as 1:30 means minutes and seconds)"
CENSORING_MARK = r"^[<>≤≥]=? ?"
_DECORATED_NUMBER = r"[-+($€£']{0,2}\s?\d[\d.,:'\s]*(?:[%$€£)-]|\s[^\d\s]{1,4}|[^\d\s]{2,4})?"

# Typographers' spaces and signs, and the full-width forms of East Asian keyboards.
_AS_ASCII = str.maketrans("\u00a0\u2009\u202f−’０１２３４５６７８９．，＋－", "   -'0123456789.,+-")


@dataclass(frozen=True)
class Column:
    """Dates count as days since 1970. `levels` lists a categorical column's categories, the baseline first."""

    name: str
    kind: Literal["number", "date", "category"] = "number"
    levels: tuple[str, ...] = ()
    unit: str = ""
    # How cells that were not plain numbers were read, to follow the column's name in a sentence.
    reading: str = ""
    # For dates that had one, such as Europe/Oslo or UTC+02:00.
    zone: str = ""

    def as_dates(self, days: np.ndarray) -> pd.DatetimeIndex:
        """Values of a date column as dates again, in its time zone."""
        return times.as_dates(days, self.zone)

    @property
    def notes(self) -> list[str]:
        if self.levels:
            return [f"{self.name} is categorical, with {len(self.levels)} categories."]
        if self.kind == "date":
            return [f"{self.name} is a date: slopes are per day, and its zero is 1970-01-01."]
        return [f"{self.name} {self.reading}."] if self.reading else []

    def level(self, value: object) -> str:
        """The category that a value given by the user means."""
        (label,) = labels_in(pd.Series([value], dtype=object))[0]
        if pd.isna(label) or (label := usual_spelling(label, self.levels)) not in self.levels:
            raise unknown(f"category of {self.name!r}:", value, self.levels)
        return label

    def read(self, frame: pd.DataFrame, *, may_be_empty: bool = False) -> pd.Series:
        """This column of another table, such as target rows, read as it was when fitted."""
        if not matching_columns(self.name, frame.columns):
            found = ", ".join(map(repr, frame.columns[:10]))
            raise InputError(f"These rows need a column {self.name!r}, which the fit uses. They have {found}.")
        column, values = read_column(frame, self.name, self.kind)
        if may_be_empty and not values.count():
            return values
        if values.isna().any() and not may_be_empty:
            raise InputError(f"Column {self.name!r} is empty in row {values.isna().idxmax()}. Fill or remove it.")
        if column.kind != self.kind:
            raise InputError(
                f"Column {self.name!r} holds {column.kind} values here, but {self.kind} values in the data."
            )
        if column.unit and self.unit and column.unit != self.unit:
            raise InputError(f"Column {self.name!r} is in {column.unit} here, but in {self.unit} in the data.")
        spelt = {level: usual_spelling(level, self.levels) for level in column.levels}
        for level in spelt.values():
            if level not in self.levels:
                raise unknown(f"category of {self.name!r}, not seen in the data:", level, self.levels)
        return values.map(spelt) if spelt else values


def read_column(frame: pd.DataFrame, name: str, kind: str | None = None) -> tuple[Column, pd.Series]:
    """The column, and its values with NaN for empty cells. `kind` settles what the cells leave open."""
    cells = frame[find_column(name, frame.columns)]
    if kind == "category" or isinstance(cells.dtype, pd.CategoricalDtype):
        return _categories(name, cells, frame.attrs.get("is_order_incidental", False))
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.start_time
    if pd.api.types.is_datetime64_any_dtype(cells):
        return Column(name, "date", zone=times.zone_of(cells.min())), times.days(pd.to_datetime(cells, utc=True))
    if pd.api.types.is_timedelta64_dtype(cells):
        return Column(name, unit="hour", reading=_HOURS), cells / pd.Timedelta(hours=1)
    if pd.api.types.is_complex_dtype(cells):
        raise InputError(f"Column {name!r} has type {cells.dtype}. Convert it to real numbers.")
    if pd.api.types.is_numeric_dtype(cells):
        return Column(name), _finite(name, cells.astype(float))

    text = cells.astype("str")
    if not text.str.isascii().all():
        text = text.str.translate(_AS_ASCII)
    text = text.str.strip()
    text = text.mask(text.str.lower().isin(["", *GAPS]))
    if text.count() and pd.isna(pd.to_numeric(text.dropna().head(1), errors="coerce").item()):
        if kind != "date" and (years := times.fiscal_years(text)) is not None:
            return Column(name, unit="year", reading="holds years that straddle two, each read as its first"), years
        if text.str.contains(r":|[a-zA-Z] ?\d", regex=True).any() and (hours := times.hours(name, text)) is not None:
            return Column(name, unit="hour", reading=_HOURS), hours
    bare, unit = without_unit(name, text)
    numbers, separator = as_numbers(name, bare, frame.attrs.get("marks", Marks()))
    if numbers.notna().any() or not text.count():
        remedy = (
            f"If the column holds labels, write C({name if name.isidentifier() else f'`{name}`'}) in the formula, or "
            "name it as categorical. If the cell means missing, give it as na_values=. If the table "
            "ends above it, give lines=. Otherwise correct it"
        )
        reason = (
            "among numbers. That is a censored value, and only the response of bestline's own fit can be censored: "
            "a row whose input is not known has no place on the curve. If the column holds labels, name it as "
            "categorical"
        )
        refuse(name, text, text.str.match(CENSORING_MARK + r"[-+]?[.,]?\d"), reason)
        refuse(name, text, numbers.isna() & text.notna(), f"among numbers. {remedy}")
        readings = ([f"is in {unit}"] if unit else []) + ([f"has {separator!r} between thousands"] if separator else [])
        return Column(name, unit=unit, reading=" and ".join(readings)), _finite(name, numbers)
    if times.has_dates(text):
        days, zone = times.dates(name, text)
        return Column(name, "date", zone=zone), days
    decorated = text.dropna().str.fullmatch(_DECORATED_NUMBER)
    if decorated.all():
        refuse(name, text.dropna(), decorated, "as text. Save plain numbers, or name the column as categorical")
    return _categories(name, cells)


def _finite(name: str, values: pd.Series) -> pd.Series:
    refuse(name, values, values.abs() > 1e100, "where a finite number, at most 1e100, is needed")
    return values


def labels_in(cells: pd.Series) -> tuple[pd.Series, bool]:
    """The cells as labels, and whether those are all numbers."""
    # A site numbered 1 is the same site whether a reader made it "1" or 1.0.
    labels = cells.astype("str").str.normalize("NFKC").str.strip()
    labels = labels.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True).replace({"": None})
    # Among numbered categories NA is a gap; among names it may be one, such as North America.
    is_gap = labels.str.lower().isin(GAPS)
    numbered = labels[~is_gap].dropna().str.fullmatch(r"-?\d+(\.\d+)?").all()
    return labels.mask(is_gap & numbered), bool(numbered)


def _categories(name: str, cells: pd.Series, is_order_incidental: bool = False) -> tuple[Column, pd.Series]:
    labels, numbered = labels_in(cells)
    distinct = labels.dropna().unique()
    limits.require_at_most(
        f"categories in {name!r}", len({*map(plain, distinct)}), limits.LEVELS, limits.FEWER_CATEGORIES
    )
    levels = sorted(distinct, key=float if numbered else str)
    if isinstance(cells.dtype, pd.CategoricalDtype) and (cells.cat.ordered or not is_order_incidental):
        declared = [*map(str, cells.cat.categories)]
        # pandas sorts labels as text unless it is told an order, which would put 10 before 2.
        if declared != sorted(declared):
            levels.sort(key=cells.cat.codes.groupby(labels.to_numpy()).min().get)
    return Column(name, "category", tuple(levels)), labels
