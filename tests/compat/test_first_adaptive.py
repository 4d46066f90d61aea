import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import curve, small_fit

import bestline

pytestmark = pytest.mark.slow  # The first version takes a minute to compile.
FIRST = bestline.Adaptive(version=1)


def slope(data, **options):
    return small_fit(data, FIRST, **options).project("y ~ x", {"x": stats.norm()}).summary().loc["x"]


@pytest.mark.parametrize(
    ("f", "truth", "noise"),
    [
        (lambda x: x**3, 3, 1e-3),
        (lambda x: np.maximum(x, 0), 0.5, 0.01),
        (np.exp, np.exp(0.5), 0.01),
        (np.sin, np.exp(-0.5), 0),
        (lambda x: 2 * x, 2, 0),
    ],
)
def test_it_holds_known_slopes_and_is_nearer_than_least_squares(f, truth, noise):
    data = curve(30, noise, f=f)
    found, classical = slope(data), bestline.least_squares(data, "y ~ x").coefficients["x"]
    assert abs(found["mean"] - truth) < min(4 * found["sd"], abs(classical - truth) + 1e-6)


def test_an_outlier_is_discounted_and_can_be_found():
    data = curve(25, 0.05, f=lambda x: 2 * x)
    row = (data["x"] - 0.8).abs().idxmin()
    data.loc[row, "y"] += 3
    fit = small_fit(data, FIRST)
    assert fit.trace["posterior"]["noise_factor"].median(["chain", "draw"]).idxmax() == row
    assert abs(fit.predict(data.loc[[row]])["mean"].item() - 2 * data.loc[row, "x"]) < 0.1


def test_the_predicted_noise_follows_the_input():
    data = curve(70, 0, f=np.tanh)
    data["y"] += np.random.default_rng(1).normal(0, 0.1 * np.exp(0.8 * data["x"]))
    widths = small_fit(data, FIRST, draws=150).predict({"x": [-1, 1]}).eval("y_upper - y_lower")
    assert 2.5 < widths[1] / widths[0] < 10


def test_a_row_with_a_large_known_error_hardly_counts():
    data = curve(20, 0.05, f=lambda x: 2 * x).assign(se=0.05)
    wrong = pd.DataFrame({"x": np.linspace(1, 1.5, 10), "y": 9.0, "se": 100.0})
    found = slope(pd.concat([data, wrong]), standard_errors="se")
    assert abs(found["mean"] - 2) < min(4 * found["sd"], 0.1)


def test_optimising_gives_nearly_the_sampled_answer():
    sampled, optimised = slope(curve()), slope(curve(), method="optimize")
    assert abs(sampled["mean"] - optimised["mean"]) < sampled["sd"]


def test_a_size_is_its_parents_times_an_independent_share():
    fit = small_fit(curve(), FIRST, draws=20, tune=50)
    rng, x = np.random.default_rng(0), np.zeros((1, 1))
    draws = [fit.model.simulate_prior(fit._result.observations.sorted, fit._result.data, x, rng)[0] for _ in range(400)]
    parent, child = np.log([[draw[name].item() for draw in draws] for name in ("nonlinearity", "smooth_size")])
    line = stats.linregress(parent, child)
    assert abs(line.slope - 1) < 4 * line.stderr and abs(line.intercept + 1.35) < 4 * line.intercept_stderr


def test_heavy_tails_do_not_stretch_a_known_error():
    fit = small_fit(curve(60, 0.3, f=lambda x: x).assign(se=0.3), FIRST, standard_errors="se", method="optimize")
    row = fit.predict({"x": [0]}, level=0.99).iloc[0]
    assert (row["y_upper"] - row["y_lower"]) / 2 == pytest.approx(2.576 * np.hypot(0.3, row["sd"]), rel=0.08)


def test_the_first_adaptive_model_discounts_outliers_but_not_skewed_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 3000)
    typos = 2 * x + rng.normal(0, 0.1, 3000) + rng.choice([0, -30, 30], 3000, p=[0.99, 0.005, 0.005])
    for y, widest in [(typos, 0.006), (2 * x + rng.exponential(1, 3000) - 1, 0.05)]:
        found = small_fit({"x": x, "y": y}, FIRST, draws=100, tune=150).project("y ~ x").summary()
        assert np.all(np.abs(found["mean"] - [0, 2]) < 4 * found["sd"]) and found["sd"].max() < widest
