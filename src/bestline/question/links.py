"""Links, and the coefficients at which a linked formula has given moments."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from bestline.basics.errors import unknown

_MOST_STEPS = 100


@dataclass(frozen=True)
class Link:
    """`inverse` takes the formula's value to a mean below `upper`, and `slope` gives its derivative from that mean.

    The GLM with this link has statsmodels' `family` and link `function`, and is called `glm`. A coefficient's
    exponential is a `ratio` of this kind, if any. Where the link is not canonical, that GLM gives each row an
    `emphasis`, from the formula's value there: the slope over the variance.
    """

    name: str
    forward: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]
    upper: float
    family: str
    function: str
    glm: str
    ratio: str | None
    emphasis: Callable[[np.ndarray], np.ndarray] | None = None


def _exp(values: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(values, 300))


def _logistic_slope(mean: np.ndarray) -> np.ndarray:
    return mean * (1 - mean)


def _probit_slope(mean: np.ndarray) -> np.ndarray:
    return np.exp(-(special.ndtri(mean) ** 2) / 2) / np.sqrt(2 * np.pi)


def _probit_emphasis(values: np.ndarray) -> np.ndarray:
    return np.exp(-(values**2) / 2 - special.log_ndtr(values) - special.log_ndtr(-values)) / np.sqrt(2 * np.pi)


def _cloglog(mean: np.ndarray) -> np.ndarray:
    return np.log(-np.log1p(-mean))


def _gumbel(values: np.ndarray) -> np.ndarray:
    return -np.expm1(-_exp(values))


def _gumbel_slope(mean: np.ndarray) -> np.ndarray:
    return -special.xlog1py(1 - mean, -mean)


def _gumbel_emphasis(values: np.ndarray) -> np.ndarray:
    # Past this the mean is 1 to rounding.
    return 1 / special.exprel(-np.exp(np.minimum(values, 4)))


LINKS = {
    "logit": Link(
        "logit", special.logit, special.expit, _logistic_slope, 1.0, "Binomial", "Logit", "logistic GLM", "odds ratio"
    ),
    "log": Link("log", np.log, _exp, np.positive, np.inf, "Poisson", "Log", "Poisson GLM", "ratio of means"),
    "probit": Link(
        "probit",
        special.ndtri,
        special.ndtr,
        _probit_slope,
        1.0,
        "Binomial",
        "Probit",
        "probit GLM",
        None,
        _probit_emphasis,
    ),
    "cloglog": Link(
        "cloglog",
        _cloglog,
        _gumbel,
        _gumbel_slope,
        1.0,
        "Binomial",
        "CLogLog",
        "cloglog GLM",
        "hazard ratio",
        _gumbel_emphasis,
    ),
}


def link_named(name: str) -> Link | None:
    """None is the identity."""
    if not isinstance(name, str) or name not in {"identity", *LINKS}:
        raise unknown("link", name, ["identity", *LINKS])
    return LINKS.get(name)


def matching(
    link: Link, terms: np.ndarray, weights: np.ndarray, known: np.ndarray, moments: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `moments`, the a with Σ weight × terms × inverse(terms · a + known) equal to it; and if found.

    Newton's method on a convex loss. A step that would move the link by δ is cut to log(1 + δ), which always descends.
    """
    coefficients = np.tile(start, (len(moments), 1))
    active = np.arange(len(moments))
    size = terms.shape[1]
    weighted = terms * weights[:, None]
    # Nodes of no weight would only shorten the steps.
    matters = weights * np.sum(terms**2, axis=1) > 1e-9
    for _ in range(_MOST_STEPS):
        mean = link.inverse(coefficients[active] @ terms.T + known)
        slope = link.slope(mean)
        curvature = np.stack([(slope * term) @ weighted for term in terms.T], axis=1)
        curvature += (1e-12 * np.einsum("stt->s", curvature) + 1e-300)[:, None, None] * np.eye(size)
        step = np.linalg.solve(curvature, (moments[active] - mean @ weighted)[..., None])[..., 0].clip(-1e6, 1e6)
        length = np.abs(step @ terms[matters].T).max(axis=1).clip(1e-300)
        coefficients[active] += step * (np.log1p(length.clip(max=100)) / length)[:, None]
        if not len(active := active[length > 1e-5]):
            break
    return coefficients, ~np.isin(np.arange(len(coefficients)), active)
