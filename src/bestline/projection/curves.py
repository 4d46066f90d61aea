"""Project each draw of f onto a curve.

The curve's tangent at its best fit is a linear formula, which gets quadrature, inducing points and
debiasing like any other. Each draw of f is then moved along that tangent until it has the tangent's coefficients,
and the curve is fitted to it on a few of the target's points. That is exact to first order, and keeps the curvature.
"""

from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bestline.basics.alerts import Alert
from bestline.basics.batches import chunks, distinct_rows
from bestline.basics.errors import InputError
from bestline.basics.progress import counted
from bestline.basics.threads import single_blas_thread
from bestline.inference.result import Result
from bestline.linalg.mixture import Censored, Empirical
from bestline.projection.answer import Answer, linear_answer
from bestline.projection.debiased import debiasing_for, terms_on_rows
from bestline.projection.functional import thinned
from bestline.projection.identification import TAIL, Identification
from bestline.question.curve import Curve
from bestline.question.optimiser import Solution
from bestline.question.question import Question

_MOST_POINTS, _POINTS_PER_TERM, _MOST_POINTS_TO_PLACE = 100, 8, 2000
# Problems solved at once: few enough to stay in the processor's cache.
_BATCH = 500


@dataclass(frozen=True, eq=False)
class CurveAnswer(Answer):
    """`rule` and `functional` are the tangent's."""

    tangent: Answer
    distribution: Censored
    identification: Identification
    own_warnings: list[Alert]
    explained_by_draws: float

    def linear(self, purpose: str) -> Answer:
        raise InputError(f"{purpose} needs a closed form, which a curve's coefficients do not have.")

    def truth(self, plain: np.ndarray) -> np.ndarray:
        raise InputError("calibrate needs a closed form, which a curve's coefficients do not have.")

    def summary(self, level: float) -> pd.DataFrame:
        return super().summary(level).assign(median=self.distribution.ppf(0.5))

    @cached_property
    def draws(self) -> np.ndarray:
        settings, distribution = self.result.settings, self.distribution
        return np.where(distribution.is_unknown, np.nan, distribution.means).reshape(
            settings.chains, settings.draws, -1
        )

    def band(self, rows: pd.DataFrame) -> Empirical:
        is_tied = self.identification.is_tied(self.question.formula.values(rows, "the rows"))
        return self.identification.distribution(self.question.formula.evaluate(rows, self.distribution.means), is_tied)

    @property
    def typical(self) -> np.ndarray:
        """The curve nearest to f's mean. The coefficients' own means need not give a curve near any draw."""
        assert isinstance(self.question.formula, Curve)
        return self.question.formula.point

    @cached_property
    def explained(self) -> float:
        """The tangent knows nothing of bounds, so it flatters a curve that they hold back."""
        is_held = any(warning.code == "at-bound" for warning in self.own_warnings)
        return self.explained_by_draws if is_held else super().explained

    @cached_property
    def precision(self) -> np.ndarray:
        """A coefficient that is not pinned down still needs its digits, for the equation to be the right curve."""
        return np.fmin(super().precision, np.where(np.isinf(self.distribution.sd), np.abs(self.typical) / 100, np.inf))

    @cached_property
    def warnings(self) -> list[Alert]:
        return [*self.tangent.warnings, *self.own_warnings]


@single_blas_thread
def curve_answer(result: Result, question: Question, curve: Curve) -> CurveAnswer:
    settings = result.settings
    curve, alternatives = _placed(result, question, curve)
    tangent = linear_answer(result, question.with_formula(curve))
    chosen, weights = thinned(tangent.rule, max(_MOST_POINTS, _POINTS_PER_TERM * len(curve.terms)))
    rows = tangent.rule.nodes.rows.iloc[chosen]
    rng = settings.rng("curve")
    coefficients, f = _joint_draws(tangent, tangent.rule.x[chosen], rng)
    terms = curve.values(rows)
    # Where the tangent's solver left a coefficient out, that one is zero and the others make up for it.
    f += (coefficients - (f - curve.known(rows)) @ curve.solver(rows, weights).operator.T) @ terms.T
    # The curve for the debiased mean, which is where each draw starts.
    curve = curve.at(curve.nearest(rows, weights, f.mean(axis=0), curve.point[None]).coefficients[0])
    solution = solve(curve, rows, weights, f, curve.point)
    warnings = []

    losses = [solution.loss]
    for alternative in alternatives:
        other = solve(curve, rows, weights, f, alternative)
        losses.append(np.where(other.has_converged, other.loss, np.inf))
        # A corner in the curve leaves shallow minima side by side, which are one solution.
        low, high = np.quantile(solution.coefficients, [TAIL, 1 - TAIL], axis=0)
        is_apart = np.any((alternative < low) | (alternative > high))
        is_as_near = np.median(np.abs(other.loss / solution.loss.clip(1e-300) - 1)) < 1e-4
        if is_apart and (is_as_near or np.median(other.loss) < 1e-24 * np.mean(f**2)):
            warnings.append(
                _second_solution(
                    curve, alternative, "gives the same curve. The intervals are for the one nearer the start"
                )
            )
        elif np.mean(is_better := losses[-1] < 0.9999 * solution.loss) > 0:
            solution = Solution(
                *(np.where(is_better.reshape(-1, *[1] * (a.ndim - 1)), a, b) for a, b in zip(other, solution))
            )
            if is_apart and is_better.mean() > TAIL / 2:
                warnings.append(
                    _second_solution(
                        curve, alternative, f"is nearer to {is_better.mean():.0%} of the draws. The intervals span both"
                    )
                )
    is_stuck = ~solution.has_converged & (
        ~np.isfinite(solution.loss) | (solution.coefficients == curve.point).all(axis=1)
    )
    identification = Identification(curve.null_space(rows, weights), solution.has_converged, is_stuck)
    distribution = identification.distribution(solution.coefficients, identification.null_space.any(axis=0))
    warnings = warnings[:1] + identification.warnings(curve, solution.coefficients)
    parts = {field.name: getattr(tangent, field.name) for field in fields(tangent)}
    parts |= {"distribution": distribution, "question": question.with_formula(curve)}
    explained = float(np.median(1 - solution.loss / ((f - (f @ weights)[:, None]) ** 2 @ weights).clip(1e-300)))
    return CurveAnswer(
        **parts, tangent=tangent, identification=identification, own_warnings=warnings, explained_by_draws=explained
    )


