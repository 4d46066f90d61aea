"""Censored values that are skewed, or that lie between two limits."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import small_fit

import bestline
from bestline.families import censoring
from bestline.families.gengamma import GeneralisedGamma
from bestline.zoo.default import graph


@pytest.mark.parametrize(
    ("shape", "sigma", "known"),
    [(1, 0.5, stats.weibull_min(2, scale=3 / special.gamma(1.5))), (0.5, 0.5, stats.gamma(4, scale=0.75))],
    ids=["Weibull", "gamma"],
)
def test_the_generalised_gamma_holds_the_usual_ones(shape, sigma, known):
    family, y = GeneralisedGamma(shape), np.array([0.1, 1, 3, 12])
    assert_allclose(family.log_density(y, np.log(3), sigma, 1), known.logpdf(y))
    assert_allclose(family.log_tail(y, np.log(3), sigma, 1, is_upper=True), known.logsf(y), atol=1e-12)


def with_non_detects(y):
    limit = np.quantile(y, 0.35)
    return [f"<{limit:.4f}" if value < limit else f"{value:.4f}" for value in y]


@pytest.mark.slow
def test_lognormal_non_detects_keep_their_mean_and_stay_positive(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 2, 200)
    fit = small_fit({"x": x, "y": with_non_detects(np.exp(rng.normal(x, 0.8)))}, "adaptive")
    mean = fit.project("y ~ 1").summary()
    assert abs(mean["mean"].item() - np.exp(x + 0.32).mean()) < 3 * mean["sd"].item() < 1.5
    assert fit.predict({"x": [0]})["y_lower"].item() > 0 and "gengamma" in repr(fit)
    fit.save(tmp_path / "fit.nc")
    assert bestline.load(tmp_path / "fit.nc").project("y ~ 1").summary().equals(mean)


@pytest.mark.parametrize(("centre", "options"), [(50, {}), (0, {}), (4, {"family": "gaussian"})])
def test_narrow_or_negative_or_declared_noise_stays_normal(centre, options):
    rng = np.random.default_rng(0)
    table = {"x": (x := rng.uniform(0, 2, 80)), "y": with_non_detects(rng.normal(centre + x, 1.5))}
    assert (
        small_fit(table, "adaptive", method="optimize", **options)._result.observations.structure.family == "gaussian"
    )


@pytest.mark.parametrize("spelling", ["{} to {}", "[{}, {}]"])
def test_values_between_two_limits_give_the_interval_regression(spelling):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, 200)
    lower = 3 * np.floor(rng.normal(x - 1, 1) / 3)

    def loss(point):
        noise = stats.norm(point[0] + point[1] * x, np.exp(point[2]))
        return -np.sum(np.log(noise.cdf(lower + 3) - noise.cdf(lower)))

    best = optimize.minimize(loss, [0, 1, 0.5]).x
    fit = small_fit({"x": x, "y": [spelling.format(end, end + 3) for end in lower]}, "straight", draws=500)
    found = fit.project("y ~ x", debias=False).summary()
    assert_allclose((found["mean"] - best[:2]) / found["sd"], 0, atol=0.25)
    # Their middles alone would put the noise near 1.3.
    assert np.median(fit._result.draws.values["noise_sd"]) == pytest.approx(np.exp(best[2]), rel=0.05)


def test_limits_the_wrong_way_round_are_refused():
    with pytest.raises(bestline.InputError, match="5 to 2"):
        small_fit({"x": range(5), "y": ["1 to 2", "5 to 2", "3", "4", "6"]}, "adaptive")


@pytest.mark.slow
def test_a_positive_response_in_bins_keeps_its_slope():
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 1, 150)
    lower = np.floor(rng.normal(10 + 5 * x, 2) / 3) * 3
    fit = small_fit({"x": x, "y": [f"{each:g} to {each + 3:g}" for each in lower]}, "adaptive", family="gengamma")
    slope = fit.project("y ~ x").summary().loc["x"]
    assert abs(slope["mean"] - 5) < 3 * slope["sd"] < 3


def test_an_intervals_chance_survives_far_from_the_rows():
    y, log_mean = np.array([9.0, 12, 15]), pt.scalar()
    with pm.Model() as model:
        censored = censoring.arrays(np.full((2, 3), np.inf), y, np.full(3, 1.5))
        link = log_mean * pt.ones(3)
        graph.observe("y", GeneralisedGamma(0.7), link, pt.full(3, 0.2), np.ones(3), y, censored)
    density = pytensor.function([log_mean], model.logp(), mode="FAST_COMPILE")
    assert max(density(-20.0), density(20.0)) < -100 < density(np.log(12))
