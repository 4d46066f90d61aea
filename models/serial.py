"""A trend under serially correlated noise, on 100 simulated years. f leaves that noise out."""

import numpy as np
import pymc as pm
from workbench import benchmarks
from workbench.exact import gls, line_and_smooth
from workbench.walkthrough import walk_through


def build(inputs, y, time):
    """`time` is when each row was measured. It may be an input as well."""
    gaps = np.abs(time - time[:, None])
    with pm.Model() as model:
        # The curve: a line in every input, and a Gaussian process in the first.
        x = (pm.Data("x", inputs) - inputs.min(axis=0)) / np.ptp(inputs, axis=0) - 0.5
        level = pm.Normal("level", y.mean(), 2 * y.std())
        slopes = pm.Normal("slopes", 0, 2 * y.std(), shape=inputs.shape[1])
        size = pm.LogNormal("size", np.log(y.std()) - 1, 0.5)
        length_scale = pm.LogNormal("length_scale", -1.2, 0.3)
        gp = pm.gp.HSGP(m=[20], L=[1.5], cov_func=size**2 * pm.gp.cov.ExpQuad(1, length_scale))
        f = pm.Deterministic("f", level + x @ slopes + gp.prior("smooth", x[:, :1]))

        # Part of the noise persists, and is AR(1) at even steps. The rest is each row's own.
        serial_sd = pm.LogNormal("serial_sd", np.log(y.std()) - 0.7, 1)
        time_scale = pm.LogNormal("time_scale", np.log(3 * np.ptp(time) / len(time)), 1)
        noise_sd = pm.LogNormal("noise_sd", np.log(y.std()) - 2, 1)
        covariance = serial_sd**2 * pm.math.exp(-gaps / time_scale) + noise_sd**2 * np.eye(len(y))
        pm.MvNormal("y", f, covariance, observed=y)
    return model


def exact(inputs, y, time, *, size, length_scale, serial_sd, time_scale, noise_sd):
    """Generalised least squares."""
    correlation = np.exp(-1 / time_scale) ** np.abs(time - time[:, None])
    features = line_and_smooth(inputs, y.std(), size, length_scale)
    return gls(features, inputs, y, serial_sd**2 * correlation + noise_sd**2 * np.eye(len(y)), y.mean())


if __name__ == "__main__":
    raise SystemExit(walk_through(build, None, benchmarks.yearly_trend, "y ~ x", exact=exact, time="time"))
