"""The compiled densities against dense algebra, SciPy's distributions and plain quadrature."""

import numpy as np
import pytest
from kinds import KINDS, fitted
from numpy.testing import assert_allclose
from scipy import special, stats

from bestline.likelihood import blurred, counts, joint, marginal, triangles
from bestline.likelihood import rows as parts
from bestline.zoo.general import families
from bestline.zoo.general.arrays import as_rows


def rows_of(fit):
    posterior, data = fit._result.posterior, fit._result.data
    return as_rows(posterior.observations, data.design, posterior.starts, data.pilot.guide), posterior


@pytest.mark.parametrize("inputs", [("x",), ("x", "z")])
@pytest.mark.parametrize("kind", KINDS)
def test_the_gradient_is_the_densitys_slope(kind, inputs):
    result = fitted(kind, inputs=inputs, method="optimize")._result
    density = result.model.density(result.observations.sorted, result.data)
    at = density.start + np.random.default_rng(0).normal(0, 0.5, len(density.start))
    slopes = [(density(at + step)[0] - density(at - step)[0]) / 2e-5 for step in 1e-5 * np.eye(len(at))]
    assert_allclose(density(at)[1], slopes, atol=1e-4)


def test_small_triangles():
    root = np.random.default_rng(0).normal(size=(7, 9))
    matrix, inverse = root @ root.T, np.full((7, 7), np.nan)
    assert_allclose(2 * triangles.invert_root(matrix.copy(), inverse), np.linalg.slogdet(matrix)[1])
    assert_allclose(inverse.T, np.linalg.inv(np.linalg.cholesky(matrix)), atol=1e-12)
    assert np.isnan(triangles.invert_root(-matrix, inverse))


@pytest.mark.parametrize("kind", ["groups", "time", "groups-time"])
def test_the_filter_gives_the_dense_normal_density(kind):
    rows, posterior = rows_of(fitted(kind))
    seen, scatter = posterior._exact, parts.scatter_of(rows, posterior.at[0])
    group, time = (seen.by_row.get(name, np.zeros(len(seen))) for name in ("group", "time"))
    scale = np.exp(parts.part(rows, posterior.at[0], parts.SERIAL)[1:].sum()) * posterior.design.time_unit
    serial = np.outer(scatter.serial, scatter.serial) * np.exp(-np.abs(time[:, None] - time) / scale)
    covariance = (group[:, None] == group) * (scatter.loadings @ scatter.loadings.T + serial) + np.diag(scatter.own**2)
    values, slopes = marginal.log_densities(rows.y, scatter.own**2, scatter, rows.starts, parts.zeros_like(scatter))
    assert_allclose(values.sum(), stats.multivariate_normal(cov=covariance).logpdf(rows.y))
    assert_allclose(slopes, -np.linalg.solve(covariance, rows.y), rtol=1e-7)


@pytest.mark.parametrize("dispersion", [0.003, 0.3, 3])
def test_counts_follow_scipy(dispersion):
    y, size, link = np.array([0.0, 3, 12, 13, 400, 900]), np.array([1.0, 3, 30, 14, 1000, 900]), np.linspace(-3, 3, 6)
    shape, p, rows = 1 / (dispersion**2 + counts.LEAST_DISPERSION), special.expit(link), rows_of(fitted("counts"))[0]
    references = {
        parts.BINOMIAL: stats.betabinom(size, shape * p, shape * (1 - p)),
        parts.COUNT: stats.nbinom(shape, shape / (shape + size * np.exp(link))),
    }
    for family, reference in references.items():
        values = counts.log_densities(family, y, size, link, np.full(6, float(dispersion)), np.empty(6))[0]
        constants = families.constants(rows._replace(family=family, y=y, size=size))
        assert_allclose(values + constants, reference.logpmf(y), atol=1e-6)


def test_the_nodes_integrate_the_true_input_out():
    """Against a fine grid over both the place and the blur, with the curve evaluated everywhere."""
    rows, posterior = rows_of(fitted("input-errors"))
    seen, design, grid = posterior.observations, posterior.design, np.linspace(-6, 6, 241)
    for at, weights in zip(posterior.at[::200], posterior.weights[::200]):
        centre, log_sd, skew, log_tails = population = parts.part(rows, at, parts.POPULATION)
        variance, tails = parts.scatter_of(rows, at).own ** 2 + rows.known_variance, np.exp(log_tails)
        places = centre + np.exp(log_sd) * tails * np.sinh((np.arcsinh(np.linspace(-6, 6, 601)) + skew) / tails)
        masses = np.outer(special.softmax(-(np.linspace(-6, 6, 601) ** 2) / 2), special.softmax(-(grid[::8] ** 2) / 2))
        exact = []
        for i in range(0, len(seen), 6):
            error = seen.by_row["input_errors"][i, 0]
            true = design.centre + design.scale * places[:, None] + design.blur * error * grid[::8]
            f = design.basis(true.reshape(-1, 1)) @ weights
            both = stats.norm.pdf(rows.y[i], f, np.sqrt(variance[i])) * stats.norm.pdf(seen.x[i], true.ravel(), error)
            exact.append(np.log(masses.ravel() @ both * design.scale[0] * np.sqrt(2 * np.pi)))
        found = blurred.log_densities(rows, population, rows.basis @ weights, variance, np.zeros(4), 0 * variance)[0]
        # The curve is taken as straight across a blur, which is good to a few hundredths.
        assert np.abs(found[::6] - exact).max() < 0.06


def test_a_poor_guide_changes_the_coordinates_and_not_the_evidence():
    """One group's level is integrated out on a grid, with the guide and without."""
    rows, posterior = rows_of(fitted("yes-no-groups"))
    end, at = rows.starts[1], posterior.at[0]
    starts = posterior.starts - np.array([0, 0, 0, 0, 2, 4, 4, 4])
    by_row = {name: getattr(rows, name)[:end] for name in ("basis", "y", "size", "gaps", "tilt_terms", "guide")}
    rows = rows._replace(**by_row, group_terms=np.ones((end, 1)), starts=rows.starts[:2], parts=starts)

    def evidence(rows):
        scores = np.linspace(-12, 12, 481)[:, None]
        values = [joint.log_likelihood(rows, at, posterior.weights[0], s, 0 * at, np.empty(1))[0] for s in scores]
        return special.logsumexp(values)

    assert rows.guide.all()
    assert_allclose(evidence(rows), evidence(rows._replace(guide=0 * rows.guide)), atol=1e-8)


@pytest.mark.parametrize("kind", ["counts", "groups"])
def test_a_failed_density_is_reported_to_the_sampler(kind):
    result = fitted(kind)._result
    density = result.model.density(result.observations.sorted, result.data)
    value, gradient = density(np.full(len(density.start), np.nan))
    assert value == -np.inf and not gradient.any()
