"""A log density in machine code, on one data set, as nutpie calls it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from bestline.basics.batches import in_parts
from bestline.basics.errors import InputError

# From the size and the addresses of the position, the gradient, the log density and a table, to an error code.
SIGNATURE = numba.int64(*[numba.int64] * 5)
RECOVERABLE = 4  # nutpie treats a positive code as a divergence.


def _as_pointer(kind: Any) -> Any:
    def typed(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(kind))

        return kind(numba.int64), generate

    return intrinsic(typed)


# In compiled code, from an address.
floats, integers = (_as_pointer(numba.types.CPointer(kind)) for kind in (numba.float64, numba.int64))
pointer = _as_pointer(numba.types.voidptr)


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """The function of this `SIGNATURE` whose machine code is at that address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type] * len(SIGNATURE.args))
        each = [builder.extract_value(values[1], k) for k in range(len(SIGNATURE.args))]
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), each)

    return numba.int64(address, arguments), generate


@dataclass(frozen=True)
class Density:
    """Over the flat unconstrained position. `table` holds the addresses of `arrays`, which must outlive it."""

    function: Any
    table: np.ndarray
    arrays: list[np.ndarray]
    # Each unconstrained variable's starting value, and the shape of each variable that `function` can report.
    starts: dict[str, np.ndarray]
    reported: dict[str, tuple[int, ...]]
    # How many of the last unconstrained variables are not kept among the draws.
    hidden: int = 0

    @property
    def start(self) -> np.ndarray:
        return np.concatenate([np.ravel(start) for start in self.starts.values()])

    @property
    def kept(self) -> int:
        """The length of a position without its hidden variables."""
        return sum(map(np.size, list(self.starts.values())[: len(self.starts) - self.hidden]))

    def _call(self, position: np.ndarray, out: np.ndarray, value: np.ndarray) -> int:
        return self.function.ctypes(len(out), *(array.ctypes.data for array in (position, out, value, self.table)))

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
        ends = len(position) + np.cumsum([0, *map(prod, self.reported.values())])
        position[: positions.shape[1]] = positions[0]
        if self._call(position, np.zeros(ends[-1]), np.zeros(1)):
            raise InputError("This model has no finite density for these data. Check fixed values and priors.")
        parts = {name: slice(*ends[k : k + 2]) for k, name in enumerate(self.reported) if name in names}
        wanted = np.r_[tuple(parts.values())].astype(int)

        def at(some: slice) -> np.ndarray:
            own = position.copy()
            out = np.zeros(ends[-1])
            value = np.zeros(1)
            call = partial(self.function.ctypes, len(out), *(a.ctypes.data for a in (own, out, value, self.table)))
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
