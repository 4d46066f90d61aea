"""A positive response of any skew: Stacy's generalised gamma, in Prentice's form.

Its `shape` is 1 for a Weibull or an exponential, equals the scale for a gamma, and tends to 0 for a lognormal. At three
times the scale it is near a normal. Censoring makes that matter, since the shape says what lies beyond a limit.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from bestline.families.base import LogLink, Refusal, Scale

# Its prior is uniform between these.
SHAPES = (0.05, 1.5)
# No tail is taken as less likely than this, and no value as further out than e to the second.
_LEAST_CHANCE, _FURTHEST = 1e-300, 200.0
# Of a gamma variate's logarithm. An interval's row cancels its own density, which must leave the others their digits.
_HIGHEST = 15.0
_STEP = 1e-4


def _log_variate(xp: Any, y: Any, log_mean: Any, sigma: Any, shape: Any) -> tuple[Any, Any]:
    """The gamma distribution's own shape, and the logarithm of the variate that gives `y`."""
    k, power = shape**-2, sigma / shape
    gammaln = special.gammaln if xp is np else xp.gammaln
    return k, xp.clip((xp.log(y) - log_mean + gammaln(k + power) - gammaln(k)) / power, -3 * _FURTHEST, _HIGHEST)


class _InNumpy:
    """As SciPy's `gengamma`, whose own scale underflows near the lognormal."""

    @staticmethod
    def logpdf(y: Any, log_mean: Any, sigma: Any, shape: Any) -> np.ndarray:
        k, log_variate = _log_variate(np, y, log_mean, sigma, shape)
        return k * log_variate - np.exp(log_variate) - special.gammaln(k) + np.log(shape / sigma / y)

    @staticmethod
    def logcdf(y: Any, **parameters: Any) -> np.ndarray:
        k, log_variate = _log_variate(np, np.maximum(y, _LEAST_CHANCE), **parameters)
        return np.log(special.gammainc(k, np.exp(log_variate)) + _LEAST_CHANCE)

    @staticmethod
    def logsf(y: Any, **parameters: Any) -> np.ndarray:
        k, log_variate = _log_variate(np, np.maximum(y, _LEAST_CHANCE), **parameters)
        return np.log(special.gammaincc(k, np.exp(log_variate)) + _LEAST_CHANCE)

    @staticmethod
    def rvs(log_mean: Any, sigma: Any, shape: Any, size: Any, random_state: np.random.Generator) -> np.ndarray:
        k, power = shape**-2, sigma / shape
        log_variate = np.log(random_state.gamma(k, size=size))
        log_y = log_mean + power * log_variate - special.gammaln(k + power) + special.gammaln(k)
        return np.exp(np.clip(log_y, -_FURTHEST, _FURTHEST))


class _InPymc:
    """A `CustomDist`, called as any PyMC distribution is."""

    def __call__(self, name: str, observed: Any, **parameters: Any) -> Any:
        import pymc as pm

        return pm.CustomDist(name, *parameters.values(), observed=observed, **self._functions())

    def dist(self, **parameters: Any) -> Any:
        import pymc as pm

        return pm.CustomDist.dist(*parameters.values(), **self._functions())

    @staticmethod
    def _functions() -> dict[str, Any]:
        import pytensor.tensor as pt
        from pytensor.gradient import disconnected_grad

        def logp(y: Any, log_mean: Any, sigma: Any, shape: Any) -> Any:
            k, log_variate = _log_variate(pt, y, log_mean, sigma, shape)
            return k * log_variate - pt.exp(log_variate) - pt.gammaln(k) + pt.log(shape / sigma / y)

        def logcdf(y: Any, log_mean: Any, sigma: Any, shape: Any) -> Any:
            k, log_variate = _log_variate(pt, pt.maximum(y, _LEAST_CHANCE), log_mean, sigma, shape)
            # The smaller tail keeps its digits. Its slope in k is a difference, since PyTensor's series is slow.
            variate, fixed = pt.exp(log_variate), disconnected_grad(k)
            is_lower = disconnected_grad(variate) < fixed
            here, there = (
                pt.log(pt.switch(is_lower, pt.gammainc(a, variate), pt.gammaincc(a, variate)) + _LEAST_CHANCE)
                for a in (fixed, fixed + _STEP)
            )
            smaller = here + (k - fixed) * disconnected_grad((there - here) / _STEP)
            return pt.switch(is_lower, smaller, pt.log1p(-pt.exp(smaller)))

        def random(log_mean: Any, sigma: Any, shape: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
            return _InNumpy.rvs(log_mean, sigma, shape, size or np.broadcast(log_mean, sigma, shape).shape, rng)

        return {"logp": logp, "logcdf": logcdf, "random": random}


@dataclass(frozen=True)
class GeneralisedGamma(LogLink):
    shape: Any = 0.7
    shapes = ("noise_form",)
    # About the sd of the response's logarithm.
    scale = Scale("dispersion", -0.7, 0.8)
    may_be_censored = True
    is_exponential = False

    def declared(self) -> Self:
        import pymc as pm

        return replace(self, shape=pm.Uniform("noise_form", *SHAPES))

    def at(self, point: Mapping[str, np.ndarray]) -> Self:
        return replace(self, shape=np.clip(point["noise_form"], *SHAPES))

    def distribution(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        return _InPymc(), {"log_mean": link, "sigma": scale, "shape": self.shape}

    def in_scipy(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        return _InNumpy, {"log_mean": link, "sigma": scale, "shape": self.shape}

    def variances(self, mean: np.ndarray, size: np.ndarray) -> tuple[Any, Any]:
        return 0 * mean, mean**2

    def start(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        """From above, since the likelihood falls off a cliff where f is far below a row."""
        return (y + y.mean()) / 2

    def refusals(self, y: np.ndarray, size: np.ndarray | None) -> Iterator[Refusal]:
        yield Refusal(y <= 0, "but the gengamma family needs it above 0. The gaussian family takes any value")

    def notes(self, response: str, size: str | float | None, success: str) -> list[str]:
        return [f"The noise is generalised gamma, and f is the mean of {response}."]
