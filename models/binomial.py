"""Yes or no, or successes out of trials, on 200 simulated rows. f is the probability in one trial."""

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


def build(inputs, y, trials):
    """`y` counts the successes in each row's `trials`."""
    pilot = Piloted(inputs, y, PRIORS, "binomial", trials=trials)
    with pm.Model() as model:
        features, sd = pilot.features(), weight_sd(pilot.given)

        # A row's trials may share conditions. Their correlation is about the square of the dispersion.
        dispersion, growth = 1.0, pm.math.ones(len(y))
        if trials.max() > 1:
            dispersion = pm.LogNormal("dispersion", -2.7, 1.2)
            growth = pm.math.exp(pilot.noise_terms() @ noise.coefficients(pilot.given))

        weights = curve_weights(pilot.given, sd, dispersion, dispersion * growth)  # Normal(0, sd), in log odds.
        link = pm.math.logit(y.sum() / trials.sum()) + features @ weights
        f = pm.Deterministic("f", pm.math.sigmoid(link))

        if trials.max() > 1:
            total = 1 / ((dispersion * growth) ** 2 + LEAST_DISPERSION**2)
            pm.BetaBinomial("y", n=trials, alpha=total * f, beta=total * pm.math.sigmoid(-link), observed=y)
        else:
            pm.Bernoulli("y", p=f, observed=y)
    return model


FAST_FORM, ARGUMENTS = bestline.Adaptive(), {"family": "binomial", "trials": "n"}

if __name__ == "__main__":
    raise SystemExit(walk_through(build, FAST_FORM, benchmarks.yes_or_no, "y ~ x", link="logit", **ARGUMENTS))
