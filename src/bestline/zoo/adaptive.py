"""`adaptive`: a line, a trend, and a smooth and a rough GP whose size follows the inputs, as the noise does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bestline.errors import InputError, require_between
from bestline.gaussian.kernels import ORDERS
from bestline.gaussian.process import Process
from bestline.observations import Observations
from bestline.zoo.adaptive_beyond import anywhere
from bestline.zoo.adaptive_kernel import curves_at, growth_curves_at, trend_at, within
from bestline.zoo.base import Data, Values
from bestline.zoo.kernel_model import LIKELIHOOD_DATA, KernelModel
from bestline.zoo.priors import Hyperparameter

# Inputs and response are standardised. Centre and spread are on the log scale, unless positive=False.
_PRIORS = (
    # The long lower tail lets a curve that levels off stay level.
    Hyperparameter("slope_size", -0.5, 0.8, skew=-0.4),
    # One size for all that is not straight, so that a true line stays one.
    Hyperparameter("nonlinearity", -1.1, 1.2),
    Hyperparameter("smooth_size", -1.35, 1.65, parent="nonlinearity"),
    # The rough GP's size over its length: the data tell this better than either.
    Hyperparameter("rough_slope", -2.75, 1.95, parent="nonlinearity"),
    Hyperparameter("quadratic_size", -3.3, 1.45, parent="nonlinearity"),
    Hyperparameter("cubic_size", -3.2, 2.6, parent="nonlinearity"),
    Hyperparameter("length_scale", 0.15, 0.9, skew=0.1, dimension="input"),
    Hyperparameter("rough_length", 0.1, 0.8),
    # The trend straightens beyond this many sds, unless precise data push it far out.
    Hyperparameter("trend_reach", 0.65, 1.05, skew=0.45),
    # The GPs grow or shrink as powers of the distance from the centre, and the noise partly follows.
    Hyperparameter("growth_tilt", 0, 0.34, positive=False, dimension="input"),
    Hyperparameter("growth_power", 0.25, 0.75, skew=0.1, positive=False),
    Hyperparameter("noise_tilt", 0, 0.42, positive=False, dimension="input"),
    Hyperparameter("noise_power", -0.15, 0.33, positive=False),
    Hyperparameter("noise_sd", -2, 2),
    # A factor on each row's noise sd. It gives tails like a Student t's, and leaves f Gaussian.
    Hyperparameter("noise_factor", 0, 0.16, skew=0.5, dimension="row"),
)
_CURVES = ("x", "stretched", "distance", "bends")
_NOISE_DATA = ("noise_terms", "noise_centre", "noise_pull", "noise_curvature")


@dataclass(frozen=True, eq=False)
class Adaptive(KernelModel):
    """The default model. Its priors scale with the response's mean and sd, unless both are given here."""

    response_mean: float | None = None
    response_sd: float | None = None
    name = "adaptive"

    def pymc_model(self, data: Data) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        from bestline.sampling.likelihood import observe_process

        with pm.Model() as model:
            given, hyper = self.declare(data, *LIKELIHOOD_DATA, *_CURVES, *_NOISE_DATA)
            process, noise = within(pt, given, hyper, trend_at(pt, given["x"], hyper)), self.noise(pt, hyper, given)
            observe_process(self.orders, process, noise, self.leftover(pt, hyper, given), given)
        return model

    def noise(self, xp: Any, hyper: dict[str, Any], data: dict[str, Any]) -> Any:
        shape = xp.exp((self.noise_weights(xp, hyper)[..., None] * data["noise_terms"]).sum(axis=-2))
        # A compressed table has had its outliers weighed already, and has no factors.
        factors = hyper["noise_factor"]
        factors = xp.concatenate([factors, xp.ones_like(shape[..., factors.shape[-1] :])], axis=-1)
        return xp.sqrt((hyper["noise_sd"][..., None] * shape * factors) ** 2 + data["errors"] ** 2)

    def noise_terms(self, x: np.ndarray) -> np.ndarray:
        curves = growth_curves_at(x)
        return np.vstack([curves["stretched"], 2 * x / np.sqrt((4 + x**2) * len(x)), curves["distance"]])

    def noise_weights(self, xp: Any, hyper: dict[str, Any]) -> Any:
        # The noise grows with the GPs, but does not fade with them where f settles down.
        power = (hyper["growth_power"] + xp.sqrt(hyper["growth_power"] ** 2 + 0.1)) / 4 + hyper["noise_power"]
        return xp.concatenate([hyper["growth_tilt"], hyper["noise_tilt"], power[..., None]], axis=-1)

    def noise_factors(self) -> tuple[np.ndarray, np.ndarray]:
        scores = np.linspace(-4, 8, 25)
        return _PRIORS[-1].default(np, scores), special.softmax(-(scores**2) / 2)

    def leftover(self, xp: Any, hyper: dict[str, Any], data: dict[str, Any]) -> Any:
        weights = self.noise_weights(xp, hyper)
        pull = data["noise_pull"] - (data["noise_curvature"] * weights[..., None, :]).sum(axis=-1) / 2
        typical = hyper["noise_sd"] * xp.exp((weights * data["noise_centre"]).sum(axis=-1))
        return super().leftover(xp, {"noise_sd": typical}, data) + (pull * weights).sum(axis=-1)

    def process(self, x: np.ndarray, hyper: Values, data: Data) -> Process:
        return anywhere(x, hyper, data["x_low"], data["x_high"], lambda at: self.new_noise(at, hyper))

    def __post_init__(self) -> None:
        if (self.response_mean is None) != (self.response_sd is None):
            raise InputError("Give response_mean and response_sd together, or neither.")
        if self.ignores_response:
            require_between("response_mean", self.response_mean, -np.inf)
            require_between("response_sd", self.response_sd)
        super().__post_init__()

    @property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return _PRIORS

    @property
    def orders(self) -> np.ndarray:
        return np.array([ORDERS["squared-exponential"], ORDERS["matern32"]])

    @property
    def ignores_response(self) -> bool:
        return self.response_sd is not None

    def _response_scale(self, y: np.ndarray) -> tuple[float, float]:
        return y.mean() if self.response_mean is None else self.response_mean, self.response_sd or y.std()

    def _own_data(self, observations: Observations, data: Data) -> dict[str, Any]:
        x, terms = (observations.x - data["x_centre"]) / data["x_scale"], self.noise_terms(data["x"])
        is_whole, none = not len(data["coupling"]), np.zeros(len(terms))
        shapes = {None: (), "input": x.shape[1], "row": len(x) * is_whole}
        return {
            **{f"{h.name}_unit": np.ones(shapes[h.dimension]) for h in _PRIORS},
            **({"noise_centre": none, "noise_pull": none, "noise_curvature": np.diag(none)} if is_whole else {}),
            **curves_at(data["x"]),
            "length_scale_unit": data["x_scale"] * np.sqrt(x.shape[1]),
            "noise_sd_unit": data["y_scale"],
            "noise_terms": terms,
            "x_low": x.min(axis=0),
            "x_high": x.max(axis=0),
        }

    def optimize(self, observations: Observations, data: Data) -> Values:
        """The posterior's mode: with a factor for each row, the likelihood alone has no maximum."""
        from scipy.optimize import minimize

        from bestline.sampling.compiled import Density

        density = Density(self, data)

        def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = density(position)
            return min(-value, 1e30) / len(position), -gradient / len(position)

        return density.report(minimize(loss, density.start, jac=True, method="L-BFGS-B").x[None])

    def coordinates(self, observations: Observations, data: Data) -> dict[str, tuple[str, list]]:
        rows = observations.order[: len(data["noise_factor_unit"])]
        return super().coordinates(observations, data) | {"noise_factor": ("sorted_row", list(rows))}
