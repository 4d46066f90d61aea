"""The inputs that a formula must be good over, as weighted rows."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.basics.names import matching_columns
from bestline.data.columns import Column
from bestline.data.missing import codes_beside
from bestline.data.observations import Observations
from bestline.data.reading import per_row
from bestline.data.sums import sum_rows
from bestline.data.tables import read_table, said_of
from bestline.question.distributions import from_kde, from_new_style
from bestline.question.survey import sampling_weights

# Quadrature is the trapezoid rule in normal scores, which converges geometrically for smooth f.
_REACH = 8.0
_COARSEST_STEP = 0.5
_MOST_JUMPS = 50
POPULATION, OBSERVED = "population", "the observed rows"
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
        rows, weights = _merged(*crossed(self.rows, self.weights))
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


def make_target(
    observations: Observations, over: Any = None, weights: Any = None, free: Column | None = None
) -> Target:
    """`weights` is a column of the target rows, or one number per row. The caller will set the `free` input."""
    if over is None:
        over = {}
    if isinstance(over, str) and over.lower() == POPULATION:
        return _population(observations, weights)
    if isinstance(over, Mapping) and (
        any(map(_is_distribution, over.values())) or all(map(pd.api.types.is_scalar, over.values()))
    ):
        if weights is not None:
            raise InputError(
                'For sampling weights, give over="population" too. Other weights belong to target rows, given as over=.'
            )
        if free and free in map(observations.column, over):
            raise InputError(
                f"The contrast sets {free.name!r}, so the target cannot. To ask about the rows that have one of its "
                "values, give those rows as the target."
            )
        return _by_input(observations, over, free)
    if not isinstance(over, Mapping | str | os.PathLike | pd.DataFrame) and not hasattr(over, "to_pandas"):
        raise InputError("over must be a dict of SciPy distributions by column, a table of rows, 'population' or None.")
    if isinstance(over, Mapping) and any(isinstance(value, tuple) for value in over.values()):
        raise InputError(
            "A tuple in over is ambiguous. Give a range as stats.uniform(start, width), or rows as a list."
        )
    frame = read_table(over, observations.names)
    given = replace(observations, inputs=tuple(column for column in observations.inputs if column != free))
    try:
        rows = given.read_rows(frame)
    except InputError as error:
        raise InputError(f"In the target rows: {error}") from error
    notes, warnings = said_of(frame, "In the target rows: ")
    size = observations.structure.size
    if weights is None and isinstance(size, str) and matching_columns(size, frame.columns):
        shares = read_weights(frame, size, f"The target rows' {size}")
        notes = (*notes, f"Each target row counts by its {size}.")
    else:
        shares = read_weights(frame, weights)
        sampling = None if weights is None else sampling_weights(observations, frame, rows, shares)
        # Weights that are the rows' own trials or exposure are no survey's.
        if sampling is not None and np.ptp(sampling / observations.sizes) > 0:
            note = "The target rows are fitted ones, so their weights were taken as sampling weights."
            return replace(_population(observations, sampling), notes=(*notes, note), warnings=warnings)
    numbers = rows.select_dtypes(float).set_axis(frame.index)
    is_sum, skipped = sum_rows(frame, numbers)
    warnings = (*warnings, *(Alert(each.code, f"In the target rows: {each}") for each in skipped))
    rows, shares = rows[~is_sum], shares[~is_sum]
    for name, values in numbers[~is_sum].items():
        for code in codes_beside(values.to_numpy(), observations.rows[name].to_numpy()):
            raise InputError(
                f"In the target rows, {name!r} has {code}, far from all its other values, which looks like a code for "
                "missing. Remove those rows; or if it is meant, give that input's value or distribution in over."
            )
    if len(rows.merge(observations.rows[rows.columns].drop_duplicates()) if rows.shape[1] else ()) == len(rows):
        notes = (*notes, "The interval is for these target rows themselves, not for a population that they sample.")
    description = f"{len(rows):,} {'' if weights is None else 'weighted '}target rows"
    return Target({}, *_merged(rows, shares), description, notes, warnings)


def _size_notes(observations: Observations) -> tuple[str, ...]:
    return (f"Each row counts by its {observations.structure.size}.",) if np.ptp(observations.sizes) else ()


def _population(data: Observations, weights: Any) -> Target:
    """The weights are for the rows that were fitted, or for all of the table's while that is at hand."""
    given = None
    if weights is not None:
        if isinstance(weights, str) and data.table is None and not matching_columns(weights, data.names):
            raise InputError(
                f"A saved fit does not keep the column {weights!r}. Start from the table, or in Python give a number "
                f"for each of its {len(data):,} rows."
            )
        has_table = data.table is not None and (isinstance(weights, str) or np.shape(weights) != (len(data),))
        given = per_row(data.table, weights, "weights")[data.kept] if has_table else weights
        given = read_weights(data.rows, given)[data.order]
    shares = data.sizes[data.order] * (1 if given is None else given)
    rows = data.true_rows.iloc[data.order].reset_index(drop=True)
    used = np.flatnonzero(shares)
    sample = Sample(rows.iloc[used], shares[used] / shares.sum(), used, given)
    description = f"the population that the rows sample{', by their weights' * (given is not None)}"
    return Target({}, *_merged(sample.rows, sample.weights), description, _size_notes(data), sample=sample)


