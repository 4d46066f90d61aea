"""Weights on the rows with which the residuals can check a projection of the general model, or correct it.

They are those of generalised least squares, under the posterior's typical noise, on the formula's terms. With groups,
the curve's features join those, hardly shrunk: a few groups say little, so the prior would pull an effect towards
zero, and the model would take a late effect from early rows whose noise it thinks is small.
"""

import numpy as np

from bestline.basics.batches import some_rows
from bestline.likelihood import marginal
from bestline.likelihood.rows import GAUSSIAN, Rows, scatter_of, zeros_like
from bestline.posterior.contracts import Balance
from bestline.zoo.general import families
from bestline.zoo.general.design import Design

# The share of a term's variance that f may be unable to follow. Past it, the answer would be biased by as much.
_MOST_UNSEEN = 0.02
# A feature of order k may be this many times the rows' scatter, over k to this power, as in a rough curve.
_MISFIT, _MISFIT_DECAY = 3, 2
# The noise's size is estimated, so its tails are never lighter than the second. Below the first it has no variance.
_FREEDOM = 3, 60


def balanced(
    rows: Rows,
    design: Design,
    sds: np.ndarray,
    at: np.ndarray,
    gearing: np.ndarray,
    terms: np.ndarray,
    wanted: np.ndarray,
    residuals: np.ndarray,
) -> Balance:
    """On the model's scale. `wanted` is (quantities, terms then features), and `sds` the features' usual sizes."""
    scatter, has_groups = scatter_of(rows, at), bool(rows.group_terms.size)
    if has_groups:  # No row is taken as more exact than the average, or the weights would swing among the most exact.
        own, serial = (np.maximum(sd, np.sqrt(np.mean(sd**2))) for sd in (scatter.own, scatter.serial))
        scatter = scatter._replace(own=own, serial=serial)
    variance, by = families.working_variance(rows, scatter.own, gearing), zeros_like(scatter)
    columns, penalty = terms, np.zeros(terms.shape[1])
    if has_groups:
        total = np.mean(variance + scatter.serial**2 + np.sum(scatter.loadings**2, axis=1))
        orders = np.array([feature.order for feature in design.described()])
        misfit = min(total, 1) * (_MISFIT / orders**_MISFIT_DECAY) ** 2
        columns, penalty = np.hstack([terms, rows.basis]), np.r_[penalty, 1 / (sds**2 + misfit)]
    solved = np.array([marginal.log_densities(-column, variance, scatter, rows.starts, by)[1] for column in columns.T])
    precision = solved @ columns + np.diag(penalty)
    # Effects within groups can be known a million times better than those between them.
    scales = np.diag(precision).clip(1e-300) ** -0.5
    gain = wanted[:, : len(penalty)] * scales @ np.linalg.pinv(precision * np.outer(scales, scales), 0, True) * scales
    # The second is the noise's covariance times the first.
    weights, spread = gain @ solved, gain @ columns.T
    covariance, freedom = weights @ spread.T, np.full(len(gain), len(terms) - 1.0)
    if has_groups:
        by_model, seen = (np.add.reduceat(weights * other, rows.starts[:-1], axis=1) for other in (spread, residuals))
        variances = by_model.sum(axis=1).clip(1e-300)
        shares = (by_model / variances[:, None]).clip(0, 0.9)
        # The cluster-robust variance, where that is the larger; and Satterthwaite's count of the groups.
        widening = np.sqrt(np.maximum(np.sum((seen / (1 - shares)) ** 2, axis=1) / variances, 1))
        covariance, freedom = covariance * np.outer(widening, widening), 1 / np.sum(shares**2, axis=1).clip(1e-9) - 1
    # A correction could take counts out of their range, so there it waits for a reason.
    is_needed = (has_groups and rows.family == GAUSSIAN) or _unseen(rows.basis, terms) > _MOST_UNSEEN
    return Balance(weights, (covariance + covariance.T) / 2, freedom.clip(*_FREEDOM), is_needed)


def _unseen(basis: np.ndarray, terms: np.ndarray) -> float:
    basis, terms = (values[some_rows(len(terms), 5000)] for values in (basis, terms))
    rest = terms - basis @ np.linalg.lstsq(basis, terms, 1e-6)[0]
    return float(np.max(np.sum(rest**2, axis=0) / np.sum(terms**2, axis=0).clip(1e-300)))
