"""Whole fits' 95% intervals, on enough simulated tables to fail a model that holds only 85%.

Of 160 tables, a model that holds 95% gets under 90% once in 300 times, and one that holds 85% does so 96 times in 100.
"""

import follow_ups
import numpy as np
import pytest
from scipy import special

from bestline.basics.runner import repeat

pytestmark = pytest.mark.slow


def slope_of_a_curve(rng):
    x = rng.uniform(-2, 2, 40)
    f = np.tanh(2 * x) + 0.3 * x**2
    fit = follow_ups.fit({"x": x, "y": f + rng.standard_t(5, 40) * 0.2 * np.exp(x / 3)}, rng)
    slope = fit.project("y ~ x").summary()[1:]
    return {"slope": follow_ups.holds(slope, np.polyfit(x, f, 1)[0]), "f": follow_ups.holds(fit.predict({"x": x}), f)}


def risk_difference(rng):
    x = rng.normal(size=150)
    t = 1 * (rng.random(150) < special.expit(x))
    chances = special.expit(np.abs(x) - 1.5 + np.array([[0], [1]]))
    fit = follow_ups.fit({"x": x, "t": t, "y": rng.random(150) < chances[t, np.arange(150)]}, rng)
    return {"effect": follow_ups.holds(fit.contrast("t").summary(), np.diff(chances.mean(axis=1)))}


@pytest.mark.parametrize("case", [slope_of_a_curve, risk_difference, follow_ups.subjects])
def test_intervals_hold(case):
    held = follow_ups.means(repeat(case, 160, name=case.__name__, seed=0, workers=1, progress=False))
    assert (held["mean"] >= 0.9).all() and not held["failed"].any(), held
