"""Input warping: a monotone map, chosen from an input's values alone, under which they lie about evenly.

It takes out their skew with a shifted logarithm, and then any heavy tails with an inverse hyperbolic sine. Both change
continuously with the values, from no warping at all to the plain logarithm of doses that double.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bestline.linalg.table import steady

_MOST_VALUES = 200
# A normal sample's L-skewness has this sd, times the root of its size. Less than that is left as it is.
_CHANCE_SKEW = 0.6
# The L-kurtosis that is left. A normal's is 0.12, and a small sample's may be this by chance.
_MOST_KURTOSIS = 0.2
# In logs: twelve decades.
_STRONGEST = 28.0


def _l_moments(ordered: np.ndarray) -> np.ndarray:
    """L-skewness and L-kurtosis, from the gaps between sorted values."""
    share = np.arange(1, len(ordered)) / len(ordered)
    gaps = np.diff(ordered)
    spread = share * (1 - share) * gaps
    return np.array([spread @ (2 * share - 1), spread @ (5 * share * (share - 1) + 1)]) / spread.sum()


def _root(excess: Any, low: float, high: float) -> float:
    """Of a falling function, or the nearer end. It is rounded, so that a change of units cannot move it."""
    from scipy.optimize import brentq

    root = low if excess(low) <= 0 else high if excess(high) >= 0 else brentq(excess, low, high, xtol=1e-6)
    return round(root, 4)


def _unskewed(share: np.ndarray, skew: Any) -> np.ndarray:
    """Of the position within the range, from 0 to 1."""
    strength = np.maximum(np.abs(skew), 1e-6)
    side = np.where(skew < 0, -1, 1)
    along = np.where(skew < 0, 1 - share, share)
    return (skew < 0) + side * np.sign(along) * np.log1p(np.abs(along) * np.expm1(strength)) / strength


def _drawn_in(share: np.ndarray, middle: Any, tails: Any) -> np.ndarray:
    rate = np.expm1(np.maximum(tails, 1e-6))
    low = np.arcsinh(-middle * rate)
    high = np.arcsinh((1 - middle) * rate)
    return (np.arcsinh((share - middle) * rate) - low) / (high - low)


@dataclass(frozen=True)
class Warping:
    """Each field has a number for each column. `mean` and `sd` are of the rows' positions."""

    low: np.ndarray
    high: np.ndarray
    skew: np.ndarray
    middle: np.ndarray
    tails: np.ndarray
    mean: np.ndarray
    sd: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Self:
        return cls(*np.transpose([cls._chosen(values) for values in x.T]))

    @staticmethod
    def _chosen(values: np.ndarray) -> tuple:
        low = values.min()
        high = values.max()
        skew = 0.0
        middle = 0.5
        tails = 0.0
        # Distinct values, since a heap on one of them needs no room.
        shares = (values - low) / (high - low)
        distinct = np.unique(shares)
        if len(distinct) > 2:
            distinct = np.quantile(distinct, np.linspace(0, 1, min(len(distinct), _MOST_VALUES)))
            skewness = _l_moments(distinct)[0]
            count = min(len(values), _MOST_VALUES)
            left = skewness * np.exp(-(count) * (skewness / _CHANCE_SKEW) ** 2 / 2)
            skew = _root(lambda s: _l_moments(_unskewed(distinct, s))[0] - left, -_STRONGEST, _STRONGEST)
            if low > 0 and skewness > 0:  # The plain logarithm is preferred, as far as it is skewed only by chance.
                plain = min(np.log(high / low), _STRONGEST)
                chance = np.exp(-count * (_l_moments(_unskewed(distinct, plain))[0] / _CHANCE_SKEW) ** 2 / 8)
                skew = round(skew + (plain - skew) * chance * (1 - left / skewness) ** 2, 4)
            even = _unskewed(distinct, skew)
            middle = round(np.median(even), 6)
            tails = _root(lambda t: _l_moments(_drawn_in(even, middle, t))[1] - _MOST_KURTOSIS, 0, _STRONGEST)
        positions = steady(_drawn_in(_unskewed(shares, skew), middle, tails))
        return low, high, skew, middle, tails, positions.mean(), positions.std()

    def share(self, x: np.ndarray) -> np.ndarray:
        """Unwarped: from 0 at the lowest row to 1 at the highest."""
        return steady((x - self.low) / (self.high - self.low))

    def position(self, x: np.ndarray) -> np.ndarray:
        """Warped, and likewise from 0 to 1."""
        return steady(_drawn_in(_unskewed((x - self.low) / (self.high - self.low), self.skew), self.middle, self.tails))

    def forgone(self, x: np.ndarray) -> np.ndarray:
        """How much further the logarithm would go towards its pole, where `position` levels off beyond the data."""
        strength = np.maximum(np.abs(self.skew), 1e-6)
        share = (x - self.low) / (self.high - self.low)
        towards = np.maximum(-np.where(self.skew < 0, 1 - share, share), 0) * np.expm1(strength)
        return (-np.log(np.maximum(1 - towards, 0.01)) - np.log1p(np.minimum(towards, 1))) / strength
