"""A Gaussian approximation to a fitted model, which is all that debiasing asks of it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky

from bestline.linalg.covariance import Covariance


class Linearisation(NamedTuple):
    """On the response's scale, the rows are at `x`, with these `residuals` and this `covariance`.

    For any inputs, `at` gives the features that f is a priori a standard normal sum of, and the unit in which f may be
    missed there, which is about a measurement's sd. Rows in different clusters share little, and `clusters` lists each
    crossed way of forming them. Without any, no two rows share anything.
    """

    x: np.ndarray
    residuals: np.ndarray
    covariance: Covariance
    at: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    clusters: Sequence[np.ndarray] = ()
    # The working response, where the likelihood's score is not in proportion to y less f.
    response: np.ndarray | None = None
    # Each group's mean inputs, which its level may go with, scaled to the largest effect that is plausible.
    group_means: np.ndarray | None = None
    # If the clusters are only stretches of one series, that of each of its effects.
    stretches: np.ndarray | None = None
    # The posterior mean of the features' weights, and how far f moves along each column.
    mean: np.ndarray | float = 0.0
    relevance: np.ndarray | float = 1.0
    # A root of the covariance that the other parameters leave in the working response: (rows, any).
    nuisance: np.ndarray | None = None
    # Whether the family fixes the noise and f passes through the rows, whose residuals then add no doubt about it.
    is_noise_known: bool = False


def with_prior(precision: np.ndarray) -> np.ndarray:
    """The lower Cholesky factor, under standard normal priors. The nudge keeps it whole on data exact to rounding."""
    return cholesky(precision + np.diag(1 + 1e-13 * np.diag(precision)), lower=True, check_finite=False)
