"""Each fast form against the plain PyMC model in models/, and the closed form of an edited one."""

import inspect
from importlib import import_module

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import curve, small_fit, surface
from workbench import benchmarks
from workbench.closed_form import ClosedForm
from workbench.diagnostics import top_level
from workbench.fast_form import require_same
from workbench.graph import Graph, LeftOut, features_at
from workbench.script import for_build

import bestline

NAMES = ["polynomial", "weight_prior", "gp", "adaptive"]
X, Y = curve(12)[["x"]].to_numpy(), curve(12)["y"].to_numpy()
NEW = np.array([[-0.5], [0.3], [2.5]])


def edited(name, *edits):
    source, names = inspect.getsource(import_module(name)), {"__name__": "edited"}
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    exec(source, names)
    return names["build"]


def closed(graph):
    start = graph.model.initial_point()
    return ClosedForm(graph, point := [start[value.name] for value in graph.values]), point


def compare(name, data, *edits):
    script = import_module(name)
    described = getattr(script, "ARGUMENTS", {})
    inputs = {"inputs": ["x"]} if described else {}
    fit = small_fit(data, script.FAST_FORM, chains=1, draws=20, tune=100, **inputs, **described)
    x, y, by_row = for_build(fit._result.observations, described)
    graph = Graph(edited(name, *edits)(x, y, **by_row), x, y)
    # These three fast forms integrate f out. The default samples it.
    require_same(graph, closed(graph)[0] if name in ("polynomial", "weight_prior", "gp") else None, fit)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("data", [curve().eval("x = 0.4 * x + 0.5").eval("y = 3 * y + 2"), surface(70)])
def test_the_fast_form_is_the_plain_model(name, data, monkeypatch):
    monkeypatch.setattr("workbench.fast_form._LOG_DENSITY_TOLERANCE", 1e-4)
    compare(name, data)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "simulate"),
    [
        ("adaptive", lambda rng: curve(30).assign(site=rng.choice(list("cab"), 30)).eval("y = y * (y > 0)")),
        ("binomial", lambda rng: benchmarks.yes_or_no(rng, 60)),
        ("binomial", lambda rng: benchmarks.counts(rng, 20).assign(n=60)),
        ("count", lambda rng: benchmarks.counts(rng, 30)),
        ("groups", lambda rng: benchmarks.repeated_measures(rng, 60)),
        (
            "serial",
            lambda rng: benchmarks.yearly_trend(rng, 40).eval("time = time // 2").sample(frac=1, random_state=0),
        ),
        ("input_errors", lambda rng: benchmarks.blurred_line(rng, 25)),
    ],
)
def test_the_default_is_its_script_for_each_kind_of_rows(name, simulate):
    compare(name, simulate(np.random.default_rng(0)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "edit", "reason"),
    [
        ("gp", ("axis=0)), 1.5)", "axis=0)), 1.45)"), "log densities differ"),
        ("gp", ("ExpQuad", "Matern52"), "log densities differ"),
        ("gp", ('"signal_sd"', '"size"'), "no variable 'size'"),
        ("gp", ("sigma=noise_sd", 'sigma=noise_sd + pm.HalfNormal("more")'), "no variable 'more'"),
        ("gp", ('pm.LogNormal("noise_sd", np.log(y.std()) - 3, 3)', "0.1"), "samples variables"),
        (
            "gp",
            ("inputs) - centre, jitter", "inputs).clip(inputs.min(), inputs.max()) - centre, jitter"),
            "its f is not",
        ),
        ("adaptive", ("PRIORS = {}", 'PRIORS = {"length_scale": (-1.0, 0.5)}'), "log densities differ"),
        ("polynomial", ("DEGREE = 3", "DEGREE = 2"), "of this size"),
        ("polynomial", ("-pt.log(noise_sd)", "-2 * pt.log(noise_sd)"), "log densities differ"),
    ],
)
def test_an_edit_is_told_from_the_fast_form(name, edit, reason):
    with pytest.raises(LeftOut, match=reason):
        compare(name, curve(), edit)


