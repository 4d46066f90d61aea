"""One node of a graph as a C function that a tape calls. Each is compiled once, and cached on disk."""

from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from itertools import count
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import (
    numba_funcify_ensure_cache,
    numba_njit,
    register_funcify_default_op_cache_key,
)
from pytensor.tensor.elemwise import Elemwise

from bestline.basics.errors import InputError
from bestline.compiling import machine
from bestline.compiling.density import SIGNATURE, floats, integers, pointer
from bestline.compiling.tape import Tape, Tensor, Value


class Jitted(Op):
    """An operation whose work is a Numba `function`, which takes a rank 0 input as a number and returns a tuple."""

    function: Any

    def node(self, inputs: Sequence[Any], ranks: Sequence[int]) -> Apply:
        return Apply(self, list(inputs), [pt.tensor(dtype="float64", shape=(None,) * rank) for rank in ranks])

    def perform(self, node: Apply, inputs: list, storage: list) -> None:
        results = self.function(*(np.array(value, order="C") if value.ndim else value.item() for value in inputs))
        for cell, result in zip(storage, results):
            cell[0] = np.asarray(result)


@register_funcify_default_op_cache_key(Jitted)
def _to_numba(op: Jitted, node: Apply, **_: Any) -> tuple[Any, int]:
    """For when PyMC itself samples `Fit.pymc_model`."""
    names = [f"a{k}" for k in range(len(node.inputs))]
    taken = ", ".join(f"np.ascontiguousarray({n})" if v.ndim else f"{n}.item()" for n, v in zip(names, node.inputs))
    arrays = ", ".join(f"r[{k}]" if v.ndim else f"np.asarray(r[{k}])" for k, v in enumerate(node.outputs))
    source = f"def jitted({', '.join(names)}):\n    r = function({taken})\n    return {arrays}\n"
    function = compile_numba_function_src(source, "jitted", {"np": np, "function": op.function})
    # PyTensor's cache cannot see into the function, whose name ends in a hash of its source.
    return numba_njit(function), int(op.function.py_func.__qualname__[-12:], 16)


def by_kernel(tape: Tape, node: Apply, inputs: list[Value]) -> list[Tensor]:
    shapes = [each.shape for each in inputs]
    types = tuple(each.type for each in node.inputs)
    common = np.broadcast_shapes(*shapes) if isinstance(node.op, Elemwise) else None
    if common is not None:  # As vectors, so that one compilation serves every rank.
        shapes = [(int(np.prod(common)),)] * len(inputs)
        types = tuple(pt.TensorType(each.dtype, (None,)) for each in types)
    kernel, ranks = _kernel(node.op, types, tuple(isinstance(each, Tensor) for each in inputs))
    operands: list[Any] = []
    for value, kind, shape in zip(inputs, types, shapes):
        if isinstance(value, Tensor):
            operands += [tape.flat(value, common), *shape]
        else:
            whole = value if common is None else np.broadcast_to(value, common)
            operands += [np.require(whole, kind.dtype, "C"), *shape]
    outputs = [
        tape.new(shape)
        for shape in ([common] * len(ranks) if common is not None else _shapes(kernel, ranks, operands, shapes))
    ]
    operands += [(out.buffer, 0) for out in outputs]
    tape.step(machine.CALL, 0, 0, 0, operands, kernel.address)
    return outputs


def _shapes(kernel: Any, ranks: list[int], operands: list, shapes: list[tuple]) -> list[tuple[int, ...]]:
    """Of its outputs, from a call in which all that depends on the position is 1."""
    ones = np.ones(max(int(np.prod(shape)) for shape in shapes) + 1)
    arrays = (ones if isinstance(each, tuple) else each for each in operands)
    table = np.array([each.ctypes.data if isinstance(each, np.ndarray) else each for each in arrays], np.int64)
    lengths = np.zeros(sum(ranks) + 1, np.int64)
    if kernel.ctypes(table.ctypes.data, 0, lengths.ctypes.data, 0, 0):
        raise InputError("This model has no finite density for these data. Check fixed values and priors.")
    return [tuple(part.tolist()) for part in np.split(lengths, np.cumsum(ranks))[:-1]]


@cache
def _kernel(op: Any, types: tuple, is_variable: tuple[bool, ...]) -> tuple[Any, list[int]]:
    """It takes the address of its operands, that of the call's memory, and any at which to put only its shapes."""
    node = op.make_node(*(kind() for kind in types))
    is_own = isinstance(op, Jitted)
    function, key = (
        (op.function, op.function.py_func.__qualname__) if is_own else numba_funcify_ensure_cache(op, node=node)
    )
    slots, lengths = count(), count()

    def address() -> str:
        word = f"words[{next(slots)}]"
        return f"{word} + ({word} & 1) * (base - 1)"

    lines = []
    for k, (variable, varies) in enumerate(zip(node.inputs, is_variable)):
        start, dtype = address(), "float64" if varies else variable.dtype
        shape = "".join(f"words[{next(slots)}], " for _ in range(variable.ndim))
        cast = f".astype(np.{variable.dtype})" * (dtype != variable.dtype)
        number = ".item()" * (is_own and not variable.ndim)
        lines.append(f"a{k} = carray(pointer({start}), ({shape}), np.{dtype}){cast}{number}")
    results = ", ".join(f"r{k}" for k in range(len(node.outputs))) + "," * is_own
    lines += ["try:", f"    {results} = function({', '.join(f'a{k}' for k in range(len(types)))})"]
    lines += ["except Exception:", "    return 1", "if shapes:"]
    for k, variable in enumerate(node.outputs):
        lines += [f"    integers(shapes)[{next(lengths)}] = r{k}.shape[{axis}]" for axis in range(variable.ndim)]
    lines.append("    return 0")
    for k, variable in enumerate(node.outputs):
        lines.append(f"out = floats({address()})")
        if variable.ndim:
            lines += [f"for i, number in enumerate(r{k}.flat):", "    out[i] = number"]
        else:
            lines.append(f"out[0] = r{k}.item()")
    source = "\n    ".join(["def kernel(table, base, shapes, _, __):", "words = integers(table)", *lines, "return 0"])
    scope = {"np": np, "carray": numba.carray, "pointer": pointer, "floats": floats, "integers": integers}
    key = key and sha256((key + source).encode()).hexdigest()
    kernel = compile_numba_function_src(
        source, "kernel", {"__name__": __name__, "function": function, **scope}, cache_key=key
    )
    return numba.cfunc(SIGNATURE, cache=key is not None)(kernel), [each.ndim for each in node.outputs]
