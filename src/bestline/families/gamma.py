"""A positive response whose scatter grows in proportion to its mean, on the log scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bestline.families.base import LEAST_DISPERSION, LogLink, Refusal, Scale


@dataclass(frozen=True)
class Gamma(LogLink):
    least_dispersion: float = LEAST_DISPERSION
    # The coefficient of variation.
    scale = Scale("dispersion", -1.0, 1.5)
    glms: ClassVar = {"log": "Gamma"}

    def distribution(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        shape = 1 / (scale**2 + self.least_dispersion**2)
        return pm.Gamma, {"alpha": shape, "beta": shape * pm.math.exp(-link)}

    def in_scipy(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        from scipy import stats

        shape = 1 / (scale**2 + self.least_dispersion**2)
        return stats.gamma, {"a": shape, "scale": self.mean(link) / shape}

    def variances(self, mean: np.ndarray, size: np.ndarray) -> tuple[Any, Any]:
        return (self.least_dispersion * mean) ** 2, mean**2

    def start(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        """From above, since the likelihood falls off a cliff where f is far below a row."""
        return (y + y.mean()) / 2

    def refusals(self, y: np.ndarray, size: np.ndarray | None) -> Iterator[Refusal]:
        yield Refusal(y <= 0, "but the gamma family needs it above 0. The gaussian family takes any value")

    def notes(self, response: str, size: str | float | None, success: str) -> list[str]:
        return [f"The noise is gamma, and f is the mean of {response}."]
