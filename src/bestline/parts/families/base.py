"""What a family states: how a row scatters about f. Densities, simulation and gradients all come from its PyMC."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bestline.compiling.interpreter import Function, interpreted
from bestline.data.observations import Observations


class Scale(NamedTuple):
    """The family's parameter of scatter: its name, and the centre and spread of its logarithm's prior."""

    name: str
    centre: float
    spread: float


class Family(ABC):
    """`size` is a number that each row brings: its trials, its exposure or its known error."""

    scale: Scale | None = None
    # The size of a large change on the link's scale.
    unit = 1.0
    # Whether the response is continuous, and so standardised.
    has_units = False
    # Whether a row's score is in proportion to its residual, as in a GLM. Otherwise it is found from the density.
    is_exponential = True

    @abstractmethod
    def distribution(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        """A PyMC distribution, and its parameters."""

    @abstractmethod
    def link(self, mean: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def mean(self, link: np.ndarray, variance: Any = None) -> np.ndarray:
        """f: the inverse link, averaged over any random effects of this `variance`."""

    @abstractmethod
    def variances(self, mean: np.ndarray, size: np.ndarray) -> tuple[Any, Any]:
        """A response's variance is about the first, plus the second times the square of the scale."""

    def centring(self, variance: Any) -> Any:
        """What is added to the link beside random effects of this variance."""
        return 0 * variance

    def bulk(self, y: np.ndarray) -> np.ndarray:
        """The responses by which the priors are scaled and the first fit is started."""
        return y

    def sizes(self, seen: Observations, unit: float) -> np.ndarray:
        return seen.by_row["size"]

    def new_size(self, seen: Observations, unit: float) -> tuple[float, float]:
        """That of a new measurement, and the sd of any error that its replicates would share."""
        return float(np.quantile(self.sizes(seen, unit), 0.5, method="lower")), 0.0

    def count(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        """What the distribution describes, from a response on the scale of f."""
        return np.round(y * size)

    def share(self, count: np.ndarray, size: np.ndarray) -> np.ndarray:
        return count / size

    def derivative(self, link: np.ndarray, variance: Any = None) -> np.ndarray:
        """Of `mean`, kept above zero."""
        return ((self.mean(link + 1e-3, variance) - self.mean(link - 1e-3, variance)) / 2e-3).clip(1e-9)

    def _function(self, output: Any) -> Function:
        import pytensor.tensor as pt

        inputs = pt.dvectors("value", "link", "scale", "size")
        kind, parameters = self.distribution(*inputs[1:])
        return interpreted(*output(kind.dist(**parameters), inputs))

    @cached_property
    def _log_density(self) -> Function:
        import pymc as pm

        return self._function(lambda rv, inputs: (inputs, [pm.logp(rv, inputs[0], warn_rvs=False)]))

    @cached_property
    def _log_cdf(self) -> Function:
        import pymc as pm

        return self._function(lambda rv, inputs: (inputs, [pm.logcdf(rv, inputs[0], warn_rvs=False)]))

    @cached_property
    def _draw(self) -> Function:
        from pymc.pytensorf import find_rng_nodes
        from pytensor.graph import graph_replace

        def with_generator(rv: Any, inputs: list) -> tuple[list, list]:
            (shared,) = find_rng_nodes([rv])
            return [generator := shared.type(), *inputs[1:]], graph_replace([rv], {shared: generator})

        return self._function(with_generator)

    def log_density(self, count: Any, link: Any, scale: Any, size: Any) -> np.ndarray:
        return _elementwise(self._log_density, count, link, scale, size)

    def log_cdf(self, count: Any, link: Any, scale: Any, size: Any) -> np.ndarray:
        return _elementwise(self._log_cdf, count, link, scale, size)

    def draw(self, link: Any, scale: Any, size: Any, rng: np.random.Generator) -> np.ndarray:
        """New responses, on the scale of f."""
        arrays, own = np.broadcast_arrays(link, scale, size), np.random.default_rng(rng.integers(2**63))
        return self.share(self._draw(own, *(array.ravel() for array in arrays))[0].reshape(arrays[0].shape), size)


def _elementwise(function: Function, *arguments: Any) -> np.ndarray:
    arrays = np.broadcast_arrays(*arguments)
    with np.errstate(all="ignore"):
        return function(*(array.ravel() for array in arrays))[0].reshape(arrays[0].shape)
