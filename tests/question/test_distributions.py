import pickle

import numpy as np
import pytest
from scipy import stats
from support import curve, fixed_gp

import bestline
from bestline.question import distributions as families

PAIRS = [
    (families.normal(3, 2), stats.norm(3, 2)),
    (families.uniform(-1, 4), stats.uniform(-1, 5)),
    (families.lognormal(0.5, 0.8), stats.lognorm(0.8, scale=np.exp(0.5))),
    (families.exponential(3), stats.expon(scale=3)),
    (families.gamma(2.5, 0.5), stats.gamma(2.5, scale=0.5)),
    (families.triangular(1, 2, 5), stats.triang(0.25, 1, 4)),
    (families.triangular(1, 1, 5), stats.triang(0, 1, 4)),
    (families.triangular(1, 5, 5), stats.triang(1, 1, 4)),
]


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_a_family_agrees_with_scipy(ours, theirs):
    chances, x = np.array([1e-12, 1e-4, 0.2, 0.5, 0.7, 0.999]), np.linspace(-3, 9, 25)
    np.testing.assert_allclose(ours.ppf(chances), theirs.ppf(chances), rtol=1e-9)
    np.testing.assert_allclose(ours.isf(chances), theirs.isf(chances), rtol=1e-9)
    np.testing.assert_allclose(ours.cdf(x), theirs.cdf(x), atol=1e-14)
    for name in ("support", "mean", "var", "std"):
        np.testing.assert_allclose(getattr(ours, name)(), getattr(theirs, name)())


def test_invalid_parameters_have_no_median():
    invalid = [
        families.normal(0, 0),
        families.uniform(2, 1),
        families.lognormal(0, -1),
        families.exponential(-1),
        families.gamma(0, 1),
        families.triangular(0, 3, 2),
    ]
    assert all(np.isnan(distribution.ppf(0.5)) for distribution in invalid)


@pytest.mark.parametrize(
    ("new", "frozen"),
    [
        (stats.Normal(mu=0.5, sigma=0.7), stats.norm(0.5, 0.7)),
        (0.7 * stats.Normal() + 0.5, stats.norm(0.5, 0.7)),
        (stats.Uniform(a=-1, b=2), stats.uniform(-1, 3)),
        (stats.Binomial(n=3, p=0.3), stats.binom(3, 0.3)),
        (stats.truncate(stats.Normal(), -1, 2), stats.truncnorm(-1, 2)),
        (stats.exp(stats.Normal(mu=0, sigma=0.3)), stats.lognorm(0.3)),
        (stats.make_distribution(stats.gamma)(a=1.5), stats.gamma(1.5)),
        (stats.make_distribution(stats.poisson)(mu=0.8), stats.poisson(0.8)),
        (stats.Mixture([stats.Uniform(a=-1, b=0), stats.Uniform(a=0, b=1)]), stats.uniform(-1, 2)),
    ],
)
def test_a_new_style_distribution_is_the_same_target_as_its_frozen_twin(new, frozen):
    found, expected = (fixed_gp(curve()).project("y ~ x", {"x": given}) for given in (new, frozen))
    np.testing.assert_allclose(found.summary(), expected.summary(), rtol=1e-4)
    assert found.beyond_data == pytest.approx(expected.beyond_data, abs=0.01)
    assert f"and sd {frozen.std():.4g}" in repr(found) and len(found.suggest()) == 1


@pytest.mark.parametrize("given", [stats.Normal(mu=1, sigma=2), stats.truncate(stats.Normal(mu=1, sigma=2), 0, 5)])
def test_a_projection_over_a_new_style_distribution_can_be_pickled(given):
    line = fixed_gp(curve()).project("y ~ x", {"x": given})
    assert repr(pickle.loads(pickle.dumps(line))) == repr(line)


@pytest.mark.parametrize("given", [stats.Normal, stats.Normal(sigma=-1), stats.Normal(mu=[0, 1])])
def test_a_new_style_distribution_needs_its_parameters(given):
    with pytest.raises(bestline.InputError, match="parameters"):
        fixed_gp(curve()).project("y ~ x", {"x": given})
