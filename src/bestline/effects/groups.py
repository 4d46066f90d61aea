"""Random effects for groups: a level, a slope along each input that varies within them, and perhaps a curvature."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bestline.data.observations import Observations
from bestline.effects.base import Effect
from bestline.terms.term_list import TermList
from bestline.terms.variables import Arrays, Labels, vector

# The centre and spread of each sd's logarithm. Groups differ most in level, and least in curvature.
LEVEL, SLOPE, CURVATURE = (-0.7, 1.1), (-1.7, 1.2), (-2.7, 1.2)
# With more inputs varying within groups, a group has slopes alone.
_MOST_CURVED = 3
# With more still, it has only a level. The debiasing error allows for any slopes.
_MOST_SLOPED = 12


@dataclass(frozen=True)
class GroupsSpec:
    """The grouping's `position` among the table's, and the columns along which its groups' slopes and curves differ."""

    position: int
    sloped: np.ndarray
    curved: np.ndarray

    @classmethod
    def of(cls, data: Observations, curve: TermList, position: int) -> Self:
        codes = list(data.groupings.values())[position]
        distinct = pd.DataFrame(data.x).groupby(codes).nunique().max().to_numpy()
        sloped = np.flatnonzero((distinct > 1) & (np.sum(distinct > 1) <= _MOST_SLOPED))
        curved = np.flatnonzero((distinct > 2) & (curve.axes.orders > 1) & (np.sum(distinct > 1) <= _MOST_CURVED))
        return cls(position, sloped, curved)

    def on(self, data: Observations, curve: TermList) -> "Groups":
        return Groups(self, data, curve)


class Groups(Effect):
    """The first grouping is called group, the next group2, and so on."""

    def __init__(self, spec: GroupsSpec, data: Observations, curve: TermList) -> None:
        self.is_kept = spec.position > 0
        self.name = f"group{spec.position + 1}" if self.is_kept else "group"
        self.grouping = data.grouping_names[spec.position]
        self._curve = curve
        self.sloped, self.curved = spec.sloped, spec.curved
        codes = list(data.groupings.values())[spec.position]
        # Kept draws are found by the whole table's codes.
        self.clusters = codes if self.is_kept else np.unique(codes, return_inverse=True)[1]
        self.loadings = self.loadings_at(data.x)
        terms = self.loadings.shape[1]
        self.first = terms * self.clusters
        self.lag = np.tile(np.arange(terms), self.clusters.max() + 1)

    def _named[T](self, **values: T) -> dict[str, T]:
        return {f"{self.name}_{name}": value for name, value in values.items()}

    def declare(self, arrays: Arrays, units: Mapping[str, Any]) -> dict[str, Any]:
        import pymc as pm

        def sd(name: str, prior: tuple[float, float], shift: Any) -> Any:
            unit = units.get(f"{self.name}_{name}", 1.0)
            return vector(pm.LogNormal, f"{self.name}_{name}", prior[0] + np.log(unit) + shift, prior[1]) / unit

        slopes, curves = arrays[f"{self.name}_slopes"], arrays[f"{self.name}_curves"]
        ones = pm.math.ones_like(pm.math.concatenate([slopes, curves]))
        return self._named(
            sd=sd("sd", LEVEL, np.zeros(1)),
            slope_sd=sd("slope_sd", SLOPE, slopes),
            curve_sd=sd("curve_sd", CURVATURE, curves),
            # With the level. A group that is high is often steep too, as in growth.
            correlation=vector(pm.Uniform, f"{self.name}_correlation", -ones, ones),
        )

    def _parts(self, xp: Any, hyper: dict[str, Any]) -> tuple[Any, Any]:
        """For each term: its sd given the group's level, and its change with one sd of that level."""
        level, correlation = hyper[f"{self.name}_sd"], hyper[f"{self.name}_correlation"]
        sd = xp.concatenate([hyper[f"{self.name}_slope_sd"], hyper[f"{self.name}_curve_sd"]], axis=-1)
        return sd * xp.sqrt(1 - correlation**2), xp.concatenate([level, sd * correlation], axis=-1)

    def prior(self, xp: Any, arrays: Arrays, hyper: dict[str, Any], growth: Any) -> tuple[Any, Any]:
        own, with_level = self._parts(xp, hyper)
        term = arrays[f"{self.name}_lag"]
        slope = xp.concatenate([[0.0], with_level[1:] / with_level[0]])
        return xp.concatenate([with_level[:1], own])[term], slope[term]

    def variance(self, xp: Any, loadings: Any, hyper: dict[str, Any], growth: Any) -> Any:
        own, with_level = self._parts(xp, hyper)
        return (with_level @ loadings.T) ** 2 + own**2 @ loadings.T[1:] ** 2

    def covariance(self, hyper: dict[str, Any]) -> np.ndarray:
        """Of one group's effects: (draws, terms, terms)."""
        own, with_level = self._parts(np, hyper)
        alone = np.pad(own, [(0, 0), (1, 0)])[..., None] * np.eye(with_level.shape[1])
        return with_level[..., None] * with_level[:, None] + alone**2

    def loadings_at(self, x: np.ndarray) -> np.ndarray:
        values = self._curve.axes.polynomials_within(x, 2)
        return np.hstack([np.ones((len(x), 1)), values[:, self.sloped, 1], values[:, self.curved, 2]])

    def labels(self, columns: list[str]) -> Labels:
        slopes, curves = [columns[j] for j in self.sloped], [columns[j] for j in self.curved]
        terms = [*(f"{name}: slope" for name in slopes), *(f"{name}: curvature" for name in curves)]
        return self._named(sd=[""], slope_sd=slopes, curve_sd=curves, correlation=terms)

    def units(self, unit: float) -> dict[str, Any]:
        """A slope is per unit of its input, from one end of the range to the other."""
        ends = np.array([self._curve.axes.warping.low, self._curve.axes.warping.high])
        rise = np.diff(self._curve.axes.polynomials(ends, 1)[..., 1], axis=0)
        run = np.diff(ends, axis=0)
        return self._named(sd=unit, slope_sd=unit * (rise / run)[0, self.sloped], curve_sd=unit)

    def arrays(self) -> Arrays:
        # The slopes share the variance that one alone would have.
        shift = np.full(len(self.sloped), -np.log(max(len(self.sloped), 1)) / 2)
        return super().arrays() | self._named(slopes=shift, curves=shift[: len(self.curved)])
