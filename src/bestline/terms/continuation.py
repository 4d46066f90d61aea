"""What f does beyond the data, of which the rows say nothing. Distances are in sds of the input.

Its lines go on, and its curves run on for some distance and then level off. It may miss by a multiple of the difference
that running on further would make. So a precise line hardly turns, and a steep or noisy curve does.
"""

import os
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bestline.terms.axes import Axes, Places

# Curves run on past the data for the first, plus the second over the noise in sds of the response.
LEAST_DISTANCE, DISTANCE = 0.5, 0.005
# Under a link a wide turn would move the mean, so it is only this share of a measured response's.
LINKED_SHARE = 0.4
E = lambda k, v: float(os.environ.get(k, v))


@dataclass(frozen=True)
class Continuation:
    # How far the curves run on: (below or above, columns).
    distance: np.ndarray
    share: float = 1.0
    # How much further they might have.
    further: float = E("FURTHER", 2.0)

    def for_noise(self, noise_at_ends: np.ndarray, *, is_linked: bool) -> Self:
        """Precise data are extrapolated boldly."""
        share = LINKED_SHARE if is_linked else 1.0
        return replace(self, distance=LEAST_DISTANCE + DISTANCE / noise_at_ends, share=share)

    def multiples(self, scores: np.ndarray) -> np.ndarray:
        """From standard normal scores. The tails are heavy, but under a link, which makes them so by itself."""
        return np.sinh(E("TAIL", 1) * scores) / E("TAIL", 1) if self.share == 1 else scores

    def places(self, axes: Axes, x: np.ndarray) -> Places:
        shares, positions = axes.warping.share(x), axes.warping.position(x)
        if not axes.is_beyond(x).any():
            return Places(shares, positions, shares, positions)
        stopped = self._stopped(axes, x, self.distance)
        # The warping levels off towards a logarithm's pole, where a line on that scale runs on as the curves do.
        forgone = axes.warping.forgone(x) * np.where(positions < 0, -1, 1)
        run_on = positions + _levelled(forgone, axes.warping.sd, self.distance)
        return stopped._replace(shares=shares, positions=run_on)

    def turns(self, curve: Any, x: np.ndarray) -> np.ndarray:
        """(below or above, points, features): what a `TermList`'s additive features gain for a multiple of 1."""
        near = curve.additive(self._stopped(curve.axes, x, self.distance))
        sides = np.eye(2)[..., None]
        far = [curve.additive(self._stopped(curve.axes, x, self.distance + E("FURTHER", 2.0) * side)) for side in sides]
        return E("SIZE", 1) * self.share * (np.array(far) - near)

    @staticmethod
    def _stopped(axes: Axes, x: np.ndarray, distance: np.ndarray) -> Places:
        """With the lines stopped too."""
        warping = axes.warping
        shares, positions = warping.share(x), warping.position(x)
        positions = positions + warping.forgone(x) * np.where(positions < 0, -1, 1)
        stopped = [
            values.clip(0, 1) + _levelled(values - values.clip(0, 1), sd, distance)
            for values, sd in ((shares, axes.scale), (positions, warping.sd))
        ]
        return Places(*stopped, *stopped)


def _levelled(past: np.ndarray, sd: np.ndarray, distance: np.ndarray) -> np.ndarray:
    most = sd * np.where(past > 0, distance[1], distance[0])
    return most * np.tanh(past / most)
