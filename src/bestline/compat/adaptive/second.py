"""Version 2 of `adaptive`: a line, a cubic, and a smooth and a rough GP, which may turn beyond the data."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from bestline.compat.adaptive import growing_basis
from bestline.compat.adaptive.base import AnyAdaptive
from bestline.compat.adaptive.second_kernel import Inputs, anywhere, distance, within
from bestline.compat.adaptive.second_posterior import SecondPosterior
from bestline.compat.adaptive.table import ShapedData
from bestline.compat.priors import Prior
from bestline.data.observations import Observations
from bestline.data.spread import asinh_warping, is_common
from bestline.linalg.kernels import Process
from bestline.linalg.table import Scaling, steady
from bestline.posterior.contracts import GaussianPosterior
from bestline.zoo.base import Model, Values, as_data
from bestline.zoo.default.model import Adaptive

_TIE_ERROR = 0.3
_PRIORS = (
    Prior("slope_size", -0.5, 0.85),
    Prior("nonlinearity", -1.0, 1.05),
    Prior("bend_size", -1.0, 1.35, parent="nonlinearity"),
    Prior("quadratic_size", -2.4, 1.4, parent="nonlinearity"),
    Prior("cubic_size", -3.7, 2.3, parent="nonlinearity"),
    Prior("smooth_slope", -1.2, 1.45, parent="nonlinearity"),
    Prior("rough_slope", -1.8, 1.8, parent="nonlinearity"),
    Prior("length_scale", 0.1, 0.95, dimension="input"),
    Prior("rough_length", 0.25, 0.9),
    Prior("evenness", 0, 2.2, positive=False),
    Prior("noise_sd", -1.2, 1.9),
    Prior("noise_tilt", 0, 0.42, positive=False, dimension="input"),
    Prior("noise_power", 0, 0.3, positive=False),
    Prior("curve_tilt", 0, 0.23, positive=False, dimension="input"),
    Prior("curve_power", 0, 0.7, positive=False),
    Prior("turn_below", 0, 1, positive=False),
    Prior("turn_above", 0, 1, positive=False),
)


@dataclass(frozen=True)
class AdaptiveData(ShapedData):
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
class SecondAdaptive(AnyAdaptive[AdaptiveData]):
    version: int = as_data(2, kw_only=True)
    data_type = AdaptiveData
    posterior_type = SecondPosterior
    tolerated_divergences = 0.0025
    # Ordinary tables need 4. Exact copies of rows can ask for 10, and gain nothing by it.
    nutpie: ClassVar = {"maxdepth": 7}

    def suited(self, observations: Observations) -> Model:
        """With no other setting, it hands rows that are not plain to the default model."""
        is_handed_on = (
            observations.structure.arguments
            and type(self) is SecondAdaptive
            and self.settings() == SecondAdaptive().settings()
        )
        return Adaptive() if is_handed_on else super().suited(observations)

    @property
    def hyperparameters(self) -> tuple[Prior, ...]:
        return _PRIORS

    def units(self, data: AdaptiveData) -> Values:
        units = {h.name: np.ones(len(data.low) if h.dimension else ()) for h in self.hyperparameters}
        return units | {"length_scale": data.scaling.x_scale, "noise_sd": np.asarray(data.scaling.y_scale)}

    def _with_errors(self, observations: Observations) -> Observations:
        """Rows that tie exactly would otherwise drive their noise to zero, and f's doubt there with it."""
        if not (is_tied := is_common(y := observations.y)).any():
            return observations
        x = (observations.x - observations.x.mean(axis=0)) / observations.x.std(axis=0)
        scatter = np.std(y - x @ np.linalg.lstsq(x, y - y.mean())[0])
        known = 0 if observations.errors is None else observations.errors
        return replace(observations, errors=np.hypot(known, _TIE_ERROR * scatter * is_tied))

    def _describe(self, observations: Observations, table: Any, scaling: Scaling) -> AdaptiveData:
        centre, width = np.transpose([asinh_warping(values) for values in observations.x.T])
        centre, width = (centre - scaling.x_centre) / scaling.x_scale, width / scaling.x_scale
        even = np.arcsinh((table.x.T - centre) / width)
        # A rare category is not a far-away point on this scale either.
        sd = even.std(axis=0) / table.x.std(axis=1)
        ends = table.x.min(axis=1), table.x.max(axis=1)
        return AdaptiveData(table, scaling, *ends, centre, width, even.mean(axis=0), sd, np.median(table.errors))

    def _sized(self, observations: Observations, whole: AdaptiveData) -> AdaptiveData:
        return growing_basis.sized(self, observations, whole)

    def given_at(self, data: AdaptiveData) -> tuple[Inputs, np.ndarray]:
        # Rounded after the logarithm, which would magnify a rounding of the smallest inputs.
        inputs = data.inputs(data.table.x)
        return Inputs(steady(inputs.raw), steady(inputs.even)), steady(_noise_terms(inputs.even))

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
        self,
        observations: Observations,
        data: AdaptiveData,
        posterior: GaussianPosterior,
        total: int,
        rng: np.random.Generator,
    ) -> Values:
        """The data say nothing of the turns, so at their mode all doubt beyond the data would be lost."""
        half = rng.standard_normal((2, (total + 1) // 2))
        return dict(zip(("turn_below", "turn_above"), np.stack([half, -half], axis=-1).reshape(2, -1)[:, :total]))
