"""Overdispersed counts, on 120 simulated rows. f is the mean count per unit of exposure."""

import pymc as pm
from workbench import benchmarks
from workbench.piloted import Piloted
from workbench.walkthrough import walk_through

import bestline
from bestline.parts import noise
from bestline.parts.curve.prior import weight_sd
from bestline.parts.families.binomial import LEAST_DISPERSION
from bestline.zoo.default.graph import curve_weights

# Changes to PRIORS in bestline/parts/curve/constants.py, such as {"length_scale": (-1.0, 0.5)}.
PRIORS = {}


def build(inputs, y, exposure):
    """`y` is each row's count over its `exposure`."""
    pilot = Piloted(inputs, y, PRIORS, "count", exposure=exposure)
    with pm.Model() as model:
        features, sd = pilot.features(), weight_sd(pilot.given)

        # Each row's own rate varies about f by this share. Near 0, the counts are Poisson.
        dispersion = pm.LogNormal("dispersion", -1.3, 1.2)
        share = dispersion * pm.math.exp(pilot.noise_terms() @ noise.coefficients(pilot.given))

        weights = curve_weights(pilot.given, sd, dispersion, share)  # Normal(0, sd), in log rates.
        f = pm.Deterministic("f", y.sum() / exposure.sum() * pm.math.exp(features @ weights))

        pm.NegativeBinomial("y", mu=exposure * f, alpha=1 / (share**2 + LEAST_DISPERSION**2), observed=y)
    return model


FAST_FORM, ARGUMENTS = bestline.Adaptive(), {"family": "count", "exposure": "exposure"}

if __name__ == "__main__":
    raise SystemExit(walk_through(build, FAST_FORM, benchmarks.counts, "y ~ x", link="log", **ARGUMENTS))
