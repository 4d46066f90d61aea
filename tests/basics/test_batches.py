import tracemalloc

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

import bestline
from bestline.basics.batches import stacked


def test_stacked_parts_give_the_whole_without_its_temporary_arrays():
    x = np.random.default_rng(0).normal(size=(600_001, 1))

    def work(part):
        return np.tile(x[part], 20).cumsum(axis=1)[:, -2:].copy()

    tracemalloc.start()
    found, peak = stacked(work, len(x)), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found, work(slice(None)))
    assert peak < 10 * x.nbytes


def test_a_formula_keeps_its_state_across_the_parts_of_a_long_table():
    x, site = np.linspace(0, 3, 150_000), np.repeat(["a", "b"], 75_000)
    table = pd.DataFrame({"x": x, "site": site, "y": np.exp(x)})
    expected = np.linalg.lstsq(np.column_stack([x**0, x - 1.5, site == "b"]), table["y"])[0]
    assert_allclose(bestline.least_squares(table, "y ~ center(x) + site").coefficients, expected)
