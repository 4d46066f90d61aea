"""Formulas that are not linear in their coefficients."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from support import MODELS, SAMPLER_CODES, curve, fixed_gp, shared, small_fit

import bestline
from bestline.formulas.expressions import FUNCTIONS, Expression

NIST = ["boxbod", "chwirut2", "danwood", "eckerle4", "lanczos3", "mgh09", "misra1a", "rat42"]
DOSES = np.repeat([0.0, 0.25, 0.5, 1, 2, 4, 8, 16], 3)
NAMED = {
    "exponential_decay": (lambda x: 7 * np.exp(-0.3 * x), [7, 0.3]),
    "michaelis_menten": (lambda x: 10 * x / (2 + x), [10, 2]),
    "power_law": (lambda x: 3 * x**0.6, [3, 0.6]),
    "logistic4": (lambda x: 1 + 8 / (1 + (x / 3) ** 1.5), [9, 1, 3, 1.5]),
    "gaussian_peak": (lambda x: 5 * np.exp(-((x - 3) ** 2) / 8), [5, 3, 2]),
}


def dosed(f, noise=0.05, x=DOSES):
    return pd.DataFrame({"x": x, "y": f(x) + np.random.default_rng(0).normal(0, noise, len(x))})


def codes(answer):
    """Without the sampler's, which on chains this short come and go with rounding."""
    return {warning.code for warning in answer.warnings} - set(SAMPLER_CODES)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives_are_exact(name):
    arguments = "a * x, b" if name.endswith(("power", "imum")) else "a * x / b + -b ** -a + 1"
    expression, at = Expression(f"{name}({arguments})"), {"a": 0.7, "b": 1.3, "x": np.array([0.4, 3.0])}
    for wrt, slope in ({"a": 0, "b": 0} | expression.evaluate(at, "ab")[1]).items():
        ahead, behind = (expression.evaluate(at | {wrt: at[wrt] + step})[0] for step in (1e-6, -1e-6))
        assert_allclose(slope, (ahead - behind) / 2e-6, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("name", NIST)
def test_least_squares_matches_nist(name):
    reference, table = shared(f"nist-nonlinear/{name}.json"), shared(f"nist-nonlinear/{name}.csv")
    certified = np.array([list(reference[key].values()) for key in ("certified", "certified_sd")]).T
    for start in ("near", "far"):
        try:
            found = bestline.least_squares(table, reference["formula"], start=reference[f"{start}_start"])
        except bestline.InputError as error:
            assert start == "far" and "failed" in str(error)
            continue
        assert_allclose(found.coefficients, certified[:, 0], rtol=1e-5)
        assert_allclose(found.summary()["sd"], certified[:, 1], rtol=1e-3)


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e-6, 1e9)])
def test_named_curves_find_their_own_starts_in_any_units(name, x_unit, y_unit):
    data = dosed(NAMED[name][0], 0).eval(f"x = x * {x_unit}").eval(f"y = y * {y_unit}")
    assert np.abs(bestline.least_squares(data, f"y ~ {name}(x)").residuals).max() < 1e-7 * y_unit


@pytest.mark.parametrize("name", NAMED)
def test_named_curves_hold_their_truth(name):
    line = small_fit(dosed(NAMED[name][0]), "adaptive").project(f"y ~ {name}(x)")
    found = line.summary()
    assert np.all(np.abs(found["mean"] - NAMED[name][1]) < 4 * found["sd"]) and not codes(line)
    assert np.all(found["sd"] < 2 * line.least_squares.summary()["sd"]) and line.explained > 0.99


def test_each_draw_is_what_curve_fit_gives():
    fit, x = (
        small_fit(dosed(lambda x: 6 * np.exp(-x) + 4 * np.exp(-x / 6), 0.3), bestline.Polynomial(4)),
        np.arange(9.0),
    )
    found = fit.project("y ~ a * exp(-k * x)", {"x": x}, weights=1 + x, start={"k": 0.5, "a": 5})
    assert found.terms == ["k", "a"]
    for weights, draw in zip(fit.trace["posterior"]["weights"][0, :20].to_numpy(), found.draws[0].to_numpy()):
        f = np.polynomial.polynomial.polyval(x, weights)
        expected = optimize.curve_fit(lambda x, k, a: a * np.exp(-k * x), x, f, [0.5, 5], (1 + x) ** -0.5, xtol=1e-12)[
            0
        ]
        assert_allclose((draw - expected) / found.summary()["sd"], 0, atol=0.01)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("over", [None, {"x": stats.norm(0.3, 0.8)}, {"x": np.linspace(-1, 2, 3000)}])
def test_a_linear_formula_gives_the_closed_form(model, over, fitted):
    found = fitted(model).project("y ~ a + b * x", over, start={"a": 0, "b": 0})
    exact = fitted(model).project("y ~ x", over)
    assert_allclose(
        (found.summary()["mean"] - exact.summary()["mean"].to_numpy()) / found.summary()["sd"],
        0,
        atol=4 / np.sqrt(1000),
    )
    for end, share in (("lower", 0.25), ("upper", 0.75)):
        assert exact.probability("x", below=found.summary(0.5).loc["b", end]) == pytest.approx(
            share, abs=4 * 0.433 / np.sqrt(1000)
        )


