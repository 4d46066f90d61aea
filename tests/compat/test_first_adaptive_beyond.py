from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import curve, small_fit, surface

import bestline
from bestline.compat.adaptive.first_kernel import curves_at, trend_at, within

pytestmark = pytest.mark.slow  # The first version takes a minute to compile.
FIRST = bestline.Adaptive(version=1)


def slope(data, **options):
    return small_fit(data, FIRST, **options).project("y ~ x", {"x": stats.norm()}).summary().loc["x"]


def kernel_of(fit):
    hyper = fit.model.scaled(fit._result.data, fit._result.draws.values)
    return hyper, lambda x: fit.model.process(x, hyper, fit._result.data).points


def products(features):
    return features.swapaxes(1, 2) @ features


def test_inside_the_ranges_it_is_the_sampled_kernel_whatever_else_is_asked():
    fit = small_fit(surface(), FIRST, draws=20, tune=60)
    (hyper, kernel), x = kernel_of(fit), fit._result.data.table.x
    sampled, found = within(np, curves_at(x), hyper, trend_at(np, x, hyper)).points, kernel(np.c_[x, [9, -9]])
    np.testing.assert_allclose(found.coordinates[..., :-1], sampled.coordinates)
    np.testing.assert_allclose(found.envelope[..., :-1], sampled.envelope)
    np.testing.assert_allclose(products(found.features[..., :-1]), products(sampled.features))


def test_an_input_is_treated_alike_at_both_ends_and_in_any_position():
    fit = small_fit(surface(), FIRST, draws=20, tune=60)
    (hyper, kernel), x = kernel_of(fit), np.random.default_rng(0).normal(0, 4, (2, 9))
    turned = hyper | {"length_scale": hyper["length_scale"][:, ::-1]}
    turned |= {name: -hyper[name][:, ::-1] for name in ("growth_tilt", "noise_tilt")}
    data = fit._result.data
    ranges = replace(data, x_low=-data.x_high[::-1], x_high=-data.x_low[::-1])
    mirrored = fit.model.process(-x[::-1], turned, ranges).points
    np.testing.assert_allclose(mirrored.envelope, kernel(x).envelope)
    np.testing.assert_allclose(products(mirrored.features), products(kernel(x).features))


def test_f_is_smooth_across_the_edge_and_less_certain_beyond():
    data = curve(25, 0.02, f=np.exp)
    edge = data["x"].max()
    f = small_fit(data, FIRST, draws=100).predict({"x": edge + np.array([-1e-3, 0, 1e-3, 0.5, 1])})
    inside, outside = np.diff(f["mean"][:3])
    assert outside == pytest.approx(inside, rel=0.01)
    assert f["sd"][1] < f["sd"][3] / 3 < f["sd"][4] / 3


def test_far_beyond_noisy_data_f_runs_straight():
    data = curve(40, 0.3, f=lambda x: np.exp(x / 1.5))
    f = small_fit(data, FIRST, method="optimize").predict({"x": [500, 501, 2000, 2001]})["mean"]
    overall = bestline.least_squares(data, "y ~ x").coefficients["x"]
    assert f[1] - f[0] == pytest.approx(f[3] - f[2], rel=1e-3) and overall / 2 < f[1] - f[0] < 3 * overall


def test_a_lone_high_last_row_is_not_taken_for_explosive_growth():
    target, ratios = np.linspace(0.3, 3, 50), []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x = np.r_[0.3 + 0.4 * rng.random(29) ** 2, 1.1]
        data = pd.DataFrame({"x": x, "y": x**1.7 * np.r_[rng.lognormal(0, 0.2, 29), 2.2]})
        found = small_fit(data, FIRST, draws=150).project("y ~ x", {"x": target}).summary()["mean"]["x"]
        ratios.append(found / np.polyfit(target, target**1.7, 1)[0])
    assert min(ratios) > 0.5 and max(ratios) < 2


def test_only_a_curved_f_may_turn_beyond_exact_data():
    straight, curved = (slope(curve(25, 1e-4, f=f), draws=150) for f in (lambda x: 3 * x, lambda x: x**3))
    assert straight["upper"] - straight["lower"] < 0.003 and curved["upper"] - curved["lower"] > 0.03


def test_intervals_hold_when_both_ends_steepen():
    found = [slope(curve(25, 1e-3, seed, np.sinh), chains=1, draws=100, tune=150) for seed in range(30)]
    assert np.mean([row["lower"] < np.exp(0.5) < row["upper"] for row in found]) >= 0.8
