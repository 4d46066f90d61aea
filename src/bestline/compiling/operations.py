"""Each node of a PyTensor graph as steps on a tape. One that the tape has no steps for is compiled by itself."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.compile import DeepCopyOp, ViewOp
from pytensor.graph import Apply
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, elemwise, math, subtensor
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from bestline.compiling import machine as m
from bestline.compiling.kernels import by_kernel
from bestline.compiling.tape import Tape, Tensor, Value

_UNCHANGED = (ViewOp, DeepCopyOp, CheckAndRaise, SpecifyShape, basic.ScalarFromTensor, basic.TensorFromScalar)
# These only move their first input's entries, so on its positions they give those of the result.
_MOVING = (elemwise.DimShuffle, Reshape, basic.Split, basic.Alloc)
_INDEXING = {subtensor.IncSubtensor: subtensor.Subtensor, subtensor.AdvancedIncSubtensor: subtensor.AdvancedSubtensor}
_CODES = {
    ps.Add: m.ADD,
    ps.Sub: m.SUBTRACT,
    ps.Mul: m.MULTIPLY,
    ps.TrueDiv: m.DIVIDE,
    ps.Maximum: m.MAXIMUM,
    ps.LT: m.BELOW,
    ps.LE: m.AT_MOST,
    ps.EQ: m.EQUAL,
    ps.Switch: m.SWITCH,
    ps.Exp: m.EXP,
    ps.Expm1: m.EXPM1,
    ps.Log: m.LOG,
    ps.Log1p: m.LOG1P,
    ps.Sqrt: m.SQRT,
}
_ON_BOOLEANS = {ps.AND: m.MULTIPLY, ps.OR: m.MAXIMUM}
# In terms of `do`, which is `Tape.each`.
_DERIVED: dict[type, Callable[..., Tensor]] = {
    ps.Neg: lambda do, x: do(m.MULTIPLY, x, -1),
    ps.Sqr: lambda do, x: do(m.MULTIPLY, x, x),
    ps.Reciprocal: lambda do, x: do(m.DIVIDE, 1, x),
    ps.GT: lambda do, x, y: do(m.BELOW, y, x),
    ps.GE: lambda do, x, y: do(m.AT_MOST, y, x),
    ps.Sign: lambda do, x: do(m.SUBTRACT, do(m.BELOW, 0, x), do(m.BELOW, x, 0)),
    ps.Abs: lambda do, x: do(m.MAXIMUM, x, do(m.MULTIPLY, x, -1)),
    ps.IsInf: lambda do, x: do(m.EQUAL, do(m.MAXIMUM, x, do(m.MULTIPLY, x, -1)), np.inf),
    ps.Minimum: lambda do, x, y: do(m.SWITCH, do(m.BELOW, y, x), y, x),
    ps.Clip: lambda do, x, low, high: do(m.SWITCH, do(m.BELOW, high, x), high, do(m.MAXIMUM, x, low)),
}


def performed(op: Any, node: Apply, inputs: Sequence[Any]) -> list[np.ndarray]:
    """By NumPy."""
    storage: list = [[None] for _ in node.outputs]
    with np.errstate(all="ignore"):
        op.perform(node, list(inputs), storage)
    return [np.asarray(cell[0]) for cell in storage]


def written(tape: Tape, node: Apply, inputs: list[Value]) -> Sequence[Value]:
    """The node's outputs, after any steps that they need."""
    op, (first, *others) = node.op, inputs or [np.zeros(0)]
    is_fixed = not any(isinstance(each, Tensor) for each in others)
    if isinstance(op, _UNCHANGED):
        return [first]
    if is_fixed and not isinstance(first, Tensor):
        return performed(op, node, inputs)
    if isinstance(first, Tensor) and is_fixed:
        if isinstance(op, Shape | Shape_i):
            return performed(op, node, [first.index])
        if isinstance(op, (*_MOVING, *_INDEXING.values())):
            return [
                Tensor(first.buffer, each.astype(int, copy=False))
                for each in performed(op, node, [first.index, *others])
            ]
    out = None
    if isinstance(op, elemwise.Elemwise):
        out = _on_each(tape, node, inputs)
    elif isinstance(op, basic.Join | basic.MakeVector):
        out = _joined(tape, node, inputs)
    elif type(op) in _INDEXING and not any(isinstance(each, Tensor) for each in inputs[2:]):
        out = tape.filled(first, first.shape)
        (index,) = performed(_INDEXING[type(op)](op.idx_list), node, [out.index, *inputs[2:]])
        tape.scatter(m.PUT if op.set_instead_of_inc else m.ADD_AT, out, index, inputs[1])
    elif isinstance(op, math.Sum | math.Max | math.All):
        out = _reduced(tape, op, first)
    elif isinstance(op, math.Dot):
        out = _product(tape, *inputs)
    return by_kernel(tape, node, inputs) if out is None else [out]


