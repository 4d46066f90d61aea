"""PyTensor operations whose work is a Numba function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import ViewOp
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op, node_rewriter, rewrite_graph
from pytensor.graph.rewriting.basic import out2in
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot

from bestline.linalg import products


class Jitted(Op):
    """`function` takes a rank 0 input as a number, and returns a tuple."""

    function: Any

    def node(self, inputs: Sequence[Any], ranks: Sequence[int]) -> Apply:
        return Apply(self, list(inputs), [pt.tensor(dtype="float64", shape=(None,) * rank) for rank in ranks])

    def perform(self, node: Apply, inputs: list, storage: list) -> None:
        results = self.function(*(np.array(value, order="C") if value.ndim else value.item() for value in inputs))
        for cell, result in zip(storage, results):
            cell[0] = np.asarray(result)


@register_funcify_default_op_cache_key(Jitted)
def _to_numba(op: Jitted, node: Apply, **_: Any) -> tuple[Any, int]:
    names = [f"a{k}" for k in range(len(node.inputs))]
    taken = ", ".join(f"np.ascontiguousarray({n})" if v.ndim else f"{n}.item()" for n, v in zip(names, node.inputs))
    arrays = ", ".join(f"r[{k}]" if v.ndim else f"np.asarray(r[{k}])" for k, v in enumerate(node.outputs))
    source = f"def jitted({', '.join(names)}):\n    r = function({taken})\n    return {arrays}\n"
    function = compile_numba_function_src(source, "jitted", {"np": np, "function": op.function})
    # PyTensor's cache cannot see into the function, whose name ends in a hash of its source.
    return numba_njit(function), int(op.function.py_func.__qualname__[-12:], 16)


class _Product(Jitted):
    """A fixed matrix, or its transpose, times a vector."""

    __props__ = ("is_transposed",)

    def __init__(self, is_transposed: bool) -> None:
        self.is_transposed = is_transposed

    @property
    def function(self) -> Any:
        return products.transposed_times if self.is_transposed else products.times

    def make_node(self, *inputs: Any) -> Apply:
        return self.node(inputs, [1])

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        return [disconnected_type(), _Product(not self.is_transposed)(inputs[0], cotangents[0])]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False], [True]]


@node_rewriter([DimShuffle])
def _as_product(_: Any, node: Apply) -> list | None:
    inner = node.inputs[0].owner
    if node.op.new_order != (0,) or not inner or not isinstance(inner.op, Dot) or inner.inputs[0].owner:
        return None
    return [_Product(False)(inner.inputs[0], inner.inputs[1].dimshuffle(0))]


@node_rewriter([ViewOp])
def _unnamed(_: Any, node: Apply) -> list | None:
    return node.inputs if type(node.op) is ViewOp else None


def for_gradient(outputs: list) -> Any:
    """The same values, from a graph whose gradient is quicker to compile and to run.

    A `Deterministic`'s name keeps equal parts of the graph from merging, so each would be differentiated apart. And
    PyTensor multiplies data by a vector as two matrices, in several steps.
    """
    merged = rewrite_pregrad(rewrite_graph(outputs, include=(), custom_rewrite=out2in(_unnamed)))
    return rewrite_graph(merged, include=(), custom_rewrite=out2in(_as_product))
