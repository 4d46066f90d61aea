"""A Gaussian process whose noise is a scale mixture that follows the inputs, and whose points may have echoes.

Beyond the data, f may be the sum of two of the kernel's points. The second, its echo, follows all the points.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from bestline.compat.adaptive.table import ShapedTable
from bestline.linalg.dense import NUGGET
from bestline.linalg.kernels import Points, correlate, gram
from bestline.linalg.mixture import Mixture
from bestline.linalg.moments import moments
from bestline.linalg.normal import Gaussian
from bestline.posterior.contracts import Conditionals, GaussianPosterior
from bestline.posterior.process import Conditioned, ProcessPosterior, prior_variance
from bestline.zoo.base import Values


def folded(values: np.ndarray, echoed: np.ndarray) -> np.ndarray:
    """Values at a kernel's points, on the last axis, as values at the inputs: each echo is added to its own."""
    if not len(echoed):
        return values
    own = values[..., : -len(echoed)].copy()
    own[..., echoed] += values[..., -len(echoed) :]
    return own


def some(points: Points, chosen: Any) -> Points:
    return Points(*(np.ascontiguousarray(part[..., chosen]) for part in points))


def _paired(orders: np.ndarray, amplitudes: np.ndarray, rates: np.ndarray, left: Points, right: Points) -> np.ndarray:
    """The diagonal of `gram`."""
    squares = np.sum((left.coordinates - right.coordinates) ** 2, axis=0)
    total, value, slope = np.zeros((3, len(squares)))
    for order, amplitude, rate in zip(orders, amplitudes, rates):
        correlate(order, rate, squares, value, slope, len(squares))
        total += amplitude**2 * value
    return total * left.envelope * right.envelope + np.sum(left.features * right.features, axis=0)


@dataclass(slots=True)
class _Echoed(Conditioned):
    echoed: np.ndarray

    def variance(self) -> np.ndarray:
        prior = folded(prior_variance(self.kernel[1], self.points), self.echoed)
        if len(self.echoed):
            pairs = some(self.points, self.echoed), some(self.points, slice(len(prior), None))
            prior[self.echoed] += 2 * _paired(*self.kernel, *pairs)
        return np.maximum(prior - np.einsum("ij,ij->j", self.explained, self.explained), 0) * self.scale**2

    def covariance(self, chosen: np.ndarray | slice) -> np.ndarray:
        count = len(self.mean)
        rows = np.arange(count)[chosen]
        echoed = np.flatnonzero(np.isin(rows, self.echoed)) if len(self.echoed) else self.echoed
        left = some(self.points, np.r_[rows, count + np.searchsorted(self.echoed, rows[echoed])])
        covariance = folded(folded(gram(*self.kernel, left, self.points), self.echoed).T, echoed).T
        covariance -= self.explained[:, chosen].T @ self.explained
        covariance *= self.scale**2
        return covariance


@dataclass(frozen=True)
class _MixedConditionals(Conditionals):
    """`sds` has the noise's factors on its first axis."""

    chances: np.ndarray

    def log_density(self) -> np.ndarray:
        each = (
            Conditionals(self.y, self.means, sds).log_density() + np.log(p) for sds, p in zip(self.sds, self.chances)
        )
        return reduce(np.logaddexp, each)

    def cdf(self) -> np.ndarray:
        return reduce(np.add, (p * special.ndtr((self.y - self.means) / s) for s, p in zip(self.sds, self.chances)))

    def simulate(self, total: int, rng: np.random.Generator) -> np.ndarray:
        chosen = rng.choice(len(self.chances), (1, total, len(self.y)), p=self.chances)
        return rng.normal(self.means, np.take_along_axis(self.sds, chosen, axis=0)[0])


