"""What a model's features may have missed: a Gaussian process over all inputs at once, fitted to the residuals.

It is always there. The residuals decide only how large it is, and over what distances it changes.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np
from scipy import special
from scipy.linalg import cholesky, lapack, solve_triangular

from bestline.basics.batches import some_rows
from bestline.data.spread import asinh_warping
from bestline.linalg.covariance import Covariance
from bestline.linalg.table import steady
from bestline.posterior.linearisation import Linearisation, with_prior

# The lengths of its Matérn 3/2 kernels, in sds of the warped inputs. Each is as likely beforehand.
LENGTHS = (0.4, 1.0, 2.5)
# The centre and spread of the logarithm of its sd, over the noise's.
SIZE = (-1.5, 1.0)
_SIZES = np.exp(np.arange(-5, 4, 0.25))
# Inducing points: as many as this much arithmetic allows, within these bounds.
_WORK, _FEWEST_INDUCING, _MOST_INDUCING = 4e8, 128, 600
_MOST_ROWS = 20_000


@dataclass(frozen=True)
class _Space:
    """The inputs as the kernels see them: warped, stretched by their relevance, and level beyond the data."""

    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    width: np.ndarray
    stretch: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, relevance: np.ndarray | float) -> Self:
        centre, width = np.transpose([asinh_warping(values) for values in x.T])
        # A fifth is shared evenly, since an input that does little by itself may do more beside others.
        shares = np.ones(x.shape[1]) * relevance + np.mean(relevance) / 4 + 1e-100
        stretch = np.sqrt(3 * shares / shares.sum()) / np.arcsinh((x - centre) / width).std(axis=0)
        return cls(x.min(axis=0), x.max(axis=0), centre, width, stretch)

    def distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        from scipy.spatial.distance import cdist

        warped = (np.arcsinh((x.clip(self.low, self.high) - self.centre) / self.width) for x in (left, right))
        return cdist(*(steady(each * self.stretch) for each in warped))


def _matern(distances: np.ndarray, length: float) -> np.ndarray:
    # In place, since most of a long table's time goes here.
    scaled = distances / -length
    correlation = np.exp(scaled)
    correlation *= np.subtract(1, scaled, out=scaled)
    return correlation


@dataclass(frozen=True)
class Remainder:
    """In units of each row's noise: `kernel` · `whitening` · standard normals, and a `leftover` between the `inducing`
    points. Its kernel is the sum of one for each length, with these `variances`. It leaves `noise_share` of the noise.
    """

    space: _Space
    inducing: np.ndarray
    variances: np.ndarray
    noise_share: float = 1.0

    def kernel(self, x: np.ndarray) -> np.ndarray:
        """(points, inducing points)"""
        distances = self.space.distances(x, self.inducing)
        pairs = zip(self.variances, LENGTHS)
        return reduce(np.add, (variance * _matern(distances, length) for variance, length in pairs if variance))

    @cached_property
    def whitening(self) -> np.ndarray:
        identity = np.eye(len(self.inducing))
        factor = cholesky(self.kernel(self.inducing) + 1e-9 * self.variances.sum() * identity, check_finite=False)
        return lapack.dtrtri(factor)[0]

    def features(self, x: np.ndarray) -> np.ndarray:
        return self.kernel(x) @ self.whitening

    def leftover(self, features: np.ndarray) -> np.ndarray:
        """The variance that these `features` lack, at each of their points."""
        return np.maximum(self.variances.sum() - np.sum(features**2, axis=1), 0)


def _inducing(space: _Space, x: np.ndarray) -> np.ndarray:
    """By pivoted Cholesky, until what is left is far below the noise of all the rows together."""
    candidates = np.unique(x[np.r_[some_rows(len(x), _MOST_INDUCING), x.argmin(axis=0), x.argmax(axis=0)]], axis=0)
    correlation = steady(_matern(space.distances(candidates, candidates), min(LENGTHS)))
    _, pivots, rank, _ = lapack.dpstrf(correlation, tol=0.1 / len(x))
    most = int(np.clip(np.sqrt(_WORK / len(x)), _FEWEST_INDUCING, _MOST_INDUCING))
    return candidates[pivots[: min(rank, most)] - 1]


def fitted_remainder(model: Linearisation) -> Remainder:
    """With the posterior mean of its kernel, by quadrature over its length and size.

    The model's own weights are integrated out, and so is the noise's level, which has taken up whatever f missed.
    """
    x, residuals, noise = model.x, model.residuals, model.covariance
    space = _Space.of(x, model.relevance)
    inducing = _inducing(space, x)
    if noise.root is None and len(x) > _MOST_ROWS:
        chosen = some_rows(len(x), _MOST_ROWS)
        x, residuals, noise = x[chosen], residuals[chosen], Covariance(noise.variance[chosen])
    features, unit = model.at(x)
    own = noise.whiten(features)
    residuals = noise.whiten(residuals[:, None])[:, 0]
    factor = with_prior(own.T @ own)
    # What a second fit of the model's own weights would take from the residuals.
    refit = solve_triangular(factor, residuals @ own - model.mean, lower=True)
    squares = max(residuals @ residuals + np.sum(np.square(model.mean)) - refit @ refit, 1e-300)
    # Tight repeats that were made to count as one measurement leave that much less to go by.
    count = min(len(x), squares)

    log_evidence, left = [], []
    for variances in np.eye(len(LENGTHS)):
        one = noise.whiten(unit[:, None] * Remainder(space, inducing, variances).features(x))
        shared = solve_triangular(factor, own.T @ one, lower=True)
        information, vectors = np.linalg.eigh(one.T @ one - shared.T @ shared)
        scores = (residuals @ one - refit @ shared) @ vectors
        growth = 1 + np.outer(_SIZES**2, information.clip(0))
        left.append(np.maximum(1 - _SIZES**2 * np.sum(scores**2 / growth, axis=1) / squares, 1e-6))
        log_evidence.append(-(np.log(growth).sum(axis=1) + count * np.log(left[-1])) / 2)
    chances = special.softmax(np.array(log_evidence) - ((np.log(_SIZES) - SIZE[0]) / SIZE[1]) ** 2 / 2)
    noise_share = float(np.sum(chances * left))
    return Remainder(space, inducing, (chances * left) @ _SIZES**2 / noise_share, noise_share)
