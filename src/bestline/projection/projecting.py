"""From a result and a question to an answer."""

from bestline.inference.result import Result
from bestline.projection.answer import Answer, linear_answer
from bestline.projection.contrasts import contrast_answer
from bestline.projection.curves import curve_answer
from bestline.projection.linked import linked_answer
from bestline.question.contrast import Contrast
from bestline.question.curve import Curve
from bestline.question.question import Question


def project(result: Result, question: Question) -> Answer:
    if isinstance(question.formula, Curve):
        return curve_answer(result, question, question.formula)
    answer = linked_answer(result, question, question.link) if question.link else linear_answer(result, question)
    return contrast_answer(answer, question.formula) if isinstance(question.formula, Contrast) else answer
