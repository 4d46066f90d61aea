"""The curve's features: fixed functions of the inputs, of which f is a weighted sum on the link's scale.

In order, they are a level; a line for each column; for each curved input a line on its warped scale, a quadratic and a
cubic; its smooth, of Gaussian radial basis functions whose spacing halves from one resolution to the next; products of
orthogonal polynomials, for interactions; seasons; and the ramps that keep it monotone.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from bestline.basics.batches import some_rows, stacked
from bestline.data.observations import Observations
from bestline.parts.curve import constants as c
from bestline.parts.curve.monotone import Monotone
from bestline.parts.curve.warping import Warping

# Rows enough to find the means that features are centred by, and to make polynomials orthogonal.
_SAMPLE = 2000


@dataclass(frozen=True)
class Continuation:
    """What f does beyond the data. `constants` explains each field, under its name in capitals."""

    least_reach: Any
    stretch: Any
    turn: Any
    turn_if_stopped: Any
    end: Any
    line_turn: Any
    line_stretch: Any


@dataclass(frozen=True)
class Curve:
    """It holds every number that its features depend on. The first nine have an entry for each encoded input."""

    warping: Warping
    # The position of its input, and how many orthogonal polynomials its values can tell apart.
    owner: np.ndarray
    orders: np.ndarray
    # Whether it has more than a line. In a wide table most inputs do not.
    is_curved: np.ndarray
    # The mean and sd of its unwarped share of the range; and how far the curve runs on past each end, in sds.
    centre: np.ndarray
    scale: np.ndarray
    reach: np.ndarray
    # The slope of the noise's log sd along it, in a pilot fit.
    noise_tilt: np.ndarray
    # From Chebyshev's polynomials to ones that are orthonormal on the rows.
    to_orthogonal: np.ndarray
    # Rows of: a column, a resolution, a place on that resolution's grid, and whether it is local detail.
    knots: np.ndarray
    # Rows of three columns and then their orders; an order of 0 leaves that factor out.
    products: np.ndarray
    # Rows of a column and a frequency, in radians over its range.
    seasons: np.ndarray
    means: np.ndarray
    # A radial basis function's sd, in spacings.
    width: Any
    beyond: Continuation
    # The share of their usual size that f's turns beyond the data have.
    turning: Any = 1.0
    monotone: Monotone | None = None

    @classmethod
    def of(cls, seen: Observations, *, is_curved: bool) -> Self:
        """With no smooth, interaction or season yet."""
        warping, is_number = Warping.of(seen.x), np.array([level is None for _, level in seen.layout])
        owner = np.array([seen.inputs.index(column) for column, _ in seen.layout])
        orders = np.minimum([len(np.unique(values)) - 1 for values in seen.x.T], c.MOST_ORDER if is_curved else 1)
        shares, positions = warping.share(seen.x), warping.position(seen.x[some_rows(len(seen), _SAMPLE)])
        # A rare category is not a far-away point.
        scale = np.where(is_number & (orders > 1) | (not is_curved) & is_number, shares.std(axis=0), 0.5)
        to_orthogonal = np.array([_orthonormal(*pair) for pair in zip(positions.T, orders)])
        empty = np.zeros((0, 4)), np.zeros((0, 6)), np.zeros((0, 2)), np.zeros(1)
        bare = cls(
            warping,
            owner,
            orders,
            orders > 1,
            shares.mean(axis=0),
            scale,
            np.ones((2, len(owner))),
            0.0 * owner,
            to_orthogonal,
            *empty,
            c.WIDTH,
            Continuation(c.LEAST_REACH, c.STRETCH, c.TURN, c.TURN_IF_STOPPED, c.END, c.LINE_TURN, c.LINE_STRETCH),
        )
        return bare.extended(seen.x)

    def extended(self, x: np.ndarray, **more: np.ndarray) -> Self:
        """With more `knots`, `products` or `seasons`, and every feature but the level centred on the rows `x`."""
        tables: dict[str, Any] = {
            name: np.unique(np.vstack([getattr(self, name), rows]), axis=0) for name, rows in more.items()
        }
        wider = replace(self, means=np.zeros(1), **tables)
        return replace(wider, means=np.r_[0, wider.features(x[some_rows(len(x), _SAMPLE)])[:, 1:].mean(axis=0)])

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.means)

    @property
    def has_normal_weights(self) -> bool:
        """Whether their prior is Normal(0, `weight_sd`) and nothing else."""
        return not self.monotone

    @property
    def cycles(self) -> list[tuple[int, float]]:
        """Each season's column and length."""
        ranges = self.warping.high - self.warping.low
        return [(int(j), 2 * np.pi / frequency * ranges[int(j)]) for j, frequency in self.seasons]

    def smooths(self, is_chosen: np.ndarray) -> np.ndarray:
        """The positions of the features that let f wander along the chosen columns."""
        first = 1 + len(self.additive_columns) - len(self.knots)
        return first + np.flatnonzero(is_chosen[self.knots[:, 0].astype(int)])

    @cached_property
    def curved(self) -> np.ndarray:
        return np.flatnonzero(self.is_curved)

    @property
    def additive_columns(self) -> np.ndarray:
        """The column of each feature that has only one."""
        return np.r_[np.arange(len(self.owner)), np.tile(self.curved, 4), self.knots[:, 0]].astype(int)

    def along(self, x: np.ndarray) -> np.ndarray:
        """Each column's place in its range, on the scale on which a monotone curve is a spline."""
        return self.warping.position(x) if len(self.curved) else self.warping.share(x)

    def polynomials(self, x: np.ndarray, highest: int | None = None) -> np.ndarray:
        """(points, columns, orders), from order 0. Beyond the data the first goes on, and the others stay level."""
        top = self.to_orthogonal.shape[-1] - 1 if highest is None else highest
        return stacked(lambda part: self._polynomials(self.warping.position(x[part]), top), len(x))

    def _polynomials(self, positions: np.ndarray, highest: int) -> np.ndarray:
        along, orders = 2 * positions.T - 1, slice(max(highest, 1) + 1)
        values = self.to_orthogonal[:, orders, orders].mT @ chebvander(along.clip(-1, 1), orders.stop - 1).mT
        values[:, 1] += (along - along.clip(-1, 1)) * self.to_orthogonal[:, 1, 1:2]
        return values.transpose(2, 0, 1)

    def polynomials_within(self, x: np.ndarray, highest: int | None = None) -> np.ndarray:
        """At the nearest point within the observed ranges."""
        return self.polynomials(np.asfortranarray(x).clip(self.warping.low, self.warping.high), highest)

    def _stopped(self, values: np.ndarray, sd: np.ndarray, further: np.ndarray | float) -> np.ndarray:
        """Shares or positions, brought to a stop past each end, and then moved `further` stretches on."""
        if np.array_equal(edge := values.clip(0, 1), values):
            return values
        past, reach = (values - edge) / sd, np.where(values > 1, self.reach[1], self.reach[0])
        return edge + sd * (reach * np.tanh(past / reach) + further * self.beyond.stretch * np.tanh(past))

    def additive(self, x: np.ndarray, further: np.ndarray | float = 0.0) -> np.ndarray:
        """The features of one column each: the lines and bends, and then the curves, which stop beyond the data."""
        return np.hstack(self._additive(self.warping.share(x), self.warping.position(x), further))

    def _additive(self, shares: np.ndarray, positions: np.ndarray, further: np.ndarray | float) -> list[np.ndarray]:
        warping = self.warping
        lines, bends = (shares - self.centre) / self.scale, (positions - warping.mean) / warping.sd
        shares, positions = self._stopped(shares, self.scale, further), self._stopped(positions, warping.sd, further)
        raw, warped = 2 * shares[:, self.curved] - 1, 2 * positions[:, self.curved] - 1
        curves = warped**2, raw**2, raw * (raw**2 - 0.6), radial(positions, self.knots, self.width)
        return [lines, bends[:, self.curved], *curves]

    def features(self, x: np.ndarray) -> np.ndarray:
        """(points, features)"""
        x = np.asfortranarray(x)  # NumPy is quickest along the long axis.
        shares, positions, columns = self.warping.share(x), self.warping.position(x), self.seasons[:, 0].astype(int)
        additive = self._additive(shares, positions, 0.0)
        products = multiplied(self._polynomials(positions, int(self.products[:, 3:].max(initial=0))), self.products)
        angles, drift = shares[:, columns] * self.seasons[:, 1], np.tanh(additive[0][:, columns] / 2)
        seasons = [wave(angles) * factor for factor in (1, drift) for wave in (np.cos, np.sin)]
        ramps = x[:, :0]
        if monotone := self.monotone:
            along, table = self.along(x), self.products
            additive = [np.where(self._is_monotone, monotone.interpolated(along), np.hstack(additive))]
            if (is_held := (np.isin(table[:, :3], monotone.columns) & (table[:, 3:] > 0)).any(axis=1)).any():
                products[:, is_held] = multiplied(monotone.factors(along), table[is_held])
            ramps = monotone.ramps(along)
        found = np.hstack([np.ones((len(x), 1)), *additive, products, *seasons, ramps])
        found -= self.means
        return found

    @property
    def _is_monotone(self) -> np.ndarray:
        return np.isin(self.additive_columns, self.monotone.columns if self.monotone else [])

    def turns(self, x: np.ndarray) -> np.ndarray:
        """(below or above, points, features): what the features gain beyond the data, if f turns there by one sd.

        That is a multiple of what the curves were about to do. So a precise line hardly turns, and a steep curve does.
        In noisy data f's slope over the end of the data may change too, and a logarithm may run on towards its pole.
        """
        warping, positions, found = self.warping, self.warping.position(x), np.zeros((2, len(x), len(self.means)))
        past, stopped, lines = positions - positions.clip(0, 1), self.additive(x), len(self.owner)
        columns = self.additive_columns
        beyond = self.beyond
        # Two points at each end. The distance beyond is measured by theirs, on the warped scale.
        span = np.minimum(beyond.end * self.scale, 1)
        ends = warping.low + (warping.high - warping.low) * np.array([0 * span, span, 1 - span, 1 + 0 * span])
        changes, spans = (values[1::2] - values[::2] for values in (self.additive(ends), warping.position(ends)))
        for turn, is_past, reach, change, span in zip(found, (past < 0, past > 0), self.reach, changes, spans):
            stops, noisy = (
                (beyond.stretch / (beyond.stretch + reach))[columns],
                (beyond.least_reach / reach)[columns] ** 2,
            )
            of_curves = (beyond.turn + beyond.turn_if_stopped * stops) * (self.additive(x, is_past) - stopped)
            distance = (
                beyond.line_stretch * np.tanh(is_past * past / span * beyond.end / beyond.line_stretch) / beyond.end
            )
            turn[:, 1 : 1 + len(columns)] = of_curves + beyond.line_turn * noisy * change * distance[:, columns]
            forgone = beyond.line_stretch * np.tanh(is_past * warping.forgone(x) / warping.sd / beyond.line_stretch)
            turn[:, 1 + lines : 1 + lines + len(self.curved)] += (np.sign(past) * forgone)[:, self.curved]
        found[..., 1 + np.flatnonzero(self._is_monotone)] = 0  # Their ramps turn instead.
        return found * self.turning * (len(self.curved) > 0)

    def is_beyond(self, x: np.ndarray) -> np.ndarray:
        return ((x < self.warping.low) | (x > self.warping.high)).any(axis=1)


