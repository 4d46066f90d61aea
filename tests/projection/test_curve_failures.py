"""Curves whose solver could fail, or whose coefficients the data leave open: never a narrow wrong interval."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.interpolate import CubicSpline
from support import SAMPLER_CODES, fixed_gp, shared, small_fit

import bestline
from bestline.formulas.expressions import Expression
from bestline.projection import curves
from bestline.projection.inversion import _solve
from bestline.question import starts
from bestline.question.curve import Curve
from bestline.report import text

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
U = np.linspace(0, 1, 25)
DRUGS = 'y ~ top / (1 + x / (a * (drug == "a") + b * (drug != "a")))'


def fit_of(x, f, noise=0.02):
    data = pd.DataFrame({"x": x, "y": f + np.random.default_rng(0).normal(0, noise, len(f))})
    return small_fit(data, method="optimize", draws=100)


def codes(answer):
    """Without the sampler's, which on chains this short come and go with rounding."""
    return {warning.code for warning in answer.warnings} - set(SAMPLER_CODES)


def assert_holds(found, term, truth, precision):
    row = found.summary(0.99).loc[term]
    assert row["lower"] < truth < row["upper"] < row["lower"] + precision


@pytest.fixture(scope="module")
def line():
    return fixed_gp(pd.DataFrame({"x": 2 * U, "y": 2 * U + np.random.default_rng(0).normal(0, 0.3, 25)}), 3, 3, 0.3)


@pytest.fixture(scope="module")
def drugs():
    x, drug = np.tile(np.linspace(0, 6, 13), 2), np.repeat(["a", "b"], 13)
    y = 10 / (1 + x / np.where(drug == "a", 2, 5)) + np.random.default_rng(0).normal(0, 0.05, 26)
    data = pd.DataFrame({"x": x, "drug": drug, "y": y})
    return data, small_fit(data, method="optimize", draws=100)


@pytest.mark.parametrize(("origin", "span"), [(1990, 30), (2015, 8), (1.7e9, 3600), (-500, 10)])
def test_an_exponential_at_any_origin(origin, span):
    found = fit_of(origin + span * U, 5 * np.exp(-2 * U)).project("y ~ exponential_decay(x)")
    assert_holds(found, "rate", 2 / span, 0.2 / span)
    assert found.predict({"x": [origin]})["mean"].item() == pytest.approx(5, abs=0.05) and not codes(found)
    printed = eval(repr(found).split("\n")[0].removeprefix("y = "), {"x": origin, "exp": np.exp})
    assert printed == pytest.approx(5, abs=0.05)
    is_moved = abs(origin) * 2 / span > 200
    assert ("where the data begin" in repr(found)) == is_moved
    rate, amplitude = found.least_squares.coefficients[["rate", "amplitude"]]
    assert amplitude * np.exp(-rate * origin * (not is_moved)) == pytest.approx(5, abs=0.05)


@pytest.mark.parametrize(
    ("formula", "start", "f", "term", "truth"),
    [
        ("power_law(x)", None, (1 + U * 8 / 2015) ** 400, "exponent", 400),
        ("logistic4(x)", None, 5 / (1 + ((2015 + 8 * U) / 2019) ** 3000), "middle", 2019),
        ("a * exp(k * x)", {"a": 1, "k": 1}, 5 * np.exp(0.8 * U), "k", 0.1),
        ("h * exp(-((x - c) / w) ** 2)", {"h": 1, "c": 0, "w": 1}, np.exp(-(((8 * U - 3) / 1.5) ** 2)), "w", 1.5),
        ("h / (1 + exp(r * (m - x)))", {"h": 1, "r": 1, "m": 1}, 5 / (1 + np.exp(4 - 8 * U)), "m", 2019),
    ],
)
def test_a_start_far_from_the_answer(formula, start, f, term, truth):
    found = bestline.least_squares({"x": 2015 + 8 * U, "y": f}, f"y ~ {formula}", start=start)
    assert found.coefficients[term] == pytest.approx(truth, rel=1e-6)


@pytest.mark.parametrize(
    ("x", "formula", "start", "message"),
    [
        (U - 0.5, "logistic4(x)", None, "needs x ≥ 0"),
        (U - 0.5, "power_law(x)", {"factor": 1, "exponent": 2}, "needs x ≥ 0"),
        (U - 0.5, "a * x**p", {"a": 1, "p": 2}, "base must not be negative"),
        (20000 + 30 * U, "a * exp(-k * x)", {"a": 1, "k": 0.001}, "subtract an origin"),
        (20000 - 30 * U, "a * exp(-k * x)", {"a": 1, "k": 0.001}, "subtract an origin"),
        (U, "a + b * (x > c)", {"a": 1, "b": 1, "c": 0.5}, "only in a comparison"),
    ],
)
def test_a_curve_that_cannot_be_solved_says_why(x, formula, start, message):
    with pytest.raises(bestline.InputError, match=message):
        fit_of(x, 5 * np.exp(-2 * U)).project(f"y ~ {formula}", start=start)


