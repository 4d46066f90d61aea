"""Crossed groups, on 12 simulated subjects who each meet 10 items. f is the average over both."""

import numpy as np
import pymc as pm
from workbench import benchmarks
from workbench.exact import gls, line_and_smooth
from workbench.walkthrough import walk_through


def build(inputs, y, groups):
    """`groups` has a column for each of two groupings, with the code of each row's group from 0."""
    subject, item = groups.T
    with pm.Model() as model:
        # The curve: a line in every input, and a Gaussian process in the first.
        x = (pm.Data("x", inputs) - inputs.min(axis=0)) / np.ptp(inputs, axis=0) - 0.5
        level = pm.Normal("level", y.mean(), 2 * y.std())
        slopes = pm.Normal("slopes", 0, 2 * y.std(), shape=inputs.shape[1])
        size = pm.LogNormal("size", np.log(y.std()) - 1, 0.5)
        length_scale = pm.LogNormal("length_scale", -1.2, 0.3)
        gp = pm.gp.HSGP(m=[20], L=[1.5], cov_func=size**2 * pm.gp.cov.ExpQuad(1, length_scale))
        f = pm.Deterministic("f", level + x @ slopes + gp.prior("smooth", x[:, :1]))

        subject_sd = pm.LogNormal("subject_sd", np.log(y.std()) - 0.7, 1)
        item_sd = pm.LogNormal("item_sd", np.log(y.std()) - 0.7, 1)
        subject_level = pm.Normal("subject_level", 0, subject_sd, shape=len(set(subject)))
        item_level = item_sd * pm.Normal("item_score", shape=len(set(item)))

        noise_sd = pm.LogNormal("noise_sd", np.log(y.std()) - 1, 1)
        pm.Normal("y", f + subject_level[subject] + item_level[item], noise_sd, observed=y)
    return model


def exact(inputs, y, groups, *, size, length_scale, subject_sd, item_sd, noise_sd):
    """Generalised least squares, with both groupings integrated out."""
    shared = (groups == groups[:, None]) @ [subject_sd**2, item_sd**2]
    features = line_and_smooth(inputs, y.std(), size, length_scale)
    return gls(features, inputs, y, shared + noise_sd**2 * np.eye(len(y)), y.mean())


if __name__ == "__main__":
    raise SystemExit(
        walk_through(build, None, benchmarks.subjects_and_items, "y ~ x", exact=exact, groups=["subject", "item"])
    )
