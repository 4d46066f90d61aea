"""Find the posterior's centre, and there the likenesses that make its coordinates easy for NUTS.

They change only the coordinates. A poor pilot costs time, and no accuracy.
"""

from dataclasses import dataclass

import numpy as np

from bestline.likelihood import joint
from bestline.likelihood.joint import Prior
from bestline.likelihood.rows import GAUSSIAN, SERIAL, Rows, scatter_of
from bestline.zoo.general import families

_MOST_ROUNDS, _STEPS = 8, 30
# The pilot has settled once a round moves no score further than this.
_SETTLED = 0.3


@dataclass(frozen=True)
class Pilot:
    """`mode` is the hyperparameters' scores. The rest are as in `Prior` and `Rows`."""

    mode: np.ndarray
    information: np.ndarray
    pull: np.ndarray
    guide: np.ndarray


def hidden(rows: Rows) -> int:
    """How many latent departures NUTS must sample."""
    is_serial = rows.parts[SERIAL + 1] > rows.parts[SERIAL]
    count = rows.group_terms.shape[1] * (len(rows.starts) - 1) + len(rows.y) * is_serial
    return 0 if rows.family == GAUSSIAN else int(count)


def pilot(rows: Rows, hyperparameters: np.ndarray, powers: np.ndarray) -> Pilot:
    from scipy.optimize import minimize

    centre, spread, parent = hyperparameters.T
    mode, latent = np.where(parent >= 0, centre[parent.astype(int)] / spread, 0), np.zeros(hidden(rows))
    weights, link = np.zeros(len(powers)), families.crude_link(rows) if len(latent) else np.zeros(0)

    # At the joint mode the curve could pass through every row and leave no noise. So the density is averaged over a
    # pair of points one sd out, which makes this a variational fit.
    jitter = np.r_[np.zeros(len(mode)), np.random.default_rng(0).choice([-1.0, 1.0], len(weights) + len(latent))]

    def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
        gradients = np.empty((2, len(position)))
        value = sum(joint.log_density(rows, prior, position + s * jitter, out) for s, out in zip((-1, 1), gradients))
        is_finite = np.isfinite(value + gradients.sum())
        return (-value / 2, -gradients.mean(axis=0)) if is_finite else (1e30, np.zeros(len(position)))

    at, has_settled = centre + spread * mode, False
    for remaining in range(_MOST_ROUNDS, -1, -1):
        if len(latent):
            scatter = scatter_of(rows, at)
            _, middle, variance = families.likeness(rows, scatter.own, link)
            rows = rows._replace(guide=np.column_stack([middle, 1 / variance, 1 / (variance + scatter.serial**2)]))
        prior = Prior(hyperparameters, powers, *_quadratic(rows, at, weights, latent))
        if has_settled or not remaining:
            break
        start = np.r_[mode, np.zeros(len(weights)), latent]
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS, "ftol": 1e-8}).x
        mode, scores, moved = np.split(found, [len(mode), len(mode) + len(weights)])
        at, has_settled = centre + spread * mode, np.abs(found - start)[: len(mode) + len(weights)].max() < _SETTLED
        weights = joint.weights_at(prior, at[None], scores[None])[0]
        link = joint.log_likelihood(rows, at, weights, moved, np.zeros(len(at)), np.empty(len(moved)))[2]
    return Pilot(mode, prior.information, prior.pull, rows.guide if len(latent) else np.zeros((0, 3)))


def _quadratic(rows: Rows, at: np.ndarray, weights: np.ndarray, latent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log likelihood's curvature in the weights, by differences, and its pull on them from zero."""

    def slope(moved: np.ndarray) -> np.ndarray:
        return joint.log_likelihood(rows, at, moved, latent, np.zeros(len(at)), np.empty(len(latent)))[1]

    here, step = slope(weights), 1.0 if rows.family == GAUSSIAN and not len(rows.places) else 1e-6
    information = np.array([here - slope(weights + step * along) for along in np.eye(len(weights))]) / step
    values, vectors = np.linalg.eigh((information + information.T) / 2)
    # Where the log likelihood bends upwards, the size of the bend still sets the scale.
    information = (vectors * np.maximum(np.abs(values), 1e-14 * values.max())) @ vectors.T
    return information, information @ weights + here
