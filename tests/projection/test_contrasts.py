"""Contrasts, population targets and formulas by level, against sums by hand and statsmodels."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from kinds import fitted, table
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize, special
from support import assert_checks_pass, other_warnings, sites, small_fit

import bestline
from bestline import cli


def confounded(rows=150, strength=1.0):
    """x raises y by 2 for women and by 1 for men, and z raises both."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"z": rng.normal(size=rows), "sex": rng.choice(["f", "m"], rows)})
    data["x"] = 1 * (rng.random(rows) < special.expit(strength * data["z"]))
    return data.assign(y=rng.normal(20 + 3 * data["z"] + data["x"] * (1 + (data["sex"] == "f")), 0.5))


@cache
def fit_of(model="adaptive"):
    return small_fit(confounded(), model)


def codes(found):
    return {warning.code for warning in other_warnings(found)}


def means(fit, rows, weights=None, **setting):
    """Of f over the rows, by draw."""
    x, posterior = fit._result.observations.encode(rows.assign(**setting)), fit._result.posterior
    return np.average(posterior.pointwise(x, np.arange(posterior.count)).means, axis=1, weights=weights)


@pytest.mark.parametrize("model", ["adaptive", bestline.Polynomial(1)])
def test_a_contrast_is_the_mean_change_in_f(model):
    fit, data = fit_of(model), confounded()
    treated, weights = data[data["x"] == 1], np.arange(1.0, 1 + data["x"].sum())
    found = fit.contrast("x", over=treated, weights=weights, debias=False).summary()["mean"]
    assert_allclose(found, np.mean(means(fit, treated, weights, x=1) - means(fit, treated, weights, x=0)), 1e-5)
    found = fit.contrast("z", [0, 1, -1], debias=False).summary()["mean"]
    assert list(found.index) == ["z: 1 vs 0", "z: -1 vs 0"]
    assert_allclose(found, [np.mean(means(fit, data, z=z) - means(fit, data, z=0)) for z in (1, -1)], 1e-5)


def test_a_ratio_and_an_odds_ratio_are_of_the_means():
    fit, data = fitted("yes-no"), table()
    low, high = (means(fit, data, x=x) for x in (-1, 1))
    for scale, expected in (("ratio", high / low), ("odds", np.exp(special.logit(high) - special.logit(low)))):
        assert_allclose(fit.contrast("x", [-1, 1], scale=scale, debias=False).draws.values.ravel(), expected, 1e-4)


def test_a_contrast_adjusts_where_a_short_formula_does_not():
    data, found, short = confounded(), fit_of().contrast("x"), fit_of().project("y ~ x")
    ours, truth = found.summary().iloc[0], 1 + np.mean(data["sex"] == "f")
    assert abs(ours["mean"] - truth) < 3 * ours["sd"] < 0.4 and short.summary().loc["x", "lower"] > truth + 1
    assert "does not adjust for z," in repr(short) and "adjust for" not in repr(fit_of().project("y ~ x + z"))
    assert "common cause" in " ".join(found.notes)
    for method, formula in (("regression", "y ~ x + z + sex"), ("unadjusted", "y ~ x")):
        theirs, shown = smf.ols(formula, data).fit(cov_type="HC3"), found.comparison().xs(method, level="method")
        assert_allclose(shown.iloc[0][["estimate", "sd"]], [theirs.params["x"], theirs.bse["x"]])
    assert_checks_pass(found.check())


def test_subgroups_and_the_order_of_values():
    found, back = (fit_of().contrast("x", values, by="sex").summary() for values in (None, [1, 0]))
    assert list(found.index) == ["x: 1 vs 0, sex = f", "x: 1 vs 0, sex = m"]
    assert (abs(found["mean"] - [2, 1]) < 3 * found["sd"]).all() and found["sd"].max() < 0.2
    assert (abs(back["mean"].to_numpy() + found["mean"]) < 0.2 * found["sd"]).all()


