"""Serial noise that may be a random walk, whose slow swings the model would take for f."""

import numpy as np

from bestline.effects.serial import SerialSpec
from bestline.posterior.basis.frame import ModelFrame, Point

# Dickey and Fuller's 1% limit, with a trend; and about how far Engle and Granger's moves with each further term.
_UNIT_ROOT, _PER_TERM = -3.96, -0.33
# The noise persists if this much of it carries over from one step to the next.
_PERSISTENT = 0.6
_FEWEST_TIMES = 20
# A memory is plausible if its log likelihood is within this of the best, as in a 95% interval.
_PLAUSIBLE = 1.92


def may_be_random_walk(rows: ModelFrame, typical: Point) -> bool:
    """The fitted noise persists, and what a line in the inputs leaves shows no clear pull back towards that line."""
    data = rows.data
    if "time" not in data.by_row or "group" in data.by_row:
        return False
    times, at = np.unique(data.by_row["time"], return_inverse=True)
    working = rows.about(rows.curve(typical), typical)
    serial = typical["serial_sd"].item() ** 2
    own = np.median(working.fixed + working.scaled * rows.level(typical) ** 2) * len(times) / len(data)
    memory = np.exp(-np.median(np.diff(times)) / (typical["time_scale"].item() * _time_unit(rows)))
    if len(times) < _FEWEST_TIMES or memory * serial / (serial + own) < _PERSISTENT:
        return False
    # Along an input other than the time, f's own shape is no part of the noise.
    bends = rows.design.curve.axes.polynomials(data.x, 3)[:, ~_follows_time(rows), 2:4].reshape(len(data), -1)
    terms = np.column_stack([np.ones(len(data)), data.x - data.x.mean(axis=0), bends])
    rest = np.bincount(at, working.response - terms @ np.linalg.lstsq(terms, working.response)[0]) / np.bincount(at)
    reversion = np.diff(rest) @ rest[:-1] / (rest[:-1] @ rest[:-1])
    limit = _UNIT_ROOT + _PER_TERM * (np.count_nonzero(terms.std(axis=0)) - 1)
    return bool(reversion * np.linalg.norm(rest[:-1]) >= limit * np.std(np.diff(rest) - reversion * rest[:-1]))


def with_longest_memory(rows: ModelFrame, point: Point) -> Point:
    """With the longest time scale that is plausible if f has no more than a cubic along the time."""
    curve = rows.design.curve
    working = rows.about(rows.curve(point), point)
    sd = point["weight_sd"].copy()
    sd[curve.wandering(_follows_time(rows))] = 0
    response = working.response - rows.curve(point | {"weights": 0 * sd})
    span = np.ptp(rows.data.by_row["time"]) / _time_unit(rows) / point["time_scale"].item()
    tried, values = [], []
    for factor in np.geomspace(1, max(10 * span, 1), 16):
        # Its steps keep their size.
        longer = point | {"time_scale": factor * point["time_scale"], "serial_sd": factor**0.5 * point["serial_sd"]}
        covariance = rows.covariance(working, longer)
        white = covariance.whiten(np.column_stack([rows.features * sd, response]))
        diagonal = np.abs(np.diag(np.linalg.qr(np.vstack([white, np.eye(len(sd), len(sd) + 1)]), mode="r")))
        tried.append(longer)
        values.append(
            -covariance.log_determinant() / 2 - np.log(diagonal[:-1]).sum() - len(rows) * np.log(diagonal[-1])
        )
    return tried[np.flatnonzero(np.array(values) > max(values) - _PLAUSIBLE)[-1]]


def _time_unit(rows: ModelFrame) -> float:
    return next(spec.time_unit for spec in rows.scatter.effects if isinstance(spec, SerialSpec))


def _follows_time(rows: ModelFrame) -> np.ndarray:
    """For each column of the inputs, whether it only rises or only falls with the time."""
    steps = np.diff(rows.data.x[np.argsort(rows.data.by_row["time"], kind="stable")], axis=0)
    return (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
