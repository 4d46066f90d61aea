"""A curve that never falls, on 30 simulated rows that level off."""

import numpy as np
import pymc as pm
from scipy import special, stats
from workbench import benchmarks
from workbench.exact import quadrature
from workbench.walkthrough import walk_through

KNOTS = np.linspace(0, 1, 7)


def build(inputs, y, monotone):
    """For each column of `inputs`, `monotone` is 1 if f may only rise along it, −1 if only fall, and else 0."""
    held = np.flatnonzero(monotone)
    with pm.Model() as model:
        x = (pm.Data("x", inputs) - inputs.min(axis=0)) / np.ptp(inputs, axis=0)
        level = pm.Normal("level", y.mean(), 2 * y.std())
        slopes = pm.Normal("slopes", 0, 2 * y.std(), shape=inputs.shape[1])  # For the other inputs.

        # A smooth step at each knot. Every step is positive, so f keeps its direction.
        steps = pm.LogNormal("steps", np.log(y.std()) - 1.5, 1.5, shape=(len(held), len(KNOTS)))
        ramps = monotone[held, None] * (pm.math.sigmoid(12 * (x[:, held, None] - KNOTS)) - 0.5)
        f = pm.Deterministic("f", level + (x * (monotone == 0)) @ slopes + (ramps * steps).sum(axis=(1, 2)))

        noise_sd = pm.LogNormal("noise_sd", np.log(y.std()) - 1, 1)
        pm.Normal("y", f, noise_sd, observed=y)
    return model


def exact(inputs, y, monotone, *, noise_sd):
    held, lines = np.flatnonzero(monotone), 1 + inputs.shape[1]

    def f(x, weights):
        x = (x - inputs.min(axis=0)) / np.ptp(inputs, axis=0)
        ramps = monotone[held, None] * (special.expit(12 * (x[:, held, None] - KNOTS)) - 0.5)
        line = 2 * weights[:, :lines] @ np.c_[np.ones(len(x)), x * (monotone == 0)].T
        return y.mean() + y.std() * (line + np.exp(1.5 * weights[:, lines:] - 1.5) @ ramps.reshape(len(x), -1).T)

    return quadrature(f, lines + len(held) * len(KNOTS), lambda f: stats.norm.logpdf(y, f(inputs), noise_sd))


if __name__ == "__main__":
    raise SystemExit(walk_through(build, None, benchmarks.plateau, "y ~ x", exact=exact, monotone={"x": "increasing"}))
