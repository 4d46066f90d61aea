"""A log density in machine code, on one data set, as nutpie calls it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numba
import numpy as np

from bestline.basics.batches import in_parts
from bestline.basics.errors import InputError

# From the size and the addresses of the position, the gradient, the log density and a table, to an error code.
SIGNATURE = numba.int64(*[numba.int64] * 5)
RECOVERABLE = 4  # nutpie treats a positive code as a divergence.


@dataclass(frozen=True)
class Density:
    """Over the flat unconstrained position. `table` holds the addresses of `arrays`, which must outlive it."""

    function: Any
    table: np.ndarray
    arrays: list[np.ndarray]
    # Each unconstrained variable's starting value, and the rank of each variable that `function` can report.
    starts: dict[str, np.ndarray]
    reported: dict[str, int]
    # How many of the last unconstrained variables are not kept among the draws.
    hidden: int = 0

    @property
    def start(self) -> np.ndarray:
        return np.concatenate([np.ravel(start) for start in self.starts.values()])

    @property
    def kept(self) -> int:
        """The length of a position without its hidden variables."""
        return sum(map(np.size, list(self.starts.values())[: len(self.starts) - self.hidden]))

    def _call(self, position: np.ndarray, out: np.ndarray, totals: np.ndarray) -> int:
        return self.function.ctypes(len(out), *(array.ctypes.data for array in (position, out, totals, self.table)))

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density and its gradient."""
        gradient = np.zeros(len(position))
        value = np.zeros(1)
        failed = self._call(np.array(position, float), gradient, value)
        return (-np.inf, np.zeros_like(gradient)) if failed else (float(value[0]), gradient)

    def split(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """Positions (draws, size) as the model's unconstrained variables, as far as they go."""
        ends = np.cumsum([np.size(start) for start in self.starts.values()])
        return {
            name: part.reshape(len(part), *np.shape(start))
            for (name, start), part, end in zip(self.starts.items(), np.split(positions, ends, axis=1), ends)
            if end <= positions.shape[1]
        }

    def report(self, positions: np.ndarray, names: Collection[str]) -> dict[str, np.ndarray]:
        """These variables at positions (draws, size). Any coordinates that those lack stay at their start."""
        position = self.start
        totals = np.zeros(1 + len(self.reported))
        position[: positions.shape[1]] = positions[0]
        if self._call(position, np.zeros(len(position) + 1), totals):
            raise InputError("This model has no finite density for these data. Check fixed values and priors.")
        ends = len(position) + np.cumsum([0, *totals[1:].astype(int)])
        parts = {name: slice(*ends[k : k + 2]) for k, name in enumerate(self.reported) if name in names}
        wanted = np.r_[tuple(parts.values())].astype(int)

        def at(some: slice) -> np.ndarray:
            own = position.copy()
            out = np.zeros(ends[-1])
            lengths = totals.copy()
            call = partial(self.function.ctypes, len(out), *(a.ctypes.data for a in (own, out, lengths, self.table)))
            reported = np.empty((len(positions[some]), len(wanted)))
            for draw, kept in enumerate(positions[some]):
                own[: len(kept)] = kept
                call()
                reported[draw] = out[wanted]
            return reported

        sizes = np.cumsum([part.stop - part.start for part in parts.values()])
        each = np.split(np.vstack([*in_parts(at, len(positions), 500)]), sizes[:-1], axis=1)
        reported = dict(zip(parts, map(np.ascontiguousarray, each)))
        return {name: values if self.reported[name] else values[:, 0] for name, values in reported.items()}


def _copy(size: int, expanded: int, position: Any, out: Any, table: Any) -> int:
    for k in range(expanded):
        out[k] = position[k]
    return 0


_DOUBLES = numba.types.CPointer(numba.float64)
copy_position = numba.cfunc(numba.int64(numba.int64, numba.int64, _DOUBLES, _DOUBLES, numba.int64), cache=True)(_copy)
