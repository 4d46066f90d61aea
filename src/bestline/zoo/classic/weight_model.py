"""What the two polynomial models share. Both sample their weights in a rotated basis, where they are independent."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.data.observations import Observations
from bestline.linalg.mixture import Mixture
from bestline.posterior import powers
from bestline.posterior.contracts import GaussianPosterior
from bestline.posterior.weights import WeightPosterior
from bestline.zoo.base import Values, observed_name
from bestline.zoo.classic.closed_form import ClosedFormModel


@dataclass(frozen=True)
class WeightData:
    """`to_weights` takes rotated weights to those of the raw powers. `basis` and `y` are the likelihood's."""

    exponents: np.ndarray
    to_weights: Any
    basis: Any
    y: Any
    y_scale: Any


@dataclass(frozen=True, eq=False)
class WeightModel[Data: WeightData](ClosedFormModel[Data]):
    incidental = ("rotated_weights",)

    @abstractmethod
    def basis(self, data: Data) -> powers.Powers:
        """What the rotated weights multiply."""

    @abstractmethod
    def _rotated_prior(self, name: str, count: int, values: dict[str, Any]) -> Any: ...

    def arrays(self, data: Data) -> Data:
        return data

    def _report(self, rotated: Any, arrays: Data) -> None:
        import pymc as pm

        pm.Deterministic("rotated_weights", rotated)
        pm.Deterministic("weights", rotated @ arrays.to_weights.T)

    def expose(self, observations: Observations, data: Data, values: dict[str, Any]) -> None:
        import pymc as pm

        rotated = self._rotated_prior("rotated_weights", len(data.exponents), values)
        pm.Deterministic("weights", rotated @ data.to_weights.T)
        f = self.basis(data)(observations.x) @ rotated
        pm.Normal(observed_name(observations), f, values["noise_sd"], observed=observations.y)

    def optimized(self, observations: Observations, data: Data, total: int, rng: np.random.Generator) -> Values:
        values = self.optimize(observations, data)
        posterior = self.posterior(observations, data, values)
        assert isinstance(posterior, WeightPosterior)
        rotated = posterior.means + posterior.sds * rng.standard_normal((total, posterior.means.shape[1]))
        return values | {"rotated_weights": rotated, "weights": rotated @ data.to_weights.T}

    def labels(self, observations: Observations, data: Data) -> dict[str, tuple[str, list]]:
        return {"weights": ("term", powers.names(observations, data.exponents))}

    def conditionals(
        self, observations: Observations, data: Data, posterior: GaussianPosterior
    ) -> tuple[list[str], Mixture]:
        assert isinstance(posterior, WeightPosterior)
        labels = [f"weights[{term}]" for term in powers.names(observations, data.exponents)]
        return labels, Mixture(posterior.means @ data.to_weights.T, posterior.sds**2 @ data.to_weights.T**2)
