"""Squeeze a large table into a few correlated pseudo-observations of f, once, before sampling.

If f is the interpolant of its values at some inducing rows, then weighted least squares for those
values, with their covariance and the residual sum of squares, carries all that the rows say.
After that a gradient costs the same for any number of rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from bestline.basics.batches import chunks, some_rows
from bestline.linalg.mixture import Mixture
from bestline.linalg.normal import pick
from bestline.linalg.table import Compression, Leftover, Table, steady

type Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]
type Moments = tuple[np.ndarray, np.ndarray]

# How many rows of a large table the leave-one-out and predictive checks use.
CHECKED_ROWS = 500
_CANDIDATES = 3000
# The basis is kept in memory for this many chunks of rows, and computed afresh for the rest.
_KEPT_CHUNKS = 16


class Basis:
    """Interpolation to every row of `x` from at most `most` of them, shaped by `kernel`."""

    def __init__(self, x: np.ndarray, kernel: Kernel, most: int, tolerance: float) -> None:
        sample = np.r_[some_rows(len(x), _CANDIDATES), x.argmin(axis=0), x.argmax(axis=0)]
        candidates, positions = np.unique(x[sample], axis=0, return_index=True)
        variances = np.concatenate([np.diag(kernel(candidates[p], candidates[p])) for p in chunks(len(candidates), 64)])
        chosen, factor = pick(
            lambda i: kernel(candidates[i : i + 1], candidates)[0], variances, np.ones(len(candidates)), most, tolerance
        )
        self.x = x
        self._kernel = kernel
        self._is_full = len(chosen) == most
        self.inducing = candidates[chosen]
        self._rows = sample[positions[chosen]]
        self._triangle = factor[:, chosen]
        self.distinct_rows = len(candidates)
        self.unexplained_variance = np.mean(variances - np.sum(factor**2, axis=0))

    @cached_property
    def _kept(self) -> list[np.ndarray]:
        return [self._at(part) for part in islice(chunks(len(self.x)), _KEPT_CHUNKS)]

    def _at(self, rows: slice | np.ndarray) -> np.ndarray:
        cross = self._kernel(self.inducing, self.x[rows])
        weights = solve_triangular(self._triangle, solve_triangular(self._triangle, cross, trans="T"))
        # Weights that sum to one carry a constant exactly, however far from zero the response lies.
        return weights + (1 - weights.sum(axis=0)) / len(weights)

    def _parts(self) -> Iterator[tuple[slice, np.ndarray]]:
        for k, part in enumerate(chunks(len(self.x))):
            yield part, self._kept[k] if k < len(self._kept) else self._at(part)

    def reduce(self, y: np.ndarray, errors: np.ndarray, noise_sd: float, f: Moments | None = None) -> Table:
        """`f` is the posterior at the inducing points from an earlier pass, if there was one."""
        variance = noise_sd**2 + errors**2
        shares = noise_sd**2 / variance
        table, _, squares, spare = self.least_squares(
            y, errors, np.full(len(y), noise_sd), np.sqrt(variance), shares, f
        )
        return replace(table, leftover=Leftover.of(squares, spare, shares, noise_sd))

    def least_squares(
        self,
        y: np.ndarray,
        errors: np.ndarray,
        unknown: np.ndarray,
        row_sd: np.ndarray,
        shares: np.ndarray,
        f: Moments | None,
    ) -> tuple[Table, np.ndarray, float, np.ndarray]:
        """The pseudo-observations; and the scaled residuals, their weighted squares and their degrees of freedom."""
        size = len(self.inducing)
        # The inducing points are among the rows, so these normal equations are well conditioned.
        precision = np.zeros((size, size))
        moment = np.zeros(size)
        of_errors = np.zeros((size, size))
        for part, basis in self._parts():
            weighted = basis / row_sd[part]
            precision += weighted @ weighted.T
            moment += weighted @ (y[part] / row_sd[part])
            if errors.any():
                of_errors += (weighted / (1 + (unknown[part] / errors[part].clip(1e-100)) ** 2)) @ weighted.T
        solver = cho_factor(precision)
        values = cho_solve(solver, moment)
        covariance = cho_solve(solver, np.eye(size))
        # Each inducing point gets a known error that makes up as much of its variance as the rows' errors do.
        known = np.clip(np.diag(covariance @ of_errors @ covariance) / np.diag(covariance), 0, 1 - 1e-12)
        sd = unknown[self._rows] / np.sqrt(1 - known)
        fitted = self.interpolate(values, covariance)
        residuals = (y - fitted.means) / row_sd
        spare = np.maximum(1 - fitted.variances / row_sd**2, 1e-9)
        squares = shares @ residuals**2
        if f is not None and errors.any():
            # One error per inducing point only approximates how their covariance follows the noise. The residuals take
            # up the difference, so that the log density has the whole table's slope in the noise.
            at_rows = self.interpolate(*f)
            gap = values - f[0]
            whole = shares @ (((y - at_rows.means) ** 2 + at_rows.variances) / row_sd**2 - 1)
            at_inducing = (1 - known) @ (np.diag((np.outer(gap, gap) + f[1]) @ precision) - 1)
            matched = whole - at_inducing + spare @ shares
            # A large difference only shows that the earlier pass weighed the rows otherwise.
            squares = matched if squares / 2 < matched < 2 * squares else squares
        checked = np.sort(some_rows(len(y), CHECKED_ROWS))
        missed = _missed_share(self.x, residuals) if self._is_full else 0
        compression = Compression(covariance / np.outer(sd, sd), checked, self._at(checked), missed)
        table = Table(self.inducing.T, values, steady(sd * np.sqrt(known)), compression=compression)
        return table, residuals, squares, spare

    def interpolate(self, mean: np.ndarray, covariance: np.ndarray) -> Mixture:
        """f at every row, from its distribution at the inducing points."""
        pairs = [(mean @ basis, np.einsum("ij,ij->j", covariance @ basis, basis)) for _, basis in self._parts()]
        means, variances = map(np.concatenate, zip(*pairs))
        return Mixture(means, variances.clip(0))


def neighbours(x: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function from some rows to the row nearest each, or nearly so."""
    from scipy.spatial import KDTree

    # A little scatter picks at random among rows at one input, which arrive sorted by their response.
    scattered = x + np.random.default_rng(1).normal(0, 1e-9, x.shape)
    tree = KDTree(scattered, balanced_tree=False)
    return lambda rows: tree.query(scattered[rows], k=[2], eps=1)[1][:, 0]


def _missed_share(x: np.ndarray, residuals: np.ndarray) -> float:
    """The share of the residual variance that neighbouring rows have in common, less three standard errors."""
    rows = some_rows(len(x), 20_000)
    products = residuals[rows] * residuals[rows[neighbours(x[rows])(np.arange(len(rows)))]]
    excess = products.mean() - 3 * products.std() * np.sqrt(2 / len(rows))
    return float(excess / max(np.mean(residuals[rows] ** 2), 1e-300))
