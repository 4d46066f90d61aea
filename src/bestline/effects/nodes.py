"""Quadrature over each row's true inputs.

A true input is a point of a lattice plus a narrow normal kernel, across which f is taken as straight. So a row is a
mixture of normals, which stays smooth however small the noise is, and is exact for a line. Rows that lie close together
share points of the lattice, where f is then worked out only once.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bestline.basics import limits
from bestline.basics.batches import chunks, distinct_rows
from bestline.linalg.table import steady
from bestline.terms.term_list import TermList

# The kernel's sd, in sds of the input. It stays between these shares of the error, by the number of noisy inputs:
# narrow kernels follow sharper bends, but need more nodes, and those multiply across inputs.
_KERNEL = 0.06
_NARROWEST = {1: 0.25, 2: 0.5, 3: 0.65}
_WIDEST = 0.75
# The lattice's spacing in kernels, at which their sum is flat to half a percent; and how far nodes reach, in errors.
_SPACING, _REACH = 1.8, 4.0
# In sds of the input. An exact row among noisy ones has this error.
_LEAST_ERROR = 1e-6


@dataclass(frozen=True)
class TrueInputNodes:
    """A node is one of the `points` for one row. Arrays with an axis for the noisy `columns` have it first."""

    columns: np.ndarray
    # In the inputs' units: (points, all columns), and the kernel's sd at each.
    points: np.ndarray
    kernels: np.ndarray
    # (rows, nodes): which point; and its share of the lattice times the density of what was measured, per sd of that.
    index: np.ndarray
    weights: np.ndarray
    # In kernels, given a node and what was measured: how far the true input lies from the point, and its variance.
    shifts: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, errors: np.ndarray, columns: np.ndarray, features: int) -> Self:
        centre = x[:, columns].mean(axis=0)
        sd = x[:, columns].std(axis=0)
        count = len(columns)
        measured = steady((x[:, columns] - centre) / sd)
        errors = steady(errors[:, columns] / sd).clip(_LEAST_ERROR)
        largest = errors.max(axis=0)
        ratio = np.clip(_KERNEL / np.sqrt(np.mean(errors**2, axis=0)), _NARROWEST[count], _WIDEST)
        # In a few sizes, so that rows with similar errors have one lattice.
        kernels = ratio * largest * 2 ** (-np.floor(3 * np.log2(largest / errors) + 1e-6) / 3)
        radii = _REACH * np.hypot(1, 1 / ratio) / _SPACING
        steps = np.stack(np.meshgrid(*(np.arange(-int(r), int(r) + 1) for r in radii + 0.5)), -1).reshape(-1, count)
        steps = steps[np.linalg.norm(steps / (radii + 0.5), axis=1) <= 1]
        cells = len(x) * len(steps) * (1 + count) * features
        remedy = "Name fewer errors, or use a sample of the rows."
        limits.require_at_most("rows times features times nodes for the true inputs", cells, limits.CELLS, remedy)

        spacings = _SPACING * kernels[:, None]
        spread = np.hypot(errors, kernels)[:, None]
        places = (np.round(measured[:, None] / spacings) + steps) * spacings
        scores = (measured[:, None] - places) / spread
        table = np.repeat(np.hstack([x, kernels * sd])[:, None], len(steps), axis=1)
        table[..., columns] = centre + sd * places
        distinct, index = distinct_rows(table.reshape(-1, table.shape[2]))
        weights = np.prod(spacings / spread * np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi), axis=2)
        shifts, variances = (
            np.moveaxis(v, 2, 0) for v in (scores * kernels[:, None] / spread, errors[:, None] / spread)
        )
        points, kernels = np.hsplit(distinct, [x.shape[1]])
        return cls(columns, points, kernels.T, index.reshape(weights.shape), weights, shifts, variances[..., 0] ** 2)

    def features(self, curve: TermList) -> np.ndarray:
        """(1 + noisy columns, points, features): the mean over each kernel, and the slopes of the best line across it.

        They are by Gauss-Hermite's three points. The tangent would leave f smoothed by the kernel.
        """
        features = np.empty((1 + len(self.columns), len(self.points), curve.size))
        for part in chunks(len(self.points)):
            points = self.points[part]
            features[0, part] = middle = curve.features(points)
            for k, along in enumerate(np.sqrt(3) * np.eye(points.shape[1])[self.columns]):
                above, below = (curve.features(points + side * self.kernels[k, part, None] * along) for side in (1, -1))
                features[0, part] += (above + below - 2 * middle) / 6
                features[1 + k, part] = (above - below) / (2 * np.sqrt(3))
        return features
