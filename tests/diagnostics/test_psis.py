import warnings

import pytest
from support import curve, small_fit

import bestline


def test_arviz_warns_of_nothing_but_the_pareto_k_is_there():
    data = curve()
    data.loc[0, "y"] += 20
    fit = small_fit(data, "polynomial")
    with warnings.catch_warnings(action="error"):
        loo = fit.loo()
        assert loo.warning and loo.pareto_k.max() > loo.good_k and len(fit.loo_pit()) == 20


def test_sensitivity_warns_of_nothing(fitted):
    line = fitted("gp").project("y ~ x")
    with warnings.catch_warnings(action="error"):
        assert len(line.sensitivity()) == 2


def test_the_fewest_draws():
    assert small_fit(curve(), "polynomial", chains=1, draws=25).loo().pareto_k.size == 20
    with pytest.raises(bestline.InputError, match="Raise draws"):
        small_fit(curve(), "polynomial", chains=1, draws=24).loo()
