"""Weights on the rows with which the residuals can check a projection of the general model, or correct it.

They are those of generalised least squares, under the posterior's typical noise, on the formula's terms. With groups,
the curve's features join those, hardly shrunk: a few groups say little, so the prior would pull an effect towards
zero, and the model would take a late effect from early rows whose noise it thinks is small.
"""

import numpy as np
from scipy import special

from bestline.basics.batches import some_rows
from bestline.compat.general import families, marginal
from bestline.compat.general.design import Design
from bestline.compat.general.rows import GAUSSIAN, Rows, scatter_of
from bestline.posterior.debiasing import Debiasing

# The share of a term's variance that f may be unable to follow. Past it, the answer would be biased by as much.
_MOST_UNSEEN = 0.02
# A feature of order k may be this many times the rows' scatter, over k to this power, as in a rough curve.
_MISFIT, _MISFIT_DECAY = 3, 2
# The noise's size is estimated, so its tails are never lighter than the second. Below the first it has no variance.
_FREEDOM = 3, 60
# A shift counts if chance would give it less often than the first, and it is the second times the answer's sd.
_FALSE_ALARMS, _MATTERS = 0.05, 2.0


def balanced(
    rows: Rows,
    design: Design,
    sds: np.ndarray,
    at: np.ndarray,
    gearing: np.ndarray,
    terms: np.ndarray,
    wanted: np.ndarray,
    residuals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights, on the model's scale, and their noise's covariance and degrees of freedom.

    `wanted` is (quantities, terms then features), and `sds` the features' usual sizes.
    """
    scatter, has_groups = scatter_of(rows, at), bool(rows.group_terms.size)
    if has_groups:  # No row is taken as more exact than the average, or the weights would swing among the most exact.
        own, serial = (np.maximum(sd, np.sqrt(np.mean(sd**2))) for sd in (scatter.own, scatter.serial))
        scatter = scatter._replace(own=own, serial=serial)
    variance = families.working_variance(rows, scatter.own, gearing)
    columns, penalty = terms, np.zeros(terms.shape[1])
    if has_groups:
        total = np.mean(variance + scatter.serial**2 + np.sum(scatter.loadings**2, axis=1))
        orders = np.array([feature.order for feature in design.described()])
        misfit = min(total, 1) * (_MISFIT / orders**_MISFIT_DECAY) ** 2
        columns, penalty = np.hstack([terms, rows.basis]), np.r_[penalty, 1 / (sds**2 + misfit)]
    solved = np.array([marginal.log_densities(-column, variance, scatter, rows.starts)[1] for column in columns.T])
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
    return weights, (covariance + covariance.T) / 2, freedom.clip(*_FREEDOM)


def is_needed(rows: Rows, terms: np.ndarray) -> bool:
    """A correction could take counts out of their range, so there it waits for a reason."""
    return (bool(rows.group_terms.size) and rows.family == GAUSSIAN) or _unseen(rows.basis, terms) > _MOST_UNSEEN


def is_contradicted(found: Debiasing, sd: np.ndarray, y: np.ndarray) -> bool:
    """Whether the residuals move an answer with this `sd` by more than chance would, and by enough to matter."""
    limit, variance = special.stdtrit(found.freedom, 1 - _FALSE_ALARMS / 2 / len(sd)), np.diag(found.covariance)
    by_chance, rounding = (
        limit * np.sqrt(np.maximum(variance - sd**2, variance / 4)),
        1e-9 * np.abs(found.weights) @ np.abs(y),
    )
    return bool(np.any(np.abs(found.shift) > np.maximum(by_chance, _MATTERS * sd).clip(rounding + 1e-300)))


def _unseen(basis: np.ndarray, terms: np.ndarray) -> float:
    basis, terms = (values[some_rows(len(terms), 5000)] for values in (basis, terms))
    rest = terms - basis @ np.linalg.lstsq(basis, terms, 1e-6)[0]
    return float(np.max(np.sum(rest**2, axis=0) / np.sum(terms**2, axis=0).clip(1e-300)))
