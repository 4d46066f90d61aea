"""What the residuals say of a projection: a correction to it, or that it is contradicted.

The correction is the one-step posterior (Yiu, Fong, Holmes and Rousseau, arXiv 2306.06059). Each draw of f gives

    operator · f(target) + Σ weightᵢ (yᵢ − f(xᵢ)) + an error with the covariance that the residuals' sizes show.

So the model has to be right only about what the rows cannot say.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bestline.basics.batches import chunks, some_rows
from bestline.basics.errors import InputError
from bestline.gaussian.mixture import Empirical, Mixture
from bestline.gaussian.normal import square_root
from bestline.posterior.contracts import GaussianPosterior, Generative, Posterior
from bestline.projection.balance import exact_for_terms, misfit_kernel, smoother
from bestline.projection.functional import Functional, compress
from bestline.question.question import Quadrature, Question

# The misfit that the weights allow for, in sds of the noise. More would cost variance, and less would trust f more.
_MISFIT = 0.45
# Draws to average over. Many rows leave little doubt about the hyperparameters, and cost more.
_MOST_PROBES, _ROW_BUDGET = 8, 40_000
# The noise's variance is skewed over the draws, so its mean takes as many as fit in this many numbers.
_NOISE_BUDGET = 1_000_000
# More than Satterthwaite's 1: the floor steadies the variance, and the doubt about f has heavy tails of its own.
_FREEDOM_PER_ROW = 4
# The log likelihood ratio at which the residuals overrule the noise's shape: three sds.
_CLEAR = 4.5
# The further powers of the noise that are tried for that shape, and on how many rows.
_POWERS, _MOST_JUDGED = np.linspace(0, 2, 81), 10_000
# Fewer degrees of freedom would leave the error without a variance.
_LEAST_FREEDOM = 3


@dataclass(frozen=True)
class Residuals:
    """By term: `weights` on the sorted rows, the `shift` that the residuals then ask for, and its `covariance`."""

    weights: np.ndarray
    shift: np.ndarray
    covariance: np.ndarray
    freedom: np.ndarray
    # By row: y less f's mean.
    values: np.ndarray

    @classmethod
    def of(cls, posterior: Posterior, question: Question, rule: Quadrature, *, of_terms: bool = True) -> Self:
        """`of_terms` says that the rule's operator gives the formula's coefficients."""
        seen = question.observations.sorted
        count = int(np.clip(_ROW_BUDGET // max(len(seen), len(rule.x)), 1, _MOST_PROBES))
        probes = posterior.spread(5 * count if len(seen) < _ROW_BUDGET else 2)
        parts = [posterior.pointwise(seen.x[part], probes) for part in chunks(len(seen))]
        values, doubt = seen.y - np.hstack([f.mean for f in parts]), np.hstack([f.sd for f in parts]) ** 2
        if isinstance(posterior, GaussianPosterior) and posterior.trusts_residuals:
            weights, noise = _under_the_model(posterior, question, rule, count)
        else:  # A check must not take the model's word for which rows count.
            noise = np.ones(len(seen))
            kernel = misfit_kernel(seen, lambda x: np.full(len(x), _MISFIT))
            weights = smoother(kernel, seen.x, noise, rule.x, rule.operator)
        rest, leverage = values, np.zeros(len(seen))
        if of_terms:
            weights, rest, leverage = exact_for_terms(weights, values, noise, question.formula, seen)
        # A residual is short by the share that f took up. Where that is nearly all, only the model knows the noise.
        taken = np.clip(np.maximum(leverage, doubt / noise**2 * posterior.trusts_residuals), 0, 1)
        quieter = _quieter(rest, noise, 1 - taken)
        noise, doubt = noise * quieter, doubt * quieter**2
        squares = ((1 + taken) * rest) ** 2 + taken**2 * doubt
        covariance, shares = (weights * squares) @ weights.T, (weights * noise) ** 2
        if posterior.trusts_residuals:
            # The few rows that a term rests on are most often quieter than is usual, so the model's noise is a floor.
            # It counts only as far as the formula's terms leave it: the model takes a season that f misses for noise.
            left = np.sum((rest * quieter / noise) ** 2) / np.sum((values * quieter / noise) ** 2).clip(1e-300)
            floor = weights**2 @ ((1 - taken**2) * left * noise**2 + taken**2 * doubt)
            widening = np.sqrt(np.maximum(floor / np.diag(covariance).clip(1e-300), 1))
            covariance *= np.outer(widening, widening)
        freedom = np.maximum(_FREEDOM_PER_ROW * _effective(shares) * _lightness(squares / noise**2), _LEAST_FREEDOM)
        return cls(weights, weights @ values, covariance, freedom, values)


def _quieter(residuals: np.ndarray, noise: np.ndarray, free: np.ndarray) -> np.ndarray:
    """By row, at most 1: the share of its noise that is left, if the residuals clearly fan out more than the noise.

    The prior holds the noise's growth back, so over many decades the quietest rows are given far too much.
    `free` is how much of a row's noise its residual can show.
    """
    some = some_rows(len(noise), _MOST_JUDGED)
    logs = np.log(noise) - np.average(np.log(noise[some]), weights=free[some] + 1e-300)
    log_squares = np.log((residuals / noise)[some] ** 2 + 1e-300) - 2 * np.outer(_POWERS, logs[some])
    levels = special.logsumexp(log_squares, axis=1)
    gain = levels[0] - levels[best := levels.argmin()]
    # A few wild rows are no evidence of fanning, so heavy tails discount the likelihood ratio.
    evidence = free[some].sum() * gain / 2 * np.sqrt(_lightness(np.exp(log_squares[best] - levels[best])))
    return np.exp(special.expit(evidence - _CLEAR) * np.minimum(_POWERS[best] * logs - gain / 2, 0))


def _effective(shares: np.ndarray) -> np.ndarray:
    """Satterthwaite's count of the rows that a sum of these rests on."""
    shares = shares / shares.max(axis=-1, keepdims=True).clip(1e-300)
    return shares.sum(axis=-1) ** 2 / np.sum(shares**2, axis=-1).clip(1)