def _on_each(tape: Tape, node: Apply, inputs: list[Value]) -> Value | None:
    kind, dtype = type(node.op.scalar_op), node.outputs[0].dtype
    if kind is ps.Cast and (dtype.startswith("float") or node.inputs[0].dtype == "bool"):
        return inputs[0]
    if kind in _DERIVED:
        return _DERIVED[kind](tape.each, *inputs)
    if (code := (_ON_BOOLEANS | _CODES if dtype == "bool" else _CODES).get(kind)) is None:
        return None
    if kind not in {ps.Add, ps.Mul}:
        return tape.each(code, *inputs)
    # The shortest first, so that numbers are combined before they are broadcast.
    return reduce(lambda x, y: tape.each(code, x, y), sorted(inputs, key=lambda each: prod(each.shape)))


def _joined(tape: Tape, node: Apply, inputs: list[Value]) -> Tensor:
    """`Join` puts positions where it would put values."""
    ends = np.cumsum([0, *(prod(each.shape) for each in inputs)])
    sources = [start + tape.positions(each.shape) for start, each in zip(ends, inputs)]
    joined = np.array(sources) if isinstance(node.op, basic.MakeVector) else np.concatenate(sources, node.op.axis)
    out = tape.new(joined.shape)
    places = np.argsort(joined, axis=None, kind="stable")
    for source, value in zip(sources, inputs):
        tape.scatter(m.PUT, out, np.asarray(places[source]), value)
    return out


def _reduced(tape: Tape, op: Any, value: Value) -> Tensor:
    axes = range(len(value.shape)) if op.axis is None else op.axis
    kept = [length for k, length in enumerate(value.shape) if k not in axes]
    is_maximum = isinstance(op, math.Max)
    if prod(kept) == 1 and not is_maximum:
        out = tape.new(kept)
        tape.step(m.SUM, prod(value.shape), (out.buffer, 0), tape.flat(value))
    else:
        out = tape.filled(np.array(-np.inf if is_maximum else 0), tuple(kept))
        index = np.broadcast_to(np.expand_dims(out.index, tuple(axes)), value.shape)
        tape.scatter(m.MAXIMUM_AT if is_maximum else m.ADD_AT, out, index, value)
    return tape.each(m.EQUAL, out, prod(value.shape[k] for k in axes)) if isinstance(op, math.All) else out


def _product(tape: Tape, left: Value, right: Value) -> Tensor | None:
    """Of a fixed matrix and a vector, either way round."""
    if not isinstance(left, Tensor) and right.shape[1] == 1:
        matrix, vector = left, right
    elif not isinstance(right, Tensor) and left.shape[0] == 1:
        matrix, vector = right.T, left
    else:
        return None
    code = m.TIMES if matrix.flags.c_contiguous else m.TRANSPOSED_TIMES
    matrix = np.ascontiguousarray(matrix if code == m.TIMES else matrix.T, float)
    operand = tape.flat(vector)
    out = tape.new((left.shape[0], right.shape[1]))
    tape.step(code, len(matrix), (out.buffer, 0), matrix, operand, matrix.shape[1])
    return out
