"""What each family says in NumPy, against its own PyMC distribution."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bestline.families import FAMILIES
from bestline.families.binomial import Bernoulli, BetaBinomial
from bestline.families.count import NegativeBinomial
from bestline.families.gaussian import Gaussian


@pytest.mark.parametrize(
    ("family", "size"), [(Gaussian(), 0.5), (Bernoulli(), 1), (BetaBinomial(), 9), (NegativeBinomial(), 2.5)]
)
def test_the_mean_and_variance_are_the_distributions(family, size):
    link, size = np.full(40_000, 0.7), np.full(40_000, float(size))
    y, mean = family.draw(link, 0.2, size, np.random.default_rng(0)), family.mean(link)
    fixed, scaled = family.variances(mean, size)
    assert abs(y.mean() - mean[0]) < 4 * stats.sem(y) and family.link(mean)[0] == pytest.approx(0.7)
    squares = (y - mean) ** 2
    assert abs(squares.mean() - (fixed + scaled * 0.2**2)[0]) < 4 * stats.sem(squares)


@pytest.mark.parametrize("family", [kind() for kind in FAMILIES], ids=repr)
def test_scipys_distribution_is_pymcs(family):
    rng = np.random.default_rng(0)
    link, scale = rng.normal(size=30), rng.uniform(0.01, 0.6, 30)
    size = np.ones(30) if type(family) is Bernoulli else rng.integers(2, 9, 30).astype(float)
    count = family.count(family.draw(link, scale, size, rng), size)
    distribution, parameters = family.distribution(*map(pt.as_tensor, (link, scale, size)))
    for ours, theirs in ((family.log_density, pm.logp), (family.log_cdf, pm.logcdf))[: 1 + family.has_units]:
        expected = theirs(distribution.dist(**parameters), count).eval(mode="FAST_COMPILE")
        assert_allclose(ours(count, link, scale, size), expected, rtol=1e-7)


@pytest.mark.parametrize("sd", [0.1, 1, 6])
def test_the_logistic_is_averaged_accurately(sd):
    exact = stats.norm(1.3, sd).expect(special.expit)
    assert_allclose(Bernoulli().mean(np.array([1.3]), np.array([sd**2])), exact, atol=1e-4)
