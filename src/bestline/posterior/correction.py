"""The debiased f: each draw, plus the remainder that the rows show, less what the draw had followed of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from bestline.basics.batches import summed
from bestline.linalg.covariance import Covariance
from bestline.posterior.linearisation import Linearisation, with_prior
from bestline.posterior.remainder import Remainder


@dataclass(frozen=True)
class Correction:
    """Given the rows, the weights of the remainder and of any confounding are `mean` + `root` · standard normals.

    The model's own weights fall by `pull` times those. Confounding is no part of f, so it acts only through that.
    """

    remainder: Remainder
    mean: np.ndarray
    root: np.ndarray
    pull: np.ndarray

    @classmethod
    def of(cls, model: Linearisation, remainder: Remainder, confounding: np.ndarray) -> Self:
        """With the model's own weights integrated out."""

        def products(part: slice, noise: Covariance) -> np.ndarray:
            features, unit = model.at(x := model.x[part])
            columns = features, unit[:, None] * remainder.features(x), confounding[part], model.residuals[part]
            return (white := noise.whiten(np.column_stack(columns))).T @ white

        if model.covariance.root is None:
            gram = summed(lambda part: products(part, Covariance(model.covariance.variance[part])), len(model.x))
        else:
            gram = products(slice(None), model.covariance)
        factor, scores = with_prior(gram[:-1, :-1]), gram[-1, :-1]
        count = len(remainder.inducing) + confounding.shape[1]
        own, rest = slice(-count), slice(-count, None)
        pull = solve_triangular(factor[own, own].T, factor[rest, own].T)
        root = solve_triangular(factor[rest, rest].T, np.eye(count))
        return cls(remainder, root @ (root.T @ (scores[rest] - (scores[own] - model.mean) @ pull)), root, pull)

    def at(self, x: np.ndarray, features: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its mean at each point, and what standard normals add to that: (points, `len(mean)` + 1)."""
        own = self.remainder.features(x)
        net = -features @ self.pull
        net[:, : own.shape[1]] += unit[:, None] * own
        spread = np.column_stack([net @ self.root, unit * np.sqrt(self.remainder.leftover(own))])
        return net @ self.mean, np.sqrt(self.remainder.noise_share) * spread
