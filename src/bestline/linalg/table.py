"""What a kernel model conditions on: the scaled rows themselves, or a few pseudo-observations that stand for them."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

# In units of the response's sd. Exact data would otherwise weigh infinitely.
LEAST_NOISE = 1e-9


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

    They count as `rows` typical rows with a known `error` and a sum of `squares`.
    """

    rows: Any = 0.0
    squares: Any = 0.0
    error: Any = 0.0

    @classmethod
    def of(cls, squares: float, spare: np.ndarray, shares: np.ndarray, noise_sd: float) -> Self:
        """As many typical rows as give the same slope and curvature in the noise.

        Each scaled residual has `spare` degrees of freedom, and `shares` of its variance is not known error.
        """
        weights = spare * shares
        share = min(weights @ shares / weights.sum(), 1)
        rows = weights.sum() / share
        typical = noise_sd / np.sqrt(share)
        mean_square = max(squares / weights.sum(), (LEAST_NOISE / typical) ** 2)
        return cls(rows, typical**2 * mean_square * rows, typical * np.sqrt(1 - share))

    def log_density(self, xp: Any, noise_sd: Any) -> Any:
        variance = noise_sd**2 + self.error**2
        return -(self.rows * xp.log(variance) + self.squares / variance) / 2


@dataclass(frozen=True)
class Compression:
    """How pseudo-observations relate to each other and to the rows."""

    # Their noise covariance is noiseᵢ noiseⱼ couplingᵢⱼ.
    coupling: np.ndarray
    # The rows that leave-one-out uses, and the weights that interpolate to them.
    checked_rows: np.ndarray
    checked_basis: np.ndarray
    # A sign that the inducing points are too few.
    missed_share: Any


@dataclass(frozen=True)
class Table:
    """`x` is (inputs, points), and `errors` are the known standard errors."""

    x: np.ndarray
    y: np.ndarray
    errors: np.ndarray
    leftover: Leftover = field(default_factory=Leftover)
    compression: Compression | None = None

    @property
    def coupling(self) -> np.ndarray:
        """As the compiled functions take it, with an empty matrix for independent noise."""
        return self.compression.coupling if self.compression else np.zeros((0, 0))
