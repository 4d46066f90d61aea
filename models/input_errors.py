"""An input measured with a known error, on 60 simulated rows. f is in terms of the true input."""

import numpy as np
import pymc as pm
from scipy import special, stats
from workbench import benchmarks
from workbench.exact import quadrature
from workbench.walkthrough import walk_through


def build(inputs, y, input_errors):
    """`input_errors` has the standard error of each of the `inputs`, or 0 where it is exact."""
    centre, spread, noisy = inputs.mean(axis=0), inputs.std(axis=0), np.nonzero(input_errors)
    with pm.Model() as model:
        # The curve is a parabola in each input.
        level = pm.Normal("level", y.mean(), 2 * y.std())
        slopes = pm.Normal("slopes", 0, y.std(), shape=inputs.shape[1])
        bends = pm.Normal("bends", 0, y.std(), shape=inputs.shape[1])

        def curve(x):
            return level + (x - centre) / spread @ slopes + ((x - centre) / spread) ** 2 @ bends

        pm.Deterministic("f", curve(pm.Data("x", inputs)))

        # The true inputs come from a population that is learned, and each is measured with its error.
        input_mean = pm.Normal("input_mean", centre, spread)
        input_sd = pm.LogNormal("input_sd", np.log(spread), 0.5)
        true = pm.Normal("true", input_mean[noisy[1]], input_sd[noisy[1]])
        pm.Normal("measured", true, input_errors[noisy], observed=inputs[noisy])

        noise_sd = pm.LogNormal("noise_sd", np.log(y.std()) - 1, 1)
        pm.Normal("y", curve(pm.math.constant(inputs)[noisy].set(true)), noise_sd, observed=y)
    return model


def exact(inputs, y, input_errors, *, input_mean, input_sd, noise_sd):
    """Given its measurement a true input is normal, and is integrated out on Sobol's points."""
    trust = input_sd**2 / (input_sd**2 + input_errors**2)
    scores = stats.qmc.MultivariateNormalQMC(np.zeros(inputs.shape[1]), rng=0).random(128)[:, None]
    true = input_mean + trust * (inputs - input_mean) + np.sqrt(trust) * input_errors * scores

    def f(x, weights):
        z = (x - inputs.mean(axis=0)) / inputs.std(axis=0)
        return y.mean() + y.std() * weights @ np.c_[np.full(len(z), 2), z, z**2].T

    def log_likelihood(f):
        misses = (y - f(np.vstack(true)).reshape(-1, *true.shape[:2])) / noise_sd
        return special.logsumexp(-(misses**2) / 2, axis=1)

    return quadrature(f, 1 + 2 * inputs.shape[1], log_likelihood)


if __name__ == "__main__":
    raise SystemExit(
        walk_through(build, None, benchmarks.blurred_line, "y ~ x", exact=exact, input_errors={"x": "x_se"})
    )
