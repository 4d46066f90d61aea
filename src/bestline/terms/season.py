"""Cycles along a column: a cosine and a sine, which may swell or slip from one end of the data to the other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.data.seasons import MOST_HARMONICS, waves_at
from bestline.terms.axes import Places
from bestline.terms.base import Spectrum, Term, each

# Each wave's share of its season's size.
_WAVES = {"cos": 1.0, "sin": 1.0, "cos drift": 0.2, "sin drift": 0.2}


@dataclass(frozen=True)
class Season(Term):
    # Rows of a column; a frequency, in radians over its range; and the order of any envelope that the rows show.
    cycles: np.ndarray

    @property
    def _columns(self) -> np.ndarray:
        return self.cycles[:, 0].astype(int)

    @property
    def _enveloped(self) -> list[tuple[int, str]]:
        """For each feature of an envelope, its season and its name."""
        orders = self.cycles[:, 2].astype(int)
        return [
            (k, f"{wave} envelope {order} of")
            for k, highest in enumerate(orders)
            for order in range(1, highest + 1)
            for wave in ("cos", "sin")
        ]

    @property
    def _features(self) -> list[tuple[int, str]]:
        return [(k, wave) for wave in _WAVES for k in range(len(self.cycles))] + self._enveloped

    @property
    def labels(self) -> list[str]:
        return [f"{self.axes.labels[self._columns[k]]}: {wave} {k + 1}" for k, wave in self._features]

    @property
    def names(self) -> list[str]:
        return [f"{label}: season {k + 1}" for k, label in enumerate(self.axes.labels_of(self._columns))]

    @property
    def seasons(self) -> np.ndarray:
        """That of each feature."""
        return np.array([k for k, _ in self._features], int)

    @property
    def blocks(self) -> list[Any]:
        return self.axes.owner[self._columns[self.seasons]].tolist()

    @property
    def lengths(self) -> list[tuple[int, float]]:
        """Each cycle's column, and its length in that column's units. A harmonic is part of its cycle."""
        ranges = self.axes.warping.high - self.axes.warping.low
        lengths = []
        for column, frequency in zip(self._columns, self.cycles[:, 1]):
            multiples = frequency / self.cycles[(self._columns == column) & (self.cycles[:, 1] < frequency), 1]
            if not np.isclose(multiples, multiples.round().clip(max=MOST_HARMONICS), rtol=1e-5).any():
                lengths.append((column, 2 * np.pi / frequency * ranges[column]))
        return lengths

    def basis(self, places: Places) -> np.ndarray:
        columns = self._columns
        shares = places.shares[:, columns]
        angles = shares * self.cycles[:, 1]
        drift = np.tanh((shares - self.axes.centre[columns]) / self.axes.scale[columns] / 2)
        plain = [wave(angles) * factor for factor in (1, drift) for wave in (np.cos, np.sin)]
        enveloped = [
            waves_at(shares[:, k], angles[:, k], order)[:, 1:].reshape(len(shares), 2 * order)
            for k, order in enumerate(self.cycles[:, 2].astype(int))
        ]
        return np.hstack([*plain, *enveloped])

    def prior(self, pm: Any, unit: float, nonlinearity: Any) -> Spectrum:
        return self.spectrum(pm.LogNormal("season_size", np.log(unit) - 1.0, 1.0, self.names))

    def spectrum(self, season_size: Any) -> Spectrum:
        return Spectrum(each(season_size, self.seasons) * np.array([_WAVES.get(wave, 1) for _, wave in self._features]))
