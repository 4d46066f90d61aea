"""A measured share between 0 and 1, on the log odds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bestline.families.base import LEAST_DISPERSION, LogitLink, Refusal, Scale


@dataclass(frozen=True)
class Beta(LogitLink):
    least_dispersion: float = LEAST_DISPERSION
    # One over the root of the precision.
    scale = Scale("dispersion", -1.5, 1.3)

    def distribution(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        precision = 1 / (scale**2 + self.least_dispersion**2)
        return pm.Beta, {"alpha": precision * pm.math.sigmoid(link), "beta": precision * pm.math.sigmoid(-link)}

    def in_scipy(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        from scipy import stats

        precision = 1 / (scale**2 + self.least_dispersion**2)
        link = np.clip(link, -200, 200)
        return stats.beta, {"a": precision * special.expit(link), "b": precision * special.expit(-link)}

    def variances(self, mean: np.ndarray, size: np.ndarray) -> tuple[Any, Any]:
        """Right for a high precision, and too large for a low one."""
        most = (mean * (1 - mean)).clip(1e-9)
        return self.least_dispersion**2 * most, most

    def refusals(self, y: np.ndarray, size: np.ndarray | None) -> Iterator[Refusal]:
        remedy = "Divide a percentage by 100. Give trials for a share of a count, or use the gaussian family"
        yield Refusal((y <= 0) | (y >= 1), f"but the beta family needs it strictly between 0 and 1. {remedy}")

    def notes(self, response: str, size: str | float | None, success: str) -> list[str]:
        return [f"The noise is beta, and f is the mean of {response}."]
