"""A continuous response. No row is discounted for being far off, so f is the mean whatever the noise's real shape."""

from typing import Any

import numpy as np

from bestline.families.base import Family, Scale


class Gaussian(Family):
    scale = Scale("noise_sd", -1.2, 1.9)
    has_units = True
    may_be_censored = True

    def distribution(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Normal, {"mu": link, "sigma": pm.math.sqrt(scale**2 + size**2)}

    def in_scipy(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        from scipy import stats

        return stats.norm, {"loc": link, "scale": np.hypot(scale, size)}

    def link(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def mean(self, link: np.ndarray, variance: Any = None) -> np.ndarray:
        return link

    def derivative(self, link: np.ndarray, variance: Any = None) -> np.ndarray:
        return np.ones_like(link)

    def variances(self, mean: np.ndarray, size: np.ndarray) -> tuple[Any, Any]:
        return size**2, np.ones_like(size)
