"""Squeeze a large table into a few correlated pseudo-observations of f, once, before sampling.

If f is the interpolant of its values at some landmark rows, then weighted least squares for those
values, with their covariance and the residual sum of squares, carries all that the rows say.
After that a gradient costs the same for any number of rows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from bestline.gaussian.landmarks import chunks, pick, some_rows

type Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]

# How many rows of a large table the leave-one-out and predictive checks use.
CHECKED_ROWS = 500
_CANDIDATES = 3000
_REWEIGHTINGS = 4


def uncompressed(x: np.ndarray, y: np.ndarray, errors: np.ndarray) -> dict[str, Any]:
    """The fields that `compress` gives, for a table used whole."""
    return {
        "x_exact": x.T,
        "y_exact": y,
        "errors": errors,
        "coupling": np.zeros((0, 0)),
        "leftover_rows": 0,
        "leftover_squares": 0,
    }


def compress(
    x: np.ndarray,
    y: np.ndarray,
    kernel: Kernel,
    most: int,
    tolerance: float,
    noise_shape: Callable[[np.ndarray], dict[str, Any]] | None,
) -> dict[str, Any]:
    """`kernel` shapes the interpolation.

    `noise_shape` turns residuals into `row_noise`, each row's relative noise sd, and whatever else describes it.
    """
    sample = some_rows(len(x), _CANDIDATES)
    candidates = np.unique(x[np.r_[sample, x.argmin(axis=0), x.argmax(axis=0)]], axis=0)
    variances = np.concatenate([np.diag(kernel(candidates[p], candidates[p])) for p in chunks(len(candidates), 64)])
    chosen, factor = pick(
        lambda i: kernel(candidates[i : i + 1], candidates)[0], variances, np.ones(len(candidates)), most, tolerance
    )
    landmarks, triangle = candidates[chosen], factor[:, chosen]

    def basis(part: slice | np.ndarray) -> np.ndarray:
        return solve_triangular(triangle, solve_triangular(triangle, kernel(landmarks, x[part]), trans="T"))

    noise = {"row_noise": np.ones(len(y))}
    for remaining in reversed(range(1 + _REWEIGHTINGS * (noise_shape is not None))):
        shape = noise["row_noise"]
        # The landmarks are among the rows, so these normal equations are well conditioned.
        precision, moment = np.zeros((len(chosen),) * 2), np.zeros(len(chosen))
        for part in chunks(len(y)):
            weighted = basis(part) / shape[part]
            precision += weighted @ weighted.T
            moment += weighted @ (y[part] / shape[part])
        solver = cho_factor(precision)
        values = cho_solve(solver, moment)
        residuals = np.concatenate([y[part] - values @ basis(part) for part in chunks(len(y))])
        if remaining and noise_shape:
            noise = noise_shape(residuals)
    return {
        "x_exact": landmarks.T,
        "y_exact": values,
        "errors": np.zeros(len(values)),
        "coupling": cho_solve(solver, np.eye(len(values))),
        "leftover_rows": len(y) - len(values),
        "leftover_squares": np.sum((residuals / shape) ** 2),
        "checked_rows": (checked := np.sort(some_rows(len(y), CHECKED_ROWS))),
        "checked_basis": basis(checked),
        **noise,
        "missed_share": _missed_share(x, residuals / shape) if len(chosen) == most else 0,
    }


def _missed_share(x: np.ndarray, residuals: np.ndarray) -> float:
    """The share of the residual variance that neighbouring rows have in common, less three standard errors."""
    from scipy.spatial import KDTree

    rows = some_rows(len(x), 20_000)
    # A little scatter picks at random among rows at one input, which arrive sorted by their response.
    scattered = x[rows] + np.random.default_rng(1).normal(0, 1e-9, x[rows].shape)
    neighbours = KDTree(scattered).query(scattered, k=[2], eps=1)[1][:, 0]
    products = residuals[rows] * residuals[rows[neighbours]]
    return float((products.mean() - 3 * products.std() * np.sqrt(2 / len(rows))) / np.mean(residuals[rows] ** 2))
