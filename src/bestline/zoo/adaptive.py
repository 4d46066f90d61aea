"""`adaptive`: a line, a trend, and a smooth and a rough GP whose size follows the inputs, as the noise does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bestline.errors import InputError, require_between
from bestline.gaussian.kernels import ORDERS, Points
from bestline.gaussian.process import Process
from bestline.observations import Observations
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
    Hyperparameter("growth_tilt", 0, 0.38, positive=False, dimension="input"),
    Hyperparameter("growth_power", 0.25, 0.75, skew=0.1, positive=False),
    Hyperparameter("noise_tilt", 0, 0.42, positive=False, dimension="input"),
    Hyperparameter("noise_power", -0.25, 0.3, positive=False),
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
            process, noise = _process(pt, given, hyper), self.noise(pt, hyper, given)
            observe_process(self.orders, process, noise, self.leftover(pt, hyper, given), given)
        return model

    def noise(self, xp: Any, hyper: dict[str, Any], data: dict[str, Any]) -> Any:
        shape = xp.exp((self.noise_weights(xp, hyper)[..., None] * data["noise_terms"]).sum(axis=-2))
        # A compressed table has had its outliers weighed already, and has no factors.
        factors = hyper["noise_factor"]
        factors = xp.concatenate([factors, xp.ones_like(shape[..., factors.shape[-1] :])], axis=-1)
        return xp.sqrt((hyper["noise_sd"][..., None] * shape * factors) ** 2 + data["errors"] ** 2)

    def noise_terms(self, x: np.ndarray) -> np.ndarray:
        curves = _curves(x)
        return np.vstack([curves["stretched"], 2 * x / np.sqrt((4 + x**2) * len(x)), curves["distance"]])

    def noise_weights(self, xp: Any, hyper: dict[str, Any]) -> Any:
        # The noise grows with the GPs, but does not fade with them where f settles down.
        power = (hyper["growth_power"] + xp.sqrt(hyper["growth_power"] ** 2 + 0.1)) / 2 + hyper["noise_power"]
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
        """Within the observed ranges this is the kernel that was sampled; here is also what happens beyond them."""
        low, high = data["x_low"], data["x_high"]
        edge = x.clip(low[:, None], high[:, None])
        past = x - edge
        noise = (hyper["noise_sd"][:, None] * np.exp(self.noise_weights(np, hyper) @ self.noise_terms(edge)))[:, None]
        # f keeps its course for about 1 / noise sds, and less far on a side where it grows fast. Then the GPs level
        # off, and the rest takes its overall slope.
        reach = 1 / (noise * np.maximum(_growth(np, _curves(edge), hyper), 1)[:, None])
        curves = _curves(edge + reach * np.tanh(past / reach) if past.any() else x)
        (coordinates, envelope, features), amplitudes, rates = _process(np, curves, hyper)
        if past.any():
            ends = _process(np, _curves(np.hstack([np.diag(low), np.diag(high)])), hyper).points.features
            features += (ends[..., len(x) :] - ends[..., : len(x)]) / (high - low) @ (x - curves["x"])
            curves = _curves(edge + np.tanh(past * noise) / noise)
        # It may also turn away, or keep growing, which these features allow. They are zero at every observation.
        sd = np.hypot(_turning(curves, hyper, amplitudes)[:, None], 3.5 * noise)
        turns = sd * np.tanh(np.vstack([past, -past]).clip(0))
        return Process(Points(coordinates, envelope, np.concatenate([features, turns], axis=-2)), amplitudes, rates)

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
            **_curves(data["x"]),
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


def _process(xp: Any, curves: dict[str, Any], hyper: dict[str, Any]) -> Process:
    """`xp` is PyTensor, or NumPy with draws on a leading axis."""
    x, lengths, growth = curves["x"], hyper["length_scale"], _growth(xp, curves, hyper)

    def times(name: str, shape: Any) -> Any:
        return hyper[name][..., None, None] * shape

    # x² − 1 and (x³ − 2x) / 2 within the reach; straight beyond it, and level three times as far out.
    squared = (x / hyper["trend_reach"][..., None, None]) ** 2
    fade = 1 / xp.sqrt(1 + squared / 9)
    features = [
        2 * xp.ones_like(growth[..., None, :]),
        times("slope_size", x),
        times("quadratic_size", fade * (2 * x**2 / (1 + xp.sqrt(1 + squared)) - 1)),
        times("cubic_size", fade * x * (x**2 / (1 + squared) - 2) / 2),
        times("nonlinearity", curves["bends"]),
        # Where the scatter grows, f itself often does.
        growth[..., None, :],
    ]
    envelope = growth * xp.exp(hyper["growth_power"][..., None] * curves["distance"])
    # Both GPs weigh the inputs alike, but the rough one has an overall length of its own.
    rough_rate = xp.exp(xp.log(lengths).mean(axis=-1)) / hyper["rough_length"]
    return Process(
        Points(x / lengths[..., None] / xp.sqrt(1.0 * x.shape[-2]), envelope, xp.concatenate(features, axis=-2)),
        xp.stack([hyper["smooth_size"], hyper["rough_slope"] * hyper["rough_length"]], axis=-1),
        xp.stack([xp.ones_like(rough_rate), rough_rate], axis=-1),
    )


def _turning(curves: dict[str, np.ndarray], hyper: Values, amplitudes: np.ndarray) -> np.ndarray:
    """How sharply f may turn beyond the data: more where it is large, grows to one side, or steepens at both ends."""
    growth = _growth(np, curves, hyper)
    envelope = growth * np.exp(hyper["growth_power"][:, None] * curves["distance"])
    size = np.linalg.norm(amplitudes, axis=-1)[:, None] * envelope
    bend = np.hypot(0.3 * hyper["cubic_size"], hyper["smooth_size"] / np.mean(hyper["length_scale"] ** 2, axis=-1))
    steepening = np.maximum(np.minimum(envelope / np.maximum(growth, 1), 3.4) ** 3 - 3, 0)
    return np.sqrt((0.25 * size) ** 2 + (0.1 * size * growth) ** 2 + (0.3 * bend[:, None] * steepening) ** 2)


def _growth(xp: Any, curves: dict[str, Any], hyper: dict[str, Any]) -> Any:
    return xp.exp((hyper["growth_tilt"][..., None] * curves["stretched"]).sum(axis=-2))


def _curves(x: np.ndarray) -> dict[str, np.ndarray]:
    """The functions of the inputs (..., inputs, points) that no hyperparameter changes."""
    return {
        "x": x,
        "stretched": 2 * np.arcsinh(x / 2) / np.sqrt(x.shape[-2]),
        "distance": np.log1p(x**2).mean(axis=-2) / 2,
        # An S and a rounded V.
        "bends": np.concatenate([0.45 * np.tanh(x), 0.28 * (np.sqrt(0.25 + x**2) - 1)], axis=-2),
    }
