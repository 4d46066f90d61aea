"""Wild rows, among 60 simulated ones. The noise is Student t, and f is its centre."""

import numpy as np
import pymc as pm
from workbench import benchmarks
from workbench.piloted import Piloted
from workbench.walkthrough import walk_through

import bestline
from bestline.parts import noise
from bestline.parts.curve.prior import weight_sd
from bestline.zoo.default.graph import curve_weights

# Changes to PRIORS in bestline/parts/curve/constants.py, such as {"length_scale": (-1.0, 0.5)}.
PRIORS = {}


def build(inputs, y):
    """`inputs` has a row for each measurement and a column for each input."""
    pilot = Piloted(inputs, y, PRIORS, "student")
    bulk = pilot.rows.family.bulk(y)  # Wild rows are cut back, so that they do not set the priors' scale.
    with pm.Model() as model:
        features = pilot.features()  # Lines, cubics, smooths and interactions.
        sd = weight_sd(pilot.given)  # The curve's prior: sizes for each input, and from them an sd for each weight.

        noise_sd = pm.LogNormal("noise_sd", np.log(bulk.std()) - 1.2, 1.9)
        sigma = noise_sd * pm.math.exp(pilot.noise_terms() @ noise.coefficients(pilot.given))

        # Normal(0, sd), in sds of the response. The noise only sets the coordinates in which they are sampled.
        weights = curve_weights(pilot.given, sd, noise_sd / bulk.std(), sigma / bulk.std())
        f = pm.Deterministic("f", bulk.mean() + bulk.std() * (features @ weights))

        pm.StudentT("y", nu=4, mu=f, sigma=pm.math.sqrt(sigma**2 + pilot.least_noise() ** 2), observed=y)
    return model


FAST_FORM, ARGUMENTS = bestline.Adaptive(), {"family": "student"}

if __name__ == "__main__":
    raise SystemExit(walk_through(build, FAST_FORM, benchmarks.wild_rows, "y ~ x", **ARGUMENTS))