def solve(curve: Curve, rows: pd.DataFrame, weights: np.ndarray, f: np.ndarray, start: np.ndarray) -> Solution:
    """The coefficients nearest to each draw of f at the rows, starting one linear step from `start`."""
    tangent = curve.at(start)
    starts = start + (f - tangent.evaluate(rows, start)) @ tangent.solver(rows, weights).operator.T
    # A step that changes a coefficient by much of itself may overshoot.
    starts[(np.abs(starts - start) > 0.5 * np.abs(start)).any(axis=1) & np.all(start)] = start
    batches = counted(chunks(len(f), _BATCH))
    parts = [curve.solved(rows, weights, f[part], starts[part], tolerance=1e-4) for part in batches]
    solution = Solution(*map(np.concatenate, zip(*parts)))
    if len(again := np.flatnonzero(~np.isfinite(solution.loss))):
        for whole, part in zip(solution, curve.solved(rows, weights, f[again], start)):
            whole[again] = part
    return solution


def _placed(result: Result, question: Question, curve: Curve) -> tuple[Curve, list[np.ndarray]]:
    """The curve at its best fit to f's mean, and any other solutions that come near it."""
    posterior = result.posterior
    nodes = question.target.nodes()
    data = result.observations
    kept = np.argsort(-nodes.weights, kind="stable")
    if len(kept) > _MOST_POINTS_TO_PLACE:
        kept = np.random.default_rng(0).choice(len(kept), _MOST_POINTS_TO_PLACE, p=nodes.weights)
    rows = nodes.rows.iloc[kept]
    weights = nodes.weights[kept] if len(kept) == len(nodes.weights) else np.full(len(kept), 1 / len(kept))
    at_nodes = posterior.pointwise(data.encode(rows), posterior.spread(40))
    f = at_nodes.mean
    # If f has missed what the curve describes, the best fit to f is no place to take a tangent.
    with suppress(InputError):
        if posterior.is_debiased(Question.ask(data, f"{data.left} ~ 1").quadrature(0), None) or question.debias:
            own = question.relevant[0] if curve.spread else data
            direct = curve.fitted(own.rows, np.ones(len(own)), own.y, "the data")[0]
            asked = question.with_formula(direct)
            if debiasing := debiasing_for(posterior, asked, asked.quadrature(0), terms_on_rows(asked)):
                f = f + direct.values(rows) @ debiasing.shift
    curve = curve.fitted(rows, weights, f, "the target")[0]
    own = weights @ (f - curve.evaluate(rows, curve.point)) ** 2
    others = curve.nearest(rows, weights, f, curve.other_starts())
    points = [curve.point]
    rounding = 1e-20 * weights @ f**2
    for k in np.argsort(others.loss):
        is_near = others.has_converged[k] and np.sqrt(others.loss[k]) < np.sqrt(own + rounding) + 2 * np.sqrt(
            weights @ at_nodes.sd**2
        )
        is_new = not any(
            np.allclose(others.coefficients[k], point, 1e-3, 1e-6 * np.abs(point).max()) for point in points
        )
        if is_near and is_new and not curve.at(others.coefficients[k]).tied(rows, weights)[1].any():
            is_best = len(points) == 1 and others.loss[k] < 0.999 * own - rounding
            points.insert(0 if is_best else len(points), others.coefficients[k])
    alternatives = [point for point in points[1:3] if not curve.at(point).tied(rows, weights)[1].any()]
    return curve.at(points[0]), alternatives


def _joint_draws(tangent: Answer, x: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The tangent's coefficients, and f at `x`, for each draw."""
    functional, posterior, total = tangent.functional, tangent.result.posterior, tangent.result.settings.total
    points, inverse = distinct_rows(np.vstack([functional.x, x]))
    operator = block_diag(functional.operator, np.eye(len(x))) @ np.eye(len(points))[inverse]
    coefficients, f = np.hsplit(posterior.sample(points, operator, total, rng), [len(tangent.terms)])
    return [coefficients + functional.rest(total, rng), f]


def _second_solution(curve: Curve, alternative: np.ndarray, consequence: str) -> Alert:
    values = ", ".join(f"{term} = {value:.3g}" for term, value in zip(curve.terms, alternative))
    return Alert("two-solutions", f"A second solution, near {values}, {consequence}. Give bounds to choose one.")
