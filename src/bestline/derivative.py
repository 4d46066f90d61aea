"""The average derivative of f over a target: another linear function of f, so another Gaussian mixture."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bestline.errors import InputError
from bestline.gaussian.landmarks import compress
from bestline.threads import single_blas_thread

if TYPE_CHECKING:
    from bestline.projection import Projection

# In sds of the input. A smaller step would lose the variance to rounding.
_STEP = 0.02
# A central difference whose error is of fourth order, so exact for cubics.
_OFFSETS, _WEIGHTS = np.array([-2, -1, 1, 2]), np.array([1, -8, 8, -1]) / 12
_MOST_DRAWS = 1000


@single_blas_thread
def average_derivative(projection: "Projection", level: float) -> pd.DataFrame:
    observations, posterior, rule = (projection._fit._observations, projection._fit._posterior, projection._rule)
    draws = posterior.spread(_MOST_DRAWS)
    tables = []
    for k, (column, _) in enumerate(observations.layout):
        if column.kind == "category":
            continue
        step = _STEP * observations.x[:, k].std()
        x = np.vstack([rule.x + offset * step * np.eye(rule.x.shape[1])[k] for offset in _OFFSETS])
        operator = np.kron(_WEIGHTS / step, rule.nodes.weights)[None]
        tables.append(compress(posterior, x, operator).mixture(posterior, draws).summary([column.name], level))
    if not tables:
        raise InputError("Every input is categorical, so there is no derivative. Read the formula's coefficients.")
    return pd.concat(tables).rename_axis("input")
