"""Repeated measures, on 18 simulated subjects of 10 rows each. f is the average over all such subjects."""

import numpy as np
import pymc as pm
from general_curve import even_scale, flexible_curve, noise_growth, working_scale
from workbench import benchmarks
from workbench.general import walk_through


def build(table):
    """`table` has an input `x` that varies within each `group`, and a response `y`."""
    x, y, (group, labels) = table["x"].to_numpy(float), table["y"].to_numpy(float), table["group"].factorize(sort=True)
    with pm.Model() as model:
        curve, u, bowl = flexible_curve(x), working_scale(x)(x), even_scale(x)(x) ** 2 - 1
        noise_sd = pm.LogNormal("noise_sd", np.log(y.std()) - 1.2, 1.5) * noise_growth(x)(x)
        # Each group departs from the curve in its level, its slope and its curvature, each less than the last.
        group_sd = pm.LogNormal("group_sd", np.log(y.std()) - 0.7, 1.1)
        slope_sd = pm.LogNormal("group_slope_sd", np.log(y.std()) - 1.7, 1.2)
        curve_sd = pm.LogNormal("group_curve_sd", np.log(y.std()) - 3.0, 1.2)
        lean = pm.Normal("group_lean", 0, 0.35, shape=2)  # A group that is high is often steep too, as in growth.
        scores = pm.Normal("group_scores", shape=(len(labels), 3))
        level, slope, bend = (scores[group, k] for k in range(3))
        departure = group_sd * level * (1 + lean[0] * u + lean[1] * bowl)
        departure += slope_sd * slope * u + curve_sd * bend * bowl
        pm.Normal("y", y.mean() + y.std() * curve(x) + departure, noise_sd, observed=y)
        pm.Deterministic("f", y.mean() + y.std() * curve(pm.Data("x", x)))
    return model


ARGUMENTS = {"groups": "group"}

if __name__ == "__main__":
    raise SystemExit(walk_through(build, ARGUMENTS, benchmarks.repeated_measures, link="identity"))
