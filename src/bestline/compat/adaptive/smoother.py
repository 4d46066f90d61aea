"""Weights on the observed rows that stand for an operator on the target: Σ weightᵢ g(xᵢ) ≈ operator · g, for smooth g.

They are a smoother's: the least noise that keeps the error small for functions like the model's f, and for any misfit
of a fraction of the noise.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from bestline.basics.batches import chunks, some_rows
from bestline.data.observations import Observations
from bestline.data.spread import asinh_warping
from bestline.linalg.normal import pick

# Between some observed rows and any inputs.
type Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]

_CANDIDATES = 400
_MOST_INDUCING = 128


def misfit_kernel(observations: Observations, sd: Callable[[np.ndarray], np.ndarray]) -> Kernel:
    """Matérn 3/2, with a length of one sd on each input's even scale, and level beyond the data."""
    x = observations.x
    (centre, width), low, high = np.transpose([asinh_warping(values) for values in x.T]), x.min(axis=0), x.max(axis=0)
    length = np.arcsinh((x - centre) / width).std(axis=0) * np.sqrt(x.shape[1] / 3)

    def kernel(rows: np.ndarray, at: np.ndarray) -> np.ndarray:
        at = at.clip(low, high)
        left, right = (np.arcsinh((points - centre) / width) / length for points in (rows, at))
        squares = np.sum(left**2, axis=1)[:, None] + np.sum(right**2, axis=1) - 2 * left @ right.T
        distance = np.sqrt(squares.clip(0))
        return sd(rows)[:, None] * (1 + distance) * np.exp(-distance) * sd(at)

    return kernel


def smoother(kernel: Kernel, rows: np.ndarray, noise: np.ndarray, x: np.ndarray, operator: np.ndarray) -> np.ndarray:
    """The weights on noisy values at `rows` that best estimate operator · g(x), for g drawn from the kernel."""
    ends = np.r_[rows.argmin(axis=0), rows.argmax(axis=0)]
    sample = np.r_[some_rows(len(rows), _CANDIDATES), ends]
    candidates, positions = np.unique(rows[sample], axis=0, return_index=True)
    covariance = kernel(candidates, candidates)
    # Until what is left is far below the noise of all the rows together.
    importance = len(rows) / noise[sample[positions]] ** 2
    chosen, factor = pick(covariance.__getitem__, np.diag(covariance), importance, _MOST_INDUCING, 0.01)

    def features(at: np.ndarray) -> np.ndarray:
        return solve_triangular(factor[:, chosen], kernel(candidates[chosen], at), trans="T", check_finite=False)

    parts = list(chunks(len(rows)))
    first = features(rows[parts[0]]) / noise[parts[0]]

    def whitened(part: slice) -> np.ndarray:
        return features(rows[part]) / noise[part] if part.start else first

    precision = np.eye(len(chosen)) + sum((block := whitened(part)) @ block.T for part in parts)
    wanted = sum(features(x[part]) @ operator[:, part].T for part in chunks(len(x)))
    # The nudge keeps the factorisation whole on data that are exact to rounding.
    solved = cho_solve(cho_factor(precision + 1e-13 * np.diag(np.diag(precision))), wanted).T
    return np.hstack([solved @ whitened(part) / noise[part] for part in parts])
