"""The error under several clusterings at once."""

import numpy as np
from numpy.testing import assert_allclose

from bestline.posterior.robust_error import widest

DF = np.array([5.0, 9.0])


def test_rounding_does_not_choose_between_clusterings_that_tie():
    first, second = np.array([[1, 0.9], [0.9, 1]]), np.array([[1, 0.1], [0.1, 1]])
    below, above = (widest([(first * factor, DF), (second, DF)])[0] for factor in (1 - 1e-12, 1 + 1e-12))
    assert_allclose(below, above)


def test_each_variance_is_the_largest_even_beside_a_zero():
    covariance, df = widest([(np.diag([4.0, 0]), DF), (np.diag([1.0, 9]), DF[::-1])])
    assert_allclose(covariance, np.diag([4, 9]))
    assert_allclose(df, 5)
