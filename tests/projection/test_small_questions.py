"""Readings through a formula, frequencies, the treated, and rows with empty inputs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import curve, sites, small_fit

import bestline


def test_a_reading_goes_through_the_five_parameter_logistic():
    x = np.repeat(0.1 * 2.0 ** np.arange(11), 3)
    y = np.random.default_rng(0).normal(2 - 1.9 / (1 + (x / 2) ** 1.5) ** 0.5, 0.01)
    logistic = small_fit({"x": x, "y": y}, "adaptive").project("y ~ logistic5(x)")
    found = logistic.summary()
    assert_allclose((found["median"] - [0.1, 2, 2, 1.5, 0.5]) / found["sd"], 0, atol=3)
    read = logistic.invert([0.5, 1.2])
    assert_allclose(logistic.predict({"x": read["estimate"]})["mean"], [0.5, 1.2], atol=0.002)
    assert (read["upper"] / read["lower"]).between(1.03, 1.3).all()


def test_a_formula_that_misses_f_reads_with_a_wider_interval():
    fit = small_fit(curve(60, 0.02, f=lambda x: x + 0.15 * x**2), "adaptive")
    by_f, by_line = (each.invert([0.0]).iloc[0] for each in (fit, fit.project("y ~ x")))
    assert by_line["estimate"] < by_f["lower"] and by_line["lower"] < 0 < by_line["upper"]
    with pytest.raises(bestline.InputError, match="does not depend on x"):
        fit.project("y ~ 1").invert([0.0])


def test_frequencies_give_the_expanded_tables_answer(tmp_path):
    table = pd.DataFrame({"x": np.repeat(np.arange(8), 2), "y": [0, 1] * 8})
    table["n"] = np.random.default_rng(0).poisson(12 * special.expit((table["x"] - 4) * (table["y"] - 0.5)))
    table.loc[3, "n"] = 0
    counted = small_fit(table, "adaptive", frequencies="n")
    expanded = small_fit(table.loc[table.index.repeat(table["n"]), ["x", "y"]], "adaptive")
    counted.save(tmp_path / "fit.nc")
    for fit in (counted, bestline.load(tmp_path / "fit.nc")):
        pd.testing.assert_frame_equal(fit.project("y ~ x").summary(), expanded.project("y ~ x").summary())


@pytest.mark.parametrize("family", ["gaussian", "student", "gamma"])
def test_weights_are_not_taken_for_frequencies(family):
    """Copies of every row would show no noise, and give intervals a hundred times too narrow."""
    table = curve().assign(y=lambda d: d.y + 10, n=np.resize([1, 2, 3], 20))
    with pytest.raises(bestline.InputError, match=r"a setting have exactly the same y.*weights="):
        small_fit(table, "adaptive", frequencies="n", family=family)


def test_a_table_of_rounded_measurements_may_have_frequencies():
    rows = (curve(400, 1) * 2).round()
    counted = small_fit(rows.value_counts().reset_index(), "adaptive", frequencies="count", method="optimize")
    assert len(counted.predict(rows)) == 400 and "400 in all" in " ".join(counted.notes)


@pytest.mark.parametrize(
    ("count", "message"), [(-1, "0 or more"), (1.5, "whole number"), (np.nan, "whole"), (1e7, "Too many")]
)
def test_bad_frequencies(count, message):
    with pytest.raises(bestline.InputError, match=message):
        small_fit(curve().assign(n=[count] + [2.0] * 19), "adaptive", frequencies="n")


def test_the_treated_stand_for_their_population():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    t = 1 * (rng.random(300) < special.expit(x))
    table = pd.DataFrame({"x": x, "t": t, "y": x + t * (1 + 2 * x) + rng.normal(0, 0.2, 300)})
    fit = small_fit(table, "adaptive")
    every, own = (fit.contrast("t", over=over).summary().iloc[0] for over in ("treated", table[t == 1]))
    assert every["mean"] == pytest.approx(own["mean"], abs=0.01)
    assert every["sd"] == pytest.approx(np.hypot(own["sd"], 2 * x[t == 1].std() / np.sqrt(t.sum())), rel=0.15)
    with pytest.raises(bestline.InputError, match="for a contrast"):
        fit.project("y ~ x", "treated")


def test_a_row_with_an_empty_input_is_empty():
    fit = small_fit(sites(), "adaptive")
    rows = pd.DataFrame({"x": [1, np.nan, 2, 3], "site": ["north", "west", None, "south"]}, list("pqrs"))
    for each in (fit, fit.project("y ~ x + site")):
        found = each.predict(rows)
        assert found.loc[["q", "r"]].isna().all(axis=None)
        pd.testing.assert_frame_equal(found.dropna(), each.predict(rows.dropna()))
    with pytest.raises(bestline.InputError, match="Every row has an empty cell"):
        fit.predict(rows[1:3])


def test_a_new_measurement_has_its_own_rows_trials():
    rng = np.random.default_rng(0)
    trials = np.where(np.arange(60) % 3, 500, 5)
    fit = small_fit({"x": rng.normal(size=60), "y": rng.binomial(trials, 0.5), "n": trials}, "adaptive", trials="n")
    band = fit.predict({"x": [0, 0, 0], "n": [20, 500, np.nan]})[["y_lower", "y_upper"]]
    assert_allclose(band, [np.divide(stats.binom(n, 0.5).interval(0.95), n) for n in (20, 500, 500)], atol=0.051)
    with pytest.raises(bestline.InputError, match="whole number"):
        fit.predict({"x": [0], "n": [2.5]})
