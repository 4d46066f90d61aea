"""A kernel with draws of its hyperparameters: a Gaussian process conditioned on the data, draw by draw."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from bestline.basics.alerts import Alert
from bestline.data.observations import Observations
from bestline.linalg import square_root
from bestline.linalg.dense import NUGGET
from bestline.linalg.kernels import Points, Process, gram
from bestline.linalg.mixture import Mixture
from bestline.linalg.moments import moments
from bestline.linalg.normal import JointNormal, RootGaussian
from bestline.linalg.table import Compression, Scaling, Table
from bestline.posterior.contracts import GaussianPosterior, without_own_row

_NUMBERS_PER_BATCH = 200_000


@dataclass(slots=True)
class Conditioned:
    """`explained` is L⁻¹ K(data, inputs); `scale` converts to the user's units."""

    mean: np.ndarray
    kernel: tuple[np.ndarray, np.ndarray, np.ndarray]
    points: Points
    explained: np.ndarray
    scale: float

    def variance(self) -> np.ndarray:
        prior = prior_variance(self.kernel[1], self.points)
        return np.maximum(prior - np.einsum("ij,ij->j", self.explained, self.explained), 0) * self.scale**2

    def covariance(self, chosen: np.ndarray | slice) -> np.ndarray:
        covariance = gram(
            *self.kernel, Points(*(np.ascontiguousarray(p[..., chosen]) for p in self.points)), self.points
        )
        covariance -= self.explained[:, chosen].T @ self.explained
        covariance *= self.scale**2
        return covariance


def prior_variance(amplitudes: np.ndarray, points: Points) -> np.ndarray:
    return np.sum(amplitudes**2) * points.envelope**2 + np.sum(points.features**2, axis=0)


@dataclass(frozen=True)
class Stationary:
    """In scaled units, with draws on the first axis. `orders` has the kernel's one entry of `ORDERS`."""

    orders: np.ndarray
    length_scale: np.ndarray
    signal_sd: np.ndarray

    def process(self, x: np.ndarray, draws: np.ndarray) -> Process:
        """At scaled inputs (inputs, points)."""
        coordinates = x / self.length_scale[draws, :, None]
        amplitudes = self.signal_sd[draws, None]
        points = Points(coordinates, np.ones_like(coordinates[:, 0]), coordinates[:, :0])
        return Process(points, amplitudes, np.ones_like(amplitudes))


def has_square_root(orders: np.ndarray, table: Table) -> bool:
    """Whether `linalg.square_root` applies."""
    return not orders.any() and len(table.x) == 1 and not table.compression


