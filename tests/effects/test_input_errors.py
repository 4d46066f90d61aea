"""Errors in inputs under the default model, on simulated tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import bestline
from bestline.effects.input_errors import log_density

SHORT = {"response": "y", "chains": 2, "draws": 250, "tune": 250, "cores": 1, "progress": False, "seed": 0}


def slope(fit, formula="y ~ x"):
    draws = np.asarray(fit.project(formula).draws.sel(term="x"))
    return draws.mean(), draws.std()


@pytest.fixture(scope="module")
def curved():
    """Skewed true inputs, with errors of many sizes and a known error in the response."""
    rng = np.random.default_rng(0)
    x, errors = rng.gamma(6, 0.4, 80) - 2.4, rng.uniform(0.1, 0.35, 80)
    table = pd.DataFrame({"x": rng.normal(x, errors), "x_se": errors, "y": rng.normal(5 + 3 * np.tanh(x), 0.25)})
    return table, bestline.fit(table, inputs=["x"], input_errors={"x": "x_se"}, standard_errors=0.1, **SHORT)


@pytest.mark.slow
def test_the_mixture_agrees_with_fine_quadrature(curved):
    posterior = curved[1]._result.posterior
    rows, seen, draws = posterior.rows, posterior.observations, posterior.spread(30)
    measured, errors, curve = seen.x[:, 0], seen.by_row["input_errors"][:, 0], rows.design.curve
    grid = np.linspace(measured.min() - 2, measured.max() + 2, 1001)
    features, sd = curve.features(grid[:, None]), measured.std()
    terms, kernel = rows.design.noise.terms(curve, grid[:, None], features), rows.input_errors._arrays["input_kernel"]
    nodes = rows.input_errors.nodes
    widths, of_row = np.unique(nodes.kernels[0, nodes.index[:, 0]], return_inverse=True)
    misses = []
    for k, mixture in zip(draws, rows.input_errors.mixtures(posterior.at(draws), rows.size)):
        # The population by its quantiles, and then each row's kernel.
        point, scores = posterior.at(k), stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
        skew, tails = point["input_skew"], point["input_tails"]
        shaped = (np.sinh(np.arcsinh(scores) / tails + skew) - 1.35 * np.sinh(skew)) / np.cosh(skew)
        shaped *= np.hypot(point["input_sd"], kernel) * np.sinh(1.25) / np.sinh(1.25 / tails)
        places = measured.mean() + sd * (point["input_centre"] / np.sqrt(1.02) + shaped)
        population = np.array([stats.norm.pdf(grid[:, None], places, w).mean(axis=1) for w in widths])[of_row]
        inputs = population * stats.norm.pdf(measured[:, None], grid, errors[:, None]) * (grid[1] - grid[0])
        noise = np.hypot(point["noise_sd"] * np.exp(terms @ point["noise_coefficients"]), rows.size[:, None])
        joint = np.sum(inputs * stats.norm.pdf(rows.y[:, None], features @ point["weights"], noise), axis=1)
        found = np.log(mixture.weights.sum(axis=1) / sd), log_density(np, rows.y, *mixture)
        misses.append(np.abs(found - np.log([inputs.sum(axis=1), joint / inputs.sum(axis=1)])))
    # The worst are at the end rows, in draws of f that bend within a kernel.
    assert np.mean(misses, axis=(0, 2)).max() < 0.03 and np.quantile(misses, 0.99, axis=(0, 2)).max() < 0.2


@pytest.mark.slow
def test_the_pymc_model_observes_y_in_the_users_units_and_order(curved):
    import pymc as pm
    from pytensor.graph import graph_replace

    table, fit = curved
    model, posterior = fit.pymc_model, fit._result.posterior
    values = {rv: fit._result.draws.values[rv.name][7].reshape(rv.type.shape) for rv in model.free_RVs}
    y = graph_replace(model["y"], {rv: rv.type.constant_type(rv.type, v) for rv, v in values.items()}, strict=False)
    left_out = posterior.left_out(np.argsort(fit._result.observations.order), 500, np.random.default_rng(0))
    assert [rv.name for rv in model.observed_RVs] == ["y"]
    np.testing.assert_allclose(model.rvs_to_values[model["y"]].eval(mode="FAST_COMPILE"), table["y"], rtol=1e-6)
    found = pm.logp(y, table["y"].to_numpy()).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(found, left_out.log_density[7], atol=1e-5)
    assert np.mean(np.abs(stats.zscore(np.vstack([table["y"], left_out.simulated]))[0]) < 2) > 0.85
    assert np.corrcoef(pm.draw(y, random_seed=0, mode="FAST_COMPILE"), table["y"])[0, 1] > 0.8


@pytest.mark.slow
def test_simulation_measures_the_inputs_anew(curved):
    posterior = curved[1]._result.posterior
    seen, rng = posterior.observations, np.random.default_rng(0)
    true, tables = replace(seen, rows=seen.true_rows).x, [posterior.simulate(3, rng) for _ in range(50)]
    assert np.std([(new.x - true) / seen.by_row["input_errors"] for new in tables]) == pytest.approx(1, abs=0.05)
    f = posterior.draw(true, np.array([3]), rng)[0]
    np.testing.assert_allclose(np.mean([new.y for new in tables], axis=0), f, atol=0.25)


@pytest.mark.slow
def test_residuals_at_measured_inputs_are_not_used(curved):
    with pytest.raises(bestline.InputError, match="input_errors"):
        curved[1].project("y ~ x", debias=True)
    assert curved[1]._result.posterior._residual_shape.share == 0


@pytest.mark.slow
def test_a_line_agrees_with_orthogonal_distance_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    table = pd.DataFrame({"x": rng.normal(x, 0.5), "y": rng.normal(1 + 2 * x, 0.6)})
    found = optimize.least_squares(lambda a: (table.y - a[0] - a[1] * table.x) / np.hypot(0.6, 0.5 * a[1]), [0, 1])
    error = np.sqrt(np.linalg.inv(found.jac.T @ found.jac)[1, 1])
    mean, sd = slope(bestline.fit(table, model="straight", input_errors={"x": 0.5}, standard_errors=0.6, **SHORT))
    assert abs(mean - found.x[1]) < error
    assert 0.8 < sd / error < 1.4


@pytest.mark.slow
def test_a_true_input_may_follow_another_nonlinearly():
    rng = np.random.default_rng(0)
    z = rng.normal(size=300)
    x = rng.normal(z**2, 0.6)
    table = pd.DataFrame({"x": rng.normal(x, 0.5), "z": z, "y": rng.normal(x + z**2, 0.3)})
    fit = bestline.fit(table, input_errors={"x": 0.5}, **SHORT)
    mean, sd = slope(fit, "y ~ x + z + I(z**2)")
    assert abs(mean - 1) < 2 * sd < 0.3


def test_too_many_nodes_are_refused():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 4)), columns=list("abcy"))
    with pytest.raises(bestline.InputError, match="nodes for the true inputs"):
        bestline.fit(table, input_errors=dict.fromkeys("abc", 0.3), **SHORT)
