"""Mixtures of normal distributions: a component per draw, which has no width if only the draw is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics.errors import require_between
from bestline.question.summary import summary_table


@dataclass(frozen=True)
class Mixture:
    """`means` and `variances` are (components, quantities); components weigh the same unless `weights` say."""

    means: np.ndarray
    variances: np.ndarray
    weights: np.ndarray | None = None

    def _average(self, values: np.ndarray) -> np.ndarray:
        return values.mean(axis=0) if self.weights is None else self.weights @ values

    @property
    def scales(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.variances, 1e-300))

    @property
    def mean(self) -> np.ndarray:
        return self._average(self.means)

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(self._average(np.maximum(self.variances, 0) + (self.means - self.mean) ** 2))

    def cdf(self, at: np.ndarray | float) -> np.ndarray:
        return self._average(special.ndtr((at - self.means) / self.scales))

    def pdf(self, at: np.ndarray | float) -> np.ndarray:
        scales = self.scales
        with np.errstate(over="ignore"):
            return self._average(np.exp(-0.5 * ((at - self.means) / scales) ** 2) / scales) / np.sqrt(2 * np.pi)

    def ppf(self, probability: float) -> np.ndarray:
        """Newton's method, kept inside the bracket that the components' own quantiles give."""
        own = self.means + special.ndtri(probability) * self.scales
        low = own.min(axis=0)
        high = own.max(axis=0)
        at = np.median(own, axis=0)
        for _ in range(100):
            excess = self.cdf(at) - probability
            done = (np.abs(excess) < 1e-12) | (high - low <= 4 * np.spacing(np.abs(at)))
            if done.all():
                break
            low = np.where(excess < 0, at, low)
            high = np.where(excess > 0, at, high)
            with np.errstate(all="ignore"):
                step = at - excess / self.pdf(at)
            at = np.where(done, at, np.where((low < step) & (step < high), step, (low + high) / 2))
        return at

    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        tail = (1 - require_between("level", level, 0, 1)) / 2
        return self.ppf(tail), self.ppf(1 - tail)

    def summary(self, terms: Sequence[str], level: float) -> pd.DataFrame:
        return summary_table(terms, self.mean, self.sd, *self.interval(level))


@dataclass(frozen=True)
class Empirical(Mixture):
    """Quantities known only through their draws, which are the `means`."""

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        return cls(values, np.zeros_like(values))

    @property
    def sd(self) -> np.ndarray:
        with np.errstate(over="ignore"):  # Runaway draws have an infinite sd.
            return self.means.std(axis=0, ddof=1)

    def cdf(self, at: np.ndarray | float) -> np.ndarray:
        return np.mean(self.means <= at, axis=0)

    def ppf(self, probability: float) -> np.ndarray:
        return np.quantile(self.means, probability, axis=0)


@dataclass(frozen=True, kw_only=True)
class Censored(Empirical):
    """Of each quantity's draws, the shares `below` and `above` may lie any way further out than they do.

    If all may, in both directions, nothing is known of it: its estimates are NaN, and its interval is infinite.
    """

    below: np.ndarray
    above: np.ndarray

    @property
    def is_unknown(self) -> np.ndarray:
        return np.minimum(self.below, self.above) >= 1

    @property
    def mean(self) -> np.ndarray:
        return np.where(self.is_unknown, np.nan, super().mean)

    @property
    def sd(self) -> np.ndarray:
        return np.where(np.isfinite(self.interval(0.95)).all(axis=0), super().sd, np.inf)

    def cdf(self, at: np.ndarray | float) -> np.ndarray:
        return np.where(self.is_unknown, np.nan, super().cdf(at))

    def ppf(self, probability: float) -> np.ndarray:
        is_low = probability < self.below
        is_high = 1 - probability < self.above
        return np.select([is_low & is_high, is_low, is_high], [np.nan, -np.inf, np.inf], super().ppf(probability))

    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = super().interval(level)
        return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)
