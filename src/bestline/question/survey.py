"""Weights on target rows that are the fitted rows themselves: a survey's, or only an emphasis on some inputs?"""

import numpy as np
import pandas as pd

from bestline.basics.errors import InputError
from bestline.basics.names import matching_columns
from bestline.data.columns import read_column
from bestline.data.observations import Observations
from bestline.data.spread import asinh_warping
from bestline.formulas.expressions import Expression

# Weights follow from the inputs if a smooth function of those leaves less than this share of their variance.
_UNEXPLAINED = 1e-3
# In sds of a column.
_ROUNDING = 1e-3


def sampling_weights(
    data: Observations, frame: pd.DataFrame, rows: pd.DataFrame, weights: np.ndarray
) -> np.ndarray | None:
    """A weight for each fitted row, if the target's `rows`, read from `frame`, are fitted ones and may be a sample.

    Weights that follow from the inputs say nothing more of a row, so for them the plain target is right.
    """
    if not np.ptp(weights):
        return None
    columns = Expression(data.response).names if data.is_transformed else [data.response]
    has_response = all(matching_columns(name, frame.columns) for name in columns)
    is_used = data.of_table >= 0
    sources = data.of_table[is_used]
    given = rows.reset_index(drop=True)
    if len(frame) == len(is_used):  # With any rows that were left out.
        frame = frame[is_used]
        given = given[is_used].reset_index(drop=True)
        weights = weights[is_used]
    responses = _responses(data, frame, columns) if has_response else None
    positions = _matched(data.take(sources), given, responses, weights)
    if positions is None or _follow_from(data.x[sources[positions]], weights):
        return None
    return np.bincount(sources[positions], weights, len(data))


def _responses(data: Observations, frame: pd.DataFrame, columns: list[str]) -> np.ndarray | None:
    """On the scale of the fitted ones; None for labels and censored cells."""
    try:
        values = {name: read_column(frame, name)[1].to_numpy(float) for name in columns}
        y = Expression(data.response).evaluate(values)[0] if data.is_transformed else values[data.response]
        size = data.structure.size
        return y / (read_column(frame, size)[1].to_numpy(float) if isinstance(size, str) else size or 1)
    except ValueError:
        return None


def _matched(
    data: Observations, given: pd.DataFrame, responses: np.ndarray | None, weights: np.ndarray
) -> np.ndarray | None:
    """The fitted row that each given one is."""
    fitted = data.rows[given.columns].reset_index(drop=True)
    fitted, given = (table.set_axis(range(table.shape[1]), axis=1) for table in (fitted, given))
    if responses is not None:
        fitted = fitted.assign(y=data.y)
        given = given.assign(y=responses)
    keys = list(given.columns)
    numbers = given.select_dtypes(float).columns
    if len(given) == len(fitted) and given.drop(columns=numbers).equals(fitted.drop(columns=numbers)):
        is_close = np.abs(given[numbers] - fitted[numbers]) <= _ROUNDING * fitted[numbers].std()
        if is_close.all(axis=None):
            return np.arange(len(fitted))
    # Without responses, rows that repeat their inputs may as well be the cells of a census.
    if not keys or (responses is None and len(given) != len(fitted) and fitted.duplicated().any()):
        return None
    for key in numbers:
        given[key] = _snapped(given[key], fitted[key])
    numbered = [table.assign(copy=table.groupby(keys, dropna=False).cumcount()) for table in (given, fitted)]
    positions = numbered[0].merge(numbered[1].reset_index(), "left", on=[*keys, "copy"])["index"]
    if positions.isna().any():
        return None
    if responses is None and pd.Series(weights).groupby([given[key] for key in keys]).nunique().max() > 1:
        raise InputError(
            "The target rows are the fitted ones in another order, so their weights cannot be matched to the "
            f'responses. Keep {data.response!r} among their columns, or give over="population" with the weights.'
        )
    return positions.to_numpy(int)


def _snapped(given: pd.Series, fitted: pd.Series) -> np.ndarray:
    """Each value as the fitted one that it is, but for rounding in a file."""
    known = pd.Index(np.unique(fitted))
    nearest = known.to_numpy()[known.get_indexer(given.fillna(np.inf), method="nearest")]
    return np.where(np.abs(nearest - given) <= _ROUNDING * fitted.std(), nearest, given)


def _follow_from(x: np.ndarray, weights: np.ndarray) -> bool:
    """Whether rows with the same inputs have the same weight, and either they mostly repeat or it changes smoothly."""
    by_setting = pd.Series(weights).groupby(list(x.T))
    if by_setting.nunique().max() > 1:
        return False
    if by_setting.ngroups <= len(x) / 3:
        return True
    terms = [np.ones(len(x))]
    for values in (values for values in x.T if np.ptp(values)):
        centre, width = asinh_warping(values)
        scales = [values, np.arcsinh((values - centre) / width), *([np.log(values)] if values.min() > 0 else [])]
        terms += [((scale - scale.mean()) / scale.std()) ** power for scale in scales for power in (1, 2)]
    design = np.column_stack(terms)
    for target in (weights, np.log(weights)) if weights.all() else (weights,):
        if np.var(target - design @ np.linalg.lstsq(design, target)[0]) < _UNEXPLAINED * np.var(target):
            return True
    return False
