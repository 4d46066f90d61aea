"""A compiled density in other coordinates: shifted, and with some of them mixed by a matrix."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numba
import numpy as np

from bestline.compiling.density import SIGNATURE, Density, call, floats, integers
from bestline.linalg.jit import keyed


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


@numba.cfunc(SIGNATURE, cache=True, fastmath={"contract", "reassoc"})
@keyed
def _density(size: int, position: int, gradient: int, value: int, table: int) -> int:
    words: Any = integers(table)
    count, chosen = words[1], integers(words[4])
    coordinates, out, centre = floats(position), floats(gradient), floats(words[3])
    root, transposed = floats(words[5]), floats(words[6])
    inner = np.empty(size)
    for k in range(size):
        inner[k] = centre[k] + coordinates[k]
    for i in range(count):
        total = centre[chosen[i]]
        for j in range(count):
            total += root[i * count + j] * coordinates[chosen[j]]
        inner[chosen[i]] = total
    code = call(words[0], (size, np.int64(inner.ctypes.data), gradient, value, words[2]))
    # Through `inner`, which Numba would else free before the call.
    for i in range(count):
        inner[i] = out[chosen[i]]
    for i in range(count):
        total = 0.0
        for j in range(count):
            total += transposed[i * count + j] * inner[j]
        out[chosen[i]] = total
    return code
