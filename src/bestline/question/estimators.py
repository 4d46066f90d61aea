"""Classical estimators beyond least squares: a GLM, Huber's robust regression, and Tobit regression.

Each takes the sorted rows, the terms' values there, the formula's known part, and weights whose mean is 1.
"""

import numpy as np
from scipy import special

from bestline.basics.errors import InputError
from bestline.data.observations import Observations
from bestline.question.links import Link
from bestline.question.sandwich import Estimate
from bestline.question.separation import separation

_UNDETERMINED = "The rows do not determine the classical fit."


def glm(seen: Observations, terms: np.ndarray, known: np.ndarray, weights: np.ndarray, link: Link | None) -> Estimate:
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    if link and (seen.y.min() < 0 or seen.y.max() > link.upper or seen.sides.any() or separation(seen, terms, "")):
        raise InputError(f"These rows have no {link.name} GLM: they are out of its range, censored or separated.")
    family, name, is_likelihood = families.Gaussian(), "least squares", False
    if link:
        own = seen.family.glms.get(link.name)
        family = getattr(families, own or link.family)(getattr(families.links, link.function)())
        name = f"{own.lower()} GLM" if own and own != link.family else link.glm
        is_likelihood = own == "Binomial" and not np.ptp(weights)
    model = GLM(seen.y, terms, family, offset=known, var_weights=weights * (seen.by_row.get("size", 1) if link else 1))
    if not (fitted := model.fit(tol_criterion="params", rtol=1e-9)).converged:
        raise InputError(_UNDETERMINED)
    bread = np.linalg.inv(-model.hessian(fitted.params, scale=1.0, observed=False))
    found = Estimate(name, fitted.params, model.score_obs(fitted.params, 1.0), bread)
    return found._replace(plain="Wald", covariance=bread) if is_likelihood else found


def huber(seen: Observations, terms: np.ndarray, known: np.ndarray, weights: np.ndarray) -> Estimate:
    from statsmodels.robust.robust_linear_model import RLM

    root, centre = np.sqrt(weights), np.linalg.lstsq(terms, seen.y - known)[0]
    # About least squares and in its residuals' size, since statsmodels' tolerance is absolute.
    unit = np.abs(rest := seen.y - known - terms @ centre).mean()
    fitted = RLM(root * rest / unit, terms := terms * root[:, None]).fit(maxiter=200)
    norm, scale = fitted.model.M, unit * fitted.scale
    bread = np.linalg.inv(terms.T @ terms * np.mean(norm.psi_deriv(fitted.sresid)))
    scores = terms * scale * norm.psi(fitted.sresid)[:, None]
    found = Estimate("robust regression", centre + unit * fitted.params, scores, bread)
    return found if np.ptp(weights) else found._replace(plain="Huber", covariance=unit**2 * fitted.bcov_scaled)


def tobit(seen: Observations, terms: np.ndarray, known: np.ndarray, weights: np.ndarray) -> Estimate:
    """Newton's method in Olsen's parameters, the coefficients over the sd and one over the sd, where it is safe."""
    centre, sides = np.linalg.lstsq(terms, seen.y - known)[0], seen.sides
    unit = np.std(rest := seen.y - known - terms @ centre)
    design, last = np.column_stack([terms, -rest / unit]), np.eye(terms.shape[1] + 1)[-1]
    found, is_seen = last, sides == 0
    for _ in range(100):
        z = design @ found
        hazard = np.exp(-(z**2) / 2 - special.log_ndtr(sides * z)) / np.sqrt(2 * np.pi)
        slope, curvature = np.where(is_seen, [-z, 1 + 0 * z], [sides * hazard, hazard * (hazard + sides * z)])
        scores = weights[:, None] * (slope[:, None] * design + np.outer(is_seen / found[-1], last))
        bread = np.linalg.inv(
            design.T * (weights * curvature) @ design + np.diag(last * (weights @ is_seen)) / found[-1] ** 2
        )
        step = bread @ scores.sum(axis=0)
        found = found + step / max(-2 * step[-1] / found[-1], 1)
        if np.abs(step).max() < 1e-9 * np.abs(found).max():
            break
    else:
        raise InputError(_UNDETERMINED)
    # By the delta method.
    change = unit * np.vstack([np.column_stack([np.eye(len(centre)), -found[:-1] / found[-1]]), last]) / found[-1]
    scores, bread = scores @ np.linalg.inv(change), change @ bread @ change.T
    estimate = Estimate("Tobit", centre + unit * found[:-1] / found[-1], scores, bread)
    return estimate if np.ptp(weights) else estimate._replace(plain="Wald", covariance=bread)
