"""Cycles in simulated rows: those that are found, and those that are given."""

import json

import numpy as np
import pandas as pd
import pytest
from noticing import SHAPES, wandering
from numpy.testing import assert_allclose
from scipy import special
from support import small_fit

import bestline
from bestline import cli
from bestline.data.seasons import find_waves


def lengths(x, y, **options):
    return [2 * np.pi / wave.frequency for wave in find_waves(x, y, **options)]


def uneven(rows=200, height=3):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 500, rows)
    return pd.DataFrame({"x": x, "y": height * np.cos(2 * np.pi * x / 12.42) + x / 100 + rng.normal(size=rows)})


@pytest.mark.parametrize("correlation", [0, 0.6, 0.95])
def test_noise_has_no_seasons(correlation):
    rng = np.random.default_rng(0)
    found = [find_waves(np.arange(float(n)), wandering(rng, n, correlation)) for n in rng.integers(24, 200, 60)]
    assert sum(map(bool, found)) <= 2


@pytest.mark.parametrize("shape", [SHAPES["step"], SHAPES["peak"], lambda t: np.exp(-(((t - 0.4) / 0.15) ** 2))])
def test_what_does_not_repeat_is_no_season(shape):
    rng = np.random.default_rng(0)
    for t in (np.linspace(0, 1, 60), rng.random(60), rng.random(300)):
        assert not find_waves(t, shape(t) + rng.normal(0, 0.02, len(t)))


def doses(rng):
    x = np.repeat(np.arange(1, 9.0), 15) + rng.normal(0, 0.02, 120)
    return x, rng.normal(special.expit(2 * (x - 4)), 0.03)


def shifts(rng):
    x = np.flatnonzero(np.arange(480) % 24 < 8)
    return 1.0 * x, rng.normal(size=480).cumsum()[x]


def clumps(rng):
    x = rng.normal(np.repeat(rng.uniform(0, 100, 12), 10), 0.3)
    return x, rng.normal(np.repeat(rng.normal(0, 3, 12), 10))


def log_law(rng):
    x = rng.lognormal(0, 1.5, 200)
    return x, rng.normal(np.log(x), 0.1)


@pytest.mark.parametrize("simulate", [doses, shifts, clumps, log_law])
def test_a_slow_change_has_no_alias_in_clumped_rows(simulate):
    rng = np.random.default_rng(0)
    assert sum(bool(find_waves(*simulate(rng))) for _ in range(60)) <= 4


def test_an_exact_line_has_no_cycle():
    x = np.linspace(0, 1, 100)
    fit = small_fit({"x": x, "y": 2 * x + 1}, "adaptive", method="optimize")
    assert not [note for note in fit.notes if "cycle" in note]


def test_a_cycle_is_found_at_uneven_times_whatever_the_units_and_order():
    table = uneven()
    assert_allclose(lengths(table.x, table.y), [12.42], rtol=0.002)
    moved = table.sample(frac=1, random_state=0)
    assert_allclose(lengths(60 * moved.x + 1e6, 5 - moved.y / 1000), [60 * lengths(table.x, table.y)[0]], rtol=1e-6)


def test_a_week_with_gaps_gets_its_harmonics_and_one_note():
    rng = np.random.default_rng(0)
    day = np.flatnonzero(rng.random(350) < 0.5)
    fit = small_fit({"x": day, "y": 8 * (day % 7 == 0) + rng.normal(size=len(day))}, "adaptive")
    step = fit.contrast("x", [141, 147]).summary().iloc[0]
    assert abs(step["mean"] - 8) < 3 * step["sd"] < 1.5
    (note,) = (note for note in fit.notes if "cycle" in note)
    assert float(note.split()[-1].rstrip(".")) == pytest.approx(7, abs=0.01)


def test_an_amplitude_may_die_away():
    x = np.linspace(0, 8, 120)
    f = np.exp(-x / 1.5) * np.sin(2 * np.pi * 1.6 * x)
    band = small_fit({"x": x, "y": np.random.default_rng(0).normal(f, 0.03)}, "adaptive").predict({"x": x})
    assert np.std(band["mean"] - f) < 0.02 and np.mean((band["lower"] < f) & (f < band["upper"])) > 0.8


@pytest.mark.parametrize("model", ["adaptive", "straight"])
def test_a_given_period_serves_where_rows_are_too_few_to_find_it(model, tmp_path):
    table = uneven(20)
    assert not lengths(table.x, table.y)
    small_fit(table, model, periods={"x": 12.42}).save(tmp_path / "fit.nc")
    step = bestline.load(tmp_path / "fit.nc").contrast("x", [20.5 * 12.42, 21 * 12.42]).summary().iloc[0]
    assert abs(step["mean"] - 6.06) < 3 * step["sd"] < 5


def test_the_flag_takes_several_lengths_in_days(tmp_path, capsys):
    table = uneven(60).assign(x=lambda rows: pd.Timestamp("2020") + pd.to_timedelta(rows.x.round(), "D"))
    table.to_csv(tmp_path / "t.csv", index=False)
    flags = ["--periods", "x=7:365.25", "--method", "optimize", "--independent", "--json", "--quiet"]
    assert cli.main(["fit", str(tmp_path / "t.csv"), "y ~ x", *flags]) == 0
    notes = " ".join(json.loads(capsys.readouterr().out)["notes"])
    assert "of length 7." in notes and "of length 365.3" in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"periods": 24}, "length of its cycle"),
        ({"periods": {"x": 0}}, "period of 'x'"),
        ({"periods": {"x": "day"}}, "period of 'x'"),
        ({"periods": {"x": 1e12}}, "cannot show"),
        ({"periods": {"x": 1e-310}}, "cannot show"),
        ({"periods": {"hour": 24}}, "'hour'"),
        ({"periods": {"site": 2}}, "categorical"),
        ({"periods": {"x": 24}, "monotone": {"x": "increasing"}}, "monotone"),
        ({"periods": {"x": 24}, "model": "gp"}, "periods"),
    ],
)
def test_bad_periods_are_refused(options, message):
    with pytest.raises(bestline.InputError, match=message):
        bestline.fit(uneven().assign(site=["a", "b"] * 100), response="y", progress=False, **options)
