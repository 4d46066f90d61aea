"""Normal variables for PyMC, in coordinates that suit NUTS whether the data say much of them or little.

Each has a PyMC transform to standard scores under a Gaussian approximation to its posterior. A transform changes only
the coordinates, so a poor approximation costs time and no accuracy.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply

from bestline.compiling.kernels import Jitted
from bestline.linalg import banded, conditional

# By name: a map to values, log Jacobian and a factor; its gradient; and how many arguments that is by.
_MAPS = {"weights": (conditional.weights, conditional.gradient, 4), "effects": (banded.effects, banded.gradient, 5)}


class _Map(Jitted):
    __props__ = ("name", "is_gradient")

    def __init__(self, name: str, is_gradient: bool = False) -> None:
        self.name, self.is_gradient = name, is_gradient

    @property
    def function(self) -> Any:
        return _MAPS[self.name][self.is_gradient]

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(value) for value in inputs]
        ranks = [value.ndim for value in tensors[: _MAPS[self.name][2]]] if self.is_gradient else [1, 0, 2]
        return self.node(tensors, ranks)

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        if self.is_gradient or not isinstance(cotangents[2].type, DisconnectedType):
            raise NotImplementedError("These coordinates have first derivatives only.")
        arrays = [
            pt.zeros_like(o) if isinstance(c.type, DisconnectedType) else c for o, c in zip(outputs[:2], cotangents)
        ]
        gradients = _Map(self.name, True)(*inputs, outputs[0], outputs[2], *arrays)
        return [*gradients, *(disconnected_type() for _ in inputs[len(gradients) :])]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        varying = len(node.inputs) if self.is_gradient else _MAPS[self.name][2]
        return [[k < varying] * len(node.outputs) for k in range(len(node.inputs))]


class _Scores(Transform):
    """The variable's parameters are the arguments of the map, without the scores."""

    name, ndim_supp = "scores", 1

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def _map(self, scores: Any, inputs: tuple) -> list:
        parameters, varying = inputs[2:], _MAPS[self._kind][2] - 1  # After the generator and the size.
        return _Map(self._kind)(*parameters[:varying], scores, *parameters[varying:])

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self._map(value, inputs)[0]

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self._map(value, inputs)[1]

    def forward(self, value: Any, *inputs: Any) -> Any:
        mean, _, factor = self._map(pt.zeros_like(value), inputs)
        if self._kind == "weights":
            return _scores_of_weights(value - mean, *inputs[2:])
        size = value.shape[0]
        width = factor.shape[1] - 1
        later = pt.concatenate([value - mean, pt.zeros(width)])[pt.arange(size)[:, None] + pt.arange(width)]
        return (factor[:size, :width] * later).sum(axis=1)


def _scores_of_weights(step: Any, sd: Any, gain: Any, variance: Any, *fixed: Any) -> Any:
    information, _, features, _, order, ends = fixed
    precision = gain * information + features / variance @ features.T + pt.diag(sd[order] ** -2)
    block = (pt.arange(sd.shape[0])[:, None] >= ends).sum(axis=1)
    jitter = conditional.JITTER * sd.shape[0] * pt.eye(sd.shape[0])
    root = pt.linalg.cholesky(precision * (pt.eq(block, block[:, None]) + jitter))
    return pt.linalg.solve_triangular(root, precision @ step[order], lower=True)


def _variable(name: str, kind: str, signature: str, parameters: tuple, logp: Any, random: Any) -> Any:
    def middle(rv: Any, size: Any, *arrays: Any) -> Any:
        return _Scores(kind).backward(pt.zeros_like(arrays[0]), None, None, *arrays)

    options = {"signature": signature, "default_transform": _Scores(kind), "support_point": middle}
    return pm.CustomDist(name, *map(pt.as_tensor, parameters), logp=logp, random=random, **options)


def normal_weights(name: str, sd: Any, gain: Any, variance: Any, *fixed: Any) -> Any:
    """Normal(0, sd) each. The rest is as in `linalg.conditional`."""

    def logp(value: Any, sd: Any, *_: Any) -> Any:
        return pm.logp(pm.Normal.dist(0, sd), value).sum()

    def random(sd: Any, *_: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.normal(0, sd, (*(size or ()), np.shape(sd)[-1]))

    parameters = sd, pt.as_tensor(gain, dtype="float64"), variance, *fixed
    return _variable(name, "weights", "(p),(),(n),(p,p),(p),(p,n),(n),(p),(b)->(p)", parameters, logp, random)


def markov_effects(
    name: str, sd: Any, slope: Any, variance: Any, residual: Any, lag: Any, first: Any, loadings: Any
) -> Any:
    """Each normal about `slope` times the effect that stands `lag` before it. The rest is as in `linalg.banded`."""

    def logp(value: Any, sd: Any, slope: Any, _: Any, __: Any, lag: Any, *___: Any) -> Any:
        return pm.logp(pm.Normal.dist(slope * value[pt.arange(value.shape[0]) - lag], sd), value).sum()

    def random(sd: Any, slope: Any, _: Any, __: Any, lag: Any, *___: Any, rng: Any, size: Any) -> np.ndarray:
        sd, slope, lag = (np.array(values).ravel() for values in (sd, slope, lag))
        no_rows = np.zeros(0, lag.dtype), np.zeros((0, lag.max() + 1))
        scores = rng.standard_normal((int(np.prod(size or ())), len(sd)))
        drawn = [banded.effects(sd, slope, sd[:0], sd[:0], each, lag, *no_rows)[0] for each in scores]
        return np.reshape(drawn, (*(size or ()), -1))

    parameters = sd, slope, variance, residual, lag, first, loadings
    return _variable(name, "effects", "(q),(q),(n),(n),(q),(n),(n,k)->(q)", parameters, logp, random)
