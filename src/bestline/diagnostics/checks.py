"""Sampling against closed forms, in Monte Carlo standard errors."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics.errors import InputError
from bestline.basics.threads import single_blas_thread
from bestline.diagnostics.direct import direct_moments
from bestline.diagnostics.exact import MOST_GRID_DIMENSIONS, HyperGrid, Hyperposterior
from bestline.diagnostics.trees import sampled_series
from bestline.inference.result import Result, ZooResult
from bestline.linalg.mixture import Mixture
from bestline.posterior.contracts import NormalWeights
from bestline.projection.answer import Answer
from bestline.projection.projecting import project
from bestline.question.question import Question

# The limit on z grows with a long table, so that chance fails no more than this share of tables.
_LEAST_LIMIT, _FALSE_ALARMS = 4.0, 0.001
_QUANTILES = (0.1, 0.9)
_SCORE_DRAWS = 1000
# The weights' closed form is found for as many draws as make this many rows, within those limits.
_WEIGHT_ROWS = 300_000
_WEIGHT_DRAWS = (40, 500)
_DIRECT_DRAWS = 2
_DIRECT_ROWS = 1000
_DIRECT_SHARE = 0.04


class Row(NamedTuple):
    quantity: str
    sampled: float
    closed_form: float
    z: float


def _effective(series: np.ndarray) -> float:
    from arviz_stats.base import array_stats

    size = array_stats.ess(series.astype(float), method="mean") if np.ptp(series.astype(float)) else series.size
    return float(min(size, series.size))


def _z(differences: np.ndarray) -> float:
    """How far a series (chain, draw) whose expectation is zero averages from it."""
    error = differences.std() / np.sqrt(_effective(differences))
    return float(differences.mean() / error) if error else 0.0 if not differences.any() else np.inf


def _moment_rows(label: str, draws: np.ndarray, mean: float, sd: float) -> Iterator[Row]:
    yield Row(f"{label} mean", draws.mean(), mean, _z(draws - mean))
    yield Row(f"{label} sd", draws.std(), sd, _z((draws - mean) ** 2 - sd**2))


def _quantile_row(label: str, draws: np.ndarray, share: float, quantile: float, expected: Any = None) -> Row:
    """Judged by the share of draws below the exact quantile, which needs no moments."""
    excess = (draws <= quantile) - (share if expected is None else expected)
    z = -excess.mean() / np.sqrt(share * (1 - share) / _effective(excess))
    return Row(f"{label} {share:.0%}", float(np.quantile(draws, share)), quantile, float(z))


def grid_conditionals(hyper: Hyperposterior, grid: HyperGrid) -> tuple[list[str], Mixture | None]:
    """The exact posterior of any sampled variables besides the hyperparameters."""
    result = hyper.result
    conditionals = hyper.model.conditionals(result.observations, result.data, result.posterior_at(grid.values))
    return (conditionals[0], replace(conditionals[1], weights=grid.weights)) if conditionals else ([], None)


def _against_formulas(result: Result, marginals: dict[str, Any]) -> Iterator[Row]:
    series = sampled_series(result)
    for label, exact in marginals.items():
        # The standard error of an sd needs moments well beyond the fourth.
        with np.errstate(all="ignore"):
            has_moments = 0 < exact.std() < np.inf and -2 < exact.stats("k") < 1
        if has_moments:
            yield from _moment_rows(label, series[label], exact.mean(), exact.std())
        else:
            yield from (_quantile_row(label, series[label], q, exact.ppf(q)) for q in (0.1, 0.5, 0.9))


def _against_grid(result: Result, hyper: Hyperposterior) -> Iterator[Row]:
    grid = hyper.grid()
    series = sampled_series(result)
    # On the log scale, where these have light tails.
    for label, values in zip(hyper.labels, np.log(hyper.flat(grid.values)).T if hyper.labels else []):
        mean = grid.weights @ values
        yield from _moment_rows(
            f"log {label}", np.log(series[label]), mean, np.sqrt(grid.weights @ (values - mean) ** 2)
        )
    labels, mixture = grid_conditionals(hyper, grid)
    if mixture:
        quantiles = {share: mixture.ppf(share) for share in (0.1, 0.5, 0.9)}
        for k, label in enumerate(labels):
            yield from (_quantile_row(label, series[label], share, at[k]) for share, at in quantiles.items())


def _against_scores(result: Result, hyper: Hyperposterior) -> Iterator[Row]:
    draws = _thinned(result, hyper.draws)
    positions = draws.reshape(-1, draws.shape[-1])
    for h, part in hyper.free:
        if h.name in hyper.model.incidental:
            continue
        for k in range(part.start, part.stop):
            step = 0.01 * positions[:, k].std() * np.eye(positions.shape[1])[k]
            change = hyper.log_density(positions + step) - hyper.log_density(positions - step)
            yield from _score_rows(hyper.labels[k], draws[..., k], change.reshape(len(draws), -1) / (2 * step[k]))


def _against_own_scores(result: ZooResult, without: list[str]) -> Iterator[Row]:
    """From the graph's own gradient, where every coordinate's draws were kept."""
    if result.posterior.scatter.effects:
        return
    density = result.model.density(result.observations.sorted, result.data)
    draws = _thinned(result, result.draws.free["position"])
    scores = np.array([[density(position)[1] for position in chain] for chain in draws])
    for k, label in enumerate(result.draws.layout.labels["position"][1]):
        if label not in without:
            yield from _score_rows(label, draws[..., k], scores[..., k])


def _against_normal_weights(weights: NormalWeights, labels: list[str], shape: tuple[int, ...]) -> Iterator[Row]:
    """Each draw is set against its own hyperparameters' Gaussian, so that its error has a known distribution."""

    def z(scores: np.ndarray) -> float:
        return float(scores.mean() * np.sqrt(_effective(scores.reshape(shape))))

    for label, sampled, mean, sd in zip(labels, weights.sampled.T, weights.means.T, weights.sds.T):
        yield Row(f"{label} mean", sampled.mean(), mean.mean(), z((sampled - mean) / sd))
    size = len(labels)
    distances = weights.distances
    yield Row("weights squared distance", distances.mean(), size, z((distances - size) / np.sqrt(2 * size)))


