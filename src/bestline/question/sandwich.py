"""The covariance of a classical estimate, with the robust errors that suit the rows. statsmodels does the sums."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from bestline.basics.errors import InputError
from bestline.data.groupings import outermost
from bestline.data.observations import Observations


class Estimate(NamedTuple):
    """`scores` is (rows, parameters), and `bread` the inverse of their sum's slope. The terms' `coefficients` are the
    first parameters. `plain` names the errors of independent rows, and is their `covariance`, unless that is None.
    """

    name: str
    coefficients: np.ndarray
    scores: np.ndarray
    bread: np.ndarray
    plain: str = "HC0"
    covariance: np.ndarray | None = None


def errors_of(estimate: Estimate, data: Observations, terms: np.ndarray) -> tuple[str, np.ndarray, float]:
    """Their name, the covariance, and its degrees of freedom."""
    from statsmodels.stats import sandwich_covariance

    arrays = estimate.scores, estimate.bread
    if groupings := outermost(data):
        # By inclusion and exclusion, after Cameron, Gelbach and Miller.
        parts = [
            (-1) ** (size + 1)
            * sandwich_covariance.cov_cluster(arrays, np.unique(each, axis=1, return_inverse=True)[1])
            for size in range(1, len(groupings) + 1)
            for each in combinations(groupings, size)
        ]
        # That can leave a variance negative, and then the overlaps are left in.
        whole = np.sum(parts, axis=0)
        overlapping = np.sum(parts[: len(groupings)], axis=0)
        covariance = whole if np.linalg.eigvalsh(whole)[0] > 0 else overlapping
        name = ("", "two-way ", "three-way ")[len(groupings) - 1] + "cluster-robust"
        return name, covariance, min(len(np.unique(codes)) for codes in groupings) - 1
    if "time" in data.by_row:
        steps, lags, df = _newey_west(data.by_row["time"], terms)
        return "Newey-West", sandwich_covariance.cov_nw_groupsum(arrays, lags, steps, use_correction="cluster"), df
    if estimate.covariance is None:
        return estimate.plain, sandwich_covariance.cov_white_simple(arrays, use_correction=False), np.inf
    return estimate.plain, estimate.covariance, np.inf


def _newey_west(time: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, int, float]:
    """Lags count distinct times, and the scores at one time are summed, as by Driscoll and Kraay."""
    times, first, step = np.unique(time, return_index=True, return_inverse=True)
    df = np.inf
    if len(times) < len(time):
        # Each term that varies only with time uses up one of the times, however many rows they have.
        df = len(times) - terms.shape[1] + np.linalg.matrix_rank(terms - terms[first[step]], 1e-6)
    if df < 1 or len(times) < 2:
        raise InputError("There are too few distinct times for Newey-West errors.")
    return step, int(4 * (len(times) / 100) ** (2 / 9)), df  # Newey and West's own rule for the lags.
