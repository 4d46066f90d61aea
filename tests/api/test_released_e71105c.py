"""The same two promises to users of e71105c, for what that release added.

The fixtures were written by that commit. Never regenerate them.
"""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fixtures.version2 import BEYOND, ROWS, answers
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from support import ROOT, curve, sites

import bestline
from bestline import cli

FIXTURES = ROOT / "tests" / "fixtures"
PINNED = json.loads((FIXTURES / "version2.json").read_text())
QUICK = {"adaptive-optimised", "yes-no", "groups"}
NAMES = [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in PINNED]
SUMMARY = ["mean", "sd", "lower", "upper"]
SAMPLING = {"method": "optimize", "seed": 1, "chains": 2, "draws": 50, "progress": False}


@cache
def saved(name):
    return bestline.load(FIXTURES / f"version2-{name}.nc")


def assert_pinned(name, key, found, sds):
    expected = np.array(PINNED[name][key])
    found = np.asarray(found, float)[:, : expected.shape[1]]  # A table may gain columns at its end.
    assert_allclose((found - expected) / expected[:, [1]], 0, atol=sds, err_msg=key)


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_fit_keeps_its_answers(name):
    """The posterior for f is the same. A better debiasing step may refine what comes from it, by under half an sd."""
    found, loo = answers(name, saved(name)), saved(name).loo()
    assert {*found, "loo"} == set(PINNED[name])
    if name != "input-errors":  # That release's quadrature was coarse. The next test has the reference.
        assert_pinned(name, "loo", [[loo.elpd, loo.se]], 0.01)
    for key, table in found.items():
        if name in {"groups", "straight"} and key != "predicted":
            # Their debiasing step is gone. Today's has other widths, and mends a line on curved rows by a remainder.
            table, pinned = np.asarray(table, float), np.array(PINNED[name][key])
            sds = 1 if name == "straight" else 0.5
            assert_allclose((table[:, 0] - pinned[:, 0]) / pinned[:, 1], 0, atol=sds, err_msg=key)
        else:
            assert_pinned(name, key, table, 1e-4 if key == "predicted" else 0.5)


@pytest.mark.slow
def test_the_converted_population_of_true_inputs_is_the_saved_one():
    """Each row's likelihood, by a fine sum over its true input with the trace's own parameters."""
    result = (fit := saved("input-errors"))._result
    data, basis, grid = result.observations, result.f.design.curve, np.linspace(-5, 5, 4001)
    draws = {name: values.reshape(200, -1) for name, values in result.draws.values.items()}
    u = ((grid - basis.centre) / basis.scale - draws["input_centre"]) / (draws["input_sd"] * draws["input_tails"])
    inner = draws["input_tails"] * np.arcsinh(u) - draws["input_skew"]
    population = np.cosh(inner) / np.hypot(1, u) * np.exp(-(np.sinh(inner) ** 2) / 2)
    f = result.f.draw(grid[:, None], np.arange(200), None)
    sd = draws["noise_sd"] * np.exp(draws["noise_tilt"] * basis.even(grid[:, None].clip(basis.low, basis.high)).T)
    sd = np.hypot(sd, 0 if data.errors is None else data.errors[0])
    found = fit.trace["log_likelihood"]["y"].to_numpy().reshape(200, -1)
    for x, error, y, ours in zip(data.x[:, 0], data.by_row["input_errors"][:, 0], data.y, found.T):
        weights = population * stats.norm.pdf(x, grid, error)
        expected = np.log(np.sum(weights * stats.norm.pdf(y, f, sd), axis=1) / weights.sum(axis=1))
        assert abs(np.mean(ours - expected)) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("name", PINNED)
def test_a_saved_fit_is_whole(name, tmp_path):
    fit = saved(name)
    assert {"posterior", "observed_data", "log_likelihood"} <= set(fit.trace.children)
    assert (fit.trace["posterior"].sizes["chain"], fit.trace["posterior"].sizes["draw"]) == (2, 100)
    assert fit.check()["ok"].all() and len(fit.table) == len(fit.trace["observed_data"]["y"])
    assert isinstance(fit.plot(), Figure) and fit.loo_pit().between(0, 1).all()
    assert np.isfinite(fit.predictive()["posterior_predictive"]["y"]).all()
    fit.save(tmp_path / "fit.nc")
    again = bestline.load(tmp_path / "fit.nc")
    assert (again.notes, again.warnings, again.seed) == (fit.notes, fit.warnings, 1)
    assert_pinned(name, "predicted", again.predict(ROWS), 1e-4)
    assert_allclose(again.project("y ~ x", BEYOND).summary(), fit.project("y ~ x", BEYOND).summary(), rtol=1e-6)


def test_a_saved_fit_says_which_release_wrote_it(tmp_path):
    bestline.fit(curve(), response="y", model="polynomial", **SAMPLING).save(tmp_path / "new.nc")
    assert xr.load_datatree(tmp_path / "new.nc").attrs["bestline_version"] == bestline.__version__
    assert xr.load_datatree(FIXTURES / "version2-straight.nc").attrs["bestline_version"] == "0.1.0"


def test_the_new_members_of_a_fit_and_a_projection(tmp_path):
    fit = pickle.loads(pickle.dumps(bestline.fit(curve(f=np.exp), response="y", model="polynomial", **SAMPLING)))
    inverted, simplified = fit.invert([2.0], 0.9, replicates=2, at=None), fit.simplify(tolerance=0.2, level=0.9)
    assert {"reading", "estimate", "lower", "upper", "warning"} <= set(inverted)
    assert {"formula", "error", "lower", "upper", "chosen"} <= set(simplified)
    assert isinstance(fit.plot("invert", inverted), Figure) and isinstance(fit.plot("simplify", simplified), Figure)
    growth = fit.project("y ~ a * exp(k * x)", start={"a": 1, "k": 1}, bounds={"k": (0, None)})
    growth = pickle.loads(pickle.dumps(growth))
    assert list(growth.summary())[:4] == list(growth.predict({"x": [0]}, 0.9))[:4] == SUMMARY
    derived = growth.derive({"doubling": "log(2) / k"}, 0.9)
    assert list(derived)[:5] == [*SUMMARY, "undefined"] and len(growth.derive("2 * a")) == 1
    assert list(fit.project("y ~ x").average_derivative().attrs["units"]) == ["x"]
    assert "beyond-data" in [warning.code for warning in fit.project("y ~ 1", {"x": 9}).warnings]