def _thinned(result: Result, draws: np.ndarray, most: int = _SCORE_DRAWS) -> np.ndarray:
    """About `most` in all, but enough in each chain to show its autocorrelation."""
    settings = result.settings
    step = max(min(settings.total // most, settings.draws // 10), 1)
    return draws.reshape(settings.chains, settings.draws, -1)[:, ::step]


def _score_rows(label: str, draws: np.ndarray, score: np.ndarray) -> Iterator[Row]:
    """Under any density p, the slope of log p averages 0, and its product with any g averages minus g's slope."""
    # g is the coordinate, faded in the tails: a steep wall there would skew the product, and so its z.
    centred = draws - draws.mean()
    squared = centred**2 / (4 * centred.var())
    product = score * centred * np.exp(-squared)
    slope = (1 - 2 * squared) * np.exp(-squared)
    yield Row(f"{label} score", score.mean(), 0.0, _z(score))
    yield Row(f"{label} score × value", product.mean(), -slope.mean(), _z(product + slope))


def _projection_rows(label: str, draws: np.ndarray, mixture: Mixture, k: int) -> Iterator[Row]:
    """Each draw is set against its own hyperparameters' Gaussian, which cancels the sampler's share of the error."""
    means, scales = (np.resize(part[:, k], draws.size).reshape(draws.shape) for part in (mixture.means, mixture.scales))
    if np.median(scales) < 1e-13 * np.abs(means).max():
        return  # Known to rounding error: there is no Monte Carlo error to measure in.
    yield Row(f"{label} mean", draws.mean(), mixture.mean[k], _z(draws - means))
    for share in _QUANTILES:
        quantile = mixture.ppf(share)[k]
        yield _quantile_row(label, draws, share, quantile, special.ndtr((quantile - means) / scales))


def _table(rows: list[Row]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=Row._fields).set_index("quantity").astype(float)
    limit = max(_LEAST_LIMIT, -special.ndtri(_FALSE_ALARMS / 2 / max(len(rows), 1)))
    return table.assign(ok=table["z"].abs() <= limit)


def _against_direct_sums(answer: Answer) -> Iterator[Row]:
    """The closed form against sums over fresh points of the target, with no quadrature rule and no inducing points."""
    posterior = answer.result.posterior
    probes = posterior.spread(_DIRECT_DRAWS)
    functional, debiasing = answer.functional, answer.debiasing
    if len(answer.result.observations) > _DIRECT_ROWS:  # Too many to sum over in pairs.
        functional, debiasing = answer.of_f, None
    closed = functional.of_f(posterior, probes)
    direct = direct_moments(answer, probes, debiasing)
    variance = closed.variances.mean(axis=0)
    whole = answer.distribution
    for k, term in enumerate(answer.terms):
        # Rules and inducing points are only meant to be right to a small share of the sd.
        allowed = _DIRECT_SHARE * whole.sd[k] + 1e-12 * abs(whole.mean[k]) + 1e-300
        z = (direct.mean[k] - closed.mean[k]) / np.hypot(direct.mean_error[k], allowed)
        yield Row(f"coefficient[{term}] mean, summed directly", direct.mean[k], closed.mean[k], z)
        z = (direct.variance[k] - variance[k]) / np.hypot(direct.variance_error[k], 2 * allowed * whole.sd[k] + 1e-300)
        yield Row(f"coefficient[{term}] variance, summed directly", direct.variance[k], variance[k], z)


@single_blas_thread
def check_answer(answer: Answer) -> pd.DataFrame:
    answer = answer.linear("check()")
    (answer).result.of_zoo("check()")
    if not answer.result.posterior.is_gaussian:
        return _table([row for row in _against_direct_sums(answer) if "mean" in row.quantity.rpartition("]")[2]])
    labels = [f"coefficient[{term}]" for term in answer.terms]
    draws = answer.draws
    rows = [
        row for k, label in enumerate(labels) for row in _projection_rows(label, draws[..., k], answer.distribution, k)
    ]
    return _table([*rows, *_against_direct_sums(answer)])


@single_blas_thread
def check_sampler(result: ZooResult) -> pd.DataFrame:
    rows: list[Row] = []
    if Hyperposterior.is_available(result):
        hyper = Hyperposterior(result)
        if marginals := hyper.model.exact_marginals(result.observations, result.data):
            rows += _against_formulas(result, marginals)
        elif len(hyper.labels) <= MOST_GRID_DIMENSIONS:
            rows += _against_grid(result, hyper)
        else:
            rows += _against_scores(result, hyper)
    elif result.draws.statistics and result.has_prior and not result.posterior.is_gaussian:
        settings = result.settings
        most = np.clip(_WEIGHT_ROWS // len(result.observations), *_WEIGHT_DRAWS)
        draws = _thinned(result, np.arange(settings.total), most)[..., 0]
        labels = []
        if weights := result.posterior.normal_weights(draws.ravel()):
            labels = [f"weights[{label}]" for label in result.draws.layout.labels["weights"][1]]
            rows += _against_normal_weights(weights, labels, draws.shape)
        rows += _against_own_scores(result, labels)
    return _table(rows)


def check_result(result: ZooResult) -> pd.DataFrame:
    observations = result.observations
    try:
        question = Question.ask(observations, f"{observations.left} ~ .")
    except InputError:  # The inputs are collinear, but f's mean is always defined.
        question = Question.ask(observations, f"{observations.left} ~ 1")
    return pd.concat([check_sampler(result), check_answer(project(result, question))])
