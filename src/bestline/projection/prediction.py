"""f, a new measurement, and a formula at given rows; and quantities derived from the coefficients."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.batches import chunks
from bestline.basics.errors import InputError, require_between, unknown
from bestline.basics.progress import counted
from bestline.basics.threads import single_blas_thread
from bestline.data.tables import read_table
from bestline.formulas.expressions import Expression
from bestline.inference.result import Result
from bestline.linalg.mixture import Censored
from bestline.projection.answer import Answer
from bestline.projection.curves import CurveAnswer
from bestline.question.question import require_choice
from bestline.question.summary import on_scale

_DRAWS = 1000


@single_blas_thread
def bands(result: Result, x: np.ndarray, level: float, debias: bool | None = None) -> pd.DataFrame:
    require_choice(debias)
    posterior = result.posterior.corrected if debias or debias is None else result.posterior
    if debias and posterior is result.posterior:
        raise InputError(
            "Only the default model's f can be debiased, and not with monotone, input_errors or separation. "
            "Leave debias out."
        )
    parts = []
    draws = posterior.spread(_DRAWS)
    for part in counted(chunks(len(x), 1024)):
        f = posterior.pointwise(x[part], draws)
        y = posterior.measurements(x[part], draws, f)
        parts.append(np.column_stack([f.mean, f.sd, *f.interval(level), *y.interval(level)]))
    return pd.DataFrame(np.vstack(parts), columns=["mean", "sd", "lower", "upper", "y_lower", "y_upper"])


def predict(result: Result, rows: Any, level: float, debias: bool | None = None) -> pd.DataFrame:
    require_between("level", level, 0, 1)
    table = bands(result, result.observations.encode(result.observations.read_rows(rows)), level, debias)
    return on_scale(table.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else table, result.observations)


@single_blas_thread
def predict_formula(answer: Answer, rows: Any, level: float) -> pd.DataFrame:
    """The rows need only the formula's own columns."""
    observations = answer.result.observations
    columns = answer.question.formula.columns.values()
    if not len(frame := read_table(rows, observations.names)):
        raise InputError("The table of rows is empty. Give at least one row.")
    table = pd.DataFrame({column.name: column.read(frame).to_numpy() for column in columns}, range(len(frame)))
    parts = (answer.band(table.iloc[part]) for part in counted(chunks(len(table), 1024)))
    values = np.vstack([np.column_stack([band.mean, band.sd, *band.interval(level)]) for band in parts])
    index = rows.index if isinstance(rows, pd.DataFrame) else None
    return on_scale(pd.DataFrame(values, index, ["mean", "sd", "lower", "upper"]), observations)


def in_coefficients(text: str, terms: list[str]) -> Expression:
    if isinstance(text, str) and (odd := sorted((t for t in terms if "[" in t or " vs " in t), key=len, reverse=True)):
        # A term such as middle[a] is one name, with or without backticks.
        names = "|".join(map(re.escape, odd))
        text = re.sub(rf"`[^`]*`|(?<![\w.])({names})", lambda match: f"`{match[1]}`" if match[1] else match[0], text)
        if stray := re.search(r"[\w.]+\[[^]]*]", re.sub(r"`[^`]*`", "", text)):
            raise unknown("coefficient", stray[0], terms)
    expression = Expression(text, terms)
    for name in expression.names:
        # formulaic respaces terms, so I(x**2) is also found as I(x ** 2).
        if name.replace(" ", "") not in [term.replace(" ", "") for term in terms]:
            raise unknown("coefficient", name, terms)
    return expression


def derive(answer: Answer, expressions: str | Mapping[str, str], level: float) -> pd.DataFrame:
    """A draw that leaves an expression undefined could lie anywhere, so it counts against both ends of the interval."""
    tail = (1 - require_between("level", level, 0, 1)) / 2
    rows = {}
    terms = [term.replace(" ", "") for term in answer.terms]
    draws = answer.distribution.means if isinstance(answer, CurveAnswer) else answer.draws.reshape(-1, len(terms))
    for label, text in (expressions if isinstance(expressions, Mapping) else {str(expressions): expressions}).items():
        expression = in_coefficients(text, answer.terms)
        places = {name: terms.index(name.replace(" ", "")) for name in expression.names}
        values = expression.evaluate({name: draws[:, k] for name, k in places.items()})[0] + np.zeros(len(draws))
        defined = values[np.isfinite(values)]
        lost = 1 - len(defined) / len(values)
        row = np.array([np.nan, np.inf, -np.inf, np.inf, np.nan])
        limits = _limits(answer, expression, places, values)
        if not limits.is_unknown:
            if len(defined) < 2:
                raise InputError(f"{text} is undefined for every draw of the coefficients.")
            below, above = (np.minimum(share / (1 - lost), 1) for share in (limits.below, limits.above))
            distribution = Censored(defined[:, None], np.zeros((len(defined), 1)), below=below, above=above)
            if lost < tail:
                row[2:4] = np.ravel(distribution.interval(1 - 2 * (tail - lost) / (1 - lost)))
            row[[0, 1, 4]] = np.r_[distribution.mean, distribution.sd, distribution.ppf(0.5)]
        rows[label] = [*row[:4], lost, row[4]]
    return pd.DataFrame.from_dict(rows, "index", columns=["mean", "sd", "lower", "upper", "undefined", "median"])


def _limits(answer: Answer, expression: Expression, places: dict[str, int], values: np.ndarray) -> Censored:
    """How far a curve's ties and failed draws leave the expression open."""
    if not isinstance(answer, CurveAnswer):
        return Censored(values[:, None], np.zeros((len(values), 1)), below=np.zeros(1), above=np.zeros(1))
    slopes = expression.evaluate({n: answer.typical[k] for n, k in places.items()}, places)[1]
    gradient = np.zeros(len(answer.terms))
    for name, k in places.items():
        # A step, such as a > 1, has no slope, but still depends on its coefficient.
        gradient[k] += slopes.get(name) or np.nan
    return answer.identification.distribution(values[:, None], answer.identification.is_tied(gradient[None]))