def radial(positions: np.ndarray, knots: np.ndarray, width: float) -> np.ndarray:
    # In place, since most of a long table's time goes here.
    found = positions[:, knots[:, 0].astype(int)]
    found *= 2 ** knots[:, 1]
    found -= knots[:, 2]
    found *= found
    found /= -2 * width**2
    # Cut off, since subnormal numbers make arithmetic slow.
    return np.exp(found.clip(-60, out=found), out=found)


def multiplied(polynomials: np.ndarray, products: np.ndarray) -> np.ndarray:
    table = products.astype(int)
    first, second, third = (polynomials[:, table[:, k], table[:, 3 + k]] for k in range(3))
    first *= second
    first *= third
    return first


def _orthonormal(positions: np.ndarray, orders: int) -> np.ndarray:
    """An even grid counts for a little beside the rows, so that no polynomial grows large in a gap between them."""
    grid = np.linspace(0, 1, 50 if orders > 1 else 2)
    mass = np.r_[
        np.full(len(positions), (1 - c.GRID_SHARE) / len(positions)), np.full(len(grid), c.GRID_SHARE / len(grid))
    ]
    values = chebvander(2 * np.r_[positions, grid] - 1, orders)
    found = np.zeros((c.MOST_ORDER + 1,) * 2)
    found[: orders + 1, : orders + 1] = np.linalg.inv(np.linalg.cholesky(values.T * mass @ values).T)
    found[0, 1:] -= values[: len(positions)].mean(axis=0) @ found[: orders + 1, 1:]
    return found
