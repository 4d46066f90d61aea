"""The adaptive model's prior for f: within the observed ranges, and beyond them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bestline.gaussian.kernels import Points
from bestline.gaussian.process import Process
from bestline.zoo.base import Values


def within(xp: Any, curves: dict[str, Any], hyper: dict[str, Any]) -> Process:
    """`xp` is PyTensor, or NumPy with draws on a leading axis."""
    x, lengths, growth = curves["x"], hyper["length_scale"], _growth(xp, curves, hyper)

    def times(name: str, shape: Any) -> Any:
        return hyper[name][..., None, None] * shape

    # x² − 1 and (x³ − 2x) / 2 within the reach; straight beyond it, and level three times as far out.
    squared = (x / hyper["trend_reach"][..., None, None]) ** 2
    fade = 1 / xp.sqrt(1 + squared / 9)
    features = [
        2 * xp.ones_like(growth[..., None, :]),
        times("slope_size", x),
        times("quadratic_size", fade * (2 * x**2 / (1 + xp.sqrt(1 + squared)) - 1)),
        times("cubic_size", fade * x * (x**2 / (1 + squared) - 2) / 2),
        times("nonlinearity", curves["bends"]),
        # Where the scatter grows, f itself often does.
        growth[..., None, :],
    ]
    envelope = _envelope(xp, growth, curves, hyper)
    # Both GPs weigh the inputs alike, but the rough one has an overall length of its own.
    rough_rate = xp.exp(xp.log(lengths).mean(axis=-1)) / hyper["rough_length"]
    return Process(
        Points(x / lengths[..., None] / xp.sqrt(1.0 * x.shape[-2]), envelope, xp.concatenate(features, axis=-2)),
        xp.stack([hyper["smooth_size"], hyper["rough_slope"] * hyper["rough_length"]], axis=-1),
        xp.stack([xp.ones_like(rough_rate), rough_rate], axis=-1),
    )


def _growth(xp: Any, curves: dict[str, Any], hyper: dict[str, Any]) -> Any:
    return xp.exp((hyper["growth_tilt"][..., None] * curves["stretched"]).sum(axis=-2))


def _envelope(xp: Any, growth: Any, curves: dict[str, Any], hyper: dict[str, Any]) -> Any:
    return growth * xp.exp(hyper["growth_power"][..., None] * curves["distance"])


def curves_at(x: np.ndarray) -> dict[str, np.ndarray]:
    """The functions of the inputs (..., inputs, points) that no hyperparameter changes."""
    return {
        "x": x,
        "stretched": 2 * np.arcsinh(x / 2) / np.sqrt(x.shape[-2]),
        "distance": np.log1p(x**2).mean(axis=-2) / 2,
        # An S and a rounded V.
        "bends": np.concatenate([0.45 * np.tanh(x), 0.28 * (np.sqrt(0.25 + x**2) - 1)], axis=-2),
    }


def anywhere(
    x: np.ndarray, hyper: Values, low: np.ndarray, high: np.ndarray, noise_at: Callable[[np.ndarray], np.ndarray]
) -> Process:
    """The kernel that was sampled, continued beyond the observed ranges from `low` to `high`."""
    edge = x.clip(low[:, None], high[:, None])
    past, noise = x - edge, noise_at(edge)[:, None]
    # f keeps its course for about 1 / noise sds, and less far on a side where it grows fast. Then the GPs level off,
    # and the rest takes its overall slope.
    reach = 1 / (noise * np.maximum(_growth(np, curves_at(edge), hyper), 1)[:, None])
    curves = curves_at(edge + reach * np.tanh(past / reach) if past.any() else x)
    (coordinates, envelope, features), amplitudes, rates = within(np, curves, hyper)
    if past.any():
        ends = within(np, curves_at(np.hstack([np.diag(low), np.diag(high)])), hyper).points.features
        features += (ends[..., len(x) :] - ends[..., : len(x)]) / (high - low) @ (x - curves["x"])
        curves = curves_at(edge + np.tanh(past * noise) / noise)
    # It may also turn away, the more so where noise could hide the start of a bend. These features are zero at every
    # observation, so the likelihood can do without them.
    sd = np.hypot(_turning(curves, hyper, amplitudes)[:, None], 3.5 * noise)
    turns = sd * np.tanh(np.vstack([past, -past]).clip(0))
    return Process(Points(coordinates, envelope, np.concatenate([features, turns], axis=-2)), amplitudes, rates)


def _turning(curves: dict[str, np.ndarray], hyper: Values, amplitudes: np.ndarray) -> np.ndarray:
    """How sharply f may turn beyond the data: more where it is large, grows to one side, or steepens at both ends."""
    growth = _growth(np, curves, hyper)
    envelope = _envelope(np, growth, curves, hyper)
    size = np.linalg.norm(amplitudes, axis=-1)[:, None] * envelope
    bend = np.hypot(0.3 * hyper["cubic_size"], hyper["smooth_size"] / np.mean(hyper["length_scale"] ** 2, axis=-1))
    steepening = np.maximum(np.minimum(envelope / np.maximum(growth, 1), 3.4) ** 3 - 3, 0)
    return np.sqrt((0.25 * size) ** 2 + (0.1 * size * growth) ** 2 + (0.3 * bend[:, None] * steepening) ** 2)
