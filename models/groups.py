"""Repeated measures, on 18 simulated subjects of 10 rows each. f is the average over all such subjects."""

import numpy as np
import pymc as pm
from workbench import benchmarks
from workbench.exact import gls, line_and_smooth
from workbench.walkthrough import walk_through


def build(inputs, y, groups):
    """`groups` has the code of each row's group, from 0."""
    with pm.Model() as model:
        # The curve: a line in every input, and a Gaussian process in the first.
        x = (pm.Data("x", inputs) - inputs.min(axis=0)) / np.ptp(inputs, axis=0) - 0.5
        level = pm.Normal("level", y.mean(), 2 * y.std())
        slopes = pm.Normal("slopes", 0, 2 * y.std(), shape=inputs.shape[1])
        size = pm.LogNormal("size", np.log(y.std()) - 1, 0.5)
        length_scale = pm.LogNormal("length_scale", -1.2, 0.3)
        gp = pm.gp.HSGP(m=[20], L=[1.5], cov_func=size**2 * pm.gp.cov.ExpQuad(1, length_scale))
        f = pm.Deterministic("f", level + x @ slopes + gp.prior("smooth", x[:, :1]))

        # Each group has its own level, and its own slope over the range of the first input.
        level_sd = pm.LogNormal("level_sd", np.log(y.std()) - 0.7, 1)
        slope_sd = pm.LogNormal("slope_sd", np.log(y.std()) - 0.7, 1)
        group_level = pm.Normal("group_level", 0, level_sd, shape=len(set(groups)))
        group_slope = slope_sd * pm.Normal("group_slope_score", shape=len(set(groups)))

        noise_sd = pm.LogNormal("noise_sd", np.log(y.std()) - 1, 1)
        pm.Normal("y", f + group_level[groups] + group_slope[groups] * x[:, 0], noise_sd, observed=y)
    return model


def exact(inputs, y, groups, *, size, length_scale, level_sd, slope_sd, noise_sd):
    """Generalised least squares, with the groups integrated out. For groups that are not normal, pass exact=None."""
    first = (inputs[:, 0] - inputs[:, 0].min()) / np.ptp(inputs[:, 0]) - 0.5
    shared = (groups == groups[:, None]) * (level_sd**2 + slope_sd**2 * np.outer(first, first))
    features = line_and_smooth(inputs, y.std(), size, length_scale)
    return gls(features, inputs, y, shared + noise_sd**2 * np.eye(len(y)), y.mean())


if __name__ == "__main__":
    raise SystemExit(walk_through(build, None, benchmarks.repeated_measures, "y ~ x", exact=exact, groups="group"))
