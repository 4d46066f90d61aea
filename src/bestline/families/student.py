"""A continuous response with wild rows. The further off a row is, the less it counts, and f is the noise's centre."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.families.gaussian import Gaussian


@dataclass(frozen=True)
class Student(Gaussian):
    # Lange, Little and Taylor's choice. It is fixed, since few rows say little of it.
    df: float = 4
    is_exponential = False
    is_robust = True

    def distribution(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.StudentT, {"nu": self.df, "mu": link, "sigma": pm.math.sqrt(scale**2 + size**2)}

    def in_scipy(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        from scipy import stats

        return stats.t, {"df": self.df, "loc": link, "scale": np.hypot(scale, size)}

    def variances(self, mean: np.ndarray, size: np.ndarray) -> tuple[Any, Any]:
        """The inverse of Fisher's information."""
        return tuple(each * (self.df + 3) / (self.df + 1) for each in super().variances(mean, size))

    def notes(self, response: str, size: str | float | None, success: str) -> list[str]:
        return [f"The noise is Student t, so wild rows count for little, and f is the centre of {response}."]

    def bulk(self, y: np.ndarray) -> np.ndarray:
        """Within Tukey's outer fences."""
        low, high = np.quantile(y, [0.25, 0.75])
        return y.clip(low - 3 * (high - low), high + 3 * (high - low)) if high > low else y
