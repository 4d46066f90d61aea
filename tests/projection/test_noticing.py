"""Warnings of dependence that the user has not declared, and their false alarms."""

import numpy as np
import pandas as pd
import pytest
from noticing import SHAPES, wandering
from support import curve, fixed_gp, small_fit

import bestline
from bestline.projection.serial import serial_noise
from bestline.question.question import Question
from bestline.question.reading import read


def is_warned(x, y):
    return bool(serial_noise(Question.ask(read(pd.DataFrame({"x": x, "y": y}), "y"), "y ~ x")))


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES)
def test_a_curved_f_with_independent_noise_is_rarely_taken_for_serial_noise(name):
    rng, alarms = np.random.default_rng(0), 0
    for rows, noise in zip(rng.integers(30, 300, 60), 10 ** rng.uniform(-3, 0, 60)):
        t = np.linspace(0, 1, rows)
        alarms += is_warned(t, SHAPES[name](t) + noise * rng.standard_t(5, rows))
    assert alarms <= 3  # A true rate of 1% passes 997 times in 1,000.


@pytest.mark.parametrize(("rows", "correlation", "least"), [(100, 0.8, 0.65), (300, 0.5, 0.8), (100, 1, 0.45)])
def test_serial_noise_is_noticed(rows, correlation, least):
    rng, t = np.random.default_rng(0), np.linspace(0, 1, rows)
    assert np.mean([is_warned(t, 5 * t**2 + wandering(rng, rows, correlation)) for _ in range(40)]) >= least


def test_the_warning_names_the_option_which_ends_it():
    rng = np.random.default_rng(0)
    data = {"month": pd.date_range("2000", periods=150, freq="MS"), "y": wandering(rng, 150, 0.8)}
    (found,) = [
        w for w in small_fit(data, "polynomial").project("y ~ month").warnings if w.code == "serial-correlation"
    ]
    assert "time='month'" in found
    assert "serial" not in " ".join(
        w.code for w in small_fit(data, "adaptive", time="month").project("y ~ month").warnings
    )


def clustered(data, **options):
    return [w for w in fixed_gp(data, inputs=["x"], **options).warnings if w.code == "clustered-rows"]


def test_an_unused_column_that_clusters_the_residuals_is_named_and_saved(tmp_path):
    data = curve(60).assign(batch=np.arange(60) % 10, note=np.arange(60) // 6)
    data["y"] += np.random.default_rng(1).normal(0, 0.2, 10)[data["batch"]]
    data.loc[3, "y"] = np.nan
    (found,) = clustered(data)
    assert "groups='batch'" in found and "10 groups" in found
    fixed_gp(data, inputs=["x"]).save(tmp_path / "fit.nc")
    assert found in bestline.load(tmp_path / "fit.nc").project("y ~ x").warnings


@pytest.mark.parametrize("seed", range(5))
def test_a_measurement_in_whole_numbers_is_no_group_but_small_households_are(seed):
    rng, data = np.random.default_rng([seed, 1]), curve(1500, noise=1, seed=seed)
    size = rng.lognormal(6, 1, 1500).round()
    assert 750 < len(set(size)) < 950
    assert not clustered(data.assign(staff=size, y=data["y"] + np.log(size)))
    # The same sizes of groups, with an effect that owes nothing to the order of their numbers.
    effects = rng.normal(size=int(size.max()) + 1)[size.astype(int)]
    (found,) = clustered(data.assign(household=size, y=data["y"] + effects))
    assert "groups='household'" in found


def test_idle_columns_and_bands_of_the_input_are_rarely_taken_for_groups():
    rng, alarms = np.random.default_rng(0), 0
    for seed in range(60):
        data = curve(80, seed=seed).assign(**{f"c{k}": rng.integers(k, size=80) for k in (3, 8, 20, 40)})
        alarms += len(clustered(data.assign(band=pd.qcut(data["x"], 8).astype(str))))
    assert alarms <= 2


@pytest.mark.parametrize("family", ["binomial", "count"])
def test_bands_of_the_input_are_no_groups_of_counted_rows(family):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 800)
    data = {"x": x, "y": rng.binomial(1, 1 / (1 + np.exp(4 - x / 2))), "band": x // 2}
    data |= {"raw": [b"\xff\xfe"] * 800, "lists": [[1]] * 800}
    assert not small_fit(data, "adaptive", inputs=["x"], family=family, method="optimize").warnings


def test_years_are_no_groups_once_the_time_is_declared():
    months, rng = np.arange(240), np.random.default_rng(0)
    data = {"x": months, "y": wandering(rng, 240, 0.7), "year": months // 12}
    assert not small_fit(data, "adaptive", inputs=["x"], time="x", method="optimize").warnings
