"""What repeats of the same inputs say of the noise: its size, and whether they share some of it (pseudo-replication).

A flexible f can pass through each setting's mean, so no residual shows a shared error. But those means zigzag, which no
smooth curve does.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bestline.data.observations import Observations

# A bend is clear if it exceeds the repeats' own scatter, and this many standard errors.
_CLEAR = 3.0
# Independent errors reverse the bend at 73% of steps, and a wave of five settings a cycle at 40%.
_FEWEST_REVERSALS, _LEAST_SHARE = 5, 0.45
# A bend of over this many times the median is a step or a wild sample, and is cut back. That is five sds.
_WILDEST = 7.5
_MOST_SETTINGS, _ROUNDING = 5000, 1e-9


class Zigzag(NamedTuple):
    """Along the input `label`, the bend reverses at some of the `steps`, as under a shared error of this `sd`."""

    label: str
    reversals: int
    steps: int
    sd: float


class Repeats(NamedTuple):
    """Each setting of the inputs that has several rows. Its variance is no less than that of their known errors."""

    labels: list[str]
    x: np.ndarray
    counts: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    # For every row, how many share its inputs.
    of_rows: np.ndarray
    # Whether the user has said so.
    are_independent: bool

    @classmethod
    def of(cls, data: Observations) -> Self | None:
        """Of sorted rows. None unless most settings are repeated, and with groups or time, which model the sharing."""
        kept = ~data.is_censored
        x, y = (data.x, data.y) if kept.all() else (data.x[kept], data.y[kept])
        starts = np.flatnonzero(np.r_[True, (x[1:] != x[:-1]).any(axis=1)])
        counts = np.diff(np.r_[starts, len(y)])
        if data.structure.groups or data.structure.time or np.mean(counts > 1) <= 0.5:
            return None
        # From each setting's first row, so that copies have a variance of exactly zero.
        rest = y - np.repeat(y[starts], counts)
        chosen = np.flatnonzero(counts > 1)[:_MOST_SETTINGS]
        shifts = np.add.reduceat(rest, starts) / counts
        means = y[starts] + shifts
        variances = np.add.reduceat((rest - np.repeat(shifts, counts)) ** 2, starts) / (counts - 1).clip(1)
        if data.errors is not None:
            variances = np.maximum(variances, np.add.reduceat(data.errors[kept] ** 2, starts) / counts)
        of_rows = np.ones(len(data))
        of_rows[kept] = np.repeat(counts, counts)
        return cls(
            data.labels,
            x[starts[chosen]],
            counts[chosen],
            means[chosen],
            variances[chosen],
            of_rows,
            data.structure.independent,
        )

    @property
    def pure_error(self) -> float:
        return float(np.sqrt(np.average(self.variances, weights=self.counts - 1)))

    def zigzag(self) -> Zigzag | None:
        for j, label in enumerate(self.labels):
            if self.are_independent or len(np.unique(self.x[:, j])) < 4:
                continue
            others = np.delete(self.x, j, axis=1)
            order = np.lexsort([self.x[:, j], *others.T])
            # Four neighbours along this input, with all others the same, have two bends.
            fours = sliding_window_view(order, 4)[(others[order[3:]] == others[order[:-3]]).all(axis=1)]
            bends, before = self._bends(j, fours[:, :3])
            _, after = self._bends(j, fours[:, 1:])
            if (reversals := int(np.sum(before * after < 0))) >= max(_FEWEST_REVERSALS, _LEAST_SHARE * len(fours)):
                sizes = np.abs(bends).clip(0, _WILDEST * np.median(np.abs(bends)))
                return Zigzag(label, reversals, len(fours), float(np.sqrt(np.mean(sizes**2))))
        return None

    def _bends(self, j: int, threes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Second divided differences, scaled to the sd of one mean; and their signs, or zero where that is unclear."""
        x = self.x[threes, j]
        counts = self.counts[threes]
        means = self.means[threes]
        weights = np.roll(x, 1, axis=1) - np.roll(x, -1, axis=1)
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        bends = np.sum(weights * means, axis=1)
        scatter = np.sqrt(np.sum((counts - 1) * self.variances[threes], axis=1) / np.sum(counts - 1, axis=1))
        limit = scatter * np.maximum(1, _CLEAR * np.sqrt(np.sum(weights**2 / counts, axis=1)))
        return bends, np.sign(bends) * (np.abs(bends) > limit + _ROUNDING * np.abs(means).max(axis=1))
