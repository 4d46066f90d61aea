"""f, a new measurement, and a formula at given rows; and quantities derived from the coefficients."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.batches import chunks
from bestline.basics.errors import InputError, require_between, unknown
from bestline.basics.threads import single_blas_thread
from bestline.data.tables import read_table
from bestline.gaussian.mixture import Empirical
from bestline.inference.result import Result
from bestline.projection.answer import Answer
from bestline.question.expressions import Expression
from bestline.question.summary import on_scale

_DRAWS = 1000


@single_blas_thread
def bands(result: Result, x: np.ndarray, level: float) -> pd.DataFrame:
    posterior, parts = result.posterior, []
    draws = posterior.spread(_DRAWS)
    for part in chunks(len(x), 1024):
        f = posterior.pointwise(x[part], draws)
        y = posterior.measurements(x[part], draws, f)
        parts.append(np.column_stack([f.mean, f.sd, *f.interval(level), *y.interval(level)]))
    return pd.DataFrame(np.vstack(parts), columns=["mean", "sd", "lower", "upper", "y_lower", "y_upper"])


def predict(result: Result, rows: Any, level: float) -> pd.DataFrame:
    require_between("level", level, 0, 1)
    table = bands(result, result.observations.encode(result.observations.read_rows(rows)), level)
    return on_scale(table.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else table, result.observations)


@single_blas_thread
def predict_formula(answer: Answer, rows: Any, level: float) -> pd.DataFrame:
    """The rows need only the formula's own columns."""
    observations, columns = answer.result.observations, answer.question.formula.columns.values()
    if not len(frame := read_table(rows, observations.names)):
        raise InputError("The table of rows is empty. Give at least one row.")
    table = pd.DataFrame({column.name: column.read(frame).to_numpy() for column in columns}, range(len(frame)))
    parts = (answer.band(table.iloc[part]) for part in chunks(len(table), 1024))
    values = np.vstack([np.column_stack([band.mean, band.sd, *band.interval(level)]) for band in parts])
    index = rows.index if isinstance(rows, pd.DataFrame) else None
    return on_scale(pd.DataFrame(values, index, ["mean", "sd", "lower", "upper"]), observations)


def in_coefficients(text: str, terms: list[str]) -> Expression:
    expression = Expression(text, terms)
    for name in expression.names:
        # formulaic respaces terms, so I(x**2) is also found as I(x ** 2).
        if name.replace(" ", "") not in [term.replace(" ", "") for term in terms]:
            raise unknown("coefficient", name, terms)
    return expression


def derive(terms: list[str], draws: np.ndarray, expressions: str | Mapping[str, str], level: float) -> pd.DataFrame:
    """A draw that leaves an expression undefined could lie anywhere, so it counts against both ends of the interval."""
    tail, rows = (1 - require_between("level", level, 0, 1)) / 2, {}
    by_name = {term.replace(" ", ""): column for term, column in zip(terms, draws.reshape(-1, len(terms)).T)}
    for label, text in (expressions if isinstance(expressions, Mapping) else {str(expressions): expressions}).items():
        expression = in_coefficients(text, terms)
        values = expression.evaluate({name: by_name[name.replace(" ", "")] for name in expression.names})[0]
        values = values + np.zeros(draws[..., 0].size)
        if len(defined := values[np.isfinite(values)]) < 2:
            raise InputError(f"{text} is undefined for every draw of the coefficients.")
        found, lost = Empirical.of(defined[:, None]), 1 - len(defined) / len(values)
        ends = (
            np.quantile(defined, np.array([tail - lost, 1 - tail]) / (1 - lost)) if lost < tail else (-np.inf, np.inf)
        )
        rows[label] = [found.mean[0], found.sd[0], *ends, lost]
    return pd.DataFrame.from_dict(rows, "index", columns=["mean", "sd", "lower", "upper", "undefined"])
