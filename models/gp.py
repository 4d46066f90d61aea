"""A squared-exponential Gaussian process, on 25 simulated points of a cubic. The true slope is 3."""

from scipy import stats

import bestline
from bestline import benchmarks
from bestline.walkthrough import walk_through

if __name__ == "__main__":
    model = bestline.GaussianProcess()
    raise SystemExit(walk_through(model, benchmarks.cubic, "y ~ 0 + x", {"x": stats.norm(0, 1)}))
