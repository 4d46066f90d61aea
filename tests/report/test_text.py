import numpy as np
import pytest
from support import small_fit

import bestline
from bestline.report.text import rounded


@pytest.mark.parametrize(
    ("x", "right"),
    [
        (np.arange(1990.0, 2021), "x + I(x**2) + I(x**3)"),
        (1.7e9 + 600 * np.arange(31), "x"),
        (1.7e9 + 600 * np.arange(31), "x + I(x**2) + I(x**3)"),
        (np.linspace(1000, 1001, 31), "log(x)"),
        (np.linspace(2, 9, 31), "x + I(x**2) + I(x**3) + I(x**4) + I(x**5)"),
    ],
)
def test_the_printed_equation_evaluates_well_within_its_uncertainty(x, right):
    t = np.linspace(-1, 1, 31)
    data = {"x": x, "y": 400 + 20 * t + t**3 + np.random.default_rng(0).normal(0, 0.05, 31)}
    line = small_fit(data, bestline.Polynomial(5)).project(f"y ~ {right}")
    printed = eval(repr(line).split("\n")[0].removeprefix("y = "), {"x": x, "I": lambda v: v, "log": np.log})
    exact = data["y"] - line.least_squares.residuals
    # The formula's sd is at least that of the mean of 31 rows, 0.009.
    assert np.sqrt(np.mean((printed - exact) ** 2)) < 0.003


@pytest.mark.parametrize(
    ("ends", "sd", "shown"),
    [
        ((-3.1e-6, 1.24e-5), 4e-6, ["-3.1e-06", "1.24e-05"]),
        ((4e-6, 8.4e-5), 2e-5, ["0.000004", "0.000084"]),
        ((1.4999922, 1.5000078), 4e-6, ["1.4999922", "1.5000078"]),
    ],
)
def test_an_intervals_ends_are_written_alike(ends, sd, shown):
    assert [rounded(end, sd) for end in ends] == shown
