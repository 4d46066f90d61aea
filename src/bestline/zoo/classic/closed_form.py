"""A zoo model whose f is Gaussian given the hyperparameters, and whose density PyMC can compile."""

from abc import abstractmethod
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.basics.records import flatten, mapped
from bestline.data.observations import Observations
from bestline.linalg.mixture import Mixture
from bestline.posterior.contracts import GaussianPosterior
from bestline.zoo.base import Model, Values
from bestline.zoo.classic.priors import Hyperparameter, PriorText

if TYPE_CHECKING:
    from bestline.compiling.density import Density


def as_data(default: Any = None, **options: Any) -> Any:
    """A setting that reaches the PyMC graph only through its data, so that changing it compiles nothing."""
    return field(default=default, metadata={"as_data": True}, **options)


@dataclass(frozen=True, eq=False)
class ClosedFormModel[Data](Model[Data]):
    data_type: ClassVar[type]
    takes_standard_errors: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for hyperparameter in self.hyperparameters:
            hyperparameter.validate()

    @property
    @abstractmethod
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        """All that is sampled, apart from f itself."""

    @property
    def has_free_hyperparameters(self) -> bool:
        return any(h.kind != "fixed" for h in self.hyperparameters)

    @property
    def ignores_response(self) -> bool:
        """Whether no prior is scaled to the observed response."""
        return all(h.kind != "default" for h in self.hyperparameters)

    @abstractmethod
    def _prepare(self, observations: Observations) -> Data: ...

    @abstractmethod
    def units(self, data: Data) -> Values:
        """What each hyperparameter's scaled value is multiplied by to be in the user's units, in its shape."""

    @abstractmethod
    def expose(self, observations: Observations, data: Data, values: dict[str, Any]) -> None:
        """Add the rest of the model that users get, whose random variables are the trace's."""

    @abstractmethod
    def optimize(self, observations: Observations, data: Data) -> Values:
        """One draw: the hyperparameters at the maximum of the marginal likelihood."""

    def has_evidence(self, data: Data) -> bool:
        """Whether the posterior's `log_evidence` has its constant."""
        return self.has_proper_prior

    def draw_prior(self, data: Data, rng: np.random.Generator) -> Values:
        """One draw from the prior, of all that `posterior` takes."""
        units = self.units(data)
        return {h.name: np.asarray(h.simulate(units[h.name], rng))[None] for h in self.hyperparameters}

    def decode(self, data: Data, free: Values) -> tuple[Values, Values]:
        """From the sampler's coordinates: those hyperparameters in the user's units, and their log prior densities."""
        units = self.units(data)
        decoded = {h.name: h.decode(free[h.name], units[h.name]) for h in self.hyperparameters if h.name in free}
        return {name: pair[0] for name, pair in decoded.items()}, {name: pair[1] for name, pair in decoded.items()}

    def for_pymc(self, total: int, rng: np.random.Generator) -> Values:
        """Further variables that the trace needs for PyMC to predict from it."""
        return {}

    def labels(self, observations: Observations, data: Data) -> dict[str, tuple[str, list]]:
        """The dimension and labels of each variable that is a vector."""
        return {h.name: ("input", observations.labels) for h in self.hyperparameters if h.dimension == "input"}

    def exact_marginals(self, observations: Observations, data: Data) -> dict[str, Any]:
        """SciPy distributions of variables whose posterior has a formula, by label."""
        return {}

    def conditionals(
        self, observations: Observations, data: Data, posterior: GaussianPosterior
    ) -> tuple[list[str], Mixture] | None:
        """The labels of any sampled variables that are Gaussian given the hyperparameters, and those Gaussians."""
        return None

    def fixed(self, data: Data, count: int = 1) -> Values:
        """`count` draws of the fixed hyperparameters, in the user's units."""
        units = self.units(data)
        fixed = (h for h in self.hyperparameters if h.kind == "fixed")
        return {h.name: np.repeat(h.fixed_value(units[h.name])[None], count, axis=0) for h in fixed}

    def scaled(self, data: Data, values: dict[str, Any]) -> dict[str, Any]:
        """The hyperparameters among `values` in the model's own units."""
        return {name: values[name] / unit for name, unit in self.units(data).items() if name in values}

    def settings(self) -> dict[str, Any]:
        """The model's arguments as plain values, with priors as text."""
        priors = {h.name: {"prior": h.text} for h in self.hyperparameters if h.kind == "prior"}
        return {f.name: priors.get(f.name) or np.asarray(getattr(self, f.name)).tolist() for f in fields(self)}

    def pymc_model(self, observations: Observations, data: Data) -> Any:
        """The same model over the trace's variables. It takes the observations in the user's order."""
        import pymc as pm

        units = self.units(data)
        with pm.Model(model=None) as model:
            values = {h.name: h.expose(np.asarray(units[h.name], float)) for h in self.hyperparameters}
            self.expose(observations, data, values)
        return model

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        priors = {name: PriorText(value["prior"]) for name, value in settings.items() if isinstance(value, dict)}
        return super().from_settings(settings | priors)

    def require_suited(self, observations: Observations) -> None:
        if arguments := observations.structure.arguments:
            arrays = ", ".join(
                "censored rows" if value is True else f"{name}={value!r}" for name, value in arguments.items()
            )
            raise InputError(
                f"The {self.name} model has one form of f, exact inputs and independent Gaussian noise. "
                f"It cannot take {arrays}. Leave out the model and its settings."
            )
        super().require_suited(observations)
        if observations.errors is not None and not self.takes_standard_errors:
            raise InputError(f"The {self.name} model assumes even noise. Use gp or adaptive with standard errors.")

    def prepare(self, observations: Observations) -> Data:
        return mapped(self._prepare(observations), lambda _, array: array)

    def optimized(self, observations: Observations, data: Data, total: int, rng: np.random.Generator) -> Values:
        return self.optimize(observations, data)

    def warnings(self, data: Data | None, values: Values, *, is_sampled: bool) -> list[Alert]:
        return [
            Alert("prior-ignored", f"The prior for {h.name} was ignored: optimising uses the likelihood alone.")
            for h in self.hyperparameters
            if h.kind == "prior" and not is_sampled
        ]

    @abstractmethod
    def arrays(self, data: Data) -> Any:
        """A record of the numbers that `observe` needs. Only these change between fits."""

    @abstractmethod
    def observe(self, arrays: Any, hyper: dict[str, Any]) -> None:
        """Add the rest of the model that NUTS samples. `arrays` holds `pm.Data`; deterministics make up the trace."""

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

    def prior_draws(
        self,
        observations: Observations,
        data: Data,
        x: np.ndarray,
        rows: np.ndarray,
        count: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        drawn = []
        for _ in range(count):
            _, f, posterior = self.simulate_prior(observations, data, np.vstack([x, observations.x[rows]]), rng)
            f[len(x) :] += posterior.draw_noise(rows, np.zeros(1, int), rng)[0]
            drawn.append(f)
        return np.array(drawn)[:, : len(x)], np.array(drawn)[:, len(x) :]

    def sampled_model(self, data: Data) -> Any:
        """The `pm.Model` that NUTS samples, in coordinates that suit it."""
        import pymc as pm

        units = self.units(data)
        with pm.Model(model=None) as model:
            arrays = mapped(self.arrays(data), pm.Data)
            self.observe(arrays, {h.name: h.declare(np.asarray(units[h.name], float)) for h in self.hyperparameters})
        return model

    def density(self, observations: Observations, data: Data) -> "Density":
        from bestline.compiling.from_graph import compiled_once, initial_point, on_data

        hyperparameters = self.hyperparameters
        units = self.units(data)
        arrays = flatten(self.arrays(data))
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
