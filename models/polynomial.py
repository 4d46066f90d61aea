"""A cubic with a flat prior, on ten simulated points of a sine. Its exact posterior is Student t."""

from itertools import combinations_with_replacement

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from workbench import benchmarks
from workbench.exact import gls, powers_up_to
from workbench.walkthrough import walk_through

import bestline

DEGREE = 3


def build(inputs, y):
    """`inputs` has a row for each measurement and a column for each input."""
    terms = [t for total in range(DEGREE + 1) for t in combinations_with_replacement(range(inputs.shape[1]), total)]
    with pm.Model() as model:
        weights = pm.Flat("weights", shape=len(terms))
        noise_sd = pm.HalfFlat("noise_sd")
        pm.Potential("scale_free", -pt.log(noise_sd))  # p(σ) ∝ 1/σ

        x = pm.Data("x", inputs)
        powers = pt.stack([x[:, list(term)].prod(axis=1) if term else pt.ones(x.shape[0]) for term in terms], axis=1)
        f = pm.Deterministic("f", powers @ weights)

        pm.Normal("y", f, noise_sd, observed=y)
    return model


def exact(inputs, y, *, noise_sd):
    """Given the noise, the weights are normal about least squares."""
    return gls(powers_up_to(DEGREE), inputs, y, noise_sd**2 * np.eye(len(y)), weight_sd=np.inf)


FAST_FORM = bestline.Polynomial(degree=DEGREE)

if __name__ == "__main__":
    raise SystemExit(walk_through(build, FAST_FORM, benchmarks.sine, "y ~ x", {"x": stats.uniform(0, 1)}, exact=exact))
