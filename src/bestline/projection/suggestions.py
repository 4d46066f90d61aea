"""Where to measure next: greedily, the inputs that most shrink the variance of the coefficients or the optimum."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics import limits
from bestline.basics.errors import require_integer
from bestline.basics.threads import single_blas_thread
from bestline.data.observations import Observations
from bestline.data.tables import read_table
from bestline.inference.result import Result
from bestline.linalg.mixture import Empirical
from bestline.posterior.contracts import GaussianPosterior
from bestline.projection.answer import Answer
from bestline.projection.functional import Functional
from bestline.projection.optimum import region_for, search
from bestline.projection.views import of_group

_PROBES, _DRAWS = 64, 4000
_DEFAULT_CANDIDATES = 200
# How far into a target distribution's tails a measurement is proposed.
_TAIL = 0.001


def _default_candidates(answer: Answer) -> pd.DataFrame:
    target = answer.question.target
    rng = np.random.default_rng(0)
    if target.distributions:
        rows = target.rows.iloc[rng.choice(len(target.rows), _DEFAULT_CANDIDATES, p=target.weights)].copy()
        for name, distribution in target.distributions.items():
            low, high = distribution.ppf([_TAIL, 1 - _TAIL])
            spaced = distribution.ppf(np.clip(distribution.cdf(np.linspace(low, high, len(rows))), _TAIL, 1 - _TAIL))
            rows[name] = rng.permutation(spaced)
    else:
        rows = target.rows
    rows = pd.concat([rows, answer.result.observations.sorted.rows], ignore_index=True).drop_duplicates()
    x = answer.result.observations.encode(rows)
    return rows.iloc[np.unique(np.r_[rng.permutation(len(rows))[: 2 * _DEFAULT_CANDIDATES], x.argmin(0), x.argmax(0)])]


def _linearised(answer: Answer) -> Functional:
    """How the coefficients move with f. Through a link, that is the delta method at their median."""
    functional, link, solver = answer.of_f, answer.question.link, answer.rule.solver
    if not link:
        return functional
    linear = solver.basis @ np.linalg.solve(solver.to_terms, answer.distribution.ppf(0.5)) + answer.rule.known
    information = solver.basis.T * solver.weights * link.slope(link.inverse(linear)) @ solver.basis
    jacobian = solver.to_terms @ np.linalg.pinv(information, hermitian=True) @ np.linalg.inv(solver.to_terms)
    remainder = jacobian @ functional.remainder @ jacobian.T
    return replace(functional, operator=jacobian @ functional.operator, remainder=remainder)


@single_blas_thread
def suggest(answer: Answer, k: int, candidates: Any) -> pd.DataFrame:
    require_integer("k", k, 1, limits.SUGGESTIONS)
    result = answer.result.of_zoo("suggest")
    answer = answer.projected
    functional = _linearised(answer)
    observations, posterior = result.observations, result.posterior
    rows = _default_candidates(answer) if candidates is None else observations.read_rows(candidates).drop_duplicates()
    limits.require_at_most("candidates", len(rows), limits.CANDIDATES, "Use a coarser grid of them.")
    x = observations.encode(rows)
    operator = functional.operator
    probes = posterior.spread(_PROBES)
    slopes = answer.question.formula.slopes
    operator = operator[slopes]
    terms = len(slopes)

    # The joint covariance of the coefficients and f at the candidates, uncertainty about hyperparameters included.
    def mapped(values: np.ndarray) -> np.ndarray:
        return np.concatenate([operator @ values[: len(functional.x)], values[len(functional.x) :]])

    if isinstance(posterior, GaussianPosterior):
        covariance = np.zeros((terms + len(x),) * 2)
        means = []
        for gaussian in posterior.gaussians(np.vstack([functional.x, x]), probes):
            covariance += mapped(mapped(gaussian.covariance(slice(None))).T) / len(probes)
            means.append(mapped(gaussian.mean))
        covariance += np.cov(np.array(means).T, ddof=0)
        covariance[:terms, :terms] += functional.remainder[np.ix_(slopes, slopes)]
        noise = np.mean(posterior.noise_sd(x, probes) ** 2, axis=0)
    else:
        probes = posterior.spread(_DRAWS)
        f = posterior.pointwise(x, probes)
        covariance = np.cov(functional.of_f(posterior, probes).means[:, slopes].T, f.means.T)
        y = posterior.measurements(x, probes, f)
        noise = np.mean((y.means - f.means) ** 2 + y.variances, axis=0)

    return _greedy(observations, rows, covariance, noise, k)


@single_blas_thread
def suggest_for_optimum(result: Result, k: int, goal: str, at: Any, candidates: Any) -> pd.DataFrame:
    require_integer("k", k, 1, limits.SUGGESTIONS)
    data = result.of_zoo("suggest").observations
    region, group = region_for(data, goal, at)
    if candidates is None:
        rows = region.rows(region.spread_out(256))
    else:
        frame = read_table(candidates, [column.name for column in region.free])
        rows = pd.DataFrame({column.name: column.read(frame).to_numpy() for column in region.free}).assign(
            **region.held
        )
    rows = rows.drop_duplicates()
    limits.require_at_most("candidates", len(rows), limits.CANDIDATES, "Use a coarser grid of them.")
    found = search(of_group(result, group), region, goal, rows)
    settings = region.rows(found.best)
    # A category counts by whether each of its levels is best.
    shares = [found.best[:, [j]] for j, column in enumerate(region.free) if not column.levels]
    shares += [pd.get_dummies(settings[column.name], dtype=float) for column in region.free if column.levels]
    wanted = np.column_stack([*shares, found.height])
    wanted = wanted[:, np.ptp(wanted, axis=0) > 0]
    f = Empirical.of(found.elsewhere)
    y = found.posterior.measurements(data.encode(rows), found.draws, f)
    noise = np.mean((y.means - f.means) ** 2 + y.variances, axis=0)
    return _greedy(data, rows, np.cov(wanted.T, f.means.T), noise, k)


def _greedy(
    observations: Observations, rows: pd.DataFrame, covariance: np.ndarray, noise: np.ndarray, k: int
) -> pd.DataFrame:
    """`covariance` is of what is wanted, and then of f at the candidate `rows`."""
    terms = len(covariance) - len(rows)
    before = np.maximum(np.diag(covariance)[:terms], 1e-300)
    chosen, narrowing = [], []
    for _ in range(k):
        total = np.maximum(np.diag(covariance)[terms:], 0) + noise
        best = int(np.argmax(np.sum((covariance[:terms, terms:] / np.sqrt(before)[:, None]) ** 2, axis=0) / total))
        covariance -= np.outer(covariance[terms + best] / total[best], covariance[terms + best])
        chosen.append(best)
        narrowing.append(1 - np.sqrt(np.mean(np.diag(covariance)[:terms].clip(0) / before)))
    table = rows.iloc[chosen][observations.names].reset_index(drop=True)
    for column in observations.inputs:
        if column.kind == "date":
            table[column.name] = column.as_dates(table[column.name].to_numpy())
    table.insert(table.shape[1], "narrowing", narrowing, allow_duplicates=True)
    return table
