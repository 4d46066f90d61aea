"""A trend under serially correlated noise, on 100 simulated years. f leaves that noise out."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from general_curve import flexible_curve, noise_growth
from workbench import benchmarks
from workbench.general import walk_through


def build(table):
    """`table` has an input `x`, a response `y`, and each row's `time`, which may be `x` again."""
    x, y, time = (table[name].to_numpy(float) for name in ("x", "y", "time"))
    steps = np.diff(np.unique(time))
    with pm.Model() as model:
        curve, growth = flexible_curve(x), noise_growth(x)(x)
        noise_sd = pm.LogNormal("noise_sd", np.log(y.std()) - 1.2, 1.5)  # Each row's own.
        serial_sd = pm.LogNormal("serial_sd", np.log(y.std()) - 0.7, 1.1)
        # The noise forgets within a few steps: more of them in a long series, where that can be told from a trend.
        time_scale = pm.LogNormal("time_scale", np.log(np.median(steps) * (len(steps) + 1) ** 0.25), 1.1)
        # An Ornstein-Uhlenbeck process, which is AR(1) at even steps. The library filters it, in linear time.
        covariance = serial_sd**2 * pt.exp(-np.abs(time[:, None] - time) / time_scale) + noise_sd**2 * np.eye(len(y))
        pm.MvNormal("y", y.mean() + y.std() * curve(x), pt.outer(growth, growth) * covariance, observed=y)
        pm.Deterministic("f", y.mean() + y.std() * curve(pm.Data("x", x)))
    return model


ARGUMENTS = {"time": "time"}

if __name__ == "__main__":
    raise SystemExit(walk_through(build, ARGUMENTS, benchmarks.yearly_trend, link="identity"))
