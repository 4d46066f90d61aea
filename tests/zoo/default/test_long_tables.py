"""Summaries of rows in groups and of censored rows, against fits that keep every row's exact likelihood."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import small_fit

import bestline


def table(rows=1500):
    rng = np.random.default_rng(0)
    x, unit = rng.normal(size=rows), rng.integers(12, size=rows)
    y = np.tanh(x) + rng.normal(size=12)[unit] + rng.normal(0, 0.3, 12)[unit] * x + rng.normal(0, 0.4 * np.exp(x / 4))
    plain = rng.normal(np.tanh(x), 0.4 * np.exp(x / 4))
    columns = {"x": x, "unit": unit, "school": unit % 6, "y": y, "seen": plain.clip(max=0.6), "high": plain > 0.6}
    return pd.DataFrame(columns)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"groups": "unit"}, ["group_sd", "group_slope_sd"]),
        ({"groups": "school/unit"}, ["group_sd"]),
        ({"response": "seen", "censored": "high", "independent": True}, []),
    ],
    ids=["groups", "nested", "censored"],
)
def test_the_summarised_posterior_is_the_exact_one(options, names, tmp_path):
    fits = [
        small_fit(table(), bestline.Adaptive(exact_rows=rows), inputs=["x"], draws=1000, **options)
        for rows in (500, 2000)
    ]
    assert len(fits[0]._result.data.summary.exact) < 750 and fits[1]._result.data.summary is None
    quick, exact = (fit.predict({"x": [-2, 0, 1.5]}, debias=False) for fit in fits)
    # With 1,000 draws each, a difference in means has an error of 0.05 sd, and one in sds of 3%.
    assert_allclose((quick["mean"] - exact["mean"]) / exact["sd"], 0, atol=0.2)
    assert_allclose(quick["sd"], exact["sd"], rtol=0.15)
    for name in ["noise_sd", *names]:
        quick, exact = (np.log(fit._result.draws.values[name]) for fit in fits)
        assert abs(quick.mean() - exact.mean()) < 0.35 * exact.std() and quick.std() == pytest.approx(exact.std(), 0.2)
    fits[0].save(tmp_path / "fit.nc")
    assert bestline.load(tmp_path / "fit.nc").check()["ok"].all()


@pytest.mark.slow
def test_a_thousand_categories_are_groups():
    rng = np.random.default_rng(0)
    county = rng.integers(1000, size=5000)
    x = rng.normal(level := rng.normal(size=1000)[county])
    rows = {"county": [f"place {k}" for k in county], "x": x, "y": rng.normal(x + level)}
    fit = small_fit(rows, "adaptive", inputs=["county", "x"], draws=100, tune=100)
    step = fit.project("y ~ x").summary().loc["x"]
    assert abs(step["mean"] - 1) < 3 * step["sd"] < 0.1 and "many categories" in repr(fit)
