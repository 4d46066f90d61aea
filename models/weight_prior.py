"""A polynomial with a Gaussian prior on its weights, on ten simulated points of a sine."""

import pymc as pm
from scipy import stats

import bestline
from bestline import benchmarks
from bestline.walkthrough import walk_through

if __name__ == "__main__":
    # A sine on [0, 1] needs raw weights in the tens, which the default prior finds unlikely.
    model = bestline.WeightPrior(degree=9, weight_variance=pm.LogNormal.dist(5, 1))
    raise SystemExit(walk_through(model, benchmarks.sine, "y ~ x", {"x": stats.uniform(0, 1)}))
