"""Each group's own answer and the variance components, against statsmodels' mixed model."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from kinds import KINDS, fitted, table
from numpy.testing import assert_allclose
from support import SMALL, small_fit

import bestline


def subjects(count=40):
    rng = np.random.default_rng(0)
    subject, day = np.repeat(np.arange(count), 8), np.tile(np.arange(8) + 2, count)
    level, slope = rng.multivariate_normal([250, 10], [[625, 60], [60, 36]], count).T
    return pd.DataFrame(
        {"subject": subject + 1, "day": day, "y": rng.normal(level[subject] + slope[subject] * day, 15)}
    )


@cache
def fit(model="straight"):
    return small_fit(subjects(), model, inputs=["day"], groups="subject", draws=500)


@cache
def mixed():
    with warnings.catch_warnings(action="ignore"):
        return smf.mixedlm("y ~ day", subjects(), groups="subject", re_formula="~day").fit()


@pytest.mark.parametrize("model", ["straight", "adaptive"])
def test_variance_components_are_the_mixed_models(model):
    found, covariance = fit(model).variance_components(), mixed().cov_re.to_numpy()
    sd = np.sqrt(np.diag(covariance))
    expected = {"subject: Intercept": sd[0], "subject: day": sd[1], "Residual": np.sqrt(mixed().scale)}
    expected["subject: correlation of Intercept and day"] = covariance[0, 1] / sd.prod()
    found = found.loc[list(expected)]
    assert_allclose((found["median"] - pd.Series(expected)) / (found["upper"] - found["lower"]), 0, atol=0.2)


def test_each_groups_line_and_prediction_are_the_mixed_models():
    lines, own = fit().project("y ~ day", by="subject"), mixed().random_effects
    slopes = lines.summary().loc[[f"day[{k}]" for k in own]]
    expected = [mixed().fe_params["day"] + each["day"] for each in own.values()]
    assert_allclose((slopes["mean"] - expected) / slopes["sd"], 0, atol=0.3)
    predicted = fit().predict(subjects())
    assert_allclose((predicted["mean"] - mixed().fittedvalues) / predicted["sd"], 0, atol=0.4)
    assert_allclose((lines.predict(subjects())["mean"] - predicted["mean"]) / predicted["sd"], 0, atol=0.25)
    assert "\n40 " in repr(lines) and repr(lines).count("* day") == 1


@pytest.mark.parametrize("over", [{"subject": 7}, subjects().query("subject == 7")], ids=["by name", "by rows"])
def test_a_target_of_one_group_is_about_that_group(over):
    own = fit().project("y ~ day", over).summary().loc["day"]
    among = fit().project("y ~ day", by="subject").summary().loc["day[7]"]
    assert abs(own["mean"] - among["mean"]) < 0.2 * own["sd"] and own["sd"] == pytest.approx(among["sd"], rel=0.15)


def test_an_unknown_label_is_a_new_group_and_none_is_the_mean():
    known, new = (row for _, row in fit().predict({"subject": [7, 99], "day": [5, 5]}).iterrows())
    mean = fit().predict({"day": [5]}).iloc[0]
    assert known["sd"] < mean["sd"] < new["sd"] / 4 and abs(new["mean"] - mean["mean"]) < 0.15 * new["sd"]
    assert new["y_upper"] - new["y_lower"] == pytest.approx(mean["y_upper"] - mean["y_lower"], rel=0.15)


@pytest.mark.parametrize("kind", [kind for kind, options in KINDS.items() if "groups" in options])
def test_every_kind_of_rows_has_its_groups_own_answers_and_keeps_them(kind, tmp_path):
    own, response = fitted(kind), KINDS[kind]["response"]
    y = own._result.observations.y
    errors = [np.mean((own.predict(rows)["mean"] - y) ** 2) for rows in (table(), table()[["x"]])]
    assert errors[0] < errors[1]
    by = KINDS[kind]["groups"][0] if isinstance(KINDS[kind]["groups"], list) else "unit"
    own.save(tmp_path / "fit.nc")
    for ask in (
        lambda each: each.project(f"{response} ~ x", by=by).summary(),
        lambda each: each.contrast("x", [0, 1], by=by).summary(),
        lambda each: each.predict(table()),
        lambda each: each.variance_components(),
    ):
        answer = ask(own)
        assert np.isfinite(answer).all(axis=None)
        pd.testing.assert_frame_equal(ask(bestline.load(tmp_path / "fit.nc")), answer)


def test_the_groups_answers_have_a_report(tmp_path):
    fit("adaptive").project("y ~ day", by="subject").report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "Each group of subject" in page and "subject: day" in page and "by=&#39;subject&#39;" in page


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: fit().project("y ~ day", "population", by="subject"), "no population"),
        (lambda: fit().project("y ~ day", by="subject", debias=True), "partly pooled"),
        (lambda: fit().project("y ~ day + subject"), "by="),
        (lambda: fit().project("y ~ day", by="subject").predict({"day": [3]}), "needs its subject"),
        (
            lambda: bestline.fit(table(), response="y", inputs=["x"], model="gp", **SMALL).variance_components(),
            "groups=",
        ),
    ],
)
def test_bad_questions(ask, message):
    with pytest.raises(bestline.InputError, match=message):
        ask()
