"""The one debiasing step, adapted from the one-step posterior of Yiu, Fong, Holmes and Rousseau (arXiv 2306.06059).

For a quantity that is linear in f, each draw gives

    operator · f(target) + Σ weightᵢ (yᵢ − f(xᵢ)) + an error with the covariance that the residuals' sizes show.

So the model has to be right only about what the rows cannot say. The debiasing weights are a smoother's: the least
noise that keeps the error small for functions like the model's f, and for any misfit of a fraction of the noise.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import cho_solve, cholesky, solve_triangular

from bestline.basics.batches import in_parts, some_rows, summed
from bestline.data.spread import asinh_warping
from bestline.linalg.covariance import Covariance
from bestline.linalg.normal import pick
from bestline.question.linear import Solver

# The misfit that the weights allow for, in sds of the noise. More would cost variance, and less would trust f more.
MISFIT = 0.45
# Lines may be missed by much more, so that they are hardly shrunk, whether or not the formula has them.
LINE_MISFIT = 3.0
_CANDIDATES, _MOST_INDUCING, _MOST_KEPT = 400, 128, 20_000
# More than Satterthwaite's 1: the floor steadies the variance, and f's own uncertainty has heavy tails too.
DF_PER_UNIT = 4
# Fewer degrees of freedom would leave the error without a variance.
_LEAST_DF = 3
# How seldom chance would give a formula's terms as much of the residuals as counts as a pattern.
_BY_CHANCE = 0.005
# How often chance may make a shift significant in one answer. It must also matter, which is far rarer.
_FALSE_ALARMS = 0.05
# The shift matters if it is this many sds of the answer, and so would leave its 95% interval.
_MATTERS = 2.0


class Linearisation(NamedTuple):
    """A Gaussian approximation to a model, on the response's scale: all that debiasing asks of it.

    The rows are at `x`, with these `residuals` and this `covariance`. For any inputs, `at` gives the features that f
    is a priori a standard normal sum of, and a measurement's sd. Rows in different clusters share little, and
    `clusters` lists each crossed way of forming them. Without any, no two rows share anything.
    """

    x: np.ndarray
    residuals: np.ndarray
    covariance: Covariance
    at: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    clusters: Sequence[np.ndarray] = ()
    # The working response, where the likelihood's score is not in proportion to y less f.
    response: np.ndarray | None = None
    # Each group's mean inputs, which its level may go with, scaled to the largest effect that is plausible.
    group_means: np.ndarray | None = None
    # If the clusters are only stretches of one series, that of each of its effects.
    stretches: np.ndarray | None = None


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


def misfit_features(x: np.ndarray) -> tuple[Callable[[np.ndarray], list[np.ndarray]], np.ndarray]:
    """Matérn 3/2 through inducing points, with a length of one sd of each warped input, level beyond `x`; and lines.

    Returns a function for the two, each (points, features), and the matrix that the first is to be multiplied by.
    """
    from scipy.spatial.distance import cdist

    centre, width = np.transpose([asinh_warping(values) for values in x.T])
    low = x.min(axis=0)
    high = x.max(axis=0)
    length = np.arcsinh((x - centre) / width).std(axis=0) * np.sqrt(x.shape[1] / 3)
    mean = x.mean(axis=0)
    sd = x.std(axis=0)

    def kernel(*pair: np.ndarray) -> np.ndarray:
        distance = cdist(*(np.arcsinh((points.clip(low, high) - centre) / width) / length for points in pair))
        correlation = -distance
        np.exp(correlation, out=correlation)
        distance += 1
        correlation *= distance
        return correlation

    candidates = np.unique(x[np.r_[some_rows(len(x), _CANDIDATES), x.argmin(axis=0), x.argmax(axis=0)]], axis=0)
    # Until what is left is far below the noise of all the rows together.
    covariance = kernel(candidates, candidates)
    ones = np.ones(len(candidates))
    chosen, factor = pick(covariance.__getitem__, ones, len(x) * MISFIT**2 * ones, _MOST_INDUCING, 0.01)
    whitening = MISFIT * solve_triangular(factor[:, chosen], np.eye(len(chosen)))

    def features(at: np.ndarray) -> list[np.ndarray]:
        return [kernel(candidates[chosen], at).T, LINE_MISFIT * np.column_stack([np.ones(len(at)), (at - mean) / sd])]

    return features, whitening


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


def _with_prior(precision: np.ndarray) -> np.ndarray:
    """The lower Cholesky factor, under standard normal priors. The nudge keeps it whole on data exact to rounding."""
    return cholesky(precision + np.diag(1 + 1e-13 * np.diag(precision)), lower=True, check_finite=False)


class Debiaser:
    """What every question shares, worked out once.

    With `sampling` weights, each row counts in proportion to its own, so the residuals stand for the population's.
    """

    def __init__(self, model: Linearisation, sampling: np.ndarray | None = None) -> None:
        self._model = model
        self._misfit, self._whitening = misfit_features(model.x)
        features, noise_sd = model.at(model.x[some_rows(len(model.x), _CANDIDATES)])
        self._own = slice(features.shape[1])
        self._typical = np.median(noise_sd)
        # Rows that share effects are whitened together. Others are kept only while they are few.
        is_kept = model.covariance.root is not None or len(model.x) <= _MOST_KEPT
        self._kept = self._features(model.x) if is_kept else None
        self._noise = model.covariance if sampling is None else model.covariance.weighted(sampling)
        if model.group_means is not None and model.group_means.size:
            confounding = model.group_means * self._gaps(model.group_means)
            self._model = model._replace(covariance=model.covariance.plus(confounding))
            self._noise = self._noise.plus(confounding)
        parts = self._on_rows(lambda features, noise: (white := noise.whiten(features.whole())).T @ white)
        self._factor = _with_prior(reduce(np.add, parts))

    def _gaps(self, group_means: np.ndarray) -> np.ndarray:
        """How far the slopes between groups are from those within them, by Mundlak's regression.

        The weights then allow for gaps of that size. So the answer is the slope within groups, and comparisons between
        groups count only as far as they agree with it.
        """
        assert self._kept
        white = self._noise.whiten(np.column_stack([self._kept.whole(), group_means, self._model.residuals]))
        terms = white[:, :-1]
        residuals = white[:, -1]
        return cho_solve((_with_prior(terms.T @ terms), True), residuals @ terms)[-group_means.shape[1] :]

    def _features(self, x: np.ndarray) -> _Features:
        own, noise_sd = self._model.at(x)
        kernel, lines = self._misfit(x)
        return _Features(own, noise_sd[:, None], kernel, self._whitening, self._typical * lines)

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

    def __call__(self, x: np.ndarray, operator: np.ndarray, terms: Solver | None) -> Debiasing:
        """For operator · f(`x`). If those are a formula's coefficients, `terms` is that formula on the rows."""
        model, noise, spread = self._model, self._noise, self._spread
        wanted = summed(lambda part: self._features(x[part]).transposed_times(operator[:, part].T), len(x))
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
        errors = [_error(model, units, weights, rest, roots) for units in model.clusters or [np.arange(len(rest))]]
        return Debiasing(weights.T, *widest(errors), model.residuals, model.response)


