"""ArviZ and PyMC, used on a fit as their own users would."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats
from support import MODELS, curve, fixed_gp, small_fit, surface

import bestline
from bestline.diagnostics import predictive

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")
QUICK = {"random_seed": 0, "compile_kwargs": {"mode": "FAST_COMPILE"}}


@pytest.mark.parametrize("model", MODELS)
def test_arviz_reads_the_trace(model, fitted):
    fit = fitted(model)
    assert abs(az.loo(fit.trace).elpd - fit.loo().elpd) < 0.1 * fit.loo().se
    assert "noise_sd" in az.summary(fit.trace).index
    assert az.psense_summary(fit.trace, var_names=["noise_sd"]).loc["noise_sd", "likelihood"] > 0
    for plot in (az.plot_loo_pit, az.plot_ppc_dist, az.plot_trace):
        figure = plot(fit.trace).viz["figure"].item()
        assert figure.axes[0].has_data()
        pyplot.close(figure)


def test_arviz_ranks_the_traces(fitted):
    traces = {"gp": fitted("gp").trace, "line": small_fit(curve(), bestline.Polynomial(1)).trace}
    assert list(az.compare(traces | {"fixed": fixed_gp(curve(), 9).trace}).index[:2]) == ["gp", "line"]


def test_a_large_table_is_checked_on_rows_that_line_up():
    data = curve(700)
    trace = small_fit(data, draws=100).trace
    observed = trace["observed_data"]
    assert_allclose(observed["y"], data["y"])
    assert_allclose(observed["y_checked"], data["y"][observed["checked_row"].to_numpy()])
    assert stats.kstest(az.loo_pit(trace)["y_checked"], "uniform").pvalue > 0.001
    for plot in (az.plot_loo_pit, az.plot_ppc_dist):
        pyplot.close(plot(trace).viz["figure"].item())


def test_a_fit_computes_no_trace_until_asked(monkeypatch, tmp_path):
    monkeypatch.setattr(predictive, "checked_rows", None)
    fit = small_fit(curve())
    fit.save(tmp_path / "fit.nc")
    assert "bestline" in repr(fit.project("y ~ x"))
    with pytest.raises(TypeError):
        _ = fit.trace


def assert_predicts_like_the_fit(fit, data):
    trace = fit.trace.isel(draw=slice(0, 100), missing_dims="ignore")
    simulated = pm.sample_posterior_predictive(trace, model=fit.pymc_model, progressbar=False, **QUICK)
    assert_allclose(simulated["observed_data"]["y"], data["y"])
    y = simulated["posterior_predictive"]["y"].to_numpy().reshape(200, -1)
    expected = fit.predict(data, level=0.5)
    assert np.all(np.abs(y.mean(0) - expected["mean"]) < 5 * y.std(0) / np.sqrt(100))
    inside = (expected["y_lower"].to_numpy() < y) & (y < expected["y_upper"].to_numpy())
    assert abs(inside.mean() - 0.5) < 4 * inside.mean(axis=1).std() / np.sqrt(50)


@pytest.mark.parametrize("model", MODELS)
def test_pymc_predicts_from_the_posterior(model, fitted):
    assert_predicts_like_the_fit(fitted(model), curve())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "model", "method"),
    [
        (curve(), bestline.GaussianProcess(0.8, 1.5, 0.1), "nuts"),
        (curve(150), "gp", "optimize"),
        (surface(), bestline.GaussianProcess(pm.Gamma.dist(4, 2), 2, pm.math.sqrt(pm.HalfNormal.dist(1))), "nuts"),
        (surface(), "adaptive", "optimize"),
    ],
)
def test_also_when_fixed_compressed_or_under_the_users_priors(data, model, method):
    assert_predicts_like_the_fit(small_fit(data, model, method=method), data)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("response", "name"), [("force (N)", "force (N)"), ("m/s", "m_s"), ("noise_sd", "noise_sd_observed")]
)
def test_the_pymc_model_observes_the_response_by_its_name_and_in_its_units(model, response, name):
    data = pd.DataFrame({"x": curve()["x"], response: 100 + 7 * curve()["y"]})
    exposed = small_fit(data, model, response=response, method="optimize").pymc_model
    (observed,) = exposed.observed_RVs
    assert observed.name == name
    assert_allclose(exposed.rvs_to_values[observed].data, data[response])


def test_pymc_simulates_the_prior_that_the_model_states():
    data, model = curve(), bestline.GaussianProcess(pm.LogNormal.dist(-0.5, 1e-3), 2, 0.5)
    prior = pm.sample_prior_predictive(1500, small_fit(data, model, method="optimize").pymc_model, **QUICK)
    y, x = prior["prior_predictive"]["y"].to_numpy()[0], data["x"].to_numpy()
    covariance = 4 * np.exp(-0.5 * (x[:, None] - x) ** 2 / np.exp(-1)) + 0.25 * np.eye(20)
    assert_allclose(y.T @ y / 1500, covariance, atol=4.5 * 4.25 * np.sqrt(2 / 1500))


@pytest.mark.parametrize("model", MODELS[1:])
def test_the_exposed_model_has_the_likelihood_that_was_sampled(model, fitted):
    fit = fitted(model)
    exposed, posterior = pm.model.transform.conditioning.remove_value_transforms(fit.pymc_model), fit.trace["posterior"]
    likelihood, found = exposed.compile_logp(exposed.observed_RVs, mode="FAST_COMPILE"), []
    for draw in range(5):
        point = {variable.name: posterior[variable.name][0, draw].to_numpy() for variable in exposed.free_RVs}
        if "weights" in posterior:
            f = np.polynomial.polynomial.polyval(curve()["x"], posterior["weights"][0, draw].to_numpy())
            found.append(likelihood(point) - stats.norm(f, point["noise_sd"]).logpdf(curve()["y"]).sum())
        else:
            found.append(likelihood(point) - fit._result.posterior.log_evidence()[draw])
    assert np.abs(found).max() < 1e-5 and np.isfinite(exposed.compile_logp(mode="FAST_COMPILE")(point))
