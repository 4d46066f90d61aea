"""The sampler's coordinates, their gradients and the rows' covariance, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from bestline.linalg import banded, blocks, conditional, products
from bestline.linalg.covariance import Covariance


def of_weights(rng, size=11, rows=5):
    """The arguments, and the precision and pull that they stand for."""
    others, features = rng.normal(size=(20, size)), rng.normal(size=(size, rows))
    sd, variance, pull, response = rng.uniform(0.5, 2, size), rng.uniform(0.5, 2, rows), *map(rng.random, (size, rows))
    precision = 1.3 * others.T @ others + features / variance @ features.T + np.diag(sd**-2)
    arguments = sd, 1.3, variance, rng.normal(size=size), others.T @ others, pull, features, response
    return (*arguments, np.arange(size), np.array([size])), precision, 1.3 * pull + features @ (response / variance)


def of_blocks(rng, sizes=(9, 3, 17)):
    (sd, _, none, scores, information, pull, *rest, _, _), _, _ = of_weights(rng, sum(sizes), 0)
    parts = np.split(rng.permutation(len(sd)), np.cumsum(sizes)[:-1])
    reduced, layout = blocks.integrated(information, pull, sd, parts), (np.concatenate(parts), np.cumsum(sizes))
    return (sd, 1.0, none, scores, *reduced, *rest, *layout), information + np.diag(sd**-2), pull


def of_effects(rng, lag, terms, rows=9):
    size, lag = len(lag), np.array(lag, np.int32)
    sd, slope, variance = rng.uniform(0.5, 2, size), rng.normal(size=size) * (lag > 0), rng.uniform(0.5, 2, rows)
    first, loadings = terms * rng.integers(size // terms, size=rows, dtype=np.int32), rng.normal(size=(rows, terms))
    residual, root, dense = rng.normal(size=rows), np.eye(size), np.zeros((rows, size))
    root[np.arange(size), np.arange(size) - lag] -= slope
    np.put_along_axis(dense, first[:, None] + np.arange(terms), loadings, axis=1)
    arguments = sd, slope, variance, residual, rng.normal(size=size), lag, first, loadings
    return arguments, root.T / sd**2 @ root + dense.T / variance @ dense, dense.T @ (residual / variance)


CASES = {
    "weights": (conditional.weights, conditional.gradient, 4, of_weights),
    "weights, none followed": (conditional.weights, conditional.gradient, 4, lambda rng: of_weights(rng, 16, 0)),
    "groups": (banded.effects, banded.gradient, 5, lambda rng: of_effects(rng, [0, 1, 2] * 4, 3)),
    "two series": (banded.effects, banded.gradient, 5, lambda rng: of_effects(rng, [0, 1, 1, 1, 0, 1, 1], 1)),
}


@pytest.mark.parametrize("case", CASES)
def test_scores_give_the_gaussian_conditional(case):
    function, _, varying, make = CASES[case]
    arguments, precision, pull = make(np.random.default_rng(0))
    found, log_jacobian, _ = function(*arguments)
    root = np.linalg.cholesky(precision)
    assert_allclose(found, np.linalg.solve(precision, pull) + np.linalg.solve(root.T, arguments[varying - 1]))
    assert_allclose(log_jacobian, -np.log(np.diag(root)).sum())


def test_blocks_give_it_too_at_the_sds_that_they_were_formed_for():
    (sd, gain, none, scores, *fixed), precision, pull = of_blocks(np.random.default_rng(0))

    def affine(sd):
        mean, log_jacobian, _ = conditional.weights(sd, gain, none, 0 * scores, *fixed)
        root = np.array([conditional.weights(sd, gain, none, z, *fixed)[0] - mean for z in np.eye(len(sd))])
        assert_allclose(log_jacobian, np.linalg.slogdet(root)[1])
        return mean, root.T @ root

    assert_allclose(affine(sd)[0], np.linalg.solve(precision, pull))
    assert_allclose(affine(sd)[1], np.linalg.inv(precision), atol=1e-10)
    # At any others it is still a change of variables with that Jacobian, which is all that NUTS needs.
    assert not np.allclose(affine(3 * sd)[1], affine(sd)[1])


def test_blocks_part_unrelated_terms_and_keep_rivals_together():
    rng, term = np.random.default_rng(0), np.repeat(np.arange(5), 30)
    features = rng.normal(size=(2000, 150))
    features[:, term == 3] = features[:, term == 0] + 1e-3 * rng.normal(size=(2000, 30))
    found = blocks.partition(features.T @ features, np.ones(150), term)
    assert [sorted(set(term[block])) for block in found] == [[0, 3], [1], [2], [4]]
    assert len(blocks.partition(np.eye(50), np.ones(50), np.arange(50) > 0)) == 1


@pytest.mark.parametrize("make", [of_weights, of_blocks])
def test_pymcs_transform_goes_back_from_weights_to_scores(make):
    import pymc as pm

    from bestline.compiling.coordinates import normal_weights

    (sd, _, variance, scores, *fixed), _, _ = make(np.random.default_rng(0))
    with pm.Model() as model:
        variable = normal_weights("weights", 2 * sd, 0.7, variance, *fixed)
    found = conditional.weights(2 * sd, 0.7, variance, scores, *fixed)[0]
    back = model.rvs_to_transforms[variable].forward(found, *variable.owner.inputs)
    assert_allclose(back.eval(mode="FAST_COMPILE"), scores)


@pytest.mark.parametrize("case", [*CASES, "blocks"])
def test_gradients_are_the_differences(case):
    function, gradient, varying, make = CASES.get(case, (conditional.weights, conditional.gradient, 4, of_blocks))
    arguments = make(rng := np.random.default_rng(1))[0]
    found, _, factor = function(*arguments)
    slopes = gradient(*arguments, found, factor, along := rng.normal(size=len(found)), 0.7)
    for k in range(varying):
        step = 1e-6 * rng.normal(size=np.shape(arguments[k])) * (arguments[k] != 0)
        ends = [function(*arguments[:k], arguments[k] + side * step, *arguments[k + 1 :]) for side in (1, -1)]
        change = (ends[0][0] - ends[1][0]) @ along + 0.7 * (ends[0][1] - ends[1][1])
        assert_allclose(np.sum(slopes[k] * step), change / 2, rtol=1e-5, atol=1e-14)


def test_products():
    matrix = np.random.default_rng(0).normal(size=(7, 19))
    assert_allclose(products.times(matrix, matrix[0]), matrix @ matrix[0])
    assert_allclose(products.transposed_times(matrix, matrix[:, 0].copy()), matrix[:, 0] @ matrix)


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_rows_covariance(is_shared):
    rng = np.random.default_rng(0)
    variance, loadings, values = rng.uniform(0.5, 2, 8), rng.normal(size=(8, 4)), rng.normal(size=(8, 3))
    root = np.tril(rng.normal(size=(4, 4)), -1) + np.eye(4)
    found = Covariance(variance, *[sparse.csr_array(loadings), sparse.csr_array(root)] * is_shared)
    dense = np.diag(variance) + is_shared * loadings @ np.linalg.solve(root.T @ root, loadings.T)
    assert_allclose(found.times(values), dense @ values)
    assert_allclose(found.solve(values), np.linalg.solve(dense, values))
    assert_allclose(found.whiten(values).T @ found.whiten(values), values.T @ np.linalg.solve(dense, values))
