"""What f does beyond the data, of which the rows say nothing. Distances are in sds of the input."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bestline.terms.axes import Axes, Places

# Curves run on past the data for the first, plus the second over the noise in sds of the response.
LEAST_DISTANCE, DISTANCE = 0.5, 0.005


@dataclass(frozen=True)
class Continuation:
    # How far the curves run on: (below or above, columns).
    distance: np.ndarray
    least_distance: float = LEAST_DISTANCE
    # They may then turn: by a multiple of their change over a further stretch of at most this.
    stretch: float = 0.5
    # The sd of that multiple where they ran on far, and how much more where they stopped at once.
    turn: float = 1.0
    turn_if_stopped: float = 2.4
    # In noisy data, f's slope over this `end` of the data may change by the second, for at most the third.
    end: float = 2.0
    line_turn: float = 0.4
    line_stretch: float = 3.0
    # The share of all these turns that is kept.
    share: float = 1.0

    def for_noise(self, noise_at_ends: np.ndarray, *, is_linked: bool) -> Self:
        """Precise data are extrapolated boldly. Under a link, a wide turn would move the mean."""
        return replace(self, distance=LEAST_DISTANCE + DISTANCE / noise_at_ends, share=0.4 if is_linked else 1.0)

    def places(self, axes: Axes, x: np.ndarray, further: np.ndarray | float = 0.0) -> Places:
        """With the curves moved `further` stretches on from where they stop."""
        shares, positions = axes.warping.share(x), axes.warping.position(x)
        stopped = self._stopped(shares, axes.scale, further), self._stopped(positions, axes.warping.sd, further)
        return Places(shares, positions, *stopped)

    def _stopped(self, values: np.ndarray, sd: np.ndarray, further: np.ndarray | float) -> np.ndarray:
        edge = values.clip(0, 1)
        if np.array_equal(edge, values):
            return values
        past = (values - edge) / sd
        distance = np.where(values > 1, self.distance[1], self.distance[0])
        return edge + sd * (distance * np.tanh(past / distance) + further * self.stretch * np.tanh(past))

    def turns(self, axes: Axes, x: np.ndarray, additive: Callable[..., np.ndarray], columns: np.ndarray) -> np.ndarray:
        """(below or above, points, features): what the `additive` features of these `columns` gain if f turns by 1 sd.

        That is a multiple of what they were about to do. So a precise line hardly turns, and a steep curve does.
        """
        warping = axes.warping
        positions = warping.position(x)
        past = positions - positions.clip(0, 1)
        # Two points at each end. The distance beyond is measured by theirs, on the warped scale.
        share = np.minimum(self.end * axes.scale, 1)
        ends = warping.low + (warping.high - warping.low) * np.array([0 * share, share, 1 - share, 1 + 0 * share])
        changes, spans = (values[1::2] - values[::2] for values in (additive(ends), warping.position(ends)))
        stopped = additive(x)
        turns = []
        for is_past, distance, change, span in zip((past < 0, past > 0), self.distance[:, columns], changes, spans):
            size = self.turn + self.turn_if_stopped * self.stretch / (self.stretch + distance)
            of_curves = size * (additive(x, is_past) - stopped)
            spans_past = self.line_stretch * np.tanh(is_past * past / span * self.end / self.line_stretch) / self.end
            of_slope = self.line_turn * (self.least_distance / distance) ** 2 * change * spans_past[:, columns]
            turns.append(of_curves + of_slope)
        return self.share * np.array(turns)

    def towards_poles(self, axes: Axes, x: np.ndarray) -> np.ndarray:
        """(below or above, points, columns): how far a line on the warped scale may run on, as a logarithm does."""
        warping = axes.warping
        forgone = self.line_stretch * np.tanh(warping.forgone(x) / warping.sd / self.line_stretch)
        positions = warping.position(x)
        return self.share * np.array([-forgone * (positions < 0), forgone * (positions > 1)])
