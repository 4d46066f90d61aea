"""How rows covary: each has a variance of its own, and they may share sparse random effects."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Covariance:
    """diag(`variance`) + `loadings` (`root`ᵀ `root`)⁻¹ `loadings`ᵀ, with both sparse and `root` lower triangular.

    Each method takes a matrix with a row for each row of the table.
    """

    variance: np.ndarray
    loadings: Any = None
    root: Any = None

    @cached_property
    def _factor(self) -> Any:
        from scipy.sparse.linalg import splu

        precision = self.root.T @ self.root + self.loadings.T @ (self.loadings / self.variance[:, None])
        return splu(precision.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def weighted(self, weights: np.ndarray) -> "Covariance":
        """As in a pseudo-likelihood: each row counts by its weight, and each effect by its rows' mean weight."""
        weights = (weights / weights[weights > 0].mean()).clip(1e-12)
        if self.root is None:
            return Covariance(self.variance / weights)
        members = (self.loadings != 0).astype(float)
        of_effects = (weights @ members + 1e-12) / (members.sum(axis=0) + 1e-12)
        return Covariance(self.variance / weights, (self.loadings / np.sqrt(of_effects)).tocsr(), self.root)

    def plus(self, loadings: np.ndarray) -> "Covariance":
        """With a few more effects, which are standard normal, beside those that it has."""
        from scipy.sparse import block_diag, csr_array, eye_array, hstack

        root = block_diag([self.root, eye_array(loadings.shape[1])], "csr")
        return Covariance(self.variance, hstack([self.loadings, csr_array(loadings)], "csr"), root)

    def log_determinant(self) -> float:
        own = np.sum(np.log(self.variance))
        if self.root is None:
            return float(own)
        return float(own + np.sum(np.log(np.abs(self._factor.U.diagonal()))) - 2 * np.sum(np.log(self.root.diagonal())))

    def effects(self, values: np.ndarray) -> np.ndarray:
        """The random effects' mean, given these values at the rows."""
        return self._factor.solve(self.loadings.T @ (values / self.variance[:, None]))

    def solve(self, values: np.ndarray) -> np.ndarray:
        rest = values if self.root is None else values - self.loadings @ self.effects(values)
        return rest / self.variance[:, None]

    def whiten(self, values: np.ndarray) -> np.ndarray:
        """W, with perhaps more rows, such that WᵀW = valuesᵀ solve(values). Rounding cannot make that indefinite."""
        if self.root is None:
            return values / np.sqrt(self.variance)[:, None]
        effects = self.effects(values)
        return np.vstack([(values - self.loadings @ effects) / np.sqrt(self.variance)[:, None], self.root @ effects])

    def times(self, values: np.ndarray) -> np.ndarray:
        from scipy.sparse.linalg import spsolve_triangular

        if self.root is None:
            return self.variance[:, None] * values
        half = spsolve_triangular(self.root.T.tocsr(), self.loadings.T @ values, lower=False)
        return self.variance[:, None] * values + self.loadings @ spsolve_triangular(self.root.tocsr(), half)