def test_little_overlap_is_named_with_its_input():
    apart = small_fit(confounded(strength=8), "adaptive", method="optimize").contrast("x")
    assert "similar z has" in next(warning for warning in apart.warnings if warning.code == "little-overlap")
    assert "little-overlap" not in codes(fit_of().contrast("x"))


def test_overlap_is_judged_within_each_subgroup():
    data = confounded(300).assign(site=np.repeat(list("abc"), [140, 140, 20]))
    data.loc[data["site"] == "c", "x"] = 0
    found = small_fit(data, "adaptive", method="optimize").contrast("x", by="site")
    (warning,) = (warning for warning in found.warnings if warning.code == "little-overlap")
    assert "at site = c" in warning and "x = 1" in warning


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input": "z"}, "say which to compare"),
        ({"input": "w"}, "'w'"),
        ({"input": "x", "values": [1]}, "two or more"),
        ({"input": "z", "values": [[0, 1], 2]}, "two or more"),
        ({"input": "x", "over": {"z": [np.nan], "sex": ["f"]}}, "In the target rows"),
        ({"input": "x", "values": [1, 1]}, "twice"),
        ({"input": "sex", "values": ["f", "other"]}, "other"),
        ({"input": "x", "by": "x"}, "both"),
        ({"input": "x", "scale": "percent"}, "Unknown scale"),
        ({"input": "x", "scale": "odds"}, "needs f"),
    ],
)
def test_a_bad_contrast_is_refused(arguments, message):
    with pytest.raises(bestline.InputError, match=message):
        fit_of().contrast(**arguments)


def test_the_command_the_plots_and_the_report(tmp_path, capsys):
    fit_of().save(saved := tmp_path / "fit.nc")
    assert cli.main(["contrast", str(saved), "--input", "x", "--by", "sex", "--json", "--out", str(tmp_path)]) == 0
    printed, found = json.loads(capsys.readouterr().out), fit_of().contrast("x", by="sex")
    assert_allclose(pd.DataFrame(printed["coefficients"]).T, found.summary())
    assert printed["unadjusted"]["coefficients"].keys() == set(found.terms) and printed["values"] == ["0", "1"]
    assert found.terms[1] in (tmp_path / "report.html").read_text()
    axis = Figure().subplots()
    assert found.plot(ax=axis) is axis
    assert [label.get_text() for label in axis.get_yticklabels()] == found.terms
    with pytest.raises(bestline.InputError, match="2 panels"):
        found.plot("overlap", ax=axis)


def test_a_population_has_the_error_of_its_sample():
    y = confounded()["y"]
    rows, population = (fit_of().project("y ~ 1", over).summary().iloc[0] for over in (None, "population"))
    assert rows["sd"] < 0.3 * y.sem() and 0.9 < population["sd"] / y.sem() < 1.15
    assert abs(population["mean"] - y.mean()) < 0.2 * y.sem()


def test_sampling_weights_hold_for_a_stratum_that_is_no_input():
    data = confounded()
    data["w"] = np.where(is_rare := np.arange(150) % 3 == 0, 5.0, 1.0)
    data["y"] += 6 * is_rare
    fit, theirs = (
        small_fit(data, "adaptive", inputs=["z"]),
        smf.wls("y ~ 1", data, weights=data["w"]).fit(cov_type="HC3"),
    )
    found = fit.project("y ~ 1", "population", weights="w").summary().iloc[0]
    assert abs(found["mean"] - theirs.params.item()) < 0.3 * found["sd"] < theirs.params.item() - data["y"].mean()
    assert 0.8 < found["sd"] / theirs.bse.item() < 1.3
    assert "weights-not-applied" in codes(fit.project("y ~ 1", "population", weights="w", debias=False))
    shuffled = data.sample(frac=1, random_state=0)
    for rows, weights in [(data, "w"), (shuffled, "w"), (shuffled[["z"]], shuffled["w"].to_numpy())]:
        assert_allclose(fit.project("y ~ 1", rows, weights=weights).summary().iloc[0], found)
    assert_allclose(fit.project("y ~ 1", shuffled.round(5), weights="w").summary().iloc[0], found)
    some = fit.project("y ~ 1", data[:50][["z", "w"]], weights="w").summary().iloc[0]
    assert abs(some["mean"] - np.average(data["y"][:50], weights=data["w"][:50])) < 0.3 * some["sd"]
    # Weights that follow from the inputs only say where the formula must be good.
    assert "not for a population" in " ".join(fit.project("y ~ z", data, weights=np.exp(data["z"])).notes)


