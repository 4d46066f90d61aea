"""Predict each row, or each whole group, from all the others, and simulate new rows. Each is for one draw."""

import numpy as np
from scipy import special
from scipy.linalg import solve_banded

from bestline.compat.general import families, marginal
from bestline.compat.general.rows import GAUSSIAN, POPULATION, Rows, Scatter, offset, part, scatter_of

_MOST_STEPS = 30


def responses(rows: Rows, link: np.ndarray, own: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """On the model's scale, and per trial or unit of exposure."""
    if rows.family == GAUSSIAN:
        return rng.normal(link, np.sqrt(own**2 + rows.known_variance))
    return families.counted(rows.family, link, own, rows.size, rng)


def anew(rows: Rows, scatter: Scatter, curve: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Responses from new groups, with new serial noise."""
    scores = rng.standard_normal((len(rows.starts) - 1, scatter.loadings.shape[1])).repeat(np.diff(rows.starts), axis=0)
    link = curve - offset(rows, scatter) + np.sum(scores * scatter.loadings, axis=1)
    if scatter.serial[0]:
        fresh = np.sqrt(1 - scatter.memory**2 + 1e-14) * rng.standard_normal(len(curve))
        bands = np.array([np.ones(len(curve)), -np.roll(scatter.memory, -1)])
        link += scatter.serial * solve_banded((1, 0), bands, fresh)
    return responses(rows, link, scatter.own, rng)


def predicted(rows: Rows, at: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Each unit's log density, and its simulated mean response."""
    scatter, curve = scatter_of(rows, at), rows.centre + rows.basis @ weights
    if len(rows.places):
        return _blurred(rows, part(rows, at, POPULATION), scatter, curve, rng)
    middle, variance, excess = rows.y, scatter.own**2 + rows.known_variance, np.zeros(len(curve))
    link = families.crude_link(rows) if rows.family != GAUSSIAN else curve
    typical = curve - offset(rows, scatter)
    # Laplace's method: counted rows are replaced by their likeness at the departures' mode.
    for _ in range(_MOST_STEPS):
        if rows.family != GAUSSIAN:
            exact, middle, variance = families.likeness(rows, scatter.own, link)
            excess = exact - _normal(middle - link, variance)
        by_group, pull, by_variance = marginal.log_densities(typical - middle, variance, scatter, rows.starts)
        if rows.family == GAUSSIAN or np.abs(step := middle - pull * variance - link).max() < 1e-3:
            break
        link = link + step.clip(-3, 3)
    if scatter.loadings.shape[1]:
        means = np.add.reduceat(anew(rows, scatter, curve, rng), rows.starts[:-1]) / np.diff(rows.starts)
        return by_group + np.add.reduceat(excess, rows.starts[:-1]), means
    total = 1 / (pull**2 - 2 * by_variance)  # The reciprocal of the inverse covariance's diagonal.
    link = rng.normal(middle - pull * total, np.sqrt((total - variance).clip(0)) * (scatter.serial > 0))
    return _normal(pull * total, total) + excess, responses(rows, link, scatter.own, rng)


def _normal(miss: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return -(miss**2 / variance + np.log(2 * np.pi * variance)) / 2


def _node_densities(rows: Rows, population: np.ndarray) -> np.ndarray:
    """The sinh-arcsinh log density of the true inputs at each node."""
    total, starts = np.zeros(rows.places.shape[1]), rows.predictor_starts
    for j, places in enumerate(rows.places):
        (log_sd, skew, log_lightness), own = population[starts[-1] + j :: len(rows.places)], slice(*starts[j : j + 2])
        u = (places - population[own] @ rows.predictors[own]) * np.exp(-log_sd - log_lightness)
        inner = np.exp(log_lightness) * np.arcsinh(u) - skew
        total += np.log(np.cosh(inner) / np.hypot(1, u)) - np.sinh(inner) ** 2 / 2 - log_sd
    return total


def _blurred(
    rows: Rows, population: np.ndarray, scatter: Scatter, curve: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Of each response, given that row's measured inputs."""
    prior = _node_densities(rows, population).reshape(len(rows.y), -1) + np.log(rows.node_weights)
    f, *slopes = curve.reshape(-1, *prior.shape)
    variance = (scatter.own**2 + rows.known_variance)[:, None] + np.sum(np.square(slopes), axis=0)
    density = special.logsumexp(special.log_softmax(prior, axis=1) + _normal(rows.y[:, None] - f, variance), axis=1)
    chosen = np.arange(len(f)), np.argmax(prior + rng.gumbel(size=prior.shape), axis=1)
    return density, rng.normal(f[chosen], np.sqrt(variance[chosen]))
