import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import ROOT, curve, surface

pytestmark = pytest.mark.slow


def run(script, folder, *words, status=0, is_quick=True):
    command = [sys.executable, ROOT / script, *words, *["--quick"] * is_quick, "--seed", "1", "--out", folder]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status and "Traceback" not in result.stderr, result.stdout + result.stderr
    return result.stdout


PLOTS = {"trace", "rank", "fit", "projection", "coefficients", "loo-pit", "coverage", "predictive"}


def plots_in(folder):
    return {path.stem for path in folder.glob("*.png")}


# A slip that someone writing each model might make.
SLIPS = {
    "polynomial": {"f, noise_sd, observed": "f, noise_sd**2, observed"},
    "weight_prior": {"pt.sqrt(weight_variance)": "weight_variance"},
    "gp": {"signal_sd**2 * pm": "signal_sd * pm"},
    "adaptive": {"f, sigma, observed": "f, sigma**0.5, observed"},
    "groups": {" + group_slope[groups] * x[:, 0]": ""},
    "crossed": {"subject_level[subject]": "subject_level[item]"},
    "serial": {"-gaps / time_scale": "-gaps * time_scale"},
    "student": {"nu=nu": "nu=nu + 30"},
    "censored": {"censored < 0, y": "censored > 0, y"},
    "binomial": {"pm.math.sigmoid(": "1 - pm.math.sigmoid(", "p=f": "p=1 - f"},
    "count": {"mu=exposure * f": "mu=f"},
    "monotone": {'pm.LogNormal("steps", np.log(y.std()) - 1.5, 1.5': 'pm.Normal("steps", 0, y.std()'},
    "input_errors": {"pm.math.constant(inputs)[noisy].set(true)": "inputs"},
}


@pytest.mark.parametrize("name", SLIPS)
def test_a_script_matches_its_closed_form(name, tmp_path):
    printed = run(f"models/{name}.py", tmp_path, *["--report", "--target-accept", "0.9"] * (name == "count"))
    assert all(words in printed for words in ("pm.Model()", "r_hat", "closed_form", "Pareto k"))
    assert printed.count("Verdict:") == 1 and "its draws match the closed form" in printed.splitlines()[-1]
    assert plots_in(tmp_path) >= PLOTS | {"exact"}
    assert ("bestline.fit" in printed) == (name in {"polynomial", "weight_prior", "gp", "adaptive"})
    if name == "count":
        assert "f at the middle row" in (tmp_path / "report.html").read_text()


@pytest.fixture
def edited(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "models"), prepend=os.pathsep)

    def edited(name, edits):
        source = (ROOT / "models" / f"{name}.py").read_text()
        for old, new in edits.items():
            assert old in source
            source = source.replace(old, new)
        (tmp_path / "mine.py").write_text(source)
        return tmp_path / "mine.py"

    return edited


@pytest.mark.parametrize("name", SLIPS)
def test_a_slip_in_a_model_fails_its_check(name, edited, tmp_path):
    # Nothing after the check bears on the verdict.
    quick = "import workbench.walkthrough as w\nw._OF_FIT = w._OF_PROJECTION = ()\nw.Walk.project = lambda *_: None\n"
    quick += "w.Walk._sensitivity = w.Walk._leave_one_out = w.Walk.project\nif __name__"
    # A lost grouping moves f little in a balanced design, so it takes the script's usual number of draws to show.
    printed = run(edited(name, SLIPS[name] | {"if __name__": quick}), tmp_path, status=1, is_quick=name != "crossed")
    assert printed.splitlines()[-1].startswith("Verdict: FAILED")


def test_a_rougher_prior_still_matches_the_closed_form(edited, tmp_path):
    printed = run(edited("student", {'"length_scale", -1.2': '"length_scale", -3'}), tmp_path)
    assert "its draws match the closed form" in printed.splitlines()[-1]


@pytest.mark.parametrize(
    ("name", "words"), [("groups", ["--groups", "a,b"]), ("crossed", ["--groups", "a"]), ("binomial", [])]
)
def test_rows_that_a_script_is_not_for_are_bad_input(name, words, tmp_path):
    table = curve().assign(a=lambda rows: rows.index % 3, b=lambda rows: rows.index % 4)
    run(f"models/{name}.py", tmp_path, saved(table, tmp_path), "y ~ x", *words, status=2)


def saved(table, folder):
    table.to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"


def test_every_table_is_of_the_edited_prior(edited, tmp_path):
    table = curve().set_axis(["dose (mg)", "yield"], axis=1)
    # Noise of 50 drowns a signal of 0.1, so the rows say nothing: each is predicted as Normal(0, 50).
    edits = {"np.log(y.std()) - 3, 3": "np.log(50), 0.001", "np.log(np.sqrt(np.mean(y**2))), 3": "np.log(0.1), 0.1"}
    printed = run(edited("gp", edits), tmp_path, saved(table, tmp_path), "`yield` ~ `dose (mg)`")
    assert float(printed.split("\nnoise_sd")[1].split()[0]) == pytest.approx(50, rel=0.01)
    elpds = pd.read_csv(tmp_path / "loo.csv").filter(like="elpd")
    assert elpds.shape[1] == 2
    for _, elpd in elpds.items():
        assert_allclose(elpd, stats.norm(0, 50).logpdf(table["yield"]), atol=0.001)


