"""Stand in for many points with a few: pick those that predict the rest, and interpolate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from bestline.gaussian.posterior import Posterior
from bestline.mixture import Mixture

_CANDIDATES = 1200
_MOST_LANDMARKS = 192
_PROBES = 12
_CHUNK = 8192


def chunks(count: int, size: int = _CHUNK) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def some_rows(count: int, most: int) -> np.ndarray:
    """Up to `most` positions at random, the same on every call."""
    return np.random.default_rng(0).permutation(count)[:most]


def pick(
    column: Callable[[int], np.ndarray], variances: np.ndarray, importance: np.ndarray, most: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Pivoted Cholesky, until the largest important variance left is below `tolerance`.

    Returns the chosen positions and the factor (chosen, all), which is triangular on the chosen.
    """
    factor, left = np.zeros((min(most, len(variances)), len(variances))), variances.copy()
    chosen: list[int] = []
    for k in range(len(factor)):
        best = int(np.argmax(np.where(left > 1e-11 * variances, left * importance, 0)))
        if chosen and (left[best] * importance[best] <= tolerance or left[best] <= 1e-11 * variances[best]):
            break
        factor[k] = (column(best) - factor[:k, best] @ factor[:k]) / np.sqrt(left[best])
        left -= factor[k] ** 2
        chosen.append(best)
    return np.array(chosen), factor[: len(chosen)]


@dataclass(frozen=True)
class Functional:
    """Coefficients as `operator` · f(`x`) + `offset`, plus independent error with covariance `remainder`."""

    x: np.ndarray
    operator: np.ndarray
    offset: np.ndarray
    remainder: np.ndarray

    def mixture(self, posterior: Posterior, draws: np.ndarray) -> Mixture:
        means, covariances = posterior.moments(self.x, self.operator, draws)
        return Mixture(means + self.offset, np.einsum("stt->st", covariances + self.remainder).clip(0))


def compress(posterior: Posterior, x: np.ndarray, operator: np.ndarray) -> Functional:
    """operator · f(x) on few enough points to repeat for every draw, in time linear in len(x).

    What is interpolated is f's departure from its posterior mean, under the posterior's own covariance,
    so the error is a small share of the posterior sd however small that is.
    """
    terms = len(operator)
    if len(x) <= posterior.direct_points:
        return Functional(x, operator, np.zeros(terms), np.zeros((terms, terms)))
    probes = posterior.spread(_PROBES)
    importance = np.abs(operator / np.abs(operator).sum(axis=1, keepdims=True)).mean(axis=0)
    # The square root reaches into the tails, where f is least known.
    candidates, chance = _systematic_sample(np.sqrt(importance), _CANDIDATES)
    covariance, means = np.zeros((len(candidates),) * 2), []
    for gaussian in posterior.gaussians(x[candidates], probes):
        covariance += gaussian.covariance(slice(None)) / len(probes)
        means.append(gaussian.mean)
    centred = (np.array(means) - np.mean(means, axis=0)) / np.sqrt(len(probes))
    covariance += centred.T @ centred

    estimate = operator[:, candidates] / chance
    variances, weight = np.maximum(np.diag(covariance), 1e-300), importance[candidates] / chance
    tolerance = 1e-5 * (weight @ variances) / len(candidates)
    chosen, factor = pick(covariance.__getitem__, variances, weight, _MOST_LANDMARKS, tolerance)
    left = covariance - factor.T @ factor
    # A sample's pairs estimate all pairs, but its diagonal counts 1/chance times too often.
    remainder = estimate @ left @ estimate.T - (estimate * (1 - chance) * np.diag(left)) @ estimate.T
    values, vectors = np.linalg.eigh(remainder)

    landmarks, size = x[candidates[chosen]], len(chosen)
    cross, coefficients = np.zeros((size, terms)), np.zeros((len(probes), terms))
    for part in chunks(len(x)):
        for position, gaussian in enumerate(posterior.gaussians(np.vstack([landmarks, x[part]]), probes)):
            cross += gaussian.covariance(slice(size))[:, size:] @ operator[:, part].T / len(probes)
            coefficients[position] += operator[:, part] @ gaussian.mean[size:]
    cross += centred[:, chosen].T @ (coefficients - coefficients.mean(axis=0)) / np.sqrt(len(probes))
    triangle = factor[:, chosen]
    reduced = solve_triangular(triangle, solve_triangular(triangle, cross, trans="T")).T
    offset = coefficients.mean(axis=0) - reduced @ np.mean(means, axis=0)[chosen]
    return Functional(landmarks, reduced, offset, (vectors * values.clip(0)) @ vectors.T)


def _systematic_sample(weights: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions drawn in proportion to `weights`, and the chance that each had."""
    if len(weights) <= most:
        return np.arange(len(weights)), np.ones(len(weights))
    # Shuffled, so that the stride cannot fall in step with a grid.
    order = some_rows(len(weights), len(weights))
    expected = most * weights / weights.sum()
    chosen = order[np.unique(np.searchsorted(np.cumsum(expected[order]), np.arange(most) + 0.5))]
    return chosen, np.minimum(expected[chosen], 1)
