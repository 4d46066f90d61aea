"""The terms of a polynomial in several inputs."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb
from typing import Any

import numpy as np
from scipy import special

from bestline.basics import limits
from bestline.data.observations import Observations


@dataclass(frozen=True)
class Powers:
    """A basis: products of powers of (x − `centre`) / `scale`, combined by the columns of `rotation`."""

    exponents: np.ndarray
    centre: Any
    scale: Any
    rotation: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return evaluate((x - self.centre) / self.scale, self.exponents) @ self.rotation


def exponents(observations: Observations, degree: int, intercept: bool = True) -> np.ndarray:
    """Each term's power of each encoded column, up to a total degree. A first category is the baseline."""
    layout = observations.layout
    usable = [i for i, (column, level) in enumerate(layout) if level is None or level != column.levels[0]]
    count = comb(len(observations.inputs) + degree, degree)
    limits.require_at_most("weights", count, 100 * limits.WEIGHTS, "Lower the degree or use fewer inputs.")
    terms = []
    for total in range(not intercept, degree + 1):
        for factors in combinations_with_replacement(usable, total):
            categories = [layout[i][0].name for i in factors if layout[i][1] is not None]
            if len(set(categories)) == len(categories):
                terms.append(np.bincount(np.array(factors, int), minlength=len(layout)))
                limits.require_at_most("weights", len(terms), limits.WEIGHTS, "Lower the degree or use fewer inputs.")
    limits.require_design_fits(len(observations), len(terms))
    return np.array(terms)


def evaluate(x: np.ndarray, powers: np.ndarray) -> np.ndarray:
    values = np.ones((len(x), len(powers)))
    for column, exponent in zip(x.T, powers.T.astype(int)):
        values *= np.vander(column, exponent.max() + 1, increasing=True)[:, exponent]
    return values


def to_ordinary(powers: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Takes weights on powers of (x − centre) / scale to weights on powers of x."""
    to = powers[:, None]
    source = powers[None]
    return np.prod(special.comb(source, to) * (-centre) ** np.maximum(source - to, 0) / scale**source, axis=-1)


def names(observations: Observations, powers: np.ndarray) -> list[str]:
    """Named as in a formula."""
    return [
        ":".join(label if p == 1 else f"I({label} ** {int(p)})" for label, p in zip(observations.labels, term) if p)
        or "Intercept"
        for term in powers
    ]
