"""What every version of `adaptive` has: its public arguments, its two kernels, its shaped noise and its mode."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from bestline.basics.errors import InputError, require_between
from bestline.basics.records import mapped
from bestline.compat.adaptive.posterior import ShapedPosterior, folded
from bestline.compat.adaptive.table import ShapedData, ShapedLeftover, ShapedTable
from bestline.compat.priors import Hierarchical
from bestline.data.observations import Observations
from bestline.linalg.kernels import ORDERS, Process
from bestline.linalg.table import steady
from bestline.zoo.base import Values, as_data
from bestline.zoo.kernel_model import KernelGiven, KernelModel


@dataclass(frozen=True)
class ShapedGiven(KernelGiven):
    leftover: ShapedLeftover
    noise_terms: Any


@dataclass(frozen=True, eq=False)
class AnyAdaptive[Data: ShapedData](Hierarchical[Data], KernelModel[Data]):
    response_mean: float | None = as_data()
    response_sd: float | None = as_data()
    name = "adaptive"
    posterior_type: ClassVar[type[ShapedPosterior]] = ShapedPosterior

    def __post_init__(self) -> None:
        if (self.response_mean is None) != (self.response_sd is None):
            raise InputError("Give response_mean and response_sd together, or neither.")
        if self.ignores_response:
            require_between("response_mean", self.response_mean, -np.inf)
            require_between("response_sd", self.response_sd)
        super().__post_init__()

    @property
    def orders(self) -> np.ndarray:
        return np.array([ORDERS["squared-exponential"], ORDERS["matern32"]])

    @property
    def ignores_response(self) -> bool:
        return self.response_sd is not None

    def _response_scale(self, y: np.ndarray) -> tuple[float, float]:
        return y.mean() if self.response_mean is None else self.response_mean, self.response_sd or y.std()

    def optimize(self, observations: Observations, data: Data) -> Values:
        """The posterior's mode: the likelihood alone leaves many of these hyperparameters open."""
        from scipy.optimize import minimize

        density = self.density(observations, data)

        def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = density(position)
            return min(-value, 1e30) / len(position), -gradient / len(position)

        mode = minimize(loss, density.start, jac=True, method="L-BFGS-B").x
        return self.reported(observations, data, density, mode[None])

    def has_square_root(self, data: Data) -> bool:
        return False

    def echoed(self, x: np.ndarray, data: Data) -> np.ndarray:
        """The positions of the inputs at which f is the sum of two of the kernel's points."""
        return np.zeros(0, int)

    @abstractmethod
    def noise_terms(self, x: np.ndarray, data: Data) -> np.ndarray:
        """The functions of the inputs that shape the log of the noise sd: (terms, points)."""

    @abstractmethod
    def noise_weights(self, xp: Any, hyper: dict[str, Any]) -> Any: ...

    def noise_factors(self) -> tuple[np.ndarray, np.ndarray]:
        """The noise as a scale mixture: multiples of its ordinary sd, and their probabilities."""
        return np.ones(1), np.ones(1)

    def unknown_noise(self, xp: Any, hyper: dict[str, Any], terms: Any) -> Any:
        """The noise sd of an ordinary measurement, known errors aside."""
        weights, level = self.noise_weights(xp, hyper), hyper["noise_sd"][..., None]
        return level * xp.exp(weights @ terms if xp is np else (weights[:, None] * terms).sum(axis=0))

    def noise(self, xp: Any, hyper: dict[str, Any], given: ShapedGiven) -> Any:
        """The noise sd of each row of the table."""
        return xp.sqrt(self.unknown_noise(xp, hyper, given.noise_terms) ** 2 + given.errors**2)

    def _with_errors(self, observations: Observations) -> Observations:
        """With the known errors that the model takes the rows to have."""
        return observations

    def _whole(self, observations: Observations) -> Data:
        whole = super()._whole(self._with_errors(observations))
        table, leftover = whole.table, ShapedLeftover.none(len(self.noise_terms(whole.table.x[:, :1], whole)))
        return replace(whole, table=ShapedTable(table.x, table.y, table.errors, leftover))

    def given_at(self, data: Data) -> tuple[Any, np.ndarray]:
        """The kernel's record and the noise's terms, at the table's inputs."""
        return self.kernel_given(x := steady(data.table.x), data), self.noise_terms(x, data)

    def given(self, data: Data) -> ShapedGiven:
        table = data.table
        return ShapedGiven(steady(table.y), table.errors, table.coupling, table.leftover, *self.given_at(data))

    def sampled_model(self, data: Data) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        units, hyper = self.units(data), dict[str, Any]()
        with pm.Model(model=None) as model:
            given = mapped(self.given(data), pm.Data)
            for h in self.hyperparameters:
                (unit,) = (pm.Data(*pair) for pair in h.arrays(np.asarray(units[h.name], float)).items())
                hyper[h.name] = h.default(pt, pm.Normal(h.random_name, h.mean_score(pt, hyper), shape=unit.shape))
                pm.Deterministic(h.name, hyper[h.name] * unit)
            self.observe(given, hyper)
        return model

    def _log_likelihood(self, given: Any, hyper: dict[str, Any]) -> Any:
        import pytensor.tensor as pt

        from bestline.compiling.likelihood import log_density

        process, noise = self.seen_process(pt, given.kernel, hyper), self.noise(pt, hyper, given)
        leftover = given.leftover.shaped_log_density(pt, hyper["noise_sd"], self.noise_weights(pt, hyper))
        return log_density(self.orders, process, noise, given.coupling, given.y, stationary=False) + leftover

    def posterior(self, observations: Observations, data: Data, values: Values) -> ShapedPosterior:
        hyper = self.scaled(data, values)

        def process(x: np.ndarray, draws: np.ndarray) -> Process:
            return self.process(x, {name: value[draws] for name, value in hyper.items()}, data)

        known = self._with_errors(observations), data.table, data.scaling, self.orders
        noise = np.ascontiguousarray(self.noise(np, hyper, self.given(data)))
        return self.posterior_type(*known, process, hyper["noise_sd"], noise, False, self, data, hyper)

    def prior_f(self, data: Data, values: Values, x: np.ndarray, rng: np.random.Generator) -> tuple[Values, np.ndarray]:
        f, centre = super().prior_f(data, values, x, rng)[1], data.scaling.y_centre
        return {}, centre + folded(f - centre, self.echoed(data.scaling.inputs(x), data))