def widest(errors: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Of a covariance and degrees of freedom by each clustering: the largest variances, and the fewest degrees."""
    variances = np.array([np.diag(covariance) for covariance, _ in errors]).clip(1e-300)
    ratios = variances / variances.max(axis=0)
    best = ratios.mean(axis=1).argmax()
    widening = ratios[best] ** -0.5
    return errors[best][0] * np.outer(widening, widening), np.min([df for _, df in errors], axis=0)


def _error(
    model: Linearisation, units: np.ndarray, weights: np.ndarray, rest: np.ndarray, roots: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of weightsᵀ · noise, robustly by unit (a row or a cluster), and its degrees of freedom.

    `roots` are square roots of the covariance that the rows leave in f, and in the formula's terms.
    """
    from scipy.sparse import csr_array

    after, before = np.sum(model.covariance.whiten(np.column_stack([rest, model.residuals])) ** 2, axis=0)
    spread = model.covariance.times(weights)
    if model.stretches is not None:
        # Neighbouring stretches share the series' level, but not its innovations, so the sum is split by those.
        whiten = model.covariance.whiten
        units = np.r_[units, model.stretches]
        weights = spread = whiten(spread)
        rest = whiten(rest[:, None])[:, 0]
        roots = [whiten(root) for root in roots]
    members = csr_array((np.ones(len(rest)), (units, np.arange(len(rest)))))
    by_model = (members @ (weights * spread)).clip(0)
    if not model.clusters:
        absorbed = [np.sum(root**2, axis=1) / model.covariance.variance for root in roots]
    else:
        shares = 1 / by_model.sum(axis=0).clip(1e-300)
        each = ([np.sum((members @ (w[:, None] * root)) ** 2, axis=1) for w in weights.T] for root in roots)
        absorbed = [shares @ variances / (by_model @ shares).clip(1e-300) for variances in each]
    # A residual is short by the unit's leverage. Where that is nearly 1, only the model knows the noise.
    leverage = np.max(absorbed, axis=0).clip(0, 1)
    seen = (1 + leverage)[:, None] * (members @ (weights * rest[:, None]))
    unseen = leverage**2 * absorbed[0].clip(0, 1)
    covariance = seen.T @ seen + (weights.T * unseen[units]) @ spread
    # The few units that a term rests on are most often quieter than is usual, so the model's noise is a floor.
    # But the model takes a season that f misses for noise. What the formula's terms explain beyond chance is none.
    is_pattern = special.expit(before - after - special.chdtri(roots[-1].shape[1], _BY_CHANCE))
    floor = (1 - is_pattern * (1 - after / max(before, 1e-300))) * by_model.sum(axis=0)
    widening = np.sqrt(np.maximum(floor / np.diag(covariance).clip(1e-300), 1))
    standardised = np.mean(seen**2 / by_model.clip(1e-300), axis=1) + unseen
    df = degrees_of_freedom(by_model.T, standardised[by_model.all(axis=1)])
    return (covariance + covariance.T) / 2 * np.outer(widening, widening), df


def degrees_of_freedom(shares: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Of a variance to which the units should add these `shares`, if their standardised errors have these `squares`."""
    return np.maximum(DF_PER_UNIT * _effective(shares) * _lightness(squares), _LEAST_DF)


def _effective(shares: np.ndarray) -> np.ndarray:
    """Satterthwaite's count of the units that a sum of these rests on."""
    shares = shares / shares.max(axis=-1, keepdims=True, initial=1e-300)
    return shares.sum(axis=-1) ** 2 / np.sum(shares**2, axis=-1).clip(1)


def _lightness(squares: np.ndarray) -> float:
    """How many normal units each is worth in judging the noise's size: 2 / (kurtosis − 1).

    It is squared, since a sample from heavy tails understates its kurtosis about that much.
    """
    kurtosis = len(squares) / max(float(_effective(squares)), 1)
    return (2 / max(kurtosis - 1, 2)) ** 2
