"""Counts per unit of exposure, on the log scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bestline.families.base import LEAST_DISPERSION, NO_DISPERSION, Family, LogLink, Refusal, Scale

# NumPy cannot draw larger counts.
_LARGEST_MEAN = 1e13


class Poisson(LogLink):
    size_argument = "exposure"
    decisions: ClassVar[tuple[str, ...]] = (NO_DISPERSION.format("Poisson"),)
    extremes = (0, np.nan)
    separated = "some rows whose counts are all zero"
    ratio = "rate ratio"

    def distribution(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.minimum(size * pm.math.exp(link), _LARGEST_MEAN)}

    def in_scipy(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        from scipy import stats

        return stats.poisson, {"mu": np.minimum(size * self.mean(link), _LARGEST_MEAN)}

    def refusals(self, y: np.ndarray, size: np.ndarray | None) -> Iterator[Refusal]:
        if size is not None:
            yield Refusal(~(size > 0) | np.isinf(size), "but must be positive. Remove that row", "The exposure")

    def notes(self, response: str, size: str | float | None, success: str) -> list[str]:
        per = f" per unit of {size if isinstance(size, str) else 'exposure'}" if size else ""
        return [f"f is the mean count{per}."]

    def derivative(self, link: np.ndarray, variance: Any = None) -> np.ndarray:
        return self.mean(link).clip(1e-9)

    def variances(self, mean: np.ndarray, size: np.ndarray) -> tuple[Any, Any]:
        return mean.clip(1e-9) / size, np.zeros_like(mean)


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    least_dispersion: float = LEAST_DISPERSION
    # The rate's coefficient of variation from row to row.
    decisions = ()
    scale = Scale("dispersion", -1.3, 1.2)

    def for_rows(self, sizes: np.ndarray, *, has_dispersion: bool) -> Family:
        return self if has_dispersion else Poisson()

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
