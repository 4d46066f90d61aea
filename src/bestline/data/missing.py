"""Values that stand for "missing": those that the user names, and those that look like such codes."""

import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.basics.names import find_column, matching_columns
from bestline.data.spread import is_common, is_far_out

_NINES = r"-?9{2,}(?:\.9+)?|-9\.9+|-9{3,}\.\d+"
# Other usual codes: 998, 777, 8888, 1000000, and the ends of the integer types.
_CODES = r"-?(?:9{2,}[678]|777|888|([1-8])\1{3,}|10{5,}|[\d.]+e\+[3-9]\d|1e\+\d+|255|3276[78]|65535)"
# Any value is suspect if it is repeated, and lies this many ranges from at least this many distinct values.
_FAR, _FEWEST_OTHERS = 3, 8
_MOST_CODES, _FAR_FROM_FEW = 3, 5
_BY_CHANCE = 0.01


def _as_numbers(text: pd.Series) -> pd.Series:
    # Three digits after a comma may be thousands, so such a cell matches only as it is spelt.
    text = text.str.replace("−", "-").str.replace(r",(\d{1,2}|\d{4,})$", r".\1", regex=True)
    return text.where(pd.to_numeric(text, errors="coerce").notna()).astype(float)


def without_codes(frame: pd.DataFrame, na_values: Any) -> pd.DataFrame:
    """The table with those values emptied. As in pandas: one, a list, or either by column; -999 matches -999.0."""
    is_by_column = isinstance(na_values, Mapping)
    named = {find_column(str(name), frame.columns): v for name, v in na_values.items()} if is_by_column else {}
    frame = frame.copy(deep=False)
    counts = {}
    for position, (header, cells) in enumerate(list(frame.items())):
        given = named.get(header, []) if is_by_column else na_values
        listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if not all(isinstance(value, str | Real) and not isinstance(value, bool) for value in listed):
            raise InputError(f"na_values must be numbers or texts, as in [-999, 'ND'], not {given!r:.60}.")
        if not is_by_column or header in named:
            counts[header] = len(listed)
        codes = pd.Series([str(value).strip() for value in listed], dtype="str")
        text = cells.astype("str").str.strip()
        if (is_code := text.isin(codes) | _as_numbers(text).isin(_as_numbers(codes).dropna())).any():
            frame.isetitem(position, (cells.astype(object) if cells.dtype == bool else cells).mask(is_code))
    frame.attrs["na_values_given"] = counts
    return frame


def vet_codes(frame: pd.DataFrame, numbers: pd.DataFrame, response: str) -> list[Alert]:
    """Refuse values of these columns that look like codes, unless the user has said what is missing in them."""
    given = frame.attrs.get("na_values_given", {})
    warnings = []
    refused = []
    listed = set[float]()
    for name, values in numbers.items():
        said = next((given[header] for header in matching_columns(name, frame.columns) if header in given), None)
        codes, far = _suspects(values.to_numpy(float))
        if said == 0 or not codes | far:
            continue
        is_suspect = values.isin(codes | far)
        finding = (
            f"Column {name!r} has {' or '.join(_shown(codes | far))} in {is_suspect.sum():,} of its rows (the first is "
            f"row {is_suspect.idxmax()}), and all other values are from {values[~is_suspect].min():.6g} to "
            f"{values[~is_suspect].max():.6g}."
        )
        if codes and said is None and _would_matter(numbers, str(name), codes, response):
            refused.append(finding)
            listed |= codes | far
        else:
            message = f"{finding} It was fitted as a measurement. If it means missing, give {_flags(codes | far)}."
            warnings.append(Alert("missing-value-code", message))
    if refused:
        raise InputError(
            f"{' '.join(refused)} If that means missing, give {_flags(listed)}. If it is a measurement, give "
            "na_values=[]."
        )
    return warnings


def _would_matter(numbers: pd.DataFrame, name: str, codes: set[float], response: str) -> bool:
    """A far or negative code always does. A 99 not far above the others may be a measurement, and harmless."""
    is_code = numbers[name].isin(codes).to_numpy()
    others = numbers[name].to_numpy()[~is_code]
    is_near = all(0 < code <= others.max() + _FAR * np.ptp(others) for code in codes)
    can_tell = response in numbers and len(others) >= 2 * numbers.shape[1]
    if not (is_near and can_tell):
        return True
    return changes_the_line(numbers.drop(columns=response).to_numpy(), numbers[response].to_numpy(), is_code)


