"""What f does beyond the data, of which the rows say nothing. Distances are in sds of the input.

Its lines go on, and its curves run on for some distance and then level off. They may instead stop bending sooner, or go
on bending far more. So a precise line hardly turns, and a steep or noisy curve does.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bestline.terms.axes import Axes, Places

# Curves run on past the data for the first, plus the second over the noise in sds of the response.
LEAST_DISTANCE, DISTANCE = 0.5, 0.005
# Under a link a wide turn would move the mean, so it is only this share of a measured response's.
LINKED_SHARE = 0.4


@dataclass(frozen=True)
class Continuation:
    # How far the curves run on: (below or above, columns).
    distance: np.ndarray
    share: float = 1.0
    # The sd of the logarithm of one more than a turn's multiple.
    spread: float = 1.3

    def for_noise(self, noise_at_ends: np.ndarray, *, is_linked: bool) -> Self:
        """Precise data are extrapolated boldly."""
        share = LINKED_SHARE if is_linked else 1.0
        return replace(self, distance=LEAST_DISTANCE + DISTANCE / noise_at_ends, share=share)

    def multiples(self, scores: np.ndarray) -> np.ndarray:
        """From standard normal scores, with a mean of 0. A link gives them their long upper tail by itself."""
        return np.expm1(self.spread * (scores - self.spread / 2)) if self.share == 1 else scores

    def places(self, axes: Axes, x: np.ndarray) -> Places:
        warping = axes.warping
        shares, positions = warping.share(x), warping.position(x)
        if not axes.is_beyond(x).any():
            return Places(shares, positions, shares, positions)
        # The warping levels off towards a logarithm's pole, where a line on that scale runs on as the curves do.
        forgone = warping.forgone(x) * np.where(positions < 0, -1, 1)
        stopped = [
            values.clip(0, 1) + self._levelled(values - values.clip(0, 1), sd)
            for values, sd in ((shares, axes.scale), (positions + forgone, warping.sd))
        ]
        return Places(shares, positions + self._levelled(forgone, warping.sd), *stopped)

    def _levelled(self, past: np.ndarray, sd: np.ndarray) -> np.ndarray:
        most = sd * np.where(past > 0, self.distance[1], self.distance[0])
        return most * np.tanh(past / most)

    def turns(self, curve: Any, x: np.ndarray) -> np.ndarray:
        """(below or above, points, features): what a `TermList`'s additive features gain for a multiple of 1.

        That is twice what the curves would gain from running on for up to half an sd more.
        """
        axes, places = curve.axes, curve.places(x)
        shares, positions = (
            stopped + sd * np.tanh((values - values.clip(0, 1)) / sd) / 2
            for values, stopped, sd in zip(places[:2], places[2:], (axes.scale, axes.warping.sd))
        )
        gain = curve.additive(places._replace(stopped_shares=shares, stopped_positions=positions)) - curve.additive(
            places
        )
        sides = np.array([places.shares < 0, places.shares > 1])[..., curve.additive_columns]
        return 2 * self.share * sides * gain