def test_a_solver_that_never_leaves_its_start_gives_no_narrow_interval(line, monkeypatch):
    solved = Curve.solved
    with monkeypatch.context() as patch:
        patch.setattr(Curve, "solved", lambda *given, **_: solved(*given, steps=0))
        patch.setattr(starts, "from_inputs", lambda point, _: point[None])
        with pytest.raises(bestline.InputError, match="Give a start nearer"):
            line.project("y ~ exp(k * x) - 1", start={"k": 0.55})
    monkeypatch.setattr(curves, "solve", lambda curve, *given: curve.solved(*given, steps=0))
    found = line.project("y ~ exp(k * x) - 1", start={"k": 0.55})
    assert "could not leave its start" in found.warnings[0]
    for table in (found.summary(), found.derive("2 * k"), found.predict({"x": [1]})):
        assert table[["lower", "upper"]].to_numpy().tolist() == [[-np.inf, np.inf]]


def test_runaway_draws_open_one_end_and_the_median_is_printed():
    x = np.linspace(0.1, 2, 15)
    fit = fixed_gp(pd.DataFrame({"x": x, "y": x + np.random.default_rng(0).normal(0, 0.3, 15)}), 3, 3, 0.3)
    found = fit.project("y ~ michaelis_menten(x)")
    half, row = found.draws.sel(term="half").to_numpy(), found.summary().loc["half"]
    assert row.index[-1] == "median" and row["median"] == np.median(half) < row["mean"] / 100
    assert (row["lower"], row["upper"]) == (pytest.approx(np.quantile(half, 0.025)), np.inf)
    derived = found.derive({"twice": "2 * half", "slope": "top / half"})
    assert derived.columns[-1] == "median" and list(np.isinf(derived["upper"])) == [True, False]
    printed = next(words for words in map(str.split, repr(found).split("\n")) if words[:1] == ["half"])
    assert float(printed[1]) == pytest.approx(row["median"], rel=0.05) and printed[4] == "inf"
    assert float(text.derived(derived, 0.95)[1][1]) == pytest.approx(2 * row["median"], rel=0.05)


def test_what_is_not_identified_has_no_value_anywhere(line):
    tied = line.project("y ~ a * b * x + c", start={"a": 1, "b": 1, "c": 0})
    for values in (tied.decide(), tied.decide("absolute", under=3), tied.summary()["median"], tied.draws[0, 0]):
        assert list(np.isnan(np.asarray(values))) == [True, True, False]
    with pytest.raises(bestline.InputError, match="not identified"):
        tied.probability("b", above=0.5)
    assert 0 < tied.probability("c", above=0) < 1
    asked = ["a", "b + c", "a / b", "b > 5", "a * b", "log(abs(a)) + log(abs(b))", "c"]
    derived = tied.derive(dict(zip(asked, asked)))
    assert list(np.isinf(derived["sd"])) == list(derived["median"].isna()) == [True] * 4 + [False] * 3
    assert [axis.has_data() for axis in tied.plot("coefficients").axes[:3]] == [False, False, True]


def test_a_bound_that_binds_is_warned_of(line):
    held, free = (line.project("y ~ a * x", start={"a": 0}, bounds={"a": (0, top)}) for top in (0.2, 5))
    assert codes(held) == {"at-bound"} and "upper bound, 0.2, in 100%" in held.warnings[0] and held.explained < 0
    assert not codes(free) and free.explained > 0.9


def test_equal_bounds_fix_a_coefficient(line):
    fixed = line.project("y ~ c + a * x**p", start={"c": 0, "a": 1, "p": 1}, bounds={"p": (2, 2)})
    written = line.project("y ~ c + a * x**2", start={"c": 0, "a": 1})
    assert list(fixed.summary().loc["p"]) == [2, 0, 2, 2, 2] and not codes(fixed) and "fixed" in repr(fixed)
    # The draws differ, so the medians do by 1.25 √(2 / 600) sds.
    assert_allclose((fixed.summary()[:2] - written.summary())["median"] / written.summary()["sd"], 0, atol=0.3)
    assert_allclose(fixed.least_squares.summary()[:2], written.least_squares.summary(), rtol=1e-6)
    square = bestline.least_squares(
        {"x": U - 0.5, "y": 3 * (U - 0.5) ** 2}, "y ~ power_law(x)", bounds={"exponent": (2, 2)}
    )
    assert_allclose(square.coefficients, [3, 2])
    with pytest.raises(bestline.InputError, match="every coefficient"):
        line.project("y ~ a * x", start={"a": 1}, bounds={"a": (1, 1)})