def test_a_curve_that_f_misses_is_still_found():
    x = np.arange(80.0)
    data = dosed(lambda x: 2 * np.sin(1.57 * x), 0.3, x)
    found = small_fit(data, "adaptive", draws=100).project("y ~ a * sin(w * x)", start={"a": 1, "w": 1.571}).summary()
    assert np.all(np.abs(found["mean"] - [2, 1.57]) < 4 * found["sd"]) and found.loc["a", "sd"] < 0.15


def test_what_the_data_cannot_pin_down_is_warned_of():
    fit = fixed_gp(dosed(lambda x: x, 0.3, np.linspace(0.1, 2, 15)), 3, 3, 0.3)
    runaway = fit.project("y ~ michaelis_menten(x)")
    assert {"curve-not-converged", "not-identified"} <= codes(runaway) and runaway.draws.shape == (2, 300, 2)
    assert runaway.summary().loc["half", "upper"] > 1000
    bounded = fit.project("y ~ michaelis_menten(x)", bounds={"half": (0, 5)})
    assert bounded.draws.sel(term="half").max() == 5 and "curve-not-converged" not in codes(bounded)
    tied = fit.project("y ~ a * b * x + c", start={"a": 1, "b": 1, "c": 0})
    assert "not-identified" in codes(tied) and list(np.isinf(tied.summary()["upper"])) == [True, True, False]
    assert tied.derive("a * b")["mean"].item() == pytest.approx(fit.project("y ~ x").summary()["mean"]["x"], abs=0.03)


def test_two_solutions_are_warned_of():
    x = np.linspace(-4, 4, 33)
    fit = fixed_gp(pd.DataFrame({"x": x, "y": np.exp(-2 * (np.abs(x) - 2) ** 2)}), 0.5, 1, 0.1)
    peaks = fit.project("y ~ h * exp(-2 * (x - c)**2)", start={"h": 1, "c": 1.5})
    assert (
        "two-solutions" in codes(peaks)
        and peaks.summary().loc["c", "lower"] < -1.9 < 1.9 < peaks.summary().loc["c", "upper"]
    )
    assert "two-solutions" in codes(fit.project("y ~ a**2", start={"a": 1}))
    assert "two-solutions" not in codes(fit.project("y ~ a**2", start={"a": 1}, bounds={"a": (0, None)}))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ top * x / (half + x)", {}, r"start=\{'top': 1, 'half': 1\}"),
        ("y ~ a * exp(k * x)", {"start": {"a": 1}}, "'k' is neither"),
        ("y ~ a * x", {"start": {"a": 1, "b": 1}}, "'b', which is not in"),
        ("y ~ a * x", {"start": {"a": "one"}}, "finite number"),
        ("y ~ a * x", {"start": {"a": 1}, "bounds": {"a": (2, 3)}}, "outside its bounds"),
        ("y ~ x", {"bounds": {"x": (2, 3)}}, "for a curve"),
        ("y ~ a * log(x)", {"start": {"a": 1}}, "undefined"),
        ("y ~ a * x^2", {"start": {"a": 1}}, "not a power"),
        ("y ~ a * x.sum()", {"start": {"a": 1}}, "cannot call"),
        ("y ~ a * __import__('os')", {"start": {"a": 1}}, "cannot run Python"),
    ],
)
def test_bad_curves(formula, options, message):
    with pytest.raises(bestline.InputError, match=message):
        fixed_gp(curve()).project(formula, **options)


def test_the_formula_predicts_with_its_band(fitted):
    line = fitted("adaptive").project("y ~ x", {"x": stats.norm()})
    assert_allclose(line.predict({"x": [0]}, 0.9), line.summary(0.9).iloc[:1])
    values, found = line.draws.to_numpy() @ [1, 2], line.predict(pd.DataFrame({"x": [2]}, ["far"]), 0.5).loc["far"]
    assert np.mean((found["lower"] < values) & (values < found["upper"])) == pytest.approx(
        0.5, abs=4 * 0.5 / np.sqrt(1000)
    )


def test_derived_quantities_and_the_report(tmp_path):
    decay = small_fit(dosed(NAMED["exponential_decay"][0])).project("y ~ exponential_decay(x)")
    rate, amplitude = (decay.draws.sel(term=term).to_numpy() for term in ("rate", "amplitude"))
    derived = decay.derive({"half-life": "log(2) / rate", "odd": f"sqrt(rate - {np.median(rate)})"})
    assert_allclose(derived.loc["half-life", ["lower", "upper"]], np.quantile(np.log(2) / rate, [0.025, 0.975]))
    assert derived.loc["odd", ["upper", "undefined"]].tolist() == [np.inf, 0.5]
    assert decay.predict({"x": [2]})["mean"].item() == pytest.approx(np.mean(amplitude * np.exp(-2 * rate)))
    printed = eval(repr(decay).split("\n")[0].removeprefix("y = "), {"x": 2, "exp": np.exp})
    assert abs(printed - decay.predict({"x": [2]})["mean"].item()) < 0.3 * decay.predict({"x": [2]})["sd"].item()
    decay.report(tmp_path / "report.html", derived=derived)
    assert "half-life" in (tmp_path / "report.html").read_text()


