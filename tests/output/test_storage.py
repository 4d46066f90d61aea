import pickle
import subprocess
import sys
import time

import arviz as az
import h5py
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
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


@pytest.mark.slow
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
    fitted("polynomial").save(path := tmp_path / "fit.nc")
    old = path.read_bytes()

    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(bestline.InputError, match="No space"):
        fitted("gp").save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == old


def test_a_file_size_limit_gives_an_error_and_no_crash(tmp_path):
    code = """
import resource, signal, sys, bestline, xarray, h5netcdf
fit = bestline.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
fit.save(sys.argv[2])"""
    words = [sys.executable, "-c", code, FIXTURES / "version1-polynomial.nc", tmp_path / "fit.nc"]
    result = subprocess.run(words, capture_output=True, text=True)
    assert result.returncode == 1 and "InputError: Cannot write" in result.stderr and not list(tmp_path.iterdir())


def test_a_block_of_zeros_cannot_hang_loading(tmp_path):
    content = bytearray((FIXTURES / "version1-adaptive.nc").read_bytes())
    # In a global heap, an object of no size makes HDF5 loop.
    at = content.index(b"GCOL") + 16
    content[at : at + 512] = bytes(512)
    (tmp_path / "fit.nc").write_bytes(content)
    start = time.monotonic()
    with pytest.raises(bestline.InputError, match=r"damaged.*hangs"):
        bestline.load(tmp_path / "fit.nc")
    assert time.monotonic() - start < 15


@pytest.mark.parametrize("model", MODELS)
def test_a_fit_and_a_projection_can_be_pickled(model, fitted):
    fit = fitted(model)
    line = fit.project("y ~ x + center(x):I(x > 0)", {"x": stats.norm()})
    _ = fit.trace, fit.pymc_model, line.warnings
    fit_again, line_again = pickle.loads(pickle.dumps((fit, line)))
    assert repr(line_again) == repr(line) and repr(fit_again) == repr(fit)
    assert_allclose(fit_again.predict({"x": [3]}), fit.predict({"x": [3]}))
