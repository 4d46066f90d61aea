"""Growth that goes on past the data: a line and a quadratic on the warped scale, a quadratic and a cubic."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.terms.axes import Places
from bestline.terms.base import Additive, Spectrum, each

_SHAPES = ("bend", "warped quadratic", "quadratic", "cubic")


@dataclass(frozen=True)
class Trend(Additive):
    # The columns that have more than a line. In a wide table most do not.
    curved: np.ndarray

    @property
    def columns(self) -> np.ndarray:
        return np.tile(self.curved, len(_SHAPES))

    @property
    def labels(self) -> list[str]:
        return [f"{label}: {shape}" for shape in _SHAPES for label in self.axes.labels_of(self.curved)]

    def basis(self, places: Places) -> np.ndarray:
        warping = self.axes.warping
        bends = ((places.positions - warping.mean) / warping.sd)[:, self.curved]
        warped = 2 * places.stopped_positions[:, self.curved] - 1
        raw = 2 * places.stopped_shares[:, self.curved] - 1
        return np.hstack([bends, warped**2, raw**2, raw * (raw**2 - 0.6)])

    def prior(self, pm: Any, unit: float, nonlinearity: Any) -> Spectrum:
        labels = self.axes.labels_of(self.curved)
        bend_size = pm.LogNormal("bend_size", np.log(unit) + self.axes.log_share - 1.5, 1.3, labels)
        quadratic_size = pm.LogNormal("quadratic_size", pm.math.log(nonlinearity) - 1.2, 1.4, labels)
        # Few relations are cubic, but those that are can be exactly so.
        cubic_size = pm.LogNormal("cubic_size", pm.math.log(nonlinearity) - 1.8, 2.3, labels)
        return self.spectrum(bend_size, quadratic_size, cubic_size)

    def spectrum(self, bend_size: Any, quadratic_size: Any, cubic_size: Any) -> Spectrum:
        """The more skewed a column, the more its warped shapes count, as in a log law, and the less its others."""
        skew = np.abs(self.axes.warping.skew[self.curved])
        warped = np.tanh(skew / 3)
        unwarped = np.exp(-0.3 * skew)
        shape, own = np.divmod(np.arange(self.size), len(self.curved))
        size = each(bend_size, own) * (shape == 0) + each(cubic_size, own) * (shape == 3)
        size += each(quadratic_size, own) * np.isin(shape, (1, 2))
        # Over decades a cubic moves only the highest rows, and would swell the band between them.
        return Spectrum(size * np.r_[np.exp(warped), 2 * warped + 1e-3, unwarped, unwarped**2])
