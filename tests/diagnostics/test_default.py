"""The default model's trace, PyMC model and checks, for each kind of rows."""

import pickle
from dataclasses import replace
from functools import cache

import arviz as az
import numpy as np
import pymc as pm
import pytest
from kinds import fit_kind, fitted, table
from numpy.testing import assert_allclose
from support import assert_checks_pass, curve, small_fit

import bestline
from bestline.diagnostics.checks import check_sampler
from bestline.diagnostics.exact import log_priors
from bestline.zoo.default.frame import SampledFrame

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")
QUICK = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
slow = pytest.mark.slow
KINDS = ["plain", "yes-no", *(pytest.param(kind, marks=slow) for kind in ("proportions", "counts", "groups", "time"))]


@cache
def fit_of(kind):
    if kind in {"plain", "summarised"}:
        return small_fit(curve(20 if kind == "plain" else 3000), "adaptive")
    return fitted(kind)


@pytest.mark.parametrize("kind", [*KINDS, "student", "censored", "crossed", "monotone"])
def test_the_exposed_model_has_the_density_that_was_sampled(kind):
    result, model, rng = (fit := fit_of(kind))._result, fit.pymc_model, np.random.default_rng(0)
    sampled, found = result.model.density(result.observations.sorted, result.data), []
    exposed = model.compile_logp(sum=False, mode="FAST_COMPILE")
    rows = SampledFrame(result.observations.sorted, result.data.design)
    # Much further out a row's noise can near its floor, where the sampler's rounding of the data shows.
    for position in sampled.start + rng.normal(0, 0.25, (4, len(sampled.start))):
        free, point = sampled.split(position[None]), {}
        values = rows.named({name: v.reshape(1, -1) for name, v in sampled.report(position[None], rows.labels).items()})
        for rv in model.free_RVs:
            name = model.rvs_to_values[rv].name
            if name.endswith("_log__"):
                point[name] = np.log(values[rv.name][0])
            else:
                point[name] = (free[name] if name in free else values[rv.name]).reshape(-1 if rv.ndim else ())
        found.append(sum(map(np.sum, exposed(point))) - sampled(position)[0])
    assert np.ptp(found) < 1e-6


@pytest.mark.parametrize("kind", KINDS)
def test_pymc_simulates_what_the_trace_holds(kind):
    fit = fit_of(kind)
    name = fit._result.observations.response
    trace, y = fit.trace.isel(draw=slice(0, 300, 3), missing_dims="ignore"), fit.trace["observed_data"]["y"].to_numpy()
    theirs = pm.sample_posterior_predictive(trace, fit.pymc_model, random_seed=0, progressbar=False, **QUICK)
    assert_allclose(theirs["observed_data"][name], y, atol=1e-6)
    theirs = theirs["posterior_predictive"][name].to_numpy().reshape(200, -1)
    ours = fit.predictive()["posterior_predictive"]["y"].to_numpy()[0]
    assert np.all(np.abs(ours.mean(0) - theirs.mean(0)) <= 4.5 * np.sqrt((ours.var(0) + theirs.var(0)) / 200))

    prior = pm.sample_prior_predictive(200, fit.pymc_model, random_seed=0, **QUICK)["prior_predictive"][name]
    ours = fit.predictive(prior=True)["prior_predictive"]["y"].to_numpy()[0]
    theirs, ours = (np.mean(each > np.quantile(y, 0.25), axis=1) for each in (prior[0].to_numpy(), ours))
    assert abs(ours.mean() - theirs.mean()) < 4 * np.sqrt((ours.var() + theirs.var()) / 200)


@pytest.mark.parametrize("kind", KINDS[:4])
def test_pymc_finds_the_same_likelihood_and_priors(kind):
    fit, options = fit_of(kind), {"extend_inferencedata": False, "progressbar": False, **QUICK}
    trace = fit.trace.isel(draw=slice(5), missing_dims="ignore")
    (terms,) = pm.compute_log_likelihood(trace, model=fit.pymc_model, **options).values()
    theirs = terms[0].to_numpy().sum(axis=1)
    if kind == "plain":  # The library's own density is of the standardised response.
        theirs += len(fit.table) * np.log(fit.table["y"].std(ddof=0))
    assert_allclose(theirs, fit._result.posterior.log_likelihood()[:5], rtol=1e-6)
    priors = pm.stats.compute_log_prior(trace, model=fit.pymc_model, **options)
    for name, ours in trace["log_prior"].items():
        assert_allclose(ours, priors[name].to_numpy().reshape(2, 5, -1).sum(axis=2), rtol=1e-6)


def test_sensitivity_scales_each_prior_in_the_samplers_coordinates():
    result = fit_of("plain")._result
    difference = log_priors(result)["noise_sd"] - log_priors(result, in_units=True)["noise_sd"]
    assert_allclose(difference, np.log(result.draws.values["noise_sd"]))


