"""Choose how finely to average over a target, by trying finer rules on a few draws."""

from collections.abc import Callable

import numpy as np

from bestline.gaussian.landmarks import compress
from bestline.gaussian.posterior import Posterior
from bestline.mixture import Mixture
from bestline.question import Quadrature, Question

_FINEST = 6
_PROBES = 12


def converged_rule(
    question: Question, posterior: Posterior, functional: Callable[[Quadrature], tuple[np.ndarray, np.ndarray]]
) -> tuple[Quadrature, float]:
    """The coarsest rule that a finer one agrees with, and their last difference in posterior sds.

    `functional` gives a rule's points, and the operator to apply to f there.
    """
    rule, error = question.quadrature(0), 0.0
    if not question.target.can_refine:
        return rule, error
    if not question.target.has_product_rule(1):
        return question.quadrature(1), error  # Sobol points, with no finer rule to measure their error against.

    def probe(rule: Quadrature) -> tuple[Mixture, float]:
        x, operator = functional(rule)
        # A compressed rule has an error of its own, of up to a hundredth of an sd.
        tolerance = posterior.tolerance if len(x) <= posterior.direct_points else 0.01
        return compress(posterior, x, operator).mixture(posterior, posterior.spread(_PROBES)), tolerance

    coarse = probe(rule)[0]
    for fineness in range(1, _FINEST + 1):
        if not question.target.has_product_rule(fineness):
            break
        finer = question.quadrature(fineness)
        fine, tolerance = probe(finer)
        # Where f is known to rounding error, so is the answer.
        sd = np.maximum(fine.sd, 1e-12 * np.abs(fine.mean) + 1e-300)
        error = float(np.max(np.maximum(np.abs(fine.mean - coarse.mean), np.abs(fine.sd - coarse.sd)) / sd))
        if error < tolerance:
            break
        rule, coarse = finer, fine
    return rule, error
