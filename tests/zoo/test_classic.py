import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import assert_checks_pass, curve, fixed_gp, shared, small_fit, surface, textbook_gp
from workbench import benchmarks

import bestline

CUBIC = "y ~ x + I(x**2) + I(x**3)"


def assert_matches(draws, reference):
    draws = np.asarray(draws)
    assert abs(draws.mean() - reference["mean"]) < 4 * az.mcse(draws, method="mean")
    assert abs(draws.std() - reference["sd"]) < 4 * az.mcse(draws, method="sd")


def test_nuts_matches_posteriordb_regression():
    reference = shared("posteriordb/sblrc-blr.json")["quadrature"]["posterior"]
    model = bestline.WeightPrior(1, weight_variance=100, noise_sd=pm.HalfNormal.dist(10), intercept=False)
    posterior = small_fit(shared("posteriordb/sblrc-blr.csv"), model, chains=4, draws=1000).trace["posterior"]
    assert_matches(posterior["noise_sd"], reference["sigma"])
    for k in range(1, 6):
        assert_matches(posterior["weights"].sel(term=f"x{k}"), reference[f"beta[{k}]"])


def stan_gp():
    return bestline.GaussianProcess(pm.Gamma.dist(25, 4), pm.HalfNormal.dist(2), pm.math.sqrt(pm.HalfNormal.dist(1)))


@pytest.mark.slow
def test_nuts_matches_posteriordb_gp():
    reference = shared("posteriordb/gp_pois_regr-gp_regr.json")["quadrature"]["posterior"]
    posterior = small_fit(shared("posteriordb/gp_pois_regr-gp_regr.csv"), stan_gp(), chains=4, draws=1000).trace[
        "posterior"
    ]
    assert_matches(posterior["length_scale"], reference["rho"])
    assert_matches(posterior["signal_sd"], reference["alpha"])
    assert_matches(posterior["noise_sd"] ** 2, reference["sigma"])


@pytest.mark.slow
def test_users_priors_and_their_transforms_match_the_grid():
    assert_checks_pass(small_fit(curve().eval("x = 8 * x"), stan_gp(), draws=1000).check())


@pytest.mark.parametrize(
    "setting",
    [
        *(
            -1,
            "big",
            np.nan,
            [1, 2],
            pm.Normal.dist(),
            pm.Poisson.dist(3),
            pm.LogNormal.dist(0, -1),
            pm.HalfFlat.dist(),
        ),
        pm.HalfNormal.dist(pm.HalfNormal.dist(1)),
        pm.CustomDist.dist(dist=lambda size: pm.LogNormal.dist(size=size)),
    ],
)
def test_an_impossible_setting_is_refused(setting):
    with pytest.raises(bestline.InputError, match="noise_sd"):
        bestline.GaussianProcess(noise_sd=setting)


def test_the_polynomial_posterior_is_least_squares_student_t():
    data = curve()
    found = small_fit(data, "polynomial", draws=5000).project(CUBIC).summary()
    expected = bestline.least_squares(data, CUBIC).summary()
    assert_allclose(found["mean"], expected["mean"])
    # The sd of σ is 19% of σ here, over at least 3,000 effective draws.
    assert_allclose(
        found["upper"] - found["lower"], expected["upper"] - expected["lower"], rtol=4 * 0.19 / np.sqrt(3000)
    )


def test_a_polynomial_with_one_degree_of_freedom_is_checked_by_quantiles():
    table = small_fit(benchmarks.sine(np.random.default_rng(0)), bestline.Polynomial(8), draws=1000).check()
    assert "noise_sd 50%" in table.index
    assert_checks_pass(table)


def test_improper_polynomials_are_refused():
    with pytest.raises(bestline.InputError, match="Too few rows"):
        small_fit(curve(10), bestline.Polynomial(9))
    with pytest.raises(bestline.InputError, match="improper"):
        small_fit(curve(noise=0, f=lambda x: x**2), "polynomial")


@pytest.mark.parametrize("model", ["polynomial", "weight-prior"])
@pytest.mark.parametrize("over", [None, {"x": stats.gamma(3)}])
def test_the_identity_projection_returns_the_weights(model, over, fitted):
    fit = fitted(model)
    assert_allclose(fit.project(CUBIC, over).draws, fit.trace["posterior"]["weights"], atol=1e-9)


