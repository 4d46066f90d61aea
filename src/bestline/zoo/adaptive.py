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
    # One size for all that is not straight. Its long lower tail lets a true line stay one.
    Hyperparameter("nonlinearity", 0, 0.9, skew=-0.4),
    Hyperparameter("smooth_share", -1, 1.5),
    Hyperparameter("rough_share", -2, 2),
    Hyperparameter("quadratic_share", -1.8, 1.5),
    Hyperparameter("cubic_share", -3.3, 2),
    Hyperparameter("length_scale", 0, 0.8, skew=0.15, dimension="input"),
    Hyperparameter("rough_length", 0.5, 0.8),
    # The trend straightens beyond this many sds, unless precise data push it far out.
    Hyperparameter("trend_reach", 0.5, 1, skew=0.5),
    # The GPs grow or shrink as powers of the distance from the centre, and the noise partly follows.
    Hyperparameter("growth_tilt", 0, 0.7, positive=False, dimension="input"),
    Hyperparameter("growth_power", 0.35, 0.4, positive=False),
    Hyperparameter("noise_tilt", 0, 0.4, positive=False, dimension="input"),
    Hyperparameter("noise_power", -0.15, 0.3, positive=False),
    Hyperparameter("noise_sd", -2, 2),
    # A factor on each row's noise sd. It gives tails like a Student t's, and leaves f Gaussian.
    Hyperparameter("noise_factor", 0, 0.22, skew=0.4, dimension="row"),
)
# Past the last observation, f may turn away by this share of its nonlinear size.
_TURN = 0.1


@dataclass(frozen=True, eq=False)
class Adaptive(KernelModel):
    """The default model. Its priors scale with the response's mean and sd, unless both are given here."""

    response_mean: float | None = None
    response_sd: float | None = None
    name = "adaptive"
    target_accept = 0.95

    def pymc_model(self, data: Data) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        from bestline.sampling.likelihood import observe_process

        with pm.Model() as model:
            given, hyper = self.declare(data, *LIKELIHOOD_DATA, "noise_varies")
            process = self.process(pt, given["x"], hyper, given)
            observe_process(self.orders, process, self.noise(pt, hyper, given), hyper["noise_sd"], given)
        return model

    def process(self, xp: Any, x: Any, hyper: dict[str, Any], data: dict[str, Any]) -> Process:
        size = {k: hyper["nonlinearity"] * hyper[f"{k}_share"] for k in ("smooth", "rough", "quadratic", "cubic")}
        envelope = xp.exp(_log_envelope(xp, x, hyper))
        # x² − 1 and (x³ − 2x) / 2 within the reach; straight beyond it, and level three times as far out.
        squared = (x / hyper["trend_reach"][..., None, None]) ** 2
        fade = 1 / xp.sqrt(1 + squared / 9)
        quadratic = size["quadratic"][..., None, None] * fade * (2 * x**2 / (1 + xp.sqrt(1 + squared)) - 1)
        cubic = size["cubic"][..., None, None] * fade * x * (x**2 / (1 + squared) - 2) / 2
        # Where the scatter grows, f itself often does.
        growth = (0.6 * hyper["nonlinearity"][..., None] * envelope)[..., None, :]
        features = [2 * xp.ones_like(growth), x * xp.ones_like(fade), quadratic, cubic, growth]
        if xp is np:  # These are zero at every observation, so the likelihood can do without them.
            nonlinear = np.sqrt(sum(part**2 for part in size.values()))[:, None, None] * envelope[:, None]
            features.append(nonlinear * _turns(x, hyper, data))
        # Both GPs weigh the inputs alike, but the rough one has an overall length of its own.
        lengths = hyper["length_scale"]
        rough_rate = xp.exp(xp.log(lengths).mean(axis=-1)) / hyper["rough_length"]
        return Process(
            Points(x / lengths[..., None] / xp.sqrt(1.0 * x.shape[0]), envelope, xp.concatenate(features, axis=-2)),
            xp.stack([size["smooth"], size["rough"]], axis=-1),
            xp.stack([xp.ones_like(rough_rate), rough_rate], axis=-1),
        )

    def noise(self, xp: Any, hyper: dict[str, Any], data: dict[str, Any]) -> Any:
        # A compressed table has had its noise's shape and outliers weighed already, and has no factors.
        shape, factors = (xp.exp(data["noise_varies"] * _log_noise(xp, data["x"], hyper)), hyper["noise_factor"])
        factors = xp.concatenate([factors, xp.ones_like(shape[..., factors.shape[-1] :])], axis=-1)
        return xp.sqrt((hyper["noise_sd"][..., None] * shape * factors) ** 2 + data["errors"] ** 2)

    def new_noise(self, x: np.ndarray, hyper: Values, data: Data) -> np.ndarray:
        log_shape = _log_noise(np, x, hyper) if data["noise_varies"] else data["noise_weights"] @ _noise_terms(x)
        return hyper["noise_sd"][:, None] * np.exp(log_shape)

    def noise_factors(self) -> tuple[np.ndarray, np.ndarray]:
        scores = np.linspace(-4, 8, 25)
        return _PRIORS[-1].default(np, scores), special.softmax(-(scores**2) / 2)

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

    def _prepare(self, observations: Observations) -> dict[str, Any]:
        y = observations.y
        centre = y.mean() if self.response_mean is None else self.response_mean
        data = self._scale(observations, centre, self.response_sd or y.std(), self._noise_shape)
        x, is_whole = (observations.x - data["x_centre"]) / data["x_scale"], not len(data["coupling"])
        shapes = {None: (), "input": x.shape[1], "row": len(y) * is_whole}
        data |= {f"{h.name}_unit": np.ones(shapes[h.dimension]) for h in _PRIORS}
        return data | {
            "length_scale_unit": data["x_scale"] * np.sqrt(x.shape[1]),
            "noise_sd_unit": data["y_scale"],
            "noise_varies": is_whole,
            "x_low": x.min(axis=0),
            "x_high": x.max(axis=0),
        }

    def _noise_shape(self, x: np.ndarray, errors: np.ndarray, residuals: np.ndarray) -> dict[str, Any]:
        """For a table to be compressed: the noise model, fitted to residuals by expectation maximisation."""
        terms, (factors, chances) = _noise_terms(x), self.noise_factors()
        solver = np.linalg.solve(terms @ terms.T + np.eye(len(terms)), terms)
        overall = max(residuals.std(), 1e-12)
        weights = np.zeros(len(terms))
        for _ in range(12):
            unknown = np.maximum(overall * np.exp(weights @ terms), 1e-3 * overall) ** 2
            total, precision, pull = np.full((3, len(residuals)), 1e-300)
            for factor, chance in zip(factors, chances):
                variance = factor**2 * unknown + errors**2
                likelihood = chance * np.exp(-0.5 * residuals**2 / variance) / np.sqrt(variance)
                total += likelihood
                precision += likelihood / variance
                pull += likelihood * (residuals**2 / variance - 1) * factor**2 * unknown / variance
            weights += solver @ np.clip(pull / total, -1, 20) / 2
        row_noise = np.sqrt(total / precision)
        # Discounting large residuals finds the mean only if they fall on both sides alike.
        ordinary = np.sqrt(unknown + errors**2)
        ignored = residuals / ordinary * (1 - (ordinary / row_noise) ** 2)
        is_skewed = abs(ignored.mean()) > 3 * ignored.std() / np.sqrt(len(ignored))
        return {"row_noise": (ordinary if is_skewed else row_noise) / overall, "noise_weights": weights}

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


