"""A matrix times a vector, without the overhead of BLAS, which small ones notice.

Four rows go together, which keeps the vector registers full however short the rows are.
"""

import numpy as np

from bestline.linalg.jit import jit

# Unsigned positions spare every access Numba's test for a negative one.
_1, _2, _3 = np.arange(1, 4, dtype=np.uint64)


@jit
def times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    product = np.zeros(len(matrix))
    for block in range(len(matrix) // 4):
        i = 4 * block
        a = 0.0
        b = 0.0
        c = 0.0
        d = 0.0
        for k in range(len(vector)):
            a += matrix[i, k] * vector[k]
            b += matrix[i + 1, k] * vector[k]
            c += matrix[i + 2, k] * vector[k]
            d += matrix[i + 3, k] * vector[k]
        product[i] = a
        product[i + 1] = b
        product[i + 2] = c
        product[i + 3] = d
    for i in range(len(matrix) // 4 * 4, len(matrix)):
        for k in range(len(vector)):
            product[i] += matrix[i, k] * vector[k]
    return product


@jit
def transposed_times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    product = np.zeros(matrix.shape[1])
    for back in range(len(vector) // 4):  # Backwards, from the rows that are still in the processor's cache.
        i = np.uint64(4 * (len(vector) // 4 - 1 - back))
        a = vector[i]
        b = vector[i + _1]
        c = vector[i + _2]
        d = vector[i + _3]
        for k in range(len(product)):
            product[k] += matrix[i, k] * a + matrix[i + _1, k] * b + matrix[i + _2, k] * c + matrix[i + _3, k] * d
    for last in range(len(vector) // 4 * 4, len(vector)):
        for k in range(len(product)):
            product[k] += matrix[last, k] * vector[last]
    return product
