import numpy as np
import pytest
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
        ("log(y) ~ a", "one column"),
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
