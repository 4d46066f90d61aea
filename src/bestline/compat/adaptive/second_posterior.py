"""Version 2's posterior, with the debiasing that its saved fits were answered by."""

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from bestline.basics.batches import chunks, some_rows
from bestline.compat.adaptive.posterior import ShapedPosterior, folded, some
from bestline.compat.adaptive.smoother import misfit_kernel, smoother
from bestline.linalg.kernels import Points, gram
from bestline.posterior.debiasing import Debiasing
from bestline.question.linear import Solver
from bestline.question.question import Quadrature

# The misfit that the weights allow for, in sds of the noise. More would cost variance, and less would trust f more.
_MISFIT = 0.45
# Draws to average over. Many rows leave little uncertainty about the hyperparameters, and cost more.
_MOST_PROBES, _ROW_BUDGET = 8, 40_000
# The noise's variance is skewed over the draws, so its mean takes as many as fit in this many numbers.
_NOISE_BUDGET = 1_000_000
# More than Satterthwaite's 1: the floor steadies the variance, and the uncertainty about f has heavy tails of its own.
_FREEDOM_PER_ROW = 4
# The log likelihood ratio at which the residuals overrule the noise's shape: three sds.
_CLEAR = 4.5
# The further powers of the noise that are tried for that shape, and on how many rows.
_POWERS, _MOST_JUDGED = np.linspace(0, 2, 81), 10_000
# Fewer degrees of freedom would leave the error without a variance.
_LEAST_FREEDOM = 3


class SecondPosterior(ShapedPosterior):
    def is_debiased(self, rule: Quadrature, terms: Solver | None) -> bool:
        return True

    def debiasing(self, rule: Quadrature, terms: Solver | None) -> Debiasing:
        seen = self.observations
        count = int(np.clip(_ROW_BUDGET // max(len(seen), len(rule.x)), 1, _MOST_PROBES))
        probes = self.spread(5 * count if len(seen) < _ROW_BUDGET else 2)
        parts = [self.pointwise(seen.x[part], probes) for part in chunks(len(seen))]
        values, doubt = seen.y - np.hstack([f.mean for f in parts]), np.hstack([f.sd for f in parts]) ** 2
        weights, noise = self._weights(rule, count)
        rest, leverage = values, np.zeros(len(seen))
        if terms:
            # Exact for the formula's terms, whose own pattern is then no part of the noise.
            q, r = np.linalg.qr(terms.basis / noise[:, None])
            solver = Solver(q * noise[:, None], noise**-2, terms.to_terms @ solve_triangular(r, np.eye(len(r))))
            weights = weights + solver.operator - (weights @ solver.basis) @ (solver.basis.T * solver.weights)
            rest, leverage = solver.residuals(values), np.sum(q**2, axis=1)
        # A residual is short by the share that f took up. Where that is nearly all, only the model knows the noise.
        taken = np.clip(np.maximum(leverage, doubt / noise**2), 0, 1)
        quieter = _quieter(rest, noise, 1 - taken)
        noise, doubt = noise * quieter, doubt * quieter**2
        squares = ((1 + taken) * rest) ** 2 + taken**2 * doubt
        covariance, shares = (weights * squares) @ weights.T, (weights * noise) ** 2
        # The few rows that a term rests on are most often quieter than is usual, so the model's noise is a floor.
        # It counts only as far as the formula's terms leave it: the model takes a season that f misses for noise.
        left = np.sum((rest * quieter / noise) ** 2) / np.sum((values * quieter / noise) ** 2).clip(1e-300)
        floor = weights**2 @ ((1 - taken**2) * left * noise**2 + taken**2 * doubt)
        widening = np.sqrt(np.maximum(floor / np.diag(covariance).clip(1e-300), 1))
        covariance *= np.outer(widening, widening)
        freedom = np.maximum(_FREEDOM_PER_ROW * _effective(shares) * _lightness(squares / noise**2), _LEAST_FREEDOM)
        return Debiasing(weights, covariance, freedom, values)

    def _weights(self, rule: Quadrature, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The smoother's weights for the model's own kernel and noise plus some misfit, and each row's noise sd."""
        seen, probes = self.observations, self.spread(count + 2)[1:-1]
        probes = probes if len(probes) else np.zeros(1, int)
        noise = self.row_noise(np.arange(len(seen)), self.spread(max(_NOISE_BUDGET // len(seen), 1)))
        noise = np.sqrt(np.mean(noise**2, axis=0))
        misfit = misfit_kernel(seen, lambda x: _MISFIT * np.sqrt(np.mean(self.noise_sd(x, probes) ** 2, axis=0)))

        def weights(index: int) -> np.ndarray:
            def kernel(rows: np.ndarray, x: np.ndarray) -> np.ndarray:
                return self._prior_covariance(rows, x, index) + misfit(rows, x)

            return smoother(kernel, seen.x, noise, rule.x, rule.operator)

        return np.mean([weights(index) for index in probes], axis=0), noise

    def _prior_covariance(self, rows: np.ndarray, x: np.ndarray, index: int) -> np.ndarray:
        """Between observed rows and any inputs, averaged over f's random turns beyond the data."""
        left, at = self.scaling.inputs(rows), self.scaling.inputs(x)
        hyper = {k: v[[index]] for k, v in self.hyper.items()} | dict.fromkeys(
            ("turn_below", "turn_above"), np.zeros(1)
        )
        points, amplitudes, rates = self.model.process(np.hstack([left, at]), hyper, self.data)
        kernel, points = (self.orders, amplitudes[0].copy(), rates[0].copy()), Points(*(part[0] for part in points))
        pair = some(points, slice(len(rows))), some(points, slice(len(rows), None))
        return self._scale**2 * folded(gram(*kernel, *pair), self.model.echoed(at, self.data))


def _quieter(residuals: np.ndarray, noise: np.ndarray, free: np.ndarray) -> np.ndarray:
    """By row, at most 1: the share of its noise that is left, if the residuals clearly fan out more than the noise.

    The prior holds the noise's growth back, so over many decades the quietest rows are given far too much.
    `free` is how much of a row's noise its residual can show.
    """
    judged = some_rows(len(noise), _MOST_JUDGED)
    logs = np.log(noise) - np.average(np.log(noise[judged]), weights=free[judged] + 1e-300)
    log_squares = np.log((residuals / noise)[judged] ** 2 + 1e-300) - 2 * np.outer(_POWERS, logs[judged])
    levels = special.logsumexp(log_squares, axis=1)
    gain = levels[0] - levels[best := levels.argmin()]
    # A few wild rows are no evidence of fanning, so heavy tails discount the likelihood ratio.
    evidence = free[judged].sum() * gain / 2 * np.sqrt(_lightness(np.exp(log_squares[best] - levels[best])))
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
