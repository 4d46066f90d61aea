"""Forecasts against dense kriging and statsmodels, and a trend without its cycle."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from statsmodels.tsa.arima.model import ARIMA
from support import small_fit

import bestline


def series():
    day = np.arange(200)
    noise = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=250))[50:]
    return pd.DataFrame({"day": day, "y": 0.02 * day + noise})


@cache
def fit():
    return small_fit(series().drop(range(100, 104)), "straight", time="day", draws=500)


def test_forecasts_and_gaps_are_kriged_from_each_draw():
    at, rows = np.array([-2.0, 101, 102.5, 200, 205, 400]), series().drop(range(100, 104))
    posterior, values = fit()._result.posterior, fit()._result.draws.values
    means = []
    for k in range(1000):
        f, own = np.split(posterior.draw(np.r_[at, rows["day"]][:, None], np.array([k]), None)[0], [len(at)])
        every = np.r_[at, rows["day"]]
        shared = values["serial_sd"][k] ** 2 * np.exp(
            -np.abs(every[:, None] - rows["day"].to_numpy()) / values["time_scale"][k]
        )
        total = shared[len(at) :] + values["noise_sd"][k] ** 2 * np.eye(len(rows))
        means.append(f + shared[: len(at)] @ np.linalg.solve(total, rows["y"] - own))
    assert_allclose(fit().predict({"day": at})["y_mean"], np.mean(means, axis=0), atol=0.12)


def test_the_forecast_is_about_statsmodels(tmp_path):
    y = series()["y"].mask(series()["day"].between(100, 103))
    theirs = ARIMA(y, order=(1, 0, 0), trend="ct").fit().get_forecast(10).conf_int().to_numpy()
    ours = fit().predict({"day": np.arange(200, 210)})
    assert_allclose(ours[["y_lower", "y_upper"]], theirs, atol=0.15 * np.ptp(theirs[-1]))
    widths = ours["y_upper"] - ours["y_lower"]
    assert widths[0] < 0.75 * widths[9]
    fit().save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bestline.load(tmp_path / "fit.nc").predict({"day": np.arange(200, 210)}), ours)
    assert "the forecast" in fit().plot("forecast").axes[0].get_legend_handles_labels()[1]


def test_a_cycle_that_moves_the_slope_is_named_and_can_be_left_out():
    month = np.arange(96)
    y = 0.1 * month + 3 * np.sin(2 * np.pi * month / 12) + np.random.default_rng(0).normal(0, 0.3, 96)
    seasonal, year = small_fit({"month": month, "y": y}, "adaptive"), {"month": month[-12:]}
    plain, trend = seasonal.project("y ~ month", year), seasonal.project("y ~ month", year, cycles=False)
    assert "cycle-moves-answer" in [each.code for each in plain.warnings] and plain.summary()["upper"]["month"] < -0.2
    slope = trend.summary().loc["month"]
    assert abs(slope["mean"] - 0.1) < 3 * slope["sd"] < 0.1 and "without f's cycles" in repr(trend)
    assert "cycle-moves-answer" not in [each.code for each in trend.warnings]
    with pytest.raises(bestline.InputError, match="True or False"):
        seasonal.project("y ~ month", cycles="no")
