import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_triangular

from bestline.linalg import tiles


@pytest.mark.parametrize("size", [8, 16, 40, 136])
def test_tiles_agree_with_lapack(size):
    rng = np.random.default_rng(size)
    matrix, right = np.cov(rng.normal(size=(size, 2 * size))), rng.normal(size=(size, 24))
    lower, factor = np.linalg.cholesky(matrix), np.triu(matrix)
    assert tiles.factorise(factor) == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert_allclose(factor, lower.T, atol=1e-12)

    solved, inverse, negated = right.copy(), np.eye(size), np.zeros((size, size))
    tiles.solve(factor, solved, False)
    assert_allclose(solved, solve_triangular(lower, right, lower=True), atol=1e-11)
    tiles.solve(factor, inverse, True)
    tiles.subtract_square(negated, inverse)
    assert_allclose(-negated, np.linalg.inv(matrix), atol=1e-10)

    product = np.ones((size, 24))
    tiles.subtract_product(product, lower.copy(), right)
    assert_allclose(product, 1 - lower.T @ right, atol=1e-12)


@pytest.mark.parametrize("pivot", [-1.0, 0.0, np.nan])
def test_an_indefinite_matrix_is_reported(pivot):
    matrix = np.eye(16)
    matrix[10, 10] = pivot
    assert np.isnan(tiles.factorise(matrix))
