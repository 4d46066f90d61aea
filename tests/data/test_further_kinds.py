"""How censoring, groupings and shares are read, and which combinations are refused."""

import numpy as np
import pandas as pd
import pytest
from kinds import table
from numpy.testing import assert_allclose

import bestline
from bestline.data.censoring import limits_of
from bestline.data.reading import read
from bestline.data.structure import Structure


def seen(data, response="y", **described):
    return read(pd.DataFrame(data), response, ["x"], structure=Structure.asked(**described))


def test_marks_and_a_column_say_the_same():
    marked = seen({"x": range(5), "y": ["<0.5", "< 1", "2", ">300", "4.5"]})
    data = {"x": range(5), "y": [0.5, 1, 2, 300, 4.5], "side": ["left", "Left", "", "TRUE", ""]}
    for found in (marked, seen(data, censored="side")):
        assert_allclose([found.y, found.sides], [data["y"], [-1, -1, 0, 1, 0]])


def test_a_falling_transform_turns_a_limit_round():
    data = {"x": range(4), "y": ["<0.5", "1", "2", "4"]}
    assert_allclose(seen(data, "log(y)").sides, [-1, 0, 0, 0])
    assert_allclose(seen(data, "I(1 / y)").sides, [1, 0, 0, 0])


def test_a_column_named_for_events_is_doubted():
    data = {"x": range(5), "y": [1, 2, 3, 4, 6], "died": [1, 0, 0, 1, 0], "running": [1, 0, 0, 1, 0]}
    with pytest.raises(bestline.InputError, match="whose event was seen"):
        seen(data, censored="died")
    assert list(seen(data | {"died": ["right", "", "", "right", ""]}, censored="died").sides) == [1, 0, 0, 1, 0]
    assert not seen(data, censored="running").warnings


def test_flagged_non_detects_are_doubted():
    data = {"x": range(6), "y": [1, 1, 1, 2, 4, 6], "flag": [1, 1, 1, 0, 0, 0], "below_lod": [0, 0, 0, 1, 0, 0]}
    for column in ("flag", "below_lod"):
        with pytest.raises(bestline.InputError, match='"left"'):
            seen(data, censored=column)
    assert not seen(data | {"flag": ["left"] * 3 + [""] * 3}, censored="flag").warnings


def test_a_category_that_is_all_censored_is_named():
    (warning,) = seen({"x": list("aaabb"), "y": ["1", "2", ">5", ">5", ">5"]}).warnings
    assert warning.code == "mostly-censored" and "x = b" in warning


def test_a_limit_that_all_rows_share_is_found_for_all():
    y = np.random.default_rng(0).normal(size=50).clip(-0.5)
    assert_allclose(limits_of(y, -1.0 * (y == -0.5)), np.tile([[-0.5], [np.inf]], 50))


def test_a_share_with_its_trials_is_its_count():
    data = table()
    shares = seen(data.assign(y=(data["successes"] / data["n"]).round(3)), trials="n")
    assert_allclose(shares.y, seen(data, "successes", trials="n").y)
    significant = seen({"x": range(30), "y": [float(f"{k / 30:.3g}") for k in range(30)]}, trials=30)
    assert_allclose(significant.y, np.arange(30) / 30)
    with pytest.raises(bestline.InputError, match="whole"):
        seen(data.assign(y=np.linspace(0.1001, 0.9001, 48).round(4)), trials="n")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x": ["<1", *map(str, range(47))]}, {}, "censored"),
        ({"y": ["ND", *map(str, range(47))]}, {}, "needs its limit"),
        ({"y": ["300+", *map(str, range(47))]}, {}, ">300"),
        ({"y": ["<", *map(str, range(47))]}, {}, "needs its limit"),
        ({"y": range(1, 49)}, {"response": "I(n / y)", "censored": "off_scale"}, "either side"),
        ({}, {"groups": "unit/"}, "each side of the slash"),
        ({"own": range(48)}, {"groups": "unit/own"}, "leave 'own' out of groups"),
        ({"side": ["maybe", "no"] * 24}, {"censored": "side"}, "where censored needs"),
        ({"side": True}, {"censored": "side"}, "Nearly every value"),
        ({}, {"response": "count", "family": "count", "censored": "off_scale"}, "ensor"),
        ({}, {"censored": "off_scale", "input_errors": {"x": 0.1}}, "input_errors"),
        ({}, {"groups": ["unit", "room"], "time": "day"}, "not crossed"),
        ({}, {"groups": ["unit", "room", "half", "n"]}, "Too many groupings"),
        ({"twin": lambda rows: rows["unit"].str.upper()}, {"groups": ["unit", "twin"]}, "same groups"),
        ({}, {"monotone": {"x": "up"}}, "Unknown direction"),
        ({}, {"monotone": "x"}, "each input its direction"),
        ({}, {"monotone": {"z": "increasing"}}, "'z'"),
        ({}, {"inputs": ["x", "unit"], "monotone": {"unit": "increasing"}}, "categor"),
        ({}, {"family": "student", "model": "gp"}, "gp"),
        ({}, {"monotone": {"x": "increasing"}, "model": "polynomial"}, "polynomial"),
    ],
)
def test_what_is_left_out_is_refused(change, options, message):
    with pytest.raises(bestline.InputError, match=message):
        bestline.fit(table().assign(**change), **{"response": "y", "inputs": ["x"], **options})
