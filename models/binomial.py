"""Yes or no, or successes out of trials, on 200 simulated rows. f is the probability in one trial."""

import numpy as np
import pymc as pm
from scipy import special, stats
from workbench import benchmarks
from workbench.exact import line_and_smooth, quadrature
from workbench.walkthrough import walk_through


def build(inputs, y, trials):
    """`y` counts the successes in each row's `trials`."""
    with pm.Model() as model:
        # The log odds: a line in every input, and a Gaussian process in the first.
        x = (pm.Data("x", inputs) - inputs.min(axis=0)) / np.ptp(inputs, axis=0) - 0.5
        level = pm.Normal("level", 0, 4)
        slopes = pm.Normal("slopes", 0, 4, shape=inputs.shape[1])
        size = pm.LogNormal("size", 0, 0.5)
        length_scale = pm.LogNormal("length_scale", -1.2, 0.3)
        gp = pm.gp.HSGP(m=[20], L=[1.5], cov_func=size**2 * pm.gp.cov.ExpQuad(1, length_scale))
        f = pm.Deterministic("f", pm.math.sigmoid(level + x @ slopes + gp.prior("smooth", x[:, :1])))

        pm.Binomial("y", n=trials, p=f, observed=y)
    return model


def exact(inputs, y, trials, *, size, length_scale):
    features = line_and_smooth(inputs, 2, size, length_scale)

    def f(x, weights):
        return special.expit(weights @ features(x).T)

    return quadrature(f, features(inputs).shape[1], lambda f: stats.binom.logpmf(y, trials, f(inputs)))


if __name__ == "__main__":
    raise SystemExit(
        walk_through(
            build, None, benchmarks.yes_or_no, "y ~ x", exact=exact, link="logit", trials="n", family="binomial"
        )
    )
