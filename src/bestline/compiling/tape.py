"""Write the steps that `machine` runs. Shapes and data are known here, so indexing and broadcasting cost no step."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from bestline.compiling import machine


@dataclass(frozen=True, slots=True)
class Tensor:
    """A value that depends on the position: each of its entries is at that `index` of a `buffer`."""

    buffer: int
    index: np.ndarray
    # Whether the entries are known to be the buffer's own, in order.
    is_whole: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape


# Any other value is a NumPy array, which is fixed. An operand is an array, or a buffer with an offset into it.
type Value = Tensor | np.ndarray
type Operand = tuple[int, int] | np.ndarray


class Tape:
    """The first buffer holds the position."""

    def __init__(self, length: int) -> None:
        self._sizes = list[int]()
        self._steps = list[tuple]()
        self._ranges, self._filled = dict[int, np.ndarray](), dict[Any, Operand]()
        self.position = self.new((length,))

    def new(self, shape: Sequence[int]) -> Tensor:
        self._sizes.append(prod(shape))
        return Tensor(len(self._sizes) - 1, self.positions(shape), is_whole=True)

    def positions(self, shape: Sequence[int]) -> np.ndarray:
        if (size := prod(shape)) not in self._ranges:
            self._ranges[size] = np.arange(size)
        return self._ranges[size].reshape(shape)

    def step(self, code: int, length: int, *operands: Any) -> None:
        """An operand may also be a number, or a list of operands and numbers, which is passed by its address."""
        self._steps.append((code, length, *operands))

    def flat(self, value: Value, shape: tuple[int, ...] | None = None) -> Operand:
        """Its entries end to end, after broadcasting to any `shape`."""
        shape = value.shape if shape is None else shape
        size = prod(shape)
        if prod(value.shape) == 1 and size > 1:
            return self._repeated(value, size)
        if not isinstance(value, Tensor):
            return np.ascontiguousarray(value if value.size == size else np.broadcast_to(value, shape), float)
        if not size or (value.is_whole and value.index.size == size):
            return value.buffer, 0
        index = np.broadcast_to(value.index, shape).ravel()
        if np.array_equal(index - index[0], self.positions((size,))):
            return value.buffer, int(index[0])
        out = self.new(shape).buffer, 0
        self.step(machine.GATHER, size, out, (value.buffer, 0), np.ascontiguousarray(index, np.int64))
        return out

    def _repeated(self, value: Value, size: int) -> Operand:
        source = (value.buffer, value.index.item()) if isinstance(value, Tensor) else float(value.item())
        if (key := (source, size)) not in self._filled:
            is_fixed = isinstance(source, float)
            self._filled[key] = np.full(size, source) if is_fixed else (self.filled(value, (size,)).buffer, 0)
        return self._filled[key]

    def filled(self, value: Value, shape: tuple[int, ...]) -> Tensor:
        """A new buffer, which later steps may change."""
        out = self.new(shape)
        if prod(value.shape) == 1:
            self.step(machine.FILL, out.index.size, (out.buffer, 0), self.flat(value))
        else:
            self.step(machine.COPY, out.index.size, (out.buffer, 0), self.flat(value, shape))
        return out

    def each(self, code: int, *values: Any) -> Tensor:
        """An operation on each entry."""
        values = tuple(each if isinstance(each, Tensor) else np.asarray(each) for each in values)
        shapes = {each.shape for each in values}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        if code == machine.MULTIPLY and min(prod(each.shape) for each in values) == 1:
            number, vector = sorted(values, key=lambda each: prod(each.shape) != 1)
            code, operands = machine.SCALE, [self.flat(vector), self.flat(number)]
        else:
            operands = [self.flat(each, shape) for each in values]
        out = self.new(shape)
        self.step(code, out.index.size, (out.buffer, 0), *operands)
        return out

    def scatter(self, code: int, out: Tensor, index: np.ndarray, value: Value) -> None:
        """Put or add `value` at these positions of a buffer."""
        places = np.ascontiguousarray(index, np.int64)
        self.step(code, places.size, (out.buffer, 0), self.flat(value, index.shape), places)

    def finished(self, always: Sequence[Value], reported: Sequence[Value]) -> tuple[np.ndarray, list[np.ndarray]]:
        """The tape whose results are these, end to end; and the arrays whose addresses it holds."""
        results = self.new((sum(prod(each.shape) for each in (*always, *reported)),)).buffer
        offset, counts = 0, []
        for values in (always, reported):
            for value in values:
                self.step(machine.COPY, size := prod(value.shape), (results, offset), self.flat(value))
                offset += size
            counts.append(len(self._steps))
        starts, length = self._allocated()
        held = []

        def word(operand: Any) -> int:
            if isinstance(operand, tuple):
                return 8 * (starts[operand[0]] + operand[1]) + 1
            if isinstance(operand, list):
                operand = np.array([*map(word, operand)], np.int64)
            if isinstance(operand, np.ndarray):
                held.append(operand)
                return operand.ctypes.data
            return operand

        words = [*counts, length, self._sizes[0], starts[results]]
        for step in self._steps:
            words += [*map(word, step), *[0] * (machine.STEP - len(step))]
        return np.array(words, np.int64), held

    def _allocated(self) -> tuple[dict[int, int], int]:
        """Each buffer's offset, and the memory's length. One that is done with is reused, to stay in the cache."""
        used = [
            {each[0] for part in step for each in (part if isinstance(part, list) else [part]) if type(each) is tuple}
            for step in self._steps
        ]
        last = {buffer: k for k, buffers in enumerate(used) for buffer in buffers}
        starts, length = {0: 0}, self._sizes[0]
        free = dict[int, list[int]]()
        for k, buffers in enumerate(used):
            for buffer in buffers - starts.keys():
                if spare := free.get(self._sizes[buffer]):
                    starts[buffer] = spare.pop()
                else:
                    starts[buffer], length = length, length + self._sizes[buffer]
            for buffer in buffers:
                if last[buffer] == k:
                    free.setdefault(self._sizes[buffer], []).append(starts[buffer])
        return starts, length
