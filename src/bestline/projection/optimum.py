"""The best setting: where each draw of f is highest or lowest, within the ranges that were measured."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bestline.basics import limits
from bestline.basics.alerts import Alert
from bestline.basics.batches import some_rows
from bestline.basics.errors import InputError, require_between, unknown
from bestline.basics.progress import counted
from bestline.basics.threads import single_blas_thread
from bestline.data.columns import Column
from bestline.data.observations import Observations
from bestline.data.spread import asinh_warping, spans_decades
from bestline.inference.result import Result
from bestline.posterior.contracts import Posterior
from bestline.projection.inversion import held_at
from bestline.projection.views import of_group
from bestline.question.summary import Footnoted

GOALS = {"maximum": 1, "minimum": -1}
# Draws, starting points and proposals a round. Where f is no formula each round draws it anew, which is slow.
_OF_FORMULAS, _OF_OTHERS = (1000, 1024, 500), (300, 256, 150)
# The sizes of a proposal's step, as shares of a range.
_SHORTEST, _LONGEST = 0.002, 0.3
# The share of draws at an edge that is worth a warning.
_AT_EDGE = 0.1
# As shares of a range: a gap that parts two peaks, an interval that says little, and one that may be a ridge's.
_GAP, _FLAT, _LONG = 0.12, 0.7, 0.2
_RIDGE_CORRELATION = 0.75


@dataclass(frozen=True)
class Region:
    """The inputs that are `free`, each from 0 to 1 along an axis on which its values are about even."""

    data: Observations
    free: list[Column]
    held: dict[str, Any]

    @classmethod
    def of(cls, data: Observations, held: dict[str, Any]) -> Self:
        if not (free := [column for column in data.inputs if column.name not in held]):
            raise InputError("at fixes every input, so there is none to choose. Leave one out of it.")
        limits.require_at_most("inputs to choose", len(free), limits.FREE_INPUTS, "Fix the others with at=.")
        return cls(data, free, held)

    def choices(self, column: Column) -> np.ndarray | None:
        """Of a category, or of a number with two values, between which nothing is known."""
        distinct = np.array(column.levels, object) if column.levels else self.data.rows[column.name].unique()
        return (distinct if column.levels else np.sort(distinct)) if column.levels or len(distinct) == 2 else None

    def _axis(self, column: Column) -> tuple[float, np.ndarray]:
        values = self.data.rows[column.name].to_numpy()
        return asinh_warping(values)[1] if spans_decades(values) else 0.0, np.array([values.min(), values.max()])

    def rows(self, shares: np.ndarray) -> pd.DataFrame:
        columns = {}
        for column, share in zip(self.free, shares.T):
            if (choices := self.choices(column)) is not None:
                columns[column.name] = choices[np.minimum(share * len(choices), len(choices) - 1).astype(int)]
                continue
            width, ends = self._axis(column)
            along = np.interp(share, (0, 1), np.arcsinh(ends / width) if width else ends)
            columns[column.name] = (width * np.sinh(along) if width else along).clip(*ends)
        return pd.DataFrame(columns).assign(**self.held)

    def spread_out(self, count: int) -> np.ndarray:
        """Sobol points, some of them on the edges."""
        from scipy.stats import qmc

        return (1.1 * qmc.Sobol(len(self.free), rng=0).random(count) - 0.05).clip(0, 1)

    def observed(self, most: int) -> np.ndarray:
        """Some of the rows, since a narrow peak is found only near one."""
        rows = self.data.sorted.rows.iloc[some_rows(len(self.data), most)]
        shares = []
        for column in self.free:
            values = rows[column.name].to_numpy()
            if (choices := self.choices(column)) is not None:
                shares.append((pd.Index(choices).get_indexer(values) + 0.5) / len(choices))
                continue
            width, ends = self._axis(column)
            along, ends = (np.arcsinh(each / width) if width else each for each in (values, ends))
            shares.append(np.interp(along, ends, (0, 1)))
        return np.transpose(shares)


class Search(NamedTuple):
    """By draw: the `best` setting, as shares; f there; and f at any further rows that were asked for."""

    posterior: Posterior
    draws: np.ndarray
    best: np.ndarray
    height: np.ndarray
    elsewhere: np.ndarray


def region_for(data: Observations, goal: Any, at: Any) -> tuple[Region, dict[str, int]]:
    if not isinstance(goal, str) or goal not in GOALS:
        raise unknown("goal", goal, GOALS)
    held, group = held_at(data, at)
    return Region.of(data, held), group


def search(result: Result, region: Region, goal: str, further: pd.DataFrame | None = None) -> Search:
    """A random search. Each draw proposes a step from its best so far, and all draws try every proposal."""
    posterior, data, sign = result.posterior.corrected, region.data, GOALS[goal]
    count, starts, proposals = _OF_FORMULAS if posterior.is_parametric else _OF_OTHERS
    # A fit with fixed hyperparameters has one draw of those, and as many of f as are asked for.
    draws = posterior.spread(count) if posterior.count > 1 else np.zeros(count, int)
    rng = result.settings.rng("optimum")
    size = len(region.free)
    pool = np.vstack([region.spread_out(starts), region.observed(starts // 4)])
    best, height = np.zeros((len(draws), size)), np.full(len(draws), -np.inf)
    rounds = 12 + 6 * size if posterior.is_parametric else 3
    for k in counted(range(rounds)):
        extra = further if further is not None and k == rounds - 1 else data.rows[:0]
        x = np.vstack([data.encode(region.rows(pool)), data.encode(extra)])
        f, elsewhere = np.hsplit(posterior.draw(x, draws, rng), [len(pool)])
        is_better = (sign * f).max(axis=1) > (height if posterior.is_parametric else -np.inf)
        best[is_better] = pool[(sign * f).argmax(axis=1)][is_better]
        height[is_better] = (sign * f).max(axis=1)[is_better]
        origins = best[rng.integers(len(best), size=proposals)]
        steps = np.exp(rng.uniform(np.log(_SHORTEST), np.log(_LONGEST), (proposals, 1)))
        is_moved = rng.random(origins.shape) < max(2 / size, 0.3)
        pool = (origins + steps * is_moved * rng.standard_normal(origins.shape)).clip(0, 1)
        if not posterior.is_parametric:
            pool = np.unique(np.vstack([pool, best, region.spread_out(starts // 4)]), axis=0)
    return Search(posterior, draws, best, sign * height, elsewhere)


@single_blas_thread
def optimum(result: Result, goal: str, at: Mapping[str, Any] | None, level: float) -> pd.DataFrame:
    tail = (1 - require_between("level", level, 0, 1)) / 2
    data = result.observations
    region, group = region_for(data, goal, at)
    found = search(of_group(result, group), region, goal)
    rows = region.rows(found.best)
    numeric = [k for k, column in enumerate(region.free) if region.choices(column) is None]
    warnings, is_usual = _troubles(region, found.best, numeric, goal)
    cells, best = {}, {}
    for k, column in enumerate(region.free):
        values = rows[column.name]
        if k not in numeric:
            chances = values.value_counts(normalize=True)
            if chances.iloc[0] < level:
                listed = ", ".join(f"{label} ({chance:.0%})" for label, chance in chances[:5].items())
                warnings[k] = Alert("unsettled-choice", f"The rows do not settle the best {column.name}: {listed}.")
        if column.levels:
            ends: Any = [chances.index[0], np.nan, np.nan]
        else:
            ends = np.r_[
                np.quantile(values[is_usual], 0.5, method="nearest"), values.quantile([tail, 1 - tail], "nearest")
            ]
        best[column.name] = ends[0]
        cells[column.name] = [*(column.as_dates(ends) if column.kind == "date" else ends), warnings.get(k, "")]
    cells[data.response] = [*np.quantile(found.height, [0.5, tail, 1 - tail]), _if_unmeasured(data, best | region.held)]
    table = Footnoted(pd.DataFrame.from_dict(cells, "index", columns=["median", "lower", "upper", "warning"]))
    table["warning"] = pd.Series([row[-1] for row in cells.values()], table.index, object)
    table.attrs = {"goal": goal, "held": region.held, "group": group, "draws": rows.to_dict("list")}
    table.attrs["best"] = best
    return table


def _median(column: Column, rows: pd.DataFrame) -> str:
    value = rows[column.name].median()
    return f"{column.as_dates(np.array([value]))[0]:%Y-%m-%d}" if column.kind == "date" else f"{value:.4g}"


def _if_unmeasured(data: Observations, setting: dict[str, Any]) -> str:
    """A warning if the setting is over twice as far from the rows as any of them is from the others."""
    from scipy.spatial import KDTree

    sd = data.x.std(axis=0)
    rows = np.unique(data.x, axis=0)
    tree = KDTree(rows[some_rows(len(rows), limits.CANDIDATES)] / sd)
    if tree.query(data.encode(pd.DataFrame([setting])) / sd)[0] <= 2 * tree.query(tree.data, [2])[0].max():
        return ""
    return Alert("beyond-data", "No row lies near this setting, so only the model's assumptions speak. Measure there.")


def _troubles(region: Region, best: np.ndarray, numeric: list[int], goal: str) -> tuple[dict[int, Alert], np.ndarray]:
    """A warning for any input that has one; and whether each draw is at the likelier of two peaks."""
    warnings = {}
    is_usual = np.ones(len(best), bool)
    names = [column.name for column in region.free]
    lengths = np.ptp(np.quantile(best, [0.025, 0.975], axis=0), axis=0)
    for j, k in combinations([k for k in numeric if lengths[k] > _LONG], 2):
        if abs(np.corrcoef(best[:, j], best[:, k])[0, 1]) > _RIDGE_CORRELATION:
            message = (
                f"{names[j]} and {names[k]} make up for each other along a ridge, so only some pairs within their "
                "intervals are good. Look at the plot, or fix one with at=."
            )
            warnings[j] = warnings[k] = Alert("ridge", message)
    for k in numeric:
        shares = best[:, k]
        middle = np.sort(shares)[len(shares) // 40 : len(shares) - len(shares) // 40]
        # So many draws may stray into the valley between two peaks.
        strays = max(len(shares) // 100, 1)
        gaps = middle[strays:] - middle[:-strays]
        at_ends = np.mean(shares == 0), np.mean(shares == 1)
        if gaps.max() > max(_GAP, lengths[k] / 3):
            is_low = shares <= middle[gaps.argmax()] + gaps.max() / 2
            if is_usual.all():
                is_usual = is_low if is_low.mean() > 0.5 else ~is_low
            low, high = (_median(region.free[k], region.rows(best[side])) for side in (is_low, ~is_low))
            message = (
                f"The {goal} may be at either of two places: {names[k]} near {low} ({is_low.mean():.0%}) or near "
                f"{high}. The median is that of the likelier, and the interval spans both. Measure at each."
            )
            warnings[k] = Alert("two-peaks", message)
        elif k not in warnings and lengths[k] > _FLAT:
            message = f"f is too flat along {names[k]} for the rows to say where in the interval it is best."
            warnings[k] = Alert("flat", message)
        elif k not in warnings and max(at_ends) > _AT_EDGE:
            end = "lowest" if at_ends[0] > at_ends[1] else "highest"
            message = (
                f"In {max(at_ends):.0%} of the draws the best {names[k]} is the {end} "
                "that was measured, where the search ends. A better setting may lie beyond that edge."
            )
            warnings[k] = Alert("at-edge", message)
    return warnings, is_usual
