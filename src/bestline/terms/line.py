"""A level, and a straight line along each column."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.terms.axes import Places
from bestline.terms.base import Additive, Spectrum, Term, each


class Level(Term):
    labels = ["level"]  # noqa: RUF012

    def basis(self, places: Places) -> np.ndarray:
        return np.ones((len(places.shares), 1))

    def prior(self, pm: Any, unit: float, nonlinearity: Any) -> Spectrum:
        # Wide, since the response is centred.
        return Spectrum(np.full(1, 2.5 * unit))


@dataclass(frozen=True)
class Line(Additive):
    # The log size that it loses for each unit of its column's skew, since it then rests on the few highest rows.
    fade: float = 0.2

    @property
    def columns(self) -> np.ndarray:
        return np.arange(len(self.axes.labels))

    @property
    def labels(self) -> list[str]:
        return [f"{label}: slope" for label in self.axes.labels]

    def basis(self, places: Places) -> np.ndarray:
        return (places.shares - self.axes.centre) / self.axes.scale

    def prior(self, pm: Any, unit: float, nonlinearity: Any) -> Spectrum:
        axes = self.axes
        input_sd = axes.sd[np.unique(axes.owner, return_index=True)[1]]
        slope_size = pm.LogNormal("slope_size", np.log(unit / input_sd) + axes.log_share - 0.5, 1.0, axes.names)
        return self.spectrum(slope_size)

    def spectrum(self, slope_size: Any) -> Spectrum:
        axes = self.axes
        return Spectrum(each(slope_size, axes.owner) * axes.sd * np.exp(-self.fade * np.abs(axes.warping.skew)))
