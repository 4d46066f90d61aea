"""The posterior of a model with weights, in a basis that makes them independent."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bestline.data.observations import Observations
from bestline.linalg.mixture import Mixture
from bestline.linalg.normal import RootGaussian
from bestline.posterior.contracts import GaussianPosterior, without_own_row
from bestline.posterior.powers import Powers


@dataclass
class WeightPosterior(GaussianPosterior):
    """f(x) = basis(x) · v, with v ~ Normal(`means`, `sds`), each (draws, weights).

    `sampled` holds the sampler's own draws of v, so the route from draws shares no algebra with this one.
    """

    observations: Observations
    basis: Powers
    means: np.ndarray
    sds: np.ndarray
    noise: np.ndarray
    evidence: np.ndarray
    sampled: np.ndarray | None
    direct_points, tolerance = np.inf, 1e-3

    def __post_init__(self) -> None:
        self.count = len(self.means)

    def gaussians(self, x: np.ndarray, draws: np.ndarray) -> Iterator[RootGaussian]:
        basis = self.basis(x).T
        return (RootGaussian(self.means[s] @ basis, self.sds[s, :, None] * basis) for s in draws)

    def moments(self, x: np.ndarray, operator: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mapped = operator @ self.basis(x)
        covariances = np.einsum("tk,sk,uk->stu", mapped, self.sds[draws] ** 2, mapped, optimize=True)
        return self.means[draws] @ mapped.T, covariances

    def sample(self, x: np.ndarray, operator: np.ndarray, total: int, rng: np.random.Generator) -> np.ndarray:
        assert self.sampled is not None
        return self.sampled @ (operator @ self.basis(x)).T

    def draw(self, x: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(self.means[draws], self.sds[draws]) @ self.basis(x).T

    def pointwise(self, x: np.ndarray, draws: np.ndarray) -> Mixture:
        basis = self.basis(x).T
        return Mixture(self.means[draws] @ basis, self.sds[draws] ** 2 @ basis**2)

    def noise_sd(self, x: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return np.repeat(self.noise[draws, None], len(x), axis=1)

    def row_noise(self, rows: np.ndarray, draws: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.repeat(self.noise[draws, None], len(rows), axis=1)

    def log_evidence(self) -> np.ndarray:
        return self.evidence

    def leave_one_out(self, rows: np.ndarray) -> Mixture:
        fitted = self.pointwise(self.observations.x[rows], np.arange(self.count))
        return without_own_row(fitted, self.observations.y[rows], self.noise[:, None])
