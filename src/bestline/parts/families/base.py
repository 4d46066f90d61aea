"""What a family states: how a row scatters about f."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bestline.data.observations import Observations


class Scale(NamedTuple):
    """The family's parameter of scatter: its name, and the centre and spread of its logarithm's prior."""

    name: str
    centre: float
    spread: float


@dataclass(frozen=True)
class Family(ABC):
    """Its fields are saved with a fit. `size` is a number that each row brings: its trials, exposure or known error."""

    scale: ClassVar[Scale | None] = None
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
    def in_scipy(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        """The same distribution from SciPy, so that a saved fit is used without PyMC."""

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

    def log_density(self, count: Any, link: Any, scale: Any, size: Any) -> np.ndarray:
        distribution, parameters = self.in_scipy(link, scale, size)
        log_density = distribution.logpdf if hasattr(distribution, "logpdf") else distribution.logpmf
        return log_density(count, **parameters)

    def log_cdf(self, count: Any, link: Any, scale: Any, size: Any) -> np.ndarray:
        distribution, parameters = self.in_scipy(link, scale, size)
        return distribution.logcdf(count, **parameters)

    def draw(self, link: Any, scale: Any, size: Any, rng: np.random.Generator) -> np.ndarray:
        """New responses, on the scale of f."""
        shape = np.broadcast(link, scale, size).shape
        distribution, parameters = self.in_scipy(link, scale, size)
        own = np.random.default_rng(rng.integers(2**63))
        return self.share(distribution.rvs(**parameters, size=shape, random_state=own), size)
