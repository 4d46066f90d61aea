"""The contract between a zoo model and everything else."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.basics.records import mapped
from bestline.data.observations import Observations
from bestline.linalg.mixture import Mixture
from bestline.posterior.contracts import GaussianPosterior, Posterior
from bestline.zoo.priors import Hyperparameter, PriorText

if TYPE_CHECKING:
    from bestline.compiling.affine import Affine
    from bestline.compiling.density import Density

# Variables by name, with draws on the first axis.
type Values = dict[str, np.ndarray]


def as_data(default: Any = None, **options: Any) -> Any:
    """A setting that reaches the PyMC graph only through its data, so that changing it compiles nothing."""
    return field(default=default, metadata={"as_data": True}, **options)


def observed_name(observations: Observations) -> str:
    """The response's own name in the current PyMC model, as far as PyMC and the trace allow it."""
    import pymc as pm

    name = re.sub(r"[/:]", "_", observations.response)
    model = pm.modelcontext(None)
    is_taken = name in model.named_vars or name in {"chain", "draw"}
    return f"{name}_observed" if is_taken else name


@dataclass(frozen=True, eq=False)
class Model[Data](ABC):
    """Subclasses are frozen dataclasses of their settings. The observations they get are sorted.

    `Data` is a frozen record of every number that the model needs from the observations. It is saved with a fit.
    """

    name: ClassVar[str]
    data_type: ClassVar[type]
    # The options for nutpie that suit the model, and its warm-up draws unless the user says.
    nutpie: ClassVar[Mapping[str, Any]] = {}
    tune: ClassVar[int] = 500
    # Further options that suit only an easy posterior, and so not a run at more than the usual target_accept.
    nutpie_shortcuts: ClassVar[Mapping[str, Any]] = {}
    takes_standard_errors: ClassVar[bool] = False
    # Groups and serial noise.
    takes_effects: ClassVar[bool] = False
    has_proper_prior: ClassVar[bool] = True
    # Variables of the trace that say nothing of the sampler or the answer, and that tables and plots leave out.
    incidental: ClassVar[tuple[str, ...]] = ()
    # Those of them that follow from the others, and that `Fit.trace` leaves out too.
    untraced: ClassVar[tuple[str, ...]] = ()
    # The share of draws that may diverge before the run is repeated, or warned of.
    tolerated_divergences: ClassVar[float] = 0.0
    # Raised with any change to the prior or to `Data`. A fit of another version keeps its f, but not its prior.
    version: ClassVar[int] = 1

    def __post_init__(self) -> None:
        for hyperparameter in self.hyperparameters:
            hyperparameter.validate()

    @property
    @abstractmethod
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        """All that is sampled, apart from f itself."""

    @property
    def takes_families(self) -> bool:
        return False

    @property
    def has_free_variables(self) -> bool:
        return True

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
    def posterior(self, observations: Observations, data: Data, values: Values) -> Posterior:
        """The record of f under these draws. It holds every constant that it needs, and nothing of the model."""

    @abstractmethod
    def optimize(self, observations: Observations, data: Data) -> Values:
        """One draw: the hyperparameters at the maximum of the marginal likelihood."""

    def require_rows(self, observations: Observations) -> None:  # noqa: B027
        """Refuse too few rows, before any other complaint."""

    def has_evidence(self, data: Data) -> bool:
        """Whether the posterior's `log_evidence` has its constant."""
        return self.has_proper_prior

    def complete(
        self, observations: Observations, data: Data, posterior: Any, total: int, rng: np.random.Generator
    ) -> Values:
        """Exact draws of whatever is not to be optimised, for a fit that was not sampled."""
        return {}

    def draw_prior(self, data: Data, rng: np.random.Generator) -> Values:
        """One draw from the prior, of all that `posterior` takes."""
        units = self.units(data)
        return {h.name: np.asarray(h.simulate(units[h.name], rng))[None] for h in self.hyperparameters}

    def prior_replicates(
        self, observations: Observations, data: Data, rows: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Responses at these rows, simulated from the prior: (count, rows)."""
        priors: Iterator[Any] = (self.posterior(observations, data, self.draw_prior(data, rng)) for _ in range(count))
        return np.vstack([prior.replicates(rows, np.zeros(1, int), rng) for prior in priors])

    def declared_priors(self, observations: Observations, data: Data, values: Values, *, in_units: bool) -> Values:
        """By draw, the log prior density of any hyperparameter that only the PyMC graph declares.

        That of its value, or else of the sampler's coordinate for it.
        """
        return {}

    def kept_coordinates(self, observations: Observations, data: Data) -> list[str]:
        """A label for each coordinate of `density`, if the draws of all were kept and its gradient is to test them."""
        return []

    def decode(self, data: Data, free: Values) -> tuple[Values, Values]:
        """From the sampler's coordinates: those hyperparameters in the user's units, and their log prior densities."""
        units = self.units(data)
        found = {h.name: h.decode(free[h.name], units[h.name]) for h in self.hyperparameters if h.name in free}
        return {name: pair[0] for name, pair in found.items()}, {name: pair[1] for name, pair in found.items()}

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

    def warnings(self, data: Data, values: Values) -> list[Alert]:
        """Those about the prior. The posterior gives all others."""
        return []

    def suited(self, observations: Observations) -> "Model":
        """This model as these rows need it."""
        if arguments := observations.structure.arguments:
            given = ", ".join(
                "censored rows" if value is True else f"{name}={value!r}" for name, value in arguments.items()
            )
            raise InputError(
                f"The {self.name} model assumes exact inputs and independent Gaussian noise. It cannot take {given}. "
                "Leave out the model and its settings."
            )
        return self

    def require_response(self, observations: Observations) -> None:
        self.require_rows(observations)
        if np.ptp(observations.y) == 0:
            message = f"The response {observations.response!r} is constant: every slope is zero, and no noise shows."
            raise InputError(f"{message} Check that it is the right column.")

    def prepare(self, observations: Observations) -> Data:
        self.require_response(observations)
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

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """The inverse of `settings`, without any that this version lacks."""
        known = {f.name: settings[f.name] for f in fields(cls) if f.name in settings}
        return cls(**{name: PriorText(v["prior"]) if isinstance(v, dict) else v for name, v in known.items()})

    def pymc_model(self, observations: Observations, data: Data) -> Any:
        """The same model over the trace's variables. It takes the observations in the user's order."""
        import pymc as pm

        units = self.units(data)
        with pm.Model(model=None) as model:
            values = {h.name: h.expose(np.asarray(units[h.name], float)) for h in self.hyperparameters}
            self.expose(observations, data, values)
        return model

    @abstractmethod
    def density(self, observations: Observations, data: Data) -> "Density":
        """What NUTS samples."""

    def preconditioner(self, observations: Observations, data: Data, density: "Density") -> "Affine | None":
        """Coordinates for that density which spare NUTS some adaptation."""
        return None

    @abstractmethod
    def reported(self, observations: Observations, data: Data, density: "Density", positions: np.ndarray) -> Values:
        """The trace's variables, in the user's units, at positions (draws, size) of that density."""
