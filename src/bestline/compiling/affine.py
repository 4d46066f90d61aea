"""A compiled density in other coordinates: shifted, and with some of them mixed by a matrix."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from nutpie.compile_pymc import address_as_void_pointer as pointer

from bestline.compiling.density import SIGNATURE, Density


@dataclass(frozen=True)
class Affine:
    """A position is `centre` plus the new coordinates, of which the `chosen` are first multiplied by `root`."""

    centre: np.ndarray
    chosen: np.ndarray
    root: np.ndarray

    @classmethod
    def whitening(cls, centre: np.ndarray, chosen: np.ndarray, precision: np.ndarray) -> Self:
        """By the root that mixes the coordinates least, so that diagonal adaptation can still mend a wrong scale."""
        scales = np.sqrt(np.diag(precision))
        values, vectors = np.linalg.eigh(precision / scales / scales[:, None])
        return cls(centre, chosen, vectors / np.sqrt(values.clip(1e-12)) @ vectors.T / scales[:, None])

    def positions(self, coordinates: np.ndarray) -> np.ndarray:
        """Of (draws, size), which may stop anywhere after the last chosen one."""
        steps = coordinates.copy()
        steps[:, self.chosen] = coordinates[:, self.chosen] @ self.root.T
        return self.centre[: steps.shape[1]] + steps

    def density(self, inner: Density) -> Density:
        """Without the constant Jacobian, so each value is the inner density's. It reports no variables."""
        arrays = [inner.table, *map(np.ascontiguousarray, (self.centre, self.chosen, self.root, self.root.T))]
        table = np.array([inner.function.address, len(self.chosen), *(a.ctypes.data for a in arrays)], np.int64)
        starts = {name: np.zeros_like(start) for name, start in inner.starts.items()}
        return replace(inner, function=_density, table=table, arrays=arrays + inner.arrays, starts=starts, reported={})


@intrinsic
def _call(_: Any, address: Any, arguments: Any) -> Any:
    """The density whose machine code is at this address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type] * len(SIGNATURE.args))
        each = [builder.extract_value(values[1], k) for k in range(len(SIGNATURE.args))]
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), each)

    return numba.int64(address, arguments), generate


@numba.cfunc(SIGNATURE, cache=True, fastmath={"contract", "reassoc"})
def _density(size: int, position: int, gradient: int, value: int, table_address: int) -> int:
    table = numba.carray(pointer(table_address), 7, np.int64)
    count = table[1]
    arrays = numba.carray(pointer(position), size, np.float64)
    centre = numba.carray(pointer(table[3]), size, np.float64)
    chosen = numba.carray(pointer(table[4]), count, np.int64)
    root = numba.carray(pointer(table[5]), (count, count), np.float64)
    transposed = numba.carray(pointer(table[6]), (count, count), np.float64)
    out = numba.carray(pointer(gradient), size, np.float64)
    inner = np.empty(size)
    some = np.empty(count)
    for k in range(size):
        inner[k] = centre[k] + arrays[k]
    for i in range(count):
        some[i] = arrays[chosen[i]]
    for i in range(count):
        total = centre[chosen[i]]
        for j in range(count):
            total += root[i, j] * some[j]
        inner[chosen[i]] = total
    code = _call(table[0], (size, np.int64(inner.ctypes.data), gradient, value, table[2]))
    # Through `inner`, which Numba would else free before the call.
    for i in range(count):
        inner[i] = out[chosen[i]]
    for i in range(count):
        total = 0.0
        for j in range(count):
            total += transposed[i, j] * inner[j]
        out[chosen[i]] = total
    return code
