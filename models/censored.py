"""A detection limit, on 60 simulated rows. f is the mean that the response would have without it."""

import numpy as np
import pymc as pm
from scipy import stats
from workbench import benchmarks
from workbench.exact import line_and_smooth, quadrature
from workbench.walkthrough import walk_through


def build(inputs, y, censored):
    """`censored` is −1 where the real response is below `y`, 1 where it is above, and 0 where it was seen."""
    with pm.Model() as model:
        # The curve: a line in every input, and a Gaussian process in the first.
        x = (pm.Data("x", inputs) - inputs.min(axis=0)) / np.ptp(inputs, axis=0) - 0.5
        level = pm.Normal("level", y.mean(), 2 * y.std())
        slopes = pm.Normal("slopes", 0, 2 * y.std(), shape=inputs.shape[1])
        size = pm.LogNormal("size", np.log(y.std()) - 1, 0.5)
        length_scale = pm.LogNormal("length_scale", -1.2, 0.3)
        gp = pm.gp.HSGP(m=[20], L=[1.5], cov_func=size**2 * pm.gp.cov.ExpQuad(1, length_scale))
        f = pm.Deterministic("f", level + x @ slopes + gp.prior("smooth", x[:, :1]))

        # A row at its limit counts by the chance of lying beyond it. The others' limits are out of reach.
        lower = np.where(censored < 0, y, y - 100 * y.std())
        upper = np.where(censored > 0, y, y + 100 * y.std())
        noise_sd = pm.LogNormal("noise_sd", np.log(y.std()) - 1, 1)
        pm.Censored("y", pm.Normal.dist(f, noise_sd), lower=lower, upper=upper, observed=y)
    return model


def exact(inputs, y, censored, *, size, length_scale, noise_sd):
    features = line_and_smooth(inputs, y.std(), size, length_scale)

    def f(x, weights):
        return y.mean() + weights @ features(x).T

    def log_likelihood(f):
        z = (f(inputs) - y) / noise_sd
        return np.where(censored, stats.norm.logcdf(censored * z), stats.norm.logpdf(z))

    return quadrature(f, features(inputs).shape[1], log_likelihood)


if __name__ == "__main__":
    raise SystemExit(walk_through(build, None, benchmarks.detection_limit, "y ~ x", exact=exact, censored="censored"))
