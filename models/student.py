"""Wild rows, among 60 simulated ones. The noise is Student t, and f is its centre."""

import numpy as np
import pymc as pm
from scipy import stats
from workbench import benchmarks
from workbench.exact import line_and_smooth, quadrature
from workbench.walkthrough import walk_through


def build(inputs, y):
    """`inputs` has a row for each measurement and a column for each input."""
    with pm.Model() as model:
        # The curve: a line in every input, and a Gaussian process in the first.
        x = (pm.Data("x", inputs) - inputs.min(axis=0)) / np.ptp(inputs, axis=0) - 0.5
        level = pm.Normal("level", y.mean(), 2 * y.std())
        slopes = pm.Normal("slopes", 0, 2 * y.std(), shape=inputs.shape[1])
        size = pm.LogNormal("size", np.log(y.std()) - 1, 0.5)
        length_scale = pm.LogNormal("length_scale", -1.2, 0.3)
        gp = pm.gp.HSGP(m=[20], L=[1.5], cov_func=size**2 * pm.gp.cov.ExpQuad(1, length_scale))
        f = pm.Deterministic("f", level + x @ slopes + gp.prior("smooth", x[:, :1]))

        nu = pm.Gamma("nu", 2, 0.1)  # The fewer degrees of freedom, the less a far-off row counts.
        noise_sd = pm.LogNormal("noise_sd", np.log(y.std()) - 1, 1)
        pm.StudentT("y", nu=nu, mu=f, sigma=noise_sd, observed=y)
    return model


def exact(inputs, y, *, size, length_scale, nu, noise_sd):
    features = line_and_smooth(inputs, y.std(), size, length_scale)

    def f(x, weights):
        return y.mean() + weights @ features(x).T

    return quadrature(f, features(inputs).shape[1], lambda f: stats.t.logpdf(y, nu, f(inputs), noise_sd))


if __name__ == "__main__":
    raise SystemExit(walk_through(build, None, benchmarks.wild_rows, "y ~ x", exact=exact, family="student"))
