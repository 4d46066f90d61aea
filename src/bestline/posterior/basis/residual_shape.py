"""The shape of a continuous response's noise, for the band of a new measurement. f stays the mean whatever it is."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from bestline.basics.batches import some_rows
from bestline.posterior.basis.frame import ModelFrame, Point

_MOST_ROWS = 5000
# The normal shape counts as much as this many rows.
NORMAL_ROWS = 25
# With fewer rows, that none is negative says little.
_FEWEST_BOUNDED = 10


@dataclass(frozen=True)
class ResidualShape:
    """The sorted leave-one-out residuals, each in its own sds; their `share` against a normal; and natural `bounds`."""

    scores: np.ndarray
    share: float
    bounds: tuple[float, float]

    @classmethod
    def of(cls, rows: ModelFrame, point: Point) -> Self:
        """`point` has some draws."""
        some = rows if rows.effects or rows.input_errors else rows.take(np.sort(some_rows(len(rows), _MOST_ROWS)))
        y = rows.data.y
        link = point["weights"] @ some.features.T
        growth = some.growth(point)
        variance = (some.level(point) * growth) ** 2 + some.size**2
        variance = np.mean(variance + (some.effects_variance(point, growth) if rows.effects else 0), axis=0)
        free = (1 - link.var(axis=0) / variance).clip(0.05)
        scores = (some.y - link.mean(axis=0)) / np.sqrt(variance * free)
        # A response that is never negative, or a share or percentage that is never more than the whole.
        low = 0.0 if y.min() >= 0 and len(y) >= _FEWEST_BOUNDED else -np.inf
        high = y.max() if low == 0 and y.max() in {1, 100} else np.inf
        count = free.sum() if not rows.effects else len(np.unique(rows.effects[0].clusters))
        count *= not rows.input_errors  # Their residuals are mostly the inputs' errors.
        return cls(np.sort(scores), count / (count + NORMAL_ROWS), (low, high))

    def measurements(self, f: np.ndarray, sd: np.ndarray, replicates: int) -> np.ndarray:
        """One for each draw of f and of the noise's sd: (draws, points)."""
        shares = (np.arange(len(f)) + 0.5) / len(f)
        normal = special.ndtri(shares)
        count = len(self.scores)
        # As a departure from the normal's quantiles, which goes on past the most extreme rows.
        expected = special.ndtri((np.arange(count) + 0.625) / (count + 0.25))
        departure = np.interp(normal, expected, self.scores / np.sqrt(np.mean(self.scores**2)) - expected)
        scores = normal + self.share * departure / np.sqrt(replicates)
        y = f + sd * np.random.default_rng(0).permutation(scores)[:, None]
        low, high = self.bounds
        # Where f itself leaves the range, the range was not natural.
        middle = f.mean(axis=0) + np.outer([0.5, -0.5], sd.mean(axis=0))
        return y.clip(np.where(middle[0] >= low, low, -np.inf), np.where(middle[1] <= high, high, np.inf))
