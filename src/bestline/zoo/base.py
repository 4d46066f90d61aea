"""The contract between a zoo model and everything else."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bestline.errors import InputError
from bestline.gaussian.posterior import Posterior
from bestline.observations import Observations
from bestline.zoo.priors import Hyperparameter

# Every number that a model needs from the observations. Only these change between fits.
type Data = dict[str, np.ndarray]
# Variables by name in the user's units, with draws on the first axis.
type Values = dict[str, np.ndarray]


def steady(values: np.ndarray) -> np.ndarray:
    """Scaled data without their last bits, which a change of units stirs and NUTS would amplify."""
    return np.round(values * 2.0**40) / 2.0**40


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """Subclasses are frozen dataclasses of their settings. The observations they get are sorted."""

    name: ClassVar[str]
    # How nutpie learns the mass matrix.
    adaptation: ClassVar[str] = "diag"
    takes_standard_errors: ClassVar[bool] = False
    has_proper_prior: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for hyperparameter in self.hyperparameters:
            hyperparameter.validate()

    @property
    @abstractmethod
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        """What makes f Gaussian, once known."""

    @property
    def structure(self) -> tuple:
        """Models of one class with equal structure share their compiled code."""
        return tuple(hyperparameter.text for hyperparameter in self.hyperparameters)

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
    def pymc_model(self, data: Data) -> Any:
        """The model to sample. Its deterministics make up the trace."""

    @abstractmethod
    def posterior(self, observations: Observations, data: Data, values: Values) -> Posterior: ...

    @abstractmethod
    def optimize(self, observations: Observations, data: Data) -> Values:
        """One draw: the hyperparameters at the maximum of the marginal likelihood."""

    @abstractmethod
    def prior_f(self, data: Data, values: Values, x: np.ndarray, rng: np.random.Generator) -> tuple[Values, np.ndarray]:
        """Any weights, and f at encoded inputs `x`, from the prior given one draw of the hyperparameters."""

    def require_rows(self, observations: Observations) -> None:  # noqa: B027
        """Refuse too few rows, before any other complaint."""

    def complete(self, data: Data, posterior: Posterior, total: int, rng: np.random.Generator) -> Values:
        """Exact draws of the variables other than hyperparameters, for a fit that did not sample them."""
        return {}

    def coordinates(self, observations: Observations, data: Data) -> dict[str, tuple[str, list]]:
        """The dimension and labels of each variable that is a vector."""
        return {h.name: ("input", observations.labels) for h in self.hyperparameters if h.dimension == "input"}

    def exact_marginals(self, observations: Observations, data: Data) -> dict[str, Any]:
        """SciPy distributions of variables whose posterior has a formula, by label."""
        return {}

    def noise_factors(self) -> tuple[np.ndarray, np.ndarray]:
        """The noise as a scale mixture: multiples of its ordinary sd, and their probabilities."""
        return np.ones(1), np.ones(1)

    def warnings(self, data: Data, values: Values, posterior: Posterior) -> list[str]:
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
        return self._completed(self._prepare(observations))

    def _completed(self, numbers: dict[str, Any]) -> Data:
        data = {name: np.asarray(value, float) for name, value in numbers.items()}
        for h in self.hyperparameters:
            if h.kind == "fixed":
                data[f"{h.name}_fixed"] = h.fixed_value(data[f"{h.name}_unit"])
        return data

    def scaled(self, data: Data, values: Values) -> Values:
        """The hyperparameters in the model's own units."""
        return {h.name: values[h.name] / data[f"{h.name}_unit"] for h in self.hyperparameters}

    def declare(self, data: Data, *names: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Add the named data and every hyperparameter to the current PyMC model."""
        import pymc as pm

        wanted = [*names, *(name for name in data if name.endswith(("_unit", "_fixed")))]
        containers = {name: pm.Data(name, data[name]) for name in wanted}
        hyper: dict[str, Any] = {}
        for h in self.hyperparameters:
            hyper[h.name] = h.declare(containers, hyper)
        return containers, hyper