def test_a_curve_compares_a_category_with_a_label(drugs):
    (data, fit), start = drugs, {"top": 5, "a": 1, "b": 1}
    found = fit.project(DRUGS, start=start)
    expected = optimize.curve_fit(
        lambda x, top, a, b: top / (1 + x / np.where(data["drug"] == "a", a, b)), data["x"], data["y"]
    )[0]
    assert_allclose(found.least_squares.coefficients, expected, rtol=1e-5)
    assert_allclose(found.summary()["median"], [10, 2, 5], rtol=0.03)
    numbered = data.assign(drug=data["drug"].map({"a": 1, "b": 2}))
    again = bestline.least_squares(numbered, DRUGS.replace('"a"', "1"), start=start, categorical=["drug"])
    assert_allclose(again.coefficients, expected, rtol=1e-5)
    only_a = fit.project(DRUGS, {"drug": "a"}, start=start)
    assert list(np.isinf(only_a.predict({"x": [1, 1], "drug": ["a", "b"]})["upper"])) == [False, True]


@pytest.mark.parametrize(
    ("right", "message"),
    [("(drug == 'z')", "Unknown category"), ("drug", "is categorical"), ("(x == 'a')", "quoted label")],
)
def test_a_wrong_use_of_a_label(drugs, right, message):
    with pytest.raises(bestline.InputError, match=message):
        drugs[1].project(f"y ~ k * {right}", start={"k": 1})


def test_linearity_is_read_from_the_expression():
    expression = Expression("-a * exp(k * x) + (b - c) / (h + x) + a * d")
    asked = ["a", "abc", "bcd", "ad", "k", "h"]
    assert [expression.is_linear_in(names) for names in asked] == [True, True, True, False, False, False]


@pytest.mark.parametrize("side", [1, -1])
def test_a_reading_at_the_last_standard_ignores_the_flare_at_the_other_end(side):
    x = np.linspace(-1.5, 1.5, 601)
    half = 0.1 + 100 * np.maximum(-side * x - 1, 0) ** 3
    found = _solve(side * 1.01, [CubicSpline(x, y) for y in (x, x - half, x + half)], -1, 1, False)
    assert_allclose(found[:3], side * 1.01 + np.array([0, -0.1, 0.1]))


def test_a_reading_gives_a_date_in_its_own_zone():
    times = pd.date_range("2024-06-01", periods=25, freq="h", tz="Europe/Oslo")
    fit = fit_of(times, np.arange(25.0))
    found = fit.invert([10, 99])
    assert found["estimate"][0].round("h").isoformat() == "2024-06-01T10:00:00+02:00"
    assert "+02:00" in text.inverted(found, 0.95)[1][1] and fit.plot("invert", found).axes[0].has_data()


def test_a_constant_is_not_called_worse_than_a_constant(line):
    for found in (line.project("y ~ 1"), line.project("y ~ a", start={"a": 1})):
        assert "is a constant" in (notes := " ".join(found.notes)) and "worse" not in notes


@pytest.mark.parametrize("wrong", [[1], 1, np.arange(3), pd.DataFrame({"reading": [1], "formula": [1]}), {"x": [1, 2]}])
def test_arguments_of_the_wrong_kind(line, wrong, tmp_path):
    found = line.project("y ~ x")
    calls = [
        lambda: line.invert(1, at=wrong),
        lambda: found.report(wrong),
        lambda: found.decide(wrong),
        lambda: found.probability(wrong, above=0),
        lambda: found.probability("x", above=[wrong]),
        lambda: found.plot(wrong),
        lambda: line.plot(wrong),
        *(lambda k=k: line.plot(k, wrong) for k in ("invert", "simplify")),
        *(lambda k=k: found.report(tmp_path / "r.html", **{k: wrong}) for k in ("derived", "inverted", "simplified")),
    ]
    for call in calls:
        with pytest.raises(bestline.InputError):
            call()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "formula", "start", "term", "truth", "precision"),
    [
        ("growth-by-year", "exponential_decay(year)", None, "rate", -0.06, 0.003),
        ("decay-by-date", "exponential_decay(date)", None, "rate", 0.086, 0.006),
        ("narrow-peak", "h * exp(-((x - c) / w)**2)", {"h": 1, "c": 0, "w": 1}, "c", 6.4, 0.01),
    ],
)
def test_the_awkward_files(name, formula, start, term, truth, precision):
    fit = small_fit(shared(f"awkward/{name}.csv"), "adaptive")
    assert_holds(fit.project(f"y ~ {formula}", start=start), term, truth, precision)