def test_a_student_likelihood_is_reported_without_a_closed_form(edited, tmp_path):
    x = np.linspace(0, 1, 40)
    table = pd.DataFrame({"t": x, "v": 2 * x + np.random.default_rng(0).normal(0, 0.02, 40) + 9 * (x == x[30])})
    edits = {'pm.Normal("y", f, noise_sd': 'pm.StudentT("v", nu=2, mu=f, sigma=noise_sd', "DEGREE = 3": "DEGREE = 1"}
    (tmp_path / "exact.png").touch()
    printed = run(edited("polynomial", edits | {"exact=exact": "exact=None"}), tmp_path, saved(table, tmp_path))
    assert "Verdict: NOT CHECKED" in printed
    assert float(printed.split("\nt  ")[1].split()[0]) == pytest.approx(2, abs=0.05)  # Least squares gives 2.7.
    assert plots_in(tmp_path) == PLOTS and pd.read_csv(tmp_path / "loo.csv")["elpd ArviZ"].median() > 2


def test_a_script_with_numpy_features_takes_counts_under_any_names(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "models"), prepend=os.pathsep)
    (tmp_path / "mine.py").write_text(COUNTS)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=200), "site": np.resize(list("cab"), 200), "years": 50.0})
    table["cases"] = rng.poisson(50 * np.exp(0.5 * table["age"] + (table["site"] == "c")))
    table.to_csv(tmp_path / "data.csv", index=False)
    printed = run(tmp_path / "mine.py", tmp_path, tmp_path / "data.csv", "cases ~ age + site", "--exposure", "years")
    found = [float(printed.split(f"\n{term} ")[1].split()[0]) for term in ("age", "site[T.c]")]
    assert_allclose(found, [0.5, 1], atol=0.08)
    assert plots_in(tmp_path) == PLOTS | {"prior-predictive"}


COUNTS = """
import numpy as np
import pymc as pm
from workbench import benchmarks
from workbench.graph import features_at
from workbench.walkthrough import walk_through

def build(inputs, y, exposure):
    with pm.Model() as model:
        weights = pm.Normal("weights", 0, pm.LogNormal("size", 0, 0.2, initval=2.0), shape=inputs.shape[1])
        f = pm.Deterministic("f", pm.math.exp(features_at(np.asarray, inputs) @ weights))
        pm.NegativeBinomial("y", mu=exposure * f, alpha=pm.LogNormal("shape", 5, 1), observed=y)
    return model

raise SystemExit(walk_through(build, None, benchmarks.counts, "y ~ x", link="log", family="count", exposure="exposure"))
"""


def test_a_model_script_takes_a_file(tmp_path):
    printed = run("models/gp.py", tmp_path, saved(surface(), tmp_path))
    assert "length_scale[1]" in printed and "fixed for both" in printed and "match the closed form" in printed


@pytest.mark.parametrize("name", ["sine", "cubic", "calibration", "accuracy", "design", "laws"])
def test_studies(name, tmp_path):
    run(f"analysis/{name}.py", tmp_path, "--workers", "1", *["--draws", "60"] * (name == "calibration"))
    failures = [table["failed"].sum() for table in map(pd.read_csv, tmp_path.glob("*.csv")) if "failed" in table]
    assert failures and not any(failures) and list(tmp_path.glob("*.png"))


@pytest.mark.parametrize(
    ("name", "table", "miss"), [("effects", "effects", "rms error"), ("assay", "read-back", "median error")]
)
def test_a_study_beside_rivals(name, table, miss, tmp_path):
    run(f"analysis/{name}.py", tmp_path, "--workers", "1")
    scores = pd.read_csv(tmp_path / f"{table}.csv")
    assert not scores["failed"].any() and scores[miss].between(0, 0.7).all()


def test_the_accuracy_study_scores_what_is_known(tmp_path):
    run("analysis/accuracy.py", tmp_path, "--cases", "curves", "--workers", "1")
    gains = pd.read_csv(tmp_path / "curves-groups.csv", index_col=["group", "method"])["gain"]
    assert gains["cubic", "bestline"] > 50 and gains["cubic", "stock GP"] > 5 and gains["cubic", "least squares"] == 1


def test_the_noticing_study(tmp_path):
    run("analysis/noticing.py", tmp_path, "--workers", "1")
    rates = pd.read_csv(tmp_path / "rates.csv", index_col=0)
    assert not rates["failed"].any() and rates.loc["AR(0.8)", "allowed for"] == 1 < rates.loc["AR(0.8)", "width"]


def test_the_speed_study(tmp_path):
    parts = ["curves", "large_tables", "both_forms", "growth", "million"]
    run("analysis/speed.py", tmp_path, "--parts", *parts)
    curves, large, forms, growth, million = (pd.read_csv(tmp_path / f"{part}.csv", index_col=0) for part in parts)
    # Solving is one step of the whole projection, and the command's memory is its own, not this process's.
    assert curves["bestline, s"].is_monotonic_increasing and large["peak memory, MB"].between(100, 1000).all()
    assert len(large) == 1 and (forms < 0.5).all(axis=None)
    assert (growth > 0).all(axis=None) and list(million.index) == ["Gaussian", "yes or no"]


def test_the_follow_up_study(tmp_path):
    run("analysis/follow_ups.py", tmp_path, "--workers", "1")
    held, forecasts = (pd.read_csv(tmp_path / f"{name}.csv", index_col=0) for name in ("coverage", "forecasts"))
    assert not held["failed"].any() and not forecasts["failed"].any()
    errors = held.loc[["error in the best setting", "error in the best setting, by a quadratic surface"], "mean"]
    assert errors.is_monotonic_increasing


def test_the_random_study(tmp_path):
    run("analysis/random_problems.py", tmp_path, "--workers", "1", "--without", "mgcv")
    scores = pd.read_csv(tmp_path / "by-all.csv", index_col="method")
    assert not scores["failed"].any() and scores.loc["least squares", "gain"] == 1 < scores.loc["bestline", "gain"]
