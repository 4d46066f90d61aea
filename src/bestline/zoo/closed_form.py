"""A zoo model whose f is Gaussian given the hyperparameters, and whose density PyMC can compile."""

from abc import abstractmethod
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from bestline.basics.records import flatten, mapped
from bestline.data.observations import Observations
from bestline.posterior.contracts import GaussianPosterior
from bestline.zoo.base import Model, Values

if TYPE_CHECKING:
    from bestline.compiling.density import Density


@dataclass(frozen=True, eq=False)
class ClosedFormModel[Data](Model[Data]):
    @abstractmethod
    def given(self, data: Data) -> Any:
        """A record of the numbers that `observe` needs. Only these change between fits."""

    @abstractmethod
    def observe(self, given: Any, hyper: dict[str, Any]) -> None:
        """Add the rest of the model that NUTS samples. `given` holds `pm.Data`; deterministics make up the trace."""

    @abstractmethod
    def prior_f(self, data: Data, values: Values, x: np.ndarray, rng: np.random.Generator) -> tuple[Values, np.ndarray]:
        """Any weights, and f at encoded inputs `x`, from the prior given one draw of the hyperparameters."""

    @abstractmethod
    def posterior(self, observations: Observations, data: Data, values: Values) -> GaussianPosterior: ...

    def simulate_prior(
        self, observations: Observations, data: Data, x: np.ndarray, rng: np.random.Generator
    ) -> tuple[Values, np.ndarray, GaussianPosterior]:
        """Hyperparameters and f(x) from the prior, and the model's noise under those hyperparameters."""
        drawn, f = self.prior_f(data, values := self.draw_prior(data, rng), x, rng)
        return values | drawn, f, self.posterior(observations, data, values)

    def prior_replicates(
        self, observations: Observations, data: Data, rows: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        priors = (self.simulate_prior(observations, data, observations.x[rows], rng) for _ in range(count))
        return np.array([f + noise.draw_noise(rows, np.zeros(1, int), rng)[0] for _, f, noise in priors])

    def sampled_model(self, data: Data) -> Any:
        """The `pm.Model` that NUTS samples, in coordinates that suit it."""
        import pymc as pm

        units = self.units(data)
        with pm.Model(model=None) as model:
            given = mapped(self.given(data), pm.Data)
            self.observe(given, {h.name: h.declare(np.asarray(units[h.name], float)) for h in self.hyperparameters})
        return model

    def density(self, observations: Observations, data: Data) -> "Density":
        from bestline.compiling.from_graph import compiled_once, initial_point, on_data

        hyperparameters, units, arrays = self.hyperparameters, self.units(data), flatten(self.given(data))
        # Any setting may shape the graph, unless it says that it does not.
        named = {h.name for h in hyperparameters} | {f.name for f in fields(self) if f.metadata.get("as_data")}
        others = repr({name: value for name, value in self.settings().items() if name not in named})
        key = (type(self), others, *(h.signature for h in hyperparameters))
        for h in hyperparameters:
            arrays |= h.arrays(np.asarray(units[h.name]))
        under_priors = [h.random_name for h in hyperparameters if h.kind == "prior"]
        compiled = compiled_once(key, lambda: self.sampled_model(data))
        # Standard scores start at zero, and variables under a user's prior where PyMC would put them.
        starts = {name: start * (name in under_priors) for name, start in initial_point(compiled, arrays).items()}
        return on_data(compiled, arrays, starts)

    def reported(self, observations: Observations, data: Data, density: "Density", positions: np.ndarray) -> Values:
        return density.report(positions, [name for name in density.reported if not name.endswith(("_z", "_raw"))])
