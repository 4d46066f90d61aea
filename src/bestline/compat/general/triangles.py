"""Cholesky for matrices so small that LAPACK's overhead would dominate. A failure gives NaN, where NumPy's raises."""

import numpy as np

from bestline.linalg.jit import jit


@jit
def invert_root(matrix: np.ndarray, inverse: np.ndarray) -> float:
    """With `matrix` = LLᵀ: row k of `inverse` becomes column k of L⁻¹, and the result is log det L.

    Only the lower triangle of `matrix` is read, and it is overwritten by L.
    """
    size, log_determinant = len(matrix), 0.0
    # Column by column, so that no sum waits for the one before; and from 0, so that each is vectorised.
    for j in range(size):
        reciprocal = 1.0
        for i in range(j, size):
            total = 0.0
            for k in range(j):
                total += matrix[i, k] * matrix[j, k]
            if i == j:
                reciprocal = 1 / np.sqrt(matrix[j, j] - total)
            matrix[i, j] = (matrix[i, j] - total) * reciprocal
        log_determinant -= np.log(reciprocal)
        for k in range(j):
            total = 0.0
            for i in range(j):
                total += matrix[j, i] * inverse[k, i]
            inverse[k, j], inverse[j, k] = -total * reciprocal, 0.0
        inverse[j, j] = reciprocal
    return log_determinant


@jit
def solve(inverse: np.ndarray, right: np.ndarray, half: np.ndarray, out: np.ndarray) -> None:
    """From `invert_root`: `half` becomes L⁻¹ `right`, and `out` becomes (LLᵀ)⁻¹ `right`."""
    size = len(right)
    for i in range(size):
        half[i] = 0.0
    for k in range(size):
        for i in range(size):
            half[i] += inverse[k, i] * right[k]
    for k in range(size):
        total = 0.0
        for i in range(size):
            total += inverse[k, i] * half[i]
        out[k] = total
