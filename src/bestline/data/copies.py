"""Rows that are exact copies of others, which look like measurements without noise."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bestline.basics.alerts import Alert
from bestline.basics.batches import distinct_rows
from bestline.basics.errors import InputError
from bestline.data.observations import Observations

_FEWEST_DISTINCT = 8
# Rounded values may agree at a few repeated settings, or at many, but not at nearly all of several.
_SEVERAL, _NEARLY_ALL = 3, 0.9


def _codes(*columns: np.ndarray) -> np.ndarray:
    """The same for rows that are the same in all of these."""
    return distinct_rows(np.column_stack(columns))[1]


def _settings(data: Observations) -> np.ndarray:
    return _codes(data.x, *data.by_row.values(), *([] if data.errors is None else [data.errors]))


def _has_ties(data: Observations) -> bool:
    """Beyond those of counts, which tie all the time."""
    return not data.family.size_argument and len(np.unique(data.y)) < len(data)


def _repeats_are_copies(data: Observations, settings: np.ndarray) -> bool:
    """Whether nearly all repeated settings have only one response, and hold enough of the rows to matter."""
    rows = pd.DataFrame({"setting": settings, "y": data.y})[~data.is_censored]
    repeated = rows.groupby("setting")["y"].agg(["size", "nunique", "first"]).query("size > 1")
    is_exact = repeated["nunique"] == 1
    # The commonest value, such as a zero, may well agree by chance.
    is_commonest = repeated["first"].isin(repeated["first"][is_exact].mode()[:1])
    telling = is_exact[~(is_exact & is_commonest)]
    matter = repeated["size"][is_exact].sum() > (1 - _NEARLY_ALL) * len(data)
    return bool(matter and telling.sum() >= max(_SEVERAL, _NEARLY_ALL * len(telling)))


def without_copies(data: Observations) -> Observations:
    """With each copied row once, though it counts as often as before in a target of the observed rows.

    That is right also if each row was read again and rounded to the same value, since the copies share that rounding.
    """
    if data.structure.frequencies or data.kept is None or not _has_ties(data):
        return data
    settings = _settings(data)
    if settings.max() == len(data) - 1:
        return data
    codes = _codes(settings, data.y)
    before, counts = pd.Series(codes).groupby(codes).cumcount().to_numpy(), np.bincount(codes)[codes]
    # The whole table may be there several times over, with real repeats in it.
    pasted = np.gcd.reduce(counts) if codes.max() + 1 >= _FEWEST_DISTINCT and not data.half_widths.any() else 1
    times = np.where(_repeats_are_copies(data, settings) & ~data.is_censored, counts, pasted)
    is_kept = before < counts // times
    if is_kept.all():
        return data
    kept, sources = data.kept.copy(), np.full(len(data.kept), -1)
    kept[data.kept] = is_kept
    sources[data.kept] = pd.factorize(_codes(codes, before % (counts // times)))[0]
    message = (
        f"{np.sum(~is_kept):,} of {len(data):,} rows are exact copies of others, as row "
        f"{data.rows.index[is_kept.argmin()]} is. Copies are no new measurements, so they count only in the target. "
        "If each was measured anew, give independent=True."
    )
    once = data.take(np.flatnonzero(is_kept))
    by_row = once.by_row | {"copies": 1.0 * times[is_kept]}
    warnings = *data.warnings, Alert("copied-rows", message)
    return replace(once, kept=kept, sources=sources, table=data.table, by_row=by_row, warnings=warnings)


def require_real_frequencies(data: Observations) -> None:
    """A column of weights, or of the readings behind each mean, would make the noise seem to be zero."""
    is_vouched_for = data.structure.independent or data.errors is not None
    if not is_vouched_for and _has_ties(data) and _repeats_are_copies(data, _settings(data)):
        raise InputError(
            f"By {data.structure.frequencies!r}, nearly all repeats of a setting have exactly the same "
            f"{data.response}, as if there were no noise. If each row is a mean, give its standard_errors= instead. "
            "For survey weights, give weights= and over='population'. If so many were measured, give independent=True."
        )
