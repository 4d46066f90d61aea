"""`polynomial`: y = Σ wⱼ xʲ + Normal(0, σ), with a flat prior on w and p(σ) ∝ 1/σ."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline import limits
from bestline.errors import InputError, require_integer
from bestline.gaussian.posterior import Posterior
from bestline.gaussian.weights import WeightPosterior
from bestline.linear import Solver
from bestline.observations import Observations
from bestline.zoo import powers
from bestline.zoo.base import Data, Model, Values, steady
from bestline.zoo.priors import Hyperparameter

_IMPROPER = "The polynomial model's flat prior cannot be simulated. Use weight-prior for prior checks."


class _ScaleFree(Hyperparameter):
    """Flat in the logarithm."""

    def declare(self, data: dict[str, Any], earlier: dict[str, Any]) -> Any:
        import pymc as pm

        scaled = pm.math.exp(pm.Flat(f"{self.name}_z"))
        pm.Deterministic(self.name, scaled * data[f"{self.name}_unit"])
        return scaled

    def decode(self, unconstrained: np.ndarray, unit: np.ndarray, earlier: dict) -> tuple[np.ndarray, np.ndarray]:
        return np.exp(unconstrained) * unit, np.zeros_like(unconstrained)

    def simulate(self, unit: np.ndarray, earlier: dict, rng: np.random.Generator) -> np.ndarray:
        raise InputError(_IMPROPER)


@dataclass(frozen=True, eq=False)
class Polynomial(Model):
    """A polynomial of total degree `degree` in the inputs, with Gaussian noise."""

    degree: int = 3
    name = "polynomial"
    has_proper_prior = False

    def pymc_model(self, data: Data) -> Any:
        import pymc as pm

        with pm.Model() as model:
            given, hyper = self.declare(data, "basis", "y", "estimate", "to_weights")
            noise_sd = hyper["noise_sd"]
            # The weights are sampled in an orthonormal basis, as departures from least squares in units
            # of the noise. The potential is the Jacobian that keeps their prior flat.
            scores = pm.Flat("weights_z", shape=given["estimate"].shape)
            pm.Potential("jacobian", scores.shape[0] * pm.math.log(noise_sd))
            pm.Normal("y_scaled", given["basis"] @ (noise_sd * scores), noise_sd, observed=given["y"])

            rotated = given["estimate"] + given["noise_sd_unit"] * noise_sd * scores
            pm.Deterministic("rotated_weights", rotated)
            pm.Deterministic("weights", rotated @ given["to_weights"].T)
        return model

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

    def _prepare(self, observations: Observations) -> dict[str, Any]:
        x, y, exponents = observations.x, observations.y, powers.exponents(observations, self.degree)
        centre, scale = x.mean(axis=0), x.std(axis=0)
        solver = Solver.factorise(
            powers.evaluate((x - centre) / scale, exponents),
            np.ones(len(y)),
            np.eye(len(exponents)),
            powers.names(observations, exponents),
            True,
            f"the data, in the degree-{self.degree} polynomial model",
        )
        residuals, freedom = solver.residuals(y), len(y) - len(exponents)
        residual_sd = np.linalg.norm(residuals) / np.sqrt(freedom)
        if residual_sd <= 4e-16 * np.abs(y).max():
            raise InputError(
                "The polynomial passes through every row exactly, so its posterior is improper. "
                "Use least squares for its weights, or the adaptive model."
            )
        return {
            "exponents": exponents,
            "x_centre": centre,
            "x_scale": scale,
            "to_basis": solver.to_terms,
            "to_weights": powers.to_ordinary(exponents, centre, scale) @ solver.to_terms,
            "basis": steady(solver.basis),
            "estimate": solver.coordinates(y),
            "y": steady(residuals / residual_sd),
            "freedom": freedom,
            "noise_sd_unit": residual_sd,
        }

    def posterior(self, observations: Observations, data: Data, values: Values) -> WeightPosterior:
        def basis(x: np.ndarray) -> np.ndarray:
            return powers.evaluate((x - data["x_centre"]) / data["x_scale"], data["exponents"]) @ data["to_basis"]

        noise = values["noise_sd"]
        means = np.tile(data["estimate"], (len(noise), 1))
        ratio = noise / data["noise_sd_unit"]
        evidence = -data["freedom"] * (np.log(ratio) + 0.5 / ratio**2)
        sds = noise[:, None] * np.ones_like(means)
        return WeightPosterior(observations, basis, means, sds, noise, evidence, values.get("rotated_weights"))

    def optimize(self, observations: Observations, data: Data) -> Values:
        return {"noise_sd": data["noise_sd_unit"][None]}

    def complete(self, data: Data, posterior: Posterior, total: int, rng: np.random.Generator) -> Values:
        return exact_weights(data, posterior, total, rng)

    def prior_f(self, data: Data, values: Values, x: np.ndarray, rng: np.random.Generator) -> tuple[Values, np.ndarray]:
        raise InputError(_IMPROPER)

    def coordinates(self, observations: Observations, data: Data) -> dict[str, tuple[str, list]]:
        return {"weights": ("term", powers.names(observations, data["exponents"]))}

    def exact_marginals(self, observations: Observations, data: Data) -> dict[str, Any]:
        from scipy import stats

        freedom, sd, to_weights = float(data["freedom"]), float(data["noise_sd_unit"]), data["to_weights"]
        weights = zip(powers.names(observations, data["exponents"]), to_weights @ data["estimate"], to_weights)
        return {
            **{f"weights[{name}]": stats.t(freedom, mean, sd * np.linalg.norm(row)) for name, mean, row in weights},
            # σ² is inverse gamma.
            "noise_sd": stats.gengamma(freedom / 2, -2, scale=sd * np.sqrt(freedom / 2)),
        }


def exact_weights(data: Data, posterior: Posterior, total: int, rng: np.random.Generator) -> Values:
    assert isinstance(posterior, WeightPosterior)
    rotated = posterior.means + posterior.sds * rng.standard_normal((total, posterior.means.shape[1]))
    return {"rotated_weights": rotated, "weights": rotated @ data["to_weights"].T}
