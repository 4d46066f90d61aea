"""A matrix times a vector, without the overhead of BLAS, which small ones notice."""

import numpy as np

from bestline.linalg.jit import jit


@jit
def times(matrix: np.ndarray, vector: np.ndarray) -> tuple[np.ndarray]:
    found = np.empty(len(matrix))
    for i in range(len(matrix)):
        total = 0.0
        for k in range(len(vector)):
            total += matrix[i, k] * vector[k]
        found[i] = total
    return (found,)


@jit
def transposed_times(matrix: np.ndarray, vector: np.ndarray) -> tuple[np.ndarray]:
    found = np.zeros(matrix.shape[1])
    for i in range(len(vector) - 1, -1, -1):  # Backwards, from the rows that are still in the processor's cache.
        for k in range(len(found)):
            found[k] += matrix[i, k] * vector[i]
    return (found,)
