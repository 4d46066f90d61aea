import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import ROOT, surface

pytestmark = pytest.mark.slow


def run(script, folder, *words):
    result = subprocess.run(
        [sys.executable, ROOT / script, *words, "--quick", "--seed", "1", "--out", folder],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("name", ["adaptive", "gp", "polynomial", "weight_prior"])
def test_model_scripts(name, tmp_path):
    printed = run(f"models/{name}.py", tmp_path)
    assert all(words in printed for words in ("pm.Model()", "r_hat", "closed_form", "Pareto k"))
    plots = {path.stem: path.read_bytes() for path in tmp_path.glob("*.png")}
    assert {"trace", "rank", "fit", "projection", "loo-pit", "coverage", "plain-trace"} <= set(plots)
    assert ("exact" in plots) == (name != "adaptive") and len(set(plots.values())) == len(plots)
    assert ("run out of digits" if name == "gp" else "are one model") in printed
    if name != "gp":
        assert_columns_agree(printed)


@pytest.mark.parametrize("name", ["binomial", "count", "groups", "serial", "input_errors"])
def test_general_model_scripts(name, tmp_path):
    printed = run(f"models/{name}.py", tmp_path)
    assert all(words in printed for words in ("pm.Model()", "r_hat", "classical", "Pareto k", "Monte Carlo standard"))
    assert {"trace", "projection", "loo-pit", "predictive", "plain-trace"} <= {p.stem for p in tmp_path.glob("*.png")}


def assert_columns_agree(printed):
    table = printed.split("three routes")[1].splitlines()[2:]
    means, sds = (
        np.array(next(row for row in table if f" {key} " in row).split()[-3:], float) for key in ("mean", "sd")
    )
    # Four Monte Carlo errors of a mean, at 100 effective draws.
    assert np.ptp(means) < 0.4 * sds.min() and sds.max() < 1.4 * sds.min()


def test_a_changed_prior_is_sampled_and_noticed(tmp_path, monkeypatch):
    source = (ROOT / "models" / "weight_prior.py").read_text()
    (tmp_path / "mine.py").write_text(source.replace('"weight_variance", 5, 1', '"weight_variance", -9, 0.1'))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "models"))
    printed = run(tmp_path / "mine.py", tmp_path)
    assert "If you changed the model" in printed
    with pytest.raises(AssertionError):
        assert_columns_agree(printed)


def test_a_model_script_takes_a_file(tmp_path):
    surface().to_csv(tmp_path / "data.csv", index=False)
    printed = run("models/gp.py", tmp_path, tmp_path / "data.csv")
    assert "length_scale[b]" in printed and "are one model" in printed
    assert_columns_agree(printed)


@pytest.mark.parametrize("name", ["sine", "cubic", "calibration", "accuracy", "design", "laws", "general_calibration"])
def test_studies(name, tmp_path):
    run(f"analysis/{name}.py", tmp_path, "--workers", "1")
    failures = [table["failed"].sum() for table in map(pd.read_csv, tmp_path.glob("*.csv")) if "failed" in table]
    assert failures and not any(failures) and list(tmp_path.glob("*.png"))


def test_the_accuracy_study_scores_what_is_known(tmp_path):
    run("analysis/accuracy.py", tmp_path, "--cases", "curves", "--workers", "1")
    gains = pd.read_csv(tmp_path / "curves-groups.csv", index_col=["group", "method"])["gain"]
    assert gains["cubic", "bestline"] > 50 and gains["cubic", "stock GP"] > 5 and gains["cubic", "least squares"] == 1


def test_the_noticing_study(tmp_path):
    run("analysis/noticing.py", tmp_path, "--workers", "1")
    rates = pd.read_csv(tmp_path / "rates.csv", index_col=0)
    assert not rates["failed"].any() and rates.loc["AR(0.5), 300 rows", "serial-correlation"] > 0


def test_the_speed_study(tmp_path):
    parts = ["curves", "large_tables", "both_forms"]
    run("analysis/speed.py", tmp_path, "--parts", *parts)
    curves, large, forms = (pd.read_csv(tmp_path / f"{part}.csv", index_col=0) for part in parts)
    # Solving is one step of the whole projection, and the command's memory is its own, not this process's.
    assert curves["bestline, s"].is_monotonic_increasing and large["peak memory, MB"].between(100, 1000).all()
    assert len(large) == 2 and (forms < 0.5).all(axis=None)
