"""What every version of `adaptive` has: its public arguments, its two kernels and its mode."""

from dataclasses import dataclass

import numpy as np

from bestline.basics.errors import InputError, require_between
from bestline.data.observations import Observations
from bestline.gaussian.kernels import ORDERS
from bestline.zoo.base import Values, as_data
from bestline.zoo.kernel_model import KernelData, KernelModel


@dataclass(frozen=True, eq=False)
class AnyAdaptive[Data: KernelData](KernelModel[Data]):
    response_mean: float | None = as_data()
    response_sd: float | None = as_data()
    name = "adaptive"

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

        return density.report(minimize(loss, density.start, jac=True, method="L-BFGS-B").x[None])