def codes_beside(values: np.ndarray, fitted: np.ndarray) -> list[str]:
    """Those of some new values that are written in nines, far from all the others and from the fitted ones."""
    return _shown(_far_nines(np.union1d(values, fitted)) - set(fitted))


def _shown(codes: set[float]) -> list[str]:
    return [f"{code:.15g}" for code in sorted(codes)]


def _flags(codes: set[float]) -> str:
    return f"na_values=[{', '.join(_shown(codes))}]"


def _far_nines(distinct: np.ndarray) -> set[float]:
    ends = {*distinct[:_MOST_CODES], *distinct[-_MOST_CODES:]}
    nines = [value for value in ends if re.fullmatch(_NINES, f"{value:.7g}")]
    rest = distinct[~np.isin(distinct, nines)]
    if len(rest) < 2:
        return set()
    # Beside a few other values, as a price of 99 is beside 19, 29 and 49, it must lie much further out.
    least = np.ptp(rest) * (1 if len(rest) >= _FEWEST_OTHERS else _FAR_FROM_FEW)
    return {v for v in nines if v < 0 <= rest[0] or max(v - rest[-1], rest[0] - v) > least}


def _suspects(values: np.ndarray) -> tuple[set[float], set[float]]:
    """The values that look like codes, and those that are only repeated and far from all the others."""
    codes = _far_nines(np.unique(values))
    distinct, counts = np.unique(values[~np.isin(values, list(codes))], return_counts=True)
    far = set[float]()
    for size in range(1, min(_MOST_CODES, len(distinct) - _FEWEST_OTHERS) + 1):
        for end in (slice(size), slice(-size, None)):
            others = np.delete(distinct, end)
            is_written_so = all(re.fullmatch(_CODES, f"{value:.15g}") for value in distinct[end])
            if (counts[end].min() > 1 or is_written_so) and all(is_far_out(v, others, _FAR) for v in distinct[end]):
                far |= set(distinct[end])
        # A few negative whole numbers, repeated and set apart, among values that are otherwise never negative.
        low, others = distinct[:size], distinct[size:]
        is_apart = low[-1] < 0 <= others[0] and others[0] - low[-1] > 2 * np.median(np.diff(others))
        if is_apart and counts[:size].min() > 1 and np.isin(low, [-1, -8, -9, -77, -88, -97, -98]).all():
            codes |= set(low)
    # Many zeros are a result, such as "none", and a few among large values are a gap.
    is_rare_zero = not is_common(values)[values == 0].any()
    for value in far:
        is_only_negative = value < 0 <= distinct[~np.isin(distinct, list(far))].min()
        if is_only_negative or re.fullmatch(_CODES, f"{value:.15g}") or (value == 0 and is_rare_zero):
            codes.add(value)
    return codes, far - codes


def changes_the_line(x: np.ndarray, y: np.ndarray, is_left_out: np.ndarray) -> bool:
    """Whether the line of the rows that are kept is off that of all rows, by Hausman's test and by a standard error."""
    from scipy.linalg import orth, pinvh

    if np.sum(~is_left_out) < 2 * (x.shape[1] + 1) or not is_left_out.any():
        return False
    terms = orth(np.column_stack([np.ones(len(x)), (x - x.mean(axis=0)) / x.std(axis=0).clip(1e-300)]), 1e-9)
    residuals = y - terms @ (y @ terms)
    operator = np.zeros_like(terms.T)
    operator[:, ~is_left_out] = np.linalg.pinv(terms[~is_left_out])
    # The terms are orthonormal, so every coefficient of all the rows has the noise's own sd.
    shift = operator @ residuals
    noise = residuals @ residuals / (len(y) - terms.shape[1])
    change = operator - terms.T
    precision, rank = pinvh(noise * change @ change.T, rtol=1e-9, return_rank=True)
    is_large = shift @ shift > noise > 1e-20 * np.var(y)
    return bool(is_large and shift @ precision @ shift > special.chdtri(rank, _BY_CHANCE))
