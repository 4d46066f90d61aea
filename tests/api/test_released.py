"""The two promises to users of 61dfc34: their saved fits keep their answers, and their programs keep working.

The fixtures were written by that commit. Never regenerate them.
"""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from support import MODELS, ROOT, curve, sites

import bestline
from bestline import cli

FIXTURES = ROOT / "tests" / "fixtures"
CURVED = json.loads((FIXTURES / "version1-curved.json").read_text())
SUMMARY = ["mean", "sd", "lower", "upper"]


@pytest.mark.parametrize("model", [*MODELS, "adaptive-compressed", "gp-compressed"])
def test_saved_fits_with_categories_keep_their_answers(model):
    expected = json.loads((FIXTURES / "version1.json").read_text())[model]
    fit = bestline.load(FIXTURES / f"version1-{model}.nc")
    found = fit.project("y ~ x + site", {"x": stats.norm(3, 1)}).summary()
    assert ("inducing" in " ".join(fit.notes)) == ("compressed" in model) and np.isfinite(fit.loo().elpd)
    assert_allclose((found - pd.DataFrame(expected)).div(found["sd"], axis=0), 0, atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", CURVED)
def test_saved_fits_extrapolate_as_they_did(name, saved_again, tmp_path):
    fit = bestline.load(FIXTURES / f"version1-curved-{name}.nc")
    if saved_again:
        fit.save(tmp_path / "fit.nc")
        fit = bestline.load(tmp_path / "fit.nc")
    line = fit.project("y ~ x", {"x": stats.norm(3, 1)})
    # Landmarks are picked by comparing nearly equal numbers, so another machine's rounding can move a projection.
    answers = {
        "beyond": (line.summary(), 0.01),
        "below": (fit.project("y ~ x + I(x**2)", {"x": stats.uniform(-2, 3)}).summary(), 0.01),
        "observed": (fit.project("y ~ .").summary(), 1e-4),
        "derivative": (line.average_derivative(), 0.01),
        "predicted": (fit.predict({"x": [-2, -0.3, 1.5, 3.2, 4, 8], "z": [0, -4, 0.5, 1, 4, 0]}), 1e-4),
    }
    for key, (found, sds) in answers.items():
        expected = np.array(CURVED[name][key])
        assert_allclose((found - expected) / expected[:, [1]], 0, atol=sds, err_msg=key)


@pytest.fixture(scope="module")
def fit():
    model = bestline.GaussianProcess(
        length_scale=None, signal_sd=2, noise_sd=None, kernel="squared-exponential", exact_rows=50, basis_size=20
    )
    sampling = {"method": "nuts", "seed": 1, "chains": 2, "draws": 200, "tune": 200, "cores": 1, "target_accept": 0.9}
    columns = {"response": "y", "inputs": ["x"], "categorical": None, "standard_errors": "se"}
    return bestline.fit(data=curve().assign(se=0.01), model=model, progress=False, **columns, **sampling)


def test_every_member_of_a_fit(fit, tmp_path):
    assert isinstance(fit, bestline.Fit) and (fit.seed, fit.model.signal_sd) == (1, 2)
    assert all(isinstance(sentence, str) for sentence in [*fit.warnings, *fit.notes])
    assert list(fit.predict(rows={"x": [0]}, level=0.9)) == [*SUMMARY, "y_lower", "y_upper"]
    assert list(fit.check()) == ["sampled", "closed_form", "z", "ok"]
    assert fit.trace["posterior"]["noise_sd"].shape == (2, 200) and fit.trace["constant_data"]["signal_sd"] == 2
    assert_allclose(fit.trace["observed_data"]["y"], curve()["y"])
    assert isinstance(fit.pymc_model, pm.Model) and fit.pymc_model.observed_RVs[0].name == "y"
    assert fit.loo().pareto_k.size == len(fit.loo_pit()) == 20
    assert fit.predictive(prior=False)["posterior_predictive"]["y"].shape[-1] == 20
    assert fit.predictive(prior=True)["prior_predictive"]["y"].shape[-1] == 20
    fit.save(path=tmp_path / "fit.nc")
    assert bestline.load(path=tmp_path / "fit.nc").seed == 1


@pytest.mark.parametrize(
    "kind", ["fit", "trace", "rank", "exact", "loo-pit", "coverage", "predictive", "prior-predictive"]
)
def test_every_plot_of_a_fit(kind, fit):
    assert isinstance(fit.plot(kind=kind), Figure)


def test_every_member_of_a_projection(fit, tmp_path):
    line = fit.project(formula="y ~ x", over={"x": [-1, 0, 1]}, weights=[1, 2, 1])
    assert isinstance(line, bestline.Projection) and line.terms == ["Intercept", "x"]
    assert list(line.summary(level=0.9)) == list(line.average_derivative(level=0.9)) == SUMMARY
    assert line.draws.dims == ("chain", "draw", "term") and isinstance(line.warnings, list)
    assert 0 < line.explained <= 1 and line.beyond_data == 0
    assert list(line.least_squares.coefficients.index) == line.terms
    assert line.decide(loss="absolute", under=3, over=1)["x"] > line.decide()["x"]
    assert line.probability(term="x", above=0, below=100) > 0.99
    assert list(line.suggest(k=2, candidates={"x": [-1, 1]})) == ["x", "narrowing"]
    assert line.check()["ok"].all() and list(line.sensitivity()) == ["prior", "likelihood", "diagnosis"]
    for kind in ("projection", "remainder", "coefficients", "shift"):
        assert isinstance(line.plot(kind=kind), Figure)
    line.report(path=tmp_path / "report.html")
    assert "<img" in (tmp_path / "report.html").read_text()


def test_every_function_and_model(tmp_path):
    assert issubclass(bestline.InputError, ValueError)
    classical = bestline.least_squares(data=sites(), formula="y ~ x + site", ridge=0, categorical=["site"])
    assert list(classical.summary(level=0.9, errors="hc3")) == SUMMARY and len(classical.residuals) == 36
    assert classical.noise_sd < classical.residual_sd and classical.warnings == []
    assert list(classical.predict(rows=sites())) == ["mean", "y_lower", "y_upper"]

    f = np.outer(np.arange(3), [0, 1, 2])
    drawn = bestline.project_draws(draws=f, rows={"x": [0, 1, 2]}, formula="y ~ x", weights=None, categorical=None)
    assert_allclose([drawn.summary()["mean"]["x"], drawn.decide()["x"], drawn.draws.sel(term="x").mean()], 1)
    assert drawn.terms == ["Intercept", "x"] and drawn.warnings and drawn.probability("x", above=0.5) > 0.6

    models = [
        bestline.Polynomial(degree=2),
        bestline.WeightPrior(degree=3, weight_variance=4, noise_sd=0.5, intercept=True),
        bestline.Adaptive(0, 1, exact_rows=30, basis_size=20),
    ]
    assert (models[2].response_mean, models[2].response_sd) == (0, 1)
    options = {"weights": None, "level": 0.9, "method": "optimize", "draws": 100, "seed": 0}
    compared = bestline.compare(data=curve(), formula="y ~ x", over=None, models=models, **options)
    assert set(compared.loo.index) == set(compared.projections) == {"polynomial", "weight-prior", "adaptive"}
    assert list(compared.coefficients) == SUMMARY and compared.failures == {} and isinstance(compared.warnings, list)
    assert bestline.fit(curve(), response="y", model=models[1], method="optimize").log_evidence() < 0

    running = {"workers": 1, "scheduler": None, "checkpoint": tmp_path / "refits", "progress": False}
    projection = compared.projections["polynomial"]
    scored = bestline.calibrate(projection=projection, repeats=3, level=0.9, draws=20, seed=0, **running)
    assert (scored.repeats, scored.failures) == (3, []) and "coverage" in scored.table


def test_every_command_and_flag(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sites().assign(se=0.01, n=2).to_csv("table.csv", index=False)

    def run(command, file, flags):
        assert cli.main([command, file, "y ~ x", "--json", *flags.split()]) == 0
        return json.loads(capsys.readouterr().out)

    sampling = "--method optimize --seed 1 --chains 2 --draws 50 --tune 50 --target-accept 0.9 --cores 1 --quiet"
    columns = "--inputs x,site --categorical site --standard-errors se"
    answer = run("fit", "table.csv", f"{sampling} {columns} --model gp --kernel matern52 --basis-size 20 --out first")
    tables = {"coefficients", "least_squares", "least_squares_hc3"}
    others = "warnings notes formula target level explained beyond_data model rows seed sampler"
    assert set(answer) >= tables | set(others.split()) and all(list(answer[key]["x"]) == SUMMARY for key in tables)
    families = "normal(2,1) uniform(0,4) lognormal(0,0.5) exponential(1) gamma(2,1) triangular(0,1,4)"
    for family in families.split():
        assert run("project", "first/fit.nc", f"--over x={family} --level 0.9")["level"] == 0.9
    assert "weighted" in run("project", "first/fit.nc", "--over-rows table.csv --weights n")["target"]
    for flag in ("-k", "--count"):
        assert len(run("suggest", "first/fit.nc", f"{flag} 2 --candidates table.csv")["suggestions"]) == 2
    scored = run("calibrate", "table.csv", f"{sampling} --model polynomial --degree 1 --repeats 2 --checkpoint refits")
    assert set(scored) >= {"calibration", "repeats", "failures", "caveat"}
    assert cli.build_parser().parse_args(["calibrate", "fit.nc", "y ~ x", "--scheduler", "here"]).scheduler == "here"
    compared = run("compare", "table.csv", sampling)
    assert set(compared) >= {"models", "failures", "warnings"} and "loo" in compared["models"]["gp"]
    with pytest.raises(SystemExit, match="0"):
        cli.main(["--version"])
