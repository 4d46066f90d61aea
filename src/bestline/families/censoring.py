"""Censoring wraps a continuous family: a row counts by the chance of lying beyond its limit, or between its two."""

from typing import Any

import numpy as np

from bestline.families.base import Family

# In sds of the response. It stands in for no limit, since an infinite one would spoil the gradient.
_FAR = 1e3


def arrays(limits: np.ndarray, y: np.ndarray, half_width: np.ndarray) -> dict[str, np.ndarray]:
    """What a graph takes of the rows' limits, and of any that lie between two."""
    bounds = {"bounds": np.where(np.isfinite(limits), limits, y + np.array([[-_FAR], [_FAR]]) * y.std())}
    between = np.flatnonzero(half_width)
    return bounds | {"between": between, "half_width": half_width[between]} if len(between) else bounds


def observe(name: str, distribution: Any, bounds: Any, y: Any) -> Any:
    """Add the censored response to the current PyMC model. `distribution` is a `.dist()` of the uncensored one."""
    import pymc as pm

    return pm.Censored(name, distribution, lower=bounds[0], upper=bounds[1], observed=y)


def observe_intervals(distribution: Any, middle: Any, half_width: Any) -> None:
    """For rows that were observed at the `middle` of their intervals: put the interval's chance in place of that."""
    import pymc as pm

    lower, upper = middle - half_width, middle + half_width
    below = pm.logcdf(distribution, lower), pm.logcdf(distribution, upper)
    above = pm.logccdf(distribution, upper), pm.logccdf(distribution, lower)
    # From the nearer tail, which keeps its digits.
    outer, inner = (pm.math.switch(below[1] < above[1], *pair) for pair in zip(below, above))
    chance = inner + pm.math.log1mexp(pm.math.minimum(outer - inner, -1e-12))
    pm.Potential("intervals", chance - pm.logp(distribution, middle))


def log_density(
    family: Family, y: np.ndarray, link: Any, scale: Any, size: np.ndarray, sides: np.ndarray, half_width: np.ndarray
) -> Any:
    """Rows are on the last axis."""
    densities = family.log_density(y, link, scale, size)

    def tail(at: np.ndarray, limits: np.ndarray, *, is_upper: bool) -> np.ndarray:
        own = (np.broadcast_to(values, densities.shape)[..., at] for values in (link, scale, size))
        return family.log_tail(limits[at], *own, is_upper=is_upper)

    for side in (-1, 1):
        if len(at := np.flatnonzero(sides == side)):
            densities[..., at] = tail(at, y, is_upper=side > 0)
    if len(at := np.flatnonzero(half_width)):
        below = [tail(at, y + way * half_width, is_upper=False) for way in (-1, 1)]
        above = [tail(at, y + way * half_width, is_upper=True) for way in (1, -1)]
        outer, inner = np.where(below[1] < above[1], below, above)
        densities[..., at] = inner + np.log(-np.expm1(np.minimum(outer - inner, -1e-12)))
    return densities
