"""The table of variance components."""

import numpy as np
import pandas as pd

from bestline.basics.errors import InputError, require_between
from bestline.data.observations import Observations
from bestline.inference.result import Result
from bestline.posterior.basis.components import components


def require_components(data: Observations) -> None:
    if not data.groupings and not data.structure.time:
        raise InputError("Variance components need a fit with groups= or time=. This one's rows share no noise.")


def variance_components(result: Result, level: float) -> pd.DataFrame:
    tail = (1 - require_between("level", level, 0, 1)) / 2
    require_components(result.observations)
    named = components(result.of_zoo("variance_components()").posterior)
    quantiles = np.quantile(list(named.values()), [0.5, tail, 1 - tail], axis=1)
    return pd.DataFrame(quantiles.T, pd.Index(named, name="component"), ["median", "lower", "upper"])
