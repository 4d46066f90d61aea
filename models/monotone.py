"""A curve that never falls, on 30 simulated rows that level off."""

import numpy as np
import pymc as pm
from workbench import benchmarks
from workbench.piloted import Piloted
from workbench.walkthrough import walk_through

import bestline
from bestline.parts import noise
from bestline.parts.curve.prior import weight_sd
from bestline.zoo.default.graph import curve_weights, monotone_weights

# Changes to PRIORS in bestline/parts/curve/constants.py, such as {"length_scale": (-1.0, 0.5)}.
PRIORS = {}


def build(inputs, y, monotone):
    """For each column of `inputs`, `monotone` is 1 if f may only rise along it, −1 if only fall, and else 0."""
    pilot = Piloted(inputs, y, PRIORS, monotone=monotone)
    with pm.Model() as model:
        features = pilot.features()  # Lines, cubics, smooths and interactions.
        sd = weight_sd(pilot.given)  # The curve's prior: sizes for each input, and from them an sd for each weight.

        noise_sd = pm.LogNormal("noise_sd", np.log(y.std()) - 1.2, 1.9)
        sigma = noise_sd * pm.math.exp(pilot.noise_terms() @ noise.coefficients(pilot.given))

        # Normal(0, sd), in sds of the response. The noise only sets the coordinates in which they are sampled.
        weights = curve_weights(pilot.given, sd, noise_sd / y.std(), sigma / y.std())
        weights = monotone_weights(pilot.given, weights, model["turns"])  # Any fall is unlikely, and is levelled.
        f = pm.Deterministic("f", y.mean() + y.std() * (features @ weights))

        pm.Normal("y", mu=f, sigma=pm.math.sqrt(sigma**2 + pilot.least_noise() ** 2), observed=y)
    return model


FAST_FORM, ARGUMENTS = bestline.Adaptive(), {"monotone": {"x": "increasing"}}

if __name__ == "__main__":
    raise SystemExit(walk_through(build, FAST_FORM, benchmarks.plateau, "y ~ x", **ARGUMENTS))
