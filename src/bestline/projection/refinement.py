"""Choose how finely to average over a target, by trying finer rules on a few draws."""

from collections.abc import Callable
from itertools import takewhile

import numpy as np
from scipy.linalg import block_diag

from bestline.basics.errors import InputError
from bestline.linalg.mixture import Empirical, Mixture
from bestline.posterior.contracts import GaussianPosterior, Posterior
from bestline.projection.functional import Functional, compress, interpolated
from bestline.question.question import Quadrature, Question

_FINEST = 6
_PROBES = 12
# Without a closed form, an sd must come from the draws too.
_DRAWN_PROBES = 60


def converged_rule(
    question: Question, posterior: Posterior, weigh: Callable[[Quadrature], tuple[np.ndarray, ...]]
) -> tuple[Quadrature, Functional, float]:
    """The coarsest rule that a finer one agrees with, its functional, and their last difference in posterior sds.

    `weigh` gives a rule's points, the operator to apply to f there, and what to add.
    """
    target = question.target

    def at(fineness: int) -> Functional:
        x, operator, offset = weigh(question.quadrature(fineness))
        return compress(posterior, x, operator).shifted(offset)

    # Sobol points cannot be refined, but another scramble of them errs independently.
    is_sobol = target.can_refine and not target.has_product_rule(1)
    chosen = int(is_sobol)
    coarse = at(int(is_sobol))
    error = _gap(posterior, coarse, at(2)) if is_sobol else 0.0
    for fineness in takewhile(target.has_product_rule, range(1, _FINEST + 1)) if target.can_refine else ():
        # A compressed rule has an error of its own, of up to a hundredth of an sd.
        is_direct = len(weigh(question.quadrature(fineness))[0]) <= posterior.direct_points
        if (error := _gap(posterior, coarse, fine := at(fineness))) < (posterior.tolerance if is_direct else 0.01):
            break
        chosen, coarse = fineness, fine
    rule = question.quadrature(chosen)
    x, operator, offset = weigh(rule)
    if len(x) > posterior.direct_points and not isinstance(posterior, GaussianPosterior):
        # Nothing adds back what these inducing points miss, so half as many show how much that may be.
        halved = compress(posterior, *interpolated(x, operator, len(coarse.x) // 2)).shifted(offset)
        error = max(error, _gap(posterior, halved, coarse))
    return rule, coarse, error


def require_finite(question: Question, posterior: Posterior) -> None:
    """Along each distribution, the tails' share of E[term × f] must fade. A cubic over a Student t(4) has no slope."""
    target = question.target
    rule = question.quadrature(0)
    typical = rule.nodes.rows.iloc[[int(rule.nodes.weights.argmax())]]
    for name in target.distributions:
        values, masses, far = target.rule(name, 0)
        if not far.any():
            continue
        rows = typical.iloc[[0] * len(values)].assign(**{name: values})
        f = posterior.pointwise(question.observations.encode(rows), posterior.spread(4))
        rest = f.mean - question.formula.known(rows)
        size = np.hypot(rest - rest[masses.argmax()], f.sd) * masses * np.abs(question.formula.values(rows).T)
        if np.any(size[:, far].sum(axis=1) > 0.01 * size.sum(axis=1)):
            raise InputError(
                f"f grows too fast in the tails of the target for {name!r}, so the best coefficients are infinite, or "
                "rest on inputs too rare to average over. Use a target with lighter tails, or a bounded one."
            )


def _gap(posterior: Posterior, *pair: Functional) -> float:
    coarse: Mixture
    if isinstance(posterior, GaussianPosterior):
        coarse, fine = (functional.mixture(posterior, posterior.spread(_PROBES)) for functional in pair)
    else:  # Both must see the same draws of f.
        x = np.vstack([f.x for f in pair])
        operator = block_diag(*(f.operator for f in pair))
        both = posterior.mapped(x, operator, posterior.spread(_DRAWN_PROBES)).means + np.hstack(
            [f.offset for f in pair]
        )
        coarse, fine = map(Empirical.of, np.hsplit(both, 2))
    # Where f is known to rounding error, so is the answer.
    sd = np.maximum(fine.sd, 1e-12 * np.abs(fine.mean) + 1e-300)
    return float(np.max(np.maximum(np.abs(fine.mean - coarse.mean), np.abs(fine.sd - coarse.sd)) / sd))
