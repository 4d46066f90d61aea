"""The inputs that a formula must be good over, as weighted rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError

# Quadrature is the trapezoid rule in normal scores, which converges geometrically for smooth f.
_REACH = 8.0
_COARSEST_STEP = 0.5
_MOST_JUMPS = 50
POPULATION, TREATED, OBSERVED = "population", "treated", "the observed rows"
_MOST_NODES = 2**15
_MOST_PRODUCT_NODES = 80_000


@dataclass(frozen=True)
class Nodes:
    """Distinct rows with positive weights that sum to one. `far` marks the ends of the quadrature."""

    rows: pd.DataFrame
    weights: np.ndarray
    far: np.ndarray


@dataclass(frozen=True)
class Sample:
    """The observed rows as a random sample: `rows` and their `weights`, each from one of the sorted observations.

    `given` has the user's sampling weight for each of those, if there are any.
    """

    rows: pd.DataFrame
    weights: np.ndarray
    sources: np.ndarray
    given: np.ndarray | None


@dataclass(frozen=True)
class Target:
    """Independent `distributions` for some inputs, crossed with weighted `rows` of the others."""

    distributions: dict[str, Any]
    rows: pd.DataFrame
    weights: np.ndarray
    description: str
    notes: tuple[str, ...] = ()
    warnings: tuple[Alert, ...] = ()
    # By input, the normal scores at which the formula jumps.
    breaks: dict[str, np.ndarray] = field(default_factory=dict)
    # If the rows only stand for a population, whose own answer is wanted.
    sample: Sample | None = None
    # If it is about one group: by grouping, its code.
    group: dict[str, int] = field(default_factory=dict)
    # Whether its `sample` is only the rows that have a contrast's last value.
    is_treated: bool = False

    @property
    def sampling_weights(self) -> np.ndarray | None:
        return self.sample.given if self.sample else None

    def among(self, kept: np.ndarray) -> "Target":
        """The same population, for a fit to only these sorted rows, which include all that have any weight."""
        assert self.sample and self.sample.given is not None
        sample = replace(self.sample, sources=np.searchsorted(kept, self.sample.sources), given=self.sample.given[kept])
        return replace(self, sample=sample)

    @property
    def held(self) -> pd.DataFrame:
        """The rows that have any weight."""
        return self.rows[self.weights > 0]

    def at_each(self, name: str, values: tuple) -> "Target":
        """With every row once at each of these values of one input."""

        def crossed(rows: pd.DataFrame, weights: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
            copies = pd.concat([rows.assign(**{name: value}) for value in values], ignore_index=True)
            return copies, np.tile(weights / len(values), len(values))

        if sample := self.sample:
            sample = Sample(*crossed(sample.rows, sample.weights), np.tile(sample.sources, len(values)), sample.given)
        rows, weights = merged(*crossed(self.rows, self.weights))
        return replace(self, rows=rows, weights=weights, sample=sample)

    @property
    def can_refine(self) -> bool:
        return any(not _is_discrete(distribution) for distribution in self.distributions.values())

    def nodes(self, fineness: int = 0) -> Nodes:
        """Each step of `fineness` halves the spacing; a grid too large gives way to Sobol points, scrambled anew."""
        if not self.has_product_rule(fineness):
            return self._sobol(fineness)
        rules = [self.rule(name, fineness) for name in self.distributions]
        sizes = [len(self.rows), *(len(values) for values, _, _ in rules)]
        base, *picks = np.indices(sizes).reshape(len(sizes), -1)
        rows = self.rows.iloc[base].reset_index(drop=True)
        weights = self.weights[base]
        far = np.zeros(len(base), bool)
        for name, (values, masses, ends), pick in zip(self.distributions, rules, picks):
            rows[name] = values[pick]
            weights = weights * masses[pick]
            far = far | ends[pick]
        keep = weights > 1e-17 * weights.max() if rules else weights > 0
        return Nodes(rows[keep].reset_index(drop=True), weights[keep] / weights[keep].sum(), far[keep])

    def rule(self, name: str, fineness: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One distribution's nodes, their masses, and which of them lie at the far ends."""
        distribution = self.distributions[name]
        if _is_discrete(distribution):
            return _discrete_rule(name, distribution)
        scores = np.linspace(-_REACH, _REACH, int(2 * _REACH / _COARSEST_STEP) * 2**fineness + 1)
        widths = 1.0
        if len(self.breaks.get(name, ())):  # Gauss's rule on panels that end at each jump.
            edges = np.union1d(scores[::2], self.breaks[name])
            points, shares = np.polynomial.legendre.leggauss(3)
            scores = (edges[:-1, None] + np.outer(np.diff(edges), (points + 1) / 2)).ravel()
            widths = np.outer(np.diff(edges), shares).ravel()  # type: ignore[assignment]
        values = _at_scores(distribution, scores)
        low, high = distribution.support()
        # Rounding can put a far node on the boundary itself, where a term such as log x is undefined.
        keep = (low < values) & (values < high)
        return values[keep], (widths * np.exp(-(scores**2) / 2))[keep], np.abs(scores[keep]) > _REACH - 0.6

    def jumps(self, name: str, step: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The scores at which a function of one input with few values changes."""
        if _is_discrete(distribution := self.distributions[name]):
            return np.zeros(0)
        scores = np.linspace(-_REACH, _REACH, 4002)[None]
        for _ in range(4):
            values = np.nan_to_num(step(_at_scores(distribution, scores.ravel()))).reshape(scores.shape)
            rows, columns = np.nonzero(np.diff(values))
            if not 0 < len(rows) <= _MOST_JUMPS:
                return np.zeros(0)
            scores = np.linspace(scores[rows, columns], scores[rows, columns + 1], 300, axis=1)
        return scores[:, 150]

    def has_product_rule(self, fineness: int) -> bool:
        sizes = [len(self.rule(name, fineness)[0]) for name in self.distributions]
        return not sizes or len(self.rows) * np.prod(sizes, dtype=float) <= _MOST_PRODUCT_NODES

    def _sobol(self, scramble: int) -> Nodes:
        from scipy.stats import qmc

        unit = qmc.Sobol(len(self.distributions) + 1, rng=scramble).random(_MOST_NODES) + 2.0**-31
        picks = np.searchsorted(np.cumsum(self.weights), unit[:, -1]).clip(max=len(self.rows) - 1)
        rows = self.rows.iloc[picks].reset_index(drop=True)
        for (name, distribution), column in zip(self.distributions.items(), unit.T):
            rows[name] = distribution.ppf(column)
        return Nodes(rows, np.full(_MOST_NODES, 1 / _MOST_NODES), np.zeros(_MOST_NODES, bool))


def merged(rows: pd.DataFrame, weights: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Repeated rows as one with their total weight, in sorted order."""
    if not rows.shape[1]:
        return pd.DataFrame(index=range(1)), np.ones(1)
    keys = [rows[name].to_numpy() for name in rows.columns]
    totals = pd.Series(weights / weights.sum()).groupby(keys).sum()
    return totals.index.to_frame(index=False).set_axis(rows.columns, axis=1), totals.to_numpy()


def _is_discrete(distribution: Any) -> bool:
    return getattr(distribution, "is_discrete", hasattr(distribution, "pmf"))


def _discrete_rule(name: str, distribution: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    low, high = distribution.ppf([1e-15, 1 - 1e-15])
    if high - low > _MOST_NODES:
        raise InputError(f"The target for {name!r} has over {_MOST_NODES:,} values. Use a continuous one.")
    family = getattr(distribution, "dist", distribution)
    if hasattr(family, "xk"):
        values = family.xk + (distribution.support()[0] - family.xk[0])
        masses = family.pk
    else:
        # Not by pmf, which is zero where a shifted value comes back a rounding error away from a whole number.
        values = low + np.arange(round(high - low) + 1)
        masses = np.maximum(-np.diff(distribution.sf(np.r_[low - 0.5, values + 0.5])), 0)
    return values.astype(float), masses, np.zeros(len(values), bool)


def _at_scores(distribution: Any, scores: np.ndarray) -> np.ndarray:
    tails = special.ndtr(-np.abs(scores))
    with warnings.catch_warnings(action="ignore"):  # Some families' root finders fret over the last digits out there.
        return np.where(scores < 0, distribution.ppf(tails), distribution.isf(tails))
