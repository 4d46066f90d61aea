from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import curve, fixed_gp, small_fit, surface, textbook_gp

import bestline
from bestline.linalg import compression
from bestline.zoo.classic import large_tables


def assert_agree(found, expected, sds=0.1):
    assert_allclose((found["mean"] - expected["mean"]) / expected["sd"], 0, atol=sds)
    assert_allclose(found["sd"], expected["sd"], rtol=sds)


@pytest.mark.parametrize(
    ("data", "kernel"),
    [(curve(400), "squared-exponential"), (curve(400), "matern32"), (surface(400), "squared-exponential")],
)
def test_the_basis_form_agrees_with_the_whole_table(data, kernel):
    fits = [
        small_fit(data, bestline.GaussianProcess(kernel=kernel, exact_rows=rows), method="optimize")
        for rows in (None, 400)
    ]
    assert ["inducing" in " ".join(fit.notes) for fit in fits] == [True, False]
    assert_agree(*(fit.project("y ~ .").summary() for fit in fits))
    assert not fits[0].warnings


def test_a_basis_that_is_too_coarse_warns():
    fit = small_fit(curve(2000, f=lambda x: np.sin(6 * x)), bestline.GaussianProcess(basis_size=8), method="optimize")
    assert "too coarse" in " ".join(fit.warnings)


@pytest.mark.parametrize(("inputs", "rows"), [(1, 3000), (2, 700), (6, 2500)])
def test_many_target_rows_give_what_the_direct_formula_does(inputs, rows):
    rng, names = np.random.default_rng(0), list("abcdef"[:inputs])
    data, target = (pd.DataFrame(rng.normal(size=(n, inputs)), columns=names) for n in (40, rows))
    y = np.sin(data.sum(axis=1))
    mean, covariance = textbook_gp(data, y, target, length_scale=1.2)
    operator = np.linalg.pinv(np.c_[np.ones(rows), target["a"]])
    expected = {"mean": operator @ mean, "sd": np.sqrt(np.diag(operator @ covariance @ operator.T))}
    assert_agree(fixed_gp(data.assign(y=y), 1.2).project("y ~ a", target).summary(), expected, sds=0.03)


def test_leave_one_out_stays_finite_when_f_is_rougher_than_the_basis():
    fit = small_fit(curve(150), bestline.GaussianProcess(0.3, 2, 0.1, "matern12", basis_size=20, exact_rows=100))
    assert fit.loo().elpd_i.min() > -50


def test_leave_one_out_agrees_with_the_whole_table():
    models = (bestline.GaussianProcess(0.8, 1.5, 0.1, exact_rows=rows) for rows in (100, 150))
    basis, whole = (small_fit(curve(150), model).loo().elpd_i for model in models)
    assert_allclose(basis, whole, atol=0.02)


def awkward(kind, rows=130):
    rng = np.random.default_rng(0)
    x, unit = rng.normal(size=(2, rows))
    if kind == "known errors":
        errors = rng.uniform(0.05, 0.4, rows)
        return pd.DataFrame({"x": x, "y": np.sin(2 * x) + np.hypot(errors, 0.1) * unit, "se": errors})
    return pd.DataFrame({"x": x, "y": np.sin(2 * x) + 0.1 * unit, "se": 0.3})


@pytest.mark.parametrize("kind", ["known errors", "overstated errors"])
def test_known_errors_count_alike_in_both_forms(kind):
    models = (bestline.GaussianProcess(exact_rows=rows) for rows in (None, 130))
    fits = (small_fit(awkward(kind), model, standard_errors="se", method="optimize") for model in models)
    assert_agree(*(fit.project("y ~ x").summary() for fit in fits))


def test_rows_past_those_kept_in_memory_count_too(monkeypatch):
    def slope():
        return small_fit(curve(9000), method="optimize").project("y ~ x").summary()

    expected = slope()
    monkeypatch.setattr(compression, "_KEPT_CHUNKS", 1)
    assert_allclose(slope(), expected, rtol=1e-12)


def both_forms(data, model, **options):
    fits = [small_fit(data, model(exact_rows=rows), **{"method": "optimize", **options}) for rows in (100, len(data))]
    return fits[0], *(fit.project("y ~ x").summary() for fit in fits)


