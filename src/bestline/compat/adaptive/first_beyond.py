"""The first adaptive model's prior for f beyond the observed ranges.

At every observation it is the sampled kernel, so the likelihood can do without it.
"""

from collections.abc import Callable

import numpy as np

from bestline.compat.adaptive.first_kernel import Curves, curves_at, envelope_at, growth_at, trend_at, within
from bestline.linalg.kernels import Points, Process
from bestline.zoo.base import Values


def anywhere(
    x: np.ndarray, hyper: Values, low: np.ndarray, high: np.ndarray, noise_at: Callable[[np.ndarray], np.ndarray]
) -> Process:
    """The kernel at inputs `x`, for observed ranges from `low` to `high`."""
    edge = x.clip(low[:, None], high[:, None])
    past, noise, at_edge = x - edge, noise_at(edge)[:, None], curves_at(edge)
    growth = growth_at(np, at_edge, hyper)[:, None]

    def course(reach: np.ndarray) -> np.ndarray:
        """x, brought to a stop `reach` sds past the edge."""
        return edge + reach * np.tanh(past / reach) if past.any() else x

    # The trend levels off sooner in noise, and much sooner at a far-out edge, where it rests on a row or two.
    trend = trend_at(np, course(1 / (noise * (1 + np.abs(edge / 1.5) ** 5))), hyper)
    # Growth compounds only where the noise is small. Then the envelope levels off, and the growth curve runs straight.
    grown = course(1 / (3 * noise * np.maximum(growth, 1)) ** 3)
    points, amplitudes, rates = within(np, curves_at(x, grown), hyper, trend)
    rise_from_centre = -growth * np.expm1(-hyper["growth_tilt"][..., None] * at_edge.stretched)
    points.features[:, -1] += 1.3 * (rise_from_centre / np.where(past, edge, 1) * (x - grown)).sum(axis=-2)

    # The doubt leaves the mean alone: the trend may go on after all, and f may turn away along a ramp.
    bold = course(1 / noise)
    cut_off = 2.2 * (trend_at(np, bold, hyper) - trend)
    sd = np.hypot(_turning(curves_at(bold), growth, hyper, amplitudes), 2 * noise)
    features = np.concatenate([points.features, cut_off, sd * np.tanh(np.vstack([past, -past]).clip(0))], axis=-2)
    return Process(Points(points.coordinates, points.envelope, features), amplitudes, rates)


def _turning(curves: Curves, growth_at_edge: np.ndarray, hyper: Values, amplitudes: np.ndarray) -> np.ndarray:
    """How sharply f may turn: more where the GPs are large or f grows, and somewhat if it is curved at all."""
    growth = growth_at(np, curves, hyper)
    size = np.linalg.norm(amplitudes, axis=-1)[:, None] * envelope_at(np, growth, curves, hyper)
    curved = np.linalg.norm(np.column_stack([amplitudes, hyper["quadratic_size"], hyper["cubic_size"]]), axis=-1)
    # Near 1 for any clear curve, and near 0 for a precise line, whose interval should stay narrow.
    is_curved = np.tanh(10 * curved)[:, None, None] ** 2
    return np.hypot(0.25 * (size * growth)[:, None], 0.33 * is_curved * growth_at_edge)
