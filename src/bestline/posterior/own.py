"""The posterior of a user's own PyMC model, which meets the draws contract."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bestline.basics.batches import distinct_rows, some_rows
from bestline.basics.errors import InputError
from bestline.data.observations import Observations
from bestline.linalg.mixture import Empirical, Mixture
from bestline.posterior.contracts import Posterior
from bestline.posterior.debiasing import Debiaser

# From encoded inputs, positions of draws and a generator, to values (draws, points).
type Simulator = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


@dataclass
class OwnPosterior(Posterior):
    """`y` simulates the likelihood at new inputs, if it can. f `is_random` if a draw of the trace leaves it open."""

    observations: Observations
    count: int
    f: Simulator
    y: Simulator | None
    is_random: bool

    def __post_init__(self) -> None:
        # A random f costs the cube of its points; any other, their number.
        self.direct_points = 200 if self.is_random else np.inf

    def debiaser(self, sampling: np.ndarray | None = None) -> Debiaser | None:
        # A limit is no residual from f.
        return None if self.observations.structure.censored else super().debiaser(sampling)

    def draw(self, x: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        distinct, inverse = distinct_rows(x)
        values = self.f(distinct, draws, rng)
        if not np.isfinite(values).all():
            at = distinct[np.isfinite(values).all(axis=0).argmin()]
            where = ", ".join(f"{label} = {value:.6g}" for label, value in zip(self.observations.labels, at))
            remedy = "If it is a GP's conditional, raise its jitter. Else use" if self.is_random else "Use"
            raise InputError(f"The model's f is not finite at {where}. {remedy} a target on which it is defined.")
        return values[:, inverse]

    def measurements(self, x: np.ndarray, draws: np.ndarray, f: Mixture, replicates: int = 1) -> Mixture:
        rng = np.random.default_rng(0)
        if self.y:
            noise = self.y(x, draws, rng) - f.means
        else:
            rows = some_rows(len(self.observations), 200)
            residuals = self.observations.y[rows] - self.draw(self.observations.x[rows], draws, rng)
            noise = np.take_along_axis(residuals, rng.integers(len(rows), size=f.means.shape), 1)
        # Further replicates borrow the noise of other draws.
        return Empirical.of(
            f.means + sum(rng.permutation(noise) if k else noise for k in range(replicates)) / replicates
        )
