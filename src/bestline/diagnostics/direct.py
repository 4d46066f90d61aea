"""A projection's moments by plain sums over fresh points of the target: they share no rule and no inducing point."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bestline.posterior.debiasing import Debiasing
from bestline.projection.answer import Answer

# Independent batches of points, whose scatter gives the error of their average.
_BATCHES, _POINTS = 32, 64
# Points come from a wider normal than the target's scores, so that its tails are neither missed nor rare.
_WIDER, _REACH = 2.0, 8.0


class Direct(NamedTuple):
    """By term, averaged over some draws of the hyperparameters, with Monte Carlo standard errors."""

    mean: np.ndarray
    mean_error: np.ndarray
    variance: np.ndarray
    variance_error: np.ndarray


def _points(answer: Answer, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Rows batch by batch, each batch a Latin hypercube, and their importance weights."""
    target = answer.question.target
    size = _BATCHES * _POINTS

    def uniforms() -> np.ndarray:
        return (rng.permuted(np.tile(np.arange(_POINTS), (_BATCHES, 1)), axis=1).ravel() + rng.random(size)) / _POINTS

    # Rare and far-out rows can decide a coefficient, so they are picked more often.
    chances = target.weights
    if not target.distributions:
        chances = target.weights * (target.weights > 0)
        leverage = np.sum(answer.rule.solver.basis**2, axis=1)
        chances[chances > 0] *= leverage + len(answer.terms)
    chances = chances / chances.sum()
    picks = np.searchsorted(np.cumsum(chances), uniforms()).clip(max=len(chances) - 1)
    rows = target.rows.iloc[picks].reset_index(drop=True)
    weights = target.weights[picks] / chances[picks]
    wider = 1 + (_WIDER - 1) / max(len(target.distributions), 1)
    for name, distribution in target.distributions.items():
        scores = (wider * special.ndtri(uniforms())).clip(-_REACH + 1, _REACH - 1)
        rows[name] = distribution.ppf(special.ndtr(scores))
        weights = weights * np.exp(-0.5 * scores**2 * (1 - wider**-2))
    return rows, weights / weights.sum()


def direct_moments(answer: Answer, draws: np.ndarray, debiasing: Debiasing | None) -> Direct:
    """Of the coefficients of f, plus any debiasing weights times the residuals."""
    result, target = answer.result, answer.question.target
    is_exact = not target.distributions and len(target.rows) <= _BATCHES * _POINTS
    if is_exact:
        rows, weights = target.rows[target.weights > 0], target.weights[target.weights > 0]
    else:
        rows, weights = _points(answer, result.settings.rng("direct sums"))
    formula, data = answer.question.formula, result.observations.sorted
    solver = formula.solver(rows, weights)
    size = len(rows)
    operator = solver.operator
    on_rows = debiasing.weights if debiasing else np.zeros((len(answer.terms), 0))
    y = data.y if not debiasing or debiasing.response is None else debiasing.response
    x = np.vstack([data.encode(rows), data.x[: on_rows.shape[1]]])
    f = np.zeros(len(x))
    covariance = np.zeros((len(x),) * 2)
    if result.posterior.is_gaussian:
        for gaussian in result.posterior.gaussians(x, draws):
            f = f + gaussian.mean / len(draws)
            covariance = covariance + gaussian.covariance(slice(None)) / len(draws)
    else:
        f = result.posterior.pointwise(x, draws).mean
    f[:size] -= formula.known(rows)
    mean = solver.to_terms @ solver.coordinates(f[:size]) + on_rows @ (y[: on_rows.shape[1]] - f[size:])
    if is_exact:
        both = np.hstack([operator, -on_rows])
        none = np.zeros(len(operator))
        return Direct(mean, none, np.einsum("tp,tp->t", both @ covariance, both), none)

    shape = (_BATCHES, _POINTS)
    batches = _BATCHES * operator.reshape(-1, *shape)
    among = covariance[:size, :size].reshape(shape * 2)
    influence = np.sum(batches * solver.residuals(f[:size]).reshape(shape), axis=-1)
    pairs = np.einsum("tap,apbq,tbq->tab", batches, among, batches, optimize=True)
    # A batch with itself would count each point's own variance too often.
    with_others = (pairs.sum(axis=2) - np.einsum("taa->ta", pairs)) / (_BATCHES - 1)
    with_rows = np.sum(batches * (on_rows @ covariance[size:, :size]).reshape(-1, *shape), axis=-1)
    variance = np.mean(with_others - 2 * with_rows, axis=1) + np.sum(
        on_rows @ covariance[size:, size:] * on_rows, axis=1
    )
    errors = (values.std(axis=1, ddof=1) / np.sqrt(_BATCHES) for values in (influence, 2 * (with_others - with_rows)))
    return Direct(mean, next(errors), variance, next(errors))