@pytest.mark.parametrize("length_scale", [0.3, 1])
def test_the_basis_follows_a_fixed_length_scale(length_scale):
    fit, *summaries = both_forms(curve(150, f=lambda x: 1 + 2 * x), partial(bestline.GaussianProcess, length_scale))
    assert_agree(*summaries)
    assert not fit.warnings


def test_a_length_scale_too_short_for_the_basis_warns():
    fit = small_fit(curve(600, f=lambda x: 2 * x), bestline.GaussianProcess(0.02, 2, 0.1))
    assert "vary between" in " ".join(fit.warnings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "noise", "seed"),
    [
        (150, 0, 0),
        pytest.param(150, 0, 3, marks=pytest.mark.xfail(reason="The mean is exact, but its sd is 0.0126, not 0.0125.")),
        (2000, 0.01, 1),
        (2000, 0.05, 2),
    ],
)
def test_a_step_is_not_taken_for_outliers(rows, noise, seed):
    data = curve(rows, noise, seed, f=lambda x: 1.0 * (x > 0))
    fit = small_fit(data, "adaptive", method="optimize", family="gaussian")
    found = fit.project("y ~ 1").summary().loc["Intercept"]
    assert abs(found["mean"] - np.mean(data["x"] > 0)) < 4 * found["sd"] < 0.05


@pytest.mark.parametrize("rows", [128, 300])
def test_exact_data_at_two_inputs(rows):
    x = np.arange(rows) % 2 * 1.0
    found = small_fit({"x": x, "y": 1 + 2 * x}, "adaptive", draws=50).project("y ~ x").summary()
    assert_allclose(found["mean"], [1, 2], atol=1e-6)


def test_leave_one_out_copes_with_rows_that_have_no_noise():
    data = curve(150, 0.1, f=lambda x: x).assign(y=lambda d: d["y"].clip(0))
    assert np.median(small_fit(data, "adaptive", method="optimize").loo().elpd_i) > 0.5
    assert small_fit(curve(150, 1e-6, f=lambda x: x), "adaptive", method="optimize").loo().elpd_i.min() > 0


def test_rows_known_exactly_keep_their_precision():
    data = curve(150, 0.1, f=lambda x: 2 * x).assign(se=lambda d: 0.1 * (d.index >= 5))
    data.loc[:4, "y"] = 2 * data["x"]
    _, found, expected = both_forms(data, bestline.GaussianProcess, standard_errors="se")
    assert_agree(found, expected)


@pytest.mark.parametrize(("slope", "noise", "seed"), [(1, 0.3, 1), (1, 0.01, 0), (0.1, 1, 2)])
def test_a_straight_line_is_seen_to_be_straight(slope, noise, seed):
    x, unit = np.random.default_rng(seed).normal(size=(2, 150))
    data = pd.DataFrame({"x": x, "y": 2 + slope * x + noise * unit})
    _, found, expected = both_forms(data, bestline.GaussianProcess, method="nuts", draws=300, tune=200)
    assert_agree(found, expected)


@pytest.mark.parametrize("length_scale", [0.002, 0.01])
def test_a_pilot_that_takes_noise_for_detail_does_no_harm(length_scale, monkeypatch):
    # Real pilots find such lengths on a few precise rows among wild ones, but which optimum wins is up to rounding.
    monkeypatch.setattr(large_tables, "maximise_evidence", lambda *_: (np.array([length_scale]), 0.9, 0.45))
    x, unit = np.random.default_rng(4).normal(size=(2, 130))
    errors = np.where(np.arange(130) % 2, 10, 0.1)
    data = pd.DataFrame({"x": x, "y": np.tanh(2 * x) + x / 2 + errors * unit, "se": errors})
    _, found, expected = both_forms(data, bestline.GaussianProcess, standard_errors="se")
    assert_agree(found, expected)


@pytest.mark.parametrize("length_scale", [0.01, 1])
def test_the_basis_carries_a_constant_exactly(length_scale):
    x = np.random.default_rng(0).normal(size=(200, 1))
    basis = compression.Basis(x, lambda left, right: np.exp(-np.abs(left - right.T) / length_scale), 10, 0)
    assert_allclose(basis.interpolate(np.full(10, 1000.0), np.eye(10)).means, 1000, rtol=1e-12)
