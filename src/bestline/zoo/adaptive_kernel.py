"""The adaptive model's prior for f within the observed ranges.

`xp` is PyTensor, or NumPy with draws on a leading axis. Inputs are (..., inputs, points).
"""

from typing import Any

import numpy as np

from bestline.gaussian.kernels import Points
from bestline.gaussian.process import Process


def within(xp: Any, curves: dict[str, Any], hyper: dict[str, Any], trend: Any) -> Process:
    x, lengths, growth = curves["x"], hyper["length_scale"], growth_at(xp, curves, hyper)
    features = [
        2 * xp.ones_like(growth[..., None, :]),
        hyper["slope_size"][..., None, None] * x,
        trend,
        hyper["nonlinearity"][..., None, None] * curves["bends"],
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


def growth_at(xp: Any, curves: dict[str, Any], hyper: dict[str, Any]) -> Any:
    return xp.exp((hyper["growth_tilt"][..., None] * curves["stretched"]).sum(axis=-2))


def envelope_at(xp: Any, growth: Any, curves: dict[str, Any], hyper: dict[str, Any]) -> Any:
    return growth * xp.exp(hyper["growth_power"][..., None] * curves["distance"])


def curves_at(x: np.ndarray) -> dict[str, np.ndarray]:
    """The functions of the inputs that no hyperparameter changes."""
    # An S and a rounded V.
    bends = np.concatenate([0.45 * np.tanh(x), 0.28 * (np.sqrt(0.25 + x**2) - 1)], axis=-2)
    return {"x": x, "bends": bends} | growth_curves_at(x)


def growth_curves_at(x: np.ndarray) -> dict[str, np.ndarray]:
    stretched = 1.6 * np.arcsinh(x / 1.6) / np.sqrt(x.shape[-2])
    return {"stretched": stretched, "distance": np.log1p(x**2).mean(axis=-2) / 2}
