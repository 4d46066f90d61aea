"""The best formula of each size for f over a target, and the shortest that is good enough."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bestline.basics.errors import InputError, require_between
from bestline.basics.threads import single_blas_thread
from bestline.formulas.expressions import quoted
from bestline.inference.result import Result
from bestline.projection.curves import solve
from bestline.projection.functional import thinned
from bestline.projection.term_search import best_by_size, library
from bestline.question.curve import Curve
from bestline.question.named_curves import CURVES
from bestline.question.question import Question

_POINTS, _DRAWS = 300, 200
_MOST_COEFFICIENTS = 7
# A named curve must beat the best sum of terms of its size by this factor in squared error, being harder to read.
_CURVE_PRICE = 1.3
# The longest formula's terms were picked to fit this very posterior, so what it adds must pass a stiff test.
_SURE = 0.995


class _Candidate(NamedTuple):
    """A formula's right side, and its values when fitted to f's mean and then to each draw."""

    text: str
    fitted: np.ndarray


@single_blas_thread
def simplify(result: Result, over: Any, weights: Any, tolerance: float | None, level: float) -> pd.DataFrame:
    tail = (1 - require_between("level", level, 0, 1)) / 2
    tolerance = None if tolerance is None else require_between("tolerance", tolerance)
    observations, posterior = result.observations, result.posterior.corrected
    question = Question.ask(observations, f"{observations.left} ~ 1", over, weights)
    rule = question.quadrature(int(len(question.target.distributions) == 1))
    chosen, masses = thinned(rule, int(min(_POINTS, 2 * posterior.direct_points)))
    rows = rule.nodes.rows.iloc[chosen]
    x = rule.x[chosen]
    draws = np.resize(posterior.spread(_DRAWS), _DRAWS)
    mean = posterior.pointwise(x, np.unique(draws)).mean
    f = np.vstack([mean, posterior.draw(x, draws, result.settings.rng("simplify"))])
    root = np.sqrt(masses)

    def squares(differences: np.ndarray) -> np.ndarray:
        return differences**2 @ masses

    most = min(max(_MOST_COEFFICIENTS, len(observations.layout) + 3), int(np.sum(masses > 1e-6)) - 1)
    best: dict[int, _Candidate] = {}
    for size, terms in best_by_size(
        list(library(observations, rows, rule.nodes.rows)), masses, mean, max(most, 1)
    ).items():
        values = np.vstack([np.ones(len(rows)), *(term.values - (term.values @ masses)[:, None] for term in terms)])
        basis = np.linalg.qr((values * root).T)[0]
        best[size] = _Candidate(" + ".join(term.text for term in terms) or "1", (f * root) @ basis @ basis.T / root)
    for column in [c for c in observations.inputs if c.kind == "number" and rows[c.name].nunique() > 4]:
        for name, kind in CURVES.items() if _could_serve(rows[column.name].to_numpy(), mean, masses) else ():
            size = len(kind.terms)
            text = f"{name}({quoted(column.name)})"
            with suppress(InputError):
                curve = Curve(f"{observations.left} ~ {text}", observations, None, None)
                curve, has_converged = curve.fitted(rows, masses, mean, "the target")
                curve.values(rule.nodes.rows)
                loss = _CURVE_PRICE * squares(mean - curve.evaluate(rows, curve.point))
                if has_converged and size in best and loss < squares(mean - best[size].fitted[0]):
                    solution = solve(curve, rows, masses, f, curve.point)
                    if solution.has_converged.mean() > 0.9:
                        best[size] = _Candidate(text, curve.evaluate(rows, solution.coefficients))

    errors = np.sqrt([squares(f[1:] - candidate.fitted[1:]) for candidate in best.values()])
    left = observations.response if observations.is_transformed else quoted(observations.response)
    columns = {"formula": [f"{left} ~ {candidate.text}" for candidate in best.values()], "error": errors.mean(axis=1)}
    columns |= dict(zip(("lower", "upper"), np.quantile(errors, [tail, 1 - tail], axis=1)))
    table = pd.DataFrame(columns, pd.Index(list(best), name="size"))
    if tolerance is None:
        # What the longest adds to each, against how much that varies from draw to draw.
        longest = min(best.values(), key=lambda candidate: squares(mean - candidate.fitted[0]))
        gaps = [longest.fitted - candidate.fitted for candidate in best.values()]
        rounding = 1e-20 * squares(mean)
        is_enough = np.array([squares(g[0]) <= np.quantile(squares(g[1:] - g[0]), _SURE) + rounding for g in gaps])
    else:
        is_enough = table["error"].to_numpy() <= tolerance
    return table.assign(chosen=is_enough & (np.cumsum(is_enough) == 1))


def _could_serve(x: np.ndarray, f: np.ndarray, masses: np.ndarray) -> bool:
    """Whether this input alone accounts for most of f's variation, as it must for a curve in it to be of use."""
    order = np.argsort(x)
    return bool(np.diff(f[order]) ** 2 @ masses[order][1:] / 2 < 0.5 * (f - f @ masses) ** 2 @ masses)
