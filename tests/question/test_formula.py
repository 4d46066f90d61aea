import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import sites, surface

import bestline


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a**2", r"I\(x\*\*2\)"),
        ("y ~ a^2", r"I\(x\*\*2\)"),
        ("y ~ I(a^2)", "not a power"),
        ("y ~ a*a", "means just a"),
        ("y ~ a:a", "means just a"),
        ("y ~ log(b + 2)*log(b+2)", "means just log"),
        ("y ~ a*(a + b)", "means just a"),
        ("y ~ (a + b):(b + a)", "means just"),
        ("y ~ a:b:a", "means just a"),
        ("y ~ a/b", "ratio"),
        ("y ~ a - b", "removes a term"),
        ("y ~ 2*a", "bare 2"),
        ("y ~ a | b", "cannot use"),
        ("y + b ~ a", "one column"),
        ("log(y) ~ a", "undefined in row"),
        ("y ~ a:offset(b)", "offset is added"),
        ("y ~ I(a == 'b')", "Only a categorical"),
        ("y ~ 'a'", "backticks"),
        ("y ~ (a", "Cannot"),
        ("y ~", "one column"),
        ("y ~ 0", "no terms"),
        ("y ~ a + I(2*a)", "collinear"),
        ("y ~ log(a)", "undefined"),
        ("y ~ I(a * 9**9**9)", "raises a number"),
        ("y ~ poly(a, 1000000)", "degree up to"),
        ("y ~ a + y", "used twice"),
        ("y ~ aa", "Did you mean 'a'"),
    ],
)
def test_a_misleading_or_broken_formula_is_refused(formula, message):
    with pytest.raises(bestline.InputError, match=message):
        bestline.least_squares(surface(), formula)


