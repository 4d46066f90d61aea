"""`polynomial`, the fast form of models/polynomial.py: a flat prior on the weights, and p(σ) ∝ 1/σ."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.basics import limits
from bestline.basics.errors import InputError, require_integer
from bestline.data.observations import Observations
from bestline.linalg.table import steady
from bestline.posterior import powers
from bestline.posterior.weights import WeightPosterior
from bestline.question.linear import Solver
from bestline.zoo.base import Values
from bestline.zoo.classic.closed_form import as_data
from bestline.zoo.classic.priors import Hyperparameter
from bestline.zoo.classic.weight_model import WeightData, WeightModel

_IMPROPER = "The polynomial model's flat prior cannot be simulated. Use weight-prior for prior checks."


class _ScaleFree(Hyperparameter):
    """Flat in the logarithm."""

    def _scaled(self, shape: Any) -> Any:
        import pymc as pm

        return pm.math.exp(pm.Flat(self.random_name))

    def expose(self, unit: np.ndarray) -> Any:
        import pymc as pm

        start = {
            "default_transform": pm.distributions.transforms.log,
            "support_point": lambda rv, size: pm.math.constant(unit),
        }
        return pm.CustomDist(self.name, logp=lambda value: -pm.math.log(value), **start)

    def decode(self, unconstrained: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.exp(unconstrained) * unit, np.zeros_like(unconstrained)

    def simulate(self, unit: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        raise InputError(_IMPROPER)


@dataclass(frozen=True)
class PolynomialData(WeightData):
    """`y` is the residuals from the least-squares `estimate`, over their sd, which is `y_scale`."""

    x_centre: np.ndarray
    x_scale: np.ndarray
    to_basis: np.ndarray
    estimate: Any
    freedom: Any


@dataclass(frozen=True, eq=False)
class Polynomial(WeightModel[PolynomialData]):
    """A polynomial with a flat prior and Gaussian noise, whose exact posterior is Student t.

    Args:
        degree: The total degree in the inputs.

    Raises:
        InputError: If the degree is past its limit.

    Example:
        >>> bestline.Polynomial(2).degree
        2
    """

    degree: int = as_data(3)
    name = "polynomial"
    data_type = PolynomialData
    has_proper_prior = False

    def observe(self, arrays: PolynomialData, hyper: dict[str, Any]) -> None:
        import pymc as pm

        # The weights are sampled in an orthonormal basis, as departures from least squares in units
        # of the noise. The potential is the Jacobian that keeps their prior flat.
        noise_sd = hyper["noise_sd"]
        scores = pm.Flat("weights_z", shape=arrays.estimate.shape)
        pm.Potential("jacobian", scores.shape[0] * pm.math.log(noise_sd))
        pm.Normal("response", arrays.basis @ (noise_sd * scores), noise_sd, observed=arrays.y)
        self._report(arrays.estimate + arrays.y_scale * noise_sd * scores, arrays)

    def _rotated_prior(self, name: str, count: int, values: dict[str, Any]) -> Any:
        import pymc as pm

        return pm.Flat(name, shape=count)

    def units(self, data: PolynomialData) -> Values:
        return {"noise_sd": data.y_scale}

    def __post_init__(self) -> None:
        require_integer("degree", self.degree, 0, limits.DEGREE)

    @property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return (_ScaleFree("noise_sd", 0, 1),)

    def require_rows(self, observations: Observations) -> None:
        count = len(powers.exponents(observations, self.degree))
        if len(observations) <= count:
            raise InputError(
                f"Too few rows: {len(observations)}, and a polynomial with {count} weights needs {count + 1}. "
                "Lower the degree, or use the weight-prior model."
            )

    def _prepare(self, observations: Observations) -> PolynomialData:
        x = observations.x
        y = observations.y
        exponents = powers.exponents(observations, self.degree)
        centre, scale = x.mean(axis=0), x.std(axis=0)
        solver = Solver.factorise(
            powers.evaluate((x - centre) / scale, exponents),
            np.ones(len(y)),
            np.eye(len(exponents)),
            powers.names(observations, exponents),
            True,
            f"the data, in the degree-{self.degree} polynomial model",
        )
        residuals = solver.residuals(y)
        freedom = len(y) - len(exponents)
        residual_sd = np.linalg.norm(residuals) / np.sqrt(freedom)
        if residual_sd <= 4e-16 * np.abs(y).max():
            raise InputError(
                "The polynomial passes through every row exactly, so its posterior is improper. "
                "Use least squares for its weights, or the adaptive model."
            )
        return PolynomialData(
            exponents=exponents,
            to_weights=powers.to_ordinary(exponents, centre, scale) @ solver.to_terms,
            basis=steady(solver.basis),
            y=steady(residuals / residual_sd),
            y_scale=residual_sd,
            x_centre=centre,
            x_scale=scale,
            to_basis=solver.to_terms,
            estimate=solver.coordinates(y),
            freedom=freedom,
        )

    def basis(self, data: PolynomialData) -> powers.Powers:
        return powers.Powers(data.exponents, data.x_centre, data.x_scale, data.to_basis)

    def posterior(self, observations: Observations, data: PolynomialData, values: Values) -> WeightPosterior:
        noise = values["noise_sd"]
        basis = self.basis(data)
        means = np.tile(data.estimate, (len(noise), 1))
        ratio = noise / data.y_scale
        evidence = -data.freedom * (np.log(ratio) + 0.5 / ratio**2)
        sds = noise[:, None] * np.ones_like(means)
        return WeightPosterior(observations, basis, means, sds, noise, evidence, values.get("rotated_weights"))

    def optimize(self, observations: Observations, data: PolynomialData) -> Values:
        return {"noise_sd": data.y_scale[None]}

    def prior_f(
        self, data: PolynomialData, values: Values, x: np.ndarray, rng: np.random.Generator
    ) -> tuple[Values, np.ndarray]:
        raise InputError(_IMPROPER)

    def exact_marginals(self, observations: Observations, data: PolynomialData) -> dict[str, Any]:
        from scipy import stats

        freedom = float(data.freedom)
        sd = float(data.y_scale)
        to_weights = data.to_weights
        weights = zip(powers.names(observations, data.exponents), to_weights @ data.estimate, to_weights)
        return {
            **{f"weights[{name}]": stats.t(freedom, mean, sd * np.linalg.norm(row)) for name, mean, row in weights},
            # σ² is inverse gamma.
            "noise_sd": stats.gengamma(freedom / 2, -2, scale=sd * np.sqrt(freedom / 2)),
        }
