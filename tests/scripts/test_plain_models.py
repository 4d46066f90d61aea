"""Each of the library's models against the plain PyMC model in models/, and the scripts' closed forms."""

import ast
import inspect
from importlib import import_module

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import ROOT, curve, small_fit, surface
from workbench import exact, graph

import bestline

X, Y = curve(12)[["x"]].to_numpy(), curve(12)["y"].to_numpy()
NEW = np.array([[-0.5], [0.3], [2.5]])


def density_gaps(name, data, edit=("", "")):
    """At some draws of the library's fit, the script's log density less the library's."""
    source, names = inspect.getsource(import_module(name)), {"__name__": "edited"}
    assert edit[0] in source
    exec(source.replace(*edit), names)
    fit = small_fit(data, names.get("FAST_FORM", name), chains=1, draws=20, tune=100, independent=True)
    values = {name: v.to_numpy()[0, ::4] for name, v in fit.trace["posterior"].items()}
    noise = [values[name].reshape(5, -1) for name in ("noise_tilt", "noise_shape", "noise_power") if name in values]
    values["noise_coefficients"] = np.hstack([np.zeros((5, 0)), *noise])
    densities = []
    for model in (names["build"](fit._result.observations.x, data["y"].to_numpy()), fit.pymc_model):
        free = graph.sampled(model)
        own = {v.name: values[v.name].reshape(5, *[-1] * v.ndim) for v in free}
        densities.append(graph.log_density(model, [v.name for v in free + model.observed_RVs + model.potentials], own))
    return np.subtract(*densities)


def seasonal():
    return curve(120).assign(x=np.arange(120.0)).eval("y = sin(x / 2) + x / 50 + y / 10")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["polynomial", "weight_prior", "gp", "adaptive"])
@pytest.mark.parametrize("data", [curve().eval("x = 0.4 * x + 0.5").eval("y = 3 * y + 2"), surface(70)])
def test_the_librarys_model_is_the_scripts(name, data):
    assert np.ptp(density_gaps(name, data)) < 1e-4


@pytest.mark.slow
def test_also_with_a_season():
    assert np.ptp(density_gaps("adaptive", seasonal())) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "edit"),
    [("gp", ("axis=0)), 1.5)", "axis=0)), 1.4)")), ("adaptive", ("length + 0.3, 0.9", "length + 0.2, 0.9"))],
)
def test_an_edit_is_told_from_the_librarys_model(name, edit):
    assert np.ptp(density_gaps(name, curve(), edit)) > 1e-3


@pytest.mark.parametrize("path", sorted((ROOT / "models").glob("*.py")), ids=lambda path: path.stem)
def test_a_script_takes_only_documented_names_from_the_library(path):
    tree = ast.parse(path.read_text())
    assert not [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and "bestline" in node.module]
    used = {n.attr for n in ast.walk(tree) if isinstance(n, ast.Attribute) and getattr(n.value, "id", "") == "bestline"}
    assert used <= set(bestline.__all__)


def waves(x):
    return np.cos(x * np.arange(4))


def test_gls_and_kriging_are_the_textbooks_gaussian_process():
    def kernel(a, b):
        return 4 * waves(a) @ waves(b).T

    total = kernel(X, X) + 0.04 * np.eye(12)
    gain = np.linalg.solve(total, kernel(X, NEW)).T
    gain_of_first = np.linalg.solve(total[1:, 1:], total[1:, 0])
    first = stats.norm(gain_of_first @ Y[1:], np.sqrt(total[0, 0] - gain_of_first @ total[1:, 0]))
    for solution in (exact.gls(waves, X, Y, 0.04 * np.eye(12), weight_sd=2), exact.kriging(kernel, X, Y, 0.2)):
        (mean,), (variance,) = solution.project(NEW, np.eye(3))
        assert_allclose(mean, gain @ Y, rtol=1e-6)
        assert_allclose(variance, np.diag(kernel(NEW, NEW) - gain @ kernel(X, NEW)), rtol=1e-6)
        evidence = stats.multivariate_normal(cov=total).logpdf(Y) + 6 * np.log(2 * np.pi)
        assert (solution.log_evidence, solution.left_out[0]) == pytest.approx((evidence, first.logpdf(Y[0])))


def test_quadrature_is_the_integral():
    def f(x, weights):
        return special.expit(3 * weights @ x.T)

    def density(weight, power):
        likelihood = stats.bernoulli.pmf(Y > 0, special.expit(3 * weight * X[:, 0])).prod()
        return stats.norm.pdf(weight) * likelihood * special.expit(0.9 * weight) ** power

    solution = exact.quadrature(f, 1, lambda f: stats.bernoulli.logpmf(Y > 0, f(X)))
    total, moment = (integrate.quad(density, -8, 8, (power,))[0] for power in (0, 1))
    assert solution.weights @ solution.project(NEW[1:2], np.eye(1))[0] == pytest.approx(moment / total, abs=2e-3)


def test_the_smooths_features_have_the_squared_exponential_kernel():
    features = exact.line_and_smooth(X, 0, 2, 0.3)(X)
    assert_allclose(features @ features.T, 4 * np.exp(-(((X - X.T) / np.ptp(X) / 0.3) ** 2) / 2), atol=1e-5)


@pytest.mark.parametrize("data", [curve(), curve().eval("x = exp(3 * x)"), surface()])
def test_both_forms_of_the_gp_give_one_f_within_the_data_and_beyond(data):
    script = import_module("gp")
    result = small_fit(data, script.FAST_FORM, chains=1, draws=10, tune=100)._result
    seen = result.observations
    plain = script.build(seen.x, seen.y)
    x = seen.x.mean(axis=0) + seen.x.std(axis=0) * np.random.default_rng(0).normal(0, 2.5, (15, seen.x.shape[1]))
    pm.set_data({"x": x}, plain)
    free = [variable for variable in plain.free_RVs if variable.name != "f"]
    moments = pm.compile(
        free, list(plain["f"].owner.op.dist_params(plain["f"].owner)), mode="FAST_COMPILE", on_unused_input="ignore"
    )
    for draw, fast in enumerate(result.posterior.gaussians(x, np.arange(3))):
        mean, covariance = moments(*(result.draws.values[variable.name][draw] for variable in free))
        sd = np.sqrt(fast.variance())
        assert_allclose((mean - fast.mean) / sd, 0, atol=1e-4)
        assert_allclose((covariance - fast.covariance(slice(None))) / np.outer(sd, sd), 0, atol=1e-4)
