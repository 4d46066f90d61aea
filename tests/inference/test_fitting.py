import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats
from support import MODELS, curve, small_fit

import bestline
from bestline.inference.health import Health


@pytest.mark.parametrize("model", MODELS)
def test_row_order_changes_nothing(model, fitted):
    shuffled = small_fit(curve().sample(frac=1, random_state=0), model, draws=500)
    pd.testing.assert_frame_equal(
        shuffled.project("y ~ x").summary(), fitted(model).project("y ~ x").summary(), check_exact=True
    )


@pytest.mark.parametrize("model", MODELS)
def test_a_change_of_units_changes_only_the_units(model, fitted):
    x_scale, x_shift = (1, 0) if model == "weight-prior" else (1e3, 273.15)
    data = curve().assign(x=lambda d: d.x * x_scale + x_shift, y=lambda d: d.y * 1e-15)
    # Rows, since a shift changes the intercept, and with it how finely a distribution is averaged over.
    fit, target = small_fit(data, model, draws=500), np.linspace(-2.5, 2.5, 21)
    found = fit.project("y ~ x", {"x": target * x_scale + x_shift}).summary()
    expected = fitted(model).project("y ~ x", {"x": target}).summary()
    assert_allclose(found.loc["x"] * x_scale / 1e-15, expected.loc["x"], rtol=1e-6)
    found = fit.project("y ~ x", {"x": stats.norm(x_shift, x_scale)}).summary().loc["x"]
    expected = fitted(model).project("y ~ x", {"x": stats.norm()}).summary().loc["x"]
    assert_allclose(found * x_scale / 1e-15, expected, atol=0.05 * expected["sd"])


@pytest.mark.parametrize("model", ["adaptive", "gp", "polynomial"])
def test_timestamps_keep_their_digits(model):
    data = pd.DataFrame({"x": np.arange(20.0), "y": curve().sort_values("x")["y"].to_numpy()})
    near, far = (
        small_fit(data.assign(x=data["x"] + start), model).project("y ~ x").summary().loc["x"] for start in (0, 1e13)
    )
    assert_allclose(far, near, rtol=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_a_cubic_in_calendar_years(model):
    t = np.linspace(-15, 15, 31)
    data = {"x": 2005 + t, "y": 1e-3 * t**3 + np.random.default_rng(0).normal(0, 0.01, 31)}
    found = small_fit(data, model).project("y ~ x + I(x**2) + I(x**3)").summary().iloc[-1]
    assert np.isfinite(found).all() and found["sd"] > 0
    if model != "weight-prior":  # Whose prior on raw weights rules out an intercept of 8e6.
        assert abs(found["mean"] - 1e-3) < min(4 * found["sd"], 2e-5)


@pytest.mark.parametrize("model", ["adaptive", "gp", "weight-prior"])
def test_four_rows_at_two_inputs(model):
    fit = small_fit({"x": [1, 1, 2, 2], "y": [1.0, 1.1, 3.0, 3.1]}, model)
    found = fit.project("y ~ x").summary().loc["x"]
    assert found["lower"] < 2 < found["upper"]
    with pytest.raises(bestline.InputError, match="Too few rows"):
        fit.project("y ~ x + I(x**2)")


@pytest.mark.parametrize("model", ["gp", "weight-prior"])
def test_noise_free_data(model):
    found = small_fit(curve(noise=0, f=lambda x: x**3), model).project("y ~ x", {"x": stats.norm()}).summary().loc["x"]
    assert found["mean"] == pytest.approx(3, abs=1e-3) and 0 <= found["sd"] < 1e-2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "adaptiv"}, "Did you mean 'adaptive'"),
        ({"method": "vi"}, "Unknown method"),
        ({"seed": -1}, "seed"),
        ({"draws": 0}, "draws"),
        ({"chains": 2.5}, "chains"),
        ({"cores": 0}, "cores"),
        ({"inputs": ["z"]}, "Unknown column 'z'"),
        ({"inputs": []}, "no input"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(bestline.InputError, match=message):
        small_fit(curve(), **options)


def test_degenerate_tables():
    with pytest.raises(bestline.InputError, match="Too few rows"):
        small_fit(curve(1))
    with pytest.raises(bestline.InputError, match="'y' is constant"):
        small_fit(curve().assign(y=3.0))


NOISE = np.random.default_rng(0).normal(size=(4, 1000))
SLOW = signal.lfilter([0.3], [1, -0.95], NOISE)
QUIET = {"diverging": NOISE > 9, "reached_max_treedepth": NOISE > 9, "energy": NOISE}


@pytest.mark.parametrize(
    ("draws", "statistics", "code"),
    [
        (NOISE, {}, None),
        (NOISE, {"diverging": NOISE.max() == NOISE}, "divergences"),
        (NOISE + np.arange(4)[:, None], {}, "chains-disagree"),
        (NOISE + 0.2 * np.arange(4)[:, None], {}, "few-draws"),
        (SLOW, {}, "few-draws"),
        (0 * NOISE, {}, "chains-disagree"),
        (NOISE, {"reached_max_treedepth": NOISE > 1}, "slow-exploration"),
        (NOISE, {"energy": SLOW}, "slow-exploration"),
    ],
)
def test_the_sampler_is_healthy_only_by_arvizs_standards(draws, statistics, code):
    health = Health.of({"a": NOISE, "b": draws}, QUIET | statistics)
    assert [warning.code for warning in health.warnings] == ([code] if code else [])
    assert ("is healthy" in health.describe()) == (code is None)
    json.dumps(asdict(health), allow_nan=False)


def test_the_weights_are_judged_too(fitted):
    result = fitted("adaptive")._result
    weights = result.draws.values["weights"].copy()
    weights[:500, 3] += 10 * weights[:, 3].std()
    apart = replace(result, draws=replace(result.draws, values=result.draws.values | {"weights": weights}))
    assert "for weights" in next(warning for warning in apart.warnings if warning.code == "chains-disagree")


def test_the_advice_to_raise_draws_works():
    (warning,) = small_fit(curve(), "polynomial", draws=60).project("y ~ x").warnings
    draws = int(warning.split("draws=")[-1].strip("."))
    assert not small_fit(curve(), "polynomial", draws=draws).project("y ~ x").warnings
