"""Levenberg–Marquardt on many least-squares problems at once, with variable projection for those that are slow."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# From coefficients (problems, terms) to values (problems, points) and their derivatives (problems, terms, points).
type Shape = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-5, 1e-15, 1e12
# Variable projection costs more, and can leap to another solution, so it waits for this many steps.
_PLAIN_STEPS = 25
# The step by which a corner is tested moves the curve by this share of its residuals.
_PROBE = 1e-4
# Past this size, or its reciprocal, a factor's derivative can hardly be squared, so the steps mean nothing.
LARGEST = 1e140


class Solution(NamedTuple):
    coefficients: np.ndarray
    loss: np.ndarray
    has_converged: np.ndarray

    def best(self, start: np.ndarray) -> tuple[np.ndarray, float, bool]:
        """Of several attempts at one problem. Among equals: one that converged, and then the nearest to `start`."""
        with np.errstate(all="ignore"):
            distance = np.nansum(np.abs(self.coefficients - start) / (np.abs(self.coefficients) + np.abs(start)), 1)
        k = np.lexsort([self.loss, distance, ~self.has_converged, self.loss > (1 + 1e-6) * self.loss.min()])[0]
        return self.coefficients[k], float(self.loss[k]), bool(self.has_converged[k])


def with_best_linear(
    shape: Shape, values: np.ndarray, weights: np.ndarray, at: np.ndarray, is_linear: np.ndarray
) -> np.ndarray:
    """`at`, with the coefficients in which the shape is linear solved exactly, given the others."""
    at = np.where(is_linear, 0.0, at)
    with np.errstate(all="ignore"):
        rest, slopes = shape(at)
        sizes = np.abs(slopes[:, is_linear]).max(axis=2, keepdims=True).clip(1e-300)
        terms = slopes[:, is_linear] / sizes
        normal = terms * weights @ terms.swapaxes(1, 2)
        right = terms * weights @ (values - rest)[..., None]
        ridge = 1e-14 * weights.sum() * np.eye(is_linear.sum())
        at[:, is_linear] = (np.linalg.solve(np.nan_to_num(normal) + ridge, right) / sizes)[..., 0]
    return at


def minimise(
    shape: Shape,
    values: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    bounds: np.ndarray,
    is_linear: np.ndarray,
    *,
    tolerance: float = 1e-6,
    steps: int = 100,
) -> Solution:
    """The coefficients within `bounds` (2, terms) that bring the shape nearest to each row of `values`.

    A problem has converged when a further step could remove only `tolerance` of its residuals' length.
    """
    count = len(values)
    size = start.shape[-1]
    root = np.sqrt(weights)
    at = np.clip(np.broadcast_to(start, (count, size)), *bounds)
    rounding = (1e-14 * np.linalg.norm(values * root, axis=1)) ** 2

    def measured(which: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        fitted, slopes = shape(coefficients)
        residuals = values[which] - fitted
        weighted = slopes * weights
        normal = weighted @ slopes.swapaxes(1, 2)
        pull = (weighted @ residuals[..., None])[..., 0]
        loss = residuals**2 @ weights
        return np.where(np.isfinite(loss + normal.sum(axis=(1, 2))), loss, np.inf), normal, pull

    with np.errstate(all="ignore"):
        loss, normal, pull = measured(np.arange(count), at)
        damping, has_converged = np.full(count, _FIRST_DAMPING), np.zeros(count, bool)
        scales = np.zeros((count, size))
        active = np.flatnonzero(np.isfinite(loss))
        for taken in range(steps):
            is_projected = is_linear & (taken >= _PLAIN_STEPS)
            # A coefficient that presses against its bound stays there.
            is_free = ~(
                ((at[active] <= bounds[0]) & (pull[active] < 0)) | ((at[active] >= bounds[1]) & (pull[active] > 0))
            )
            lengths = np.sqrt(np.einsum("ptt->pt", normal[active])).clip(1e-150)
            # Damping remembers each derivative's largest size, so that one that fades does not invite a leap.
            scales[active] = np.maximum(scales[active] * ~is_projected, lengths)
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
            trial = measured(active, tried)
            # A factor may have to change by decades to keep up with an exponent, which no straight step can do.
            if is_projected.any() and (worse := ~(trial[0] < loss[active])).any():
                tried[worse] = with_best_linear(shape, values[active[worse]], weights, tried[worse], is_linear)
                tried = np.clip(tried, *bounds)
                for whole, part in zip(trial, measured(active[worse], tried[worse])):
                    whole[worse] = part
            better = trial[0] < loss[active]
            for whole, part in zip((at, loss, normal, pull), (tried, *trial)):
                whole[active[better]] = part[better]
            damping[active] = np.maximum(damping[active] * np.where(better, 0.1, 10), _LEAST_DAMPING)
        # Where a term such as maximum(x − k, 0) has its corner at a point, the least loss has no zero slope.
        left = np.flatnonzero(~has_converged & np.isfinite(loss))
        if len(left) and not is_linear.all():
            best, least, is_corner = _corners(shape, values[left], weights, at[left], bounds, is_linear)
            solved = left[is_corner]
            at[solved] = best[is_corner]
            loss[solved] = least[is_corner]
            has_converged[solved] = True
    return Solution(at, loss, has_converged & (np.abs(at) < LARGEST).all(axis=1))


def _corners(
    shape: Shape, values: np.ndarray, weights: np.ndarray, at: np.ndarray, bounds: np.ndarray, is_linear: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With the best linear coefficients: the point, its loss, and whether that rises sharply along all the others."""

    def solved(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        point = np.clip(with_best_linear(shape, values, weights, point, is_linear), *bounds)
        return point, (values - shape(point)[0]) ** 2 @ weights

    at, loss = solved(at)
    lengths = np.sqrt(shape(at)[1] ** 2 @ weights)
    is_corner = np.isfinite(loss)
    for k in np.flatnonzero(~is_linear & (bounds[0] < bounds[1])):
        step = _PROBE * np.sqrt(loss) / lengths[:, k]
        for side in (-1, 1):
            moved = at.copy()
            moved[:, k] += side * step
            # A smooth minimum would rise by no more than the square of the probe.
            is_corner &= solved(moved)[1] > loss * (1 + 2 * _PROBE**2)
    return at, loss, is_corner