@dataclass
class ShapedPosterior(ProcessPosterior):
    """`hyper` is every draw of the `model`'s hyperparameters, in scaled units."""

    table: ShapedTable
    model: Any
    data: Any
    hyper: Values

    def gaussians(self, x: np.ndarray, draws: np.ndarray) -> Iterator[Gaussian]:
        echoed = self.model.echoed(self.scaling.inputs(x), self.data)
        for g in super().gaussians(x, draws):
            assert isinstance(g, Conditioned)
            mean = self._centre + folded(g.mean - self._centre, echoed)
            yield _Echoed(mean, g.kernel, g.points, folded(g.explained, echoed), g.scale, echoed) if len(echoed) else g

    def moments(self, x: np.ndarray, operator: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at, y = self.scaling.inputs(x), np.array(self._y)
        weights = np.ascontiguousarray(
            self._scale * np.hstack([operator, operator[:, self.model.echoed(at, self.data)]])
        )
        parts = [
            moments(self.orders, *sizes, seen, new, self.noise[batch], self.table.coupling, y, weights, NUGGET)
            for batch, sizes, seen, new in self._batches(at, draws)
        ]
        means, covariances = map(np.concatenate, zip(*parts))
        means += self._centre * operator.sum(axis=1)
        if (left := np.isnan(means[:, 0])).any():
            means[left], covariances[left] = GaussianPosterior.moments(self, x, operator, draws[left])
        return means, covariances

    def _unknown(self, x: np.ndarray, draws: np.ndarray | slice) -> np.ndarray:
        """The ordinary noise sd, known errors aside."""
        hyper, terms = (
            {k: v[draws] for k, v in self.hyper.items()},
            self.model.noise_terms(self.scaling.inputs(x), self.data),
        )
        return self._scale * self.model.unknown_noise(np, hyper, terms)

    def _known(self, rows: np.ndarray) -> Any:
        return 0 if self.observations.errors is None else self.observations.errors[rows]

    def noise_sd(self, x: np.ndarray, draws: np.ndarray, factor: Any = 1.0) -> np.ndarray:
        known = 0 if self.observations.errors is None else np.median(self.observations.errors)
        return np.hypot(factor * self._unknown(x, draws), known)

    def row_noise(self, rows: np.ndarray, draws: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.hypot(self._unknown(self.observations.x[rows], draws), self._known(rows))

    def measurements(self, x: np.ndarray, draws: np.ndarray, f: Mixture, replicates: int = 1) -> Mixture:
        factors, chances = self.model.noise_factors()
        # Each draw takes one of the noise factors, in proportion to their chances.
        cycle = np.arange(max(len(draws), 200) if len(factors) > 1 else len(draws))
        shares, cycle = (cycle * 0.6180339887498949 + 0.5) % 1, cycle % len(draws)
        factor = factors[np.searchsorted(np.cumsum(chances), shares).clip(max=len(factors) - 1), None]
        return Mixture(f.means[cycle], f.variances[cycle] + self.noise_sd(x, draws[cycle], factor) ** 2 / replicates)

    def draw_noise(self, rows: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        (factors, chances), noise = self.model.noise_factors(), self._unknown(self.observations.x[rows], draws)
        return rng.normal(0, np.hypot(noise * rng.choice(factors, noise.shape, p=chances), self._known(rows)))

    def conditionals(self, rows: np.ndarray) -> Conditionals:
        (factors, chances), f = self.model.noise_factors(), self.leave_one_out(rows)
        noise, rest = self._unknown(self.observations.x[rows], slice(None)), f.variances + self._known(rows) ** 2
        sds = np.empty((len(factors), *noise.shape))
        for out, factor in zip(sds, factors):
            np.sqrt(rest + (factor * noise) ** 2, out=out)
        return _MixedConditionals(self.observations.y[rows], f.means, sds, chances)

    def log_evidence(self) -> np.ndarray:
        leftover, weights = self.table.leftover, self.model.noise_weights(np, self.hyper)
        shape = leftover.shaped_log_density(np, self.level, weights) - leftover.log_density(np, self.level)
        return super().log_evidence() + shape

    def without_compressed(self, rows: np.ndarray, fitted: Mixture, noise: np.ndarray) -> Mixture:
        assert self.table.compression
        return super().without_compressed(rows, fitted, noise * self.table.compression.row_factor[rows])

    def coarseness(self) -> str | None:
        assert self.table.compression
        if self.table.compression.misses_a_feature and self.table.compression.missed_share <= 0.05:
            return "the rows that it misses by most lie side by side, as at a step"
        return super().coarseness()
