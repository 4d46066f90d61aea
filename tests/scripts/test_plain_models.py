"""Each fast form against the plain PyMC model in models/."""

from importlib import import_module

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from support import curve, small_fit, surface
from workbench.references import log_density_gaps

import bestline

NAMES = ["polynomial", "weight_prior", "gp", "adaptive"]


def gaps(name, data, model=None):
    script = import_module(name)
    result = small_fit(data, model or script.FAST_FORM, chains=1, draws=20, tune=100)._result
    return np.abs(log_density_gaps(script.build(result.observations.x, result.observations.y), result))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("data", [curve().eval("x = 0.4 * x + 0.5").eval("y = 3 * y + 2"), surface(70)])
def test_the_fast_form_has_the_plain_models_log_density(name, data):
    assert gaps(name, data).max() < 1e-4


def test_another_prior_shows():
    assert gaps("weight_prior", curve(), bestline.WeightPrior(9)).max() > 0.1


@pytest.mark.parametrize("name", ["gp", "adaptive"])
@pytest.mark.parametrize("data", [curve(), curve().eval("x = exp(3 * x)"), surface()])
def test_both_forms_give_one_f_within_the_data_and_beyond(name, data):
    script = import_module(name)
    result = small_fit(data, script.FAST_FORM, chains=1, draws=10, tune=100)._result
    seen = result.observations
    plain = script.build(seen.x, seen.y)
    x = seen.x.mean(axis=0) + seen.x.std(axis=0) * np.random.default_rng(0).normal(0, 2.5, (15, seen.x.shape[1]))
    pm.set_data({"x": x}, plain)
    free = [variable for variable in plain.free_RVs if variable.name != "f"]
    moments = pm.compile(
        free, list(plain["f"].owner.op.dist_params(plain["f"].owner)), mode="FAST_COMPILE", on_unused_input="ignore"
    )
    for draw, fast in enumerate(result.posterior.gaussians(x, np.arange(3))):
        mean, covariance = moments(*(result.draws.values[variable.name][draw] for variable in free))
        sd = np.sqrt(fast.variance())
        assert_allclose((mean - fast.mean) / sd, 0, atol=1e-4)
        assert_allclose((covariance - fast.covariance(slice(None))) / np.outer(sd, sd), 0, atol=1e-4)
