"""The general model's log density as nutpie calls it, with its arrays behind a table of addresses."""

import numpy as np
from numba import carray, int64
from nutpie.compile_pymc import address_as_void_pointer as pointer

from bestline.gaussian.jit import c_function, jit
from bestline.likelihood.joint import Prior, log_density
from bestline.likelihood.rows import Rows

_ARRAYS = len(Rows._fields) + len(Prior._fields)


def packed(rows: Rows, prior: Prior) -> tuple[np.ndarray, list[np.ndarray]]:
    """The table, and the arrays that must outlive it."""
    arrays = [np.ascontiguousarray(np.atleast_2d(values)) for values in (*rows, *prior)]
    return np.array([(array.ctypes.data, *array.shape) for array in arrays], np.int64), arrays


@jit
def _matrix(entry: np.ndarray) -> np.ndarray:
    return carray(pointer(entry[0]), (entry[1], entry[2]), np.float64)


@jit
def _vector(entry: np.ndarray) -> np.ndarray:
    return carray(pointer(entry[0]), (entry[2],), np.float64)


@jit
def _integers(entry: np.ndarray) -> np.ndarray:
    return carray(pointer(entry[0]), (entry[2],), np.int64)


def _entry(size: int, position: int, gradient: int, value: int, table: int) -> int:
    t = carray(pointer(table), (_ARRAYS, 3), np.int64)
    rows = Rows(
        _integers(t[0])[0], _vector(t[1])[0], _integers(t[2]), _integers(t[3]),
        _matrix(t[4]), _vector(t[5]), _vector(t[6]), _vector(t[7]),
        _vector(t[8]), _matrix(t[9]), _matrix(t[10]), _matrix(t[11]),
        _vector(t[12]), _matrix(t[13]), _matrix(t[14]), _integers(t[15]),
    )  # fmt: skip
    prior = Prior(_matrix(t[16]), _matrix(t[17]), _matrix(t[18]), _vector(t[19]))
    out = carray(pointer(gradient), (size,), np.float64)
    total = log_density(rows, prior, carray(pointer(position), (size,), np.float64), out)
    carray(pointer(value), (1,), np.float64)[0] = total
    # nutpie treats a positive code as a divergence. Reassociation would reduce `isfinite` to true.
    return 0 if abs(total + out.sum()) < np.inf else 1


ENTRY = c_function(_entry, int64(*[int64] * 5))
