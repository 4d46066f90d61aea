"""A polynomial with a Gaussian prior on its weights, on ten simulated points of a sine."""

from itertools import combinations_with_replacement

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from workbench import benchmarks
from workbench.exact import gls, powers_up_to
from workbench.walkthrough import walk_through

import bestline

DEGREE = 9


def build(inputs, y):
    """`inputs` has a row for each measurement and a column for each input."""
    terms = [t for total in range(DEGREE + 1) for t in combinations_with_replacement(range(inputs.shape[1]), total)]
    with pm.Model() as model:
        # A sine on [0, 1] needs raw weights in the tens, which the library's default prior finds unlikely.
        weight_variance = pm.LogNormal("weight_variance", 5, 1)
        weights = pm.Normal("weights", 0, pt.sqrt(weight_variance), shape=len(terms))
        noise_sd = pm.LogNormal("noise_sd", np.log(np.sqrt(np.mean(y**2))) - 1.5, 2)

        x = pm.Data("x", inputs)
        powers = pt.stack([x[:, list(term)].prod(axis=1) if term else pt.ones(x.shape[0]) for term in terms], axis=1)
        f = pm.Deterministic("f", powers @ weights)

        pm.Normal("y", f, noise_sd, observed=y)
    return model


def exact(inputs, y, *, weight_variance, noise_sd):
    """Given the hyperparameters, the weights are normal about ridge regression."""
    return gls(powers_up_to(DEGREE), inputs, y, noise_sd**2 * np.eye(len(y)), weight_sd=np.sqrt(weight_variance))


FAST_FORM = bestline.WeightPrior(degree=DEGREE, weight_variance=pm.LogNormal.dist(5, 1))

if __name__ == "__main__":
    raise SystemExit(walk_through(build, FAST_FORM, benchmarks.sine, "y ~ x", {"x": stats.uniform(0, 1)}, exact=exact))
