"""Repeats that share an error are noticed, and precise repeats of a smooth or sharp curve are not."""

import numpy as np
import pandas as pd
import pytest

import bestline
from bestline.data.data_checks import data_checks
from bestline.question.reading import read

SHAPES = {
    "line": lambda x: 0.1 * x + 0.7,
    "wave": lambda x: np.sin(6 * x),
    "logarithm": np.log,
    "step": lambda x: 1.0 * (x > 1),
    "peak": lambda x: np.exp(-((x - 1) ** 2) / 0.01),
}


def triplicates(seed, shared, own, shape="wave", settings=20):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0.01, 2, settings)
    y = rng.normal(SHAPES[shape](x), shared).repeat(3) + own * rng.normal(size=3 * settings)
    return pd.DataFrame({"x": x.repeat(3), "y": y})


def noticed(data):
    return [warning for warning in data_checks(read(data, "y")) if warning.code == "clustered-rows"]


def test_readings_of_one_sample_are_noticed():
    assert np.mean([bool(noticed(triplicates(seed, 0.3, 0.01))) for seed in range(40)]) >= 0.85


@pytest.mark.parametrize("shape", SHAPES)
def test_independent_repeats_are_not(shape):
    assert not any(noticed(triplicates(seed, 0, own, shape)) for seed in range(10) for own in (1e-12, 1e-3, 0.03, 1))


def test_units_and_row_order_do_not_matter():
    data = triplicates(0, 0.3, 0.01)
    (found,) = noticed(data)
    assert noticed((data * [-1e6, 1e-6] + [3, 1e-4]).sample(frac=1, random_state=0)) == [found]


def test_only_rows_that_share_the_other_inputs_are_neighbours():
    def two_lines(shared):
        parts = [triplicates(k, shared, 0.01).assign(line=name) for k, name in enumerate("ab")]
        return pd.concat([parts[0], parts[1].assign(y=parts[1]["y"] + 5)], ignore_index=True)

    assert not noticed(two_lines(0))
    assert "values of x" in noticed(two_lines(0.3))[0]


def test_a_few_repeats_among_single_rows_do_not_count():
    single = triplicates(1, 0.3, 0, settings=100).iloc[::3]
    assert not noticed(pd.concat([triplicates(0, 0.3, 0.01), single], ignore_index=True))


@pytest.mark.slow
def test_the_remedy_ends_the_warning_and_gives_an_interval_that_holds():
    data = triplicates(0, 0.3, 0.01, "line").assign(sample=np.arange(60) // 3)
    plain = bestline.fit(data[["x", "y"]], response="y", method="optimize", seed=1, progress=False)
    assert "clustered-rows" in [warning.code for warning in plain.project("y ~ x").warnings]
    line = bestline.fit(data, response="y", groups="sample", seed=1, progress=False).project("y ~ x")
    slope, expected = line.summary().loc["x"], 0.3 / data["x"].std() / np.sqrt(20)
    assert "clustered-rows" not in [warning.code for warning in line.warnings]
    assert abs(slope["mean"] - 0.1) < 3 * slope["sd"] and 0.6 < slope["sd"] / expected < 1.6
