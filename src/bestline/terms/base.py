"""What a term states: one block of f on the link's scale, which is its basis times normal weights."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bestline.terms.axes import Axes, Places


class Spectrum(NamedTuple):
    """Each weight's prior sd, in three parts. Each part must be a product of powers of the hyperparameters."""

    size: Any
    decay: Any = 0.0
    rough: Any = 0.0

    @property
    def sd(self) -> Any:
        return (self.size**2 * np.e ** (-2 * self.decay) + self.rough**2) ** 0.5


@dataclass(frozen=True)
class Term(ABC):
    """Its fields are what a saved fit keeps of it. Hyperparameters are in the user's units."""

    axes: Axes

    @property
    @abstractmethod
    def labels(self) -> list[str]:
        """One for each feature."""

    @abstractmethod
    def basis(self, places: Places) -> np.ndarray:
        """(points, features)"""

    @abstractmethod
    def prior(self, pm: Any, unit: float, nonlinearity: Any) -> Spectrum:
        """Declare its hyperparameters. `unit` is the size of a large change in f, and `pm` is an `InModel`."""

    def weight_sd(self, **hyperparameters: Any) -> Any:
        """The prior sd of each of its weights, from numbers or PyMC variables."""
        return self.spectrum(**hyperparameters).sd  # type: ignore[attr-defined]

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def blocks(self) -> list[Any]:
        """For each feature, the input or inputs that it is about. The sampler's coordinates mix those that agree."""
        return [None] * self.size


class Additive(Term):
    """A term whose features each have one column."""

    @property
    @abstractmethod
    def columns(self) -> np.ndarray:
        """That of each feature."""

    @property
    def size(self) -> int:
        return len(self.columns)

    @property
    def blocks(self) -> list[Any]:
        return self.axes.owner[self.columns].tolist()


def each(values: Any, index: np.ndarray) -> Any:
    """A hyperparameter's value for each feature. One number serves for all."""
    return values[..., index] if getattr(values, "ndim", 0) else values * np.ones(len(index))
