"""The table in which every estimate is reported."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def summary_table(
    terms: Sequence[str], mean: np.ndarray, sd: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> pd.DataFrame:
    return pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper}, pd.Index(terms, name="term"))
