"""The debiasing step against a dense reference, which works unit by unit with whole covariance matrices."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

from bestline.linalg.covariance import Covariance
from bestline.posterior import debiasing
from bestline.posterior.debiasing import Debiaser, Linearisation, misfit_features
from bestline.question.linear import Solver


def features(x):
    return np.cos(x * np.arange(8) + 1)


def noise_sd(x):
    return 0.3 * np.exp(0.3 * x[:, 0])


def line(x):
    values = np.column_stack([np.ones(len(x)), x[:, 0], x[:, 0] > 0.3])
    return Solver.factorise(values, np.full(len(x), 1 / len(x)), np.eye(3), "abc", True, "x"), values


def problem(rows, size, shared=1.0, seed=0):
    """Rows in clusters of `size`, whose residuals share `shared` times as much as the model says."""
    rng = np.random.default_rng(seed)
    x, units = rng.normal(size=(rows, 1)), np.arange(rows) // size
    members = sparse.csr_array((np.full(rows, 0.4), (np.arange(rows), units)))
    effects = (members, sparse.eye_array(units.max() + 1, format="csr")) if size > 1 else ()
    residuals = noise_sd(x) * rng.standard_t(6, rows) + (size > 1) * shared * members @ rng.normal(size=units.max() + 1)
    return Linearisation(
        x,
        residuals,
        Covariance(noise_sd(x) ** 2, *effects),
        lambda at: (features(at), noise_sd(at)),
        [units] if effects else [],
    )


def reference(model, at, operator, terms):
    x, units = model.x, model.clusters[0] if model.clusters else np.arange(len(model.x))
    noise, (misfit, whitening) = model.covariance.times(np.eye(len(x))), misfit_features(x)

    def every(points):
        kernel, lines = misfit(points)
        smooth = noise_sd(points)[:, None] * kernel @ whitening
        return np.hstack([features(points), smooth, np.median(noise_sd(x)) * lines])

    weights = np.linalg.solve(every(x) @ every(x).T + noise, every(x) @ every(at).T @ operator.T).T
    of_terms = np.linalg.inv(terms.T @ np.linalg.solve(noise, terms))
    estimator = of_terms @ np.linalg.solve(noise, terms).T
    weights += (np.eye(3) - weights @ terms) @ estimator
    prior, rest = features(x) @ features(x).T, model.residuals - terms @ estimator @ model.residuals
    left = prior - prior @ np.linalg.solve(prior + noise, prior), terms @ of_terms @ terms.T
    total, kept = np.diag(weights @ noise @ weights.T), rest @ np.linalg.solve(noise, rest)
    explained = model.residuals @ np.linalg.solve(noise, model.residuals) - kept
    is_pattern = special.expit(explained - stats.chi2.isf(0.005, 3))
    robust, floor = np.zeros(3), total * (1 - is_pattern * explained / (kept + explained))
    for unit in np.unique(units):
        own = weights * (units == unit)
        by_model = np.diag(own @ noise @ own.T)
        of_f, of_formula = (np.sum(np.diag(own @ each @ own.T) / total) / np.sum(by_model / total) for each in left)
        leverage = min(max(of_f, of_formula), 1)
        unseen = leverage**2 * min(of_f, 1) * by_model
        robust += ((1 + leverage) * own @ rest) ** 2 + unseen
    return weights, robust, floor


@pytest.mark.parametrize(("rows", "size", "shared"), [(14, 1, 1), (60, 1, 1), (48, 6, 0.2), (48, 6, 4)])
def test_weights_and_variances_are_the_references(rows, size, shared):
    model, at = problem(rows, size, shared), np.linspace(-1, 2, 15)[:, None]
    (solver, terms), operator = line(model.x), line(at)[0].operator
    found, (weights, robust, floor) = Debiaser(model)(at, operator, solver), reference(model, at, operator, terms)
    assert_allclose(found.weights, weights, atol=1e-7)
    assert_allclose(np.diag(found.covariance), np.maximum(robust, floor), rtol=1e-6)
    # Each side of that maximum is tried: clusters that share more than the model says must widen the answer.
    assert size == 1 or ((robust > 3 * floor).any() if shared > 1 else (floor > 1.2 * robust).any())


def test_many_rows_are_worked_through_in_parts(monkeypatch):
    model, at = problem(300, 1), np.linspace(-1, 2, 15)[:, None]
    asked = at, line(at)[0].operator, line(model.x)[0]
    whole = Debiaser(model)(*asked)
    monkeypatch.setattr(debiasing, "in_parts", partial(debiasing.in_parts, size=7))
    monkeypatch.setattr(debiasing, "_MOST_KEPT", 0)
    parts = Debiaser(model)(*asked)
    assert_allclose(parts.weights, whole.weights, atol=1e-10)
    assert_allclose(parts.covariance, whole.covariance)


def test_few_clusters_and_heavy_tails_leave_few_degrees_of_freedom():
    def freedom(model):
        return Debiaser(model)(model.x, line(model.x)[0].operator, line(model.x)[0]).df[0]

    plain = problem(200, 1)
    wild = plain._replace(residuals=np.where(np.arange(200) == 0, 30, plain.residuals))
    assert freedom(wild) < 5 < freedom(problem(200, 40)) < 21 < freedom(plain)
