"""Unusual but fair requests get an answer or a clear error."""

import warnings

import numpy as np
import pandas as pd
import pytest
from support import curve, small_fit

import bestline
from bestline.data.reading import read
from bestline.data.structure import Structure
from bestline.linalg.mixture import Empirical
from bestline.question.baselines import classical
from bestline.question.curve import Curve


def test_a_fixed_coefficient_keeps_its_value_beside_cluster_robust_errors():
    table = curve(40, f=lambda x: 3 + np.exp(x / 2)).assign(site=np.arange(40) % 8)
    seen = read(table, "y", structure=Structure(groups="site"))
    formula = Curve("y ~ c + exp(k * x)", seen, {"c": 3, "k": 1}, {"c": (3, 3)})
    assert list(classical(seen, formula, None).coefficients) == pytest.approx([3, 0.5], rel=0.05)


def test_least_squares_says_that_it_moved_the_origin():
    years = np.arange(2000.0, 2012)
    table = {"year": years, "y": 50 * np.exp(-0.5 * (years - 2000)) + np.resize([0.01, -0.01], 12)}
    assert "at year = 2000" in bestline.least_squares(table, "y ~ exponential_decay(year)").notes[0]


def test_runaway_draws_have_an_infinite_sd_and_no_warning():
    with warnings.catch_warnings(action="error"):
        assert np.isinf(Empirical.of(np.array([[1.0], [1e300]])).sd)


def test_a_bad_path_and_too_few_draws_are_named():
    fit = small_fit(curve(), "polynomial", method="optimize", chains=1, draws=24)
    with pytest.raises(bestline.InputError, match="name of a file"):
        fit.save(1)
    for kind in ("loo-pit", "coverage"):
        with pytest.raises(bestline.InputError, match="25 draws"):
            fit.plot(kind)


def test_suggested_dates_keep_their_zone():
    table = curve().assign(x=pd.date_range("2024-01-01", periods=20, tz="Asia/Tokyo"))
    found = small_fit(table, "polynomial", method="optimize").project("y ~ x").suggest(1)
    assert str(found["x"].dt.tz) == "Asia/Tokyo"
