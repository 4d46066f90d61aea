"""Version 1 of `adaptive`: a line, a trend, and a smooth and a rough GP whose size follows the inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bestline.compat.adaptive.base import AnyAdaptive, ShapedGiven
from bestline.compat.adaptive.first_beyond import anywhere
from bestline.compat.adaptive.first_kernel import Curves, curves_at, trend_at, within
from bestline.compat.adaptive.table import ShapedData, reweighed
from bestline.compat.priors import Prior
from bestline.data.observations import Observations
from bestline.linalg.kernels import ORDERS, Process
from bestline.linalg.table import Scaling, steady
from bestline.zoo import large_tables
from bestline.zoo.base import Values, as_data

# Inputs and response are standardised. Centre and spread are on the log scale, unless positive=False.
_PRIORS = (
    # The long lower tail lets a curve that levels off stay level.
    Prior("slope_size", -0.5, 0.8, skew=-0.4),
    # One size for all that is not straight, so that a true line stays one.
    Prior("nonlinearity", -1.1, 1.2),
    Prior("smooth_size", -1.35, 1.65, parent="nonlinearity"),
    # The rough GP's size over its length: the data tell this better than either.
    Prior("rough_slope", -2.75, 1.95, parent="nonlinearity"),
    Prior("quadratic_size", -3.3, 1.45, parent="nonlinearity"),
    Prior("cubic_size", -3.2, 2.6, parent="nonlinearity"),
    Prior("length_scale", 0.15, 0.9, skew=0.1, dimension="input"),
    Prior("rough_length", 0.1, 0.8),
    # The trend straightens beyond this many sds, unless precise data push it far out.
    Prior("trend_reach", 0.65, 1.05, skew=0.45),
    # The GPs grow or shrink as powers of the distance from the centre, and the noise partly follows.
    Prior("growth_tilt", 0, 0.34, positive=False, dimension="input"),
    Prior("growth_power", 0.25, 0.75, skew=0.1, positive=False),
    Prior("noise_tilt", 0, 0.42, positive=False, dimension="input"),
    Prior("noise_power", -0.15, 0.33, positive=False),
    Prior("noise_sd", -2, 2),
    # A factor on each row's noise sd. It gives tails like a Student t's, and leaves f Gaussian.
    Prior("noise_factor", 0, 0.16, skew=0.5, dimension="row"),
)


@dataclass(frozen=True)
class RangedData(ShapedData):
    """With the observed range of each scaled input."""

    x_low: np.ndarray
    x_high: np.ndarray


@dataclass(frozen=True, eq=False)
class FirstAdaptive(AnyAdaptive[RangedData]):
    version: int = as_data(1, kw_only=True)
    data_type = RangedData
    # One row's noise factor may mix slowly without any effect on f.
    incidental = ("noise_factor",)

    def kernel_given(self, x: np.ndarray, data: RangedData) -> Curves:
        return curves_at(x)

    def seen_process(self, xp: Any, given: Curves, hyper: dict[str, Any]) -> Process:
        return within(xp, given, hyper, trend_at(xp, given.x, hyper))

    def noise(self, xp: Any, hyper: dict[str, Any], given: ShapedGiven) -> Any:
        ordinary, factors = self.unknown_noise(xp, hyper, given.noise_terms), hyper["noise_factor"]
        # A compressed table has had its outliers weighed already, and has no factors.
        factors = xp.concatenate([factors, xp.ones_like(ordinary[..., factors.shape[-1] :])], axis=-1)
        return xp.sqrt((ordinary * factors) ** 2 + given.errors**2)

    def noise_terms(self, x: np.ndarray, data: RangedData) -> np.ndarray:
        curves = curves_at(x)
        return np.vstack([curves.stretched, 2 * x / np.sqrt((4 + x**2) * len(x)), curves.distance])

    def noise_weights(self, xp: Any, hyper: dict[str, Any]) -> Any:
        # The noise grows with the GPs, but does not fade with them where f settles down.
        power = (hyper["growth_power"] + xp.sqrt(hyper["growth_power"] ** 2 + 0.1)) / 4 + hyper["noise_power"]
        return xp.concatenate([hyper["growth_tilt"], hyper["noise_tilt"], power[..., None]], axis=-1)

    def noise_factors(self) -> tuple[np.ndarray, np.ndarray]:
        scores = np.linspace(-4, 8, 25)
        return _PRIORS[-1].default(np, scores), special.softmax(-(scores**2) / 2)

    def process(self, x: np.ndarray, hyper: Values, data: RangedData) -> Process:
        return anywhere(
            x, hyper, data.x_low, data.x_high, lambda at: self.unknown_noise(np, hyper, self.noise_terms(at, data))
        )

    @property
    def hyperparameters(self) -> tuple[Prior, ...]:
        return _PRIORS

    def _describe(self, observations: Observations, table: Any, scaling: Scaling) -> RangedData:
        return RangedData(table, scaling, table.x.min(axis=1), table.x.max(axis=1))

    def _sized(self, observations: Observations, whole: RangedData) -> RangedData:
        inputs, rows = whole.table.x.shape
        if rows <= (self.exact_rows or (100 if inputs == 1 else 200)):
            return whole
        kernel, _ = large_tables.pilot(self, whole, np.array([ORDERS[k] for k in ("matern52", "matern52", "matern32")]))
        return reweighed(
            self, observations, whole, large_tables.basis_for(self, steady(whole.table.x).T, kernel, 0), 4
        )[0]

    def units(self, data: RangedData) -> Values:
        inputs, rows = data.table.x.shape
        shapes = {None: (), "input": inputs, "row": 0 if data.table.compression else rows}
        own = {"length_scale": data.scaling.x_scale * np.sqrt(inputs), "noise_sd": np.asarray(data.scaling.y_scale)}
        return {h.name: np.ones(shapes[h.dimension]) for h in _PRIORS} | own

    def coordinates(self, observations: Observations, data: RangedData) -> dict[str, tuple[str, list]]:
        rows = observations.order[: len(self.units(data)["noise_factor"])]
        return super().coordinates(observations, data) | {"noise_factor": ("sorted_row", list(rows))}
