"""How the noise's size, or a family's overdispersion, changes from row to row: heteroscedasticity.

Its logarithm is a line in the warped inputs, a smooth of each, and a slope along the level of f.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bestline.terms.term_list import TermList
from bestline.terms.variables import Labels, vector
from bestline.terms.warping import Warping

# The priors' scales: for each sd of an input, and of f. Their tails are Student's, since over decades noise grows fast.
TILT_SCALE, POWER_SCALE, DF = 0.27, 0.2, 4
# A smooth's terms have this scale over their order, so even noise stays nearly even.
SHAPE_SCALE = 0.15
# A smooth gets one term for this many rows, and all smooths together get no more than the second.
_ROWS_PER_TERM, _MOST_TERMS = 12, 12


@dataclass(frozen=True)
class Noise:
    """`orders` is the highest for each column. f's level is that under a pilot fit's `weights`, after its `warping`."""

    orders: np.ndarray
    weights: np.ndarray
    warping: Warping | None = None
    # What heavy tails leave of the prior's scale for the smooths, which would else follow single wild rows.
    trust: Any = 1.0

    @classmethod
    def of(cls, curve: TermList, rows: int, *, varies: bool) -> Self:
        each = min(rows // _ROWS_PER_TERM, _MOST_TERMS) // max(len(curve.trend.curved), 1)
        return cls(np.minimum(curve.axes.orders, 1 + max(each, len(curve.axes.owner) == 1)) * varies, np.zeros(0))

    def following(self, weights: np.ndarray, level: np.ndarray, kurtosis: float) -> Self:
        """With a term for the level of f, which is `level` at the rows; for noise of this kurtosis."""
        if not self.orders.any() or np.ptp(level) < 1e-6:
            return self
        return type(self)(
            self.orders, weights, Warping.of(np.round(level, 6)[:, None]), round(2 / max(kurtosis - 1, 2), 3)
        )

    @property
    def _chosen(self) -> tuple[np.ndarray, np.ndarray]:
        """The order and the column of each polynomial, the lines first."""
        orders, columns = np.nonzero(np.arange(self.orders.max())[:, None] < self.orders)
        return orders.astype(int) + 1, columns

    def terms(self, curve: TermList, x: np.ndarray, features: np.ndarray) -> np.ndarray:
        """(points, terms). They stay level beyond the data."""
        orders, columns = self._chosen
        terms = curve.axes.polynomials_within(x, int(orders.max(initial=0)))[:, columns, orders]
        if not (warping := self.warping):
            return terms
        level = warping.position((features @ self.weights)[:, None].clip(warping.low, warping.high))
        # An f that hardly varies has no say, and a few far rows no more than a normal's would.
        return np.hstack(
            [terms, ((level - warping.mean) / warping.sd).clip(-3, 3) * np.tanh(warping.high - warping.low)]
        )

    @property
    def scales(self) -> np.ndarray:
        """Of the coefficients' priors."""
        orders = self._chosen[0]
        scales = np.where(orders == 1, TILT_SCALE, self.trust * SHAPE_SCALE / orders) / np.sqrt(len(self.orders))
        return np.append(scales, POWER_SCALE) if self.warping else scales

    def labels(self, columns: list[str]) -> Labels:
        """The coefficients by name, in order."""
        pairs = list(zip(*self._chosen))
        return {
            "noise_tilt": [columns[j] for order, j in pairs if order == 1],
            "noise_shape": [f"{columns[j]} {order}" for order, j in pairs if order > 1],
            "noise_power": ["f"] if self.warping else [],
        }


def coefficients(name: str, scales: Any) -> Any:
    """Add those of some of the noise's terms to the current PyMC model."""
    import pymc as pm

    return vector(pm.StudentT, name, nu=DF, sigma=scales)
