"""What f does beyond the data in a fit of format 3. Distances are in sds of the input."""

from dataclasses import dataclass

import numpy as np

from bestline.terms.axes import Axes, Places
from bestline.terms.base import Additive
from bestline.terms.continuation import Continuation
from bestline.terms.term_list import TermList
from bestline.terms.trend import Trend

_LEAST_DISTANCE, _STRETCH = 0.5, 0.5
_TURN, _TURN_IF_STOPPED = 1.0, 2.4
_END, _LINE_TURN, _LINE_STRETCH = 2.0, 0.4, 3.0


@dataclass(frozen=True)
class NormalTurns(Continuation):
    """The curves, the slope at each end and any logarithm each turn by one normal multiple."""

    def multiples(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def places(self, axes: Axes, x: np.ndarray, further: np.ndarray | float = 0.0) -> Places:
        shares, positions = axes.warping.share(x), axes.warping.position(x)
        moved = self._moved(shares, axes.scale, further), self._moved(positions, axes.warping.sd, further)
        return Places(shares, positions, *moved)

    def _moved(self, values: np.ndarray, sd: np.ndarray, further: np.ndarray | float) -> np.ndarray:
        edge = values.clip(0, 1)
        past = (values - edge) / sd
        distance = np.where(values > 1, self.distance[1], self.distance[0])
        return edge + sd * (distance * np.tanh(past / distance) + further * _STRETCH * np.tanh(past))

    def turns(self, curve: TermList, x: np.ndarray) -> np.ndarray:
        axes, columns, curved = curve.axes, curve.additive_columns, curve.trend.curved
        warping = axes.warping
        positions = warping.position(x)
        past = positions - positions.clip(0, 1)
        share = np.minimum(_END * axes.scale, 1)
        ends = warping.low + (warping.high - warping.low) * np.array([0 * share, share, 1 - share, 1 + 0 * share])
        at_ends = curve.additive(self.places(axes, ends)), warping.position(ends)
        changes, spans = (values[1::2] - values[::2] for values in at_ends)
        stopped = curve.additive(self.places(axes, x))
        turns = []
        for is_past, distance, change, span in zip((past < 0, past > 0), self.distance[:, columns], changes, spans):
            size = _TURN + _TURN_IF_STOPPED * _STRETCH / (_STRETCH + distance)
            of_curves = size * (curve.additive(self.places(axes, x, is_past)) - stopped)
            spans_past = _LINE_STRETCH * np.tanh(is_past * past / span * _END / _LINE_STRETCH) / _END
            of_slope = _LINE_TURN * (_LEAST_DISTANCE / distance) ** 2 * change * spans_past[:, columns]
            turns.append(of_curves + of_slope)
        forgone = _LINE_STRETCH * np.tanh(warping.forgone(x) / warping.sd / _LINE_STRETCH)
        of_bends = np.array([-forgone * (positions < 0), forgone * (positions > 1)])[..., curved]
        whole = np.array(turns)
        whole[..., np.isin(curve.positions(Additive), curve.positions(Trend)[: len(curved)])] += of_bends
        return self.share * whole
