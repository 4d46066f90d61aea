import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import curve, sites, small_fit

import bestline
from bestline.posterior.basis import summary
from bestline.zoo.default import pilot

NORMAL = {"x": stats.norm()}


def fitted_to(data, **options):
    return small_fit(data, "adaptive", **options)


def assert_holds(found, truth, widest):
    assert abs(found["mean"] - truth) < 4 * found["sd"] < 4 * widest, found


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
    line = fitted_to(curve(30, noise, f=f)).project("y ~ x", NORMAL)
    found, classical = line.summary().loc["x"], line.least_squares.coefficients["x"]
    assert abs(found["mean"] - truth) < min(
        4 * found["sd"], abs(classical - truth) + 1e-5
    )  # Ten times the least noise.


@pytest.mark.parametrize("rows", [95, 3000])
def test_f_is_the_mean_under_skewed_noise(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    fit = fitted_to({"x": x, "y": 2 * x + rng.lognormal(0, 1, rows) - np.exp(0.5)}, draws=100)
    own, corrected = (fit.predict({"x": [0]}, debias=debias).iloc[0] for debias in (False, None))
    for found in (fit.project("y ~ x", NORMAL).summary().loc["Intercept"], own):
        assert_holds(found, 0, 4 / np.sqrt(rows))
    assert_holds(corrected, 0, 2 * own["sd"])


def test_a_rare_yes_keeps_its_rate():
    rng = np.random.default_rng(0)
    x = rng.normal(size=95)
    y = 1.0 * (rng.random(95) < special.expit(x - 2))
    found = fitted_to({"x": x, "y": y}).project("y ~ 1").summary().iloc[0]
    assert found["mean"] == pytest.approx(y.mean(), abs=0.005) and 0.025 < found["sd"] < 0.05


@pytest.mark.parametrize("repeats", [3, 30])
def test_decades_need_no_help_and_get_a_log_axis(repeats):
    x = np.repeat(np.logspace(1, 7, 7), repeats)
    fit = fitted_to({"x": x, "y": 38 - 3.32 * np.log10(x) + np.random.default_rng(0).normal(0, 0.15, x.size)})
    line = fit.project("y ~ log10(x)", {"x": stats.loguniform(10, 1e7)})
    assert_holds(line.summary().iloc[1], -3.32, 0.1)
    assert_holds(fit.predict({"x": [31.6]}).iloc[0], 38 - 3.32 * 1.5, 0.2)
    assert fit.plot().axes[0].get_xscale() == line.plot().axes[0].get_xscale() == "log"


def test_the_predicted_noise_follows_the_input():
    data = curve(70, 0, f=np.tanh)
    data["y"] += np.random.default_rng(1).normal(0, 0.1 * np.exp(0.8 * data["x"]))
    widths = fitted_to(data, draws=150).predict({"x": [-1, 1]}).eval("y_upper - y_lower")
    assert 2.5 < widths[1] / widths[0] < 10


@pytest.mark.parametrize("copies", [1, 8])
def test_rows_with_a_large_known_error_hardly_count(copies):
    data = curve(20 * copies, 0.05, f=lambda x: 2 * x).assign(se=0.05)
    wrong = pd.DataFrame({"x": np.linspace(1, 1.5, 10), "y": 9.0, "se": 100.0})
    found = fitted_to(pd.concat([data, wrong]), standard_errors="se").project("y ~ x", NORMAL).summary().loc["x"]
    assert_holds(found, 2, 0.1)


@pytest.mark.parametrize("model", ["adaptive", "gp", "polynomial", "weight-prior"])
def test_categories_work_in_every_model(model):
    found = small_fit(sites(), model, draws=150).project("y ~ x * C(site)").summary()
    assert np.all(np.abs(found["mean"] - [1, 2, 3, 0, 0, 1]) < np.minimum(4 * found["sd"], 0.2))


def test_optimising_gives_nearly_the_sampled_answer_and_keeps_the_doubt_beyond_the_data():
    data = curve(25, 0.01, f=np.exp)
    sampled, optimised = (
        fitted_to(data, method=m).project("y ~ x", NORMAL).summary().loc["x"] for m in ("nuts", "optimize")
    )
    assert abs(sampled["mean"] - optimised["mean"]) < sampled["sd"] < 1.5 * optimised["sd"]


def test_the_turns_add_little_monte_carlo_error_to_a_precise_cubic():
    x = np.random.default_rng(0).normal(size=25)
    fits = (
        small_fit({"x": x, "y": np.random.default_rng(1).normal(x**3, 0.001)}, "adaptive", seed=k) for k in range(4)
    )
    slopes = [fit.project("y ~ 0 + x", {"x": stats.norm()}).summary()["mean"].item() for fit in fits]
    assert np.ptp(slopes) < 0.02 and abs(np.mean(slopes) - 3) < 0.1


def test_beyond_precise_data_a_curve_may_turn_and_a_line_may_not():
    straight, curved = (fitted_to(curve(25, 1e-4, f=f), draws=150) for f in (lambda x: 3 * x, lambda x: x**3))
    assert straight.predict({"x": [3]})["sd"].item() < 0.15 and curved.predict({"x": [3]})["sd"].item() > 3


def test_far_beyond_noisy_data_f_runs_nearly_straight():
    data = curve(40, 0.3, f=lambda x: np.exp(x / 1.5))
    f = fitted_to(data, method="optimize").predict({"x": [500, 501, 2000, 2001]})["mean"]
    overall = bestline.least_squares(data, "y ~ x").coefficients["x"]
    assert f[1] - f[0] == pytest.approx(f[3] - f[2], rel=0.02) and 0 < f[1] - f[0] < 3 * overall


def test_the_basis_grows_with_the_detail_that_the_rows_show():
    def peaks(x):  # They do not repeat, or they would be a season.
        return np.exp(-(((x[:, None] - [-1.7, -0.8, -0.35, 0.3, 1.4]) / 0.15) ** 2)) @ [1, -1, 1, 1, -1]

    tables = curve(900, 1, f=np.sin), curve(900, 0.01, f=peaks)
    plain, detailed = (fitted_to(data, method="optimize") for data in tables)
    assert len(plain.trace["posterior"]["feature"]) < 60 < len(detailed.trace["posterior"]["feature"])
    x = np.linspace(-2, 2, 200)
    assert_allclose(detailed.predict({"x": x})["mean"], peaks(x), atol=0.03)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_summary_of_many_rows_gives_the_exact_posterior(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = rng.normal(np.sin(2 * x), 0.3 * np.exp(x / 3)) if family == "gaussian" else 1 * (rng.logistic(size=2000) < x)
    models = bestline.Adaptive(), bestline.Adaptive(exact_rows=2000)
    fits = [small_fit({"x": x, "y": y}, model, family=family) for model in models]
    assert ["summary" in " ".join(fit.notes) for fit in fits] == [True, False]
    found, exact = (fit.predict({"x": [-3, -1, 0, 2]}) for fit in fits)
    # Two runs, each with over 200 effective draws.
    assert_allclose((found["mean"] - exact["mean"]) / exact["sd"], 0, atol=4 * np.sqrt(2 / 200))
    assert_allclose(found["sd"], exact["sd"], rtol=4 * np.sqrt(1 / 200))


def test_separate_inputs_each_get_a_smooth_of_their_own():
    x = np.random.default_rng(0).random((700, 4))
    f = 2 * np.sin(np.pi * x[:, 0]) + np.exp(2 * x[:, 1]) + 8 * np.exp(-(((x[:, 2] - 0.25) / 0.1) ** 2))
    data = pd.DataFrame(x, columns=[*"abcd"]).assign(y=np.random.default_rng(1).normal(f, 2))
    found = fitted_to(data[:400], draws=150, tune=200).predict(data[400:])
    assert np.mean((found["mean"] - f[400:]) ** 2) < 0.45
    assert np.mean((found["lower"] < f[400:]) & (f[400:] < found["upper"])) > 0.88


def test_the_band_for_new_rows_follows_noise_that_peaks_in_the_middle():
    x = np.linspace(0, 1, 300)
    sd = 0.05 + np.exp(-(((x - 0.5) / 0.2) ** 2))
    band = fitted_to({"x": x, "y": np.random.default_rng(0).normal(x, sd)}, draws=150).predict({"x": x[[30, 150, 270]]})
    assert_allclose(np.log((band["y_upper"] - band["y_lower"]) / (3.92 * sd[[30, 150, 270]])), 0, atol=0.4)


def test_the_band_for_new_rows_follows_skew_and_keeps_to_the_range():
    x = np.linspace(0, 1, 400)
    y = (1 + x) * np.random.default_rng(0).exponential(size=400)
    found = fitted_to({"x": x, "y": y}, draws=150).predict({"x": [0.5]}).iloc[0]
    assert 0 <= found["y_lower"] < 0.3 and found["y_upper"] == pytest.approx(1.5 * stats.expon.ppf(0.975), rel=0.2)
    assert_holds(found, 1.5, 0.2)


@pytest.mark.slow
@pytest.mark.parametrize(("f", "truth"), [(np.sinh, np.exp(0.5)), (lambda x: x**5, 15), (lambda x: x**4 + x, 1)])
def test_intervals_hold_when_precise_data_steepen(f, truth):
    fits = (fitted_to(curve(25, 0.01, seed, f), chains=1, draws=100, tune=150) for seed in range(30))
    found = [fit.project("y ~ x", NORMAL).summary().loc["x"] for fit in fits]
    assert np.mean([row["lower"] < truth < row["upper"] for row in found]) >= 0.8


def test_the_curve_runs_on_as_far_as_the_noise_allows():
    x = np.arange(1.0, 13)
    exact, line = (fitted_to({"x": x, "y": y}).predict({"x": [24]}).iloc[0] for y in (x**2, 2 * x + 1))
    assert exact["lower"] < 576 < exact["upper"] and exact["mean"] == pytest.approx(576, rel=0.05)
    assert_holds(line, 49, 0.05)


def test_a_log_law_stays_within_the_band_below_the_data():
    x = np.repeat(np.logspace(1, 7, 7), 3)
    fit = fitted_to({"x": x, "y": 38 - 3.32 * np.log10(x) + np.random.default_rng(0).normal(0, 0.15, 21)})
    below = fit.predict({"x": [1]}).iloc[0]
    assert below["lower"] < 38 < below["upper"]


def test_tied_responses_do_not_widen_the_band_for_the_others():
    x = np.arange(60.0)
    y = np.where(x > 30, np.random.default_rng(0).normal(x - 30, 0.1), 0)
    assert fitted_to({"x": x, "y": y}).predict({"x": [50]}).eval("y_upper - y_lower").item() < 1.2


def test_a_summary_that_does_not_settle_is_not_used(monkeypatch):
    def notes():
        return " ".join(fitted_to(curve(3000), method="optimize", draws=20).notes)

    assert "second-order summary" in notes()
    monkeypatch.setattr(pilot, "expanded_in", lambda rows, point: summary.expanded_in(rows, point) + 1)
    assert "second-order summary" not in notes()
