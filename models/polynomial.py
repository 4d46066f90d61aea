"""A cubic with a flat prior, on ten simulated points of a sine. Its exact posterior is Student t."""

from scipy import stats

import bestline
from bestline import benchmarks
from bestline.walkthrough import walk_through

if __name__ == "__main__":
    model = bestline.Polynomial(degree=3)
    raise SystemExit(walk_through(model, benchmarks.sine, "y ~ x", {"x": stats.uniform(0, 1)}))
