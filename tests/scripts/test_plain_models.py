"""Each fast form against the plain PyMC model in models/."""

from importlib import import_module

import numpy as np
import pytest
from support import curve, small_fit, surface
from workbench.references import log_density_gaps

import bestline

NAMES = ["polynomial", "weight_prior", "gp"]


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
