"""The default model, on 25 simulated points of a cubic. The true slope is 3."""

from scipy import stats
from workbench import benchmarks
from workbench.walkthrough import walk_through

import bestline

if __name__ == "__main__":
    model = bestline.Adaptive()
    raise SystemExit(walk_through(None, model, benchmarks.cubic, "y ~ 0 + x", {"x": stats.norm(0, 1)}))
