"""A polynomial with a Gaussian prior on its weights, on ten simulated points of a sine."""

from scipy import stats

import bestline
from bestline import benchmarks
from bestline.walkthrough import walk_through

if __name__ == "__main__":
    model = bestline.WeightPrior(degree=9)
    raise SystemExit(walk_through(model, benchmarks.sine, "y ~ x", {"x": stats.uniform(0, 1)}))
