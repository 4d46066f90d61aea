"""A projection with its debiasing step, which `posterior.debiasing` explains."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from bestline.basics.batches import distinct_rows
from bestline.basics.errors import InputError
from bestline.linalg.mixture import Mixture
from bestline.posterior.contracts import Posterior
from bestline.posterior.debiasing import Debiasing
from bestline.projection.functional import Functional, compress
from bestline.question.linear import Solver
from bestline.question.question import Quadrature, Question


def terms_on_rows(question: Question) -> Solver | None:
    """The formula on the sorted rows, if they determine it."""
    data = question.observations.sorted
    with suppress(InputError):
        return question.formula.solver(data.rows, np.full(len(data), 1 / len(data)), "the data")
    return None


def debiasing_for(posterior: Posterior, question: Question, rule: Quadrature, terms: Solver | None) -> Debiasing | None:
    """None if the user, or else the model, wants none."""
    sampling = question.target.sampling_weights
    if question.debias is None and sampling is None and not posterior.is_debiased(rule, terms):
        return None
    if question.debias is not None and not question.debias:
        return None
    debiasing = posterior.debiasing(rule, terms, sampling)
    if debiasing is None and question.debias:
        raise InputError("This answer cannot be debiased, since the fit has input_errors, or it is one group's own.")
    return debiasing


def _scales(df: np.ndarray, count: int) -> np.ndarray:
    # Evenly spaced quantiles, in an order that owes nothing to the chains.
    shares = (np.random.default_rng(0).permutation(count)[:, None] + 0.5) / count
    return np.sqrt(df / special.chdtri(df, shares))


def error_draws(covariance: np.ndarray, df: np.ndarray, total: int, rng: np.random.Generator) -> np.ndarray:
    # The symmetric root. Rounding would choose a pivoted one's first pivot, and with it all the draws.
    sd = np.sqrt(np.diag(covariance).clip(1e-300))
    values, vectors = np.linalg.eigh((covariance / sd / sd[:, None]).clip(-1, 1))
    root = vectors * np.sqrt(values.clip(0)) @ vectors.T * sd
    return rng.standard_normal((total, len(root))) @ root * _scales(df, total)


@dataclass(frozen=True)
class Debiased(Functional):
    """With the error of the residuals, or of a sampled target: Student t, as a normal whose scale changes by draw."""

    covariance: np.ndarray
    df: np.ndarray

    @classmethod
    def by(cls, debiasing: Debiasing, posterior: Posterior, rule: Quadrature) -> Self:
        data, weights = posterior.observations, debiasing.weights
        # A row that is also a point of the target is one point, so that their weights cancel exactly.
        x, inverse = distinct_rows(np.vstack([rule.x, data.x]))
        operator = np.array([np.bincount(inverse, row) for row in np.hstack([rule.operator, -weights])])
        plain = compress(posterior, x, operator)
        offset = plain.offset + weights @ (data.y if debiasing.response is None else debiasing.response) + rule.offset
        return cls(plain.x, plain.operator, offset, plain.remainder, debiasing.covariance, debiasing.df)

    @classmethod
    def widened(cls, functional: Functional, covariance: np.ndarray, df: np.ndarray) -> Self:
        """With a further independent error, and Satterthwaite's degrees of freedom for the two together."""
        if isinstance(functional, Debiased):
            own = np.diag(functional.covariance)
            further = np.diag(covariance)
            share = own / (own + further).clip(1e-300)
            df = 1 / (share**2 / functional.df + (1 - share) ** 2 / df)
            covariance = covariance + functional.covariance
        return cls(functional.x, functional.operator, functional.offset, functional.remainder, covariance, df)

    def mixture(self, posterior: Posterior, draws: np.ndarray) -> Mixture:
        of_f = self.of_f(posterior, draws)
        scales = _scales(self.df, posterior.count)[draws]
        return Mixture(of_f.means, of_f.variances + np.diag(self.covariance) * scales**2)

    def moments(self, posterior: Posterior, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, covariances = super().moments(posterior, draws)
        scales = _scales(self.df, posterior.count)[draws]
        return means, covariances + self.covariance * scales[:, None] * scales[:, :, None]

    def rest(self, total: int, rng: np.random.Generator) -> np.ndarray:
        return super().rest(total, rng) + error_draws(self.covariance, self.df, total, rng)
