"""A Gaussian process whose noise is a scale mixture that follows the inputs, and whose points may have echoes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from bestline.basics.batches import some_rows
from bestline.linalg.covariance import Covariance
from bestline.linalg.kernels import Points, correlate, gram
from bestline.linalg.mixture import Mixture
from bestline.linalg.normal import JointNormal, pick
from bestline.posterior.contracts import Conditionals
from bestline.posterior.debiasing import Linearisation
from bestline.posterior.process import Conditioned, ProcessPosterior, prior_variance
from bestline.question.linear import Solver
from bestline.question.question import Quadrature


def _folded(values: np.ndarray, echoed: np.ndarray) -> np.ndarray:
    """Values at a kernel's points, on the last axis, as values at the inputs: each echo is added to its own."""
    if not len(echoed):
        return values
    own = values[..., : -len(echoed)].copy()
    own[..., echoed] += values[..., -len(echoed) :]
    return own


def _some(points: Points, chosen: Any) -> Points:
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
        prior = _folded(prior_variance(self.kernel[1], self.points), self.echoed)
        if len(self.echoed):
            pairs = _some(self.points, self.echoed), _some(self.points, slice(len(prior), None))
            prior[self.echoed] += 2 * _paired(*self.kernel, *pairs)
        return np.maximum(prior - np.einsum("ij,ij->j", self.explained, self.explained), 0) * self.scale**2

    def covariance(self, chosen: np.ndarray | slice) -> np.ndarray:
        count = len(self.mean)
        rows = np.arange(count)[chosen]
        echoed = np.flatnonzero(np.isin(rows, self.echoed)) if len(self.echoed) else self.echoed
        left = _some(self.points, np.r_[rows, count + np.searchsorted(self.echoed, rows[echoed])])
        covariance = _folded(_folded(gram(*self.kernel, left, self.points), self.echoed).T, echoed).T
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


@dataclass(eq=False)
class ShapedPosterior(ProcessPosterior):
    """By sorted row: its known `errors`, and the `row_factor` on its noise by which a compression weighed it."""

    errors: np.ndarray
    row_factor: np.ndarray

    def is_debiased(self, rule: Quadrature, terms: Solver | None) -> bool:
        """Noise with heavy tails discounts outliers, which debiasing would undo."""
        return len(self.kernel.noise_factors()[0]) == 1

    @cached_property
    def noise(self) -> np.ndarray:
        sd = self.kernel.noise_sd(self.table.x, slice(None))
        factors = self.kernel.hyper.get("noise_factor", sd[:, :0])
        return np.hypot(sd * factors if factors.size else sd, self.table.errors)

    def gaussians(self, x: np.ndarray, draws: np.ndarray) -> Iterator[JointNormal]:
        echoed = self.kernel.echoed(self.scaling.inputs(x))
        for each in super().gaussians(x, draws):
            assert isinstance(each, Conditioned)
            mean = self._centre + _folded(each.mean - self._centre, echoed)
            yield _Echoed(mean, each.kernel, each.points, _folded(each.explained, echoed), each.scale, echoed)

    def _on_points(self, operator: np.ndarray, at: np.ndarray) -> np.ndarray:
        return np.hstack([operator, operator[:, self.kernel.echoed(at)]])

    def _ordinary_noise(self, x: np.ndarray, draws: np.ndarray | slice) -> np.ndarray:
        """Known errors aside."""
        return self._scale * self.kernel.noise_sd(self.scaling.inputs(x), draws)

    def noise_sd(self, x: np.ndarray, draws: np.ndarray, factor: Any = 1.0) -> np.ndarray:
        return np.hypot(factor * self._ordinary_noise(x, draws), np.median(self.errors))

    def row_noise(self, rows: np.ndarray, draws: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.hypot(self._ordinary_noise(self.observations.x[rows], draws), self.errors[rows])

    def measurements(self, x: np.ndarray, draws: np.ndarray, f: Mixture, replicates: int = 1) -> Mixture:
        factors, chances = self.kernel.noise_factors()
        # Each draw takes one of the noise factors, in proportion to their chances.
        steps = np.arange(max(len(draws), 200) if len(factors) > 1 else len(draws))
        shares = (steps * 0.6180339887498949 + 0.5) % 1
        cycle = steps % len(draws)
        factor = factors[np.searchsorted(np.cumsum(chances), shares).clip(max=len(factors) - 1), None]
        return Mixture(f.means[cycle], f.variances[cycle] + self.noise_sd(x, draws[cycle], factor) ** 2 / replicates)

    def draw_noise(self, rows: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        factors, chances = self.kernel.noise_factors()
        noise = self._ordinary_noise(self.observations.x[rows], draws)
        return rng.normal(0, np.hypot(noise * rng.choice(factors, noise.shape, p=chances), self.errors[rows]))

    def conditionals(self, rows: np.ndarray) -> Conditionals:
        factors, chances = self.kernel.noise_factors()
        f = self.leave_one_out(rows)
        noise = self._ordinary_noise(self.observations.x[rows], slice(None))
        sds = np.array([np.sqrt(f.variances + self.errors[rows] ** 2 + (factor * noise) ** 2) for factor in factors])
        return _MixedConditionals(self.observations.y[rows], f.means, sds, chances)

    def without_compressed(self, rows: np.ndarray, fitted: Mixture, noise: np.ndarray) -> Mixture:
        return super().without_compressed(rows, fitted, noise * self.row_factor[rows])

    def linearised(self) -> Linearisation:
        """With Nyström's features of the kernel at the median hyperparameters."""
        data = self.observations
        probes = self.spread(40)
        kernel = replace(self.kernel, hyper={name: np.median(v, axis=0)[None] for name, v in self.kernel.hyper.items()})

        def covariance(rows: np.ndarray, x: np.ndarray) -> np.ndarray:
            at = self.scaling.inputs(x)
            points, amplitudes, rates = kernel.process(np.hstack([self.scaling.inputs(rows), at]), np.zeros(1, int))
            points = Points(*(part[0] for part in points))
            pair = _some(points, slice(len(rows))), _some(points, slice(len(rows), None))
            return self._scale**2 * _folded(gram(self.orders, amplitudes[0], rates[0], *pair), kernel.echoed(at))

        def typical(sds: np.ndarray) -> np.ndarray:
            return np.sqrt(np.mean(sds**2, axis=0))

        noise = typical(self.row_noise(np.arange(len(data)), probes))
        candidates = some_rows(len(data), 400)
        among = covariance(data.x[candidates], data.x[candidates])
        chosen, factor = pick(among.__getitem__, np.diag(among), len(data) / noise[candidates] ** 2, 128, 0.01)

        def at(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            features = solve_triangular(factor[:, chosen], covariance(data.x[candidates[chosen]], x), trans="T")
            return features.T, typical(self.noise_sd(x, probes))

        return super().linearised()._replace(covariance=Covariance(noise**2), at=at)
