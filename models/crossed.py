"""Crossed groups, on 12 simulated subjects who each meet 10 items. f is the average over both."""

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


def build(inputs, y, groups):
    """`groups` has a column for each grouping, with the code of each row's group from 0."""
    pilot = Piloted(inputs, y, PRIORS, groups=groups)
    given, family, effects = pilot.given, pilot.rows.family, pilot.rows.effects
    with pm.Model() as model:
        features, sd = pilot.features(), weight_sd(given)

        level = pm.LogNormal("noise_sd", np.log(y.std()) - 1.2, 1.9) / y.std()  # Of each row's own noise.
        growth = pm.math.exp(pilot.noise_terms() @ noise.coefficients(given))
        # The sds of a group's level, slopes and curvature, and their correlations: bestline/parts/effects/groups.py.
        hyper = {name: sd for effect in effects for name, sd in effect.declare(given, y.std()).items()}

        curve = features @ curve_weights(given, sd, level, level * growth)  # Normal(0, sd), in sds of the response.
        pm.Deterministic("f", y.mean() + y.std() * curve)

        mean = y.mean() + y.std() * with_effects(given, family, effects, hyper, curve, level * growth, growth)
        sigma = pm.math.sqrt((y.std() * level * growth) ** 2 + pilot.least_noise() ** 2)
        pm.Normal("y", mu=mean, sigma=sigma, observed=y)
    return model


FAST_FORM, ARGUMENTS = bestline.Adaptive(), {"groups": ["subject", "item"]}

if __name__ == "__main__":
    raise SystemExit(walk_through(build, FAST_FORM, benchmarks.subjects_and_items, "y ~ x", **ARGUMENTS))
