"""`gp`, the fast form of models/gp.py: a zero-mean stationary Gaussian process with a length scale per input."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bestline.basics.alerts import Alert
from bestline.basics.errors import unknown
from bestline.data.observations import Observations
from bestline.linalg.evidence import maximise_evidence
from bestline.linalg.kernels import ORDERS, Points, Process
from bestline.linalg.table import LEAST_NOISE, Scaling, Table, steady
from bestline.posterior.contracts import GaussianPosterior
from bestline.zoo.base import Values
from bestline.zoo.kernel_model import KernelData, KernelModel
from bestline.zoo.priors import Hyperparameter


@dataclass(frozen=True)
class StationaryData(KernelData):
    # Of the scaled response, which is not centred.
    root_mean_square: Any


@dataclass(frozen=True)
class _Given:
    x: Any
    root_mean_square: Any


@dataclass(frozen=True, eq=False)
class GaussianProcess(KernelModel[StationaryData]):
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
    name = "gp"
    data_type = StationaryData
    nutpie: ClassVar = {"adaptation": "low_rank"}  # Length and signal lie on a narrow ridge.

    def __post_init__(self) -> None:
        if self.kernel not in ORDERS:
            raise unknown("kernel", self.kernel, ORDERS)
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
        x_scale, y_scale = data.scaling.x_scale, np.asarray(data.scaling.y_scale)
        return {"length_scale": x_scale, "signal_sd": np.asarray(data.root_mean_square * y_scale), "noise_sd": y_scale}

    def kernel_given(self, x: np.ndarray, data: StationaryData) -> _Given:
        return _Given(x, data.root_mean_square)

    def seen_process(self, xp: Any, given: _Given, hyper: dict[str, Any]) -> Process:
        coordinates = given.x / hyper["length_scale"][..., None]
        amplitude = hyper["signal_sd"][..., None] * given.root_mean_square
        points = Points(coordinates, xp.ones_like(coordinates[..., 0, :]), xp.zeros_like(coordinates[..., :0, :]))
        return Process(points, amplitude, xp.ones_like(amplitude))

    @property
    def orders(self) -> np.ndarray:
        return np.array([ORDERS[self.kernel]])

    @property
    def has_free_variables(self) -> bool:
        return any(h.kind != "fixed" for h in self.hyperparameters)

    def has_square_root(self, data: StationaryData) -> bool:
        return self.kernel == "squared-exponential" and len(data.table.x) == 1 and not data.table.compression

    def _response_scale(self, y: np.ndarray) -> tuple[float, float]:
        return 0.0, y.std()

    def _describe(self, observations: Observations, table: Table, scaling: Scaling) -> StationaryData:
        return StationaryData(table, scaling, steady(np.sqrt(np.mean(observations.y**2)) / scaling.y_scale))

    def optimize(self, observations: Observations, data: StationaryData) -> Values:
        units, fixed = self.units(data) | {"signal_sd": data.scaling.y_scale}, self.fixed(data)
        known = np.hstack([fixed.get(name, [np.nan])[0] / unit for name, unit in units.items()])
        best = maximise_evidence(self.orders, data.table, known)
        return {name: np.asarray(value * unit)[None] for (name, unit), value in zip(units.items(), best)} | fixed

    def warnings(self, data: StationaryData, values: Values, posterior: GaussianPosterior) -> list[Alert]:
        found = super().warnings(data, values, posterior)
        is_at_floor = np.median(values["noise_sd"]) < 2 * LEAST_NOISE * data.scaling.y_scale
        if self.noise_sd is None and is_at_floor and not data.table.errors.any():
            message = f"The noise is at its prior's floor, {LEAST_NOISE:.0e} of the response's sd: the data look exact."
            found.append(Alert("noise-floor", message))
        return found
