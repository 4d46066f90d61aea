"""What each family says in NumPy, against its own PyMC distribution."""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.othermod.betareg import BetaModel
from support import small_fit

import bestline
from bestline.data.observations import observe
from bestline.families import FAMILIES, family_named
from bestline.families.beta import Beta
from bestline.families.binomial import Bernoulli, BetaBinomial, Binomial
from bestline.families.count import NegativeBinomial, Poisson
from bestline.families.gamma import Gamma
from bestline.families.gaussian import Gaussian
from bestline.posterior.basis.frame import Design, ModelFrame, Scatter


@pytest.mark.parametrize(
    ("family", "size"),
    [(Gaussian(), 0.5), (Bernoulli(), 1), (BetaBinomial(), 9), (NegativeBinomial(), 2.5), (Gamma(), 1)],
)
def test_the_mean_and_variance_are_the_distributions(family, size):
    link, size = np.full(40_000, 0.7), np.full(40_000, float(size))
    y, mean = family.draw(link, 0.2, size, np.random.default_rng(0)), family.mean(link)
    fixed, scaled = family.variances(mean, size)
    assert abs(y.mean() - mean[0]) < 4 * stats.sem(y) and family.link(mean)[0] == pytest.approx(0.7)
    squares = (y - mean) ** 2
    assert abs(squares.mean() - (fixed + scaled * 0.2**2)[0]) < 4 * stats.sem(squares)


@pytest.mark.parametrize("family", [*map(family_named, FAMILIES), Bernoulli(), Binomial(), Poisson()], ids=repr)
def test_scipys_distribution_is_pymcs(family):
    rng = np.random.default_rng(0)
    link, scale = rng.normal(size=30), rng.uniform(0.01, 0.6, 30)
    size = np.ones(30) if type(family) is Bernoulli else rng.integers(2, 9, 30).astype(float)
    count = family.count(family.draw(link, scale, size, rng), size)
    distribution, parameters = family.distribution(*map(pt.as_tensor, (link, scale, size)))
    tails = {partial(family.log_tail, is_upper=False): pm.logcdf, partial(family.log_tail, is_upper=True): pm.logccdf}
    for ours, theirs in ({family.log_density: pm.logp} | (tails if family.may_be_censored else {})).items():
        expected = theirs(distribution.dist(**parameters), count).eval(mode="FAST_COMPILE")
        assert_allclose(ours(count, link, scale, size), expected, rtol=1e-7)


@pytest.mark.parametrize("sd", [0.1, 1, 6])
def test_the_logistic_is_averaged_accurately(sd):
    exact = stats.norm(1.3, sd).expect(special.expit)
    assert_allclose(Bernoulli().mean(np.array([1.3]), np.array([sd**2])), exact, atol=1e-4)


def test_a_score_by_differences_is_on_the_links_scale():
    class ByDensity(Beta):
        is_exponential = False

    y, link, precision = np.array([0.1, 0.3, 0.6]), np.full(3, -1.0), 25
    data = observe(pd.DataFrame({"x": [1, 2, 3], "y": y}), "y")
    frame = ModelFrame(data, Design(None, None, 0.0, 1.0), Scatter(ByDensity(), np.ones(3), (1, 0), (), ()))
    working, mean = frame.working(link, 0.2), special.expit(link)
    expected = special.logit(y) - special.digamma(mean * precision) + special.digamma((1 - mean) * precision)
    score = (working.response - link) / (working.fixed + working.scaled * 0.2**2)
    assert_allclose(score, precision * mean * (1 - mean) * expected, rtol=1e-3)


