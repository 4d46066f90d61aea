"""The best setting, against a search of every draw on a fine grid, and on shapes that have no one best setting."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import small_fit

import bestline

SHAPES = {
    "peak": lambda a, b: 10 - (a - 6) ** 2 / 4 - (b - 3) ** 2 / 6,
    "ridge": lambda a, b: 10 - (a - b) ** 2 / 4,
    "edge": lambda a, b: a - (b - 3) ** 2 / 6,
    "two peaks": lambda a, b: 3 * np.cos(2 * np.pi * (a - 2.5) / 5) - (b - 3) ** 2 / 6,
    "flat": lambda a, b: 10 - (a - 6) ** 2 / 4,
}


def runs(shape):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 10, (2, 70))
    return pd.DataFrame({"a": a, "b": b, "y": rng.normal(SHAPES[shape](a, b), 0.3)})


@cache
def fit(shape, model="adaptive"):
    return small_fit(runs(shape), model)


def codes(table):
    return {name: warning.code for name, warning in table["warning"].items() if warning}


def test_each_draws_best_setting_is_that_on_a_fine_grid():
    found, posterior = fit("peak").optimum(), fit("peak")._result.posterior.corrected
    grid = np.stack(np.meshgrid(np.linspace(5, 7, 100), np.linspace(2, 4, 100)), axis=-1).reshape(-1, 2)
    f = posterior.draw(grid, np.arange(posterior.count), None)
    expected = np.quantile(np.column_stack([grid[f.argmax(axis=1)], f.max(axis=1)]), [0.5, 0.025, 0.975], axis=0)
    assert_allclose(found[["median", "lower", "upper"]], expected.T, atol=0.04)
    assert list(found.index) == ["a", "b", "y"] and not codes(found)


@pytest.mark.parametrize("model", ["adaptive", "gp", "polynomial"])
def test_every_model_finds_the_peak_and_keeps_it(model, tmp_path):
    found = fit("peak", model).optimum()
    assert_allclose(found["median"], [6, 3, 10], atol=0.35)
    fit("peak", model).save(tmp_path / "fit.nc")
    assert bestline.load(tmp_path / "fit.nc").optimum().equals(found)


def test_the_minimum_of_the_negative_in_other_units_is_the_same_setting():
    mirrored = small_fit(runs("peak").assign(a=lambda d: 100 * d.a + 5, y=lambda d: -d.y), "adaptive").optimum(
        "minimum"
    )
    assert_allclose((mirrored["median"] - [5, 0, 0]) / [100, 1, -1], fit("peak").optimum()["median"], atol=0.05)


@pytest.mark.parametrize(
    ("shape", "input", "expected"),
    [
        ("ridge", "a", {"ridge", "two-peaks"}),
        ("edge", "a", {"at-edge"}),
        ("two peaks", "a", {"two-peaks"}),
        ("flat", "b", {"flat", "two-peaks"}),
    ],
)
def test_what_has_no_one_best_setting_says_so(shape, input, expected):
    found = fit(shape).optimum()
    assert codes(found)[input] in expected and found.loc[input, "warning"] in repr(found)
    assert found.loc[input, "upper"] <= runs(shape)[input].max()


def test_an_input_may_be_held_and_a_category_chosen():
    assert_allclose(fit("ridge").optimum(at={"b": 4})["median"], [4, 10], atol=0.35)
    rows = runs("peak").assign(kind=np.resize(list("pqr"), 70)).eval("y = y + 2 * (kind == 'q')")
    mixed = small_fit(rows, "adaptive")
    assert (found := mixed.optimum()).loc["kind", "median"] == "q" and len(mixed.plot("optimum", found).axes) > 2
    with pytest.raises(bestline.InputError, match="'z'"):
        mixed.optimum(at={"kind": "z"})


def test_suggestions_lie_about_the_peak_and_narrow_it():
    chosen = fit("peak").suggest(4)
    assert chosen["narrowing"].is_monotonic_increasing and chosen["narrowing"].iloc[-1] > 0.05
    far, near = (
        fit("peak").suggest(candidates={"a": [a], "b": [b]})["narrowing"].item() for a, b in ((0.5, 9.5), (6, 3))
    )
    assert near > 2 * far


@pytest.mark.parametrize(
    ("options", "message"),
    [({"goal": "max"}, "Unknown goal"), ({"at": {"a": 1, "b": 2}}, "none to choose"), ({"level": 2}, "level")],
)
def test_bad_questions(options, message):
    with pytest.raises(bestline.InputError, match=message):
        fit("peak").optimum(**options)


def test_a_setting_far_from_every_row_says_so():
    assert codes(fit("peak").optimum(at={"a": 30}))["y"] == "beyond-data"


def test_candidates_need_not_repeat_what_is_held():
    assert fit("peak").suggest(at={"a": 5}, candidates={"b": [3.5]})[["a", "b"]].to_numpy().tolist() == [[5, 3.5]]
