"""`gp`: a zero-mean stationary Gaussian process with a length scale per input."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.errors import unknown
from bestline.gaussian.evidence import maximise_evidence
from bestline.gaussian.kernels import ORDERS, Points
from bestline.gaussian.posterior import Posterior
from bestline.gaussian.process import Process
from bestline.gaussian.row_noise import LEAST_NOISE
from bestline.observations import Observations
from bestline.zoo.base import Data, Values, steady
from bestline.zoo.kernel_model import LIKELIHOOD_DATA, KernelModel
from bestline.zoo.priors import Hyperparameter


@dataclass(frozen=True, eq=False)
class GaussianProcess(KernelModel):
    """`kernel` is "squared-exponential", "matern52", "matern32" or "matern12"."""

    length_scale: Any = None
    signal_sd: Any = None
    noise_sd: Any = None
    kernel: str = "squared-exponential"
    name = "gp"
    adaptation = "low_rank"  # Length and signal lie on a narrow ridge.

    def pymc_model(self, data: Data) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        from bestline.sampling.likelihood import observe_process

        with pm.Model() as model:
            given, hyper = self.declare(data, *LIKELIHOOD_DATA, "x", "root_mean_square")
            process = _process(pt, given["x"], hyper, given)
            noise = self.noise(pt, hyper, given)
            observe_process(self.orders, process, noise, self.leftover(pt, hyper, given), given, stationary=True)
        return model

    @property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        # Log-normal, around the sd of each input, the root mean square of y, and a twentieth of y's sd.
        return (
            Hyperparameter("length_scale", 0, 1.5, dimension="input", setting=self.length_scale),
            Hyperparameter("signal_sd", 0, 3, setting=self.signal_sd),
            Hyperparameter("noise_sd", -3, 3, floor=LEAST_NOISE, setting=self.noise_sd),
        )

    def process(self, x: np.ndarray, hyper: Values, data: Data) -> Process:
        return _process(np, x, hyper, data)

    def noise(self, xp: Any, hyper: dict[str, Any], data: dict[str, Any]) -> Any:
        return xp.sqrt(hyper["noise_sd"][..., None] ** 2 + data["errors"] ** 2)

    def __post_init__(self) -> None:
        if self.kernel not in ORDERS:
            raise unknown("kernel", self.kernel, ORDERS)
        super().__post_init__()

    @property
    def orders(self) -> np.ndarray:
        return np.array([ORDERS[self.kernel]])

    @property
    def structure(self) -> tuple:
        return (self.kernel, *super().structure)

    @property
    def has_free_variables(self) -> bool:
        return any(h.kind != "fixed" for h in self.hyperparameters)

    def has_square_root(self, data: Data) -> bool:
        return self.kernel == "squared-exponential" and len(data["x_exact"]) == 1 and not len(data["coupling"])

    def _response_scale(self, y: np.ndarray) -> tuple[float, float]:
        return 0.0, y.std()

    def _own_data(self, observations: Observations, data: Data) -> dict[str, Any]:
        y = observations.y
        size = steady(np.sqrt(np.mean(y**2)) / y.std())
        units = {"length_scale_unit": data["x_scale"], "signal_sd_unit": size * y.std(), "noise_sd_unit": y.std()}
        return units | {"root_mean_square": size}

    def optimize(self, observations: Observations, data: Data) -> Values:
        units = {"length_scale": data["x_scale"], "signal_sd": data["y_scale"], "noise_sd": data["y_scale"]}
        fixed = np.hstack([data.get(f"{name}_fixed", np.nan) / unit for name, unit in units.items()])
        best = maximise_evidence(self.orders, data, fixed)
        return {name: data.get(f"{name}_fixed", value * units[name])[None] for name, value in zip(units, best)}

    def warnings(self, data: Data, values: Values, posterior: Posterior) -> list[str]:
        found = super().warnings(data, values, posterior)
        if (
            self.noise_sd is None
            and np.median(values["noise_sd"]) < 2 * LEAST_NOISE * data["y_scale"]
            and not data["errors"].any()
        ):
            found.append(
                f"The noise is at its prior's floor, {LEAST_NOISE:.0e} of the response's sd: the data look exact."
            )
        return found


def _process(xp: Any, x: Any, hyper: dict[str, Any], data: dict[str, Any]) -> Process:
    coordinates = x / hyper["length_scale"][..., None]
    amplitude = hyper["signal_sd"][..., None] * data["root_mean_square"]
    points = Points(coordinates, xp.ones_like(coordinates[..., 0, :]), xp.zeros_like(coordinates[..., :0, :]))
    return Process(points, amplitude, xp.ones_like(amplitude))
