"""What every model hands on: a Gaussian over f for each hyperparameter draw, in the user's units."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bestline.mixture import Mixture


class Gaussian(Protocol):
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


def covariance_of(gaussian: Gaussian, operator: np.ndarray) -> np.ndarray:
    """The covariance of operator · f."""
    if isinstance(gaussian, RootGaussian):
        root = gaussian.root @ operator.T
        return root.T @ root
    return operator @ gaussian.covariance(slice(None)) @ operator.T


def draw(gaussian: Gaussian, rng: np.random.Generator, count: int) -> np.ndarray:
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


class Posterior(ABC):
    """`x` is encoded inputs in the user's units; `draws` picks hyperparameter draws by position."""

    count: int
    # Targets of more points than this are compressed.
    direct_points: float = 160
    # Quadrature is refined until it moves an answer by less than this share of its sd.
    tolerance = 0.01

    @abstractmethod
    def gaussians(self, x: np.ndarray, draws: np.ndarray) -> Iterator[Gaussian]: ...

    @abstractmethod
    def noise_sd(self, x: np.ndarray, draws: np.ndarray, factor: Any = 1.0) -> np.ndarray:
        """The noise on a new measurement, whose unknown part is `factor` times the ordinary: (draws, points)."""

    @abstractmethod
    def row_noise(self, rows: np.ndarray, draws: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """For the sorted observations' `rows`: the ordinary noise sd (draws, rows), and the known errors."""

    @abstractmethod
    def log_evidence(self) -> np.ndarray:
        """log p(y | hyperparameters) for each draw, up to a constant."""

    @abstractmethod
    def leave_one_out(self, rows: np.ndarray) -> Mixture:
        """f at each of the sorted observations' `rows`, given all other rows: (draws, rows)."""

    def spread(self, most: int) -> np.ndarray:
        """Up to `most` draws, evenly spaced through the chains."""
        return np.unique(np.linspace(0, self.count - 1, most).astype(int))

    def moments(self, x: np.ndarray, operator: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of operator · f(x) for each draw."""
        pairs = [(operator @ g.mean, covariance_of(g, operator)) for g in self.gaussians(x, draws)]
        return np.array([mean for mean, _ in pairs]), np.array([covariance for _, covariance in pairs])

    def sample(self, x: np.ndarray, operator: np.ndarray, total: int, rng: np.random.Generator) -> np.ndarray:
        """operator · f(x) for `total` draws of f, in the order of the trace."""
        gaussians = self.gaussians(x, np.arange(self.count))
        return np.vstack([draw(g, rng, total // self.count) @ operator.T for g in gaussians])

    def pointwise(self, x: np.ndarray, draws: np.ndarray) -> Mixture:
        pairs = [(g.mean, g.variance()) for g in self.gaussians(x, draws)]
        return Mixture(np.array([mean for mean, _ in pairs]), np.array([variance for _, variance in pairs]))


def without_own_row(fitted: Mixture, y: np.ndarray, noise_sd: np.ndarray) -> Mixture:
    """Divide each row's likelihood out of f's posterior at that row."""
    rest = np.maximum(1 - fitted.variances / noise_sd**2, 1e-14)
    return Mixture(y - (y - fitted.means) / rest, fitted.variances / rest)
