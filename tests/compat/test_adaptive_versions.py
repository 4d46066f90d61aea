"""The replaced versions of `adaptive` can still be asked for, and the default's fits are saved beside theirs."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from fixtures.version2 import answers
from numpy.testing import assert_allclose
from support import ROOT, curve, small_fit, surface

import bestline
from bestline import zoo
from bestline.diagnostics.exact import Hyperposterior

FIXTURES = ROOT / "tests" / "fixtures"


def test_nothing_else_imports_them():
    code = "import sys, bestline.api.fitting; bestline.Adaptive(); print(*sys.modules)"
    assert "bestline.compat" not in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.parametrize("version", [1, 2])
def test_each_is_an_adaptive(version):
    model = pickle.loads(pickle.dumps(bestline.Adaptive(0, 1, basis_size=20, version=version)))
    assert isinstance(model, bestline.Adaptive) and (model.version, model.response_sd) == (version, 1)


def test_version_2_hands_other_rows_to_the_default_unless_it_has_a_setting():
    counts = bestline.load(FIXTURES / "version2-counts.nc")._result.observations
    plain, first, sized = (bestline.Adaptive(version=v, basis_size=n) for v, n in [(2, None), (1, None), (2, 20)])
    assert type(plain.suited(counts)) is bestline.Adaptive
    assert [zoo.takes_families(model) for model in (plain, first, sized)] == [True, False, False]
    with pytest.raises(bestline.InputError, match="cannot take"):
        sized.suited(counts)


def test_version_2_keeps_its_own_debiasing():
    pinned = json.loads((FIXTURES / "version2.json").read_text())["adaptive-optimised"]
    found = answers("adaptive-optimised", bestline.load(FIXTURES / "version2-adaptive-optimised.nc"))
    for key in ("inside", "beyond", "observed", "derivative"):
        expected = np.array(pinned[key])
        assert_allclose((found[key].to_numpy()[:, :4] - expected) / expected[:, [1]], 0, atol=0.01, err_msg=key)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [20, 300])
@pytest.mark.parametrize("version", [1, 2])
def test_the_sampled_density_is_the_one_that_predictions_assume(version, rows):
    model, short = bestline.Adaptive(version=version), {"draws": 10, "tune": 30, "chains": 1}
    result = small_fit(surface(rows), model, standard_errors=0.05, **short)._result
    hyper, density = Hyperposterior(result), model.density(result.observations.sorted, result.data)
    assert np.ptp(hyper.log_density(hyper.draws) - [density(position)[0] for position in hyper.draws]) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "method"), [(20, "nuts"), (700, "optimize")])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_each_version_fits_and_is_saved_and_pickled(version, rows, method, tmp_path):
    fit = small_fit(curve(rows), bestline.Adaptive(version=version), method=method, draws=50, tune=80)
    fit.save(tmp_path / "fit.nc")
    assert abs(fit.predict({"x": [0.5]})["mean"].item() - 0.5 - np.sin(1)) < 0.2
    for again in (bestline.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert again.model.version == version and again.notes == fit.notes
        assert_allclose(again.project("y ~ x").summary(), fit.project("y ~ x").summary(), rtol=1e-9)
        assert_allclose(again.predict({"x": [-6, 0, 6]}), fit.predict({"x": [-6, 0, 6]}), rtol=1e-9)