@dataclass(eq=False)
class ProcessPosterior(GaussianPosterior):
    """The `kernel` has `orders` and `process`, as `Stationary` does. `level` is each draw's scaled noise sd."""

    observations: Observations
    table: Table
    scaling: Scaling
    kernel: Any
    level: np.ndarray

    def __post_init__(self) -> None:
        self.count = len(self.level)
        self.orders = self.kernel.orders
        self.has_square_root = has_square_root(self.orders, self.table)
        self._centre, self._scale = float(self.scaling.y_centre), float(self.scaling.y_scale)
        self._y = self.table.y
        if self.has_square_root:  # f is so smooth that further digits come almost free.
            self.direct_points, self.tolerance = 300, 2e-5

    @cached_property
    def noise(self) -> np.ndarray:
        """With the table's known errors: (draws, rows of the table)."""
        return np.sqrt(self.level[:, None] ** 2 + self.table.errors**2)

    def _batches(self, at: np.ndarray, draws: np.ndarray) -> Iterator[tuple[np.ndarray, tuple, Points, Points]]:
        """Some draws, their amplitudes and rates, and their kernels at the data and at `at`."""
        batch = max(1, _NUMBERS_PER_BATCH // (at.size + self.table.x.size))
        for start in range(0, len(draws), batch):
            some = draws[start : start + batch]
            seen = self.kernel.process(self.table.x, some)
            new = self.kernel.process(at, some)
            arrays = [np.ascontiguousarray(a) for a in (seen.amplitudes, seen.rates, *seen.points, *new.points)]
            yield some, tuple(arrays[:2]), Points(*arrays[2:5]), Points(*arrays[5:])

    def _each(self, at: np.ndarray, draws: np.ndarray) -> Iterator[tuple[int, tuple, Points, Points]]:
        for some, sizes, seen, new in self._batches(at, draws):
            for index, amplitudes, rates, *parts in zip(some, *sizes, *seen, *new):
                yield index, (self.orders, amplitudes, rates), Points(*parts[:3]), Points(*parts[3:])

    def _by_square_root(self, index: int, kernel: tuple, seen: Points, at: np.ndarray) -> tuple | None:
        """The square-root form's answer, where Cholesky would lack digits or take longer."""
        if not self.has_square_root or square_root.is_spread(seen.coordinates[0]):
            return None
        u = seen.coordinates[0]
        amplitude = kernel[1][0]
        noise = self.noise[index]
        ratio = noise.min() / amplitude
        if ratio > square_root.ILL_CONDITIONED and not (
            0 < square_root.series_length(u, ratio) < len(u) and square_root.series_length(at, ratio)
        ):
            return None
        return square_root.posterior(u, amplitude, noise, self._y, at, ratio)

    def _factor(self, index: int, kernel: tuple, seen: Points) -> np.ndarray | None:
        """The lower Cholesky factor of y's covariance, or None if it is numerically indefinite."""
        covariance = gram(*kernel, seen, seen)
        noise = self.noise[index]
        diagonal = covariance.reshape(-1)[:: len(noise) + 1]
        if not self.has_square_root:
            diagonal *= 1 + NUGGET
        if self.table.compression:
            covariance += noise * self.table.coupling * noise[:, None]
        else:
            diagonal += noise**2
        factor, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
        return None if failed else factor

    def gaussians(self, x: np.ndarray, draws: np.ndarray) -> Iterator[JointNormal]:
        for index, kernel, seen, new in self._each(self.scaling.inputs(x), draws):
            if exact := self._by_square_root(index, kernel, seen, new.coordinates[0]):
                yield RootGaussian(self._centre + self._scale * exact[1], self._scale * exact[2])
                continue
            factor = self._factor(index, kernel, seen)
            assert factor is not None, "The sampler only keeps draws whose covariance it could factorise."
            cross = gram(*kernel, seen, new)
            explained = blas.dtrsm(1.0, factor, cross.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
            mean = blas.dtrsv(factor, self._y, lower=1) @ explained
            yield Conditioned(self._centre + self._scale * mean, kernel, new, explained, self._scale)

    def _on_points(self, operator: np.ndarray, at: np.ndarray) -> np.ndarray:
        """An operator on f at some scaled inputs, as one on the points that the kernel makes of them."""
        return operator

    def moments(self, x: np.ndarray, operator: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at = self.scaling.inputs(x)
        y = np.array(self._y)
        parts = []
        weights = np.ascontiguousarray(self._scale * self._on_points(operator, at))
        for some, sizes, seen, new in self._batches(at, draws):
            noise = self.noise[some]
            if self.has_square_root:
                parts.append(square_root.moments(seen.coordinates, sizes[0], noise, y, new.coordinates, weights))
            else:
                parts.append(moments(self.orders, *sizes, seen, new, noise, self.table.coupling, y, weights, NUGGET))
        means, covariances = map(np.concatenate, zip(*parts))
        means += self._centre * operator.sum(axis=1)
        if (left := np.isnan(means[:, 0])).any():
            means[left], covariances[left] = super().moments(x, operator, draws[left])
        return means, covariances

    def noise_sd(self, x: np.ndarray, draws: np.ndarray) -> np.ndarray:
        known = 0 if self.observations.errors is None else np.median(self.observations.errors)
        return np.repeat(np.hypot(self._scale * self.level[draws, None], known), len(x), axis=1)

    def row_noise(self, rows: np.ndarray, draws: np.ndarray | slice = slice(None)) -> np.ndarray:
        known = np.zeros(len(rows)) if self.observations.errors is None else self.observations.errors[rows]
        return np.hypot(self._scale * self.level[draws, None], known)

    def log_evidence(self) -> np.ndarray:
        evidence = np.full(self.count, -np.inf)
        for index, kernel, seen, new in self._each(self.table.x[:, :1], np.arange(self.count)):
            if exact := self._by_square_root(index, kernel, seen, new.coordinates[0]):
                evidence[index] = exact[0]
            elif (factor := self._factor(index, kernel, seen)) is not None:
                whitened = blas.dtrsv(factor, self._y, lower=1)
                constant = 0.5 * len(whitened) * np.log(2 * np.pi)
                evidence[index] = -0.5 * whitened @ whitened - np.log(factor.diagonal()).sum() - constant
        return evidence + self.table.leftover.log_density(np, self.level) - len(self._y) * np.log(self._scale)

    def leave_one_out(self, rows: np.ndarray) -> Mixture:
        draws = np.arange(self.count)
        if self.has_square_root:
            return self._square_root_leave_one_out(rows)
        if self.table.compression:
            return self.without_compressed(rows, self._interpolant(rows, draws), self.row_noise(rows))
        means, variances = np.empty((2, self.count, len(rows)))
        for index, kernel, seen, _ in self._each(self.table.x[:, :1], draws):
            means[index], variances[index] = self._dense_leave_one_out(index, kernel, seen, rows)
        return Mixture(means, variances)

    def _dense_leave_one_out(self, index: int, kernel: tuple, seen: Points, rows: np.ndarray) -> tuple:
        inverse = lapack.dtrtri(self._factor(index, kernel, seen), lower=1)[0]
        precision = np.sum(inverse[:, rows] ** 2, axis=0)
        mean = self.observations.y[rows] - self._scale * (inverse @ self._y) @ inverse[:, rows] / precision
        return mean, self._scale**2 * np.maximum(1 / precision - self.noise[index, rows] ** 2, 0)

    def _square_root_leave_one_out(self, rows: np.ndarray) -> Mixture:
        noise = self._scale * self.noise[:, rows]
        fitted = self.pointwise(self.observations.x[rows], np.arange(self.count))
        left_out = without_own_row(fitted, self.observations.y[rows], noise)
        # Where f passes almost exactly through a row, dividing it out leaves no digits, so refit without it.
        lost = fitted.variances > (1 - 1e-7) * noise**2
        for index, kernel, seen, _ in self._each(self.table.x[:, :1], np.arange(self.count)):
            u = seen.coordinates[0]
            amplitude = kernel[1][0]
            ratio = self.noise[index].min() / kernel[1][0]
            if square_root.is_spread(u):
                left_out.means[index], left_out.variances[index] = self._dense_leave_one_out(index, kernel, seen, rows)
                continue
            for k in np.flatnonzero(lost[index]):
                rest = np.arange(len(u)) != rows[k]
                _, mean, root = square_root.posterior(
                    u[rest], amplitude, self.noise[index, rest], self._y[rest], u[~rest], ratio
                )
                left_out.means[index, k] = self._centre + self._scale * mean[0]
                left_out.variances[index, k] = self._scale**2 * np.sum(root**2)
        return left_out

    @property
    def _compression(self) -> Compression:
        assert self.table.compression
        return self.table.compression

    @property
    def inducing(self) -> np.ndarray:
        return self.table.x.T * self.scaling.x_scale + self.scaling.x_centre

    def at_inducing(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of the scaled f there, for the first draw."""
        (f,) = self.gaussians(self.inducing, np.zeros(1, int))
        return (f.mean - self._centre) / self._scale, f.covariance(slice(None)) / self._scale**2

    def _interpolant(self, rows: np.ndarray, draws: np.ndarray) -> Mixture:
        """What the checked rows of a compressed table measure: not f, but f interpolated from the inducing points."""
        basis = self._compression.checked_basis[:, np.searchsorted(self._compression.checked_rows, rows)]
        means, variances = np.empty((2, len(draws), len(rows)))
        for k, gaussian in enumerate(self.gaussians(self.inducing, draws)):
            means[k] = self._centre + (gaussian.mean - self._centre) @ basis
            variances[k] = np.einsum("ij,ij->j", gaussian.covariance(slice(None)) @ basis, basis)
        return Mixture(means, variances.clip(0))

    def without_compressed(self, rows: np.ndarray, fitted: Mixture, noise: np.ndarray) -> Mixture:
        """The interpolant at a compressed table's `rows`, each without its own row."""
        kernels = self._each(self.table.x[:, :1], np.arange(self.count))
        nugget = NUGGET * np.array([[prior_variance(kernel[1], seen).max()] for _, kernel, seen, _ in kernels])
        noise = np.hypot(noise, 2 * self._scale * nugget**0.5)
        # A row's weight is only approximate here, and must not seem to exceed the whole.
        return without_own_row(fitted, self.observations.y[rows], np.maximum(noise, 1.001 * fitted.scales))

    def notes(self) -> list[str]:
        if not self.table.compression:
            return []
        return [f"The {len(self.observations):,} rows were fitted through a basis of {len(self._y)} inducing points."]

    def warnings(self) -> list[Alert]:
        alerts = []
        if self._floor_share() > 0.05:
            message = (
                f"The noise is at the numerical floor, {NUGGET**0.5:.0e} of the function's prior sd. "
                "The true noise may be smaller, and the intervals wider than they need be."
            )
            alerts.append(Alert("noise-floor", message))
        if self.table.compression and (symptom := self._coarseness()):
            message = f"The basis of {len(self._y)} points is too coarse: {symptom}."
            alerts.append(Alert("coarse-basis", f"{message} Raise basis_size, or use fewer inputs."))
        return alerts

    def _coarseness(self) -> str | None:
        """Any sign that a compressed table has too few inducing points."""
        if (missed := self._compression.missed_share) > 0.05:
            return f"about {missed:.0%} of what it counts as noise is shared by neighbouring rows"
        rows = self._compression.checked_rows.astype(int)
        draws = self.spread(8)
        excess = self.pointwise(self.observations.x[rows], draws).variances - self._interpolant(rows, draws).variances
        if np.median(excess / self.row_noise(rows, draws) ** 2) > 0.5:
            return "the model lets f vary between them about as much as the noise, or more"
        return None

    def _floor_share(self) -> float:
        """The typical share of the noise variance that is the numerical nugget."""
        if self.has_square_root:
            return 0.0
        shares = [
            np.median(1 / (1 + self.noise[index] ** 2 / (NUGGET * prior_variance(kernel[1], seen))))
            for index, kernel, seen, _ in self._each(self.table.x[:, :1], self.spread(20))
        ]
        return float(np.median(shares))
