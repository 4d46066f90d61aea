"""`from_pymc`, against answers that are known without it."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from support import curve, fixed_gp, sites, surface, textbook_gp

import bestline
from bestline.diagnostics.predictive import loo_tree
from bestline.diagnostics.trees import convergence_table

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")
SAMPLING = {"chains": 2, "cores": 1, "random_seed": 0, "progressbar": False}


def as_trace(**draws):
    dims = {name: ("chain", "draw", *(f"{name}_{k}" for k in range(v.ndim - 2))) for name, v in draws.items()}
    return xr.DataTree.from_dict({"posterior": xr.Dataset({name: (dims[name], v) for name, v in draws.items()})})


@pytest.fixture(scope="module")
def saturation():
    rng = np.random.default_rng(0)
    dose = rng.uniform(0.2, 10, 40)
    data = pd.DataFrame({"dose": dose, "rate": 10 * dose / (2 + dose) + 0.2 * rng.standard_t(3, 40)})
    with pm.Model(coords={"row": range(40)}) as model:
        x = pm.Data("x", dose, dims="row")
        top, half, scale = pm.LogNormal("top", 2, 1), pm.LogNormal("half", 0, 1), pm.HalfNormal("scale", 1)
        f = pm.Deterministic("mean", top * x / (half + x), dims="row")
        pm.StudentT("y", nu=3, mu=f, sigma=scale, observed=data["rate"], dims="row")
        trace = pm.sample(2000, tune=500, **SAMPLING)
    return bestline.from_pymc(model, trace, data, response="rate", inputs={"dose": "x"}, f="mean"), data


@pytest.mark.slow
def test_a_curve_under_student_noise_projects_draw_by_draw(saturation):
    fit, _ = saturation
    line, posterior = fit.project("rate ~ dose", {"dose": stats.uniform(1, 4)}), fit.trace["posterior"]
    top, half = posterior["top"].to_numpy(), posterior["half"].to_numpy()
    slopes = integrate.quad_vec(lambda x: (x - 3) * top * x / (half + x) / 4, 1, 5)[0] / (16 / 12)
    assert_allclose(line.draws.sel(term="dose"), slopes, atol=0.02 * slopes.std())
    assert_allclose(line.summary().loc["dose", ["lower", "upper"]], np.quantile(slopes, [0.025, 0.975]), rtol=1e-3)
    rise = top * (5 / (half + 5) - 1 / (half + 1)) / 4
    assert line.average_derivative().loc["dose", "mean"] == pytest.approx(rise.mean(), rel=1e-3)
    assert not line.warnings and "is healthy" in fit.notes[0] and 0.9 < line.explained < 1


@pytest.mark.slow
def test_it_predicts_with_the_models_own_noise(saturation):
    fit, _ = saturation
    posterior, row = fit.trace["posterior"], fit.predict({"dose": [3.0]}, 0.8).iloc[0]
    f, scale = (posterior["top"] * 3 / (posterior["half"] + 3)).to_numpy(), posterior["scale"].to_numpy()
    assert_agrees(row, {"mean": f.mean(), "sd": f.std()}, 1000)
    below = [stats.t(3, f, scale).cdf(row[end]).mean() for end in ("y_lower", "y_upper")]
    assert_allclose(below, [0.1, 0.9], atol=4 * 0.3 / np.sqrt(1000))


@pytest.mark.slow
def test_it_reports_and_leaves_the_model_alone(saturation, tmp_path):
    fit, data = saturation
    fit.project("rate ~ dose", {"dose": stats.uniform(1, 4)}).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") == 7 and "no closed form" in page and "your own PyMC model" in page
    assert stats.kstest(fit.loo_pit(), "uniform").pvalue > 0.001 and fit.plot().axes[0].has_data()
    assert fit.predictive(prior=True)["prior_predictive"]["y"].shape[-1] == 40
    assert_array_equal(fit.pymc_model["x"].get_value(), data["dose"])
    assert set(fit.model.named_vars) == {"x", "top", "half", "scale", "mean", "y"}
    assert "log_likelihood" not in fit.trace.children


@pytest.mark.slow
def test_what_needs_a_closed_form_says_so(saturation, tmp_path):
    fit, _ = saturation
    line = fit.project("rate ~ dose")
    for call in (fit.check, fit.log_evidence, line.check, line.suggest, line.sensitivity, lambda: fit.plot("exact")):
        with pytest.raises(bestline.InputError, match="one of bestline's own models"):
            call()
    with pytest.raises(bestline.InputError, match="one of bestline's own models"):
        bestline.calibrate(line)
    with pytest.raises(bestline.InputError, match="save its trace"):
        fit.save(tmp_path / "fit.nc")


def assert_agrees(found, expected, draws):
    """To four Monte Carlo errors of a mean and of an sd."""
    assert_allclose((found["mean"] - expected["mean"]) / expected["sd"], 0, atol=4 / np.sqrt(draws))
    assert_allclose(found["sd"], expected["sd"], rtol=4 / np.sqrt(2 * draws))


@pytest.mark.slow
@pytest.mark.parametrize("data", [curve(), surface()])
def test_a_marginal_gp_gives_the_closed_form(data):
    names = list(data.columns[:-1])
    with pm.Model() as model:
        gp = pm.gp.Marginal(cov_func=1.5**2 * pm.gp.cov.ExpQuad(len(names), ls=0.8))
        gp.marginal_likelihood("y", data[names].to_numpy(), data["y"].to_numpy(), sigma=pm.HalfNormal("noise", 1))
        gp.conditional("f", pm.Data("new", np.zeros((3, len(names)))))
    trace = as_trace(noise=np.full((2, 400), 0.1))
    fit = bestline.from_pymc(model, trace, data, response="y", inputs=dict.fromkeys(names, "new"))
    over = dict.fromkeys(names, stats.norm(0.2, 0.4))
    line = fit.project("y ~ .", over)
    assert_agrees(line.summary(), fixed_gp(data).project("y ~ .", over).summary(), 800)
    assert_agrees(fit.predict(data[:3]), fixed_gp(data).predict(data[:3]), 800)
    assert not line.warnings and "reuse the residuals" in " ".join(fit.notes)
    noise, x, y = trace["posterior"]["noise"][0, 0].item(), data[names].to_numpy(), data["y"].to_numpy()
    mean, variance = textbook_gp(x[1:], y[1:], x[:1], noise_sd=noise)
    expected = stats.norm(mean.item(), np.sqrt(variance.item() + noise**2)).logpdf(y[0])
    assert loo_tree(fit._result)["log_likelihood"]["y"][0, 0, 0].item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_a_hilbert_space_gp_gives_the_exact_gps_answer():
    data = curve(noise=0.3)
    with pm.Model() as model:
        gp = pm.gp.HSGP([30], L=[7], cov_func=1.5**2 * pm.gp.cov.ExpQuad(1, ls=0.8))
        pm.Normal("y", gp.prior("f", pm.Data("x", data[["x"]].to_numpy())), 0.3, observed=data["y"])
        trace = pm.sample(1000, tune=500, **SAMPLING)
    line = bestline.from_pymc(model, trace, data, response="y", inputs=["x"]).project("y ~ x", {"x": stats.norm()})
    assert_agrees(line.summary(), fixed_gp(data, noise_sd=0.3).project("y ~ x", {"x": stats.norm()}).summary(), 500)


def test_categories_arrive_as_codes():
    data, rng = sites(), np.random.default_rng(0)
    with pm.Model() as model:
        site, x = pm.Data("site", pd.Categorical(data["site"]).codes.astype(int)), pm.Data("x", data["x"])
        pm.Normal("y", pm.Deterministic("f", pm.Normal("level", shape=3)[site] + x), observed=data["y"])
    level = rng.normal(size=(2, 20, 3))
    fit = bestline.from_pymc(model, as_trace(level=level), data, response="y", inputs=["x", "site"])
    pm.set_data({"x": np.zeros(2)}, model)
    assert_allclose(fit.project("y ~ x + site").draws[..., 2:], level[..., 1:] - level[..., :1])


@pytest.mark.parametrize(
    ("held", "f", "options", "message"),
    [
        (lambda x: x, lambda x: x - x.mean(), {}, "which other inputs"),
        (lambda x: x / 2, lambda x: x, {}, "table's units"),
        (lambda x: x, lambda x: x * np.arange(20.0), {}, "cannot be evaluated at new inputs"),
        (lambda x: x, lambda x: np.ones(20), {}, "does not follow"),
        (lambda x: x, lambda x: x, {"f": "mu"}, "Unknown variable for f"),
        (lambda x: x, lambda x: x, {"inputs": {"x": "z"}}, "Unknown pm.Data"),
        (lambda x: x, lambda x: x, {"trace": as_trace(b=np.ones((1, 20)))}, "no draws of 'a'"),
        (lambda x: x, lambda x: x, {"trace": None}, "pm.sample returned"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(held, f, options, message):
    with pm.Model() as model:
        x = pm.Data("x", held(curve()["x"].to_numpy()))
        pm.Normal("y", pm.Deterministic("f", pm.Normal("a") * f(x)), observed=curve()["y"])
    arguments = {"trace": as_trace(a=np.ones((1, 20))), "response": "y", "inputs": ["x"]} | options
    with pytest.raises(bestline.InputError, match=message):
        bestline.from_pymc(model, data=curve(), **arguments)


LEVELS = {"low": 0.0, "mid": 10.0, "high": 20.0}


def doses():
    labels = np.repeat(list(LEVELS), 4)
    return pd.DataFrame({"dose": labels, "y": [LEVELS[label] + 0.01 * k for k, label in enumerate(labels)]})


def by_level(codes, rows):
    """A model of `rows` whose draws put each level at its true value, under these codes."""
    with pm.Model() as model:
        level = pm.Normal("level", shape=5)[pm.Data("dose", rows["dose"].map(codes).to_numpy(int))]
        pm.Normal("y", pm.Deterministic("f", level), observed=rows["y"])
    values = np.full(5, -99.0)
    values[list(codes.values())] = [LEVELS[label] for label in codes]
    return model, as_trace(level=np.tile(values, (1, 20, 1)))


@pytest.mark.parametrize("codes", [(0, 1, 2), (1, 2, 0), (3, 1, 4)])
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_categories_keep_the_models_own_codes(codes, order):
    model, trace = by_level(dict(zip(LEVELS, codes)), doses()[order])
    fit = bestline.from_pymc(model, trace, doses(), response="y", inputs=["dose"])
    assert_allclose(fit.predict({"dose": list(LEVELS)})["mean"], list(LEVELS.values()))
    assert not fit.warnings


def test_codes_that_cannot_be_seen_are_warned_of_and_wrong_ones_refused():
    model, trace = by_level({"low": 0, "mid": 1, "high": 2}, doses()[1:])
    (warning,) = bestline.from_pymc(model, trace, doses(), response="y", inputs=["dose"]).warnings
    assert warning.code == "assumed-codes" and "high, low, mid" in warning
    model, trace = by_level({"low": 0, "mid": 1, "high": 1}, doses())
    with pytest.raises(bestline.InputError, match="does not hold the table's 'dose'"):
        bestline.from_pymc(model, trace, doses(), response="y", inputs=["dose"])


@pytest.mark.slow
def test_a_gps_codes_are_found_in_its_training_rows():
    data = doses()
    with pm.Model() as model:
        gp = pm.gp.Marginal(cov_func=400 * pm.gp.cov.ExpQuad(1, ls=0.5))
        gp.marginal_likelihood(
            "y", data["dose"].factorize()[0][:, None] * 1.0, data["y"].to_numpy(), pm.HalfNormal("noise")
        )
        gp.conditional("f", pm.Data("new", np.zeros((2, 1))))
    fit = bestline.from_pymc(model, as_trace(noise=np.full((1, 50), 0.1)), data, response="y", inputs={"dose": "new"})
    assert_allclose(fit.predict({"dose": list(LEVELS)})["mean"], list(LEVELS.values()), atol=0.2)


@pytest.mark.parametrize("observed", ["raw", "logged", "rescaled"])
def test_new_measurements_are_on_the_responses_scale(observed):
    x = np.linspace(0, 1, 400)
    data = pd.DataFrame({"x": x, "y": np.exp(3 + x + 0.2 * np.random.default_rng(0).standard_normal(400))})
    with pm.Model() as model:
        f = pm.Deterministic("f", pm.Normal("a") + pm.Data("x", x))
        if observed == "raw":
            pm.LogNormal("y", f, 0.2, observed=data["y"])
        else:
            factor = 1 if observed == "logged" else 10
            pm.Normal("y", factor * f, factor * 0.2, observed=factor * np.log(data["y"]))
    fit = bestline.from_pymc(model, as_trace(a=np.full((1, 1000), 3.0)), data, response="log(y)", inputs=["x"])
    assert_allclose(fit.predict({"x": [0.5]})[["y_lower", "y_upper"]], [[3.5 - 0.392, 3.5 + 0.392]], atol=0.08)
    assert ("reuse the residuals" in " ".join(fit.notes)) == (observed == "rescaled")


@pytest.mark.slow
def test_a_trace_from_sequential_monte_carlo_serves(tmp_path):
    data = curve()
    with pm.Model() as model:
        pm.Normal("y", pm.Deterministic("f", pm.Normal("a") * pm.Data("x", data["x"])), observed=data["y"])
        trace = pm.sample_smc(200, **SAMPLING)
    fit = bestline.from_pymc(model, trace, data, response="y", inputs=["x"])
    assert_allclose((line := fit.project("y ~ 0 + x")).draws[..., 0], trace["posterior"]["a"])
    line.report(tmp_path / "report.html")
    assert np.isfinite(fit.loo().elpd) and "not judged" in fit.notes[0]


def test_a_repeated_label_hides_no_chain():
    data, draws = curve(), np.random.default_rng(0).normal(size=(2, 100, 3))
    draws[0, :, 0] += 10
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Deterministic("f", pm.Normal("u", shape=3).sum() * pm.Data("x", data["x"])), observed=data["y"]
        )
    trace = as_trace(u=draws)
    trace["posterior"] = trace["posterior"].to_dataset().assign_coords(u_0=["p", "p", "q"])
    fit = bestline.from_pymc(model, trace, data, response="y", inputs=["x"])
    assert list(convergence_table(fit._result)["r_hat"] > 1.5) == [True, False, False]
