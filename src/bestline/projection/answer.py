"""The frozen record of a projection: the posterior over f, seen through a formula."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bestline.basics.alerts import Alert
from bestline.basics.batches import chunks, distinct_rows
from bestline.basics.errors import InputError
from bestline.basics.threads import single_blas_thread
from bestline.inference.result import Result
from bestline.linalg.mixture import Empirical, Mixture
from bestline.posterior.debiasing import Debiasing
from bestline.projection.censored import mostly_censored
from bestline.projection.debiased import Debiased, debiasing_for, terms_on_rows
from bestline.projection.functional import Functional, compress
from bestline.projection.guard import contradiction, moved_by_cycles
from bestline.projection.population import sampling_error
from bestline.projection.refinement import converged_rule, require_finite
from bestline.question.baselines import Classical, classical
from bestline.question.classical import LeastSquares
from bestline.question.linear import Solver
from bestline.question.question import Quadrature, Question

# The share of an answer's variance.
BEYOND_DATA_WARNING = 0.5
_BEYOND_DRAWS = 400


@dataclass(frozen=True, eq=False)
class Answer:
    """`functional` includes any `debiasing`. `quadrature_error` is in posterior sds."""

    result: Result
    question: Question
    rule: Quadrature
    quadrature_error: float
    functional: Functional
    distribution: Mixture
    debiasing: Debiasing | None

    @property
    def terms(self) -> list[str]:
        return self.question.formula.terms

    def linear(self, purpose: str) -> "Answer":
        """This answer, for a `purpose` that needs the coefficients in closed form."""
        return self

    def truth(self, plain: np.ndarray) -> np.ndarray:
        """The coefficients of an f for which `of_f` gives `plain`."""
        return plain

    def asked(self, question: Question) -> "Answer":
        """The same kind of answer to another question."""
        return linear_answer(self.result, question)

    def some_moments(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        return self.functional.moments(self.result.posterior, self.result.posterior.spread(most))

    @property
    def typical(self) -> np.ndarray:
        """The coefficients to print and plot the formula with."""
        return self.distribution.mean

    def band(self, rows: pd.DataFrame) -> Mixture:
        """The formula's value at each row."""
        formula = self.centred.question.formula
        means, covariances = self.centred.moments
        terms = formula.values(rows, "the rows")
        variances = np.einsum("pt,stu,pu->sp", terms, covariances, terms, optimize=True).clip(0)
        return type(self.distribution)(means @ terms.T + formula.known(rows, "the rows"), variances)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.functional.moments(self.result.posterior, np.arange(self.result.posterior.count))

    def summary(self, level: float) -> pd.DataFrame:
        return self.distribution.summary(self.terms, level)

    @cached_property
    @single_blas_thread
    def draws(self) -> np.ndarray:
        """Weighted least squares on each draw of f: (chain, draw, term)."""
        settings, values = self.result.settings, self.distribution.means
        if not isinstance(self.distribution, Empirical):
            values = self.functional.sample(self.result.posterior, settings.total, settings.rng("projection"))
        return values.reshape(settings.chains, settings.draws, -1)

    @cached_property
    @single_blas_thread
    def explained(self) -> float:
        """The share of f's variance over the target that the formula explains; negative if worse than a constant."""
        posterior, rule, weights = self.result.posterior, self.rule, self.rule.nodes.weights
        probes = posterior.spread(40 if len(weights) < 5000 else 8)
        means = np.empty((len(probes), len(weights)))
        uncertainty = np.zeros(len(probes))
        for part in chunks(len(weights)):
            f = posterior.pointwise(rule.x[part], probes)
            means[:, part] = f.means
            uncertainty = uncertainty + f.variances @ weights[part]
        # Uncertainty about f counts towards its variance, and towards the misfit unless the formula can absorb it.
        functional = compress(posterior, rule.x, np.vstack([weights, rule.solver.basis.T * weights]))
        absorbed = functional.mixture(posterior, probes).variances
        misfit = np.array([rule.solver.residuals(mean - rule.known) ** 2 @ weights for mean in means])
        misfit += np.maximum(uncertainty - absorbed[:, 1:].sum(axis=1), 0)
        variance = (means - (means @ weights)[:, None]) ** 2 @ weights + np.maximum(uncertainty - absorbed[:, 0], 0)
        return float(np.median(1 - misfit / variance)) if len(weights) > 1 and variance.all() else 1.0

    @cached_property
    def of_f(self) -> Functional:
        """The coefficients of f itself, without any debiasing."""
        if not isinstance(self.functional, Debiased):
            return self.functional
        return compress(self.result.posterior, self.rule.x, self.rule.operator).shifted(self.rule.offset)

    @cached_property
    def centred(self) -> "Answer":
        """The same formula about a round origin near the target, where inputs far from zero would cost it digits."""
        moved = self.question.formula.about(self.rule.nodes.rows, self.rule.nodes.weights)
        return self.asked(self.question.with_formula(moved)) if moved else self

    @cached_property
    @single_blas_thread
    def precision(self) -> np.ndarray:
        """For each coefficient, an sd to round it by, such that the formula keeps well within its own uncertainty."""
        rows = self.rule.nodes.rows
        weights = self.rule.nodes.weights
        means, covariances = self.some_moments(40)
        # The triangular factor has the same sums of squares as the rows, however many they are.
        terms = np.linalg.qr(self.question.formula.values(rows) * np.sqrt(weights)[:, None], mode="r")
        # Correlated coefficients cancel, so the formula can be far more certain than any one of its terms.
        variance = np.sum(terms.T @ terms * covariances.mean(axis=0)).clip(0)
        variance += np.sum((terms @ (means - means.mean(axis=0)).T) ** 2) / len(means)
        with np.errstate(all="ignore"):  # A curve's fixed coefficient has no term.
            return np.fmin(
                self.distribution.sd, 2 * np.sqrt(variance) / np.linalg.norm(terms, axis=0) / len(self.terms)
            )

    @property
    def fine_rule(self) -> Quadrature:
        """A rule can be exact for f and still too coarse to place the target's or the data's edges."""
        is_fine = len(self.rule.x) > 200 or not self.question.target.can_refine
        return self.rule if is_fine else self.question.quadrature(3)

    @cached_property
    @single_blas_thread
    def beyond_data(self) -> float:
        """The largest share of a coefficient's variance that comes from how f changes outside the observed ranges."""
        posterior, rule, x = self.result.posterior, self.fine_rule, self.result.observations.x
        nearest = rule.x.clip(x.min(axis=0), x.max(axis=0))
        is_outside = (nearest != rule.x).any(axis=1)
        if not is_outside.any():
            return 0.0
        draws = posterior.spread(_BEYOND_DRAWS)

        def variance(points: np.ndarray, operator: np.ndarray) -> np.ndarray:
            distinct, inverse = distinct_rows(points)
            merged = np.array([np.bincount(inverse, row) for row in operator])
            return compress(posterior, distinct, merged).mixture(posterior, draws).sd ** 2

        outside = rule.operator[:, is_outside]
        beyond = variance(np.vstack([rule.x[is_outside], nearest[is_outside]]), np.hstack([outside, -outside]))
        # Debiasing, and the sampling of a population, add to the uncertainty within the data.
        within = np.maximum(
            variance(nearest, rule.operator), self.functional.mixture(posterior, draws).sd ** 2 - beyond
        )
        return float(np.max((beyond / (beyond + within).clip(1e-300))[self.question.formula.slopes]))

    @cached_property
    @single_blas_thread
    def warnings(self) -> list[Alert]:
        result, question = self.result, self.question
        alerts = [*result.warnings, *question.target.warnings]
        alerts += mostly_censored(result.posterior, self.rule)
        alerts += moved_by_cycles(result.posterior, question, self.rule, self.distribution)
        # Sampling weights are meant to move the answer from f's own.
        if question.target.sampling_weights is not None:
            alerts += _unweighted() * (not self.debiasing)
        elif self.debiasing and result.posterior.is_correctable:
            pass  # Predictions allow for the residuals too.
        elif residuals := self.debiasing or result.posterior.debiasing(self.rule, terms_on_rows(question)):
            alerts += contradiction(residuals, self.distribution, question, is_debiased=bool(self.debiasing))
        if self.beyond_data > BEYOND_DATA_WARNING:
            message = (
                f"{self.beyond_data:.0%} of the answer's uncertainty lies beyond the data, where only the model's "
                "assumptions speak. Measure there, or narrow the target."
            )
            alerts.append(Alert("beyond-data", message))
        if self.quadrature_error > 0.1:
            message = (
                f"Averaging over the target is only accurate to {self.quadrature_error:.1f} posterior sd, because "
                "f or a term varies too quickly. Give the target as rows, and fewer of them for a GP of your own."
            )
            alerts.append(Alert("rough-average", message))
        return alerts

    @cached_property
    def least_squares(self) -> LeastSquares | None:
        data, weights, _ = self.question.relevant
        if np.ptp(data.shares()):
            weights = data.shares(weights)
        with suppress(InputError):
            return (
                None
                if self.question.link or data.sides.any() or not len(data)
                else LeastSquares(data, self.question.formula, 0, weights)
            )
        return None

    @cached_property
    @single_blas_thread
    def classical(self) -> Classical | None:
        data, weights, _ = self.question.relevant
        with suppress(InputError):
            return (
                None
                if not len(data)
                else classical(data, self.question.formula, self.question.link, weights, lambda: self.least_squares)
            )
        return None

    @property
    def baselines(self) -> dict[str, Classical | None]:
        """What is printed beside the answer, by name."""
        usual = "GLM" if self.question.link else "Tobit" if self.result.observations.sides.any() else "least squares"
        return {self.classical.name if self.classical else usual: self.classical}

    @property
    def projected(self) -> "Answer":
        """The projection that this answer is, or is read from."""
        return self


def _unweighted() -> list[Alert]:
    message = (
        "This answer is not debiased, so the sampling weights hold only for the inputs. It is biased if the chance of "
        "being sampled depends on anything else that goes with the response."
    )
    return [Alert("weights-not-applied", message)]


@single_blas_thread
def linear_answer(result: Result, question: Question) -> Answer:
    posterior = result.posterior
    require_finite(question, posterior)
    rule, functional, error = converged_rule(question, posterior, lambda rule: (rule.x, rule.operator, rule.offset))
    if debiasing := debiasing_for(posterior, question, rule, terms_on_rows(question)):
        functional = Debiased.by(debiasing, posterior, rule)
    if sample := question.target.sample:
        functional = Debiased.widened(functional, *sampling_error(posterior, question, sample, Solver.residuals))
    distribution = functional.mixture(posterior, np.arange(posterior.count))
    return Answer(result, question, rule, error, functional, distribution, debiasing)
