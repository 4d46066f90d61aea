"""Project each draw of f onto a formula through a link.

Its coefficients solve E[terms × (f − inverse link of the formula)] = 0. That involves f only through E[terms × f],
which the plain projection already gives, with its quadrature and any debiasing. So each draw of that is transformed.

A link that is not canonical also weighs each point by the formula's value there. That weight is fixed at the solution
for f's mean, and its change with the coefficients is added to first order.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from bestline.basics.alerts import Alert
from bestline.basics.batches import chunks
from bestline.basics.errors import InputError
from bestline.basics.threads import single_blas_thread
from bestline.inference.result import Result
from bestline.linalg.mixture import Empirical
from bestline.projection.answer import Answer, linear_answer
from bestline.projection.debiased import Debiased, debiasing_for, error_draws, terms_on_rows
from bestline.projection.functional import Functional, thinned
from bestline.projection.population import sampling_error
from bestline.question.formula import FormulaTerms
from bestline.question.linear import Solver
from bestline.question.links import Link, matching
from bestline.question.question import Quadrature, Question
from bestline.question.separation import separation
from bestline.question.summary import summary_table

_MOST_POINTS, _BATCH = 1000, 250
# The share of the target on which f may be surely out of the link's range, as by rounding or far in a tail.
_MOST_OUTSIDE = 0.01
# A few draws without a solution leave a 95% interval as it is.
_MOST_UNSOLVED = 0.005
# Up to one tail of that interval, they join the most extreme of the others, or they alone would set the mean and sd.
_MOST_DRAWN_IN = 0.025


@dataclass(frozen=True, eq=False)
class LinkedAnswer(Answer):
    """`rule` and `functional` are those of `plain`, the answer without the link."""

    plain: Answer
    link: Link
    unsolved: int

    def linear(self, purpose: str) -> Answer:
        raise InputError(f"{purpose} needs a closed form, which coefficients through a link do not have.")

    def truth(self, plain: np.ndarray) -> np.ndarray:
        return _transformed(self.link, self.rule, plain[None])[0][0]

    def band(self, rows: pd.DataFrame) -> Empirical:
        self.question.formula.values(rows, "the rows")
        return Empirical.of(self.question.evaluate(rows, self.distribution.means))

    def some_moments(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        return self.distribution.means, np.zeros((1, len(self.terms), len(self.terms)))

    def asked(self, question: Question) -> Answer:
        return linked_answer(self.result, question, self.link)

    @property
    def ratio_name(self) -> str | None:
        return self.result.observations.family.ratio if self.link.name == "log" else self.link.ratio

    def ratios(self, level: float) -> pd.DataFrame:
        """The exponential of each coefficient but the intercept. Its estimate is the median, as the mean is wild."""
        if not self.ratio_name:
            raise InputError(f"A {self.link.name} coefficient is the logarithm of no ratio. Use logit, cloglog or log.")
        distribution, formula = self.distribution, self.question.formula
        slopes = [k for k in formula.slopes if not formula.has_intercept or k]
        with np.errstate(over="ignore"):
            median, lower, upper = np.exp([distribution.ppf(0.5), *distribution.interval(level)])
        table = summary_table(self.terms, median, median, lower, upper).drop(columns="sd").iloc[slopes]
        return table.rename(columns={"mean": "ratio"}).rename_axis(columns=self.ratio_name)

    @cached_property
    @single_blas_thread
    def explained(self) -> float:
        posterior = self.result.posterior
        chosen, weights = thinned(self.rule, 200)
        f = posterior.draw(self.rule.x[chosen], posterior.spread(40), self.result.settings.rng("explained"))
        terms = self.rule.solver.basis[chosen]
        known = self.rule.known[chosen]
        start = np.linalg.solve(self.rule.solver.to_terms, self.distribution.ppf(0.5))
        best = matching(self.link, terms, weights, known, f * weights @ terms, start)[0]
        misfit = (f - self.link.inverse(best @ terms.T + known)) ** 2 @ weights
        variance = (f - (f @ weights)[:, None]) ** 2 @ weights
        return float(np.median(1 - misfit / variance)) if len(weights) > 1 and variance.all() else 1.0

    @cached_property
    def warnings(self) -> list[Alert]:
        alerts = list(self.plain.warnings)
        data = self.result.observations
        total = self.result.settings.total
        if self.classical is None and not any(warning.code == "separation" for warning in alerts):
            alerts += _separation(self.question)
        if self.unsolved > _MOST_UNSOLVED * total:
            is_free = data.family.has_units
            remedy = "fit with the family that keeps f in range" if is_free else "drop a term that few rows determine"
            message = (
                f"In {self.unsolved:,} of {total:,} draws f is at or past the edge of the link's range, "
                "so a coefficient runs off without limit. They are kept as extreme draws, and the intervals' ends "
                f"may lie further out. Narrow the target, or {remedy}."
            )
            alerts.append(Alert("link-out-of-range", message))
        return alerts


@single_blas_thread
def linked_answer(result: Result, question: Question, link: Link) -> LinkedAnswer:
    # Under separation the residuals ask for an infinite coefficient, and only the prior gives a finite one.
    unlinked = replace(question, link=None, debias=False if _separation(question) else question.debias)
    plain = linear_answer(result, unlinked)
    _require_range(plain, link)
    if emphasis := link.emphasis:
        centre, gain = _solution_for_mean(link, emphasis, plain)
        weigh = partial(_emphasis_at, emphasis, question.formula, centre)
        plain = linear_answer(result, replace(unlinked, emphasis=weigh, _rules={}))
    if isinstance(plain.functional, Debiased):
        coefficients, is_solved = _debiased(link, plain)
    else:
        coefficients, is_solved = _transformed(link, plain.rule, plain.draws.reshape(-1, len(plain.terms)))
    if emphasis:
        coefficients = centre + (coefficients - centre) @ gain.T
    parts = {field.name: getattr(plain, field.name) for field in fields(plain)}
    parts |= {"distribution": Empirical.of(coefficients), "question": question}
    return LinkedAnswer(**parts, plain=plain, link=link, unsolved=int(np.sum(~is_solved)))


def _emphasis_at(emphasis: Callable, formula: FormulaTerms, coefficients: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    return emphasis(formula.evaluate(rows, coefficients))


def _solution_for_mean(link: Link, emphasis: Callable, plain: Answer) -> tuple[np.ndarray, np.ndarray]:
    """The GLM's coefficients for f's mean; and the factor on a step from them, for the emphasis that it changes."""
    rule, posterior = plain.fine_rule, plain.result.posterior
    chosen, weights = thinned(rule, 4 * _MOST_POINTS)
    f = posterior.pointwise(rule.x[chosen], posterior.spread(400)).mean.clip(1e-9, 1 - 1e-9)
    terms = rule.solver.basis[chosen]
    known = rule.known[chosen]
    to_terms = rule.solver.to_terms
    solution = (link.forward(weights @ f) - known) * weights @ terms
    for _ in range(20):
        own = weights * emphasis(terms @ solution + known)
        solution = matching(link, terms, own, known, (f * own @ terms)[None], solution)[0][0]
    values = terms @ solution + known
    mean = link.inverse(values)
    slopes = (emphasis(values + 1e-4) - emphasis(values)) / 1e-4
    expected = terms.T * (own * link.slope(mean)) @ terms
    gain = np.linalg.lstsq(expected - terms.T * (weights * slopes * (f - mean)) @ terms, expected)[0]
    return to_terms @ solution, to_terms @ gain @ np.linalg.inv(to_terms)


def _debiased(link: Link, plain: Answer) -> tuple[np.ndarray, np.ndarray]:
    """The rows' own errors are added by one Newton step, since they may reach past the edge of the link's range."""
    posterior, total, solver = plain.result.posterior, plain.result.settings.total, plain.rule.solver
    functional = plain.functional
    rng = plain.result.settings.rng("link")
    own = posterior.sample(functional.x, functional.operator, total, rng) + Functional.rest(functional, total, rng)
    coefficients, is_solved = _transformed(link, plain.rule, own)
    # The step mixes the terms' errors, so those are found for orthonormal terms, among which nothing cancels.
    even = replace(solver, to_terms=np.eye(len(plain.terms)))
    terms = terms_on_rows(plain.question)
    terms = terms and replace(terms, to_terms=np.linalg.solve(solver.to_terms, terms.to_terms))
    rule = replace(plain.rule, solver=even, operator=even.operator)
    question = plain.question
    errors = 0 * coefficients
    if plain.debiasing and (debiasing := debiasing_for(posterior, replace(question, debias=True), rule, terms)):
        errors += error_draws(debiasing.covariance, debiasing.df, total, rng)
    if sample := question.target.sample:
        known = question.formula.known(sample.rows)

        def misfit(own: Solver, f: np.ndarray) -> np.ndarray:
            start = np.linalg.solve(own.to_terms, np.median(coefficients, axis=0))
            best = matching(link, own.basis, own.weights, known, own.coordinates(f + known), start)[0]
            return f + known - link.inverse(best @ own.basis.T + known)

        drawn = error_draws(*sampling_error(posterior, question, sample, misfit), total, rng)
        errors += np.linalg.solve(solver.to_terms, drawn.T).T
    middle = np.median(np.linalg.solve(solver.to_terms, coefficients.T), axis=1)
    slopes = solver.weights * link.slope(link.inverse(solver.basis @ middle + plain.rule.known))
    return coefficients + (
        solver.to_terms @ np.linalg.lstsq(solver.basis.T * slopes @ solver.basis, errors.T)[0]
    ).T, is_solved


def _separation(question: Question) -> list[Alert]:
    data, formula = question.observations, question.formula
    try:
        terms = formula.values(data.rows, "the data")
    except InputError:
        return []
    terms = terms - terms.mean(axis=0) * formula.has_intercept * np.ptp(terms, axis=0).astype(bool)
    return separation(data, terms / np.abs(terms).max(axis=0).clip(1e-300), "the formula's terms")


def _require_range(plain: Answer, link: Link) -> None:
    posterior = plain.result.posterior
    chosen, weights = thinned(plain.rule, _MOST_POINTS)
    f = posterior.pointwise(plain.rule.x[chosen], posterior.spread(40))
    is_outside = (f.mean + 3 * f.sd < 0) | (f.mean - 3 * f.sd > link.upper)
    if weights @ is_outside > _MOST_OUTSIDE or not 0 < weights @ f.mean < link.upper:
        worst = f.mean[np.argmax(weights * np.maximum(-f.mean, f.mean - link.upper))]
        wanted = "between 0 and 1" if link.upper == 1 else "above 0"
        remedy, data = (
            "Use another link or scale, a narrower target, or a response in other units.",
            plain.result.observations,
        )
        if data.family.has_units and np.all(data.y == np.abs(data.y.round())):
            argument = "trials=" if link.upper == 1 else "family='count'"
            remedy = f"If {data.response} is a count, fit with {argument}. Else u{remedy[1:]}"
        raise InputError(f"The {link.name} link needs f {wanted}, but over the target it reaches {worst:.3g}. {remedy}")


def _transformed(link: Link, rule: Quadrature, plain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From draws of the plain coefficients to the linked ones, and whether each has a solution."""
    solver, known = rule.solver, rule.known
    terms, weights = solver.basis, solver.weights
    moments = np.linalg.solve(solver.to_terms, plain.T).T + solver.coordinates(known)
    middle = np.median(moments, axis=0)  # One wild draw would move the mean far from all the others.
    level = np.clip(weights @ terms @ middle, 1e-300, link.upper - 1e-9)
    flat = solver.coordinates(link.forward(level) - known)
    (start,), (has_middle,) = matching(link, terms, weights, known, middle[None], flat)
    if not has_middle:
        start = flat
    elif len(weights) > _MOST_POINTS:
        # On fewer points, with the moments moved so that the answer is the same to first order.
        mean = link.inverse(terms @ start + known)
        chosen, fewer = thinned(rule, _MOST_POINTS)
        steps = np.linalg.lstsq(terms.T * weights * link.slope(mean) @ terms, (moments - middle).T)[0].T
        terms = terms[chosen]
        weights = fewer
        known = known[chosen]
        mean = mean[chosen]
        moments = (mean + steps @ terms.T * link.slope(mean)) * weights @ terms
    parts = (matching(link, terms, weights, known, moments[part], start) for part in chunks(len(moments), _BATCH))
    coefficients, is_solved = map(np.concatenate, zip(*parts))
    coefficients = coefficients @ solver.to_terms.T
    if np.mean(~is_solved) <= _MOST_DRAWN_IN:
        coefficients = coefficients.clip(coefficients[is_solved].min(axis=0), coefficients[is_solved].max(axis=0))
    return coefficients, is_solved