def test_a_reading_of_a_line_is_fiellers_interval():
    data = dosed(lambda x: 1 + 2 * x, 0.5)
    found = small_fit(data, bestline.Polynomial(1), draws=2000).invert([12], replicates=2).iloc[0]
    (slope, intercept), n = np.polyfit(data["x"], data["y"], 1), len(data)
    sd = np.std(data["y"] - intercept - slope * data["x"], ddof=2)
    for end in found[["lower", "upper"]]:
        spread = sd * np.sqrt(1 / 2 + 1 / n + (end - DOSES.mean()) ** 2 / (n * DOSES.var()))
        # The sd of σ is 15% of σ here, over about 1,000 draws.
        assert abs(12 - intercept - slope * end) / spread == pytest.approx(
            stats.t.ppf(0.975, n - 2), rel=4 * 0.15 / np.sqrt(500)
        )
    assert found["estimate"] == pytest.approx((12 - intercept) / slope) and found["warning"] == ""


def test_readings_go_through_f_and_say_when_they_are_in_doubt():
    x = np.linspace(0, 10, 30)
    fit = small_fit(dosed(lambda x: 25 - (x - 7) ** 2, 0.05, x), "adaptive")
    found = fit.invert([0, 21, -30, 40, np.nan])
    assert [w and w.code for w in found["warning"]] == [
        "",
        "two-solutions",
        "outside-range",
        "outside-range",
        "no-reading",
    ]
    assert found["lower"][0] < 2 < found["upper"][0] < 2.05 and found["lower"][1] < 5 < 9 < found["upper"][1]
    assert found["estimate"][2] == pytest.approx(7 - 55**0.5, abs=0.1) and fit.plot("invert", found).axes[0].has_data()


def test_a_reading_over_decades_and_with_another_input():
    x = np.repeat(np.logspace(1, 7, 7), 4)
    data = dosed(np.log10, 0.02, x).assign(plate=["a", "b"] * 14).eval("y = y + (plate == 'b')")
    fit = small_fit(data, "adaptive")
    assert fit.invert(3.5, at={"plate": "b"})["estimate"].item() == pytest.approx(10**2.5, rel=0.1)
    with pytest.raises(bestline.InputError, match="at="):
        fit.invert(3.5)


def law(expression, noise=0.1, rows=60):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(0.5, 5, (rows, 3)), columns=list("abc"))
    return data.assign(y=data.eval(expression) + rng.normal(0, noise, rows))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expression", "right"),
    [
        ("0 * a", "1"),
        ("3 * log(b)", "log(b)"),
        ("a / c + b", "b + I(a / c)"),
        ("9 * exp(-(a - 2)**2)", "gaussian_peak(a)"),
    ],
)
def test_simplify_recovers_a_law_and_its_formulas_can_be_pasted(expression, right):
    fit = small_fit(law(expression), "adaptive", draws=600)
    table = fit.simplify()
    assert list(table["formula"][table["chosen"]]) == [f"y ~ {right}"] and table.index.is_monotonic_increasing
    assert [len(fit.project(formula).terms) for formula in table["formula"][:4]] == list(table.index[:4])
    assert fit.plot("simplify", table).axes[0].has_data()


def test_simplify_reports_the_error_and_honours_a_tolerance():
    fit = small_fit(curve(noise=1e-6, f=lambda x: x**3), "polynomial")
    table = fit.simplify({"x": stats.norm()}, tolerance=4)
    assert table["error"][1] == pytest.approx(15**0.5, rel=1e-4) and list(table["chosen"][:2]) == [True, False]
    assert fit.simplify({"x": stats.norm()}, tolerance=3).query("chosen")["formula"].item() == "y ~ I(x**3)"
    assert not fixed_gp(curve()).simplify(tolerance=1e-6)["chosen"].any()


def test_simplify_uses_categories():
    data = law("a").assign(site=np.resize(["n", "s", "w"], 60)).eval("y = y + 3 * (site == 's') + 2 * (site == 'w')")
    fit = small_fit(data, "adaptive", inputs=["a", "b", "site"], draws=150)
    assert fit.simplify().query("chosen")["formula"].item() == "y ~ a + site"


def test_a_reading_past_the_top_standard_is_not_held_to_a_bulge_of_the_band_inside():
    x = np.array([0, 1, 2, 3, 4, 5, 9.7, 10])
    fit = fixed_gp(pd.DataFrame({"x": x, "y": x}), 1.5, 5.0, 0.01)
    assert fit.predict({"x": np.linspace(5, 9.7, 20)})["upper"].max() > 10.3
    found = fit.invert(10.3).iloc[0]
    assert found["lower"] < 10.3 < found["upper"] and found["warning"].code == "outside-range"
