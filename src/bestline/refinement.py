"""Choose how finely to average over a target, by trying finer rules on a few draws."""

from collections.abc import Callable
from itertools import takewhile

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
    target = question.target
    if not target.can_refine:
        return question.quadrature(0), 0.0

    def probe(fineness: int) -> tuple[Mixture, float]:
        x, operator = functional(question.quadrature(fineness))
        # A compressed rule has an error of its own, of up to a hundredth of an sd.
        tolerance = posterior.tolerance if len(x) <= posterior.direct_points else 0.01
        return compress(posterior, x, operator).mixture(posterior, posterior.spread(_PROBES)), tolerance

    if not target.has_product_rule(1):
        # Sobol points cannot be refined, but another scramble of them errs independently.
        return question.quadrature(1), _gap(probe(1)[0], probe(2)[0])
    coarse, chosen, error = probe(0)[0], 0, 0.0
    for fineness in takewhile(target.has_product_rule, range(1, _FINEST + 1)):
        fine, tolerance = probe(fineness)
        if (error := _gap(coarse, fine)) < tolerance:
            break
        chosen, coarse = fineness, fine
    return question.quadrature(chosen), error


def _gap(coarse: Mixture, fine: Mixture) -> float:
    # Where f is known to rounding error, so is the answer.
    sd = np.maximum(fine.sd, 1e-12 * np.abs(fine.mean) + 1e-300)
    return float(np.max(np.maximum(np.abs(fine.mean - coarse.mean), np.abs(fine.sd - coarse.sd)) / sd))