def _turns(x: np.ndarray, hyper: Values, data: Data) -> np.ndarray:
    """A ramp past each end of each input's range, larger on the side where f grows."""
    past = np.vstack([x - data["x_high"][:, None], data["x_low"][:, None] - x]).clip(0)
    return _TURN * np.tanh(past) * np.exp(_tilt(np, hyper["growth_tilt"], np.arcsinh(x)))[:, None]


def _tilt(xp: Any, slopes: Any, terms: Any) -> Any:
    return (slopes[..., None] * terms).sum(axis=-2) / xp.sqrt(1.0 * terms.shape[0])


def _log_envelope(xp: Any, x: Any, hyper: dict[str, Any]) -> Any:
    return _tilt(xp, hyper["growth_tilt"], xp.arcsinh(x)) + hyper["growth_power"][..., None] * _log_distance(xp, x)


def _log_noise(xp: Any, x: Any, hyper: dict[str, Any]) -> Any:
    tilt = _tilt(xp, hyper["noise_tilt"], _bounded(xp, x))
    return _log_envelope(xp, x, hyper) + tilt + hyper["noise_power"][..., None] * _log_distance(xp, x)


def _noise_terms(x: np.ndarray) -> np.ndarray:
    """The functions that `_log_noise` adds up, and a constant."""
    return np.vstack([np.ones(x.shape[1]), np.arcsinh(x), _bounded(np, x), _log_distance(np, x)])


def _log_distance(xp: Any, x: Any) -> Any:
    return xp.log1p(x**2).mean(axis=0) / 2


def _bounded(xp: Any, x: Any) -> Any:
    return 2 * x / xp.sqrt(4 + x**2)
