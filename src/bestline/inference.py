"""From a model and its data to draws: by NUTS, or at the marginal likelihood's maximum."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bestline import limits
from bestline.errors import require_between, require_integer, unknown
from bestline.observations import Observations
from bestline.zoo.base import Data, Model, Values

METHODS = ("nuts", "optimize")
# Unless the user sets it, target_accept moves along these until a run has no divergence.
TARGET_ACCEPTS = (0.9, 0.99)


@dataclass(frozen=True)
class Settings:
    """All that decides the draws, given a model and data."""

    method: str
    seed: int
    chains: int
    draws: int
    tune: int
    target_accept: float | None

    @classmethod
    def checked(
        cls, method: str, seed: int | None, chains: int, draws: int, tune: int, target_accept: float | None
    ) -> Self:
        if method not in METHODS:
            raise unknown("method", method, METHODS)
        settings = cls(
            method,
            secrets.randbelow(10**9) if seed is None else require_integer("seed", seed, 0, 2**63 - 1),
            require_integer("chains", chains, 1, limits.CHAINS),
            require_integer("draws", draws, 10, limits.DRAWS),
            require_integer("tune", tune, 10, limits.DRAWS),
            None if target_accept is None else require_between("target_accept", target_accept, 0, 1),
        )
        limits.require_at_most("draws in all chains", settings.total, limits.DRAWS, "Use fewer chains or draws.")
        return settings

    @property
    def total(self) -> int:
        return self.chains * self.draws

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each use, so that no result depends on the order of calls."""
        return np.random.default_rng([self.seed, *purpose.encode()])


@dataclass(frozen=True)
class Draws:
    """`values` are in the user's units and `free` in the sampler's. Unsampled hyperparameters have one draw."""

    values: Values
    free: Values = field(default_factory=dict)
    statistics: dict[str, np.ndarray] = field(default_factory=dict)


def infer(
    model: Model, observations: Observations, data: Data, settings: Settings, cores: int, progress: bool
) -> Draws:
    if settings.method == "optimize" or not model.has_free_variables:
        values = model.optimize(observations, data)
        posterior = model.posterior(observations, data, values)
        return Draws(values | model.complete(data, posterior, settings.total, settings.rng("weights")))

    from bestline.sampling import nuts
    from bestline.sampling.compiled import Density

    density = Density(model, data, progress=progress)
    for target_accept in TARGET_ACCEPTS if settings.target_accept is None else [settings.target_accept]:
        attempt = replace(settings, target_accept=target_accept)
        run = nuts.sample(density, attempt, adaptation=model.adaptation, cores=cores, progress=progress)
        if not run.statistics["diverging"].any():
            break
    statistics = run.statistics | {"target_accept": np.full((settings.chains, settings.draws), target_accept)}
    fixed = {
        h.name: np.repeat(data[f"{h.name}_fixed"][None], settings.total, axis=0)
        for h in model.hyperparameters
        if h.kind == "fixed"
    }
    return Draws(density.report(run.positions) | fixed, density.split(run.positions), statistics)
