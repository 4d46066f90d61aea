"""The inputs that a formula must be good over, as weighted rows."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics.errors import InputError
from bestline.data.columns import Column, as_dates, read_column
from bestline.data.observations import Observations
from bestline.data.tables import read_table

# Quadrature is the trapezoid rule in normal scores, which converges geometrically for smooth f.
_REACH = 8.0
_COARSEST_STEP = 0.5
_MOST_NODES = 2**15
_MOST_PRODUCT_NODES = 80_000


@dataclass(frozen=True)
class Nodes:
    """Distinct rows with positive weights that sum to one. `far` marks the ends of the quadrature."""

    rows: pd.DataFrame
    weights: np.ndarray
    far: np.ndarray


@dataclass(frozen=True)
class Target:
    """Independent `distributions` for some inputs, crossed with weighted `rows` of the others."""

    distributions: dict[str, Any]
    rows: pd.DataFrame
    weights: np.ndarray
    description: str

    @property
    def can_refine(self) -> bool:
        return any(not _is_discrete(distribution) for distribution in self.distributions.values())

    def nodes(self, fineness: int = 0) -> Nodes:
        """Each step of `fineness` halves the spacing; a grid too large gives way to Sobol points, scrambled anew."""
        if not self.has_product_rule(fineness):
            return self._sobol(fineness)
        rules = [_rule(name, distribution, fineness) for name, distribution in self.distributions.items()]
        sizes = [len(self.rows), *(len(values) for values, _, _ in rules)]
        base, *picks = np.indices(sizes).reshape(len(sizes), -1)
        rows = self.rows.iloc[base].reset_index(drop=True)
        weights, far = self.weights[base], np.zeros(len(base), bool)
        for name, (values, masses, ends), pick in zip(self.distributions, rules, picks):
            rows[name] = values[pick]
            weights, far = weights * masses[pick], far | ends[pick]
        keep = weights > 1e-17 * weights.max() if rules else weights > 0
        return Nodes(rows[keep].reset_index(drop=True), weights[keep] / weights[keep].sum(), far[keep])

    def has_product_rule(self, fineness: int) -> bool:
        sizes = [len(_rule(name, distribution, fineness)[0]) for name, distribution in self.distributions.items()]
        return not sizes or len(self.rows) * np.prod(sizes, dtype=float) <= _MOST_PRODUCT_NODES

    def _sobol(self, scramble: int) -> Nodes:
        from scipy.stats import qmc

        unit = qmc.Sobol(len(self.distributions) + 1, rng=scramble).random(_MOST_NODES) + 2.0**-31
        picks = np.searchsorted(np.cumsum(self.weights), unit[:, -1]).clip(max=len(self.rows) - 1)
        rows = self.rows.iloc[picks].reset_index(drop=True)
        for (name, distribution), column in zip(self.distributions.items(), unit.T):
            rows[name] = distribution.ppf(column)
        return Nodes(rows, np.full(_MOST_NODES, 1 / _MOST_NODES), np.zeros(_MOST_NODES, bool))


def make_target(observations: Observations, over: Any = None, weights: Any = None) -> Target:
    """`weights` is a column of the target rows, or one number per row."""
    if over is None:
        over = {}
    if isinstance(over, Mapping) and (not over or any(hasattr(value, "cdf") for value in over.values())):
        if weights is not None:
            raise InputError("weights belong to target rows. Pass the rows as over=, or leave weights out.")
        distributions = {}
        for name, distribution in over.items():
            column = observations.column(name)
            if column.name in distributions:
                raise InputError(f"The target gives {column.name!r} twice. Give each input once.")
            distributions[column.name] = _vetted(column, distribution)
        rows = observations.rows.drop(columns=list(distributions))
        parts = [f"{name} ~ {_describe(observations.column(name), d)}" for name, d in distributions.items()]
        if rows.shape[1]:
            parts.append(f"{', '.join(rows.columns)} as observed" if parts else "the observed rows")
        return Target(distributions, *_merged(rows, np.ones(len(rows))), "; ".join(parts))
    if not isinstance(over, Mapping | str | os.PathLike | pd.DataFrame) and not hasattr(over, "to_pandas"):
        raise InputError("over must be a dict of SciPy distributions by column, a table of target rows, or None.")
    if isinstance(over, Mapping) and any(isinstance(value, tuple) for value in over.values()):
        raise InputError(
            "A tuple in over is ambiguous. Give a range as stats.uniform(start, width), or rows as a list."
        )
    frame = read_table(over)
    rows = observations.read_rows(frame)
    description = f"{len(rows):,} {'' if weights is None else 'weighted '}target rows"
    return Target({}, *_merged(rows, read_weights(frame, weights)), description)


def read_weights(frame: pd.DataFrame, weights: Any) -> np.ndarray:
    if weights is None:
        return np.ones(len(frame))
    if isinstance(weights, pd.Series) and not weights.index.equals(frame.index):
        raise InputError("weights has another index than the target rows. Align them, or pass a plain array.")
    try:
        values = np.asarray(read_column(frame, weights)[1] if isinstance(weights, str) else weights, float)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError("weights must be numbers, or the name of a column of numbers.") from error
    if values.shape != (len(frame),) or not np.isfinite(values).all() or values.min() < 0 or not values.any():
        raise InputError(f"weights must be {len(frame)} finite numbers, one per row, none negative and not all zero.")
    return values


def _merged(rows: pd.DataFrame, weights: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Repeated rows as one with their total weight, in sorted order."""
    if not rows.shape[1]:
        return pd.DataFrame(index=range(1)), np.ones(1)
    keys = [rows[name].to_numpy() for name in rows.columns]
    totals = pd.Series(weights / weights.sum()).groupby(keys).sum()
    return totals.index.to_frame(index=False).set_axis(rows.columns, axis=1), totals.to_numpy()