@pytest.mark.slow
def test_a_report_takes_further_tables(tmp_path):
    fit = saved("adaptive-optimised")
    line = fit.project("y ~ x")
    tables = {"derived": line.derive({"doubled": "2 * x"}), "inverted": fit.invert(10.5), "simplified": fit.simplify()}
    line.report(tmp_path / "report.html", **tables)
    assert "these checks leave out the sampler" in (tmp_path / "report.html").read_text()
    assert all(word in (tmp_path / "report.html").read_text() for word in ("doubled", "10.5", "chosen"))


def test_links_and_their_classical_answers():
    odds = saved("yes-no").project("y ~ x", link="logit")
    assert list(odds.ratios(0.9))[:3] == ["ratio", "lower", "upper"] and odds.least_squares is None
    assert (odds.classical.name, odds.classical.errors) == ("logistic GLM", "Wald")
    assert list(odds.classical.summary(0.9)) == SUMMARY and list(odds.classical.coefficients.index) == odds.terms
    assert len(saved("groups").loo_pit()) == saved("groups").loo().pareto_k.size == 8


def test_least_squares_of_a_weighted_curve_from_a_workbook(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        sites().to_excel(book, sheet_name="other", index=False)
        curve(f=np.exp).assign(n=2).to_excel(book, sheet_name="growth", index=False)
    options = {"weights": "n", "start": {"k": 0.5}, "bounds": {"k": (0, 5)}, "sheet": "growth", "thousands": "none"}
    found = bestline.least_squares(path, "y ~ exp(k * x)", **options)
    assert found.coefficients["k"] == pytest.approx(1, abs=0.05) and isinstance(found.notes, list)


@pytest.mark.slow
def test_models_by_name_and_a_transformed_response():
    data = curve(f=lambda x: 5 + x).assign(n=9, k=lambda table: table["y"].round())
    compared = bestline.compare(data, "k ~ x", models=["adaptive", "straight"], link="logit", trials="n", **SAMPLING)
    assert set(compared.projections) == {"adaptive", "straight"}
    logged = bestline.fit(data, response="log(y)", inputs=["x"], model="polynomial", **SAMPLING)
    assert logged.predict({"x": [0]})["mean"].item() == pytest.approx(np.log(5), abs=0.05)


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (data := sites().assign(n=20, k=lambda table: table["y"].round(), day=range(36), se=0.01)).to_csv("table.csv")
    data[["y"]].head(2).to_csv("readings.csv", index=False)

    def running(command, *words, flags=""):
        assert cli.main([command, *map(str, words), "--json", *flags.split()]) == 0
        return json.loads(capsys.readouterr().out)

    return running


FAST = "--method optimize --seed 1 --chains 2 --draws 50 --quiet"
ABOUT = {"level", "notes", "warnings", "warning_codes"}


def test_the_new_commands_and_keys(run):
    fast, path = f"{FAST} --model polynomial --degree 2", FIXTURES / "version2-trials.nc"
    odds = run("project", path, "y ~ x", flags="--link logit --derive twice=2*x")
    assert {"equation", "warning_codes", "derived"} <= set(odds) and set(odds["derived"]["twice"]) >= set(SUMMARY)
    assert (odds["family"], odds["link"], odds["least_squares"], odds["least_squares_hc3"]) == (
        "binomial",
        "logit",
        {},
        {},
    )
    assert set(odds["classical"]) >= {"name", "errors", "coefficients"} and "ratio" in odds["ratios"]["x"]
    assert set(run("predict", path, flags="--rows table.csv")) >= ABOUT | {"rows", "f", "formula"}
    predicted = run("predict", "table.csv", "y ~ x", flags=f"{fast} --rows table.csv --thousands none")
    assert len(predicted["rows"]) == len(predicted["f"]) == len(predicted["formula"]) == 36
    for readings in ("4 5", "readings.csv"):
        flags = f"{FAST} --model gp --readings {readings} --replicates 2 --at site=south"
        inverted = run("invert", "table.csv", "y ~ x + site", flags=flags)
        assert set(inverted) >= ABOUT and inverted["input"] == "x" and len(inverted["inverted"]) == 2
    assert run("simplify", "table.csv", "y ~ x", flags=f"{fast} --tolerance 5")["simplified"][0]["chosen"]
    flags = f"{FAST} --model gp --inputs x,site --over site=west --start a=1,b=1 --bounds b=0: --derive a/b"
    assert run("fit", "table.csv", "y ~ a + b * x", flags=flags)["coefficients"]["b"]["mean"] == pytest.approx(3, 0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "family", "errors"),
    [
        ("--family binomial --trials n --groups site --link logit", "binomial", "cluster-robust"),
        ("--family count --exposure n --time day --link log --independent", "count", "Newey-West"),
        ("--family gaussian --input-errors x=se --model straight", "gaussian", "HC3"),
    ],
)
def test_the_flags_for_kinds_of_rows(flags, family, errors, run):
    found = run("fit", "table.csv", "k ~ x", flags=f"{FAST} {flags}")
    assert (found["family"], found["classical"]["errors"]) == (family, errors)
