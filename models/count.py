"""Overdispersed counts, on 120 simulated rows. f is the mean count per unit of exposure."""

import numpy as np
import pymc as pm
from scipy import stats
from workbench import benchmarks
from workbench.exact import line_and_smooth, quadrature
from workbench.walkthrough import walk_through


def build(inputs, y, exposure):
    """`y` is each row's count over its `exposure`."""
    with pm.Model() as model:
        # The log rate: a line in every input, and a Gaussian process in the first.
        x = (pm.Data("x", inputs) - inputs.min(axis=0)) / np.ptp(inputs, axis=0) - 0.5
        level = pm.Normal("level", np.log(y.sum() / exposure.sum()), 2)
        slopes = pm.Normal("slopes", 0, 2, shape=inputs.shape[1])
        size = pm.LogNormal("size", -1, 0.5)
        length_scale = pm.LogNormal("length_scale", -1.2, 0.3)
        gp = pm.gp.HSGP(m=[20], L=[1.5], cov_func=size**2 * pm.gp.cov.ExpQuad(1, length_scale))
        f = pm.Deterministic("f", pm.math.exp(level + x @ slopes + gp.prior("smooth", x[:, :1])))

        # Each row's own rate varies about f by this share. Near 0, the counts are Poisson.
        dispersion = pm.LogNormal("dispersion", -1.3, 1.2)
        pm.NegativeBinomial("y", mu=exposure * f, alpha=dispersion**-2, observed=y)
    return model


def exact(inputs, y, exposure, *, size, length_scale, dispersion):
    features = line_and_smooth(inputs, 1, size, length_scale)

    def f(x, weights):
        return y.sum() / exposure.sum() * np.exp(weights @ features(x).T)

    def log_likelihood(f):
        return stats.nbinom.logpmf(y, dispersion**-2, 1 / (1 + dispersion**2 * exposure * f(inputs)))

    return quadrature(f, features(inputs).shape[1], log_likelihood)


if __name__ == "__main__":
    raise SystemExit(
        walk_through(
            build, None, benchmarks.counts, "y ~ x", exact=exact, link="log", exposure="exposure", family="count"
        )
    )
