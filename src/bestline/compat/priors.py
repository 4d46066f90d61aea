"""Hyperparameters whose priors may be skewed, signed, or relative to an earlier one. No user sets them."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.data.observations import Observations
from bestline.zoo.base import Model, Values
from bestline.zoo.priors import Hyperparameter


@dataclass(frozen=True, eq=False)
class Prior(Hyperparameter):
    """`centre` + `spread` z, exponentiated if `positive`. `skew` stretches the upper tail, or if negative the lower.

    With a `parent`, the prior is for the ratio to it. `dimension` may also be "row" or "term".
    """

    dimension: Any = None
    skew: float = 0.0
    parent: str | None = None
    positive: bool = True

    def default(self, xp: Any, score: Any) -> Any:
        value = self.centre + self.spread * (xp.expm1(self.skew * score) / self.skew if self.skew else score)
        return xp.exp(value) if self.positive else value

    def mean_score(self, xp: Any, earlier: dict[str, Any]) -> Any:
        """A parent has no units."""
        return xp.log(earlier[self.parent]) / self.spread if self.parent else 0.0

    def expose_given(self, unit: np.ndarray, earlier: dict[str, Any]) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        if not unit.size:
            return pt.as_tensor(unit)
        shape = () if self.dimension == "input" and unit.size == 1 else unit.shape

        def prior(mean_score: Any, size: Any) -> Any:
            return self.default(pt, pm.Normal.dist(mean_score, size=shape)) * unit.reshape(shape)

        transform, mean_score = pm.distributions.transforms.log if self.positive else None, self.mean_score(pt, earlier)
        variable = pm.CustomDist(self.name, mean_score, dist=prior, shape=shape, default_transform=transform)
        return variable.reshape(unit.shape)


@dataclass(frozen=True, eq=False)
class Hierarchical[Data](Model[Data]):
    """A model whose hyperparameters are all of that kind, with parents first."""

    @property
    @abstractmethod
    def hyperparameters(self) -> tuple[Prior, ...]: ...

    def draw_prior(self, data: Data, rng: np.random.Generator) -> Values:
        units, values = self.units(data), dict[str, Any]()
        for h in self.hyperparameters:
            score = h.mean_score(np, values) + rng.standard_normal(units[h.name].shape)
            values[h.name] = h.default(np, score) * units[h.name]
        return {name: np.asarray(value)[None] for name, value in values.items()}

    def decode(self, data: Data, free: Values) -> tuple[Values, Values]:
        values = super().decode(data, free)[0]
        return values, {h.name: -0.5 * (free[h.name].T - h.mean_score(np, values)).T ** 2 for h in self.hyperparameters}

    def pymc_model(self, observations: Observations, data: Data) -> Any:
        import pymc as pm

        units, values = self.units(data), dict[str, Any]()
        with pm.Model(model=None) as model:
            for h in self.hyperparameters:
                values[h.name] = h.expose_given(np.asarray(units[h.name], float), values)
            self.expose(observations, data, values)
        return model
