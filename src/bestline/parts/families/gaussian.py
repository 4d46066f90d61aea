"""A continuous response. No row is discounted for being far off, so f is the mean whatever the noise's real shape."""

from typing import Any

import numpy as np

from bestline.data.observations import Observations
from bestline.data.repeats import Repeats
from bestline.data.spread import is_common
from bestline.parts.families.base import Family, Scale

# In sds of the response. Less would leave too few digits.
LEAST_NOISE = 1e-6
# Rows that tie, as zeros and copies do, get this share of the scatter as an error. They would else seem free of noise.
_TIE_ERROR = 0.3


class Gaussian(Family):
    scale = Scale("noise_sd", -1.2, 1.9)
    has_units = True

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

    def sizes(self, seen: Observations, unit: float) -> np.ndarray:
        known, repeats = np.zeros(len(seen)) if seen.errors is None else seen.errors, Repeats.of(seen)
        if repeats and (shared := repeats.zigzag()):
            # So that all the repeats of a setting count as one measurement.
            known = np.hypot(known, shared.sd * np.sqrt(repeats.of_rows))
        elif repeats and repeats.may_hide_zigzag:
            known = np.hypot(known, _TIE_ERROR * self._scatter(seen) * np.sqrt(repeats.of_rows))
        elif (is_tied := is_common(seen.y) & (seen.sides == 0)).any():
            scatter = min(self._scatter(seen), repeats.pure_error if repeats else np.inf)
            known = np.hypot(known, _TIE_ERROR * scatter * is_tied)
        return np.hypot(known / unit, LEAST_NOISE)

    def new_size(self, seen: Observations, unit: float) -> tuple[float, float]:
        """The error that tied responses are given is no part of a new one, but an error that repeats share is."""
        known = 0.0 if seen.errors is None else np.quantile(seen.errors, 0.5, method="lower")
        shared = (repeats := Repeats.of(seen)) and repeats.zigzag()
        return float(np.hypot(known / unit, LEAST_NOISE)), float(shared.sd / unit) if shared else 0.0

    def _scatter(self, seen: Observations) -> float:
        """About a line, so of precise data it is their curvature and not their noise."""
        x, y = (seen.x - seen.x.mean(axis=0)) / seen.x.std(axis=0), self.bulk(seen.y) - self.bulk(seen.y).mean()
        return float(np.std(y - x @ np.linalg.lstsq(x, y)[0]))

    def count(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return y

    def share(self, count: np.ndarray, size: np.ndarray) -> np.ndarray:
        return count
