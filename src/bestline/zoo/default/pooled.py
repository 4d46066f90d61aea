"""Many Gaussian rows in groups: those of one group act on its effects only through a few weighted sums.

Each such sum enters the graph as one more row, with a known error. What the sums leave of the rows says nothing of the
effects, so it is summarised as the rows of a table without groups are.
"""

from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from bestline.effects.groups import Groups
from bestline.posterior.basis.frame import ModelFrame, Point
from bestline.posterior.basis.summary import Summary, expanded_in
from bestline.zoo.default.frame import SampledFrame

# Each sum is scaled to have this error, beside which the noise that the graph adds to every row is nothing.
_ERROR = 1e5


def can_pool(rows: ModelFrame) -> bool:
    return rows.is_normal and bool(rows.effects) and all(isinstance(effect, Groups) for effect in rows.effects)


@dataclass(frozen=True)
class Pooled:
    """For each sum: one of its rows, and what it adds up of the features, the groups' terms and the response."""

    row: np.ndarray
    features: np.ndarray
    loadings: np.ndarray
    y: np.ndarray

    @classmethod
    def of(cls, rows: ModelFrame, exact: np.ndarray, point: Point) -> tuple[Self, Summary]:
        """Of all rows but the `exact`, with the noise that `point` gives them."""
        from scipy.sparse import csr_array

        others = np.setdiff1d(np.arange(len(rows)), exact)
        scaled = rows.scale(point)[others] ** 2
        sd = np.sqrt(scaled + rows.size[others] ** 2)[:, None]
        cells = np.column_stack([effect.first[others] for effect in rows.effects])
        _, first, cell = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        members = csr_array((np.ones(len(cell)), (cell, np.arange(len(cell)))))
        terms = np.hstack([effect.loadings[others] for effect in rows.effects]) / sd

        values, vectors = np.linalg.eigh(np.stack([members @ (terms * each[:, None]) for each in terms.T], axis=1))
        is_used = values > 1e-9 * values[:, -1:]
        roots = np.sqrt(values.clip(1e-300))[:, None]
        # Within each cell, these columns are orthonormal and span its terms.
        basis = np.einsum("nt,ntk->nk", terms, (vectors / roots * is_used[:, None])[cell])
        columns = (cell[:, None] * basis.shape[1] + np.arange(basis.shape[1])).ravel()
        summing = csr_array((basis.ravel(), (columns, np.repeat(np.arange(len(cell)), basis.shape[1]))))[
            is_used.ravel()
        ]

        whitened = np.column_stack([rows.features[others], rows.y[others]]) / sd
        sums = summing @ whitened
        whitened -= summing.T @ sums
        features = whitened[:, :-1]
        residuals = whitened[:, -1] - features @ point["weights"]
        # The restricted likelihood of the noise, in which each row counts by what the sums leave of it.
        slopes = np.column_stack([np.ones(len(others)), rows.noise_terms[others]]) * (scaled / sd[:, 0] ** 2)[:, None]
        left = 1 - np.sum(basis**2, axis=1)
        score = np.r_[residuals @ features, (residuals**2 - left) @ slopes]
        information = block_diag(features.T @ features, slopes.T * (residuals**2 + left) @ slopes)
        loadings = (vectors * roots).mT[is_used]
        pooled = cls(others[first][is_used.nonzero()[0]], sums[:, :-1], loadings, sums[:, -1])
        return pooled, Summary(exact, expanded_in(rows, point), score, information)

    def beside(self, whole: SampledFrame, exact: np.ndarray) -> SampledFrame:
        """The `exact` rows and then the sums, as the graph takes them."""
        rows = copy(whole.take(exact))
        rows.y = np.r_[rows.y, _ERROR * self.y]
        rows.size = np.r_[rows.size, np.full(len(self.y), _ERROR)]
        rows.noise_terms = np.pad(rows.noise_terms, [(0, len(self.y)), (0, 0)])
        rows.features = np.vstack([rows.features, _ERROR * self.features])
        rows.effects = list(map(copy, whole.effects))
        ends = np.cumsum([effect.loadings.shape[1] for effect in rows.effects])
        for effect, loadings in zip(rows.effects, np.hsplit(self.loadings, ends)):
            effect.loadings = np.vstack([effect.loadings[exact], _ERROR * loadings])
            effect.first = effect.first[np.r_[exact, self.row.astype(int)]]
        return rows
