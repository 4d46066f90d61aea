"""The general model's fast form against its PyMC forms: the scripts in models/, and `Fit.pymc_model`."""

from importlib import import_module

import numpy as np
import pymc as pm
import pytest
from kinds import KINDS, fitted
from numpy.testing import assert_allclose
from pymc.model.transform.conditioning import remove_value_transforms
from support import small_fit
from workbench import benchmarks

from bestline.likelihood import latent
from bestline.likelihood.rows import scatter_of
from bestline.zoo.general.arrays import as_rows

SCRIPTS = [
    ("binomial", lambda rng: benchmarks.yes_or_no(rng, 30)),
    ("binomial", lambda rng: benchmarks.counts(rng, 30).assign(n=60).eval("x = exp(3 * x)")),
    ("count", lambda rng: benchmarks.counts(rng, 30)),
    ("groups", lambda rng: benchmarks.repeated_measures(rng, 50)),
    ("serial", lambda rng: benchmarks.yearly_trend(rng, 40).drop([3, 4, 20])),
    ("input_errors", lambda rng: benchmarks.blurred_line(rng, 20)),
]


def log_density(model):
    """By the variables' own values."""
    model = remove_value_transforms(model)
    logp, shapes = model.compile_logp(mode="FAST_COMPILE"), {k: np.shape(v) for k, v in model.initial_point().items()}
    return lambda values: logp({name: np.reshape(values[name], shape) for name, shape in shapes.items()}), shapes


@pytest.mark.parametrize(("name", "simulate"), SCRIPTS)
@pytest.mark.slow
def test_each_script_is_the_fits_own_pymc_model(name, simulate):
    script, rng = import_module(name), np.random.default_rng(0)
    fit = small_fit(table := simulate(rng), "adaptive", inputs=["x"], draws=10, **script.ARGUMENTS)
    plain, x = script.build(table), table["x"].mean() + table["x"].std() * np.linspace(-4, 4, 9)
    pm.set_data({"x": x}, plain)
    (ours, shapes), (theirs, _) = log_density(fit.pymc_model), log_density(plain)
    outputs = pm.compile(
        plain.free_RVs, [plain["weight_sd"], plain["f"]], mode="FAST_COMPILE", on_unused_input="ignore"
    )
    for draw in range(3):
        values = {k: rng.normal(size=shape) for k, shape in shapes.items()}
        values |= {k: v[draw] for k, v in fit._result.draws.values.items()}

        def evaluated(values=values):
            return outputs(*(np.squeeze(values[variable.name]) for variable in plain.free_RVs))

        sd = evaluated(values | {"weight_scores": values["weights"]})[0]
        values["weight_scores"] = values["weights"] / sd
        expected = integrated(ours, values, "serial_scores") if name == "serial" else ours(values)
        assert_allclose(theirs(values) - np.log(sd).sum(), expected, atol=1e-4)
        assert_allclose(evaluated()[1], fit._result.posterior.draw(x[:, None], np.array([draw]), rng)[0], rtol=1e-8)


def integrated(logp, values, *names):
    """Over standard scores in which `logp` is quadratic, so that differences give its derivatives exactly."""
    cuts = np.cumsum([values[name].size for name in names])
    steps = np.eye(cuts[-1])

    def at(scores):
        return logp(values | dict(zip(names, np.split(scores, cuts[:-1]))))

    middle, up, down = at(0 * steps[0]), np.array([at(step) for step in steps]), np.array([at(-step) for step in steps])
    precision = np.diag(2 * middle - up - down)
    for i, j in zip(*np.tril_indices(len(steps), -1)):
        precision[i, j] = precision[j, i] = up[i] + up[j] - middle - at(steps[i] + steps[j])
    pull = (up - down) / 2
    return middle + (pull @ np.linalg.solve(precision, pull) - np.linalg.slogdet(precision / (2 * np.pi))[1]) / 2


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, marks=[pytest.mark.slow] * (kind in {"time", "groups", "groups-time"}))
        for kind in KINDS
        if kind != "input-errors"  # Its integral has a test of its own.
    ],
)
def test_the_fast_form_has_the_pymc_models_density(kind):
    fit = fitted(kind, inputs=("x", "z"), method="optimize")
    result, rng, (logp, shapes) = fit._result, np.random.default_rng(0), log_density(fit.pymc_model)
    density, gaps = result.model.density(result.observations.sorted, result.data), []
    kept, scores = len(density.start) - density.hidden, sorted(name for name in shapes if name.endswith("_scores"))

    def flat(positions):
        return np.column_stack(list(density.report(positions).values()))

    for position in density.start + rng.normal(0, 0.5, (2, len(density.start))):
        values, steps = density.report(position[None, :kept]), 1e-5 * np.eye(kept)
        jacobian = np.linalg.slogdet((flat(position[:kept] + steps) - flat(position[:kept] - steps)) / 2e-5)[1]
        if density.hidden:
            posterior = result.posterior_at(values)
            rows = as_rows(posterior.observations, posterior.design, posterior.starts, result.data.pilot.guide)
            curve = rows.centre + rows.basis @ posterior.weights[0]
            trail = latent.add(rows, scatter_of(rows, posterior.at[0]), position[kept:].copy(), curve)[1]
            values |= dict(zip(scores, np.split(trail[:, 0], [np.prod(shapes[scores[0]])])))
            expected = logp(values) - np.log(trail[:, 1]).sum() / 2
        else:
            values |= {name: np.zeros(np.prod(shapes[name])) for name in scores}
            expected = integrated(logp, values, *scores) if scores else logp(values)
        gaps.append(expected + jacobian - density(position)[0])
    assert np.ptp(gaps) < 1e-3
