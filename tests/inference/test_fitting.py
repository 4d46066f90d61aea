import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats
from support import MODELS, curve, small_fit

import bestline
from bestline.inference.health import Health
from bestline.linalg.mixture import Mixture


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


def test_each_sampler_problem_reaches_the_warnings():
    draws = np.random.default_rng(0).normal(size=(4, 1000))
    quiet = {"diverging": draws > 9, "reached_max_treedepth": draws > 9}
    assert not Health.of({"a": draws}, quiet).troubles(0)
    troubled = Health.of({"a": draws, "b": draws + np.arange(4)[:, None]}, dict.fromkeys(quiet, draws > 1)).troubles(0)
    assert [warning.code for warning in troubled] == ["divergences", "chains-disagree"]
    assert "for b" in troubled[-1]


def test_slow_mixing_is_a_warning_only_if_it_reaches_the_answer():
    noise = np.random.default_rng(0).normal(size=(4, 1000))
    slow = signal.lfilter([0.3], [1, -0.95], noise)
    health, means = Health.of({"a": slow}, {"diverging": noise > 9}), slow.reshape(-1, 1)
    assert not health.is_mixed and not health.troubles(0)
    assert not health.judge(["f"], lambda: Mixture(means, np.full_like(means, 100)))
    (warning,) = health.judge(["f"], lambda: Mixture(means, np.full_like(means, 0.01)))
    assert warning.code == "few-draws" and "effective draws of f" in warning


def test_slow_mixing_is_not_called_healthy_and_says_why_it_is_no_warning():
    assert "is healthy" in Health(4, 1000, 0, 0, 1.004, "a", 900, "a").describe([])
    for r_hat, effective in [(1.09, 900), (1.004, 50)]:
        note = Health(4, 1000, 0, 0, r_hat, "a", effective, "a").describe([])
        assert "healthy" not in note and "mixed slowly" in note and "The draws of f meet both" in note


def test_the_advice_to_raise_draws_works():
    (warning,) = small_fit(curve(), "polynomial", draws=60).project("y ~ x").warnings
    draws = int(warning.split()[-1].strip(".").replace(",", ""))
    assert not small_fit(curve(), "polynomial", draws=draws).project("y ~ x").warnings
