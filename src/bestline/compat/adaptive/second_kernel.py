"""The second adaptive model's prior for f, as a kernel.

`xp` is PyTensor, or NumPy with draws on a leading axis. Inputs are (..., inputs, points).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.linalg.kernels import Points, Process

# The prior sd of f's level, in sds of the response: wide, since the response is centred.
LEVEL_SD = 2.0
# Where the noise is larger, so is the curve: its log size follows this share of the noise's tilt.
FOLLOWS_NOISE = 0.6
# Beyond the data the curve runs on for this many sds of the input, over the noise in sds of the response.
REACH = 0.05
# It may then turn: by a multiple of its change over a further stretch of at most this many sds.
STRETCH = 0.5
# The sd of that multiple where the curve ran on far, and how much more where it stopped at once.
TURN, TURN_IF_STOPPED = 0.7, 3.2
# Where the curve stopped, the line turns with it: by this share of its slope, over at most this many sds.
LINE_TURN, LINE_STRETCH = 0.7, 3.0


@dataclass(frozen=True)
class Inputs:
    """Each input standardised, as it is and on the scale that spreads its rows more evenly."""

    raw: Any
    even: Any


def distance(xp: Any, even: Any) -> Any:
    """From the middle of the data, on a log scale."""
    return xp.log1p((even**2).mean(axis=-2)) / 2


def within(xp: Any, line: Inputs, curve: Inputs, hyper: dict[str, Any]) -> Process:
    """The straight parts at `line` plus the curved parts at `curve`. The two differ only beyond the data."""

    def size(name: str) -> Any:
        return hyper[name][..., None, None]

    root = xp.sqrt(1.0 * curve.raw.shape[-2])
    u = curve.raw + (curve.even - curve.raw) / (1 + xp.exp(-size("evenness")))
    tilt = (hyper["curve_tilt"] + FOLLOWS_NOISE * hyper["noise_tilt"])[..., None] / root
    envelope = xp.exp((tilt * curve.even).sum(axis=-2) + hyper["curve_power"][..., None] * distance(xp, curve.even))
    features = [
        LEVEL_SD * xp.ones_like(u[..., :1, :]),
        size("slope_size") * line.raw,
        size("bend_size") * line.even,
        size("quadratic_size") * (u**2 - 1),
        size("cubic_size") * u * (u**2 / 2 - 1),
    ]
    lengths = hyper["length_scale"]
    typical = (lengths**-2.0).mean(axis=-1) ** -0.5  # An input that does not matter has no say in it.
    return Process(
        Points(u / (lengths[..., None] * root), envelope, xp.concatenate(features, axis=-2)),
        xp.stack([hyper["smooth_slope"] * typical, hyper["rough_slope"] * hyper["rough_length"]], axis=-1),
        xp.stack([xp.ones_like(typical), typical / hyper["rough_length"]], axis=-1),
    )


def anywhere(
    at: Inputs, edge: Inputs, hyper: dict[str, np.ndarray], noise_at: Callable[[np.ndarray], np.ndarray]
) -> Process:
    """The kernel at any inputs, whose nearest points within the observed ranges are `edge`.

    Each point beyond them is the sum of two: itself, and an echo further out, which follows all the points.
    """
    beyond = (at.raw != edge.raw).any(axis=0)
    if not beyond.any():
        return within(np, at, at, hyper)
    reach = REACH / noise_at(edge.even)
    past, stops = at.raw - edge.raw, STRETCH / (STRETCH + reach)
    above = past.clip(0).sum(axis=0) / (np.abs(past).sum(axis=0) + 1e-300)
    side = np.outer(hyper["turn_above"], above) + np.outer(hyper["turn_below"], 1 - above)
    turned = at.raw + (LINE_TURN * side * stops)[:, None] * LINE_STRETCH * np.tanh(past / LINE_STRETCH)
    line, curve = [np.concatenate([here, here[..., beyond]], axis=-1) for here in (turned, at.even)], []
    for here, end in ((at.raw, edge.raw), (at.even, edge.even)):
        stopped = end + reach[:, None] * np.tanh((here - end) / reach[:, None])
        curve.append(np.concatenate([stopped, (stopped + STRETCH * np.tanh(here - end))[..., beyond]], axis=-1))
    points, amplitudes, rates = within(np, Inputs(*line), Inputs(*curve), hyper)

    turn = (side * (TURN + TURN_IF_STOPPED * stops))[:, beyond]
    shares = np.ones_like(reach)
    shares[:, beyond] -= turn
    shares = np.hstack([shares, turn])
    return Process(
        Points(points.coordinates, points.envelope * shares, points.features * shares[:, None]), amplitudes, rates
    )