def _by_input(observations: Observations, over: Mapping[str, Any], free: Column | None) -> Target:
    """Each input has a distribution, or one fixed value, or else its observed values."""
    distributions = {}
    fixed = {}
    parts = []
    for name, given in over.items():
        column = observations.column(name)
        if column.name in distributions or column.name in fixed:
            raise InputError(f"The target gives {column.name!r} twice. Give each input once.")
        if pd.api.types.is_scalar(given):
            fixed[column.name] = column.read(pd.DataFrame({column.name: [given]}, [1])).item()
            parts.append(f"{column.name} = {given}")
        else:
            distributions[column.name] = _vetted(column, given)
            parts.append(f"{column.name} ~ {_describe(column, distributions[column.name])}")
    if others := [name for name in observations.names if name not in distributions and name not in fixed]:
        named = ", ".join(name for name in others if observations.column(name) != free)
        parts += ([f"{named} as observed"] if named else []) if parts else [OBSERVED]
    rows = observations.true_rows.drop(columns=list(distributions)).assign(**fixed)
    noisy = [name for name in observations.structure.input_errors if observations.column(name).name in others]
    notes = tuple(f"The target's {name} is drawn in towards its mean, to the true input's spread." for name in noisy)
    if any(observations.column(name) != free for name in others):
        notes += _size_notes(observations)
    return Target(distributions, *_merged(rows, observations.sizes), "; ".join(parts), notes)


def read_weights(frame: pd.DataFrame, weights: Any, what: str = "weights") -> np.ndarray:
    values = np.ones(len(frame)) if weights is None else per_row(frame, weights, what)
    if not np.isfinite(values).all() or values.min() < 0 or not values.any():
        raise InputError(f"{what} must be {len(frame)} finite numbers, one per row, none negative and not all zero.")
    return values


def _merged(rows: pd.DataFrame, weights: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Repeated rows as one with their total weight, in sorted order."""
    if not rows.shape[1]:
        return pd.DataFrame(index=range(1)), np.ones(1)
    keys = [rows[name].to_numpy() for name in rows.columns]
    totals = pd.Series(weights / weights.sum()).groupby(keys).sum()
    return totals.index.to_frame(index=False).set_axis(rows.columns, axis=1), totals.to_numpy()


def _is_distribution(value: Any) -> bool:
    return hasattr(value, "cdf") or hasattr(value, "pdf")


def _is_discrete(distribution: Any) -> bool:
    return getattr(distribution, "is_discrete", hasattr(distribution, "pmf"))


def _describe(column: Column, distribution: Any) -> str:
    def shown(value: float) -> str:
        return f"{column.as_dates(np.array([value]))[0]:%Y-%m-%d}" if column.kind == "date" else f"{value:.6g}"

    family = getattr(getattr(distribution, "dist", distribution), "name", "distribution")
    if family == "uniform":
        return "uniform from {} to {}".format(*map(shown, distribution.support()))
    family = {"norm": "normal", "lognorm": "lognormal"}.get(family, family)
    return f"{family} with mean {shown(distribution.mean())} and sd {distribution.std():.4g}"


def _vetted(column: Column, distribution: Any) -> Any:
    name = column.name
    if column.kind == "category":
        raise InputError(
            f"{name!r} is categorical, so it has no numeric distribution. Fix its value, or use target rows."
        )
    if hasattr(distribution, "dataset"):
        if distribution.d != 1:
            raise InputError(f"The kernel density for {name!r} has several variables. Give its resample() as rows.")
        return from_kde(distribution)
    try:
        with np.errstate(all="ignore"):
            distribution = from_new_style(distribution) if hasattr(distribution, "icdf") else distribution
            middle = np.asarray(distribution.ppf(0.5))
            variance = np.asarray(distribution.var())
    except (AttributeError, TypeError) as error:
        message = f"The target for {name!r} must be a SciPy distribution with its parameters, as in stats.norm(0, 1)."
        raise InputError(message) from error
    if middle.ndim or not np.isfinite(middle):
        raise InputError(f"The target for {name!r} has invalid parameters. Give single numbers, and a positive scale.")
    if not np.isfinite(variance):
        raise InputError(f"The target for {name!r} has no finite variance, so no formula is best. Use lighter tails.")
    return distribution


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
