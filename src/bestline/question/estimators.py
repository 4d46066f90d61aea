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


def glm(data: Observations, terms: np.ndarray, known: np.ndarray, weights: np.ndarray, link: Link | None) -> Estimate:
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    if link and (data.y.min() < 0 or data.y.max() > link.upper or data.sides.any() or separation(data, terms, "")):
        raise InputError(f"These rows have no {link.name} GLM: they are out of its range, censored or separated.")
    family = families.Gaussian()
    name = "least squares"
    is_likelihood = False
    if link:
        own = data.family.glms.get(link.name)
        family = getattr(families, own or link.family)(getattr(families.links, link.function)())
        name = f"{own.lower()} GLM" if own and own != link.family else link.glm
        is_likelihood = own == "Binomial" and not np.ptp(weights)
    model = GLM(data.y, terms, family, offset=known, var_weights=weights * (data.by_row.get("size", 1) if link else 1))
    if not (fitted := model.fit(tol_criterion="params", rtol=1e-9)).converged:
        raise InputError(_UNDETERMINED)
    bread = np.linalg.inv(-model.hessian(fitted.params, scale=1.0, observed=False))
    estimate = Estimate(name, fitted.params, model.score_obs(fitted.params, 1.0), bread)
    return estimate._replace(plain="Wald", covariance=bread) if is_likelihood else estimate


def huber(data: Observations, terms: np.ndarray, known: np.ndarray, weights: np.ndarray) -> Estimate:
    from statsmodels.robust.robust_linear_model import RLM

    root = np.sqrt(weights)
    centre = np.linalg.lstsq(terms, data.y - known)[0]
    # About least squares and in its residuals' size, since statsmodels' tolerance is absolute.
    rest = data.y - known - terms @ centre
    unit = np.abs(rest).mean()
    terms = terms * root[:, None]
    fitted = RLM(root * rest / unit, terms).fit(maxiter=200)
    norm = fitted.model.M
    scale = unit * fitted.scale
    bread = np.linalg.inv(terms.T @ terms * np.mean(norm.psi_deriv(fitted.sresid)))
    scores = terms * scale * norm.psi(fitted.sresid)[:, None]
    estimate = Estimate("robust regression", centre + unit * fitted.params, scores, bread)
    return estimate if np.ptp(weights) else estimate._replace(plain="Huber", covariance=unit**2 * fitted.bcov_scaled)


def tobit(data: Observations, terms: np.ndarray, known: np.ndarray, weights: np.ndarray) -> Estimate:
    """Newton's method in Olsen's parameters, the coefficients over the sd and one over the sd, where it is safe."""
    centre = np.linalg.lstsq(terms, data.y - known)[0]
    sides = data.sides
    rest = data.y - known - terms @ centre
    unit = np.std(rest)
    design = np.column_stack([terms, -rest / unit])
    last = np.eye(terms.shape[1] + 1)[-1]
    parameters = last
    is_seen = sides == 0
    for _ in range(100):
        z = design @ parameters
        hazard = np.exp(-(z**2) / 2 - special.log_ndtr(sides * z)) / np.sqrt(2 * np.pi)
        slope, curvature = np.where(is_seen, [-z, 1 + 0 * z], [sides * hazard, hazard * (hazard + sides * z)])
        scores = weights[:, None] * (slope[:, None] * design + np.outer(is_seen / parameters[-1], last))
        bread = np.linalg.inv(
            design.T * (weights * curvature) @ design + np.diag(last * (weights @ is_seen)) / parameters[-1] ** 2
        )
        step = bread @ scores.sum(axis=0)
        parameters = parameters + step / max(-2 * step[-1] / parameters[-1], 1)
        if np.abs(step).max() < 1e-9 * np.abs(parameters).max():
            break
    else:
        raise InputError(_UNDETERMINED)
    # By the delta method.
    change = (
        unit
        * np.vstack([np.column_stack([np.eye(len(centre)), -parameters[:-1] / parameters[-1]]), last])
        / parameters[-1]
    )
    scores = scores @ np.linalg.inv(change)
    bread = change @ bread @ change.T
    estimate = Estimate("Tobit", centre + unit * parameters[:-1] / parameters[-1], scores, bread)
    return estimate if np.ptp(weights) else estimate._replace(plain="Wald", covariance=bread)
