"""Warn where the target lies mostly among censored rows."""

import numpy as np

from bestline.basics.alerts import Alert
from bestline.data.censoring import limits_of
from bestline.posterior.contracts import Posterior
from bestline.projection.functional import thinned
from bestline.question.question import Quadrature

_POINTS, _DRAWS = 300, 200


def mostly_censored(posterior: Posterior, rule: Quadrature) -> list[Alert]:
    if not (data := posterior.observations).sides.any():
        return []
    chosen, weights = thinned(rule, _POINTS)
    draws = posterior.spread(_DRAWS)
    y = posterior.measurements(rule.x[chosen], draws, posterior.pointwise(rule.x[chosen], draws)).means
    lower, upper = limits_of(data.y, data.sides)[:, np.random.default_rng(0).integers(len(data), size=y.shape)]
    if (share := np.mean((y < lower) | (y > upper), axis=0) @ weights) <= 0.5:
        return []
    message = (
        f"About {share:.0%} of the measurements over the target would be censored. The answer then rests on the shape "
        "that the model assumes for the noise and for f beyond the limits, which the rows cannot check. Narrow the "
        "target to where values are seen."
    )
    return [Alert("mostly-censored", message)]
