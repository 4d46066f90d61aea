"""The contract between a zoo model and everything else."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.basics.records import flatten, mapped
from bestline.data.observations import Observations
from bestline.gaussian.mixture import Mixture
from bestline.posterior.contracts import GaussianPosterior
from bestline.zoo.priors import Hyperparameter

if TYPE_CHECKING:
    from bestline.compiling.density import Density

# Variables by name, with draws on the first axis.
type Values = dict[str, np.ndarray]


def as_data(default: Any = None, **options: Any) -> Any:
    """A setting that reaches the PyMC graph only through its data, so that changing it compiles nothing."""
    return field(default=default, metadata={"as_data": True}, **options)


@dataclass(frozen=True, eq=False)
class Model[Data](ABC):
    """Subclasses are frozen dataclasses of their settings. The observations they get are sorted.

    `Data` is a frozen record of every number that the model needs from the observations. It is saved with a fit.
    """

    name: ClassVar[str]
    data_type: ClassVar[type]
    # How nutpie learns the mass matrix.
    adaptation: ClassVar[str] = "diag"
    max_depth: ClassVar[int] = 10
    takes_standard_errors: ClassVar[bool] = False
    has_proper_prior: ClassVar[bool] = True
    # Variables of the trace that say nothing of the sampler or the answer, and that tables and plots leave out.
    incidental: ClassVar[tuple[str, ...]] = ()
    # Whether projections are corrected by the residuals, and take their noise from them.
    trusts_residuals: ClassVar[bool] = False
    # The share of draws that may diverge before the run is repeated, or warned of.
    tolerated_divergences: ClassVar[float] = 0.0
    # A model whose saved numbers would come to mean something else gets a new version instead.
    version = 1

    def __post_init__(self) -> None:
        for hyperparameter in self.hyperparameters:
            hyperparameter.validate()

    @property
    @abstractmethod
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        """What makes f Gaussian, once known."""

    @property
    def has_free_variables(self) -> bool:
        return True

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
    def given(self, data: Data) -> Any:
        """A record of the numbers that `observe` needs. Only these change between fits."""

    @abstractmethod
    def observe(self, given: Any, hyper: dict[str, Any]) -> None:
        """Add the rest of the model that NUTS samples. `given` holds `pm.Data`; deterministics make up the trace."""

    @abstractmethod
    def expose(self, observations: Observations, data: Data, values: dict[str, Any]) -> None:
        """Add the rest of the model that users get, whose random variables are the trace's."""

    @abstractmethod
    def posterior(self, observations: Observations, data: Data, values: Values) -> GaussianPosterior: ...

    @abstractmethod
    def optimize(self, observations: Observations, data: Data) -> Values:
        """One draw: the hyperparameters at the maximum of the marginal likelihood."""

    @abstractmethod
    def prior_f(self, data: Data, values: Values, x: np.ndarray, rng: np.random.Generator) -> tuple[Values, np.ndarray]:
        """Any weights, and f at encoded inputs `x`, from the prior given one draw of the hyperparameters."""

    def require_rows(self, observations: Observations) -> None:  # noqa: B027
        """Refuse too few rows, before any other complaint."""

    def has_evidence(self, data: Data) -> bool:
        """Whether the posterior's `log_evidence` has its constant."""
        return self.has_proper_prior

    def complete(self, data: Data, posterior: GaussianPosterior, total: int, rng: np.random.Generator) -> Values:
        """Exact draws of whatever is not to be optimised, for a fit that was not sampled."""
        return {}

    def for_pymc(self, total: int, rng: np.random.Generator) -> Values:
        """Further variables that the trace needs for PyMC to predict from it."""
        return {}

    def coordinates(self, observations: Observations, data: Data) -> dict[str, tuple[str, list]]:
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

    def warnings(self, data: Data, values: Values, posterior: GaussianPosterior) -> list[Alert]:
        return []

    def notes(self, observations: Observations, data: Data) -> list[str]:
        return []

    def prepare(self, observations: Observations) -> Data:
        self.require_rows(observations)
        if np.ptp(observations.y) == 0:
            message = f"The response {observations.response!r} is constant: every slope is zero, and no noise shows."
            raise InputError(f"{message} Check that it is the right column.")
        if observations.errors is not None and not self.takes_standard_errors:
            raise InputError(f"The {self.name} model assumes even noise. Use gp or adaptive with standard errors.")
        return mapped(self._prepare(observations), lambda _, array: array)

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

    def sampled_model(self, data: Data) -> Any:
        """The `pm.Model` that NUTS samples, in coordinates that suit it."""
        import pymc as pm

        units, hyper = self.units(data), dict[str, Any]()
        with pm.Model(model=None) as model:
            given = mapped(self.given(data), pm.Data)
            for h in self.hyperparameters:
                hyper[h.name] = h.declare(np.asarray(units[h.name], float), hyper)
            self.observe(given, hyper)
        return model

    def exposed_model(self, observations: Observations, data: Data) -> Any:
        """The same model over the trace's variables. It takes the observations in the user's order."""
        import pymc as pm

        units, values = self.units(data), dict[str, Any]()
        with pm.Model(model=None) as model:
            for h in self.hyperparameters:
                values[h.name] = h.expose(np.asarray(units[h.name], float), self.scaled(data, values))
            self.expose(observations, data, values)
        return model

    def density(self, data: Data) -> "Density":
        from bestline.compiling.from_graph import compiled_once, on_data

        hyperparameters, units, arrays = self.hyperparameters, self.units(data), flatten(self.given(data))
        # Any setting may shape the graph, unless it says that it does not.
        named = {h.name for h in hyperparameters} | {f.name for f in fields(self) if f.metadata.get("as_data")}
        others = repr({name: value for name, value in self.settings().items() if name not in named})
        key = (type(self), others, *(h.signature for h in hyperparameters))
        for h in hyperparameters:
            arrays |= h.arrays(np.asarray(units[h.name]))
        under_priors = [h.random_name for h in hyperparameters if h.kind == "prior"]
        return on_data(compiled_once(key, lambda: self.sampled_model(data)), arrays, under_priors)
