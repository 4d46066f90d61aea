"""A Gaussian over f at some points, and factorisations of its covariance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np


class JointNormal(Protocol):
    """f at a fixed set of points."""

    @property
    def mean(self) -> np.ndarray: ...

    def variance(self) -> np.ndarray: ...

    def covariance(self, chosen: np.ndarray | slice) -> np.ndarray:
        """Between the chosen points and all points."""


@dataclass(slots=True)
class RootGaussian:
    """A Gaussian whose covariance is rootᵀ root."""

    mean: np.ndarray
    root: np.ndarray

    def variance(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self.root, self.root)

    def covariance(self, chosen: np.ndarray | slice) -> np.ndarray:
        return self.root[:, chosen].T @ self.root


def covariance_of(gaussian: JointNormal, operator: np.ndarray) -> np.ndarray:
    """The covariance of operator · f."""
    if isinstance(gaussian, RootGaussian):
        root = gaussian.root @ operator.T
        return root.T @ root
    return operator @ gaussian.covariance(slice(None)) @ operator.T


def draw(gaussian: JointNormal, rng: np.random.Generator, count: int) -> np.ndarray:
    """Draws of f: (count, points)."""
    root = gaussian.root if isinstance(gaussian, RootGaussian) else square_root(gaussian.covariance(slice(None)))
    return gaussian.mean + rng.standard_normal((count, len(root))) @ root


def square_root(covariance: np.ndarray) -> np.ndarray:
    """R with RᵀR = covariance, by pivoted Cholesky, which needs no jitter however low the rank."""
    from scipy.linalg import lapack

    # Rounding in prior minus explained variance shows as a negative diagonal; pivots that small are noise.
    scale = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    correlation = np.clip(covariance / scale / scale[:, None], -1, 1)
    factor, pivots, rank, _ = lapack.dpstrf(correlation, tol=1e-7)
    root = np.empty((rank, len(covariance)))
    root[:, pivots - 1] = np.triu(factor[:rank])
    return root * scale / np.maximum(np.linalg.norm(root, axis=0), 1)


def pick(
    column: Callable[[int], np.ndarray], variances: np.ndarray, importance: np.ndarray, most: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Pivoted Cholesky, until the largest important variance left is below `tolerance`.

    Returns the chosen positions and the factor (chosen, all), which is triangular on the chosen.
    """
    factor = np.zeros((min(most, len(variances)), len(variances)))
    left = variances.copy()
    chosen: list[int] = []
    for k in range(len(factor)):
        best = int(np.argmax(np.where(left > 1e-11 * variances, left * importance, 0)))
        if chosen and (left[best] * importance[best] <= tolerance or left[best] <= 1e-11 * variances[best]):
            break
        factor[k] = (column(best) - factor[:k, best] @ factor[:k]) / np.sqrt(left[best])
        left -= factor[k] ** 2
        chosen.append(best)
    return np.array(chosen), factor[: len(chosen)]
