"""An input measured with a known error, on 60 simulated rows. f is in terms of the true input."""

import numpy as np
import pymc as pm
from workbench import benchmarks
from workbench.piloted import Piloted
from workbench.walkthrough import walk_through

import bestline
from bestline.parts import noise
from bestline.parts.curve.prior import weight_sd
from bestline.parts.effects.input_errors import observe
from bestline.zoo.default.graph import curve_weights

# Changes to PRIORS in bestline/parts/curve/constants.py, such as {"length_scale": (-1.0, 0.5)}.
PRIORS = {}


def build(inputs, y, input_errors):
    """`input_errors` has the standard error of each of the `inputs`, or 0 where it is exact."""
    pilot = Piloted(inputs, y, PRIORS, input_errors=input_errors)
    given = pilot.given  # Its features and noise terms are at the places where the true inputs may lie.
    with pm.Model() as model:
        features, sd = pilot.features(), weight_sd(given)

        level = pm.LogNormal("noise_sd", np.log(y.std()) - 1.2, 1.9) / y.std()
        scale = level * pm.math.exp(given["noise_terms"] @ noise.coefficients(given))

        weights = curve_weights(given, sd, level, scale)  # Normal(0, sd), in sds of the response.
        pm.Deterministic("f", y.mean() + y.std() * (features @ weights))

        # The population of true inputs, and y as a mixture of normals over each row's true inputs.
        observe(given, given["features"] @ weights, scale, pilot.rows.input_errors.count, y.mean(), y.std())
    return model


FAST_FORM, ARGUMENTS = bestline.Adaptive(), {"input_errors": {"x": "x_se"}}

if __name__ == "__main__":
    raise SystemExit(walk_through(build, FAST_FORM, benchmarks.blurred_line, "y ~ x", **ARGUMENTS))
