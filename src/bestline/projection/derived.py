"""Quantities that are arithmetic on the coefficients."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bestline.basics.errors import InputError, require_between, unknown
from bestline.formulas.expressions import Expression
from bestline.linalg.mixture import Censored
from bestline.projection.answer import Answer
from bestline.projection.curves import CurveAnswer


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
