"""A log density in machine code, on one data set, as nutpie calls it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

# From the size and the addresses of the position, the gradient, the log density and a table, to an error code.
SIGNATURE = numba.int64(*[numba.int64] * 5)
RECOVERABLE = 4  # nutpie treats a positive code as a divergence.


@dataclass(frozen=True)
class Density:
    """Over the flat unconstrained position. `table` holds the addresses of `arrays`, which must outlive it."""

    function: Any
    table: np.ndarray
    arrays: list[np.ndarray]
    # Each unconstrained variable's starting value, and from draws of them to the trace's variables.
    starts: dict[str, np.ndarray]
    reported: Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]
    # Further coordinates, last in the position, that start at zero and whose draws are not kept.
    hidden: int = 0

    @property
    def start(self) -> np.ndarray:
        return np.concatenate([np.ravel(start) for start in (*self.starts.values(), np.zeros(self.hidden))])

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density and its gradient."""
        position, gradient, value = np.array(position, float), np.zeros(len(position)), np.zeros(1)
        addresses = (array.ctypes.data for array in (position, gradient, value, self.table))
        failed = self.function.ctypes(len(position), *addresses)
        return (-np.inf, np.zeros_like(gradient)) if failed else (float(value[0]), gradient)

    def split(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """Positions (draws, size) as the model's unconstrained variables."""
        parts = np.split(positions, np.cumsum([np.size(start) for start in self.starts.values()])[:-1], axis=1)
        return {
            name: part.reshape(len(part), *np.shape(start)) for (name, start), part in zip(self.starts.items(), parts)
        }

    def report(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """The trace's variables at positions (draws, size)."""
        return self.reported(self.split(positions))


def _copy(size: int, expanded: int, position: Any, out: Any, table: Any) -> int:
    for k in range(expanded):
        out[k] = position[k]
    return 0


_DOUBLES = numba.types.CPointer(numba.float64)
copy_position = numba.cfunc(numba.int64(numba.int64, numba.int64, _DOUBLES, _DOUBLES, numba.int64), cache=True)(_copy)
