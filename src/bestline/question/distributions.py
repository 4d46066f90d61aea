"""Targets that are not frozen SciPy distributions, made to act as one: those that `--over` names, and SciPy's new ones.

Importing scipy.stats for the first would take a fifth of `bestline project`.
"""

import copyreg
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

_KDE_POINTS = 4001


@dataclass(frozen=True)
class Distribution:
    """As much of a frozen SciPy distribution as a target needs. `quantile` takes the chances below and above."""

    name: str
    is_valid: bool
    moments: tuple[float, float]
    cdf: Callable[[Any], Any]
    quantile: Callable[[Any, Any], Any]
    is_discrete: bool = False

    def ppf(self, below: Any) -> Any:
        return self.quantile(np.asarray(below), 1 - np.asarray(below)) if self.is_valid else np.nan

    def isf(self, above: Any) -> Any:
        return self.quantile(1 - above, above)

    def sf(self, x: Any) -> Any:
        return 1 - self.cdf(x)

    def support(self) -> Any:
        return self.ppf([0.0, 1.0])

    def mean(self) -> float:
        return self.moments[0]

    def var(self) -> float:
        return self.moments[1]

    def std(self) -> float:
        return np.sqrt(self.var())


def from_new_style(given: Any) -> Distribution:
    """From one such as `stats.Normal(mu=0, sigma=1)`."""
    from scipy.stats import Normal

    # Left to itself, any Normal comes back from a pickle as the standard one, as in calibrate's workers.
    copyreg.pickle(Normal, lambda normal: (partial(Normal, mu=normal.mu, sigma=normal.sigma), ()))
    # SciPy does not export the class, and gives continuous distributions a pmf too.
    is_discrete = any(kind.__name__ == "DiscreteDistribution" for kind in type(given).__mro__)
    cdf = partial(_stepped_cdf, given) if is_discrete else given.cdf
    moments = (given.mean(), given.variance())
    return Distribution(" ".join(str(given).split()), True, moments, cdf, partial(_quantile, given), is_discrete)


def from_kde(kde: Any) -> Distribution:
    """From a `stats.gaussian_kde` of one variable, which is a mixture of normals."""
    centres = kde.dataset[0]
    weights = kde.weights
    width = float(np.sqrt(kde.covariance[0, 0]))
    mean = weights @ centres
    # Normal scores are nearly straight between these points, so they interpolate well out to the far tails.
    grid = np.linspace(centres.min() - 9 * width, centres.max() + 9 * width, _KDE_POINTS)
    scores = np.array([_score(*special.ndtr(np.outer([1, -1], x - centres) / width) @ weights) for x in grid])
    return Distribution(
        "a kernel density",
        True,
        (mean, weights @ (centres - mean) ** 2 + width**2),
        lambda x: special.ndtr(np.interp(x, grid, scores)),
        lambda p, q: np.interp(_score(p, q), scores, grid, -np.inf, np.inf),
    )


def _stepped_cdf(given: Any, x: Any) -> Any:
    return given.cdf(np.floor(x))  # SciPy would interpolate.


def _quantile(given: Any, below: Any, above: Any) -> Any:
    return np.where(below < above, given.icdf(below), given.iccdf(above))


def _score(below: Any, above: Any) -> Any:
    return np.where(below < above, special.ndtri(below), -special.ndtri(above))


def normal(mean: float, sd: float) -> Distribution:
    return Distribution(
        "normal", sd > 0, (mean, sd**2), lambda x: special.ndtr((x - mean) / sd), lambda p, q: mean + sd * _score(p, q)
    )


def uniform(low: float, high: float) -> Distribution:
    width = high - low
    return Distribution(
        "uniform",
        width > 0,
        (low + width / 2, width**2 / 12),
        lambda x: np.clip((x - low) / width, 0, 1),
        lambda p, q: np.where(p < q, low + width * p, high - width * q),
    )


def lognormal(centre: float, spread: float) -> Distribution:
    log = normal(centre, spread)
    mean = np.exp(centre + spread**2 / 2)
    return Distribution(
        "lognormal",
        spread > 0 and np.exp(centre) > 0,
        (mean, mean**2 * np.expm1(spread**2)),
        lambda x: log.cdf(np.log(np.maximum(x, 5e-324))) * (x > 0),
        lambda p, q: np.exp(log.quantile(p, q)),
    )


def gamma(shape: float, scale: float) -> Distribution:
    return Distribution(
        "exponential" if shape == 1 else "gamma",
        shape > 0 and scale > 0,
        (shape * scale, shape * scale**2),
        lambda x: special.gammainc(shape, np.maximum(x, 0) / scale),
        lambda p, q: scale * np.where(p < q, special.gammaincinv(shape, p), special.gammainccinv(shape, q)),
    )


def exponential(mean: float) -> Distribution:
    return gamma(1, mean)


def triangular(low: float, mode: float, high: float) -> Distribution:
    rise, fall, width = mode - low, high - mode, high - low

    def cdf(x: Any) -> Any:
        up, down = np.clip(x - low, 0, rise), np.clip(high - x, 0, fall)
        return (up**2 / (rise or 1) + fall - down**2 / (fall or 1)) / width

    return Distribution(
        "triangular",
        rise >= 0 and fall >= 0 and width > 0,
        (low + (rise + width) / 3, (rise**2 + fall**2 + rise * fall) / 18),
        cdf,
        lambda p, q: np.where(p * fall < q * rise, low + np.sqrt(p * width * rise), high - np.sqrt(q * width * fall)),
    )
