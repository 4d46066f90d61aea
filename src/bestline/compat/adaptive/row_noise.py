"""How much each row of a compressed table counts, given how far it lies from what the other rows predict.

A row's noise variance is (sd × factor)² + error², where log sd = weights · terms and the factor is random.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from bestline.linalg.table import LEAST_NOISE

_STEPS = 8


class RowNoise(NamedTuple):
    """Each row's noise `sd`, and the `share` of its variance that is not known error, at one `noise_sd` and `shape`.

    `caution` is the factor by which fixed row weights overstate what the rows say of f.
    """

    sd: np.ndarray
    share: np.ndarray
    noise_sd: float
    shape: np.ndarray
    caution: float
    misses_a_feature: bool = False

    @classmethod
    def guess(cls, errors: np.ndarray, terms: int) -> "RowNoise":
        unknown = np.mean(errors**2) or 1.0
        variance = unknown + errors**2
        return cls(np.sqrt(variance), unknown / variance, np.sqrt(unknown), np.zeros(terms), 1.0)


@dataclass(frozen=True)
class Misses:
    """Each row's `residual` from a prediction without it, that prediction's `variance`, and the row's known error."""

    residuals: np.ndarray
    variances: np.ndarray
    errors: np.ndarray
    factors: np.ndarray
    chances: np.ndarray

    def _expected(self, sd: np.ndarray) -> np.ndarray:
        """Over a row's factor, with V its residual's variance and S the unknown noise's: 1/V, S/V, 1/V², S/V²."""
        squares, rest = self.residuals**2, self.variances + self.errors**2
        sums = np.zeros((5, len(sd)))
        for factor, chance in zip(self.factors, self.chances):
            precision = 1 / ((unknown := (factor * sd) ** 2) + rest)
            weight = chance * np.sqrt(precision) * np.exp(-np.minimum(0.5 * squares * precision, 500))
            once = weight * precision
            for total, term in zip(sums, (weight, once, once * unknown, once * precision, once * precision * unknown)):
                total += term
        return sums[1:] / sums[0]

    def fit_noise(self, terms: np.ndarray, noise_sd: float, shape: np.ndarray) -> tuple[float, np.ndarray]:
        """A better `noise_sd` and weights for its `shape`, by Fisher scoring under a weak prior."""
        terms, weights = np.vstack([np.ones(terms.shape[1]), terms]), np.r_[np.log(noise_sd), shape]
        prior = np.diag(np.r_[0.02, np.ones(len(terms) - 1)])
        for _ in range(_STEPS):
            _, share, _, second = self._expected(np.exp(weights @ terms))
            score = terms @ np.minimum(self.residuals**2 * second - share, 20) - prior @ weights
            step = np.linalg.solve(2 * (terms * share**2) @ terms.T + prior, score)
            change = np.sqrt(np.mean((step @ terms) ** 2))
            weights = weights + step / max(change, 1)
            if change < 0.005:
                break
        return np.exp(weights[0]), weights[1:]

    def weigh(
        self, terms: np.ndarray, noise_sd: float, shape: np.ndarray, neighbours: Callable[[np.ndarray], np.ndarray]
    ) -> RowNoise:
        """`neighbours` gives the nearest other row to each of some rows."""
        noise_sd = max(noise_sd, LEAST_NOISE)
        sd = noise_sd * np.exp(shape @ terms)
        precision, share, squared, _ = self._expected(sd)
        unknown, ordinary = share / precision, sd**2 + self.errors**2
        variance = unknown + self.errors**2
        doubt = self.residuals**2 * (squared - precision**2)
        caution = np.sum(precision * variance) / np.sum((precision - doubt) * variance)
        # Outliers side by side are no accident. If they err alike, they are a feature that the basis cannot follow.
        alike = self._side_by_side(variance > 9 * ordinary, neighbours)
        is_feature = alike.sum() > 0.75 * len(alike)
        if len(alike) or self._is_lopsided(sd, precision):
            spread = max(np.mean(self.residuals**2 / (ordinary + self.variances)), 0.01)
            unknown, variance, caution = sd**2 * spread, ordinary * spread, 1.0
        return RowNoise(np.sqrt(variance), unknown / variance, noise_sd, shape, np.clip(caution, 1, 2), is_feature)

    def _side_by_side(self, is_outlier: np.ndarray, neighbours: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """If outliers keep more company than chance allows: whether each errs the way its neighbour does."""
        rows = np.flatnonzero(is_outlier)
        beside = neighbours(rows) if len(rows) else rows
        alike = (self.residuals[rows] * self.residuals[beside] > 0)[is_outlier[beside]]
        # Most such neighbours are mutual, so it is pairs that are set against a Poisson count.
        is_unlikely = special.gammainc(np.ceil(len(alike) / 2), len(rows) ** 2 / len(is_outlier) / 1.5) < 0.05
        return alike if is_unlikely else alike[:0]

    def _is_lopsided(self, sd: np.ndarray, precision: np.ndarray) -> bool:
        """Discounting large residuals finds the mean only if they fall on both sides alike."""
        ordinary = sd**2 + self.errors**2 + self.variances
        ignored = self.residuals / np.sqrt(ordinary) * (1 - ordinary * precision)
        return len(self.factors) > 1 and abs(ignored.mean()) > 3 * ignored.std() / np.sqrt(len(ignored))
