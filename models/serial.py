"""A trend under serially correlated noise, on 100 simulated years. f leaves that noise out."""

import numpy as np
import pymc as pm
from workbench import benchmarks
from workbench.piloted import Piloted
from workbench.walkthrough import walk_through

import bestline
from bestline.parts import noise
from bestline.parts.curve.prior import weight_sd
from bestline.zoo.default.graph import curve_weights, with_effects

# Changes to PRIORS in bestline/parts/curve/constants.py, such as {"length_scale": (-1.0, 0.5)}.
PRIORS = {}


def build(inputs, y, time):
    """`time` is when each row was measured. It may be an input as well."""
    pilot = Piloted(inputs, y, PRIORS, time=time)
    given, family, effects = pilot.given, pilot.rows.family, pilot.rows.effects
    with pm.Model() as model:
        features, sd = pilot.features(), weight_sd(given)

        level = pm.LogNormal("noise_sd", np.log(y.std()) - 1.2, 1.9) / y.std()  # Of each row's own noise.
        growth = pm.math.exp(pilot.noise_terms() @ noise.coefficients(given))
        # The sd and the time scale of noise that is AR(1) at even steps: bestline/parts/effects/serial.py.
        hyper = effects[0].declare(given, y.std())

        curve = features @ curve_weights(given, sd, level, level * growth)  # Normal(0, sd), in sds of the response.
        pm.Deterministic("f", y.mean() + y.std() * curve)

        mean = y.mean() + y.std() * with_effects(given, family, effects, hyper, curve, level * growth, growth)
        sigma = pm.math.sqrt((y.std() * level * growth) ** 2 + pilot.least_noise() ** 2)
        pm.Normal("y", mu=mean, sigma=sigma, observed=y)
    return model


FAST_FORM, ARGUMENTS = bestline.Adaptive(), {"time": "time"}

if __name__ == "__main__":
    raise SystemExit(walk_through(build, FAST_FORM, benchmarks.yearly_trend, "y ~ x", **ARGUMENTS))
