"""Cholesky factorisation and matrix products, a tile of vector registers at a time.

At the sizes that reach here this is several times quicker than LAPACK, and takes no lock between chains.
Matrices are C-ordered and `padded` in both directions, so that no loop has a remainder.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from bestline.linalg.jit import jit

_ROWS, _COLUMNS = 4, 8


def _tile(rows: int) -> Any:
    """out[I, J] = scale (out[I, J] − left[K, I]ᵀ right[K, J]), for I from i, J from j, and K from start to stop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = [context.make_array(kind)(context, builder, a) for kind, a in zip(signature.args[:3], arguments)]
        out, left, right = arrays
        i, j, start, stop, scale = arguments[3:]
        vector = ir.VectorType(scale.type, _COLUMNS)

        def address(array: Any, row: Any, column: Any) -> Any:
            return builder.gep(
                array.data, [builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)]
            )

        def strip(array: Any, row: Any) -> Any:
            return builder.bitcast(address(array, row, j), vector.as_pointer())

        def repeated(number: Any) -> Any:
            first = builder.insert_element(vector(None), number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _COLUMNS)(None))

        positions = [builder.add(i, i.type(offset)) for offset in range(rows)]
        sums = [cgutils.alloca_once_value(builder, builder.load(strip(out, p), align=8)) for p in positions]
        with cgutils.for_range_slice(builder, start, stop, i.type(1)) as (k, _):
            values = builder.load(strip(right, k), align=8)
            for p, total in zip(positions, sums):
                product = builder.fmul(repeated(builder.load(address(left, k, p))), values, flags=["contract"])
                builder.store(builder.fsub(builder.load(total), product, flags=["contract"]), total)
        for p, total in zip(positions, sums):
            builder.store(builder.fmul(builder.load(total), repeated(scale)), strip(out, p), align=8)
        return context.get_dummy_value()

    def tile(_: Any, out: Any, left: Any, right: Any, i: Any, j: Any, start: Any, stop: Any, scale: Any) -> Any:
        return numba.void(*[numba.float64[:, ::1]] * 3, *[numba.intp] * 4, numba.float64), generate

    return intrinsic(tile)


_block = _tile(_ROWS)
_row = _tile(1)


@jit
def padded(count: int) -> int:
    return (count + _COLUMNS - 1) // _COLUMNS * _COLUMNS


@jit
def factorise(matrix: np.ndarray) -> float:
    """Turn the upper triangle into U, where UᵀU = matrix. Returns log|matrix|, or NaN if it is indefinite."""
    size = len(matrix)
    log_determinant = 0.0
    for i in range(0, size, _ROWS):
        first = i // _COLUMNS * _COLUMNS
        product = 1.0
        for j in range(first, size, _COLUMNS):
            _block(matrix, matrix, matrix, i, j, 0, i, 1.0)
        for row in range(i, i + _ROWS):
            pivot = matrix[row, row]
            for k in range(i, row):
                pivot -= matrix[k, row] ** 2
            if not pivot > 0:
                return np.nan
            root = np.sqrt(pivot)
            product *= root
            for j in range(first, size, _COLUMNS):
                _row(matrix, matrix, matrix, row, j, i, row, 1 / root)
            # The tile has also written left of the diagonal.
            for j in range(first, row):
                matrix[row, j] = 0.0
            matrix[row, row] = root
        log_determinant += 2 * np.log(product)
    return log_determinant


@jit
def solve(factor: np.ndarray, right: np.ndarray, is_lower: bool, full: int = 0) -> None:
    """Replace `right` by U⁻ᵀ right. Past its first `full` columns, it may be lower triangular."""
    for i in range(0, len(factor), _ROWS):
        width = full + i + _ROWS if is_lower else right.shape[1]
        for j in range(0, width, _COLUMNS):
            _block(right, factor, right, i, j, max(j - full, 0) if is_lower else 0, i, 1.0)
        for row in range(i, i + _ROWS):
            scale = 1 / factor[row, row]
            for j in range(0, width, _COLUMNS):
                _row(right, factor, right, row, j, i, row, scale)


@jit
def subtract_product(out: np.ndarray, left: np.ndarray, right: np.ndarray, is_upper: bool = False) -> None:
    """out −= leftᵀ right, in all of `out` or at least in its upper triangle."""
    for i in range(0, len(out), _ROWS):
        for j in range(i // _COLUMNS * _COLUMNS if is_upper else 0, out.shape[1], _COLUMNS):
            _block(out, left, right, i, j, 0, len(right), 1.0)


@jit
def subtract_square(out: np.ndarray, lower: np.ndarray) -> None:
    """out −= lowerᵀ lower, for a symmetric `out` and a lower triangular `lower`."""
    size = len(out)
    for i in range(0, size, _ROWS):
        for j in range(0, size, _COLUMNS):
            _block(out, lower, lower, i, j, max(i, j), size, 1.0)