def assert_is_gaussian_process(graph, mean, kernel, noise_sd):
    """Against the textbook's formulas, with a refit for each row that is left out."""
    (form, point), total = closed(graph), kernel(X, X) + noise_sd**2 * np.eye(len(X))
    f, gain = form.f(NEW, np.eye(3), [point]), np.linalg.solve(total, kernel(X, NEW)).T
    assert_allclose(f.mean, mean(NEW) + gain @ (Y - mean(X)), rtol=1e-5)
    assert_allclose(f.sd**2, np.diag(kernel(NEW, NEW) - gain @ kernel(X, NEW)), rtol=1e-5)
    given = form.given(point)[1]
    expected = stats.multivariate_normal(mean(X), total).logpdf(Y) + len(Y) * np.log(2 * np.pi) / 2
    assert given.log_evidence == pytest.approx(expected)
    for row, found in enumerate(np.transpose(given.left_out())):
        rest = np.arange(len(X)) != row
        gain = np.linalg.solve(total[rest][:, rest], total[rest, row])
        expected = mean(X)[row] + gain @ (Y - mean(X))[rest], np.sqrt(total[row, row] - gain @ total[rest, row])
        assert_allclose(found, expected, rtol=1e-5)


def test_a_gp_with_a_mean_function_and_other_names_keeps_its_closed_form():
    with pm.Model() as model:
        line = pm.gp.mean.Linear(pm.Normal("slope", 1, 2, shape=1), pm.Normal("level", 0, 3))
        gp = pm.gp.Marginal(mean_func=line, cov_func=pm.gp.cov.ExpQuad(1, ls=0.7))
        gp.marginal_likelihood("force", X, Y, sigma=0.2, jitter=0)
        gp.conditional("curve", pm.Data("new", X), jitter=0)

    def kernel(a, b):
        return np.exp(-((a - b.T) ** 2) / 0.98) + 4 * a * b.T + 9

    assert_is_gaussian_process(Graph(model, X, Y), lambda x: x[:, 0], kernel, 0.2)
    form, point = closed(Graph(model, X, Y))
    assert_allclose(form.noise_sd(X, [point]), 0.2)


def waves(x):
    return np.cos(x * np.arange(4))


def weighted(observe=lambda f: pm.Normal("y", f, 0.2, observed=Y), link=lambda f: f):
    with pm.Model() as model:
        weights = pm.Normal("size", 2, 1) * pm.Normal("scores", shape=4)
        observe(link(waves(X) @ weights))
        pm.Deterministic("f", link(features_at(waves, X) @ weights))
    return Graph(model, X, Y)


def test_numpy_features_and_a_non_centred_prior_keep_their_closed_form():
    assert_is_gaussian_process(weighted(), lambda x: 0 * x[:, 0], lambda a, b: 4 * waves(a) @ waves(b).T, 0.2)
    assert [variable.name for variable in top_level(weighted())] == ["size"]


def test_no_closed_form_is_claimed_where_there_is_none():
    with pytest.raises(LeftOut, match="not normal"):
        closed(weighted(lambda f: pm.StudentT("y", 4, mu=f, observed=Y)))
    form, point = closed(weighted(link=pm.math.tanh))
    with pytest.raises(LeftOut, match="not linear"):
        form.f(NEW, np.eye(3), [point])


def test_a_distant_break_point_is_no_weight():
    with pm.Model() as model:
        hinge = pm.math.maximum(pm.Data("x", X + 1e5)[:, 0] - pm.Normal("year", 1e5, 1), 0)
        pm.Normal("y", pm.Deterministic("f", pm.Normal("slope") * hinge), observed=Y)
    assert [variable.name for variable in closed(Graph(model, X + 1e5, Y))[0].weights] == ["slope"]


def test_flat_weights_that_the_rows_leave_open_are_refused():
    with pytest.raises(bestline.InputError, match="no posterior"):
        closed(Graph(edited("polynomial")(X.round() % 2, Y), X.round() % 2, Y))[0].require_proper()


@pytest.mark.slow
def test_the_defaults_weights_have_their_closed_form_and_its_turns_have_none():
    graph = Graph(edited("adaptive")(X, Y), X, Y)
    form, point = closed(graph)
    assert [variable.name for variable in form.weights] == ["weights"]
    # Given all else the weights are normal, so the joint density peaks at their mean.
    k, given = graph.sampled.index(form.weights[0]), form.given(point)[1]
    scores = np.random.default_rng(0).normal(size=len(given.mean))
    at_mean, away = (
        graph.joint(*point[:k], given.mean + step, *point[k + 1 :])
        for step in (0, np.linalg.solve(given.triangle, scores))
    )
    assert at_mean - away == pytest.approx(scores @ scores / 2)


def test_a_misspelt_prior_is_refused():
    with pytest.raises(bestline.InputError, match="length_scale"):
        edited("adaptive", ("PRIORS = {}", 'PRIORS = {"lengthscale": (0, 1)}'))(X, Y)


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
