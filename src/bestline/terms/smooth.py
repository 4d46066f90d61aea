"""Any other shape along a column: Gaussian radial basis functions, whose spacing halves with each resolution."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.terms.axes import Places
from bestline.terms.base import Additive, Spectrum, each

# A function's sd, in spacings. At this, their sum is flat to five digits.
WIDTH = 0.75
# The coarsest resolution whose knots each have a factor of their own, so that one kink does not make all of f rough.
_LOCAL_FROM = 3
# Where the noise is larger, so is the curvature: its log size follows this share of the noise's slope.
_FOLLOWS_NOISE = 0.8


@dataclass(frozen=True)
class Smooth(Additive):
    curved: np.ndarray
    # Rows of: a column, a resolution, a place on that resolution's grid, and whether it is local detail.
    knots: np.ndarray
    width: float
    # For every column: the slope of the noise's log sd along it, and whether it was measured with error.
    noise_tilt: np.ndarray
    is_blurred: np.ndarray

    @property
    def columns(self) -> np.ndarray:
        return self.knots[:, 0].astype(int)

    @property
    def labels(self) -> list[str]:
        return [
            f"{self.axes.labels[j]}: {'detail' if d else 'knot'} {k}/{2**r}" for j, r, k, d in self.knots.astype(int)
        ]

    @property
    def _is_detail(self) -> np.ndarray:
        return self.knots[:, 3] > 0

    @property
    def _is_local(self) -> np.ndarray:
        return ~self._is_detail & (self.knots[:, 1] >= _LOCAL_FROM)

    @property
    def detailed(self) -> list[str]:
        """A label for each column that has local detail."""
        return self.axes.labels_of(np.unique(self.columns[self._is_detail]))

    @property
    def local(self) -> list[str]:
        """A label for each fine knot."""
        return [f"{self.axes.labels[j]} {k}/{2**r}" for j, r, k, _ in self.knots[self._is_local].astype(int)]

    def finest(self, column: int) -> int:
        """The finest resolution that the column has as a whole."""
        return int(self.knots[(self.columns == column) & ~self._is_detail, 1].max(initial=0))

    def basis(self, places: Places) -> np.ndarray:
        # In place, since most of a long table's time goes here.
        values = places.stopped_positions[:, self.columns]
        values *= 2 ** self.knots[:, 1]
        values -= self.knots[:, 2]
        values *= values
        values /= -2 * self.width**2
        # Cut off, since subnormal numbers make arithmetic slow.
        return np.exp(values.clip(-60, out=values), out=values)

    def prior(self, pm: Any, unit: float, nonlinearity: Any) -> Spectrum:
        labels = self.axes.labels_of(self.curved)
        input_sd = self.axes.sd[self.curved]
        # Each part's size over its length, which the data tell better than either.
        log_slope = pm.math.log(nonlinearity / input_sd)
        smooth_slope = pm.LogNormal("smooth_slope", log_slope - 0.9, 1.45, labels)
        # Errors in an input hide f's detail, so rows that look smooth must not be taken to show that it is.
        centre, spread = np.where(self.is_blurred[self.curved], [[-0.5], [0.7]], [[-2.3], [1.8]])
        rough_slope = pm.LogNormal("rough_slope", log_slope + centre, spread, labels)
        length_scale = pm.LogNormal("length_scale", np.log(input_sd) + 0.3, 0.9, labels)
        curve_tilt = pm.Normal("curve_tilt", 0, 0.35, labels)
        curve_power = pm.Normal("curve_power", 0, 0.7, labels)
        local_size = pm.LogNormal("local_size", -0.2, 1.1, self.local)
        detail_size = pm.LogNormal("detail_size", np.log(unit) - 2.0, 1.5, self.detailed)
        return self.spectrum(smooth_slope, rough_slope, length_scale, curve_tilt, curve_power, local_size, detail_size)

    def spectrum(
        self,
        smooth_slope: Any,
        rough_slope: Any,
        length_scale: Any,
        curve_tilt: Any = 0.0,
        curve_power: Any = 0.0,
        local_size: Any = 1.0,
        detail_size: Any = 0.0,
    ) -> Spectrum:
        """One part falls off below the length scale, as under a squared-exponential kernel. The rough part falls off
        slowly, as under a Matérn 3/2 kernel, for kinks and steps. Both may grow along the column, and towards its ends.
        """
        warping, column, is_detail = self.axes.warping, self.columns, self._is_detail
        own = np.searchsorted(self.curved, column)
        input_sd = self.axes.sd[column]
        # Both are in sds of the warped column.
        spacing = 0.5 ** self.knots[:, 1] / warping.sd[column]
        place = (self.knots[:, 2] * spacing - (warping.mean / warping.sd)[column]).clip(-3, 3)
        tilt = each(curve_tilt, own) + _FOLLOWS_NOISE * self.noise_tilt[column]
        distance = np.log1p(place**2) / 2 - 0.3  # Centred for a normal input.
        envelope = np.e ** (tilt * place + each(curve_power, own) * distance)

        length = each(length_scale, own)
        # Knots far apart get less, as the line and the trend do their work.
        size = each(smooth_slope, own) * length * np.minimum(2 / spacing, 1.5) * ~is_detail
        if is_detail.any():
            size += each(detail_size, np.searchsorted(np.unique(column[is_detail])[:-1], column)) * is_detail
        rough = each(rough_slope, own) * input_sd * (spacing / np.hypot(1, spacing)) ** 1.5
        if self._is_local.any():
            rough *= each(local_size, (np.cumsum(self._is_local) - 1).clip(0)) ** (1.0 * self._is_local)
        return Spectrum(size * envelope, (length / input_sd / spacing) ** 2 / 2 * ~is_detail, rough * envelope)
