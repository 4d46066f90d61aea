"""What a family states: how a row scatters about f."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

# So that no mean overflows, far out in a target's tails.
_LARGEST_LOG = 200.0
# It leaves the gamma functions their digits, and is far less than any table could show.
LEAST_DISPERSION = 1e-4
NO_DISPERSION = (
    "With one row to a cell, the rows cannot show overdispersion, so the answer is the {} one. If the counts come from "
    "clusters, give a row for each."
)


class Scale(NamedTuple):
    """The family's parameter of scatter: its name, and the centre and spread of its logarithm's prior."""

    name: str
    centre: float
    spread: float


class Refusal(NamedTuple):
    """The rows in which `subject`, or else the response, has a `problem`."""

    is_bad: np.ndarray
    problem: str
    subject: str = ""


@dataclass(frozen=True)
class Family(ABC):
    """Its fields are saved with a fit. `size` is a number that each row brings: its trials, exposure or known error."""

    scale: ClassVar[Scale | None] = None
    # The size of a large change on the link's scale.
    unit = 1.0
    # Whether the link is the identity, so that the response is standardised, and may have known errors.
    has_units = False
    may_be_censored = False
    # The names of any further parameters, which `declared` adds to the model and `at` takes from its draws.
    shapes: ClassVar[tuple[str, ...]] = ()
    # If the response is a count, the argument that gives each row's size.
    size_argument: ClassVar[str | None] = None
    # Whether a row's score is in proportion to its residual, as in a GLM. Otherwise it is found from the density.
    is_exponential = True
    # Whether a far-off row counts for little. Huber's regression is then its classical baseline.
    is_robust = False
    # Whether f keeps the link's direction when it is averaged over random effects.
    keeps_direction = True
    # The responses that only an infinite link makes certain, and what a model that reaches them sets apart.
    extremes: ClassVar[tuple[float, float]] = (np.nan, np.nan)
    separated = ""
    # The name of a ratio of means; and by link, the family in statsmodels of any GLM that suits it best.
    ratio = "ratio of means"
    # What a reader must be told if bestline chose this form of the family by itself.
    decisions: ClassVar[tuple[str, ...]] = ()
    glms: ClassVar[dict[str, str]] = {}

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

    def declared(self) -> "Family":
        """With its `shapes` as variables of the current PyMC model."""
        return self

    def at(self, point: Mapping[str, np.ndarray]) -> "Family":
        """With its `shapes` as some draws have them."""
        return self

    def centring(self, variance: Any) -> Any:
        """What is added to the link beside random effects of this variance."""
        return 0 * variance

    def for_rows(self, sizes: np.ndarray, *, has_dispersion: bool) -> "Family":
        """This family, or a simpler form of it where the rows cannot show its scale."""
        return self

    def refusals(self, y: np.ndarray, size: np.ndarray | None) -> Iterator[Refusal]:
        """`size` is None unless the user gave it."""
        yield from ()

    def notes(self, response: str, size: str | float | None, success: str) -> list[str]:
        """What f means. `size` is as the user gave it, and `success` is the label that counts as 1, if any."""
        return []

    def bulk(self, y: np.ndarray) -> np.ndarray:
        """The responses by which the priors are scaled."""
        return y

    def start(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Each row's own guess at f, which has a finite link."""
        if not self.size_argument:
            return self.bulk(y)
        pooled = np.average(y, weights=size)
        if pooled in self.extremes:  # As a table that was simulated from the prior may be.
            pooled = abs(pooled - 0.5 / size.sum())
        return (y * size + pooled / 2) / (size + 0.5)

    def count(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        """What the distribution describes, from a response on the scale of f."""
        return np.round(y * size) if self.size_argument else y

    def derivative(self, link: np.ndarray, variance: Any = None) -> np.ndarray:
        """Of `mean`, kept above zero."""
        return ((self.mean(link + 1e-3, variance) - self.mean(link - 1e-3, variance)) / 2e-3).clip(1e-9)

    def log_density(self, count: Any, link: Any, scale: Any, size: Any) -> np.ndarray:
        distribution, parameters = self.in_scipy(link, scale, size)
        log_density = distribution.logpdf if hasattr(distribution, "logpdf") else distribution.logpmf
        return log_density(count, **parameters)

    def log_tail(self, y: Any, link: Any, scale: Any, size: Any, *, is_upper: bool) -> np.ndarray:
        distribution, parameters = self.in_scipy(link, scale, size)
        return (distribution.logsf if is_upper else distribution.logcdf)(y, **parameters)

    def draw(self, link: Any, scale: Any, size: Any, rng: np.random.Generator) -> np.ndarray:
        """New responses, on the scale of f."""
        shape = np.broadcast(link, scale, size).shape
        distribution, parameters = self.in_scipy(link, scale, size)
        own = np.random.default_rng(rng.integers(2**63))
        drawn = distribution.rvs(**parameters, size=shape, random_state=own)
        return drawn / size if self.size_argument else drawn


class LogLink(Family):
    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def mean(self, link: np.ndarray, variance: Any = None) -> np.ndarray:
        return np.exp(np.clip(link, -_LARGEST_LOG, _LARGEST_LOG))

    def derivative(self, link: np.ndarray, variance: Any = None) -> np.ndarray:
        return self.mean(link)

    def centring(self, variance: Any) -> Any:
        return -variance / 2


class LogitLink(Family):
    unit = 2.0
    keeps_direction = False

    def link(self, mean: np.ndarray) -> np.ndarray:
        return special.logit(mean)

    def mean(self, link: np.ndarray, variance: Any = None) -> np.ndarray:
        if variance is None:
            return special.expit(link)
        # The trapezoid rule's error is below exp(−2π² / (spacing × sd)).
        sd = np.sqrt(variance)
        spacing = np.clip(1.8 / np.quantile(sd, 0.99), 0.1, 1)
        scores = spacing * np.arange(-(4.5 // spacing), 4.5 // spacing + 1)
        weights = special.softmax(-(scores**2) / 2)
        return np.minimum(sum(weight * special.expit(link + z * sd) for z, weight in zip(scores, weights)), 1)
