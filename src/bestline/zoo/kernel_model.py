"""What the Gaussian-process models share: scaling, the likelihood, conditioning and prior draws."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bestline.basics import limits
from bestline.basics.alerts import Alert
from bestline.basics.errors import require_integer
from bestline.data.observations import Observations
from bestline.linalg import dense
from bestline.linalg.kernels import Points, Process, gram
from bestline.linalg.table import Leftover, Scaling, Table, steady
from bestline.posterior.contracts import GaussianPosterior
from bestline.posterior.process import ProcessPosterior
from bestline.zoo import large_tables
from bestline.zoo.base import Values, as_data
from bestline.zoo.closed_form import ClosedFormModel

# The trace leaves out f, which would swamp ArviZ's tables and plots. It holds a seed from which f follows.
_F_SEED = "f_seed"


@dataclass(frozen=True)
class KernelData:
    table: Table
    scaling: Scaling


@dataclass(frozen=True)
class KernelGiven:
    """The table as the likelihood takes it. `kernel` is the model's own record for `seen_process`."""

    y: Any
    errors: Any
    coupling: Any
    leftover: Leftover
    kernel: Any


@dataclass(frozen=True, eq=False)
class KernelModel[Data: KernelData](ClosedFormModel[Data]):
    """Tables of more than `exact_rows` rows are compressed onto at most `basis_size` inducing points.

    `xp` is PyTensor, or NumPy with draws on a leading axis. `x` is scaled inputs (inputs, points).
    """

    exact_rows: int | None = as_data(kw_only=True)
    basis_size: int | None = as_data(kw_only=True)
    takes_standard_errors = True

    def __post_init__(self) -> None:
        for name in ("exact_rows", "basis_size"):
            if getattr(self, name) is not None:
                require_integer(name, getattr(self, name), 4, limits.EXACT_ROWS)
        super().__post_init__()

    @property
    @abstractmethod
    def orders(self) -> np.ndarray: ...

    @abstractmethod
    def _response_scale(self, y: np.ndarray) -> tuple[float, float]:
        """What to take from the response, and what to divide it by."""

    @abstractmethod
    def _describe(self, observations: Observations, table: Table, scaling: Scaling) -> Data:
        """The model's record of the whole table."""

    @abstractmethod
    def kernel_given(self, x: np.ndarray, data: Data) -> Any:
        """A record of what the kernel needs at the table's inputs, and that no hyperparameter changes."""

    @abstractmethod
    def seen_process(self, xp: Any, given: Any, hyper: dict[str, Any]) -> Process:
        """The kernel at the table's inputs."""

    def process(self, x: np.ndarray, hyper: Values, data: Data) -> Process:
        """The kernel at any inputs."""
        return self.seen_process(np, self.kernel_given(x, data), hyper)

    @abstractmethod
    def has_square_root(self, data: Data) -> bool: ...

    def has_evidence(self, data: Data) -> bool:
        return not data.table.compression

    def _prepare(self, observations: Observations) -> Data:
        return self._sized(observations, self._whole(observations))

    def _whole(self, observations: Observations) -> Data:
        is_category = np.array([level is not None for _, level in observations.layout])
        # A rare category is not a far-away point.
        x_scale = np.where(is_category, 0.5, observations.x.std(axis=0))
        scaling = Scaling(observations.x.mean(axis=0), x_scale, *self._response_scale(observations.y))
        x, y = scaling.inputs(observations.x), (observations.y - scaling.y_centre) / scaling.y_scale
        errors = np.zeros(len(y)) if observations.errors is None else steady(observations.errors / scaling.y_scale)
        return self._describe(observations, Table(x, y, errors), scaling)

    def _sized(self, observations: Observations, whole: Data) -> Data:
        """The table whole, or compressed where that is the quicker to sample. With nothing to sample, all is quick."""
        inputs, rows = whole.table.x.shape
        most = (100 if inputs == 1 else 200) if self.has_free_variables else 500
        return whole if rows <= (self.exact_rows or most) else large_tables.compressed(self, observations, whole)

    def given(self, data: Data) -> KernelGiven:
        table, kernel = data.table, self.kernel_given(steady(data.table.x), data)
        return KernelGiven(steady(table.y), table.errors, table.coupling, table.leftover, kernel)

    def _log_likelihood(self, given: KernelGiven, hyper: dict[str, Any]) -> Any:
        import pytensor.tensor as pt

        from bestline.compiling.likelihood import log_density

        process, noise = self.seen_process(pt, given.kernel, hyper), pt.sqrt(hyper["noise_sd"] ** 2 + given.errors**2)
        density = log_density(self.orders, process, noise, given.coupling, given.y, stationary=True)
        return density + given.leftover.log_density(pt, hyper["noise_sd"])

    def observe(self, given: KernelGiven, hyper: dict[str, Any]) -> None:
        import pymc as pm

        pm.Potential("likelihood", self._log_likelihood(given, hyper))

    def expose(self, observations: Observations, data: Data, values: dict[str, Any]) -> None:
        import pymc as pm
        import pytensor.tensor as pt
        from pytensor.raise_op import Assert

        observed = (observations.y - data.scaling.y_centre) / data.scaling.y_scale

        def logp(y: Any, _: Any, __: Any, *parameters: Any) -> Any:
            given, hyper = self.given(data), self.scaled(data, dict(zip(values, parameters)))
            if not data.table.compression:
                return self._log_likelihood(replace(given, y=y[observations.order]), hyper)
            same_rows = Assert("A compressed table has the likelihood of its own response only.")
            return same_rows(self._log_likelihood(given, hyper), pt.eq(y, observed).all())

        cores = "".join(f",({name}_size)" if value.ndim else ",()" for name, value in values.items())
        pm.CustomDist(
            "y_scaled",
            observed,
            pm.Deterministic(_F_SEED, pt.as_tensor(np.float64(-1))),
            *values.values(),
            logp=logp,
            random=partial(self._simulate, observations, data),
            signature=f"(n),(){cores}->(n)",
            observed=observed,
        )

    def _simulate(
        self, observations: Observations, data: Data, _: Any, seed: Any, *parameters: Any, rng: Any, size: Any
    ) -> np.ndarray:
        """A scaled response: with f given the data for a draw of the trace, and else with f from its prior."""
        values = {h.name: np.array(value, float)[None] for h, value in zip(self.hyperparameters, parameters)}
        ordered, draws = observations.sorted, np.zeros(int(np.prod(size or 1)), int)
        posterior = self.posterior(ordered, data, values)
        if seed >= 0:
            f = posterior.draw(ordered.x, draws, np.random.default_rng(int(seed * 2.0**53)))
        else:
            limits.require_at_most("rows for the prior", len(ordered), limits.EXACT_ROWS, "Use predictive(prior=True).")
            f = np.array([self.prior_f(data, values, ordered.x, rng)[1] for _ in draws])
        y = f + posterior.draw_noise(np.arange(len(ordered)), draws, rng)
        scaled = (y[:, np.argsort(observations.order)] - data.scaling.y_centre) / data.scaling.y_scale
        return scaled.reshape(*(size or ()), -1)

    def for_pymc(self, total: int, rng: np.random.Generator) -> Values:
        return {_F_SEED: rng.random(total)}

    def posterior(self, observations: Observations, data: Data, values: Values) -> ProcessPosterior:
        hyper = self.scaled(data, values)

        def process(x: np.ndarray, draws: np.ndarray) -> Process:
            return self.process(x, {name: value[draws] for name, value in hyper.items()}, data)

        noise = np.sqrt(hyper["noise_sd"][:, None] ** 2 + data.table.errors**2)
        known = data.table, data.scaling, self.orders
        return ProcessPosterior(observations, *known, process, hyper["noise_sd"], noise, self.has_square_root(data))

    def prior_f(self, data: Data, values: Values, x: np.ndarray, rng: np.random.Generator) -> tuple[Values, np.ndarray]:
        points, amplitudes, rates = self.process(data.scaling.inputs(x), self.scaled(data, values), data)
        points = Points(*(np.ascontiguousarray(part[0]) for part in points))
        covariance = gram(self.orders, amplitudes[0].copy(), rates[0].copy(), points, points)
        f = rng.multivariate_normal(np.zeros(len(covariance)), covariance, method="eigh", check_valid="ignore")
        return {}, data.scaling.y_centre + data.scaling.y_scale * f

    def notes(self, observations: Observations, data: Data) -> list[str]:
        if not data.table.compression:
            return []
        return [f"The {len(observations):,} rows were fitted through a basis of {len(data.table.y)} inducing points."]

    def warnings(self, data: Data, values: Values, posterior: GaussianPosterior) -> list[Alert]:
        assert isinstance(posterior, ProcessPosterior)
        found, size = [], len(data.table.y)
        if posterior.floor_share() > 0.05:
            message = (
                f"The noise is at the numerical floor, {dense.NUGGET**0.5:.0e} of the function's prior sd. "
                "The true noise may be smaller, and the intervals wider than they need be."
            )
            found.append(Alert("noise-floor", message))
        if data.table.compression and (symptom := posterior.coarseness()):
            message = f"The basis of {size} points is too coarse: {symptom}. Raise basis_size, or use fewer inputs."
            found.append(Alert("coarse-basis", message))
        return found