def skewed(family, rows, seed=0, unit=1.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    mean = np.exp(1 + 0.5 * x) if family == "gamma" else special.expit(-1 + 0.5 * x)
    return {"x": x, "y": unit * rng.gamma(2, mean / 2) if family == "gamma" else rng.beta(8 * mean, 8 * (1 - mean))}


@pytest.mark.slow
@pytest.mark.parametrize(("family", "link"), [("gamma", "log"), ("beta", "logit")])
def test_a_straight_fit_is_the_classical_regression(family, link):
    data = skewed(family, 400)
    terms = np.column_stack([np.ones(400), data["x"]])
    classical = (
        GLM(data["y"], terms, families.Gamma(families.links.Log())) if link == "log" else BetaModel(data["y"], terms)
    )
    theirs = classical.fit(disp=0)
    line = small_fit(data, "straight", family=family, draws=1000).project("y ~ x", link=link, debias=False)
    assert_allclose((line.summary()["mean"] - theirs.params[:2]) / theirs.bse[:2], 0, atol=0.2)
    assert_allclose(line.summary()["sd"], theirs.bse[:2], rtol=0.1)
    assert line.classical.name == {"gamma": "gamma GLM", "beta": "logistic GLM"}[family]


@pytest.mark.slow
@pytest.mark.parametrize(("family", "truth"), [("gamma", np.e), ("beta", special.expit(-1))])
def test_f_is_the_mean_in_a_long_table(family, truth):
    fit = small_fit(skewed(family, 4000), "adaptive", family=family)
    for found in (fit.predict({"x": [0]}).iloc[0], fit.project("y ~ 1", {"x": 0}).summary().iloc[0]):
        assert abs(found["mean"] - truth) < 4 * found["sd"] < 0.15 * truth


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gamma", "beta"])
def test_intervals_and_bands_hold(family):
    hits, inside = [], []
    for seed in range(60):
        fit, new = (
            small_fit(skewed(family, 60, seed), "adaptive", family=family, draws=150, tune=150),
            skewed(family, 50, 99 + seed),
        )
        slope = fit.project("y ~ x", link="log" if family == "gamma" else "logit").summary().loc["x"]
        hits.append(slope["lower"] < 0.5 < slope["upper"])
        inside.append(fit.predict(new).assign(y=new["y"]).eval("y_lower < y < y_upper").mean())
    assert np.mean(hits) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 60) and abs(np.mean(inside) - 0.95) < 4 * stats.sem(inside)


@pytest.mark.slow
def test_a_gamma_fit_follows_the_responses_units():
    usual, tiny = (
        small_fit(skewed("gamma", 60, unit=u), "adaptive", family="gamma").project("y ~ x") for u in (1, 1e-12)
    )
    assert_allclose(((tiny.summary() / 1e-12 - usual.summary()).T / usual.summary()["sd"]), 0, atol=0.4)


@pytest.mark.parametrize(
    ("family", "value", "options", "message"),
    [
        ("gamma", 0, {}, "is 0 in row 3, but the gamma family needs it above 0"),
        ("beta", 1, {}, "is 1 in row 3, but the beta family needs it strictly between 0 and 1"),
        ("beta", 0.5, {"trials": 10}, "trials is for the binomial family"),
        ("gamma", 0.5, {"standard_errors": 0.1}, "cannot be combined with the gamma family"),
    ],
)
def test_a_response_out_of_the_familys_range_is_refused(family, value, options, message):
    data = skewed("beta", 20)
    data["y"][3] = value
    with pytest.raises(bestline.InputError, match=message):
        small_fit(data, "adaptive", family=family, **options)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "slope"), [(0.1, 0.5), (20, 5)])
def test_gamma_takes_a_very_skewed_response_and_one_over_decades(shape, slope):
    x = np.linspace(-1.7, 1.7, 100)
    y = np.random.default_rng(0).gamma(shape, np.exp(slope * x) / shape)
    fit = small_fit({"x": x, "y": y}, "adaptive", family="gamma", independent=True)
    band, f = fit.predict({"x": x}), np.exp(slope * x)
    assert np.mean((band["lower"] < f) & (f < band["upper"])) > 0.8
    assert np.median(np.abs(np.log(band["mean"] / f))) < 0.3 / np.sqrt(shape)
