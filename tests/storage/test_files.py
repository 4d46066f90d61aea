import pickle
import subprocess
import sys
import time
from functools import partial

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from kinds import KINDS, table
from numpy.testing import assert_allclose, assert_equal
from scipy import stats
from support import FIXTURES, MODELS, curve, fixed_gp, sites, small_fit

import bestline
from bestline.data.as_table import as_table
from bestline.data.reading import read
from bestline.data.structure import Structure
from bestline.storage import files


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


def modules_after(code, *words):
    code = f"import sys, bestline, bestline.cli\n{code}\nprint(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code, *words], check=True, capture_output=True, text=True)
    return set(run.stdout.split())


def test_projecting_a_saved_fit_imports_nothing_heavy():
    words = ["project", FIXTURES / "version1-adaptive.nc", "y ~ x", "--over", "x=normal(3,1)"]
    loaded = modules_after("assert not bestline.cli.main(sys.argv[1:])", *words)
    assert {"numpy", "pytensor", "scipy.stats", "xarray", "matplotlib"} & loaded == {"numpy"}


def test_no_kind_of_saved_fit_needs_pymc(tmp_path):
    names = ["student", "censored", "counts", "proportions-groups-time", "input-errors", "monotone", "gp"]
    for name in names:
        bestline.load(FIXTURES / f"version3-{name}.nc").save(tmp_path / f"{name}.nc")
    code = """for path in sys.argv[1:]:
    fit = bestline.load(path)
    repr(fit.project(f"{fit._result.observations.left} ~ x")), fit.predict(fit.table)"""
    assert not {"pymc", "pytensor"} & modules_after(code, *tmp_path.iterdir(), FIXTURES / "version2-counts-time.nc")


def answers(fit):
    data, loo = fit._result.observations, fit.loo()
    rows = pd.concat([fit.table[:3].assign(x=x) for x in (-6, 0.3, 7)])
    line = fit.project(f"{data.left} ~ x", {"x": stats.norm(1, 1.5)})
    return np.r_[fit.predict(rows).to_numpy().ravel(), line.summary().to_numpy().ravel(), loo.elpd]


MODEL_MODULES = tuple(f"bestline.{name}" for name in ("terms", "effects", "families", "zoo", "data.repeats"))


def model_constants():
    """Every number that the prior, the choice of features, a family or an effect is built with."""
    # These set only how finely sums are taken, and where a number would overflow.
    numerical = ("bestline.effects.nodes", "_LARGEST", "_SUREST")
    for name, module in list(sys.modules.items()):
        if name.startswith(MODEL_MODULES):
            for key, value in vars(module).items():
                is_constant = key.isupper() and isinstance(value, int | float)
                if is_constant and not name.startswith(numerical) and not key.startswith(numerical):
                    yield module, key, value


SAVED_KINDS = ["plain", "monotone", "student", "proportions", "crossed", "time", "input-errors", "season"]


@pytest.mark.parametrize("name", [SAVED_KINDS[0], *(pytest.param(n, marks=pytest.mark.slow) for n in SAVED_KINDS[1:])])
def test_a_change_to_the_models_constants_leaves_a_saved_fit_alone(name, tmp_path, monkeypatch):
    bestline.load(FIXTURES / f"version3-{name}.nc").save(tmp_path / "fit.nc")
    before, constants = answers(bestline.load(tmp_path / "fit.nc")), list(model_constants())
    assert len(constants) > 50
    for module, key, value in constants:
        monkeypatch.setattr(module, key, value + 1 if isinstance(value, int) else 1.1 * value)
    assert_allclose(answers(bestline.load(tmp_path / "fit.nc")), before, rtol=1e-12)


@pytest.mark.parametrize("name", ["version1-adaptive", "version2-groups", "version3-plain"])
def test_what_needs_a_replaced_prior_says_to_fit_the_table_again(name):
    fit = bestline.load(FIXTURES / f"{name}.nc")
    line = fit.project("y ~ x")
    needs = (
        lambda: fit.pymc_model,
        line.sensitivity,
        partial(bestline.calibrate, line),
        partial(fit.predictive, prior=True),
    )
    for need in needs:
        with pytest.raises(bestline.InputError, match=r"another version.*Fit\.table"):
            need()
    assert fit.model.name == "adaptive"


@pytest.mark.parametrize("kind", KINDS)
def test_the_table_gives_the_same_observations_again(kind):
    def observed(data, **changes):
        arguments = KINDS[kind] | changes
        response, errors = arguments.pop("response"), arguments.pop("standard_errors", None)
        return read(data, response, ["x", "when", "arm"], None, errors, Structure.asked(**arguments))

    arm = pd.Categorical(np.resize(["placebo", "high"], 48), ["placebo", "high"])
    first = observed(table().assign(when=pd.date_range("2024-03-01", periods=48, tz="Europe/Oslo"), arm=arm))
    again = observed(as_table(first), **{"standard_errors": "standard_error"} if first.errors is not None else {})
    assert (again.inputs, again.structure, again.group_labels) == (first.inputs, first.structure, first.group_labels)
    assert again.other_group_labels == first.other_group_labels and again.by_row.keys() == first.by_row.keys()
    for name in ("x", "y", "errors"):
        assert_equal(getattr(again, name), getattr(first, name))
    assert_equal(again.by_row, first.by_row)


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


def test_a_fit_by_another_version_of_its_model_keeps_its_answers(fitted, tmp_path, monkeypatch):
    fitted("gp").save(tmp_path / "fit.nc")
    monkeypatch.setattr(bestline.GaussianProcess, "version", 9)
    loaded = bestline.load(tmp_path / "fit.nc")
    assert repr(loaded.project("y ~ x")) == repr(fitted("gp").project("y ~ x"))
    with pytest.raises(bestline.InputError, match="another version of the gp model"):
        _ = loaded.pymc_model


def test_a_part_of_f_from_a_newer_release_is_refused(fitted, tmp_path, monkeypatch):
    fitted("gp").save(tmp_path / "fit.nc")
    known = [kind for kind in files.kinds() if kind.__name__ != "Stationary"]
    monkeypatch.setattr(files, "kinds", lambda: known)
    with pytest.raises(bestline.InputError, match=r"newer bestline.*Stationary"):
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
