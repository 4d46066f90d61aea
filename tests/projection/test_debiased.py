"""Debiased answers, and the warning that the residuals contradict an answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import MODELS, ROOT, curve, small_fit

import bestline


def by_code(answer):
    return {warning.code: warning for warning in answer.warnings}


def test_debiasing_is_the_one_step_posterior_draw_by_draw(fitted):
    fit, target = fitted("adaptive"), np.linspace(-1, 2.5, 15)
    line, seen, rng = fit.project("y ~ x", {"x": target}), fit._result.observations.sorted, np.random.default_rng(0)
    debiasing = line._answer.debiasing
    assert_allclose(debiasing.weights @ np.c_[np.ones(20), seen.x], np.eye(2), atol=1e-9)
    f = fit._result.posterior.draw(np.vstack([target[:, None], seen.x]), np.arange(1000), rng)
    residuals = seen.y - f[:, 15:]
    draws = np.polyfit(target, f[:, :15].T, 1)[::-1].T + residuals @ debiasing.weights.T
    found, of_f = line.summary(), line._answer.functional.of_f(fit._result.posterior, np.arange(1000))
    assert_allclose((found["mean"] - draws.mean(axis=0)) / draws.std(axis=0), 0, atol=4 / np.sqrt(1000))
    squares = (draws - draws.mean(axis=0)) ** 2
    assert np.all(np.abs(of_f.sd**2 - squares.mean(axis=0)) < 4 * squares.std(axis=0) / np.sqrt(1000))
    # What is added to that is Student t.
    added = np.diag(debiasing.covariance) * stats.t(debiasing.df).var()
    assert_allclose(found["sd"] ** 2 - of_f.sd**2, added, rtol=0.1)


def test_over_many_observed_rows_the_answer_is_robust_least_squares():
    data = curve(3000, 0, f=lambda x: 2 * x)
    data["y"] += np.random.default_rng(1).standard_t(5, 3000)
    line = small_fit(data, "adaptive", draws=100).project("y ~ x")
    found, expected = line.summary(), line.least_squares.summary(errors="hc3")
    assert_allclose((found - expected).div(expected["sd"], axis=0), 0, atol=0.15)


def test_debias_turns_the_step_on_and_off_for_any_model(fitted):
    for model, default in (("adaptive", True), ("polynomial", False)):
        lines = {debias: fitted(model).project("y ~ x", debias=debias) for debias in (None, True, False)}
        pd.testing.assert_frame_equal(lines[None].summary(), lines[default].summary())
        assert "debiased" in " ".join(lines[True].notes) and "debiased" not in " ".join(lines[False].notes)
    own = fitted("adaptive").project("y ~ x", debias=False).summary()["mean"]
    x, f = curve()["x"], fitted("adaptive").predict(curve(), debias=False)["mean"]
    assert_allclose(own, np.polyfit(x, f, 1)[::-1], atol=1e-9)


@pytest.mark.parametrize("response", ["y", "yes"])
def test_one_contrast_gets_one_answer(response):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.integers(0, 2, 200), "z": rng.normal(size=200)}).assign(y=rng.normal(size=200))
    data = data.eval("y = y + x * (1 + z) + z").eval("yes = 1 * (y > 0.5)")
    fit, both = (
        small_fit(data, "adaptive", response=response, inputs=["x", "z"]),
        pd.concat([data.assign(x=x) for x in (0, 1)]),
    )
    line = fit.project(f"{response} ~ x", both[["x", "z"]])
    slope, difference = line.summary().loc["x"], line.average_derivative().loc["x"]
    assert_allclose(difference, slope, atol=0.05 * slope["sd"])


def test_a_few_quiet_rows_do_not_make_a_coefficient_look_exact():
    rng, is_rare = np.random.default_rng(0), np.arange(80) < 3
    data = {"x": rng.normal(size=80), "kind": np.where(is_rare, "rare", "common"), "y": rng.normal(size=80)}
    data["y"][is_rare] = [-0.25, 0, 0.25]  # One such sample in 16 lies as close together.
    debiasing = small_fit(data, "adaptive", draws=100).project("y ~ kind")._answer.debiasing
    # The model does find those rows somewhat quieter. Their residuals alone would give less than this bound.
    assert np.sqrt(debiasing.covariance[1, 1]) > 0.5 * np.std(data["y"]) / np.sqrt(3)


def intercept_over_four_decades(**options):
    """With noise in proportion. Also the sd of the best estimator, which knows the noise."""
    x = np.repeat(np.logspace(-1, 3, 9), 2)
    y = (mean := 0.5 + 10 * x) * (1 + np.random.default_rng(0).normal(0, 0.03, 18))
    line = small_fit({"x": x, "y": y}, "adaptive", **options).project("y ~ x", {"x": x}, weights=x**-2)
    scaled = np.c_[np.ones(18), x] / (0.03 * mean[:, None])
    return line.summary().loc["Intercept"], np.sqrt(np.linalg.inv(scaled.T @ scaled)[0, 0])


def test_noise_in_proportion_over_four_decades_leaves_the_intercept_precise():
    found, best_sd = intercept_over_four_decades()
    assert found["lower"] < 0.5 < found["upper"] and 0.7 * best_sd < found["sd"] < 3 * best_sd


@pytest.mark.slow
def test_that_precision_depends_little_on_the_seed():
    sds = [intercept_over_four_decades(seed=seed, draws=1000)[0]["sd"] for seed in range(12)]
    assert max(sds) < 1.5 * min(sds)


def test_heavy_tails_leave_fewer_degrees_of_freedom():
    def freedom(noise):
        data = curve(100, 0, f=lambda x: 2 * x).assign(y=lambda d: d["y"] + noise)
        return small_fit(data, "adaptive", draws=100).project("y ~ x")._answer.debiasing.df[1]

    rng = np.random.default_rng(0)
    assert freedom(rng.lognormal(0, 1.2, 100)) < 15 and freedom(rng.normal(size=100)) > 40


def seasons(period, rows):
    x = np.arange(rows)
    y = 0.01 * x + 2 * np.sin(2 * np.pi * x / period) + np.random.default_rng(0).normal(0, 0.3, rows)
    return {"x": x, "y": y}, f"y ~ x + sin({2 * np.pi / period} * x) + cos({2 * np.pi / period} * x)"


@pytest.mark.parametrize(("period", "rows"), [(12, 360), (4, 80)])
def test_a_term_that_f_cannot_follow_still_gets_its_coefficient(period, rows):
    data, formula = seasons(period, rows)
    line = small_fit(data, "adaptive", draws=100).project(formula)
    found, classical = line.summary(), line.least_squares.summary(errors="hc3")
    assert_allclose((found["mean"] - classical["mean"]) / classical["sd"], 0, atol=0.5)
    assert np.all((found["sd"] / classical["sd"] > 0.7) & (found["sd"] / classical["sd"] < 3))


def test_a_season_that_f_misses_is_named():
    data, formula = seasons(4, 80)
    assert "season" in by_code(small_fit(data, "straight", draws=100).project(formula))["residuals-contradict"]
    warning = by_code(small_fit(data, "polynomial").project(formula))["residuals-contradict"]
    assert "season" in warning and "sin(" in warning


def test_an_input_over_decades_is_named_as_the_cause():
    x = np.repeat(np.logspace(1, 7, 7), 3)
    data = {"x": x, "y": -3.32 * np.log10(x) + np.random.default_rng(0).normal(0, 0.15, 21)}
    line = small_fit(data, bestline.Polynomial(1), draws=100, tune=200).project("y ~ log10(x)")
    assert "decades" in by_code(line)["residuals-contradict"]


@pytest.mark.parametrize("model", MODELS)
def test_a_model_that_suits_the_data_is_not_contradicted(model):
    for seed in range(15):
        fit = small_fit(curve(30, 0.3, seed, lambda x: x + x**2 / 2), model, method="optimize", draws=50)
        assert not {"residuals-contradict"} & set(by_code(fit.project("y ~ x", {"x": stats.norm(0, 0.6)})))


def test_an_old_saved_fit_has_the_guard_too():
    fit = bestline.load(ROOT / "tests" / "fixtures" / "version1-missed-season.nc")
    assert "season" in by_code(fit.project(seasons(4, 80)[1]))["residuals-contradict"]


@pytest.mark.parametrize("model", ["adaptive", "polynomial"])
def test_copies_and_a_far_out_row_are_named(model):
    def warnings(data):
        return by_code(small_fit(data, model, method="optimize", draws=50))

    assert "80 of 101 rows" in warnings(pd.concat([*[curve()] * 5, curve(1)], ignore_index=True))["copied-rows"]
    for column in "xy":
        data = curve()
        data.loc[7, column] = 1000
        assert f"Row 7 lies far out: its {column} is 1000" in warnings(data)["far-out-row"]
    rounded, dilutions = curve(200, 1).round(), curve(9).assign(x=100.0 ** np.arange(9))
    assert not {"copied-rows", "far-out-row"} & {
        *warnings(rounded),
        *(warnings(dilutions) if model == "adaptive" else ()),
    }
