"""`gp`, the fast form of models/gp.py: a zero-mean stationary Gaussian process with a length scale per input."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bestline.basics import limits
from bestline.basics.alerts import Alert
from bestline.basics.errors import require_integer, unknown
from bestline.data.observations import Observations
from bestline.linalg.evidence import maximise_evidence
from bestline.linalg.kernels import ORDERS, Points, gram
from bestline.linalg.table import LEAST_NOISE, Leftover, Scaling, Table, steady
from bestline.posterior.process import ProcessPosterior, Stationary
from bestline.zoo.base import Values, observed_name
from bestline.zoo.classic import large_tables
from bestline.zoo.classic.closed_form import ClosedFormModel, as_data
from bestline.zoo.classic.priors import Hyperparameter

# The trace leaves out f, which would swamp ArviZ's tables and plots. It holds a seed from which f follows.
_F_SEED = "f_seed"


@dataclass(frozen=True)
class StationaryData:
    table: Table
    scaling: Scaling
    # Of the scaled response, which is not centred.
    root_mean_square: Any


@dataclass(frozen=True)
class _Arrays:
    """The table as the likelihood takes it."""

    x: Any
    y: Any
    errors: Any
    coupling: Any
    leftover: Leftover
    root_mean_square: Any


@dataclass(frozen=True, eq=False)
class GaussianProcess(ClosedFormModel[StationaryData]):
    """A zero-mean Gaussian process with a length scale for each input, and even noise.

    Args:
        length_scale: A number fixes it, and a PyMC `.dist(...)` is its prior. A list has a number for each input.
        signal_sd: The prior sd of f, given in the same way.
        noise_sd: The sd of the noise, given in the same way.
        kernel: "squared-exponential", "matern52", "matern32" or "matern12".
        exact_rows: A table of more rows than this is compressed onto inducing points.
        basis_size: The most inducing points.

    Raises:
        InputError: If the kernel is unknown, or a setting is neither a positive number nor a prior.

    Example:
        >>> bestline.GaussianProcess(noise_sd=4, kernel="matern52").name
        'gp'
    """

    length_scale: Any = None
    signal_sd: Any = None
    noise_sd: Any = None
    kernel: str = "squared-exponential"
    exact_rows: int | None = as_data(kw_only=True)
    basis_size: int | None = as_data(kw_only=True)
    name = "gp"
    takes_standard_errors = True
    data_type = StationaryData
    nutpie: ClassVar = {"adaptation": "low_rank"}  # Length and signal lie on a narrow ridge.

    def __post_init__(self) -> None:
        if self.kernel not in ORDERS:
            raise unknown("kernel", self.kernel, ORDERS)
        for name in ("exact_rows", "basis_size"):
            if getattr(self, name) is not None:
                require_integer(name, getattr(self, name), 4, limits.EXACT_ROWS)
        super().__post_init__()

    @property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        # Log-normal, around the sd of each input, the root mean square of y, and a twentieth of y's sd.
        return (
            Hyperparameter("length_scale", 0, 1.5, dimension="input", setting=self.length_scale),
            Hyperparameter("signal_sd", 0, 3, setting=self.signal_sd),
            Hyperparameter("noise_sd", -3, 3, floor=LEAST_NOISE, setting=self.noise_sd),
        )

    def units(self, data: StationaryData) -> Values:
        x_scale = data.scaling.x_scale
        y_scale = np.asarray(data.scaling.y_scale)
        return {"length_scale": x_scale, "signal_sd": np.asarray(data.root_mean_square * y_scale), "noise_sd": y_scale}

    @property
    def order(self) -> int:
        return ORDERS[self.kernel]

    @property
    def has_free_variables(self) -> bool:
        return self.has_free_hyperparameters

    def has_evidence(self, data: StationaryData) -> bool:
        return not data.table.compression

    def _prepare(self, observations: Observations) -> StationaryData:
        """The table whole, or compressed where that is the quicker to sample. With nothing to sample, all is quick."""
        whole = self._whole(observations)
        inputs, rows = whole.table.x.shape
        most = (100 if inputs == 1 else 200) if self.has_free_variables else 500
        return whole if rows <= (self.exact_rows or most) else large_tables.compressed(self, observations, whole)

    def _whole(self, observations: Observations) -> StationaryData:
        is_category = np.array([level is not None for _, level in observations.layout])
        # A rare category is not a far-away point.
        x_scale = np.where(is_category, 0.5, observations.x.std(axis=0))
        unit = observations.y.std()
        scaling = Scaling(observations.x.mean(axis=0), x_scale, 0.0, unit)
        errors = np.zeros(len(observations)) if observations.errors is None else steady(observations.errors / unit)
        table = Table(scaling.inputs(observations.x), observations.y / unit, errors)
        return StationaryData(table, scaling, steady(np.sqrt(np.mean(observations.y**2)) / unit))

    def arrays(self, data: StationaryData) -> _Arrays:
        table = data.table
        x, y = steady(table.x), steady(table.y)
        return _Arrays(x, y, table.errors, table.coupling, table.leftover, data.root_mean_square)

    def _log_likelihood(self, arrays: _Arrays, hyper: dict[str, Any]) -> Any:
        import pytensor.tensor as pt

        from bestline.compiling.likelihood import marginal_density

        coordinates = arrays.x / hyper["length_scale"][:, None]
        signal_sd = hyper["signal_sd"] * arrays.root_mean_square
        noise_sd = pt.sqrt(hyper["noise_sd"] ** 2 + arrays.errors**2)
        density = marginal_density(self.order, coordinates, signal_sd, noise_sd, arrays.coupling, arrays.y)
        return density + arrays.leftover.log_density(pt, hyper["noise_sd"])

    def observe(self, arrays: _Arrays, hyper: dict[str, Any]) -> None:
        import pymc as pm

        pm.Potential("likelihood", self._log_likelihood(arrays, hyper))

    def expose(self, observations: Observations, data: StationaryData, values: dict[str, Any]) -> None:
        import pymc as pm
        import pytensor.tensor as pt
        from pytensor.raise_op import Assert

        observed, unit = observations.y, data.scaling.y_scale
        log_jacobian = -len(observed) * np.log(unit)

        def logp(y: Any, _: Any, __: Any, *parameters: Any) -> Any:
            arrays = self.arrays(data)
            hyper = self.scaled(data, dict(zip(values, parameters)))
            if not data.table.compression:
                return self._log_likelihood(replace(arrays, y=y[observations.order] / unit), hyper) + log_jacobian
            same_rows = Assert("A compressed table has the likelihood of its own response only.")
            return same_rows(self._log_likelihood(arrays, hyper) + log_jacobian, pt.eq(y, observed).all())

        cores = "".join(f",({name}_size)" if value.ndim else ",()" for name, value in values.items())
        seed = pm.Deterministic(_F_SEED, pt.as_tensor(np.float64(-1)))
        pm.CustomDist(
            observed_name(observations),
            observed,
            seed,
            *values.values(),
            logp=logp,
            random=partial(self._simulate, observations, data),
            signature=f"(n),(){cores}->(n)",
            observed=observed,
        )

    def _simulate(
        self, observations: Observations, data: StationaryData, _: Any, seed: Any, *parameters: Any, rng: Any, size: Any
    ) -> np.ndarray:
        """A response: with f given the data for a draw of the trace, and else with f from its prior."""
        values = {h.name: np.array(value, float)[None] for h, value in zip(self.hyperparameters, parameters)}
        ordered = observations.sorted
        draws = np.zeros(int(np.prod(size or 1)), int)
        posterior = self.posterior(ordered, data, values)
        if seed >= 0:
            f = posterior.draw(ordered.x, draws, np.random.default_rng(int(seed * 2.0**53)))
        else:
            limits.require_at_most("rows for the prior", len(ordered), limits.EXACT_ROWS, "Use predictive(prior=True).")
            f = np.array([self.prior_f(data, values, ordered.x, rng)[1] for _ in draws])
        y = f + posterior.draw_noise(np.arange(len(ordered)), draws, rng)
        return y[:, np.argsort(observations.order)].reshape(*(size or ()), -1)

    def for_pymc(self, total: int, rng: np.random.Generator) -> Values:
        return {_F_SEED: rng.random(total)}

    def posterior(self, observations: Observations, data: StationaryData, values: Values) -> ProcessPosterior:
        level = self.scaled(data, values)["noise_sd"]
        return ProcessPosterior(observations, data.table, data.scaling, self._kernel(data, values), level)

    def _kernel(self, data: StationaryData, values: Values) -> Stationary:
        hyper = self.scaled(data, values)
        return Stationary(np.array([self.order]), hyper["length_scale"], hyper["signal_sd"] * data.root_mean_square)

    def prior_f(
        self, data: StationaryData, values: Values, x: np.ndarray, rng: np.random.Generator
    ) -> tuple[Values, np.ndarray]:
        kernel = self._kernel(data, values)
        points, amplitudes, rates = kernel.process(data.scaling.inputs(x), np.zeros(1, int))
        points = Points(*(np.ascontiguousarray(part[0]) for part in points))
        covariance = gram(kernel.orders, amplitudes[0].copy(), rates[0].copy(), points, points)
        f = rng.multivariate_normal(np.zeros(len(covariance)), covariance, method="eigh", check_valid="ignore")
        return {}, data.scaling.y_scale * f

    def optimize(self, observations: Observations, data: StationaryData) -> Values:
        units = self.units(data) | {"signal_sd": data.scaling.y_scale}
        fixed = self.fixed(data)
        known = np.hstack([fixed.get(name, [np.nan])[0] / unit for name, unit in units.items()])
        best = maximise_evidence(self.order, data.table, known)
        return {name: np.asarray(value * unit)[None] for (name, unit), value in zip(units.items(), best)} | fixed

    def warnings(self, data: StationaryData | None, values: Values, *, is_sampled: bool) -> list[Alert]:
        alerts = super().warnings(data, values, is_sampled=is_sampled)
        if data is None or self.noise_sd is not None or data.table.errors.any():
            return alerts
        if np.median(values["noise_sd"]) < 2 * LEAST_NOISE * data.scaling.y_scale:
            message = f"The noise is at its prior's floor, {LEAST_NOISE:.0e} of the response's sd: the data look exact."
            alerts.append(Alert("noise-floor", message))
        return alerts
