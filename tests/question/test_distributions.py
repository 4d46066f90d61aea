import numpy as np
import pytest
from scipy import stats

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
