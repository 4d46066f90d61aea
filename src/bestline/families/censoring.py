"""Censoring wraps a continuous family: a row at its limit counts by the chance of lying beyond that limit."""

from typing import Any

import numpy as np

from bestline.families.base import Family

# In sds of the response. It stands in for no limit, since an infinite one would spoil the gradient.
_FAR = 1e3


def bounds(limits: np.ndarray, y: np.ndarray, unit: float = 1.0) -> np.ndarray:
    return np.where(np.isfinite(limits), limits, y + np.array([[-_FAR], [_FAR]]) * unit)


def observe(name: str, distribution: Any, bounds: Any, y: Any) -> Any:
    """Add the censored response to the current PyMC model. `distribution` is a `.dist()` of the uncensored one."""
    import pymc as pm

    return pm.Censored(name, distribution, lower=bounds[0], upper=bounds[1], observed=y)


def log_density(family: Family, y: np.ndarray, link: Any, scale: Any, size: np.ndarray, sides: np.ndarray) -> Any:
    """Rows are on the last axis. The noise is symmetric, so a row that is censored on the right is mirrored."""
    densities = family.log_density(y, link, scale, size)
    at = np.flatnonzero(sides)
    if len(at):
        link, scale = (np.broadcast_to(values, densities.shape)[..., at] for values in (link, scale))
        densities[..., at] = family.log_cdf(sides[at] * (link - y[at]), 0.0, scale, size[at])
    return densities
