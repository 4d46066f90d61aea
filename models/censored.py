"""A detection limit, on 60 simulated rows. f is the mean that the response would have without it."""

import numpy as np
import pymc as pm
from workbench import benchmarks
from workbench.piloted import Piloted
from workbench.walkthrough import walk_through

import bestline
from bestline.data.censoring import limits_of
from bestline.parts import censoring, noise
from bestline.parts.curve.prior import weight_sd
from bestline.zoo.default.graph import curve_weights

# Changes to PRIORS in bestline/parts/curve/constants.py, such as {"length_scale": (-1.0, 0.5)}.
PRIORS = {}


def build(inputs, y, censored):
    """`censored` is −1 where the real response is below `y`, 1 where it is above, and 0 where it was seen."""
    pilot = Piloted(inputs, y, PRIORS, censored=censored)
    lower, upper = censoring.bounds(limits_of(y, censored), y, y.std())
    with pm.Model() as model:
        features = pilot.features()  # Lines, cubics, smooths and interactions.
        sd = weight_sd(pilot.given)  # The curve's prior: sizes for each input, and from them an sd for each weight.

        noise_sd = pm.LogNormal("noise_sd", np.log(y.std()) - 1.2, 1.9)
        sigma = noise_sd * pm.math.exp(pilot.noise_terms() @ noise.coefficients(pilot.given))

        # Normal(0, sd), in sds of the response. The noise only sets the coordinates in which they are sampled.
        weights = curve_weights(pilot.given, sd, noise_sd / y.std(), sigma / y.std())
        f = pm.Deterministic("f", y.mean() + y.std() * (features @ weights))

        uncensored = pm.Normal.dist(mu=f, sigma=pm.math.sqrt(sigma**2 + pilot.least_noise() ** 2))
        pm.Censored("y", uncensored, lower=lower, upper=upper, observed=y)
    return model


FAST_FORM, ARGUMENTS = bestline.Adaptive(), {"censored": "censored"}

if __name__ == "__main__":
    raise SystemExit(walk_through(build, FAST_FORM, benchmarks.detection_limit, "y ~ x", **ARGUMENTS))
