"""Numbers as people write them: with decimal commas, thousands separators and units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bestline.basics.errors import InputError

GAPS = ["na", "nan", "n/a", "#n/a", "null"]
THOUSANDS = (",", ".", "none")
STARTS_AS_NUMBER = r"[-+−($€£¥\s]{0,3}[.,]?\d"
_NUMBER = r"\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?|[.,]\d+"
_WITH_UNIT = rf"^([-+]?)([$€£¥]?) ?([-+]?(?:{_NUMBER})) ?([^\d\s.,:()+-][^\s\d]{{0,7}}\d?)?$"
# Other single letters, and these endings, make labels: 2D, 3b, 1st.
_UNIT_LETTERS = set("VAWKCFJNLTMslmghdwykx%‰°Ω$€£¥")
_ORDINALS = {"st", "nd", "rd", "th"}


@dataclass(frozen=True)
class Marks:
    """The decimal mark that a table's cells or its separator suggest, and any thousands separator that was given."""

    decimal: str = ""
    thousands: str | None = None
    is_certain: bool = False

    @classmethod
    def of(cls, sample: pd.DataFrame, delimiter: str) -> "Marks":
        cells = pd.Series(sample.to_numpy().ravel(), dtype="str")
        plain = {m: (cells.str.fullmatch(rf"-?\d*[{m}]\d+") & ~_is_grouped(cells, m)).any() for m in ".,"}
        shown = [mark for mark, is_shown in plain.items() if is_shown]
        # Spreadsheets write semicolons where the comma is the decimal mark.
        return cls(shown[0] if len(shown) == 1 else "," if delimiter == ";" else "")


def refuse(name: str, cells: pd.Series, bad: pd.Series, reason: str) -> None:
    if bad.any():
        position = int(np.argmax(bad.to_numpy()))
        cell = str(cells.iloc[position])[:80]
        raise InputError(f"Column {name!r} has {cell!r} in row {cells.index[position]} {reason}.")


def _is_grouped(text: pd.Series, mark: str, *, groups: str = "") -> pd.Series:
    return text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}}){groups}")


def without_unit(name: str, text: pd.Series) -> tuple[pd.Series, str]:
    """The cells without the unit that all of them carry, and that unit. Labels such as 1a and 2b stay as they are."""
    present = text.dropna()
    if not present.head(50).str.match(STARTS_AS_NUMBER).all() or not present.str.contains(r"[^\d.,'eE+\s-]").any():
        return text, ""
    parts = text.str.extract(_WITH_UNIT).fillna("")
    number = parts[0] + parts[2]
    unit = (parts[1] + parts[3]).where(text.notna())
    units = set(unit.dropna()) - {""}
    is_label = any(u.lower() in _ORDINALS or (len(u) == 1 and u not in _UNIT_LETTERS) for u in units)
    if is_label or not units or number[text.notna()].eq("").any():
        return text, ""
    usual = unit[unit.ne("")].mode().iloc[0]
    # Nothing is nothing in any unit.
    differs = text.notna() & unit.ne(usual) & ~number.str.fullmatch("0+")
    refuse(name, text, differs, f"beside values in {usual}. Use one unit, or name the column as categorical")
    return number.where(text.notna()), usual


def _thousands_mark(name: str, text: pd.Series, marks: Marks) -> str:
    """Which of point and comma separates thousands in this column, if either."""
    if marks.thousands:
        is_decimal = marks.is_certain and marks.thousands == marks.decimal
        return "" if is_decimal or marks.thousands == "none" else marks.thousands
    numeric = text.str.fullmatch(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")
    has = {mark: numeric & text.str.contains(mark, regex=False) for mark in ".,"}
    for mark, other in (",.", ".,"):
        if text.str.fullmatch(
            rf"[-+]?[1-9]\d{{0,2}}(?:(?:[{mark}]\d{{3}})+[{other}]\d+|(?:[{mark}]\d{{3}}){{2,}})"
        ).any():
            return mark
    for mark, other in (",.", ".,"):
        if (
            not has[mark].any()
            or (marks.is_certain and mark == marks.decimal)
            or not _is_grouped(text[has[mark]], mark).all()
        ):
            continue
        whole = pd.to_numeric(text[numeric & ~has[mark] & ~has[other]], errors="coerce").abs()
        whole = whole[whole > 0]
        marked = text[has[mark]]
        # A program that writes 1.050 for a fraction also writes 900.000, and fractions are not usually the smaller.
        looks_grouped = (
            len(whole) > 0
            and whole.max() < 1000
            and (
                marked.str.endswith("0").any()
                or whole.median() > 5 * marked.str.replace(",", ".").astype(float).abs().median()
            )
        )
        if looks_grouped or has[other].any() or mark != (marks.decimal or "."):
            word = "comma" if mark == "," else "point"
            remedy = f'Give thousands="{mark}" for thousands, or thousands="none" for decimals'
            refuse(name, text, has[mark], f"where the {word} could mark decimals or thousands. {remedy}")
    return ""


def as_numbers(name: str, text: pd.Series, marks: Marks) -> tuple[pd.Series, str]:
    """The values, with NaN where a cell is no number; and any thousands separator that they had."""
    separator = ""
    if text.str.contains(r"[ ']").any():
        is_spaced = text.str.fullmatch(r"[-+]?[1-9]\d{0,2}(?:[ ']\d{3})+(?:[.,]\d+)?")
        separator = text[is_spaced].str.extract("([ '])")[0].iloc[0] if is_spaced.any() else ""
        text = text.mask(is_spaced, text.str.replace("[ ']", "", regex=True))
    if mark := _thousands_mark(name, text, marks):
        other = ",."[mark == ","]
        is_grouped = _is_grouped(text, mark, groups=rf"+(?:[{other}]\d+)?")
        is_stray = text.str.fullmatch(rf"[-+]?\d*[{mark}][\d.,]+") & ~is_grouped
        refuse(name, text, is_stray & is_grouped.any(), f"beside numbers in which {mark!r} separates thousands")
        separator = mark if is_grouped.any() else separator
        text = text.mask(is_grouped, text.str.replace(mark, ""))
    if (comma := text.str.fullmatch(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")).any():
        refuse(name, text, text.str.contains(".", regex=False), "beside numbers with decimal commas. Use one mark")
        text = text.mask(comma, text.str.replace(",", "."))
    # to_numeric finds the numbers, but only astype rounds them correctly.
    return text.where(pd.to_numeric(text, errors="coerce").notna()).astype(float), separator
