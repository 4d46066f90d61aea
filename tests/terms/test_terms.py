"""Input warping, and the choice of features."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bestline.data.observations import observe
from bestline.linalg.covariance import Covariance
from bestline.terms import prior, selection
from bestline.terms.warping import Warping


def positions(x):
    return Warping.of(x[:, None]).position(x[:, None])[:, 0]


def test_even_values_are_not_warped_and_doubling_ones_get_the_logarithm():
    assert_allclose(positions(np.arange(1.0, 12)), np.linspace(0, 1, 11), atol=1e-5)
    assert_allclose(positions(2.0 ** np.arange(9)), np.linspace(0, 1, 9), atol=0.01)
    assert_allclose(positions(-(10.0 ** np.arange(7))), np.linspace(1, 0, 7), atol=0.03)


def test_the_warping_has_no_cliff():
    middles = [positions(np.geomspace(1, span, 9))[4] for span in np.geomspace(1.5, 1e4, 200)]
    assert np.abs(np.diff(middles)).max() < 0.01 and middles[-1] == pytest.approx(0.5, abs=0.001)


@pytest.mark.parametrize("seed", range(5))
def test_the_warping_keeps_order_ignores_units_and_draws_in_tails(seed):
    x = np.sort(np.random.default_rng(seed).standard_cauchy(80))
    assert_allclose(positions(1e6 * x), positions(x), atol=1e-9)
    beyond = np.linspace(3 * x[0], 3 * x[-1], 999)[:, None]
    assert np.all(np.diff(Warping.of(x[:, None]).position(beyond)[:, 0]) > 0)
    assert np.ptp(positions(x)[20:60]) > 0.15


def grown(data, f, rng):
    """The first features, and those after one round, for residuals from a fixed prior."""
    seen = observe(data.assign(y=f + rng.normal(size=len(data))), "y")
    finest = np.full(seen.x.shape[1], 8)
    curve = selection.first_features(Curve.of(seen, is_curved=True), seen.x, rng.normal(size=len(seen)), finest, 250)
    features, noise = curve.features(seen.x), Covariance(np.ones(len(seen)))
    return curve, selection.more_features(
        curve, seen.x, features, np.ones(features.shape[1]), seen.y, noise, finest, 250
    )


def test_noise_seldom_asks_for_more_features():
    rng = np.random.default_rng(0)
    rounds = [grown(pd.DataFrame(rng.normal(size=(200, 3)), columns=[*"abc"]), 0, rng) for _ in range(20)]
    assert sum(after is not before for before, after in rounds) <= 4


def test_a_narrow_peak_gets_detail_where_it_is():
    x = np.linspace(0, 1, 600)
    before, after = grown(pd.DataFrame({"x": x}), 8 * np.exp(-(((x - 0.4) / 0.006) ** 2) / 2), np.random.default_rng(0))
    detail = after.knots[after.knots[:, 3] > 0]
    assert 0 < len(detail) == len(after.knots) - len(before.knots) < 20
    assert np.abs(detail[:, 2] / 2 ** detail[:, 1] - 0.4).max() < 0.1


def test_three_inputs_interact_beside_large_categories():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.choice([-1.0, 1], (600, 3)), columns=[*"abc"])
    data[["site", "batch"]] = np.char.add("n", rng.integers(0, 20, (600, 2)).astype(str))
    after = grown(data, 0.4 * data.eval("a * b * c"), rng)[1]
    names = prior.sizes(after, list(data), [""] * len(after.owner))["interaction_size"]
    assert {"a × b", "a × b × c"} <= set(names) and "site × batch" not in names
