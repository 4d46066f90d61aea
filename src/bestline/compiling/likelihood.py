"""A stationary kernel's marginal likelihood as one PyTensor operation that brings its own gradient."""

from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply

from bestline.compiling.kernels import Jitted
from bestline.linalg import dense, square_root

# Of its inputs: the coordinates, the amplitude and the noise.
_DIFFERENTIABLE = range(1, 4)


class _MarginalDensity(Jitted):
    __props__ = ()

    @property
    def function(self) -> Any:
        return square_root.log_density

    def make_node(self, *inputs: Any) -> Apply:
        return self.node(inputs, [0, *(inputs[k].ndim for k in _DIFFERENTIABLE)])

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        if not all(isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents[1:]):
            raise NotImplementedError("The marginal density has first derivatives only.")
        return [
            cotangents[0] * outputs[k] if k in _DIFFERENTIABLE else grad_not_implemented(self, k, each)
            for k, each in enumerate(inputs)
        ]


def marginal_density(order: int, *arrays: Any) -> Any:
    """Of the coordinates, amplitude, noise, coupling and y, as `dense.log_density` takes them."""
    tensors = [pt.as_tensor(value).astype("float64") for value in (*arrays, pt.constant(dense.NUGGET, dtype="float64"))]
    return _MarginalDensity()(pt.constant(order, dtype="int64"), *tensors)[0]