@slow
@pytest.mark.parametrize("kind", ["plain", "groups"])
def test_pymc_samples_the_exposed_model(kind):
    fit = fit_of(kind)
    theirs = pm.sample(300, tune=300, chains=2, cores=1, model=fit.pymc_model, random_seed=0, progressbar=False)
    ours, found = (np.log(trace["posterior"]["noise_sd"]) for trace in (fit.trace, theirs))
    assert abs(ours.mean() - found.mean()) < 4 * ours.std() * np.sqrt(2 / 100)
    pm.compute_log_likelihood(theirs, model=fit.pymc_model, progressbar=False)
    assert np.isfinite(az.loo(theirs).elpd)


@pytest.mark.parametrize("kind", [*KINDS, pytest.param("summarised", marks=slow)])
def test_the_checks_pass_and_fail_for_spoilt_draws(kind):
    result = (fit := fit_of(kind))._result
    assert_checks_pass(fit.check())

    def failures(**changes):
        draws = replace(result.draws, **changes)
        found = check_sampler(replace(result, draws=draws, f=result.posterior_at(draws.values)))
        return set(found.index[~found["ok"]])

    def scaled(prefix, factor):
        is_chosen = np.char.startswith(result.draws.layout.labels["position"][1], prefix)
        return result.draws.free["position"] * np.where(is_chosen, factor, 1)

    if result.observations.structure.family == "gaussian":
        weights = result.draws.values["weights"]
        # A long table is checked on 100 draws, where half an sd gives a z of 5 ± 1 against a limit of about 4.5.
        shift = 1.0 if kind == "summarised" else 0.5
        moved = weights + shift * weights.std(axis=0) * (np.arange(weights.shape[1]) == 0)
        assert "weights[level] mean" in failures(values=result.draws.values | {"weights": moved})
        density = result.model.density(result.observations.sorted, result.data)
        narrowed = density.report(scaled("weights", 0.9), ["weights"])["weights"]
        assert "weights squared distance" in failures(values=result.draws.values | {"weights": narrowed})
    if kind not in {"groups", "time"}:
        assert "turn_below score × value" in failures(free={"position": scaled("turn", 1.6)})


@slow
def test_sensitivity_scales_the_likelihood_of_every_row():
    result = fit_of("summarised")._result
    posterior, rows = result.posterior, result.posterior.rows
    scale = posterior.point["noise_sd"] * rows.growth(posterior.point)
    exact = -np.sum(np.log(scale) + ((rows.y - rows.curve(posterior.point)) / scale) ** 2 / 2, axis=1)
    assert result.data.summary and np.std(posterior.log_likelihood() - exact) < 0.2 * exact.std()


@slow
def test_fits_with_and_without_time_are_compared_on_the_same_rows():
    data = table(1200).round({"x": 0, "y": 0})  # With many ties, which the times would break.
    traces = {time: fit_kind("time", data, time=time, draws=100).trace for time in ("day", None)}
    assert traces["day"]["observed_data"]["y_checked"].equals(traces[None]["observed_data"]["y_checked"])
    ranking = az.compare({str(time): trace for time, trace in traces.items()})
    assert abs(ranking["elpd_diff"]).max() < 10


@pytest.mark.parametrize("kind", [*KINDS, *(pytest.param(k, marks=slow) for k in ("crossed", "input-errors"))])
def test_the_trace_names_every_hyperparameter(kind):
    fit = fit_of(kind)
    names = {name for group in fit.trace.children.values() for name in group.data_vars}
    assert {"length_scale", "turn_below"} <= names and not {"log_sizes", "turns", "noise_coefficients"} & names
    assert {rv.name for rv in fit.pymc_model.free_RVs if not rv.name.endswith("_effects")} <= names
    # The sampler's coordinate for a size is its logarithm, less a constant.
    position = fit.trace["unconstrained_posterior"]["position"]
    scale = next((name for name in ("noise_sd", "dispersion") if name in names), "nonlinearity")
    for name, label in (("length_scale", "length_scale[x]"), (scale, scale + "[x]" * (scale == "nonlinearity"))):
        assert (
            np.ptp(np.log(fit.trace["posterior"][name].to_numpy()) - position.sel(coordinate=label).to_numpy()) < 1e-9
        )


def test_the_prior_is_plotted_as_draws_of_f():
    (axis,) = fit_of("plain").plot("prior").axes
    curves = np.array([line.get_ydata() for line in axis.lines])
    assert len(curves) == 30 and np.median(curves.std(axis=0)) > curve()["y"].std()


@slow
def test_the_trace_holds_counts():
    trace, data = fit_of("proportions").trace, table()
    simulated = trace["posterior_predictive"]["y"].to_numpy()
    assert_allclose(trace["observed_data"]["y"], data["successes"])
    assert np.all(simulated == simulated.round()) and np.all(simulated <= data["n"].to_numpy())
    assert abs(simulated.mean() / data["successes"].mean() - 1) < 0.1


def test_an_optimised_fit_says_so_and_has_its_diagnostics():
    fit = pickle.loads(pickle.dumps(small_fit(curve(), "adaptive", method="optimize")))
    assert "optimised" in fit.notes[0] and "log_prior" not in fit.trace.children
    assert np.isfinite(fit.loo().elpd)
    assert_checks_pass(fit.check())
    with pytest.raises(bestline.InputError, match="sampled by NUTS"):
        fit.project("y ~ x").sensitivity()
