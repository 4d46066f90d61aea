"""The debiasing step against dense algebra with whole covariance matrices, and its error by coverage."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

from bestline.basics.threads import single_blas_thread
from bestline.linalg.covariance import Covariance
from bestline.posterior import debiasing
from bestline.posterior.correction import Correction
from bestline.posterior.debiasing import Debiaser
from bestline.posterior.linearisation import Linearisation
from bestline.posterior.remainder import LENGTHS, SIZE, fitted_remainder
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


def debiaser(model, **options):
    return Debiaser(model, fitted_remainder(model), **options)


def matern(remainder, left, right, variances=None):
    distances = remainder.space.distances(left, right)
    pairs = zip(remainder.variances if variances is None else variances, LENGTHS)
    kernel = sum(variance * (1 + distances / length) * np.exp(-distances / length) for variance, length in pairs)
    return kernel * np.outer(noise_sd(left), noise_sd(right))


def prior(left, right):
    return features(left) @ features(right).T


def missing_a_wave(rows, height):
    """The residuals of the features' own posterior mean, where f has a wave that they lack."""
    model = problem(rows, 1)
    y = model.residuals + features(model.x)[:, 2] + height * np.sin(9 * model.x[:, 0])
    total = prior(model.x, model.x) + np.diag(model.covariance.variance)
    mean = features(model.x).T @ np.linalg.solve(total, y)
    return model._replace(residuals=y - features(model.x) @ mean, mean=mean), y, total


@pytest.mark.parametrize("height", [0, 0.5])
def test_the_remainders_size_is_its_posterior_mean(height):
    model, y, total = missing_a_wave(60, height)
    remainder, sizes = fitted_remainder(model), np.exp(np.linspace(-5, 4, 90))
    log_weights, squares = np.zeros((2, 3, 90))
    for k, j in np.ndindex(3, 90):
        covariance = total + matern(remainder, model.x, model.x, sizes[j] ** 2 * np.eye(3)[k])
        squares[k, j] = y @ np.linalg.solve(covariance, y)
        log_evidence = -(np.linalg.slogdet(covariance)[1] + len(y) * np.log(squares[k, j])) / 2
        log_weights[k, j] = log_evidence + stats.norm(*SIZE).logpdf(np.log(sizes[j]))
    weights = special.softmax(log_weights) * squares
    assert_allclose(remainder.variances, weights @ sizes**2 / weights.sum(), rtol=0.03)
    assert remainder.noise_share == pytest.approx(weights.sum() / (y @ np.linalg.solve(total, y)), rel=0.01)


def test_the_remainder_grows_only_where_something_was_missed():
    plain, wavy = (fitted_remainder(missing_a_wave(400, height)[0]) for height in (0, 1))
    assert plain.variances.sum() < 0.2 and plain.noise_share > 0.97
    assert wavy.variances.argmax() == 0 and wavy.variances.sum() > 3 and wavy.noise_share < 0.4


def test_the_correction_is_the_posterior_of_the_wider_model():
    (model, y, total), at = missing_a_wave(60, 0.5), np.linspace(-1.5, 1.5, 15)[:, None]
    correction = Correction.of(model, fitted_remainder(model), model.x[:, :0])
    remainder, moments = correction.remainder, []
    for share in (0, 1):
        across = prior(at, model.x) + share * matern(remainder, at, model.x)
        gain = np.linalg.solve(total + share * matern(remainder, model.x, model.x), across.T).T
        moments.append([gain @ y, np.diag(prior(at, at) + share * matern(remainder, at, at) - gain @ across.T)])
    shift, variance = np.diff(moments, axis=0)[0]
    mean, spread = correction.at(at, features(at), noise_sd(at))
    assert_allclose(mean, shift, atol=0.02 * np.abs(shift).max())
    assert_allclose(np.sum(spread**2, axis=1), remainder.noise_share * variance, rtol=0.05)


