import numpy as np
import pandas as pd
import pymc as pm
import pytest
import ranks as calibration
from scipy import stats
from support import SMALL, curve, fixed_gp, small_fit

import bestline
from bestline import zoo
from bestline.projection.functional import Functional

SERIAL = {"workers": 1, "progress": False}


def ranks(model, count, **options):
    design = small_fit(curve(12), model, method="optimize").project("y ~ x", {"x": stats.norm(0, 0.8)})
    found = calibration.simulation_ranks(design, count, **SERIAL | options)
    assert not found["error"].count()
    return found


@pytest.mark.slow
def test_an_exact_posterior_passes_and_a_mis_scaled_one_fails(monkeypatch):
    model = bestline.GaussianProcess(0.8, 1.5, 0.3)
    assert calibration.uniformity(ranks(model, 120, draws=50)).min() > 0.001
    honest = Functional.sample

    def overconfident(*arguments):
        draws = honest(*arguments)
        return draws * 0.5 + draws.mean(axis=0) * 0.5

    monkeypatch.setattr(Functional, "sample", overconfident)
    assert calibration.uniformity(ranks(model, 120, draws=50)).max() < 0.001


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        bestline.WeightPrior(3, pm.LogNormal.dist(0, 1), pm.LogNormal.dist(-1.5, 0.5)),
        bestline.GaussianProcess(pm.LogNormal.dist(0, 0.5), pm.LogNormal.dist(0, 0.5), pm.LogNormal.dist(-1.5, 0.5)),
        "adaptive",
    ],
)
def test_nuts_passes_simulation_based_calibration(model):
    p_values = calibration.uniformity(ranks(model, 100, draws=200))
    assert p_values.min() > 0.01 / len(p_values), p_values


def test_priors_scaled_to_the_data_are_refused():
    with pytest.raises(bestline.InputError, match="not scaled"):
        ranks("gp", 10)


@pytest.mark.slow
def test_calibrate_shows_what_least_squares_loses():
    projection = fixed_gp(curve(15), noise_sd=0.1).project("y ~ x", {"x": stats.uniform(-0.3, 0.6)})
    result = bestline.calibrate(projection, 300, **SERIAL)
    table = result.table.loc["x"]
    assert table.loc["bestline", "coverage"] > 0.95 - 3.5 * np.sqrt(0.95 * 0.05 / 300)
    assert table.loc["least squares", "coverage"] < 0.3
    assert table.loc["bestline", "rms_error"] < table.loc["least squares", "rms_error"]
    assert not result.failures and "cannot reveal" in repr(result)


@pytest.mark.slow
def test_compare_ranks_the_zoo_and_keeps_failures():
    models = ["gp", bestline.Polynomial(1), bestline.Polynomial(20), zoo.WeightPrior()]
    result = bestline.compare(curve(), "y ~ x", models=models, **SMALL)
    assert list(result.loo.index) == ["gp", "weight-prior", "polynomial"]
    assert "Too few rows" in result.failures["polynomial (3)"]
    assert "under 100 rows" in repr(result) and result.loo["diag_diff"].iloc[1] == "N < 100"
    means = result.coefficients["mean"]
    pd.testing.assert_series_equal(means.xs("polynomial", level="model"), means.xs("least squares", level="model"))
