"""f, and a new measurement, at given rows."""

from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.batches import chunks
from bestline.basics.errors import require_between
from bestline.basics.threads import single_blas_thread
from bestline.inference.result import Result

_DRAWS = 1000


@single_blas_thread
def bands(result: Result, x: np.ndarray, level: float) -> pd.DataFrame:
    posterior, parts = result.posterior, []
    draws = posterior.spread(_DRAWS)
    for part in chunks(len(x), 1024):
        f = posterior.pointwise(x[part], draws)
        y = posterior.measurements(x[part], draws, f)
        parts.append(np.column_stack([f.mean, f.sd, *f.interval(level), *y.interval(level)]))
    return pd.DataFrame(np.vstack(parts), columns=["mean", "sd", "lower", "upper", "y_lower", "y_upper"])


def predict(result: Result, rows: Any, level: float) -> pd.DataFrame:
    require_between("level", level, 0, 1)
    table = bands(result, result.observations.encode(result.observations.read_rows(rows)), level)
    return table.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else table
