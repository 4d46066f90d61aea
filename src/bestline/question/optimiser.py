"""Levenberg–Marquardt on many least-squares problems at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# From coefficients (problems, terms) to values (problems, points) and their derivatives (problems, terms, points).
type Shape = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-5, 1e-15, 1e12


class Solution(NamedTuple):
    coefficients: np.ndarray
    loss: np.ndarray
    has_converged: np.ndarray


def minimise(
    shape: Shape,
    values: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    bounds: np.ndarray,
    *,
    tolerance: float = 1e-6,
    steps: int = 100,
) -> Solution:
    """The coefficients within `bounds` (2, terms) that bring the shape nearest to each row of `values`.

    A problem has converged when a further step could remove only `tolerance` of its residuals' length.
    """
    count, size, root = len(values), start.shape[-1], np.sqrt(weights)
    at = np.clip(np.broadcast_to(start, (count, size)), *bounds)
    rounding = (1e-14 * np.linalg.norm(values * root, axis=1)) ** 2

    def measured(which: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        fitted, slopes = shape(coefficients)
        residuals = values[which] - fitted
        weighted = slopes * weights
        normal, pull = weighted @ slopes.swapaxes(1, 2), (weighted @ residuals[..., None])[..., 0]
        loss = residuals**2 @ weights
        return np.where(np.isfinite(loss + normal.sum(axis=(1, 2))), loss, np.inf), normal, pull

    with np.errstate(all="ignore"):
        loss, normal, pull = measured(np.arange(count), at)
        damping, has_converged = np.full(count, _FIRST_DAMPING), np.zeros(count, bool)
        scales, active = np.zeros((count, size)), np.flatnonzero(np.isfinite(loss))
        for _ in range(steps):
            # A coefficient that presses against its bound stays there.
            is_free = ~(
                ((at[active] <= bounds[0]) & (pull[active] < 0)) | ((at[active] >= bounds[1]) & (pull[active] > 0))
            )
            lengths = np.sqrt(np.einsum("ptt->pt", normal[active])).clip(1e-150)
            # Damping remembers each derivative's largest size, so that one that fades does not invite a leap.
            scales[active] = np.maximum(scales[active], lengths)
            matrix = normal[active] * (is_free / lengths)[:, None] * (is_free / lengths)[..., None]
            right = (pull[active] * is_free / lengths)[..., None]
            gain = np.sum(right * np.linalg.solve(matrix + 1e-13 * np.eye(size), right), axis=(1, 2))
            has_converged[active] = is_done = gain <= tolerance**2 * loss[active] + rounding[active]
            is_stuck = damping[active] > _MOST_DAMPING
            # No step helps, however short: what is left to gain is lost in rounding, or is not there.
            has_converged[active[is_stuck]] = (
                gain[is_stuck] <= 1e-8 * loss[active[is_stuck]] + 1e4 * rounding[active[is_stuck]]
            )
            goes_on = ~is_done & ~is_stuck
            if not len(active := active[goes_on]):
                break
            lengths = lengths[goes_on]
            extra = (damping[active, None] * (scales[active] / lengths).clip(max=1e100) ** 2)[..., None] * np.eye(size)
            step = np.linalg.solve(matrix[goes_on] + extra + 1e-15 * np.eye(size), right[goes_on])[..., 0] / lengths
            tried = np.clip(at[active] + step, *bounds)
            found = measured(active, tried)
            better = found[0] < loss[active]
            for whole, part in zip((at, loss, normal, pull), (tried, *found)):
                whole[active[better]] = part[better]
            damping[active] = np.maximum(damping[active] * np.where(better, 0.1, 10), _LEAST_DAMPING)
    return Solution(at, loss, has_converged)
