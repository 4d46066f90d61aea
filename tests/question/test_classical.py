import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import curve, shared

import bestline


def powers(degree):
    return "x" + "".join(f" + I(x**{k})" for k in range(2, degree + 1))


@pytest.mark.parametrize("degree", range(1, 10))
def test_reproduces_the_published_sine_weights(degree):
    sine = shared("sine10.json")
    result = bestline.least_squares({"x": sine["x"], "t": sine["t"]}, f"t ~ {powers(degree)}")
    assert_allclose(result.summary()["mean"], sine["weights_by_degree"][str(degree)], rtol=1e-6)


@pytest.mark.parametrize("name", ["filip", "longley", "noint1", "norris", "pontius", "wampler1", "wampler3"])
def test_reproduces_nist(name):
    certified = shared(f"nist/{name}.json")
    right = "." if name == "longley" else powers(certified["degree"])
    result = bestline.least_squares(shared(f"nist/{name}.csv"), f"y ~ {int(certified['intercept'])} + {right}")
    assert_allclose(result.summary()["mean"], np.array(certified["coefficients"], float), rtol=1e-7)
    assert_allclose(result.summary()["sd"], np.array(certified["coefficient_sds"], float), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    ("start", "exponents"), [(1990, [0, 1, 2, 3]), (1e13, [0, 1, 2]), (50, [0, 1, 3]), (5, [1, 2])]
)
def test_agrees_with_high_precision_arithmetic(start, exponents):
    x = start + np.arange(30.0)
    y = np.sin(np.arange(30) / 7)
    formula = f"y ~ {int(0 in exponents)}" + "".join(f" + I(x**{k})" for k in exponents if k)
    with mpmath.workdps(150):
        design = mpmath.matrix([[mpmath.mpf(value) ** k for k in exponents] for value in x])
        exact = mpmath.lu_solve(design.T * design, design.T * mpmath.matrix(list(y)))
    assert_allclose(
        bestline.least_squares({"x": x, "y": y}, formula).coefficients, [float(v) for v in exact], rtol=1e-9
    )


def test_intervals_match_the_textbook():
    data = curve()
    result, line = bestline.least_squares(data, "y ~ x"), stats.linregress(data["x"], data["y"])
    assert_allclose(
        result.summary().loc["x"], [line.slope, line.stderr, *stats.t.interval(0.95, 18, line.slope, line.stderr)]
    )
    design = np.c_[np.ones(20), data["x"]]
    bread = np.linalg.inv(design.T @ design)
    residuals = data["y"].to_numpy() - line.intercept - line.slope * data["x"].to_numpy()
    meat = design.T @ np.diag((residuals / (1 - np.diag(design @ bread @ design.T))) ** 2) @ design
    assert_allclose(result.summary(errors="hc3")["sd"], np.sqrt(np.diag(bread @ meat @ bread)))
    band = result.predict({"x": [0.0]}).iloc[0]
    assert band["y_upper"] == pytest.approx(line.intercept + stats.norm.ppf(0.975) * residuals.std())


def test_ridge_minimises_its_cost():
    data = curve()
    design = np.vander(data["x"], 4, increasing=True)
    expected = np.linalg.solve(design.T @ design / 20 + 0.3 * np.eye(4), design.T @ data["y"] / 20)
    assert_allclose(bestline.least_squares(data, f"y ~ {powers(3)}", ridge=0.3).coefficients, expected)


def test_an_exact_fit_admits_that_its_error_is_unknown():
    result = bestline.least_squares(pd.DataFrame({"x": [0, 1], "y": [1, 3]}), "y ~ x")
    assert_allclose(result.summary().loc["x"], [2, np.inf, -np.inf, np.inf])
    assert "cannot be estimated" in result.warnings[0]


def test_hc3_is_unknown_for_a_category_with_one_row():
    result = bestline.least_squares({"s": list("aaaab"), "y": [1, 1.2, 0.9, 1.1, 5]}, "y ~ s")
    assert np.isfinite(result.summary(errors="hc3")["sd"]).tolist() == [True, False]


def test_a_constant_predicts_every_row():
    assert_allclose(bestline.least_squares(curve(), "y ~ 1").predict(curve(3))["mean"], [curve()["y"].mean()] * 3)