@pytest.mark.parametrize("degree", [3, 12])
def test_the_weight_prior_matches_its_formulas(degree):
    data = benchmarks.sine(np.random.default_rng(0))
    fit = small_fit(data, bestline.WeightPrior(degree, weight_variance=50, noise_sd=0.3), method="optimize")
    design, new = np.vander(data["x"], degree + 1, increasing=True), 0.35 ** np.arange(degree + 1)
    covariance = np.linalg.inv(design.T @ design / 0.09 + np.eye(degree + 1) / 50)
    formula = "y ~ x" + "".join(f" + I(x**{k})" for k in range(2, degree + 1))
    ridge = bestline.least_squares(data, formula, ridge=0.09 / (10 * 50)).coefficients
    assert_allclose(fit.project(formula, {"x": stats.uniform(-1, 2)}).summary()["mean"], ridge, atol=1e-7)
    evidence = stats.multivariate_normal(cov=50 * design @ design.T + 0.09 * np.eye(10)).logpdf(data["y"])
    assert fit.log_evidence() == pytest.approx(evidence)
    expected = stats.norm(new @ ridge, np.sqrt(0.09 + new @ covariance @ new)).interval(0.95)
    assert_allclose(fit.predict({"x": [0.35]}).loc[0, ["y_lower", "y_upper"]], expected)


@pytest.mark.parametrize("kernel", ["squared-exponential", "matern52", "matern32", "matern12"])
def test_the_gp_matches_pymcs_own(kernel):
    data, new = surface(), surface(5, seed=1)[["a", "b"]]
    fit = small_fit(data, bestline.GaussianProcess([0.7, 1.9], 1.5, 0.2, kernel), draws=4000)
    family = {"squared-exponential": "ExpQuad"}.get(kernel, kernel.capitalize())
    with pm.Model() as model:
        gp = pm.gp.Marginal(cov_func=1.5**2 * getattr(pm.gp.cov, family)(2, ls=[0.7, 1.9]))
        gp.marginal_likelihood("y", data[["a", "b"]].to_numpy(), data["y"].to_numpy(), sigma=0.2, jitter=0)
        parts = gp._build_conditional(new.to_numpy(), False, False, *gp._get_given_vals(None), 0)
    mean, covariance, evidence = (part.eval(mode="FAST_COMPILE") for part in (*parts, model.logp()))
    assert_allclose(fit.predict(new)[["mean", "sd"]].T, [mean, np.sqrt(np.diag(covariance))], rtol=1e-4)
    assert fit.log_evidence() == pytest.approx(evidence, rel=1e-5)
    operator, draws = np.linalg.pinv(np.c_[np.ones(5), new]), fit.project("y ~ a + b", new).draws
    for k, sd in enumerate(np.sqrt(np.diag(operator @ covariance @ operator.T))):
        assert_matches(draws[..., k], {"mean": operator[k] @ mean, "sd": sd})


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (bestline.GaussianProcess, ["length_scale", "signal_sd", "noise_sd"]),
        (bestline.WeightPrior, ["weight_variance", "noise_sd"]),
    ],
)
def test_optimising_finds_a_maximum_of_the_evidence(model, names):
    best = small_fit(curve(), model(), method="optimize")
    values = {name: best.trace["posterior"][name].mean().item() for name in names}
    for name in names:
        for factor in (0.98, 1.02):
            moved = small_fit(curve(), model(**values | {name: values[name] * factor}), method="optimize")
            assert moved.log_evidence() < best.log_evidence()


def test_known_errors_add_to_the_noise():
    data = curve().assign(se=np.linspace(0, 0.5, 20))
    mean, _ = textbook_gp(data["x"], data["y"], [0.3], noise_sd=np.hypot(0.1, data["se"].to_numpy()))
    assert_allclose(fixed_gp(data, standard_errors="se").predict({"x": [0.3]})["mean"], mean)
    with pytest.raises(bestline.InputError, match="even noise"):
        small_fit(data, "polynomial", standard_errors="se")


def test_a_noise_floor_with_several_inputs_is_reported():
    data = surface(60).eval("y = a**3 + b")
    assert "numerical floor" in " ".join(small_fit(data, method="optimize").warnings)


@pytest.mark.slow
def test_the_cubic_samples_cleanly_and_finds_its_noise():
    fits = [
        bestline.fit(benchmarks.cubic(np.random.default_rng(seed)), response="y", model="gp", seed=seed, progress=False)
        for seed in range(20)
    ]
    assert sum(not fit.trace["sample_stats"]["diverging"].any() for fit in fits) >= 19
    noise = pd.Series([fit.trace["posterior"]["noise_sd"].median().item() for fit in fits])
    assert abs(noise.mean() - 0.001) < 4 * noise.sem()


def test_optimising_says_that_it_ignores_priors():
    model = bestline.GaussianProcess(noise_sd=pm.Truncated.dist(pm.Gamma.dist(2, 1), lower=5))
    assert "prior for noise_sd was ignored" in small_fit(curve(), model, method="optimize").warnings[0]
