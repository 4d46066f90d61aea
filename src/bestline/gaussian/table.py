"""What a kernel model conditions on: the scaled rows themselves, or a few pseudo-observations that stand for them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np


def steady(values: np.ndarray) -> np.ndarray:
    """Scaled data without their last bits, which a change of units stirs and NUTS would amplify."""
    return np.round(values * 2.0**40) / 2.0**40


@dataclass(frozen=True)
class Scaling:
    """From the user's units to the model's."""

    x_centre: np.ndarray
    x_scale: np.ndarray
    y_centre: Any
    y_scale: Any

    def inputs(self, x: np.ndarray) -> np.ndarray:
        """Encoded inputs (points, inputs) as the model takes them: (inputs, points)."""
        return np.ascontiguousarray(((x - self.x_centre) / self.x_scale).T)


@dataclass(frozen=True)
class Leftover:
    """What a compressed table's residuals say of the noise. Fields are arrays or PyTensor variables.

    They count as `rows` typical rows with a known `error` and a sum of `squares`, whose noise terms are the `centre`.
    For the weights w of those terms, the log density is taken to second order: `pull` · w − w `curvature` w / 2.
    """

    rows: Any
    squares: Any
    error: Any
    centre: Any
    pull: Any
    curvature: Any

    @classmethod
    def none(cls, terms: int) -> Self:
        return cls(0.0, 0.0, 0.0, np.zeros(terms), np.zeros(terms), np.zeros((terms, terms)))

    def log_density(self, xp: Any, noise_sd: Any, weights: Any = None) -> Any:
        if weights is not None:
            pull = self.pull - (self.curvature * weights[..., None, :]).sum(axis=-1) / 2
            typical = noise_sd * xp.exp((weights * self.centre).sum(axis=-1))
            return self.log_density(xp, typical) + (pull * weights).sum(axis=-1)
        variance = noise_sd**2 + self.error**2
        return -(self.rows * xp.log(variance) + self.squares / variance) / 2


@dataclass(frozen=True)
class Compression:
    """How pseudo-observations relate to each other and to the rows."""

    # Their noise covariance is noiseᵢ noiseⱼ couplingᵢⱼ.
    coupling: np.ndarray
    # The noise sd that each row was weighed by, over its ordinary one.
    row_factor: np.ndarray
    # The rows that leave-one-out uses, and the weights that interpolate to them.
    checked_rows: np.ndarray
    checked_basis: np.ndarray
    # Two signs that the landmarks are too few.
    missed_share: Any
    misses_a_feature: Any


@dataclass(frozen=True)
class Table:
    """`x` is (inputs, points), and `errors` are the known standard errors."""

    x: np.ndarray
    y: np.ndarray
    errors: np.ndarray
    leftover: Leftover
    compression: Compression | None = None

    @property
    def coupling(self) -> np.ndarray:
        """As the compiled functions take it, with an empty matrix for independent noise."""
        return self.compression.coupling if self.compression else np.zeros((0, 0))
