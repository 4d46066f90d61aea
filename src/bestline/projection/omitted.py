"""Which of the fit's inputs a formula leaves out, although they go with its terms: its confounders."""

import numpy as np
from scipy import special

from bestline.question.question import Quadrature, Question

# The share of an input's variance over the target that the terms must explain, and how seldom chance would give it.
_LEAST_SHARE, _BY_CHANCE = 0.005, 0.01


def omitted_inputs(question: Question, rule: Quadrature) -> list[str]:
    """The most closely related first."""
    data, formula, weights = question.observations, question.formula, rule.nodes.weights
    others = [j for j, (column, _) in enumerate(data.layout) if column not in formula.columns.values()]
    others = [j for j in others if np.ptp(rule.x[:, j]) > 0]
    if not others or not formula.columns:
        return []
    centred = (rule.x[:, others] - weights @ rule.x[:, others]).T
    shares = np.sum(rule.solver.coordinates(centred) ** 2, axis=1) / (centred**2 @ weights)
    least = max(_LEAST_SHARE, special.chdtri(len(formula.slopes), _BY_CHANCE) / len(data))
    ranked = (others[k] for k in np.argsort(-shares, kind="stable") if shares[k] > min(least, 0.5))
    return list(dict.fromkeys(data.layout[j][0].name for j in ranked))
