"""Warn when the residuals contradict what f says of a coefficient, and name the likely cause."""

import numpy as np
from scipy import special

from bestline.basics.alerts import Alert
from bestline.data.data_checks import data_checks
from bestline.data.spread import spans_decades
from bestline.linalg.mixture import Mixture
from bestline.posterior.debiasing import Debiasing
from bestline.question.question import Question

# How often chance may make a shift significant in one answer. It must also matter, which is far rarer.
_FALSE_ALARMS = 0.05
# The shift matters if it is this many sds of the answer, and so would leave its 95% interval.
_MATTERS = 2.0
_SKEWED = 1.0
_ODD_ROWS = {
    "copied-rows": "the copied rows",
    "clustered-rows": "the error that repeats share",
    "far-out-row": "the far-out row",
}


def contradiction(residuals: Debiasing, answer: Mixture, question: Question, *, is_debiased: bool) -> list[Alert]:
    terms, shift = question.formula.terms, residuals.shift
    limit = special.stdtrit(residuals.freedom, 1 - _FALSE_ALARMS / 2 / len(terms))
    # Where f is known to rounding error, so are the residuals.
    rounding = 1e-9 * np.abs(residuals.weights) @ np.abs(question.observations.sorted.y)
    # As in Hausman's test, the shift does not vary by what the answer itself has taken up.
    variance = np.diag(residuals.covariance)
    by_chance = limit * np.sqrt(np.maximum(variance - answer.sd**2, variance / 4))
    excess = np.abs(shift) / np.maximum(by_chance, _MATTERS * answer.sd).clip(rounding + 1e-300)
    if excess.max() <= 1:
        return []
    k, cause = int(excess.argmax()), _cause(residuals, question)
    if is_debiased:
        message = (
            f"f misses a pattern that the rows show: the residuals moved the coefficient of {terms[k]} by "
            f"{shift[k]:.3g}. {cause} The coefficients allow for it, but predictions and plots of f do not."
        )
        return [Alert("f-misses-a-pattern", message)]
    message = (
        f"The residuals contradict this answer: they put the coefficient of {terms[k]} near "
        f"{answer.mean[k] + shift[k]:.3g}, not {answer.mean[k]:.3g}. {cause} "
        "Project with debias=True, or fit with the default model."
    )
    return [Alert("residuals-contradict", message)]


def _cause(residuals: Debiasing, question: Question) -> str:
    seen = question.observations.sorted
    if odd := data_checks(seen):
        return f"The likely cause is {_ODD_ROWS[odd[0].code]}."
    if seen.structure.arguments:
        return "The likely cause is a term that f cannot follow or has shrunk, such as a step or a faint season."
    if len(np.unique(seen.y)) == 2:
        return "The likely cause is that the response has only two values, and f follows the commoner one."
    for column in seen.inputs:
        if not column.levels and spans_decades(seen.rows[column.name].to_numpy(float)):
            return f"The likely cause is that {column.name} spans many decades, which f cannot resolve."
    centred = residuals.residuals - residuals.residuals.mean()
    if abs(np.mean(centred**3)) > _SKEWED * np.mean(centred**2) ** 1.5:
        return "The likely cause is skewed noise or one-sided outliers: f follows the typical row, not the mean."
    return "The likely cause is a shape that this model's f cannot follow, such as a season, a step or a sharp bend."
