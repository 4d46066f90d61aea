"""Stand in for many points with a few: pick those that predict the rest, and interpolate."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from bestline.basics.batches import chunks, some_rows
from bestline.linalg.mixture import Mixture
from bestline.linalg.normal import pick, square_root
from bestline.posterior.contracts import GaussianPosterior, Posterior
from bestline.question.question import Quadrature

_CANDIDATES = 1200
_MOST_INDUCING = 192
_PROBES = 12


@dataclass(frozen=True)
class Functional:
    """Coefficients as `operator` · f(`x`) + `offset`, plus independent error with covariance `remainder`."""

    x: np.ndarray
    operator: np.ndarray
    offset: np.ndarray
    remainder: np.ndarray

    def mixture(self, posterior: Posterior, draws: np.ndarray) -> Mixture:
        return self.of_f(posterior, draws)

    def of_f(self, posterior: Posterior, draws: np.ndarray) -> Mixture:
        """The part of `mixture` that comes from uncertainty about f."""
        mixture = posterior.mapped(self.x, self.operator, draws)
        variances = (mixture.variances + np.diag(self.remainder)).clip(0)
        return replace(mixture, means=mixture.means + self.offset, variances=variances)

    def moments(self, posterior: Posterior, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients' mean and covariance for each draw."""
        means, covariances = posterior.moments(self.x, self.operator, draws)
        return means + self.offset, covariances + self.remainder

    def shifted(self, offset: np.ndarray) -> Self:
        return replace(self, offset=self.offset + offset)

    def sample(self, posterior: Posterior, total: int, rng: np.random.Generator) -> np.ndarray:
        """The coefficients of `total` draws of f, in the order of the trace."""
        return posterior.sample(self.x, self.operator, total, rng) + self.rest(total, rng)

    def rest(self, total: int, rng: np.random.Generator) -> np.ndarray:
        """Draws of all that does not depend on f."""
        root = square_root(self.remainder) if self.remainder.any() else self.remainder[:0]
        return self.offset + rng.standard_normal((total, len(root))) @ root


def compress(posterior: Posterior, x: np.ndarray, operator: np.ndarray) -> Functional:
    """operator · f(x) on few enough points to repeat for every draw, in time linear in len(x)."""
    if len(x) > posterior.direct_points:
        if isinstance(posterior, GaussianPosterior):
            return _under_posterior(posterior, x, operator)
        x, operator = interpolated(x, operator, int(posterior.direct_points))
    return Functional(x, operator, np.zeros(len(operator)), np.zeros((len(operator),) * 2))


def _importance(operator: np.ndarray) -> np.ndarray:
    sizes = np.abs(operator) + 1e-300
    return (sizes / sizes.sum(axis=1, keepdims=True)).mean(axis=0)


def interpolated(x: np.ndarray, operator: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `most` of the points, and the operator on a smooth interpolant through them, which is exact for lines."""
    from scipy.spatial.distance import cdist

    importance = _importance(operator)
    centred = x - importance @ x
    scaled = centred / np.sqrt(importance @ centred**2).clip(1e-300) / np.sqrt(x.shape[1])

    def kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        distance = cdist(left, right)
        return (1 + distance + distance**2 / 3) * np.exp(-distance) + 100 * (1 + left @ right.T)

    candidates, _ = _systematic_sample(np.sqrt(importance), _CANDIDATES)
    covariance = kernel(scaled[candidates], scaled[candidates])
    chosen, factor = pick(covariance.__getitem__, np.diag(covariance), np.sqrt(importance[candidates]), most, 0)
    inducing = candidates[chosen]
    triangle = factor[:, chosen]
    cross = sum(kernel(scaled[inducing], scaled[part]) @ operator[:, part].T for part in chunks(len(x)))
    return x[inducing], solve_triangular(triangle, solve_triangular(triangle, cross, trans="T")).T


def thinned(rule: Quadrature, most: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `most` of a rule's points, by position, with weights that make them stand for all."""
    weights = rule.solver.weights
    if len(weights) <= most:
        return np.arange(len(weights)), weights
    chosen, chance = _systematic_sample(weights * (1 + np.mean(rule.solver.basis**2, axis=1)), most)
    return chosen, weights[chosen] / chance / np.sum(weights[chosen] / chance)


def _under_posterior(posterior: GaussianPosterior, x: np.ndarray, operator: np.ndarray) -> Functional:
    """Interpolates f's departure from its mean, under the posterior's own covariance.

    So the error is a small share of the posterior sd, however small that is.
    """
    terms = len(operator)
    probes = posterior.spread(_PROBES)
    importance = _importance(operator)
    # The square root reaches into the tails, where f is least known.
    candidates, chance = _systematic_sample(np.sqrt(importance), _CANDIDATES)
    covariance = np.zeros((len(candidates),) * 2)
    means = []
    for gaussian in posterior.gaussians(x[candidates], probes):
        covariance += gaussian.covariance(slice(None)) / len(probes)
        means.append(gaussian.mean)
    centred = (np.array(means) - np.mean(means, axis=0)) / np.sqrt(len(probes))
    covariance += centred.T @ centred

    estimate = operator[:, candidates] / chance
    variances = np.maximum(np.diag(covariance), 1e-300)
    weight = importance[candidates] / chance
    tolerance = 1e-5 * (weight @ variances) / len(candidates)
    chosen, factor = pick(covariance.__getitem__, variances, weight, _MOST_INDUCING, tolerance)
    left = covariance - factor.T @ factor
    # A sample's pairs estimate all pairs, but its diagonal counts 1/chance times too often.
    remainder = estimate @ left @ estimate.T - (estimate * (1 - chance) * np.diag(left)) @ estimate.T
    values, vectors = np.linalg.eigh(remainder)

    inducing = x[candidates[chosen]]
    size = len(chosen)
    cross = np.zeros((size, terms))
    coefficients = np.zeros((len(probes), terms))
    for part in chunks(len(x)):
        for position, gaussian in enumerate(posterior.gaussians(np.vstack([inducing, x[part]]), probes)):
            cross += gaussian.covariance(slice(size))[:, size:] @ operator[:, part].T / len(probes)
            coefficients[position] += operator[:, part] @ gaussian.mean[size:]
    cross += centred[:, chosen].T @ (coefficients - coefficients.mean(axis=0)) / np.sqrt(len(probes))
    triangle = factor[:, chosen]
    reduced = solve_triangular(triangle, solve_triangular(triangle, cross, trans="T")).T
    offset = coefficients.mean(axis=0) - reduced @ np.mean(means, axis=0)[chosen]
    return Functional(inducing, reduced, offset, (vectors * values.clip(0)) @ vectors.T)


def _systematic_sample(weights: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions drawn in proportion to `weights`, and the chance that each had."""
    if len(weights) <= most:
        return np.arange(len(weights)), np.ones(len(weights))
    # Shuffled, so that the stride cannot fall in step with a grid.
    order = some_rows(len(weights), len(weights))
    expected = most * weights / weights.sum()
    chosen = order[np.unique(np.searchsorted(np.cumsum(expected[order]), np.arange(most) + 0.5))]
    return chosen, np.minimum(expected[chosen], 1)
