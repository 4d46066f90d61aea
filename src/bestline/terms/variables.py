"""What the parts share in declaring their PyMC variables."""

from typing import Any

import numpy as np

# The arrays that a part's PyMC code takes, by name: from NumPy, or as `pm.Data` so that one compilation serves all.
type Arrays = dict[str, Any]
# For each variable, a label for each number in it.
type Labels = dict[str, list[str]]


def vector(distribution: Any, name: str, *parameters: Any, **named: Any) -> Any:
    """A vector of variables. One of a single number is a scalar in the trace, and an empty one is not there."""
    import pytensor.tensor as pt

    (length,) = distribution.dist(*parameters, **named).type.shape
    if length == 0:
        return pt.zeros(0)
    if length == 1:
        return distribution(name, *map(pt.squeeze, parameters), **{k: pt.squeeze(v) for k, v in named.items()})[None]
    return distribution(name, *parameters, **named)


class InModel:
    """PyMC as a term's prior calls it: a distribution takes a label for each of its numbers, and goes by `vector`."""

    def __init__(self) -> None:
        import pymc

        self._pymc = pymc
        self.math = pymc.math

    def Normal(self, name: str, mu: Any, sigma: Any, labels: list[str]) -> Any:
        return vector(self._pymc.Normal, name, mu + np.zeros(len(labels)), sigma)

    def LogNormal(self, name: str, mu: Any, sigma: Any, labels: list[str]) -> Any:
        return vector(self._pymc.LogNormal, name, mu + np.zeros(len(labels)), sigma)
