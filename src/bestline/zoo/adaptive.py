"""`adaptive`, the fast form of models/adaptive.py, which gives the reason for each part and each number."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bestline.basics.errors import require_integer
from bestline.data.observations import Observations
from bestline.data.spread import evening, is_common
from bestline.gaussian.kernels import Process
from bestline.gaussian.table import Scaling, Table, steady
from bestline.posterior.contracts import GaussianPosterior
from bestline.zoo import growing_basis
from bestline.zoo.adaptive_base import AnyAdaptive
from bestline.zoo.adaptive_kernel import Inputs, anywhere, distance, within
from bestline.zoo.base import Values, as_data
from bestline.zoo.kernel_model import KernelData
from bestline.zoo.legacy.adaptive import FirstAdaptive
from bestline.zoo.priors import Hyperparameter

if TYPE_CHECKING:
    from bestline.compiling.density import Density

_TIE_ERROR = 0.3
_PRIORS = (
    Hyperparameter("slope_size", -0.5, 0.85),
    Hyperparameter("nonlinearity", -1.0, 1.05),
    Hyperparameter("bend_size", -1.0, 1.35, parent="nonlinearity"),
    Hyperparameter("quadratic_size", -2.4, 1.4, parent="nonlinearity"),
    Hyperparameter("cubic_size", -3.7, 2.3, parent="nonlinearity"),
    Hyperparameter("smooth_slope", -1.2, 1.45, parent="nonlinearity"),
    Hyperparameter("rough_slope", -1.8, 1.8, parent="nonlinearity"),
    Hyperparameter("length_scale", 0.1, 0.95, dimension="input"),
    Hyperparameter("rough_length", 0.25, 0.9),
    Hyperparameter("evenness", 0, 2.2, positive=False),
    Hyperparameter("noise_sd", -1.2, 1.9),
    Hyperparameter("noise_tilt", 0, 0.42, positive=False, dimension="input"),
    Hyperparameter("noise_power", 0, 0.3, positive=False),
    Hyperparameter("curve_tilt", 0, 0.23, positive=False, dimension="input"),
    Hyperparameter("curve_power", 0, 0.7, positive=False),
    Hyperparameter("turn_below", 0, 1, positive=False),
    Hyperparameter("turn_above", 0, 1, positive=False),
)


@dataclass(frozen=True)
class AdaptiveData(KernelData):
    """By scaled input: its observed range, and its even scale, (asinh((x − centre) / width) − mean) / sd."""

    low: np.ndarray
    high: np.ndarray
    even_centre: np.ndarray
    even_width: np.ndarray
    even_mean: np.ndarray
    even_sd: np.ndarray
    # The median known error, scaled.
    typical_error: Any

    def inputs(self, x: np.ndarray) -> Inputs:
        even = np.arcsinh((x.T - self.even_centre) / self.even_width)
        return Inputs(x, np.ascontiguousarray(((even - self.even_mean) / self.even_sd).T))


def _noise_terms(even: np.ndarray) -> np.ndarray:
    return np.vstack([even / np.sqrt(len(even)), distance(np, even)])


@dataclass(frozen=True, eq=False)
class Adaptive(AnyAdaptive[AdaptiveData]):
    """The default model. Its priors scale with the response's mean and sd, unless both are given here.

    `version=1` gives the model that this one replaced.
    """

    version: int = as_data(2, kw_only=True)
    data_type = AdaptiveData
    trusts_residuals = True
    turns = ("turn_below", "turn_above")
    tolerated_divergences = 0.0025
    max_depth = 7  # Ordinary tables need 4. Exact copies of rows can ask for 10, and gain nothing by it.

    def __new__(cls, *arguments: Any, version: int = 2, **settings: Any) -> Any:
        is_first = require_integer("version", version, 1, 2) == 1
        return FirstAdaptive(*arguments, **settings) if is_first else super().__new__(cls)

    @property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return _PRIORS

    def units(self, data: AdaptiveData) -> Values:
        units = {h.name: np.ones(len(data.low) if h.dimension else ()) for h in self.hyperparameters}
        return units | {"length_scale": data.scaling.x_scale, "noise_sd": np.asarray(data.scaling.y_scale)}

    def density(self, observations: Observations, data: AdaptiveData) -> "Density":
        if type(self) is not Adaptive:  # A subclass may be another model.
            return super().density(observations, data)
        from bestline.zoo.adaptive_density import written_out

        return written_out(_PRIORS, self.units(data), self.given(data), self.orders)

    def _known_errors(self, observations: Observations) -> np.ndarray | None:
        """Rows that tie exactly would otherwise drive their noise to zero, and f's doubt there with it."""
        if not (is_tied := is_common(y := observations.y)).any():
            return observations.errors
        x = (observations.x - observations.x.mean(axis=0)) / observations.x.std(axis=0)
        scatter = np.std(y - x @ np.linalg.lstsq(x, y - y.mean())[0])
        return np.hypot(0 if observations.errors is None else observations.errors, _TIE_ERROR * scatter * is_tied)

    def _describe(self, observations: Observations, table: Table, scaling: Scaling) -> AdaptiveData:
        centre, width = np.transpose([evening(values) for values in observations.x.T])
        centre, width = (centre - scaling.x_centre) / scaling.x_scale, width / scaling.x_scale
        even = np.arcsinh((table.x.T - centre) / width)
        # A rare category is not a far-away point on this scale either.
        sd = even.std(axis=0) / table.x.std(axis=1)
        ends = table.x.min(axis=1), table.x.max(axis=1)
        return AdaptiveData(table, scaling, *ends, centre, width, even.mean(axis=0), sd, np.median(table.errors))

    def _sized(self, observations: Observations, whole: AdaptiveData) -> AdaptiveData:
        return growing_basis.sized(self, observations, whole)

    def given_at(self, data: AdaptiveData) -> tuple[np.ndarray, Inputs]:
        # Rounded after the logarithm, which would magnify a rounding of the smallest inputs.
        inputs = data.inputs(data.table.x)
        return steady(_noise_terms(inputs.even)), Inputs(steady(inputs.raw), steady(inputs.even))

    def kernel_given(self, x: np.ndarray, data: AdaptiveData) -> Inputs:
        return data.inputs(x)

    def seen_process(self, xp: Any, given: Inputs, hyper: dict[str, Any]) -> Process:
        return within(xp, given, given, hyper)

    def echoed(self, x: np.ndarray, data: AdaptiveData) -> np.ndarray:
        return np.flatnonzero(((data.low > x.T) | (data.high < x.T)).any(axis=1))

    def process(self, x: np.ndarray, hyper: Values, data: AdaptiveData) -> Process:
        def noise_at(even: np.ndarray) -> np.ndarray:
            return np.hypot(self.unknown_noise(np, hyper, _noise_terms(even)), data.typical_error)

        return anywhere(data.inputs(x), data.inputs(x.T.clip(data.low, data.high).T), hyper, noise_at)

    def noise_terms(self, x: np.ndarray, data: AdaptiveData) -> np.ndarray:
        return _noise_terms(data.inputs(x).even)

    def noise_weights(self, xp: Any, hyper: dict[str, Any]) -> Any:
        return xp.concatenate([hyper["noise_tilt"], hyper["noise_power"][..., None]], axis=-1)

    def complete(
        self, data: AdaptiveData, posterior: GaussianPosterior, total: int, rng: np.random.Generator
    ) -> Values:
        """The data say nothing of the turns, so at their mode all doubt beyond the data would be lost."""
        half = rng.standard_normal((2, (total + 1) // 2))
        return dict(zip(("turn_below", "turn_above"), np.stack([half, -half], axis=-1).reshape(2, -1)[:, :total]))


# A fit saved by the first version still has an `Adaptive` for its model.
Adaptive.register(FirstAdaptive)
