import os
import shutil
import subprocess
import sys
import weakref
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numba.core import event
from numpy.testing import assert_allclose, assert_array_equal
from support import MODELS, ROOT, curve, small_fit, surface

import bestline
from bestline.compiling import from_graph as compiled
from bestline.diagnostics.exact import Hyperposterior
from bestline.inference import nuts
from bestline.zoo.classic.priors import Hyperparameter


@pytest.mark.parametrize("model", MODELS)
def test_the_compiled_density_is_the_pymc_models(model, fitted):
    fit = fitted(model)
    density, interpreter = fit.model.density(fit._result.observations.sorted, fit._result.data), "FAST_COMPILE"
    position = np.random.default_rng(0).normal(0, 0.3, len(density.start))
    value, gradient = density(position)
    if model != "adaptive":  # Its density is held to PyMC's term by term, in tests/terms and tests/diagnostics.
        logp = fit.model.sampled_model(fit._result.data).compile_logp(mode=interpreter)
        point = {name: value[0] for name, value in density.split(position[None]).items()}
        assert value - density(density.start)[0] == pytest.approx(logp(point) - logp(density.starts), rel=1e-8)
    differences = [
        (density(position + step)[0] - density(position - step)[0]) / 2e-5 for step in 1e-5 * np.eye(len(position))
    ]
    assert_allclose(gradient, differences, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("rows", [20, 300])
def test_the_sampled_density_is_the_one_that_predictions_assume(rows):
    fit = small_fit(surface(rows).assign(se=0.05), "gp", standard_errors="se", draws=10, tune=30, chains=1)
    hyper, density = Hyperposterior(fit._result), fit.model.density(fit._result.observations.sorted, fit._result.data)
    differences = hyper.log_density(hyper.draws) - [density(position)[0] for position in hyper.draws]
    assert np.ptp(differences) < 1e-4


@pytest.mark.parametrize("model", MODELS)
def test_a_second_fit_compiles_nothing(model, fitted, monkeypatch):
    fitted(model)
    monkeypatch.setattr(compiled, "_compile", None)
    with event.install_recorder("numba:compile") as recorder:
        small_fit(surface(33, seed=5), model, draws=20, tune=50)
    assert not recorder.buffer


def test_one_seed_gives_one_result_on_any_number_of_cores():
    first, second, other = (
        small_fit(curve(), cores=c, seed=s).trace["posterior"]["noise_sd"] for c, s in [(1, 1), (2, 1), (1, 2)]
    )
    assert_array_equal(first, second)
    assert not np.array_equal(first, other)


@dataclass(frozen=True, eq=False)
class Opinionated(bestline.WeightPrior):
    """One class whose default prior follows a setting."""

    log_noise: float = 0.0

    @property
    def hyperparameters(self):
        return super().hyperparameters[0], Hyperparameter("noise_sd", self.log_noise, 0.01)


@pytest.mark.slow
def test_each_default_prior_gets_its_own_code():
    scale = np.sqrt(np.mean(curve()["y"] ** 2))
    for log_noise in (0.0, -1.0):
        noise = small_fit(curve(), Opinionated(log_noise=log_noise)).trace["posterior"]["noise_sd"]
        assert np.log(noise / scale).mean() == pytest.approx(log_noise, abs=0.02)


@pytest.mark.slow
def test_an_edit_to_an_inlined_function_reaches_cached_callers(tmp_path):
    shutil.copytree(ROOT / "src" / "bestline", tmp_path / "bestline", ignore=shutil.ignore_patterns("__pycache__"))
    code = """
import numpy as np
from bestline.linalg.square_root import _first_term
print(_first_term(np.zeros(1))[0])"""

    def exp_of_zero():
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return float(subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True).stdout)

    assert exp_of_zero() == 1
    kernels = tmp_path / "bestline" / "linalg" / "kernels.py"
    kernels.write_text(kernels.read_text().replace("out[p] = series *", "out[p] = 2 * series *"))
    assert exp_of_zero() == 2


@pytest.mark.parametrize(
    ("given", "diverges", "expected"),
    [(None, [], [0.9]), (None, [0.9], [0.9, 0.99]), (None, [0.9, 0.99], [0.9, 0.99]), (0.8, [0.8], [0.8])],
)
def test_a_chain_that_diverges_is_repeated_once_and_says_so(given, diverges, expected, monkeypatch, tmp_path):
    tried, runs, sample = [], [], nuts.sample

    def rigged(density, settings, affine, **options):
        tried.append(settings.target_accept)
        runs.append(run := sample(density, settings, affine, **options))
        run.statistics["diverging"][:] = False
        run.statistics["diverging"][-1, 0] = settings.target_accept in diverges
        return run

    monkeypatch.setattr(nuts, "sample", rigged)
    small_fit(curve(), target_accept=given).save(tmp_path / "fit.nc")
    fit = bestline.load(tmp_path / "fit.nc")
    assert tried == expected
    assert ("1 of the chains had a second run" in fit.notes[0]) == (len(expected) == 2)
    assert ("diverged" in " ".join(fit.warnings)) == (expected[-1] in diverges)
    assert_array_equal(fit.trace["sample_stats"]["lp"], [runs[0].statistics["lp"][0], runs[-1].statistics["lp"][-1]])
    kept = np.column_stack([np.ravel(each) for each in fit._result.draws.free.values()])
    assert_array_equal(kept, np.vstack([runs[0].positions[:300], runs[-1].positions[-300:]]))


def sample(density, settings):
    return nuts.sample(density, settings, maxdepth=5, cores=1, progress=False)


def test_no_chain_is_started_where_none_can_begin(fitted, monkeypatch):
    result = fitted("adaptive")._result
    density = result.model.density(result.observations.sorted, result.data)
    hopeless = replace(density, starts={name: np.nan * start for name, start in density.starts.items()})
    monkeypatch.setattr(nuts.nutpie, "sample", lambda *_, **__: pytest.fail("Chains would outlive the error."))
    with pytest.raises(bestline.InputError, match="found no point"):
        sample(hopeless, result.settings)


def test_the_samplers_model_keeps_the_arrays_alive(fitted, monkeypatch):
    result, models = fitted("adaptive")._result, []
    density = result.model.density(result.observations.sorted, result.data)
    monkeypatch.setattr(nuts.nutpie, "sample", lambda model, **_: models.append(model))
    with suppress(AttributeError):
        sample(density, result.settings)
    watched = weakref.ref(density)
    del density
    assert models and watched() is not None
