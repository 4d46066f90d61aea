"""f, a new measurement, and a formula at given rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.batches import chunks
from bestline.basics.errors import InputError, require_between
from bestline.basics.names import matching_columns
from bestline.basics.progress import counted
from bestline.basics.threads import single_blas_thread
from bestline.data.columns import Column, read_column
from bestline.data.groupings import groups_in
from bestline.data.numbers import refuse
from bestline.data.observations import Observations
from bestline.data.tables import read_table
from bestline.inference.result import Result
from bestline.linalg.mixture import Empirical
from bestline.posterior.basis.own_effects import OwnEffects
from bestline.projection.answer import Answer
from bestline.projection.groups import GroupsAnswer
from bestline.question.question import require_choice
from bestline.question.summary import on_scale

_DRAWS, _FEWEST_DRAWS = 1000, 200
# Draws times rows and random effects, past which there are fewer draws.
_MOST_EFFECTS = 6_000_000


@single_blas_thread
def bands(
    result: Result,
    x: np.ndarray,
    level: float,
    debias: bool | None = None,
    codes: Mapping[str, np.ndarray] | None = None,
    times: np.ndarray | None = None,
    sizes: np.ndarray | None = None,
) -> pd.DataFrame:
    """At points that may be in groups, whose `codes` are by grouping, at `times`, and of trials or exposure `sizes`."""
    require_choice(debias)
    posterior = result.posterior.corrected if debias or debias is None else result.posterior
    if debias and posterior is result.posterior:
        raise InputError(
            "Only the default model's f can be debiased, and not with monotone, input_errors or separation. "
            "Leave debias out."
        )
    draws = posterior.spread(_DRAWS)
    effects = None
    if codes or times is not None:
        size = len(result.observations) + sum(len(effect.lag) for effect in posterior.rows.effects)
        draws = posterior.spread(int(np.clip(_MOST_EFFECTS // size, _FEWEST_DRAWS, _DRAWS)))
        effects = OwnEffects(posterior, draws, codes or {})
    parts = []
    for part in counted(chunks(len(x), 1024)):
        given = {} if sizes is None else {"sizes": sizes[part]}
        if effects:
            own = {name: values[part] for name, values in (codes or {}).items()}
            known = effects.known(x[part], draws, own)
            f = centre = Empirical.of(posterior.given(x[part], draws, known))
            if times is not None:
                known = effects.known(x[part], draws, own, times[part])
                centre = Empirical.of(posterior.given(x[part], draws, known))
            y = posterior.measurements(x[part], draws, centre, known=known, **given)
        else:
            f = centre = posterior.pointwise(x[part], draws)
            y = posterior.measurements(x[part], draws, f, **given)
        parts.append(np.column_stack([f.mean, f.sd, *f.interval(level), *y.interval(level), centre.mean]))
    table = pd.DataFrame(np.vstack(parts), columns=["mean", "sd", "lower", "upper", "y_lower", "y_upper", "y_mean"])
    return table.drop(columns="y_mean") if times is None else table


def _times_in(data: Observations, frame: pd.DataFrame) -> np.ndarray | None:
    """If the noise is serial, and these rows say when they are."""
    if not (name := data.structure.time) or not matching_columns(name, frame.columns):
        return None
    column, values = read_column(frame, name)
    if column.levels:
        raise InputError(f"Column {name!r} is the time, so it must hold numbers or dates. Correct it, or leave it out.")
    return values.to_numpy(float)


def _sizes_in(data: Observations, frame: pd.DataFrame) -> np.ndarray | None:
    """If these rows have the column of trials or exposure. An empty cell is the typical one."""
    if not isinstance(name := data.structure.size, str) or not matching_columns(name, frame.columns):
        return None
    sizes = Column(name).read(frame, may_be_empty=True).fillna(np.quantile(data.sizes, 0.5, method="lower"))
    for is_bad, problem, _ in data.family.refusals(0 * sizes.to_numpy(), sizes.to_numpy()):
        refuse(name, sizes, pd.Series(is_bad, sizes.index), problem)
    return sizes.to_numpy(float)


def _with_empty_rows(table: pd.DataFrame, is_whole: np.ndarray, rows: Any, data: Observations) -> pd.DataFrame:
    table = table.set_axis(np.flatnonzero(is_whole)).reindex(range(len(is_whole)))
    return on_scale(table.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else table, data)


def _whole(rows: pd.DataFrame) -> np.ndarray:
    if not (is_whole := rows.notna().all(axis=1).to_numpy()).any():
        empty = ", ".join(map(repr, rows.columns[rows.isna().any()]))
        raise InputError(f"Every row has an empty cell in {empty}, so there is nothing to predict. Fill some.")
    return is_whole


def predict(result: Result, rows: Any, level: float, debias: bool | None = None) -> pd.DataFrame:
    require_between("level", level, 0, 1)
    data = result.observations
    frame = read_table(rows, data.names)
    inputs = data.read_rows(frame, may_be_empty=True)
    is_whole = _whole(inputs)
    frame = frame[is_whole]
    described = groups_in(data, frame), _times_in(data, frame), _sizes_in(data, frame)
    table = bands(result, data.encode(inputs[is_whole]), level, debias, *described)
    return _with_empty_rows(table, is_whole, rows, data)


@single_blas_thread
def predict_formula(answer: Answer, rows: Any, level: float) -> pd.DataFrame:
    """The rows need only the formula's own columns, and their group if each has a formula."""
    data = answer.result.observations
    columns = answer.question.formula.columns.values()
    if not len(frame := read_table(rows, data.names)):
        raise InputError("The table of rows is empty. Give at least one row.")
    cells = {column.name: column.read(frame, may_be_empty=True).to_numpy() for column in columns}
    table = pd.DataFrame(cells, range(len(frame)))
    is_whole = _whole(table)
    values = np.full((len(table), 4), np.nan)
    for own, is_own in _by_formula(answer, frame):
        positions = np.flatnonzero(is_whole & is_own)
        for part in counted(chunks(len(positions), 1024)):
            band = own.band(table.iloc[positions[part]])
            values[positions[part]] = np.column_stack([band.mean, band.sd, *band.interval(level)])
    return _with_empty_rows(
        pd.DataFrame(values[is_whole], columns=["mean", "sd", "lower", "upper"]), is_whole, rows, data
    )


def _by_formula(answer: Answer, frame: pd.DataFrame) -> list[tuple[Answer, Any]]:
    """Each answer that some of these rows are to use, and which rows those are."""
    grouping = answer.question.grouping
    if not isinstance(answer, GroupsAnswer) or grouping not in (named := groups_in(answer.result.observations, frame)):
        return [(answer, True)]
    pairs = [(own, named[grouping] == own.question.target.group[grouping]) for own in answer.each.values()]
    if not (is_known := np.any([is_own for _, is_own in pairs], axis=0)).all():
        raise InputError(
            f"Row {frame.index[is_known.argmin()]} names no {grouping} that has a formula. Use the fit's predict."
        )
    return pairs
