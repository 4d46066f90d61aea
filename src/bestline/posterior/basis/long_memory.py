"""Serial noise that may be a random walk, whose slow swings the model would take for f."""

import numpy as np

from bestline.basics.alerts import Alert
from bestline.effects.serial import SerialSpec
from bestline.posterior.basis.frame import ModelFrame, Point

# The noise persists if this much of it carries over from one step to the next. With less, any bend in f would pass
# for a walk.
_PERSISTENT = 0.25
_FEWEST_TIMES = 20
# In log likelihood: how far a random walk may fall short of the best memory, as in a 95% interval; and what f's bends
# must add even to a random walk, to count as real. Fitted to a mere walk, they add up to about 8.
_PLAUSIBLE, _CLEARLY = 1.92, 10
_FLAT = 100


def with_long_memory(rows: ModelFrame, point: Point) -> Point | None:
    """With the time scale's posterior median, unless a restricted likelihood ratio test rejects a random walk.

    Half of its prior is on that walk, and half is even in its logarithm.
    """
    if not _persists(rows, point):
        return None
    span = np.ptp(rows.data.by_row["time"]) / _time_unit(rows) / point["time_scale"].item()
    # Its steps keep their size.
    tried = [
        point | {"time_scale": factor * point["time_scale"], "serial_sd": factor**0.5 * point["serial_sd"]}
        for factor in np.geomspace(1, max(10 * span, 1), 16)
    ]
    working = rows.about(rows.curve(point), point)
    response = working.response - rows.curve(point | {"weights": 0 * point["weights"]})
    columns = np.column_stack([rows.features, response])
    covariances = [rows.covariance(working, each) for each in tried]
    roots = [np.linalg.qr(covariance.whiten(columns), mode="r") for covariance in covariances]
    log_determinants = np.array([covariance.log_determinant() for covariance in covariances])

    def evidence(sd: np.ndarray) -> np.ndarray:
        """The log likelihood of each memory, with the weights integrated out and the overall size at its best."""
        stacked = (np.vstack([root * np.r_[sd, 1], np.eye(len(sd), len(sd) + 1)]) for root in roots)
        logs = np.log(np.abs([np.diag(np.linalg.qr(each, mode="r")) for each in stacked]))
        return -log_determinants / 2 - logs[:, :-1].sum(axis=1) - len(rows) * logs[:, -1]

    follows_time = _follows_time(rows)
    sd = point["weight_sd"].copy()
    sd[rows.design.curve.bends(follows_time)] = 0
    values, with_bends = evidence(sd), evidence(point["weight_sd"])
    if with_bends[-1] > values[-1] + _CLEARLY:
        sd, values = point["weight_sd"].copy(), with_bends
    # The level and the lines are the first features.
    sd[np.flatnonzero(np.r_[True, follows_time])] = _FLAT
    restricted = evidence(sd)
    if restricted[-1] < restricted.max() - _PLAUSIBLE:
        return None
    prior = np.r_[np.ones(len(tried) - 1), len(tried)]
    cumulative = np.cumsum(prior * np.exp(values - values.max()))
    return tried[np.searchsorted(cumulative, cumulative[-1] / 2)]


def random_walk_warning(rows: ModelFrame) -> Alert:
    message = (
        f"The series may be a random walk along {rows.data.structure.time}: it shows no clear pull back towards a "
        "line. Debiased answers allow for a long memory, but f follows the slow changes as if they were no noise. "
        "For a series such as a price, a fit to its changes is sharper."
    )
    return Alert("random-walk", message)


def _persists(rows: ModelFrame, point: Point) -> bool:
    data = rows.data
    if "time" not in data.by_row or "group" in data.by_row:
        return False
    times = np.unique(data.by_row["time"])
    working = rows.about(rows.curve(point), point)
    serial = point["serial_sd"].item() ** 2
    own = np.median(working.fixed + working.scaled * rows.level(point) ** 2) * len(times) / len(data)
    memory = np.exp(-np.median(np.diff(times)) / (point["time_scale"].item() * _time_unit(rows)))
    return bool(len(times) >= _FEWEST_TIMES and memory * serial / (serial + own) >= _PERSISTENT)


def _time_unit(rows: ModelFrame) -> float:
    return next(spec.time_unit for spec in rows.scatter.effects if isinstance(spec, SerialSpec))


def _follows_time(rows: ModelFrame) -> np.ndarray:
    """For each column of the inputs, whether it only rises or only falls with the time."""
    steps = np.diff(rows.data.x[np.argsort(rows.data.by_row["time"], kind="stable")], axis=0)
    return (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
