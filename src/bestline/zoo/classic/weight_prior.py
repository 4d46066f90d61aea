"""`weight-prior`, the fast form of models/weight_prior.py: w ~ Normal(0, αI) on the raw powers."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy.linalg import lapack

from bestline.basics import limits
from bestline.basics.errors import InputError, require_integer
from bestline.data.observations import Observations
from bestline.linalg.table import steady
from bestline.posterior import powers
from bestline.posterior.weights import WeightPosterior
from bestline.zoo.base import Values
from bestline.zoo.classic.closed_form import as_data
from bestline.zoo.classic.priors import Hyperparameter
from bestline.zoo.classic.weight_model import WeightData, WeightModel


@dataclass(frozen=True)
class RidgeData(WeightData):
    """The design's singular values, y along its singular vectors, and the squares of the rest of y."""

    singular_values: Any
    aligned_y: Any
    leftover_squares: Any


@dataclass(frozen=True, eq=False)
class WeightPrior(WeightModel[RidgeData]):
    """A polynomial with a normal prior on each raw weight, which is Bayesian ridge regression.

    Args:
        degree: The total degree in the inputs.
        weight_variance: The prior's variance. A number fixes it, and a PyMC `.dist(...)` is its prior.
        noise_sd: The sd of the noise, given in the same way.
        intercept: Whether there is a constant term.

    Raises:
        InputError: If the degree is past its limit, or a setting is neither a positive number nor a prior.

    Example:
        >>> bestline.WeightPrior(degree=9, weight_variance=200).name
        'weight-prior'
    """

    degree: int = as_data(3)
    weight_variance: Any = None
    noise_sd: Any = None
    intercept: bool = as_data(True)
    name = "weight-prior"
    data_type = RidgeData

    def observe(self, arrays: RidgeData, hyper: dict[str, Any]) -> None:
        import pymc as pm

        prior_sd = pm.math.sqrt(hyper["weight_variance"])
        noise_sd = hyper["noise_sd"]
        # Rotating the weights leaves their prior Normal(0, αI). Any shift and stretch would keep it
        # too; these remove the funnel between the weights and α.
        shift, stretch = _conditional(arrays, hyper["weight_variance"], noise_sd)
        rotated = shift + stretch * pm.Normal("weights_z", -shift / stretch, prior_sd / stretch)
        pm.Normal("response", arrays.basis @ rotated, noise_sd, observed=arrays.y)
        self._report(rotated * arrays.y_scale, arrays)

    def _rotated_prior(self, name: str, count: int, values: dict[str, Any]) -> Any:
        import pymc as pm

        return pm.Normal(name, 0, pm.math.sqrt(values["weight_variance"]), shape=count)

    def units(self, data: RidgeData) -> Values:
        return {"weight_variance": np.asarray(data.y_scale**2), "noise_sd": data.y_scale}

    @property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return (
            Hyperparameter("weight_variance", 0, 5, setting=self.weight_variance),
            Hyperparameter("noise_sd", -1.5, 2, floor=1e-9, setting=self.noise_sd),
        )

    def __post_init__(self) -> None:
        require_integer("degree", self.degree, 0 if self.intercept else 1, limits.DEGREE)
        super().__post_init__()

    def _prepare(self, observations: Observations) -> RidgeData:
        exponents = powers.exponents(observations, self.degree, self.intercept)
        with np.errstate(over="ignore", invalid="ignore"):
            design = powers.evaluate(observations.x, exponents)
        rows, count = design.shape
        # Jacobi's method keeps small singular values accurate however unequal the columns' sizes.
        padded = np.vstack([design, np.zeros((max(count - rows, 0), count))])
        if not np.abs(design).max() < 1e100:
            raise InputError("The raw powers of the inputs overflow. Rescale the inputs or lower the degree.")
        values, left, right, work, _, _ = lapack.dgejsv(padded, joba=0, jobr=0, jobp=0)
        values = values * work[0] / work[1]
        left = left[:rows]
        scale = np.sqrt(np.mean(observations.y**2))
        y = steady(observations.y / scale)
        lost = np.linalg.norm(design @ right - left * values, axis=0)
        if np.any(lost > 1e-3 * np.maximum(values, 1e-3)):
            raise InputError(
                "The raw powers of the inputs are too nearly alike for a prior on raw weights. "
                "Subtract a round number from the input, or use the polynomial model."
            )
        return RidgeData(
            exponents=exponents,
            to_weights=right,
            basis=left * values,
            y=y,
            y_scale=scale,
            singular_values=values,
            aligned_y=left.T @ y,
            leftover_squares=np.sum((y - left @ (left.T @ y)) ** 2) if rows > count else 0,
        )

    def basis(self, data: RidgeData) -> powers.Powers:
        return powers.Powers(data.exponents, 0.0, 1.0, data.to_weights)

    def posterior(self, observations: Observations, data: RidgeData, values: Values) -> WeightPosterior:
        scaled = self.scaled(data, values)
        scale = data.y_scale
        variance, noise = scaled["weight_variance"][:, None], scaled["noise_sd"][:, None]
        means, sds = _conditional(data, variance, noise)
        rows = len(observations)
        rank = min(data.basis.shape)
        spreads = variance * data.singular_values[:rank] ** 2 + noise**2
        evidence = -0.5 * (
            np.sum(data.aligned_y[:rank] ** 2 / spreads + np.log(spreads), axis=1)
            + data.leftover_squares / noise[:, 0] ** 2
            + (rows - rank) * np.log(noise[:, 0] ** 2)
            + rows * np.log(2 * np.pi * scale**2)
        )
        sampled = values.get("rotated_weights")
        basis = self.basis(data)
        return WeightPosterior(observations, basis, scale * means, scale * sds, values["noise_sd"], evidence, sampled)

    def optimize(self, observations: Observations, data: RidgeData) -> Values:
        from scipy.optimize import minimize

        free = [h for h in self.hyperparameters if h.kind != "fixed"]

        def values(logs: np.ndarray) -> Values:
            chosen = {h.name: np.exp(column) * self.units(data)[h.name] for h, column in zip(free, logs.T)}
            return {h.name: (self.fixed(data, len(logs)) | chosen)[h.name] for h in self.hyperparameters}

        def loss(logs: np.ndarray) -> np.ndarray:
            return -self.posterior(observations, data, values(np.atleast_2d(logs))).log_evidence()

        # The evidence can have several peaks, so a grid finds the highest first.
        bounds = [(-80.0, 40.0) if h.name == "weight_variance" else (-20.0, 3.0) for h in free]
        grid = np.array(list(product(*(np.linspace(*ends, 80) for ends in bounds))))
        best = grid[np.argmin(loss(grid))]
        if free:
            best = minimize(lambda logs: loss(logs)[0], best, bounds=bounds, method="Nelder-Mead", tol=1e-8).x
        return values(best[None])

    def prior_f(
        self, data: RidgeData, values: Values, x: np.ndarray, rng: np.random.Generator
    ) -> tuple[Values, np.ndarray]:
        weights = rng.normal(0, np.sqrt(values["weight_variance"][0]), len(data.exponents))
        return {"weights": weights[None]}, powers.evaluate(x, data.exponents) @ weights


def _conditional(data: RidgeData, weight_variance: Any, noise_sd: Any) -> tuple[Any, Any]:
    """The rotated weights' mean and sd given α and σ. Their mean is also the MAP, and ridge's answer."""
    precision = (data.singular_values / noise_sd) ** 2 + 1 / weight_variance
    return data.singular_values * data.aligned_y / noise_sd**2 / precision, precision**-0.5
