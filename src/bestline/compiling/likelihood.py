"""A stationary kernel's marginal likelihood as one PyTensor operation that brings its own gradient."""

from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bestline.linalg import dense, square_root
from bestline.linalg.jit import SOURCE_KEY

_DIFFERENTIABLE = 3
# PyTensor's cache cannot see into the functions that the operation calls, so their source is the key.
_VERSION = int(sha256(SOURCE_KEY.encode() + Path(__file__).read_bytes()).hexdigest()[:12], 16)


class MarginalDensity(Op):
    """Takes coordinates, amplitude, noise, coupling and y, and returns what `dense.log_density` does."""

    __props__ = ("order",)

    def __init__(self, order: int) -> None:
        self.order = order

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(value).astype("float64") for value in inputs]
        return Apply(self, tensors, [pt.dscalar(), *(value.type() for value in tensors[:_DIFFERENTIABLE])])

    def perform(self, node: Apply, inputs: list, storage: list) -> None:
        coordinates, amplitude, *rest = (np.array(value, order="C") for value in inputs)
        results = square_root.log_density(self.order, coordinates, float(amplitude), *rest, dense.NUGGET)
        for cell, result in zip(storage, results):
            cell[0] = np.asarray(result)

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        if not all(isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents[1:]):
            raise NotImplementedError("The marginal density has first derivatives only.")
        rest = [grad_not_implemented(self, i, inputs[i]) for i in range(_DIFFERENTIABLE, len(inputs))]
        return [cotangents[0] * gradient for gradient in outputs[1:]] + rest


@register_funcify_default_op_cache_key(MarginalDensity)
def _to_numba(op: MarginalDensity, node: Apply, **_: Any) -> tuple[Any, int]:
    function, order, nugget = square_root.log_density, op.order, dense.NUGGET

    @numba_njit
    def marginal_density(u: Any, amplitude: Any, noise: Any, coupling: Any, y: Any) -> Any:
        # Copies give every caller one array type, so the kernel compiles once.
        arguments = u.copy(), amplitude.item(), noise.copy(), coupling.copy(), y.copy()
        density, by_u, by_amplitude, by_noise = function(np.int64(order), *arguments, nugget)
        return np.asarray(density), by_u, np.asarray(by_amplitude), by_noise

    return marginal_density, _VERSION
