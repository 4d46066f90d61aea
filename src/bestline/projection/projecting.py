"""From a result and a question to an answer."""

from dataclasses import replace

import numpy as np

from bestline.basics.progress import counted
from bestline.data.groupings import regrouped
from bestline.inference.fitting import infer
from bestline.inference.result import Result, ZooResult
from bestline.projection.answer import Answer, linear_answer
from bestline.projection.contrasts import contrast_answer
from bestline.projection.curves import curve_answer
from bestline.projection.groups import GroupsAnswer
from bestline.projection.linked import linked_answer
from bestline.projection.views import of_group, of_groups, without_cycles
from bestline.question.contrast import Contrast
from bestline.question.curve import Curve
from bestline.question.question import Question


def project(result: Result, question: Question) -> Answer:
    result, question = _without_weightless_rows(result, question)
    result = result if question.cycles else without_cycles(result)
    answer = _answer(of_group(result, question.target.group, question.debias), question)
    if not question.each:
        return answer
    views = of_groups(result, [each.target.group for each in question.each.values()], question.debias)
    asked = counted(list(zip(question.each.items(), views)))
    return GroupsAnswer.of(question, answer, {label: _answer(view, own) for (label, own), view in asked})


def _answer(result: Result, question: Question) -> Answer:
    if isinstance(question.formula, Curve):
        return curve_answer(result, question, question.formula)
    answer = linked_answer(result, question, question.link) if question.link else linear_answer(result, question)
    return contrast_answer(answer, question.formula) if isinstance(question.formula, Contrast) else answer


def _without_weightless_rows(result: Result, question: Question) -> tuple[Result, Question]:
    """A row whose sampling weight is zero is no part of the sample, so f is fitted again without it."""
    weights = question.target.sampling_weights
    if weights is None or weights.all() or not isinstance(result, ZooResult) or not result.has_prior:
        return result, question
    kept = np.flatnonzero(weights)
    data = regrouped(result.observations.sorted.take(kept))
    # Without them an input, or the groups, may no longer vary. Debiasing then leaves them out by itself.
    sizes = [np.ptp(data.x, axis=0).min(), np.ptp(data.y), *(codes.max() for codes in data.groupings.values())]
    if not all(sizes):
        return result, question
    note = f"{len(weights) - len(kept):,} rows have no weight, so f was fitted again without them."
    data = replace(data, remarks=(*data.remarks, note))
    refitted = infer(data, result.model, result.settings, cores=None)
    return refitted, replace(question, observations=data, target=question.target.among(kept), _rules={})
