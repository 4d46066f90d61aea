import subprocess
import sys

import arviz as az
import h5py
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from support import MODELS, ROOT, curve, fixed_gp, sites, small_fit

import bestline

FIXTURES = ROOT / "tests" / "fixtures"


def round_trip(fit, folder, formula="y ~ x"):
    fit.save(folder / "fit.nc")
    loaded = bestline.load(folder / "fit.nc")
    before, after = fit.project(formula), loaded.project(formula)
    assert_allclose(after.summary(), before.summary(), rtol=1e-10)
    assert_allclose(after.draws, before.draws, rtol=1e-7)
    assert repr(after) == repr(before)
    for group in set(fit.trace.children) - {"log_prior"}:  # A prior that is only text has no density.
        xr.testing.assert_allclose(loaded.trace[group].to_dataset(), fit.trace[group].to_dataset(), rtol=1e-9)
    return loaded


@pytest.mark.parametrize("model", MODELS)
def test_a_saved_fit_gives_the_same_answers(model, fitted, tmp_path):
    round_trip(fitted(model), tmp_path)
    assert az.from_netcdf(tmp_path / "fit.nc")["posterior"]["noise_sd"].shape == (2, 500)


@pytest.mark.parametrize("model", MODELS)
def test_optimised_fits_to_large_tables_too(model, tmp_path):
    round_trip(small_fit(curve(300), model, method="optimize"), tmp_path)


def test_any_name_and_kind_of_column_survives(tmp_path):
    data = sites().rename(columns={"x": "m/s", "y": "<b>é$_{", "site": "chain"})
    data = data.assign(day=pd.date_range("2024-01-01", periods=len(data)), se=0.1)
    fit = fixed_gp(data, response="<b>é$_{", standard_errors="se")
    round_trip(fit, tmp_path, "`<b>é$_{` ~ `m/s` + chain + day")


def test_priors_are_kept_as_text(tmp_path):
    fit = small_fit(curve(), bestline.WeightPrior(weight_variance=100, noise_sd=pm.HalfNormal.dist(10)))
    loaded = round_trip(fit, tmp_path)
    assert "10" in loaded.model.noise_sd.text and "HalfNormal" in loaded.model.noise_sd.text
    round_trip(loaded, tmp_path)
    with pytest.raises(bestline.InputError, match="only as text"):
        _ = loaded.pymc_model


def test_projecting_a_saved_fit_imports_nothing_heavy():
    code = "import sys, bestline.cli; assert not bestline.cli.main(sys.argv[1:]); print(*sys.modules)"
    words = ["project", FIXTURES / "version1-adaptive.nc", "y ~ x", "--over", "x=normal(3,1)"]
    loaded = subprocess.run([sys.executable, "-c", code, *words], check=True, capture_output=True, text=True).stdout
    assert {"numpy", "pytensor", "scipy.stats", "xarray", "matplotlib"} & set(loaded.split()) == {"numpy"}


def test_damaged_and_newer_files_are_refused(fitted, tmp_path):
    path = tmp_path / "fit.nc"

    def refused(message):
        with pytest.raises(bestline.InputError, match=message):
            bestline.load(path)
        fitted("gp").save(path)

    refused("no such file")
    path.write_bytes(path.read_bytes()[:5000])
    refused("damaged")
    with h5py.File(path, "r+") as file:
        file["posterior/noise_sd"][0, 0] = 1
    refused("checksum")
    with h5py.File(path, "r+") as file:
        file.attrs["bestline_format"] = 99
    refused("newer bestline")


def test_a_newer_version_of_a_model_is_refused(fitted, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(bestline.GaussianProcess, "version", 9)
        patch.setattr(bestline.zoo, "has", lambda model: True)
        fitted("gp").save(tmp_path / "fit.nc")
    with pytest.raises(bestline.InputError, match="version 9 of the gp model"):
        bestline.load(tmp_path / "fit.nc")


def test_a_failed_write_leaves_the_old_file(fitted, tmp_path, monkeypatch):
    (path := tmp_path / "fit.nc").write_text("old")

    def disk_full(self, scratch, **options):
        scratch.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(xr.DataTree, "to_netcdf", disk_full)
    with pytest.raises(bestline.InputError, match="No space"):
        fitted("gp").save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
