"""Yes or no, and successes out of trials, on the log odds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bestline.parts.families.base import Family, Scale

# It leaves the gamma functions their digits, and is far less than any table could show.
LEAST_DISPERSION = 1e-4
# Past these log odds a chance would round to 1.
_SUREST = 36.0


class Bernoulli(Family):
    unit = 2.0

    def distribution(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Bernoulli, {"logit_p": link}

    def in_scipy(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        from scipy import stats

        return stats.binom, {"n": np.asarray(size, int), "p": special.expit(np.minimum(link, _SUREST))}

    def link(self, mean: np.ndarray) -> np.ndarray:
        return special.logit(mean)

    def mean(self, link: np.ndarray, variance: Any = None) -> np.ndarray:
        if variance is None:
            return special.expit(link)
        # The trapezoid rule's error is below exp(−2π² / (spacing × sd)).
        sd = np.sqrt(variance)
        spacing = np.clip(1.8 / np.quantile(sd, 0.99), 0.1, 1)
        scores = spacing * np.arange(-(4.5 // spacing), 4.5 // spacing + 1)
        weights = special.softmax(-(scores**2) / 2)
        return np.minimum(sum(weight * special.expit(link + z * sd) for z, weight in zip(scores, weights)), 1)

    def variances(self, mean: np.ndarray, size: np.ndarray) -> tuple[Any, Any]:
        one_trial = (mean * (1 - mean)).clip(1e-9)
        return one_trial / size, one_trial * (1 - 1 / size)


class Binomial(Bernoulli):
    def distribution(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Binomial, {"n": size.astype("int64"), "logit_p": link}

    def variances(self, mean: np.ndarray, size: np.ndarray) -> tuple[Any, Any]:
        return super().variances(mean, size)[0], np.zeros_like(mean)


@dataclass(frozen=True)
class BetaBinomial(Bernoulli):
    least_dispersion: float = LEAST_DISPERSION
    # The root of the trials' correlation, which moves the log odds by twice as much or more.
    scale = Scale("dispersion", -2.7, 1.2)

    def distribution(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        total = 1 / (scale**2 + self.least_dispersion**2)
        link = link.clip(-200, 200)
        alpha, beta = total * pm.math.sigmoid(link), total * pm.math.sigmoid(-link)
        return pm.BetaBinomial, {"n": size.astype("int64"), "alpha": alpha, "beta": beta}

    def in_scipy(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        from scipy import stats

        total = 1 / (scale**2 + self.least_dispersion**2)
        link = np.clip(link, -200, 200)
        alpha, beta = total * special.expit(link), total * special.expit(-link)
        return stats.betabinom, {"n": np.asarray(size, int), "a": alpha, "b": beta}
