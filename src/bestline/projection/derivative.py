"""The average derivative of f over a target: another linear function of f, so another Gaussian mixture."""

from functools import partial

import numpy as np
import pandas as pd

from bestline.basics.errors import InputError
from bestline.basics.threads import single_blas_thread
from bestline.projection.answer import Answer
from bestline.projection.refinement import converged_rule
from bestline.question.question import Quadrature

# In sds of the input. A smaller step would lose the variance to rounding.
_STEP = 0.02
# A central difference whose error is of fourth order, so exact for cubics.
_OFFSETS, _WEIGHTS = np.array([-2, -1, 1, 2]), np.array([1, -8, 8, -1]) / 12
_MOST_DRAWS = 1000


def _differences(step: np.ndarray, rule: Quadrature) -> tuple[np.ndarray, np.ndarray]:
    x = np.vstack([rule.x + offset * step for offset in _OFFSETS])
    return x, np.kron(_WEIGHTS / step.sum(), rule.nodes.weights)[None]


@single_blas_thread
def average_derivative(answer: Answer, level: float) -> pd.DataFrame:
    observations, posterior, tables = answer.result.observations, answer.result.posterior, []
    for (column, _), step in zip(observations.layout, np.diag(_STEP * observations.x.std(axis=0))):
        if column.kind != "category":
            # A derivative is rougher than f, so it may need a finer rule than the formula does.
            _, functional, _ = converged_rule(answer.question, posterior, partial(_differences, step))
            tables.append(functional.mixture(posterior, posterior.spread(_MOST_DRAWS)).summary([column.name], level))
    if not tables:
        raise InputError("Every input is categorical, so there is no derivative. Read the formula's coefficients.")
    return pd.concat(tables).rename_axis("input")
