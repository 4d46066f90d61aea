"""The error of a weighted sum of noise, by rows, by clusters or over a sampled population.

Its variance is the larger of the sandwich estimate and the model's own. It is Student t: the model counts for
`PRIOR_DF`, and the residuals add Satterthwaite's degrees of freedom for the sandwich.
"""

import numpy as np

from bestline.posterior.linearisation import Linearisation

# The fewest that leave the error a variance.
PRIOR_DF = 3
_AS_NORMAL = 1e6


def robust_error(
    model: Linearisation, units: np.ndarray, weights: np.ndarray, rest: np.ndarray, roots: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of weightsᵀ · noise, and its degrees of freedom. `units` codes the rows, or their clusters.

    `rest` is what the formula's terms leave of the residuals. `roots` are square roots of the covariance that the rows
    leave in f, and in those terms.
    """
    from scipy.sparse import csr_array

    after, before = np.sum(model.covariance.whiten(np.column_stack([rest, model.residuals])) ** 2, axis=0)
    spread = model.covariance.times(weights)
    if model.stretches is not None:
        # Neighbouring stretches share the series' level, but not its innovations, so the sum is split by those.
        whiten = model.covariance.whiten
        units = np.r_[units, model.stretches]
        weights = spread = whiten(spread)
        rest = whiten(rest[:, None])[:, 0]
        roots = [whiten(root) for root in roots]
    members = csr_array((np.ones(len(rest)), (units, np.arange(len(rest)))))
    by_model = (members @ (weights * spread)).clip(0)
    if not model.clusters:
        absorbed = [np.sum(root**2, axis=1) / model.covariance.variance for root in roots]
    else:
        shares = 1 / by_model.sum(axis=0).clip(1e-300)
        each = ([np.sum((members @ (w[:, None] * root)) ** 2, axis=1) for w in weights.T] for root in roots)
        absorbed = [shares @ variances / (by_model @ shares).clip(1e-300) for variances in each]
    # A residual is short by the unit's leverage. Where that is nearly 1, only the model knows the noise.
    leverage = np.max(absorbed, axis=0).clip(0, 1)
    seen = (1 + leverage)[:, None] * (members @ (weights * rest[:, None]))
    unseen = leverage**2 * absorbed[0].clip(0, 1)
    sandwich = seen.T @ seen + (weights.T * unseen[units]) @ spread
    # The few units that a term rests on are most often quieter than is usual, so the model's noise is a floor.
    # But the model took for noise whatever f missed, and what the formula's terms explain beyond chance is none.
    floor = by_model.sum(axis=0) * min((after + roots[-1].shape[1]) / max(before, 1e-300), 1)
    widening = np.sqrt(np.maximum(floor / np.diag(sandwich).clip(1e-300), 1))
    standardised = np.mean(seen**2 / by_model.clip(1e-300), axis=1) + unseen
    df = degrees_of_freedom(by_model.T, standardised[by_model.all(axis=1)]) + _AS_NORMAL * model.is_noise_known
    return (sandwich + sandwich.T) / 2 * np.outer(widening, widening), df


def degrees_of_freedom(shares: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Of a variance to which the units should add these `shares`, if their standardised errors have these `squares`."""
    return PRIOR_DF + _effective(shares) * _lightness(squares)


def widest(errors: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Of a covariance and degrees of freedom by each clustering: the largest variances, and the fewest degrees."""
    variances = np.array([np.diag(covariance) for covariance, _ in errors]).clip(1e-300)
    ratios = variances / variances.max(axis=0)
    widened = [covariance / np.outer(root, root) for (covariance, _), root in zip(errors, np.sqrt(ratios))]
    # The correlations are an average, since clusterings at the model's floor tie, and rounding would choose one.
    covariance = np.average(widened, axis=0, weights=ratios.mean(axis=1))
    np.fill_diagonal(covariance, np.max([np.diag(each) for each, _ in errors], axis=0))
    return covariance, np.min([df for _, df in errors], axis=0)


def _effective(shares: np.ndarray) -> np.ndarray:
    """Satterthwaite's count of the units that a sum of these rests on."""
    shares = shares / shares.max(axis=-1, keepdims=True, initial=1e-300)
    return shares.sum(axis=-1) ** 2 / np.sum(shares**2, axis=-1).clip(1)


def _lightness(squares: np.ndarray) -> float:
    """How many normal units each is worth in judging the noise's size: 2 / (kurtosis − 1), and at most 1."""
    kurtosis = len(squares) / max(float(_effective(squares)), 1)
    return 2 / max(kurtosis - 1, 2)
