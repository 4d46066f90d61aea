"""Overdispersed counts, on 120 simulated rows. f is the mean count per unit of exposure."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from general_curve import flexible_curve, noise_growth
from workbench import benchmarks
from workbench.general import walk_through


def build(table):
    """`table` has an input `x`, a count `y`, and its `exposure`."""
    x, y, exposure = (table[name].to_numpy(float) for name in ("x", "y", "exposure"))
    with pm.Model() as model:
        curve, centre = flexible_curve(x), np.log(y.sum() / exposure.sum())
        # Each row's own rate varies about f by this share. Near 0, the counts are Poisson.
        dispersion = pm.LogNormal("dispersion", -1.3, 1.2) * noise_growth(x)(x)
        pm.NegativeBinomial("y", mu=exposure * pt.exp(centre + curve(x)), alpha=dispersion**-2, observed=y)
        pm.Deterministic("f", pt.exp(centre + curve(pm.Data("x", x))))
    return model


ARGUMENTS = {"family": "count", "exposure": "exposure"}

if __name__ == "__main__":
    raise SystemExit(walk_through(build, ARGUMENTS, benchmarks.counts, link="log"))
