import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from bestline.basics.errors import InputError
from bestline.data.reading import read
from bestline.data.structure import Structure
from bestline.question.baselines import classical
from bestline.question.formula import Formula


def panel(rng, times, each):
    """A slope of 0.1 along t, with a persistent shock that the rows at each time share."""
    t = np.repeat(np.arange(times), each)
    shock = signal.lfilter([1], [1, -0.3], rng.normal(size=times))
    return pd.DataFrame({"t": t, "y": 0.1 * t + shock[t] + rng.normal(size=len(t))})


def newey_west(data):
    seen = read(data, "y", ["t"], structure=Structure(time="t"))
    return classical(seen, Formula("y ~ t", seen), None).summary().loc["t"]


def test_rows_at_one_time_count_as_their_mean_in_any_order():
    data = panel(np.random.default_rng(0), 60, 20)
    found, of_means = newey_west(data), newey_west(data.groupby("t", as_index=False).mean())
    assert_allclose(found[["mean", "sd"]], of_means[["mean", "sd"]], rtol=0.01)
    assert_allclose(newey_west(data.sample(frac=1, random_state=0)), found, rtol=1e-9)


def test_the_interval_holds_with_many_rows_at_each_time():
    rng = np.random.default_rng(0)
    found = pd.DataFrame([newey_west(panel(rng, 60, 20)) for _ in range(100)])
    # With so few times, Newey-West itself holds about 87%. Lags counted in rows held under 60%.
    assert np.mean((found["lower"] < 0.1) & (found["upper"] > 0.1)) > 0.78


def test_a_line_through_two_times_has_no_errors():
    with pytest.raises(InputError, match="too few distinct times"):
        newey_west(panel(np.random.default_rng(0), 2, 20))
