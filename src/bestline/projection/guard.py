"""Warn when the residuals contradict what f says of a coefficient, or when a cycle makes it another than the trend."""

import numpy as np

from bestline.basics.alerts import Alert
from bestline.data.data_checks import data_checks
from bestline.data.spread import spans_decades
from bestline.linalg.mixture import Mixture
from bestline.posterior.basis.cycles import WithoutCycles, cyclic_columns
from bestline.posterior.contracts import Posterior
from bestline.posterior.debiasing import Debiasing
from bestline.question.question import Quadrature, Question

_SKEWED = 1.0
# A cycle moves a slope if it does so by an sd, and by this share of it.
_MOVED = 0.05
_ODD_ROWS = {
    "copied-rows": "the copied rows",
    "clustered-rows": "the error that repeats share",
    "far-out-row": "the far-out row",
}


def moved_by_cycles(posterior: Posterior, question: Question, rule: Quadrature, answer: Mixture) -> list[Alert]:
    labels, terms = posterior.observations.labels, question.formula.terms
    spelt = {column.name: name for name, column in question.formula.columns.items()}
    slopes = [terms.index(spelt[labels[j]]) for j in cyclic_columns(posterior) if spelt.get(labels[j]) in terms]
    if not slopes or not isinstance(trend := WithoutCycles.of(posterior), WithoutCycles):
        return []
    shift = rule.operator @ trend.cycles_at(rule.x)
    for k in slopes:
        if abs(shift[k]) > max(answer.sd[k], _MOVED * abs(answer.mean[k])):
            message = (
                f"The target covers f's cycle unevenly, which moves the plain slope of {terms[k]} by {shift[k]:.3g}. "
                "For the trend without the cycle, give cycles=False."
            )
            return [Alert("cycle-moves-answer", message)]
    return []


def contradiction(residuals: Debiasing, answer: Mixture, question: Question, *, is_debiased: bool) -> list[Alert]:
    terms, shift = question.formula.terms, residuals.shift
    excess = residuals.excess(answer.sd, question.observations.sorted.y)
    if excess.max() <= 1:
        return []
    k = int(excess.argmax())
    cause = _cause(residuals, question)
    if is_debiased:
        message = (
            f"The residuals contradict this model's f: they moved the coefficient of {terms[k]} by {shift[k]:.3g}. "
            f"{cause} The coefficients allow for it, but predictions and plots of f do not."
        )
    else:
        message = (
            f"The residuals contradict this answer: they put the coefficient of {terms[k]} near "
            f"{answer.mean[k] + shift[k]:.3g}, not {answer.mean[k]:.3g}. {cause} "
            "Project with debias=True, or fit with the default model."
        )
    return [Alert("residuals-contradict", message)]


def _cause(residuals: Debiasing, question: Question) -> str:
    data = question.observations.sorted
    if odd := data_checks(data):
        return f"The likely cause is {_ODD_ROWS[odd[0].code]}."
    if data.structure.arguments:
        return "The likely cause is a term that f cannot follow or has shrunk, such as a step or a faint season."
    for column in data.inputs:
        if not column.levels and spans_decades(data.rows[column.name].to_numpy(float)):
            return f"The likely cause is that {column.name} spans many decades, which f cannot resolve."
    centred = residuals.residuals - residuals.residuals.mean()
    if abs(np.mean(centred**3)) > _SKEWED * np.mean(centred**2) ** 1.5:
        return "The likely cause is skewed noise or one-sided outliers: f follows the typical row, not the mean."
    return "The likely cause is a shape that this model's f cannot follow, such as a season, a step or a sharp bend."
