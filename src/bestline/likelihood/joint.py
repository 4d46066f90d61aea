"""The general model's whole log density.

The curve's weights are w = mean + L⁻ᵀ scores, where LLᵀ is their precision and `mean` their mean under the prior and
a fixed quadratic likeness of the likelihood. So the scores are near standard normal whether data are few or many.
"""

from typing import NamedTuple

import numpy as np

from bestline.gaussian.jit import jit
from bestline.likelihood import blurred, counts, latent, marginal, triangles
from bestline.likelihood.rows import GAUSSIAN, POPULATION, Rows, part, pull_back, scatter_of, zeros_like


class Prior(NamedTuple):
    # For each hyperparameter: its centre, its spread, and the position of its parent or -1.
    hyperparameters: np.ndarray
    # The log of each weight's sd is `powers` · (`at`, 1).
    powers: np.ndarray
    # The likelihood is like exp(pull · w − wᵀ information w / 2).
    information: np.ndarray
    pull: np.ndarray


@jit
def log_likelihood(
    rows: Rows, at: np.ndarray, weights: np.ndarray, scores: np.ndarray, by_at: np.ndarray, by_scores: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """With the prior of any latent `scores`. Also gives the slope by the weights, and each row's value on the link."""
    scatter, link, basis = scatter_of(rows, at), np.empty(len(rows.basis)), rows.basis
    by, total = zeros_like(scatter), 0.0
    for i in range(len(link)):
        value = rows.centre
        for k in range(len(weights)):
            value += basis[i, k] * weights[k]
        link[i] = value
    if rows.family == GAUSSIAN:
        variance = scatter.own**2 + rows.known_variance
        if len(rows.places):
            population, by_population = part(rows, at, POPULATION), part(rows, by_at, POPULATION)
            values, by_link = blurred.log_densities(rows, population, link, variance, by_population, by.own)
        else:
            values, by_link = marginal.log_densities(link - rows.y, variance, scatter, rows.starts, by)
        for i in range(len(variance)):
            by.own[i] *= 2 * scatter.own[i]
    else:
        total, trail = latent.add(rows, scatter, scores, link)
        values, by_link = counts.log_densities(rows.family, rows.y, rows.size, link, scatter.own, by.own)
        if len(scores):
            latent.pull_back(rows, scatter, scores, trail, link.copy(), by_link, by, by_scores)
    pull_back(rows, at, scatter, by, by_at)
    by_weights = np.zeros(len(weights))
    for i in range(len(link) - 1, -1, -1):  # Backwards, from the rows that are still in the processor's cache.
        slope = by_link[i]
        for k in range(len(weights)):
            by_weights[k] += basis[i, k] * slope
    return total + values.sum(), by_weights, link


@jit
def _conditional(prior: Prior, at: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The weights' prior precisions, their mean, L⁻ᵀ, and the log of the prior's constant times the Jacobian."""
    size, total = len(prior.pull), 0.0
    precisions, matrix, inverse = np.empty(size), prior.information.copy(), np.empty((size, size))
    for k in range(size):
        log_sd = prior.powers[k, -1]
        for h in range(len(at)):
            log_sd += prior.powers[k, h] * at[h]
        precisions[k], total = np.exp(-2 * log_sd), total - log_sd
        matrix[k, k] += precisions[k]
    total -= triangles.invert_root(matrix, inverse)
    mean = np.empty(size)
    triangles.solve(inverse, prior.pull, np.empty(size), mean)
    return precisions, mean, inverse, total


@jit
def _weights(mean: np.ndarray, inverse: np.ndarray, scores: np.ndarray) -> np.ndarray:
    weights = mean.copy()
    for k in range(len(mean)):
        total = 0.0
        for i in range(len(mean)):
            total += inverse[k, i] * scores[i]
        weights[k] += total
    return weights


@jit
def weights_at(prior: Prior, at: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each draw."""
    weights = np.empty(scores.shape)
    for s in range(len(scores)):
        _, mean, inverse, _ = _conditional(prior, at[s])
        weights[s] = _weights(mean, inverse, scores[s])
    return weights


@jit
def log_density(rows: Rows, prior: Prior, position: np.ndarray, gradient: np.ndarray) -> float:
    """`position` has the scores of the hyperparameters, of the weights, and of any latent departures."""
    count, size = len(prior.hyperparameters), len(prior.pull)
    at, by_at, total = np.empty(count), np.zeros(count), 0.0
    for h in range(count):
        centre, spread, parent = prior.hyperparameters[h, 0], prior.hyperparameters[h, 1], prior.hyperparameters[h, 2]
        at[h], excess = centre + spread * position[h], position[h]
        if parent >= 0:
            excess -= at[int(parent)] / spread
            by_at[int(parent)] += excess / spread
        total, gradient[h] = total - excess**2 / 2, -excess
    precisions, mean, inverse, constant = _conditional(prior, at)
    scores, end = position[count : count + size], count + size
    weights = _weights(mean, inverse, scores)
    value, by_weights, _ = log_likelihood(rows, at, weights, position[end:], by_at, gradient[end:])
    for k in range(size):
        total, by_weights[k] = total - precisions[k] * weights[k] ** 2 / 2, by_weights[k] - precisions[k] * weights[k]
    by_scores, solved = gradient[count:end], np.empty(size)
    triangles.solve(inverse, by_weights, by_scores, solved)
    for k in range(size):
        # By one prior precision: directly, through the mean, and through L in both the weights and the Jacobian.
        by_precision, running = -(weights[k] ** 2) / 2 - solved[k] * mean[k], 0.0
        for i in range(k, size):
            entry = inverse[k, i]
            by_precision -= entry * (scores[i] * (running + entry * by_scores[i] / 2) + entry / 2)
            running += entry * by_scores[i]
        for h in range(count):
            by_at[h] -= (2 * precisions[k] * by_precision + 1) * prior.powers[k, h]
    for h in range(count):
        gradient[h] += by_at[h] * prior.hyperparameters[h, 1]
    return total + constant + value
