"""What saved fits of the first general model still compute, against dense algebra and SciPy's distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import ROOT

import bestline
from bestline import zoo
from bestline.compat.general import families, left_out, marginal, triangles
from bestline.compat.general import rows as parts


def saved(name):
    return bestline.load(ROOT / "tests" / "fixtures" / f"version2-{name}.nc")


def test_small_triangles():
    root = np.random.default_rng(0).normal(size=(7, 9))
    matrix, inverse = root @ root.T, np.full((7, 7), np.nan)
    assert_allclose(2 * triangles.invert_root(matrix.copy(), inverse), np.linalg.slogdet(matrix)[1])
    assert_allclose(inverse.T, np.linalg.inv(np.linalg.cholesky(matrix)), atol=1e-12)
    assert np.isnan(triangles.invert_root(-matrix, inverse))


@pytest.mark.parametrize("kind", ["groups", "time"])
def test_the_filter_gives_the_dense_normal_density(kind):
    posterior = saved(kind)._result.posterior
    rows = posterior._rows
    seen, scatter = posterior._exact, parts.scatter_of(rows, posterior.at[0])
    group, time = (seen.by_row.get(name, np.zeros(len(seen))) for name in ("group", "time"))
    scale = np.exp(parts.part(rows, posterior.at[0], parts.SERIAL)[1:].sum()) * posterior.design.time_unit
    serial = np.outer(scatter.serial, scatter.serial) * np.exp(-np.abs(time[:, None] - time) / scale)
    covariance = (group[:, None] == group) * (scatter.loadings @ scatter.loadings.T + serial) + np.diag(scatter.own**2)
    values, slopes, by_variance = marginal.log_densities(rows.y, scatter.own**2, scatter, rows.starts)
    assert_allclose(values.sum(), stats.multivariate_normal(cov=covariance).logpdf(rows.y))
    assert_allclose(slopes, -np.linalg.solve(covariance, rows.y), rtol=1e-7)
    assert_allclose(2 * by_variance, slopes**2 - np.diag(np.linalg.inv(covariance)), rtol=1e-6)
    rng, scale = np.random.default_rng(0), np.sqrt(np.diag(covariance))
    simulated = np.array([left_out.anew(rows, scatter, 0 * rows.y, rng) for _ in range(4000)])
    assert_allclose((np.cov(simulated.T) - covariance) / np.outer(scale, scale), 0, atol=5 * np.sqrt(2 / 4000))


@pytest.mark.parametrize("dispersion", [0.003, 0.3, 3])
def test_counts_follow_scipy(dispersion):
    y, size, link = np.array([0.0, 3, 12, 13, 400, 900]), np.array([1.0, 3, 30, 14, 1000, 900]), np.linspace(-3, 3, 6)
    shape, p = 1 / (dispersion**2 + families.LEAST_DISPERSION), special.expit(link)
    references = {
        parts.BINOMIAL: stats.betabinom(size, shape * p, shape * (1 - p)),
        parts.COUNT: stats.nbinom(shape, shape / (shape + size * np.exp(link))),
    }
    for family, reference in references.items():
        here, above, below = (
            families.log_densities(family, y, size, link + step, dispersion) for step in (0, 1e-3, -1e-3)
        )
        assert_allclose(here[0], reference.logpmf(y), atol=1e-6)
        assert_allclose(here[1], (above[0] - below[0]) / 2e-3, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("name", "is_debiased"), [("groups", True), ("counts", False), ("input-errors", False)])
def test_only_some_answers_are_debiased(name, is_debiased):
    assert bool(saved(name).project("y ~ x")._answer.debiasing) == is_debiased


@pytest.mark.slow
@pytest.mark.parametrize("name", ["straight", "counts-time", "yes-no-groups", "input-errors"])
def test_a_saved_fit_has_its_priors_and_a_successor(name):
    fit = saved(name)
    assert np.isfinite(fit.predictive(prior=True)["prior_predictive"]["y"]).all()
    assert np.isfinite(fit.project("y ~ x").sensitivity()[["prior", "likelihood"]]).all(axis=None)
    assert type(fit.model.suited(fit._result.observations)) is zoo.MODELS[fit.model.name]
