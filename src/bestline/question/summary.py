"""The tables in which estimates and predictions are reported."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bestline.data.observations import Observations


def summary_table(
    terms: Sequence[str], mean: np.ndarray, sd: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> pd.DataFrame:
    return pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper}, pd.Index(terms, name="term"))


def on_scale(predictions: pd.DataFrame, observations: Observations) -> pd.DataFrame:
    """Headed by the response, if that is a transformed one."""
    return predictions.rename_axis(columns=observations.response) if observations.is_transformed else predictions
