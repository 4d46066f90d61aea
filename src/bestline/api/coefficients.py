"""The posterior of a formula's coefficients, and the decisions that follow from it."""

from abc import ABC, abstractmethod
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.errors import InputError, require_between, unknown
from bestline.linalg.mixture import Mixture


class Coefficients(ABC):
    def __init__(self, terms: list[str], distribution: Mixture) -> None:
        self.terms, self._distribution = terms, distribution

    @abstractmethod
    def _sampled(self) -> np.ndarray: ...

    @cached_property
    def draws(self) -> Any:
        """The coefficients of each draw of f: a DataArray (chain, draw, term)."""
        import xarray as xr

        values = self._sampled()
        coords = {"chain": np.arange(len(values)), "draw": np.arange(values.shape[1]), "term": self.terms}
        return xr.DataArray(values, coords, tuple(coords), name="coefficients")

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's `mean`, `sd`, and the equal-tailed interval from `lower` to `upper`."""
        return self._distribution.summary(self.terms, level)

    def decide(self, loss: str = "squared", *, under: float = 1.0, over: float = 1.0) -> pd.Series:
        """Choose the coefficients with the least expected loss.

        Args:
            loss: "squared" gives the mean, and "absolute" the median or another quantile.
            under: With "absolute", the cost per unit of choosing too low a value.
            over: The same, for too high a value.

        Returns:
            A Series by term, with NaN for a coefficient that is not identified.

        Raises:
            InputError: If the loss is unknown, or is "squared" with unequal costs.

        Example:
            >>> print(line.decide("absolute", under=4)["speed"] > line.decide()["speed"])
            True
        """
        if not isinstance(loss, str) or loss not in {"squared", "absolute"}:
            raise unknown("loss", loss, ["squared", "absolute"])
        share = require_between("under", under) / (under + require_between("over", over))
        if loss == "squared" and share != 0.5:
            raise InputError('Unequal costs need loss="absolute".')
        return pd.Series(self._distribution.mean if loss == "squared" else self._distribution.ppf(share), self.terms)

    def probability(self, term: str, *, above: float = -np.inf, below: float = np.inf) -> float:
        """Give the probability that a coefficient lies above one threshold, below another, or between them.

        Args:
            term: The coefficient's name.
            above: The lower threshold.
            below: The upper threshold.

        Returns:
            That probability.

        Raises:
            InputError: If no threshold is given, or the term is unknown or not identified.

        Example:
            >>> line.probability("speed", above=14) > 0.99
            True
        """
        if not (isinstance(above, Real) and isinstance(below, Real) and above < below) or (
            np.isinf(above) and np.isinf(below)
        ):
            raise InputError("Give a number as a threshold, above= or below=, or both with above less than below.")
        # formulaic respaces terms, so I(x**2) is also found as I(x ** 2).
        plain = [name.replace(" ", "") for name in self.terms]
        if not isinstance(term, str) or term.replace(" ", "") not in plain:
            raise unknown("term", term, self.terms)
        position = self.terms.index(term) if term in self.terms else plain.index(term.replace(" ", ""))
        if np.isnan(chance := (self._distribution.cdf(below) - self._distribution.cdf(above))[position]):
            raise InputError(f"{term} is not identified, so no probability can be given for it. See the warnings.")
        return float(chance)
