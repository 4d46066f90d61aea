"""Dates as days since 1970, durations and times of day as hours, and years that straddle two as the first."""

import calendar
from datetime import timezone

import numpy as np
import pandas as pd

from bestline.data.numbers import refuse

EPOCH = pd.Timestamp("1970-01-01", tz="UTC")
_HOUR = pd.Timedelta(hours=1)
_ISO_DATE = r"\d{4}(?:-\d\d|[-/]\d{1,2}[-/]\d{1,2}(?:[T ].*)?)"
_LOCAL_DATE = r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}(?: .*)?"
_MONTH = "|".join(f"{month}|{month[:3]}" for month in calendar.month_name[1:]) + "|Sept"
_NAMED_MONTH = rf"(?:\d{{1,2}}[ -])?(?:{_MONTH})[ -](?:\d{{1,2}},? )?\d\d(?:\d\d)?(?: .*)?"
_QUARTER = r"\d{4}[- ]?Q[1-4]"
_ZONE = r"\d:\d\d.*(?:Z|UTC|GMT|[-+]\d\d?(?::?\d\d)?)$"
_CLOCK = r"^(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?$"
_DILUTION, _TIME_ONLY = r"1 ?: ?[1-9][\d,.]*", r"\d+:0\d|(?!1 ?:)\d+:\d\d$"
_PART = r"\d+(?:\.\d+)? ?(?:days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s)"
_DURATION = rf"-?\d+ days?,? [-+]?\d+:\d\d:[\d.]+|(?:{_PART} ?)+"
_AMOUNT = r"(\d+(?:[.,]\d+)?)"
_ISO_DURATION = rf"^P(?:{_AMOUNT}W)?(?:{_AMOUNT}D)?(?:T(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?$"
# A spreadsheet's time of 24 hours or more comes out as a date in its first year.
_PAST_A_DAY = r"1900-\d\d-\d\d[ T]\d\d:\d\d:[\d.]+"


def has_dates(text: pd.Series) -> bool:
    return bool(text.str.fullmatch(f"{_ISO_DATE}|{_LOCAL_DATE}|{_NAMED_MONTH}|{_QUARTER}", case=False).any())


def fiscal_years(text: pd.Series) -> pd.Series | None:
    """The first year of each, if every cell is a year and the next, as 2007-08 or 2007/2008 is."""
    if not text.dropna().str.fullmatch(r"(?:FY ?)?\d{4}[-–/]\d\d(?:\d\d)?").all():
        return None
    first, second = (text.str.extract(r"(\d{4})\D(\d+)")[k].astype(float) for k in (0, 1))
    return first if ((first + 1 - second) % 100).dropna().eq(0).all() else None


