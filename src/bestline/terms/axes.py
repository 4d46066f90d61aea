"""The scales on which all terms see the encoded inputs."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from bestline.basics.batches import some_rows, stacked
from bestline.data.observations import Observations
from bestline.terms.warping import Warping

# Rows enough to make polynomials orthogonal, and to find the means that features are centred by.
SAMPLE = 2000
# Of the orthogonal polynomials; and the share of their weight that lies on an even grid instead of on the rows.
_MOST_ORDER, _GRID_SHARE = 8, 0.2
# The inputs share the response's variance, so each one's size falls with their number to this power.
SHARING = 0.4


class Places(NamedTuple):
    """Some points, each from 0 to 1 over every column's range: as `shares` of it, and as warped `positions`.

    Curves take the last two, which come to a stop beyond the data.
    """

    shares: np.ndarray
    positions: np.ndarray
    stopped_shares: np.ndarray
    stopped_positions: np.ndarray


@dataclass(frozen=True)
class Axes:
    """`names` has an entry for each input, and the others for each encoded column."""

    names: list[str]
    labels: list[str]
    warping: Warping
    # The position of its input, and how many orthogonal polynomials its values can tell apart.
    owner: np.ndarray
    orders: np.ndarray
    # The mean and sd of its unwarped share of the range.
    centre: np.ndarray
    scale: np.ndarray
    # From Chebyshev's polynomials to ones that are orthonormal on the rows.
    to_orthogonal: np.ndarray

    @classmethod
    def of(cls, data: Observations, *, is_curved: bool) -> Self:
        warping = Warping.of(data.x)
        owner = np.array([data.inputs.index(column) for column, _ in data.layout])
        orders = np.minimum([len(np.unique(values)) - 1 for values in data.x.T], _MOST_ORDER if is_curved else 1)
        shares = warping.share(data.x)
        is_number = np.array([level is None for _, level in data.layout])
        # A rare category is not a far-away point.
        scale = np.where(is_number & ((orders > 1) | (not is_curved)), shares.std(axis=0), 0.5)
        positions = warping.position(data.x[some_rows(len(data), SAMPLE)])
        to_orthogonal = np.array([_orthonormal(*pair) for pair in zip(positions.T, orders)])
        return cls(data.names, data.labels, warping, owner, orders, shares.mean(axis=0), scale, to_orthogonal)

    @property
    def sd(self) -> np.ndarray:
        """In each column's own units."""
        return self.scale * (self.warping.high - self.warping.low)

    @property
    def log_share(self) -> float:
        """Of the size that one input alone would have."""
        return -SHARING * np.log(len(self.names))

    def labels_of(self, columns: np.ndarray) -> list[str]:
        return [self.labels[j] for j in columns]

    def is_beyond(self, x: np.ndarray) -> np.ndarray:
        return ((x < self.warping.low) | (x > self.warping.high)).any(axis=1)

    def polynomials(self, x: np.ndarray, highest: int | None = None) -> np.ndarray:
        """(points, columns, orders), from order 0. Beyond the data the first goes on, and the others stay level."""
        top = self.to_orthogonal.shape[-1] - 1 if highest is None else highest
        return stacked(lambda part: self.polynomials_at(self.warping.position(x[part]), top), len(x))

    def polynomials_at(self, positions: np.ndarray, highest: int) -> np.ndarray:
        along = 2 * positions.T - 1
        within = along.clip(-1, 1)
        count = max(highest, 1) + 1
        values = self.to_orthogonal[:, :count, :count].mT @ chebvander(within, count - 1).mT
        values[:, 1] += (along - within) * self.to_orthogonal[:, 1, 1:2]
        return values.transpose(2, 0, 1)

    def polynomials_within(self, x: np.ndarray, highest: int | None = None) -> np.ndarray:
        """At the nearest point within the observed ranges."""
        return self.polynomials(np.asfortranarray(x).clip(self.warping.low, self.warping.high), highest)


def _orthonormal(positions: np.ndarray, orders: int) -> np.ndarray:
    """An even grid counts for a little beside the rows, so that no polynomial grows large in a gap between them."""
    grid = np.linspace(0, 1, 50 if orders > 1 else 2)
    counts = len(positions), len(grid)
    mass = np.repeat(np.array([1 - _GRID_SHARE, _GRID_SHARE]) / counts, counts)
    values = chebvander(2 * np.r_[positions, grid] - 1, orders)
    rotation = np.zeros((_MOST_ORDER + 1,) * 2)
    rotation[: orders + 1, : orders + 1] = np.linalg.inv(np.linalg.cholesky(values.T * mass @ values).T)
    rotation[0, 1:] -= values[: len(positions)].mean(axis=0) @ rotation[: orders + 1, 1:]
    return rotation
