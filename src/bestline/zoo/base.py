"""The contract between a zoo model and everything else."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.data.observations import Observations
from bestline.posterior.contracts import Posterior

if TYPE_CHECKING:
    from bestline.compiling.affine import Affine
    from bestline.compiling.density import Density

# Variables by name, with draws on the first axis.
type Values = dict[str, np.ndarray]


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
    # Raised with any change to the prior or to `Data`. A fit of another version keeps its f, but not its prior.
    version: ClassVar[int] = 1
    # The options for nutpie that suit the model, and its warm-up draws unless the user says.
    nutpie: ClassVar[Mapping[str, Any]] = {}
    tune: ClassVar[int] = 500
    # Further options that suit only an easy posterior, and so not a run at more than the usual target_accept.
    nutpie_shortcuts: ClassVar[Mapping[str, Any]] = {}
    # Groups and serial noise.
    takes_effects: ClassVar[bool] = False
    has_proper_prior: ClassVar[bool] = True
    # Variables of the trace that are too many for tables and plots.
    incidental: ClassVar[tuple[str, ...]] = ()
    # Those of them that follow from the others, and that `Fit.trace` leaves out too.
    untraced: ClassVar[tuple[str, ...]] = ()

    @property
    def takes_families(self) -> bool:
        return False

    @property
    def has_free_variables(self) -> bool:
        return True

    @property
    def has_free_hyperparameters(self) -> bool:
        return True

    def settings(self) -> dict[str, Any]:
        """The model's arguments as plain values."""
        return {field.name: np.asarray(getattr(self, field.name)).tolist() for field in fields(self)}

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """The inverse of `settings`, without any that this version lacks."""
        return cls(**{field.name: settings[field.name] for field in fields(cls) if field.name in settings})

    def require_rows(self, observations: Observations) -> None:  # noqa: B027
        """Refuse too few rows, before any other complaint."""

    def require_suited(self, observations: Observations) -> None:
        self.require_rows(observations)
        if np.ptp(observations.y) == 0:
            message = f"The response {observations.response!r} is constant: every slope is zero, and no noise shows."
            raise InputError(f"{message} Check that it is the right column.")

    @abstractmethod
    def prepare(self, observations: Observations) -> Data: ...

    @abstractmethod
    def density(self, observations: Observations, data: Data) -> "Density":
        """What NUTS samples."""

    def preconditioner(self, observations: Observations, data: Data, density: "Density") -> "Affine | None":
        """Coordinates for that density which spare NUTS some adaptation."""
        return None

    @abstractmethod
    def reported(self, observations: Observations, data: Data, density: "Density", positions: np.ndarray) -> Values:
        """The trace's variables, in the user's units, at positions (draws, size) of that density."""

    @abstractmethod
    def optimized(self, observations: Observations, data: Data, total: int, rng: np.random.Generator) -> Values:
        """The hyperparameters at their best values, with `total` draws of any weights."""

    @abstractmethod
    def labels(self, observations: Observations, data: Data) -> dict[str, tuple[str, list]]:
        """The dimension and labels of each variable that is a vector."""

    def fixed(self, data: Data, count: int = 1) -> Values:
        """`count` draws of the hyperparameters that the user has fixed, in the user's units."""
        return {}

    def unconstrained(self, density: "Density", positions: np.ndarray) -> Values:
        """What is kept of the sampler's own coordinates."""
        return density.split(positions)

    @abstractmethod
    def posterior(self, observations: Observations, data: Data, values: Values) -> Posterior:
        """The record of f under these draws. It holds every constant that it needs, and nothing of the model."""

    @abstractmethod
    def pymc_model(self, observations: Observations, data: Data) -> Any:
        """The same model over the trace's variables. It takes the observations in the user's order."""

    @abstractmethod
    def prior_draws(
        self,
        observations: Observations,
        data: Data,
        x: np.ndarray,
        rows: np.ndarray,
        count: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """From the prior: f at the inputs `x`, and responses at these `rows`. Each is (count, points)."""

    def warnings(self, data: Data | None, values: Values, *, is_sampled: bool) -> list[Alert]:
        """Those about the prior. The posterior gives all others."""
        return []
