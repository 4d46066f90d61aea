"""Weighted least squares that keeps its digits and names the term at fault."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import qr, solve_triangular

from bestline.basics.errors import InputError

# A unit column closer than this to the span of the others leaves under four good digits.
_COLLINEAR = 1e-12


@dataclass(frozen=True)
class Solver:
    """`basis` spans the terms and is orthonormal under `weights`; `to_terms` maps its coordinates back."""

    basis: np.ndarray
    weights: np.ndarray
    to_terms: np.ndarray

    @classmethod
    def factorise(
        cls,
        values: np.ndarray,
        weights: np.ndarray,
        to_terms: np.ndarray,
        names: Sequence[str],
        has_intercept: bool,
        where: str,
    ) -> Self:
        """`values` holds working terms, which `to_terms` maps to the reported ones. An intercept is first."""
        count = values.shape[1]
        if len(values) < count:
            raise InputError(
                f"Too few rows in {where}: {len(values)} distinct, for {count} terms. Add rows or drop terms."
            )
        root = np.sqrt(weights)
        peaks = np.abs(values).max(axis=0)
        change = np.diag(1 / np.where(peaks > 0, peaks, 1))
        # One copy, in LAPACK's order, serves every step: a long table has no room for more.
        values = np.multiply(values, np.diag(change), order="F")
        sizes = np.sqrt(np.einsum("rt,rt,r->t", values, values, weights))
        if has_intercept:
            means = np.r_[0, weights @ values[:, 1:] / weights.sum()]
            values -= means
            change[0] -= means * change[0, 0]
        values *= root[:, None]
        q, r = qr(values, mode="economic", overwrite_a=True)
        dependent = np.abs(np.diag(r)) <= _COLLINEAR * sizes
        if dependent.any():
            raise InputError(
                f"The term {names[int(dependent.argmax())]} is collinear with the terms before it, or constant, "
                f"over {where}. Remove it, or use inputs with more distinct values."
            )
        q /= root[:, None]
        return cls(q, weights, to_terms @ change @ solve_triangular(r, np.eye(count)))

    @property
    def operator(self) -> np.ndarray:
        """Takes values at the rows to coefficients: (terms, rows)."""
        return self.to_terms @ (self.basis.T * self.weights)

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        """Coordinates in `basis` of values (..., rows). A second pass recovers digits lost to an offset."""
        first = (values * self.weights) @ self.basis
        return first + ((values - first @ self.basis.T) * self.weights) @ self.basis

    def residuals(self, values: np.ndarray) -> np.ndarray:
        return values - self.coordinates(values) @ self.basis.T