def _lightness(squares: np.ndarray) -> float:
    """How many normal rows each is worth in judging the noise's size: 2 / (kurtosis − 1).

    It is squared, since a sample from heavy tails understates its kurtosis about that much.
    """
    kurtosis = len(squares) / max(float(_effective(squares)), 1)
    return (2 / max(kurtosis - 1, 2)) ** 2


def residuals_of(posterior: Posterior, question: Question, rule: Quadrature) -> Residuals | None:
    """Weighted as this kind of posterior needs, if it has residuals at all."""
    if not isinstance(posterior, Generative):
        return Residuals.of(posterior, question, rule)
    return found[0] if (found := by_balance(posterior, question, rule)) else None


def by_balance(posterior: Generative, question: Question, rule: Quadrature) -> tuple[Residuals, bool] | None:
    """The residuals as the posterior weighs them, and whether it asks to be corrected by them."""
    seen = question.observations.sorted
    try:
        solver = question.formula.solver(seen.rows, np.full(len(seen), 1 / len(seen)), "the data")
    except InputError:
        return None
    probes = posterior.spread(int(np.clip(50 * _ROW_BUDGET // len(seen), 20, 400)))
    values = seen.y - np.hstack([posterior.pointwise(seen.x[part], probes).mean for part in chunks(len(seen))])
    terms = rule.solver.basis @ np.linalg.solve(rule.solver.to_terms, solver.to_terms), solver.basis
    if not (found := posterior.balance(rule.x, rule.operator, terms, values)):
        return None
    return Residuals(found.weights, found.weights @ values, found.covariance, found.freedom, values), found.is_needed


def _under_the_model(
    posterior: GaussianPosterior, question: Question, rule: Quadrature, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The smoother's weights for the model's own kernel and noise plus some misfit, and each row's noise sd."""
    seen, probes = question.observations.sorted, posterior.spread(count + 2)[1:-1]
    probes = probes if len(probes) else np.zeros(1, int)
    unknown, known = posterior.row_noise(np.arange(len(seen)), posterior.spread(max(_NOISE_BUDGET // len(seen), 1)))
    noise = np.sqrt(np.mean(unknown**2, axis=0) + known**2)
    misfit = misfit_kernel(seen, lambda x: _MISFIT * np.sqrt(np.mean(posterior.noise_sd(x, probes) ** 2, axis=0)))

    def weights(index: int) -> np.ndarray:
        def kernel(rows: np.ndarray, x: np.ndarray) -> np.ndarray:
            return posterior.prior_covariance(rows, x, index) + misfit(rows, x)

        return smoother(kernel, seen.x, noise, rule.x, rule.operator)

    return np.mean([weights(index) for index in probes], axis=0), noise


@dataclass(frozen=True)
class Corrected(Functional):
    """With the residuals' own error added: Student t, as a normal whose scale changes from draw to draw."""

    covariance: np.ndarray
    freedom: np.ndarray

    @classmethod
    def by(cls, residuals: Residuals, posterior: Posterior, question: Question, rule: Quadrature) -> Self:
        seen = question.observations.sorted
        # A row that is also a point of the target is one point, so that their weights cancel exactly.
        x, inverse = np.unique(np.vstack([rule.x, seen.x]), axis=0, return_inverse=True)
        operator = np.array(
            [np.bincount(inverse.ravel(), row) for row in np.hstack([rule.operator, -residuals.weights])]
        )
        plain = compress(posterior, x, operator)
        offset = plain.offset + residuals.weights @ seen.y + rule.offset
        return cls(plain.x, plain.operator, offset, plain.remainder, residuals.covariance, residuals.freedom)

    def _scales(self, draws: np.ndarray, count: int) -> np.ndarray:
        # Evenly spaced quantiles, in an order that owes nothing to the chains.
        shares = (np.random.default_rng(0).permutation(count)[draws, None] + 0.5) / count
        return np.sqrt(self.freedom / special.chdtri(self.freedom, shares))

    def mixture(self, posterior: Posterior, draws: np.ndarray) -> Mixture:
        if not isinstance(posterior, GaussianPosterior):
            return Empirical.of(self.moments(posterior, draws)[0])
        found, scales = self.of_f(posterior, draws), self._scales(draws, posterior.count)
        return replace(found, variances=found.variances + np.diag(self.covariance) * scales**2)

    def moments(self, posterior: Posterior, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (means, covariances), scales = super().moments(posterior, draws), self._scales(draws, posterior.count)
        if not isinstance(posterior, GaussianPosterior):  # Its draws must carry all the doubt.
            return means + self.rest(posterior.count, np.random.default_rng(0))[draws] - self.offset, covariances
        return means, covariances + self.covariance * scales[:, None] * scales[:, :, None]

    def rest(self, total: int, rng: np.random.Generator) -> np.ndarray:
        values, root = super().rest(total, rng), square_root(self.covariance)
        return values + rng.standard_normal((total, len(root))) @ root * self._scales(np.arange(total), total)
