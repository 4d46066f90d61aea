"""Cycles along a column: a cosine and a sine, which may swell or slip from one end of the data to the other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.terms.axes import Places
from bestline.terms.base import Spectrum, Term, each

# Each wave's share of its season's size.
_WAVES = {"cos": 1.0, "sin": 1.0, "cos drift": 0.2, "sin drift": 0.2}


@dataclass(frozen=True)
class Season(Term):
    # Rows of a column and a frequency, in radians over its range.
    cycles: np.ndarray

    @property
    def _columns(self) -> np.ndarray:
        return self.cycles[:, 0].astype(int)

    def _named(self, word: str) -> list[str]:
        return [f"{label}: {word} {k + 1}" for k, label in enumerate(self.axes.labels_of(self._columns))]

    @property
    def labels(self) -> list[str]:
        return [label for wave in _WAVES for label in self._named(wave)]

    @property
    def names(self) -> list[str]:
        return self._named("season")

    @property
    def blocks(self) -> list[Any]:
        return self.axes.owner[self._columns].tolist() * len(_WAVES)

    @property
    def lengths(self) -> list[tuple[int, float]]:
        """Each cycle's column, and its length in that column's units."""
        ranges = self.axes.warping.high - self.axes.warping.low
        return list(zip(self._columns, 2 * np.pi / self.cycles[:, 1] * ranges[self._columns]))

    def basis(self, places: Places) -> np.ndarray:
        columns = self._columns
        shares = places.shares[:, columns]
        angles = shares * self.cycles[:, 1]
        drift = np.tanh((shares - self.axes.centre[columns]) / self.axes.scale[columns] / 2)
        return np.hstack([wave(angles) * factor for factor in (1, drift) for wave in (np.cos, np.sin)])

    def prior(self, pm: Any, unit: float, nonlinearity: Any) -> Spectrum:
        return self.spectrum(pm.LogNormal("season_size", np.log(unit) - 1.0, 1.0, self.names))

    def spectrum(self, season_size: Any) -> Spectrum:
        count = len(self.cycles)
        return Spectrum(
            each(season_size, np.tile(np.arange(count), len(_WAVES))) * np.repeat([*_WAVES.values()], count)
        )
