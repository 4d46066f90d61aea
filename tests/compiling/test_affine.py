"""The default model's preconditioned, shortened NUTS, against plain coordinates and plain NUTS."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from support import curve, small_fit

import bestline
from bestline.api.fits import result_of
from bestline.compiling.affine import Affine
from bestline.inference import nuts


def fanning(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, rows)
    return pd.DataFrame({"x": x, "y": rng.normal(2 * x + np.sin(x), 0.1 * np.exp(x / 2))})


def parts(table):
    result = result_of(small_fit(table, "adaptive", method="optimize"))
    density = result.model.density(seen := result.observations.sorted, result.data)
    return density, result.model.preconditioner(seen, result.data, density)


def test_an_affine_density_is_the_inner_one_with_the_chain_rule():
    rng, (density, _) = np.random.default_rng(0), parts(curve(30))
    size, chosen = len(density.start), np.array([7, 2, 40])
    affine, matrix = Affine(density.start, chosen, 0.3 * rng.normal(size=(3, 3))), np.eye(size)
    matrix[np.ix_(chosen, chosen)] = affine.root
    point = rng.uniform(-0.5, 0.5, size)
    (value, gradient), (inner, by_position) = affine.density(density)(point), density(density.start + matrix @ point)
    assert_allclose([value, *gradient], [inner, *by_position @ matrix], atol=1e-7)
    assert_allclose(affine.positions(point[None, :45])[0], (density.start + matrix @ point)[:45])
    assert affine.density(density)(np.nan * point)[0] == -np.inf


@pytest.mark.parametrize("rows", [300, 3000])
def test_the_noise_has_about_unit_curvature_in_the_samplers_coordinates(rows):
    density, affine = parts(fanning(rows))

    def curvatures(of):
        steps = 1e-3 * np.eye(len(of.start))[affine.chosen]
        matrix = np.array([(of(of.start - s)[1] - of(of.start + s)[1])[affine.chosen] for s in steps]) / 2e-3
        return np.linalg.eigvalsh(matrix)

    plain, whitened = curvatures(density), curvatures(affine.density(density))
    assert plain.max() > 10 * plain.min() and 0.5 < whitened.min() < whitened.max() < 2


def test_only_the_depth_limit_counts_as_cutting_a_trajectory_short(monkeypatch):
    assert "maximum tree depth" not in small_fit(curve(30), "adaptive", tune=None).notes[0]
    monkeypatch.setattr(bestline.Adaptive, "nutpie", {"maxdepth": 3})
    assert "maximum tree depth" in small_fit(curve(30), "adaptive", draws=20, target_accept=0.99).notes[0]


def test_a_higher_target_accept_gets_whole_trajectories():
    def span(target_accept):
        fit = small_fit(curve(30), "adaptive", tune=None, target_accept=target_accept)
        return np.median((found := result_of(fit).draws.statistics)["step_size"] * found["n_steps"])

    assert span(0.9) < 0.9 * span(0.91)


@pytest.mark.parametrize(("model", "given", "used"), [("adaptive", None, 200), ("gp", None, 500), ("adaptive", 30, 30)])
def test_warm_up_is_the_models_own_unless_given(model, given, used, tmp_path):
    small_fit(curve(30), model, draws=20, tune=given).save(tmp_path / "fit.nc")
    assert result_of(bestline.load(tmp_path / "fit.nc")).settings.tune == used


@pytest.mark.slow
@pytest.mark.parametrize("rows", [20, 300])
def test_short_trajectories_draw_what_plain_nuts_does_in_fewer_steps(rows):
    result = result_of(bestline.fit(fanning(rows), response="y", seed=1, draws=3000, target_accept=0.9, progress=False))
    seen, model, data = result.observations.sorted, result.model, result.data
    density, settings = model.density(seen, data), replace(result.settings, tune=1000, target_accept=0.9)
    plain = nuts.sample(density, settings, cores=2, progress=False)

    def moments(values):
        f = result.posterior_at(values).draw(seen.x[:: rows // 5], np.arange(settings.total), None)
        logs = np.log(np.c_[values["noise_sd"], values["nonlinearity"], values["length_scale"]])
        draws, axes = np.c_[f, logs, values["noise_power"]].reshape(4, 3000, -1), {"chain_axis": 0, "draw_axis": 1}
        errors = [array_stats.mcse(draws, method=method, **axes) for method in ("mean", "sd")]
        return np.array([draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))]), np.array(errors)

    (ours, our_error), (theirs, error) = map(
        moments, (result.draws.values, model.reported(seen, data, density, plain.positions))
    )
    assert np.all(np.abs(ours - theirs) < 4 * np.hypot(our_error, error))
    assert result.draws.statistics["n_steps"].mean() < 0.7 * plain.statistics["n_steps"].mean()