def _is_discrete(distribution: Any) -> bool:
    return hasattr(distribution, "pmf")


def _describe(column: Column, distribution: Any) -> str:
    def shown(value: float) -> str:
        return f"{as_dates(np.array([value]))[0]:%Y-%m-%d}" if column.kind == "date" else f"{value:.6g}"

    family = getattr(getattr(distribution, "dist", distribution), "name", "distribution")
    if family == "uniform":
        return "uniform from {} to {}".format(*map(shown, distribution.support()))
    family = {"norm": "normal", "lognorm": "lognormal"}.get(family, family)
    return f"{family} with mean {shown(distribution.mean())} and sd {distribution.std():.4g}"


def _vetted(column: Column, distribution: Any) -> Any:
    name = column.name
    if column.kind == "category":
        raise InputError(f"{name!r} is categorical, so it has no numeric distribution. Use weighted target rows.")
    try:
        with np.errstate(all="ignore"):
            middle, variance = np.asarray(distribution.ppf(0.5)), np.asarray(distribution.var())
    except (AttributeError, TypeError) as error:
        message = f"The target for {name!r} must be a frozen SciPy distribution, such as stats.norm(0, 1)."
        raise InputError(message) from error
    if middle.ndim or not np.isfinite(middle):
        raise InputError(f"The target for {name!r} has invalid parameters. Give single numbers, and a positive scale.")
    if not np.isfinite(variance):
        raise InputError(f"The target for {name!r} has no finite variance, so no formula is best. Use lighter tails.")
    return distribution


def _rule(name: str, distribution: Any, fineness: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Nodes, their masses, and which of them lie at the far ends."""
    if _is_discrete(distribution):
        low, high = distribution.ppf([1e-15, 1 - 1e-15])
        if high - low > _MOST_NODES:
            raise InputError(f"The target for {name!r} has over {_MOST_NODES:,} values. Use a continuous one.")
        listed = getattr(getattr(distribution, "dist", distribution), "xk", None)
        values = np.arange(low, high + 1) if listed is None else listed + (distribution.support()[0] - listed[0])
        values = values.astype(float)
        return values, distribution.pmf(values), np.zeros(len(values), bool)
    scores = np.linspace(-_REACH, _REACH, int(2 * _REACH / _COARSEST_STEP) * 2**fineness + 1)
    tails = special.ndtr(-np.abs(scores))
    with warnings.catch_warnings(action="ignore"):  # Some families' root finders fret over the last digits out there.
        values = np.where(scores < 0, distribution.ppf(tails), distribution.isf(tails))
    # Rounding can put a far node on the boundary itself, where a term such as log x is undefined.
    low, high = distribution.support()
    keep = (low < values) & (values < high)
    return values[keep], np.exp(-(scores[keep] ** 2) / 2), np.abs(scores[keep]) > _REACH - 0.6
