"""The one debiasing step, adapted from the one-step posterior of Yiu, Fong, Holmes and Rousseau (arXiv 2306.06059).

For a quantity that is linear in f, each draw gives

    operator · f(target) + Σ weightᵢ (yᵢ − f(xᵢ)) + an error with the covariance that the residuals' sizes show.

So the model has to be right only about what the rows cannot say. The debiasing weights are a smoother's: the least
noise that keeps the error small for functions like the model's f, and for the remainder that it may have missed.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import cho_solve, solve_triangular

from bestline.basics.batches import in_parts, some_rows, summed
from bestline.linalg.covariance import Covariance
from bestline.posterior.linearisation import Linearisation, with_prior
from bestline.posterior.remainder import Remainder
from bestline.posterior.robust_error import robust_error, widest
from bestline.question.linear import Solver

# The least remainder that the weights allow for, in sds of the noise: a sum over many rows feels what they cannot show.
MISFIT = 0.45
# Lines may be missed by this much, so they are hardly shrunk, in the formula or not.
LINE_MISFIT = 3.0
_SAMPLE, _MOST_KEPT = 400, 20_000
# How often chance may make a shift significant in one answer. It must also matter, which is far rarer.
_FALSE_ALARMS = 0.05
# The shift matters if it is this many sds of the answer, and so would leave its 95% interval.
_MATTERS = 2.0


@dataclass(frozen=True)
class Debiasing:
    """By quantity: `weights` on the sorted rows, and their error's `covariance` and degrees of freedom, `df`."""

    weights: np.ndarray
    covariance: np.ndarray
    df: np.ndarray
    # By row: y less f's mean; or a working residual, which is the `response` less that mean.
    residuals: np.ndarray
    response: np.ndarray | None = None

    @property
    def shift(self) -> np.ndarray:
        return self.weights @ self.residuals

    def excess(self, sd: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Above 1 where the shift of an answer with this `sd` is beyond chance, and enough to matter."""
        limit = special.stdtrit(self.df, 1 - _FALSE_ALARMS / 2 / len(sd))
        # Where f is known to rounding error, so are the residuals.
        rounding = 1e-9 * np.abs(self.weights) @ np.abs(y)
        # As in Hausman's test, the shift does not vary by what the answer itself has taken up.
        variance = np.diag(self.covariance)
        by_chance = limit * np.sqrt(np.maximum(variance - sd**2, variance / 4))
        return np.abs(self.shift) / np.maximum(by_chance, _MATTERS * sd).clip(rounding + 1e-300)


class _Features(NamedTuple):
    """Side by side: `own`; `noise_sd` × `kernel` · `whitening`; and `lines`. A product need not form that."""

    own: np.ndarray
    noise_sd: np.ndarray
    kernel: np.ndarray
    whitening: np.ndarray
    lines: np.ndarray

    def whole(self) -> np.ndarray:
        return np.hstack([self.own, self.kernel @ self.whitening * self.noise_sd, self.lines])

    def times(self, values: np.ndarray) -> np.ndarray:
        own, misfit, lines = np.split(values, np.cumsum([self.own.shape[1], len(self.whitening)]))
        return self.own @ own + self.noise_sd * (self.kernel @ (self.whitening @ misfit)) + self.lines @ lines

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        misfit = self.whitening.T @ (self.kernel.T @ (self.noise_sd * values))
        return np.vstack([self.own.T @ values, misfit, self.lines.T @ values])


class Debiaser:
    """What every question shares, worked out once.

    With `sampling` weights, each row counts in proportion to its own, so the residuals stand for the population's.
    """

    def __init__(self, model: Linearisation, remainder: Remainder, sampling: np.ndarray | None = None) -> None:
        self._model = model
        self._remainder = replace(remainder, variances=np.maximum(remainder.variances, [0, MISFIT**2, 0]))
        self._shown = remainder.noise_share * remainder.variances.sum() / self._remainder.variances.sum()
        self._centre, self._sd = model.x.mean(axis=0), model.x.std(axis=0)
        features, noise_sd = model.at(model.x[some_rows(len(model.x), _SAMPLE)])
        self._own = slice(features.shape[1])
        self._rest = slice(self._own.stop, self._own.stop + len(self._remainder.inducing))
        self._typical = np.median(noise_sd)
        # Rows that share effects are whitened together. Others are kept only while they are few.
        is_kept = model.covariance.root is not None or len(model.x) <= _MOST_KEPT
        self._kept = self._features(model.x) if is_kept else None
        self._noise = model.covariance if sampling is None else model.covariance.weighted(sampling)
        # What the groups' levels may share with their mean inputs, as standard normals times these columns.
        self.confounding = model.x[:, :0]
        if model.group_means is not None and model.group_means.size:
            self.confounding = model.group_means * self._gaps(model.group_means)
            self._model = model._replace(covariance=model.covariance.plus(self.confounding))
            self._noise = self._noise.plus(self.confounding)
        parts = self._on_rows(lambda features, noise: (white := noise.whiten(features.whole())).T @ white)
        self._factor = with_prior(reduce(np.add, parts))

    def _gaps(self, group_means: np.ndarray) -> np.ndarray:
        """How far the slopes between groups are from those within them, by Mundlak's regression.

        The weights then allow for gaps of that size. So the answer is the slope within groups, and comparisons between
        groups count only as far as they agree with it.
        """
        assert self._kept
        white = self._noise.whiten(np.column_stack([self._kept.whole(), group_means, self._model.residuals]))
        terms = white[:, :-1]
        residuals = white[:, -1]
        return cho_solve((with_prior(terms.T @ terms), True), residuals @ terms)[-group_means.shape[1] :]

    def _features(self, x: np.ndarray) -> _Features:
        own, noise_sd = self._model.at(x)
        lines = LINE_MISFIT * self._typical * np.column_stack([np.ones(len(x)), (x - self._centre) / self._sd])
        return _Features(own, noise_sd[:, None], self._remainder.kernel(x), self._remainder.whitening, lines)

    def _summed_on_rows(self, values: np.ndarray) -> np.ndarray:
        """featuresᵀ · `values`"""
        if self._kept is not None:
            return self._kept.transposed_times(values)
        x = self._model.x
        return summed(lambda part: self._features(x[part]).transposed_times(values[part]), len(x))

    def _on_rows[T](self, work: Callable[[_Features, Covariance], T]) -> Iterable[T]:
        """`work` on the features and the noise of each block of rows."""
        x, noise = self._model.x, self._noise
        if self._kept is not None:
            return [work(self._kept, noise)]
        return in_parts(lambda part: work(self._features(x[part]), Covariance(noise.variance[part])), len(x))

    @cached_property
    def _spread(self) -> np.ndarray:
        """A square root of f's posterior covariance at the rows. Where they are independent, each one's sd will do."""
        inverse = solve_triangular(self._factor[self._own, self._own], np.eye(self._own.stop), lower=True)

        def root(part: slice) -> np.ndarray:
            spread = (self._kept.own[part] if self._kept else self._model.at(self._model.x[part])[0]) @ inverse.T
            return spread if self._model.clusters else np.linalg.norm(spread, axis=1, keepdims=True)

        return np.vstack([*in_parts(root, len(self._model.x))])

    def __call__(self, x: np.ndarray, operator: np.ndarray, terms: Solver | None, without: Any = ()) -> Debiasing:
        """For operator · f(`x`), `without` some of its features. For a formula, `terms` is that formula on the rows."""
        model, noise, spread = self._model, self._noise, self._spread
        wanted = summed(lambda part: self._features(x[part]).transposed_times(operator[:, part].T), len(x))
        wanted[list(without)] = 0
        solved = cho_solve((self._factor, True), wanted)
        rest = model.residuals
        weights = np.vstack([*self._on_rows(lambda features, some: some.solve(features.times(solved)))])
        roots = [spread]
        if terms:
            # Exact for the formula's terms, whose own pattern is then no part of the noise.
            inverse = solve_triangular(np.linalg.qr(noise.whiten(terms.basis), "r"), np.eye(terms.basis.shape[1]))
            basis = terms.basis @ inverse
            estimator = noise.solve(basis)
            weights += estimator @ (terms.to_terms @ inverse - weights.T @ basis).T
            rest = rest - basis @ (rest @ estimator)
            roots = [spread, basis]
        clusterings = model.clusters or [np.arange(len(rest))]
        covariance, df = widest([robust_error(model, units, weights, rest, roots) for units in clusterings])
        # What the weights leave unbalanced of the remainder is a bias of unknown sign.
        imbalance = (wanted - self._summed_on_rows(weights))[self._rest]
        bias = self._shown * imbalance.T @ imbalance
        if model.nuisance is not None:
            bias += (moved := weights.T @ model.nuisance) @ moved.T
        return Debiasing(weights.T, covariance + bias, df, model.residuals, model.response)
