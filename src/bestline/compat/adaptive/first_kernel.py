"""The first adaptive model's prior for f within the observed ranges.

`xp` is PyTensor, or NumPy with draws on a leading axis. Inputs are (..., inputs, points).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.linalg.kernels import Points, Process


@dataclass(frozen=True)
class Curves:
    """The functions of the inputs that no hyperparameter changes."""

    x: Any
    bends: Any
    stretched: Any
    distance: Any


def within(xp: Any, curves: Curves, hyper: dict[str, Any], trend: Any) -> Process:
    x, lengths, growth = curves.x, hyper["length_scale"], growth_at(xp, curves, hyper)
    features = [
        2 * xp.ones_like(growth[..., None, :]),
        hyper["slope_size"][..., None, None] * x,
        trend,
        hyper["nonlinearity"][..., None, None] * curves.bends,
        # Where the scatter grows, f itself often does.
        growth[..., None, :],
    ]
    envelope = envelope_at(xp, growth, curves, hyper)
    # Both GPs weigh the inputs alike, but the rough one has an overall length of its own.
    rough_rate = xp.exp(xp.log(lengths).mean(axis=-1)) / hyper["rough_length"]
    return Process(
        Points(x / lengths[..., None] / xp.sqrt(1.0 * x.shape[-2]), envelope, xp.concatenate(features, axis=-2)),
        xp.stack([hyper["smooth_size"], hyper["rough_slope"] * hyper["rough_length"]], axis=-1),
        xp.stack([xp.ones_like(rough_rate), rough_rate], axis=-1),
    )


def trend_at(xp: Any, x: Any, hyper: dict[str, Any]) -> Any:
    """x² − 1 and (x³ − 2x) / 2 within the reach; straight beyond it, and level three times as far out."""
    squared = (x / hyper["trend_reach"][..., None, None]) ** 2
    fade = 1 / xp.sqrt(1 + squared / 9)
    quadratic = hyper["quadratic_size"][..., None, None] * fade * (2 * x**2 / (1 + xp.sqrt(1 + squared)) - 1)
    cubic = hyper["cubic_size"][..., None, None] * fade * x * (x**2 / (1 + squared) - 2) / 2
    return xp.concatenate([quadratic, cubic], axis=-2)


def growth_at(xp: Any, curves: Curves, hyper: dict[str, Any]) -> Any:
    return xp.exp((hyper["growth_tilt"][..., None] * curves.stretched).sum(axis=-2))


def envelope_at(xp: Any, growth: Any, curves: Curves, hyper: dict[str, Any]) -> Any:
    return growth * xp.exp(hyper["growth_power"][..., None] * curves.distance)


def curves_at(x: np.ndarray, grown: np.ndarray | None = None) -> Curves:
    """The two curves that shape growth are taken at `grown`, if that is given."""
    grown = x if grown is None else grown
    # An S and a rounded V.
    bends = np.concatenate([0.45 * np.tanh(x), 0.28 * (np.sqrt(0.25 + x**2) - 1)], axis=-2)
    stretched = 1.6 * np.arcsinh(grown / 1.6) / np.sqrt(x.shape[-2])
    return Curves(x, bends, stretched, np.log1p(grown**2).mean(axis=-2) / 2)