def test_a_line_by_level_is_the_formula_with_its_interaction():
    fit = small_fit(sites(), bestline.Polynomial(1))
    found, spelt = fit.project("y ~ x", by="site", shared=["x"]).summary(), fit.project("y ~ 0 + site + x").summary()
    assert list(found.index) == ["Intercept[north]", "Intercept[south]", "Intercept[west]", "x"]
    assert_allclose(found, spelt, rtol=1e-6)


def test_relative_potency_agrees_with_curve_fit():
    dose, is_b = np.tile(np.repeat(np.r_[0, np.logspace(-1.5, 2, 8)], 3), 2), np.repeat([0, 1], 27)

    def both(_, bottom, top, middle, slope, ratio):
        return top + (bottom - top) / (1 + (dose / middle / ratio**is_b) ** slope)

    y = np.random.default_rng(0).normal(both(0, 100, 5, 1, 1.3, 3), 3)
    data, shared = {"dose": dose, "drug": np.array(["a", "b"])[is_b], "y": y}, ["bottom", "top", "slope"]
    best, covariance = optimize.curve_fit(both, dose, y, [100, 0, 1, 1, 1])
    plain = bestline.least_squares(data, "y ~ logistic4(dose)", by="drug", shared=shared).coefficients
    assert_allclose(plain["middle[b]"] / plain["middle[a]"], best[4], rtol=1e-4)
    curves = small_fit(data, "adaptive").project("y ~ logistic4(dose)", by="drug", shared=shared)
    found, sd = curves.derive("middle[b] / middle[a]").iloc[0], np.sqrt(covariance[4, 4])
    assert abs(found["median"] - best[4]) < sd and 0.8 < found["sd"] / sd < 1.6
    assert curves.plot().axes[0].get_xlim()[0] < 0


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_a_link_gives_what_its_glm_finds_with_endless_data(link):
    fit, data = fitted("yes-no"), table()
    family = sm.families.Binomial({"probit": sm.families.links.Probit, "cloglog": sm.families.links.CLogLog}[link]())
    f = fit._result.posterior.pointwise(data[["x"]].to_numpy(), np.arange(0, 600, 4)).means
    found, terms = fit.project("yes ~ x", link=link, debias=False), sm.add_constant(data["x"].to_numpy())
    exact = np.array([sm.GLM(each, terms, family).fit().params for each in f])
    misses = (found.draws.to_numpy().reshape(-1, 2)[::4] - exact) / exact.std(axis=0)
    assert np.sqrt(np.mean(misses**2)) < 0.1  # The GLM's weights follow each draw only to first order.
    theirs, debiased = sm.GLM(data["yes"], terms, family).fit(), fit.project("yes ~ x", link=link).summary()
    assert_allclose(found.classical.coefficients, theirs.params, rtol=1e-4)
    assert np.all(abs(debiased["mean"].to_numpy() - theirs.params) < 0.6 * theirs.bse)


@pytest.mark.slow
def test_idle_inputs_cost_little():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(400, 45))).add_prefix("z")
    data["x"] = 1 * (rng.random(400) < special.expit(data["z40"] ** 2 - 1))
    data["y"] = rng.normal(data["x"] + data["z40"] ** 2 + data["z3"])
    few, many = (
        small_fit(data, "adaptive", inputs=inputs, draws=150, tune=200).contrast("x").summary().iloc[0]
        for inputs in (["x", "z3", "z40"], None)
    )
    assert abs(many["mean"] - few["mean"]) < few["sd"] and many["sd"] < 1.25 * few["sd"]
