"""Counts per unit of exposure, on the log scale."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.parts.families.base import Family, Scale
from bestline.parts.families.binomial import LEAST_DISPERSION

# So that no rate overflows, far out in a target's tails.
_LARGEST_LOG = 200.0
# NumPy cannot draw larger counts.
_LARGEST_MEAN = 1e13


class Poisson(Family):
    def distribution(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.minimum(size * pm.math.exp(link), _LARGEST_MEAN)}

    def in_scipy(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        from scipy import stats

        return stats.poisson, {"mu": np.minimum(size * self.mean(link), _LARGEST_MEAN)}

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def mean(self, link: np.ndarray, variance: Any = None) -> np.ndarray:
        return np.exp(np.minimum(link, _LARGEST_LOG))

    def centring(self, variance: Any) -> Any:
        return -variance / 2

    def variances(self, mean: np.ndarray, size: np.ndarray) -> tuple[Any, Any]:
        return mean.clip(1e-9) / size, np.zeros_like(mean)


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    least_dispersion: float = LEAST_DISPERSION
    # The rate's coefficient of variation from row to row.
    scale = Scale("dispersion", -1.3, 1.2)

    def distribution(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        mean = super().distribution(link, scale, size)[1]
        return pm.NegativeBinomial, mean | {"alpha": 1 / (scale**2 + self.least_dispersion**2)}

    def in_scipy(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        from scipy import stats

        mean = super().in_scipy(link, scale, size)[1]["mu"]
        alpha = 1 / (scale**2 + self.least_dispersion**2)
        return stats.nbinom, {"n": alpha, "p": np.minimum(alpha / (alpha + mean), np.nextafter(1, 0))}

    def variances(self, mean: np.ndarray, size: np.ndarray) -> tuple[Any, Any]:
        return super().variances(mean, size)[0], mean**2
