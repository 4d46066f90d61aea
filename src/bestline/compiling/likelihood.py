"""A kernel model's marginal likelihood as one PyTensor operation that brings its own gradient."""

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
from bestline.linalg.kernels import Process

_DIFFERENTIABLE = 6
# PyTensor's cache cannot see into the functions that the operation calls, so their source is the key.
_VERSION = int(sha256(SOURCE_KEY.encode() + Path(__file__).read_bytes()).hexdigest()[:12], 16)


class MarginalDensity(Op):
    """Takes and returns what `dense.log_density` does. A `stationary` kernel may use the square-root form."""

    __props__ = ("orders", "stationary")

    def __init__(self, orders: tuple[int, ...], stationary: bool) -> None:
        self.orders, self.stationary = orders, stationary

    @property
    def function(self) -> Any:
        return square_root.log_density if self.stationary else dense.log_density

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(value).astype("float64") for value in inputs]
        return Apply(self, tensors, [pt.dscalar(), *(value.type() for value in tensors[:_DIFFERENTIABLE])])

    def perform(self, node: Apply, inputs: list, storage: list) -> None:
        results = self.function(np.array(self.orders), *(np.array(v, order="C") for v in inputs), dense.NUGGET)
        for cell, result in zip(storage, results):
            cell[0] = np.asarray(result)

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        if not all(isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents[1:]):
            raise NotImplementedError("The marginal density has first derivatives only.")
        rest = [grad_not_implemented(self, i, inputs[i]) for i in range(_DIFFERENTIABLE, len(inputs))]
        return [cotangents[0] * gradient for gradient in outputs[1:]] + rest


@register_funcify_default_op_cache_key(MarginalDensity)
def _to_numba(op: MarginalDensity, node: Apply, **_: Any) -> tuple[Any, int]:
    function, orders, nugget = op.function, np.array(op.orders), dense.NUGGET

    @numba_njit
    def marginal_density(u: Any, e: Any, f: Any, a: Any, r: Any, noise: Any, coupling: Any, y: Any) -> Any:
        # Copies give every caller one array type, so the kernel compiles once.
        density, du, de, df, da, dr, by_noise = function(
            orders.copy(),
            u.copy(),
            e.copy(),
            f.copy(),
            a.copy(),
            r.copy(),
            noise.copy(),
            coupling.copy(),
            y.copy(),
            nugget,
        )
        return np.asarray(density), du, de, df, da, dr, by_noise

    return marginal_density, _VERSION


def log_density(orders: np.ndarray, process: Process, noise: Any, coupling: Any, y: Any, *, stationary: bool) -> Any:
    """Of y ~ Normal(0, K + noise), with f integrated out."""
    operation = MarginalDensity(tuple(map(int, orders)), stationary)
    return operation(*process.points, process.amplitudes, process.rates, noise, coupling, y)[0]