def hours(name: str, text: pd.Series) -> pd.Series | None:
    """If the cells are durations or times of day."""
    if (is_ratio := text.str.fullmatch(_DILUTION)).sum() > text.count() / 2 and not text.str.match(_TIME_ONLY).any():
        reason = (
            "which may be a dilution, meant as a share (0.1 for 1:10) or as a factor (10), or may be a time. Write the "
            "numbers that you mean, or times as h:mm:ss, or name the column as categorical"
        )
        refuse(name, text, is_ratio, reason)
    is_clock = text.str.lower().str.fullmatch(_CLOCK)
    is_duration = text.str.fullmatch(_DURATION)
    is_iso = text.str.fullmatch(_ISO_DURATION) & text.str.contains(r"\d")
    is_past_a_day = text.str.fullmatch(_PAST_A_DAY) & is_clock.any()
    if (is_clock | is_duration | is_iso | is_past_a_day).sum() <= text.count() / 2:
        return None
    parts = text.str.lower().str.extract(_CLOCK)
    hour, minute, second = (parts[k].astype(float) for k in (1, 2, 3))
    is_pair = second.isna() & parts[4].isna() & (hour + minute > 0) & second.notna().any()
    reason = "beside times with seconds, so it could be hours and minutes, or minutes and seconds"
    refuse(name, text, is_pair, f"{reason}. Write each as h:mm:ss")
    hour = hour.mask(parts[4].notna(), hour % 12 + 12 * parts[4].eq("pm"))
    values = np.where(parts[0].eq("-"), -1, 1) * (hour + minute / 60 + second.fillna(0) / 3600)
    values = values.fillna(pd.to_timedelta(text.where(is_duration), errors="coerce") / _HOUR)
    if is_iso.any():  # pandas misreads their fractions.
        amounts = text.str.replace(",", ".").str.extract(_ISO_DURATION).astype(float)
        values = values.fillna((amounts * [168, 24, 1, 1 / 60, 1 / 3600]).sum(axis=1, min_count=1))
    if is_past_a_day.any():
        stamps = pd.to_datetime(text.where(is_past_a_day), format="ISO8601", errors="coerce")
        # Spreadsheets count a 29 February 1900.
        values = values.fillna((stamps - pd.Timestamp("1899-12-31")) / _HOUR + 24 * (stamps.dt.month > 2))
    refuse(name, text, text.notna() & values.isna(), "among times. Write each as h:mm:ss")
    steps = values.dropna().diff()
    if len(steps) > 3 and values.max() < 24 and (steps < 0).sum() == 1 and steps.min() + 24 < 3 * steps.max():
        refuse(name, text.dropna(), steps < 0, "where the times seem to pass midnight. Give each its date")
    return values


def dates(name: str, text: pd.Series) -> tuple[pd.Series, str]:
    """The days, and any time zone: that of the earliest, where the clocks changed."""
    for quarter in range(4):
        text = text.str.replace(rf"(?i)^(\d{{4}})[- ]?Q{quarter + 1}$", rf"\1-{3 * quarter + 1:02}-01", regex=True)
    # The parser reads UTC+02:00 as POSIX would, two hours behind.
    text = text.str.replace(r"(?i)\(?(?:UTC|GMT) ?([-+][\d:]+)\)?$", r"\1", regex=True)
    is_zoned = text.str.contains(_ZONE)
    if is_zoned.any():
        refuse(name, text, text.notna() & ~is_zoned, "with no time zone, beside times that have one. Give all one")

    def parse(day_first: bool) -> pd.Series:
        return pd.to_datetime(text, format="mixed", dayfirst=day_first, utc=True, errors="coerce")

    refuse(name, text, text.str.lower().str.fullmatch(_CLOCK), "with no date, among dates. Give each time its date")
    refuse(name, text, text.notna() & ~text.str.contains(r"\d{4}"), "with no century. Write dates as YYYY-MM-DD")
    local = text.str.fullmatch(_LOCAL_DATE)
    day_first = False
    if local.any():
        first, second = (text[local].str.extract(r"(\d+)\D(\d+)").astype(int).max() > 12).tolist()
        day_first = first or bool(text[local].str.match(r"\d+\.").all())
        if day_first == second or not local[text.notna()].all():
            refuse(name, text, local, "where day and month could be either way round. Write dates as YYYY-MM-DD")
    parsed = parse(day_first)
    refuse(name, text, parsed.isna() & text.notna(), "among dates. Write dates as YYYY-MM-DD")
    return days(parsed), zone_of(pd.Timestamp(text.iloc[parsed.argmin()])) if is_zoned.any() else ""


def zone_of(time: pd.Timestamp) -> str:
    """Its name, such as Europe/Oslo, or else its offset; "" for none."""
    return "" if time.tzinfo is None else getattr(time.tzinfo, "key", None) or str(timezone(time.utcoffset()))


def days(times: pd.Series) -> pd.Series:
    return (times - EPOCH) / pd.Timedelta(days=1)


def as_dates(days: np.ndarray, zone: str = "") -> pd.DatetimeIndex:
    dates = pd.to_datetime(np.round(np.asarray(days) * 86400), unit="s")
    return dates.tz_localize("UTC").tz_convert(zone) if zone else dates