@pytest.mark.parametrize(
    "template",
    [
        "y ~ I(open('{}', 'w'))",
        "y ~ {{__import__('pathlib').Path('{}').touch()}}",
        "open('{}', 'w') ~ a",
        "y ~ np.save('{}', a)",
        "y ~ a.to_csv('{}')",
        "y ~ I([open('{}', 'w') for _ in a])",
        "y ~ I(`a'` + open('{}', 'w') + `'a`)",
    ],
)
def test_a_formula_cannot_run_python(template, tmp_path):
    with pytest.raises(bestline.InputError):
        bestline.least_squares(surface(), template.format(tmp_path / "made"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("right", "columns"),
    [
        ("a*b", lambda a, b: [a**0, a, b, a * b]),
        ("a + a:b + I((a > 0) + (b > 0))", lambda a, b: [a**0, a, 1.0 * (a > 0) + (b > 0), a * b]),
        ("a + b - 1", lambda a, b: [a, b]),
        (". - b", lambda a, b: [a**0, a]),
        ("a + {a**2} + np.exp(b)", lambda a, b: [a**0, a, a**2, np.exp(b)]),
        ("a + log(a + 2) + a:b", lambda a, b: [a**0, a, np.log(a + 2), a * b]),
        ("center(a) + maximum(b, 0)", lambda a, b: [a**0, a - a.mean(), np.maximum(b, 0)]),
        ("sin(2 * pi * a) + I(b / np.pi)", lambda a, b: [a**0, np.sin(2 * np.pi * a), b / np.pi]),
        ("I(-0.5 < a < 0.2)", lambda a, b: [a**0, 1.0 * ((a > -0.5) & (a < 0.2))]),
    ],
)
def test_terms_mean_what_they_say(right, columns):
    data = surface()
    expected = np.linalg.lstsq(np.transpose(columns(data["a"], data["b"])), data["y"])[0]
    assert_allclose(bestline.least_squares(data, f"y ~ {right}").coefficients, expected)


def test_categories_and_their_interactions():
    found = bestline.least_squares(sites(), "y ~ x + C(site) + x:C(site)").coefficients
    assert_allclose(found[["Intercept", "x", "C(site)[T.south]", "x:C(site)[T.west]"]], [1, 2, 3, 1], atol=0.1)


@pytest.mark.parametrize("name", ["load (kN)", "size (µm²)", "it's", "class", "I", "log", "1", "b-"])
def test_awkward_names_take_backticks(name):
    formula = "`{y}` ~ center(`{a}`) + center(`{b}`) + I(`{a}`**2) + log(`{a}` + 2)"
    names = {"a": name, "b": "b+", "y": "strain/%"}
    found = bestline.least_squares(surface().rename(columns=names), formula.format(**names)).coefficients
    assert_allclose(found, bestline.least_squares(surface(), formula.format(a="a", b="b", y="y")).coefficients)
    assert name in found.index[1] and found.index[2] == "center(`b+`)"


def test_a_dot_leaves_out_the_response_and_what_is_removed():
    found = bestline.least_squares(surface().assign(notes=None), "Y ~ . - notes")
    assert list(found.coefficients.index) == ["Intercept", "a", "b"] and not found.warnings


@pytest.mark.parametrize("call", ["center(a)", "scale(a)", "poly(a, 1)"])
def test_a_call_made_twice_keeps_its_constants_both_times(call):
    data = surface()
    fitted = bestline.least_squares(data, f"y ~ I({call} * ({call} > 0))")
    assert_allclose(fitted.predict(data[:5])["mean"], (data["y"] - fitted.residuals)[:5])


@pytest.mark.parametrize(("term", "categories"), [("g != 1", [1, 2, 3]), ("'a b' != g", ["a b", "c", "d"])])
def test_a_category_can_be_compared_with_a_label(term, categories):
    data = surface().assign(g=np.resize(categories, 30))
    found = bestline.least_squares(data, f"y ~ 0 + I(a * ({term}))", categorical=["g"]).coefficients.item()
    rest = data[data["g"] != categories[0]]
    assert found == pytest.approx(rest["a"] @ rest["y"] / (rest["a"] @ rest["a"]))
    with pytest.raises(bestline.InputError, match="Unknown category of 'g': 7"):
        bestline.least_squares(data, "y ~ I(g == 7)", categorical=["g"])


@pytest.mark.parametrize("term", ['C(site, Treatment("south"))', "C(site, levels=['south', 'north', 'west'])"])
def test_the_baseline_can_be_chosen(term):
    found, expected = bestline.least_squares(sites(), f"y ~ x + {term}"), smf.ols(f"y ~ x + {term}", sites()).fit()
    assert_allclose(found.coefficients.iloc[[0, 2, 3, 1]], expected.params)
    assert found.coefficients.index[2].endswith("[T.north]")
    assert_allclose(found.predict(sites()[2:3])["mean"], expected.fittedvalues[2])


@pytest.mark.parametrize("name", ["lambda", "in", "µ", "pi"])
def test_keywords_and_other_letters_need_no_backticks(name):
    data = surface().eval("y = y + 9")
    found = bestline.least_squares(
        data.rename(columns={"a": name, "y": "yield"}), f"log(yield) ~ {name} + I({name}**2)"
    )
    assert_allclose(found.coefficients, np.polyfit(data["a"], np.log(data["y"]), 2)[::-1])
    assert found.predict({name: [0]}).columns.name == "log(`yield`)"


@pytest.mark.parametrize("errors", ["classical", "hc3"])
def test_weights_and_offsets_match_statsmodels(errors):
    data = surface().assign(w=np.random.default_rng(0).uniform(0.1, 5, 30))
    expected = smf.wls("I(y - 2 * b) ~ a", data, weights=data["w"]).fit(
        cov_type="HC3" if errors == "hc3" else "nonrobust"
    )
    padded = pd.concat([data[:1].assign(y=np.nan), data, data[:2].assign(w=0, y=99)])
    for table, weights in [(data, "w"), (padded, padded["w"].to_numpy())]:
        found = bestline.least_squares(table, "y ~ offset(2 * b) + a", weights=weights)
        assert_allclose(found.summary(errors=errors)[["mean", "sd"]].T, [expected.params, expected.bse])
    assert_allclose(found.predict(data)["mean"], expected.fittedvalues + 2 * data["b"])
