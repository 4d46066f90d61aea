"""Sums of f over many points, through a link, as one matrix product.

Where the link is well known, f is on its secant over one posterior sd either way, and so is linear in the weights.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bestline.basics.batches import in_parts
from bestline.posterior.basis.frame import ModelFrame

# A secant over the second posterior sd of the link misses f by at most a tenth of f's sd, and by nothing on average.
# From the first, it gives way to f itself gradually, since a short difference across a sudden change would magnify it.
_KNOWN_LINK = 0.1, 0.15
# An error of this many sds widens an interval by 1%.
_MOST_ERROR = 0.15


class Secants(NamedTuple):
    """The `shares` of each point that are on its secant add up to `level` + `slopes` · weights."""

    shares: np.ndarray
    level: np.ndarray
    slopes: np.ndarray


def secants(
    rows: ModelFrame, weights: np.ndarray, x: np.ndarray, operator: np.ndarray, probes: np.ndarray, f: Callable
) -> Secants | None:
    """For operator · f(x). None if the draws `probes` show an error that matters; `f` gives their values."""
    curve = rows.design.curve
    mean = weights.mean(axis=0)
    shares = np.zeros(len(x))
    root = np.linalg.qr(weights - mean, mode="r").T / np.sqrt(len(weights))

    def sums(part: slice) -> tuple[np.ndarray, ...]:
        features = curve.features(x[part])
        link = rows.link_centre + features @ mean
        sd = np.linalg.norm(features @ root, axis=1).clip(1e-6)
        shares[part] = np.interp(sd, _KNOWN_LINK, (1, 0)) * ~curve.axes.is_beyond(x[part])
        below, above = rows.family.mean(np.array([link - sd, link + sd]))
        own = operator[:, part] * shares[part]
        exact = f(x[part], features=features)
        slopes = own * (above - below) / (2 * sd) @ features
        return own @ (above + below) / 2, slopes, exact @ own.T, exact @ operator[:, part].T

    level, slopes, exact, whole = (np.sum(each, axis=0) for each in zip(*in_parts(sums, len(x))))
    level = level - slopes @ mean
    errors = np.sqrt(np.mean((level + weights[probes] @ slopes.T - exact) ** 2, axis=0))
    return Secants(shares, level, slopes) if np.all(errors <= _MOST_ERROR * whole.std(axis=0)) else None
