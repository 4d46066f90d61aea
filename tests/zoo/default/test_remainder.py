"""Patterns that the first choice of features leaves out, on simulated rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import curve, small_fit

import bestline


def ridge(seed, rows=400):
    """One curve of a sum of eight inputs, which no few products can follow."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 8))
    f = np.tanh(x.sum(axis=1))
    return pd.DataFrame(x).add_prefix("x").assign(y=rng.normal(f, 0.05)), f


def held(band, f):
    return np.mean((band["lower"] < f) & (f < band["upper"]))


@pytest.mark.slow
def test_the_band_holds_where_the_features_miss_much():
    shares = []
    for table, f in map(ridge, range(4)):
        fit = small_fit(table, "adaptive", draws=150)
        shares.append([held(fit.predict(table, debias=debias), f) for debias in (None, False)])
    corrected, own = np.mean(shares, axis=0)
    assert corrected > 0.92 and own < 0.85


def test_the_remainder_costs_a_line_little_and_survives_saving(tmp_path):
    table = curve(200, 0.3, f=lambda x: 2 * x)
    fit = small_fit(table, "adaptive")
    band, own = fit.predict(table), fit.predict(table, debias=False)
    assert 1 < np.median(band["sd"] / own["sd"]) < 1.4 and (abs(band["mean"] - own["mean"]) < 1.5 * own["sd"]).all()
    fit.save(tmp_path / "fit.nc")
    assert_allclose(bestline.load(tmp_path / "fit.nc").predict(table), band, rtol=1e-9)


def test_a_model_without_a_remainder_says_so(fitted):
    with pytest.raises(bestline.InputError, match="default model"):
        fitted("gp").predict(curve(), debias=True)


def test_one_odd_cell_is_not_taken_for_noise():
    table = pd.DataFrame([(f"a{i}", f"b{j}") for i in range(7) for j in range(5)] * 8, columns=["a", "b"])
    is_odd = (table["a"] == "a2") & (table["b"] == "b4")
    table["y"] = np.random.default_rng(0).normal(-7 * is_odd)
    cell = small_fit(table, "adaptive").predict(table[is_odd], debias=False).iloc[0]
    # Eight rows alone give an sd of 0.35. As noise, the cell would be near 0 or have an sd of 2.
    assert cell["lower"] < table["y"][is_odd].mean() < cell["upper"] and cell["sd"] < 0.7


@pytest.mark.slow
def test_each_arm_may_have_its_own_faint_slope_along_every_input():
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=(400, 16)), rng.integers(2, size=400)
    table = pd.DataFrame(x).add_prefix("x").assign(arm=arm, y=rng.normal(0.25 * arm * x.sum(axis=1)))
    names = small_fit(table, "adaptive", method="optimize")._result.data.design.curve.interaction.names
    assert {f"x{k} × arm" for k in range(16)} <= set(names)


def test_a_monotone_contrast_is_that_of_the_predictions():
    x = np.repeat([1.0, 2, 4, 8, 16], 5)
    y = np.random.default_rng(0).normal(np.minimum(x, 4) - 0.6 * (x == 16), 0.5)
    fit = small_fit({"x": x, "y": y}, "adaptive", monotone={"x": "increasing"})
    step = fit.contrast("x", [8, 16]).summary().iloc[0]
    assert step["lower"] > -1e-9 and step["mean"] == pytest.approx(np.diff(fit.predict({"x": [8, 16]})["mean"])[0])


@pytest.mark.slow
def test_sixty_inputs_and_sixty_categories():
    rng = np.random.default_rng(0)
    table, county = pd.DataFrame(rng.normal(size=(900, 60))).add_prefix("z"), rng.integers(60, size=900)
    level = rng.normal(size=60)[county]
    table = table.assign(brand=[f"b{k}" for k in county], x=rng.normal(level))
    step = small_fit(table.assign(y=rng.normal(table["x"] + level)), "adaptive").contrast("x", [0, 1]).summary().iloc[0]
    assert abs(step["mean"] - 1) < 3 * step["sd"] < 0.2
