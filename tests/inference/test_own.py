"""`from_pymc`, against answers that are known without it."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from support import curve, fixed_gp, sites, surface

import bestline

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
    assert not line.warnings and "reuse the residuals" in repr(fit)
    with pytest.raises(bestline.InputError, match="term for each row"):
        fit.loo()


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
