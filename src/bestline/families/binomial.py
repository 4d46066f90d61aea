"""Yes or no, and successes out of trials, on the log odds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bestline.families.base import LEAST_DISPERSION, NO_DISPERSION, Family, LogitLink, Refusal, Scale

# Past these log odds a chance would round to 1.
_SUREST = 36.0


class Bernoulli(LogitLink):
    size_argument = "trials"
    extremes = (0, 1)
    separated = "the successes from the failures"
    ratio = "risk ratio"
    glms: ClassVar = dict.fromkeys(("logit", "probit", "cloglog"), "Binomial")

    def distribution(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Bernoulli, {"logit_p": link}

    def in_scipy(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        from scipy import stats

        return stats.binom, {"n": np.asarray(size, int), "p": special.expit(np.minimum(link, _SUREST))}

    def refusals(self, y: np.ndarray, size: np.ndarray | None) -> Iterator[Refusal]:
        if size is None:
            yield Refusal(y > 1, "where yes or no must be 1 or 0. Give trials, if it counts successes")
            return
        yield Refusal(~(size >= 1) | (size % 1 != 0), "but must be a whole number from 1", "The number of trials")
        yield Refusal(y > size, "which is more successes than that row has trials")

    def notes(self, response: str, size: str | float | None, success: str) -> list[str]:
        if size:
            return [f"f is the chance that one trial counts in {response}."]
        return [f"f is the chance that {response} is {repr(success) if success else 1}."]

    def variances(self, mean: np.ndarray, size: np.ndarray) -> tuple[Any, Any]:
        one_trial = (mean * (1 - mean)).clip(1e-9)
        return one_trial / size, one_trial * (1 - 1 / size)


class Binomial(Bernoulli):
    decisions = (NO_DISPERSION.format("binomial"),)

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

    def for_rows(self, sizes: np.ndarray, *, has_dispersion: bool) -> Family:
        if sizes.max() == 1:
            return Bernoulli()
        return self if has_dispersion else Binomial()

    def distribution(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        total = 1 / (scale**2 + self.least_dispersion**2)
        link = link.clip(-200, 200)
        alpha = total * pm.math.sigmoid(link)
        beta = total * pm.math.sigmoid(-link)
        return pm.BetaBinomial, {"n": size.astype("int64"), "alpha": alpha, "beta": beta}

    def in_scipy(self, link: Any, scale: Any, size: Any) -> tuple[Any, dict[str, Any]]:
        from scipy import stats

        total = 1 / (scale**2 + self.least_dispersion**2)
        link = np.clip(link, -200, 200)
        alpha = total * special.expit(link)
        beta = total * special.expit(-link)
        return stats.betabinom, {"n": np.asarray(size, int), "a": alpha, "b": beta}