@pytest.mark.parametrize(("rows", "size"), [(14, 1), (60, 1), (48, 6)])
def test_the_weights_are_krigings_made_exact_for_the_formula(rows, size):
    model, at = problem(rows, size), np.linspace(-1, 1, 15)[:, None]
    x, remainder, noise = model.x, fitted_remainder(model), model.covariance.times(np.eye(rows))
    (solver, terms), operator = line(x), line(at)[0].operator

    def kernel(left, right):
        lines = 1 + (left - x.mean()) @ (right - x.mean()).T / x.var()
        missed = matern(remainder, left, right, np.maximum(remainder.variances, [0, 0.45**2, 0]))
        return prior(left, right) + missed + (3 * np.median(noise_sd(x))) ** 2 * lines

    weights = np.linalg.solve(kernel(x, x) + noise, kernel(x, at) @ operator.T).T
    whitened = np.linalg.solve(noise, terms).T
    weights += (np.eye(3) - weights @ terms) @ np.linalg.solve(whitened @ terms, whitened)
    assert_allclose(debiaser(model)(at, operator, solver).weights, weights, atol=0.005 * np.abs(weights).max())


@single_blas_thread
def simulated_coverage(rows, size, noise):
    """Of a slope's 95% intervals, where f is a line and the model takes the noise as `problem` states it."""
    model, rng, held = problem(rows, size), np.random.default_rng(1), []
    terms = np.column_stack([np.ones(rows), model.x])
    solver = Solver.factorise(terms, np.full(rows, 1 / rows), np.eye(2), "ab", True, "x")
    model = model._replace(at=lambda at: (at[:, :0], noise_sd(at)))
    for _ in range(600):
        debiasing = debiaser(model._replace(residuals=noise(rng, model.x)))(model.x, solver.operator, solver)
        held.append(debiasing.shift[1] ** 2 < stats.f.ppf(0.95, 1, debiasing.df[1]) * debiasing.covariance[1, 1])
    return np.mean(held)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "size", "noise"),
    [
        (15, 1, lambda rng, x: rng.normal(0, noise_sd(x))),
        (80, 1, lambda rng, x: rng.normal(0, 0.3 * np.abs(x[:, 0]))),
        (80, 1, lambda rng, x: noise_sd(x) * rng.standard_t(3, 80) / 1.7),
        (120, 6, lambda rng, x: rng.normal(0, noise_sd(x)) + 0.4 * x[:, 0] * rng.normal(size=20).repeat(6)),
    ],
    ids=["as modelled", "uneven in another way", "heavy tails", "slopes by cluster"],
)
def test_the_error_holds_also_where_the_models_noise_is_wrong(rows, size, noise):
    # 95% of 600 has a standard error of 0.009. The model's own variance holds under 85% in the second and the last.
    assert 0.95 - 3 * 0.009 < simulated_coverage(rows, size, noise) < 0.99


def test_many_rows_are_worked_through_in_parts(monkeypatch):
    model, at = problem(300, 1), np.linspace(-1, 2, 15)[:, None]
    asked = at, line(at)[0].operator, line(model.x)[0]
    whole = debiaser(model)(*asked)
    monkeypatch.setattr(debiasing, "in_parts", partial(debiasing.in_parts, size=7))
    monkeypatch.setattr(debiasing, "_MOST_KEPT", 0)
    parts = debiaser(model)(*asked)
    assert_allclose(parts.weights, whole.weights, atol=1e-10)
    assert_allclose(parts.covariance, whole.covariance)


def test_few_clusters_and_heavy_tails_leave_few_degrees_of_freedom():
    def freedom(model):
        return debiaser(model)(model.x, line(model.x)[0].operator, line(model.x)[0]).df[0]

    plain = problem(200, 1)
    wild = plain._replace(residuals=np.where(np.arange(200) == 0, 30, plain.residuals))
    assert freedom(wild) < 5 < freedom(problem(200, 40)) < freedom(plain)
