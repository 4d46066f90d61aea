"""Repeats that share an error are noticed, and precise repeats of a smooth or sharp curve are not."""

import numpy as np
import pandas as pd
import pytest

import bestline
from bestline.data.data_checks import data_checks
from bestline.data.reading import read
from bestline.data.repeats import Repeats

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
    steps = found[found.index(", at ") :]
    for changed in ((data * [-1e6, 1e-6] + [3, 1e-4]).sample(frac=1, random_state=0), data * 1e90, data * 1e-90):
        assert noticed(changed)[0].endswith(steps)


def test_only_rows_that_share_the_other_inputs_are_neighbours():
    def two_lines(shared):
        parts = [triplicates(k, shared, 0.01).assign(line=name) for k, name in enumerate("ab")]
        return pd.concat([parts[0], parts[1].assign(y=parts[1]["y"] + 5)], ignore_index=True)

    assert not noticed(two_lines(0))
    assert "values of x" in noticed(two_lines(0.3))[0]


def test_a_few_repeats_among_single_rows_do_not_count():
    single = triplicates(1, 0.3, 0, settings=100).iloc[::3]
    assert not noticed(pd.concat([triplicates(0, 0.3, 0.01), single], ignore_index=True))


def test_no_alarm_comes_from_chance_rounding_few_settings_or_a_short_stretch():
    def alternating(settings, size, stretch=None):
        x = np.arange(settings)
        y = (x + size * (-1.0) ** x * (x < (stretch or settings))).repeat(2) + np.tile([-0.01, 0.01], settings)
        return pd.DataFrame({"x": x.repeat(2), "y": y})

    assert noticed(alternating(8, 0.03))
    assert not noticed(alternating(8, 0.015))  # Each bend is 2.4 standard errors.
    assert not noticed(alternating(7, 1))
    assert not noticed(alternating(40, 1, stretch=10))
    assert not noticed(triplicates(0, 1e-13, 0, "line"))


def test_known_errors_that_cover_the_zigzag_end_the_warning():
    data = triplicates(0, 0.3, 0.01).assign(error=0.5)
    assert not data_checks(read(data, "y", standard_errors="error"))


def optimised(data, **options):
    return bestline.fit(data, response="y", method="optimize", draws=100, seed=1, progress=False, **options)


@pytest.mark.parametrize(("inputs", "noise"), [(1, 0), (1, 1e-5), (1, 1e-2), (2, 0)])
def test_many_tight_repeats_count_as_one_measurement(inputs, noise):
    """f would else pass through some settings, at any cost to the others."""
    for rng in map(np.random.default_rng, range(20, 24)):
        x, setting = rng.uniform(0, 2, (30, inputs)), rng.choice(30, 2000, p=rng.dirichlet(np.ones(30)))
        y = rng.normal(x.sum(axis=1), 0.3)[setting] + noise * rng.normal(size=2000)
        fit = optimised(pd.DataFrame(x[setting], columns=["x", "z"][:inputs]).assign(y=y))
        line = fit.project("y ~ x" + " + z" * (inputs - 1))
        slope, codes = line.summary().loc["x"], {warning.code for warning in line.warnings}
        assert ("copied-rows" in codes, "clustered-rows" in codes) == (noise == 0, inputs == 1 and noise > 0)
        # The reference is least squares on one row of each setting, whose noise is known.
        first = np.unique(setting, return_index=True)[1]
        solver = np.linalg.pinv(np.column_stack([x[setting[first]], np.ones(len(first))]))[0]
        sd = 0.3 * np.linalg.norm(solver)
        assert abs(slope["mean"] - solver @ y[first]) < 2 * sd
        if inputs == 1:
            new = fit.predict({"x": [1.0]}).iloc[0]
            assert 0.6 < slope["sd"] / sd < 1.7 and 0.6 < (new["y_upper"] - new["y_lower"]) / 4 / 0.3 < 1.7


def test_a_wild_sample_or_a_step_at_most_doubles_the_shared_error():
    data = triplicates(0, 0.3, 0.01, "line", 40)
    changes = 0, 100 * (data.index // 3 == 7), 100 * (data["x"] > 1)
    found = [Repeats.of(read(data.assign(y=data["y"] + change), "y").sorted).zigzag().sd for change in changes]
    assert 0.2 < found[0] < 0.4 and max(found) < 2 * found[0]


def test_replicates_of_an_unknown_do_not_average_away_the_shared_error():
    data = triplicates(0, 0.3, 0.01, "line").eval("y = y + 10 * x")
    one, many = (optimised(data).invert(10.0, replicates=count).iloc[0] for count in (1, 30))
    assert many["upper"] - many["lower"] > 0.8 * (one["upper"] - one["lower"])


@pytest.mark.parametrize("tied", [[], [2], [0, 0.5, 1, 2, 4, 8, 16, 32]])
def test_precise_independent_repeats_keep_their_precision(tied):
    x = np.repeat([0, 0.5, 1, 2, 4, 8, 16, 32], 6)
    noise = 0.01 * np.random.default_rng(0).normal(size=48) * ~np.isin(x, tied)
    # If every row has its copies, only the user can say that the table was not pasted in six times.
    found = (
        optimised({"x": x, "y": 1000 * x / (2 + x) + noise}, independent=not noise.any()).predict({"x": [2.0]}).iloc[0]
    )
    assert abs(found["mean"] - 500) < 4 * found["sd"] < 0.04


@pytest.mark.slow
def test_the_remedy_ends_the_warning_and_gives_an_interval_that_holds():
    data = triplicates(0, 0.3, 0.01, "line").assign(sample=np.arange(60) // 3)
    assert noticed(data[["x", "y"]])
    line = bestline.fit(data, response="y", groups="sample", seed=1, progress=False).project("y ~ x")
    slope, expected = line.summary().loc["x"], 0.3 / data["x"].std() / np.sqrt(20)
    assert "clustered-rows" not in [warning.code for warning in line.warnings]
    assert abs(slope["mean"] - 0.1) < 3 * slope["sd"] and 0.6 < slope["sd"] / expected < 1.6
