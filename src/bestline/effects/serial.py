"""Serial noise, whose correlation is exp(−gap / time_scale): AR(1) at even steps. Each group has its own series."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bestline.data.observations import Observations
from bestline.effects.base import Effect
from bestline.terms.term_list import TermList
from bestline.terms.variables import Arrays, Labels

# The centre and spread of each logarithm. The time scale's unit is `time_unit`.
SERIAL_SD = (-0.7, 1.1)
TIME_SCALE = (0.0, 1.1)
# In that unit: the gap before a series begins, across which nothing is remembered.
_FOREVER = 1e9


def _series_and_time(data: Observations) -> np.ndarray:
    return np.column_stack([data.by_row.get("group", np.zeros(len(data))), data.by_row["time"]])


@dataclass(frozen=True)
class SerialSpec:
    time_unit: float

    @classmethod
    def of(cls, data: Observations) -> Self:
        """A few typical steps: more of them in a long series, where longer memories can be told from a trend."""
        series, times = np.unique(_series_and_time(data), axis=0).T
        steps = np.diff(times)[np.diff(series) == 0]
        return cls(np.median(steps) * pd.Series(series).value_counts().median() ** 0.25)

    def on(self, data: Observations, curve: TermList) -> "Serial":
        return Serial(data, self.time_unit)


class Serial(Effect):
    name = "serial"

    def __init__(self, data: Observations, time_unit: float) -> None:
        # Rows at one time share one effect, whose size is that of the noise at the first of them.
        states, self._rows, first = np.unique(_series_and_time(data), axis=0, return_index=True, return_inverse=True)
        self._states = states
        self.first = first.ravel()
        self.loadings = self.loadings_at(data.x)
        self.lag = np.r_[0, np.diff(states[:, 0]) == 0]
        self.time_unit = time_unit
        self._gaps = np.round(np.where(self.lag, np.diff(states[:, 1], prepend=0) / time_unit, _FOREVER), 9)
        self.clusters = self.first // int(np.sqrt(len(states)))

    def declare(self, arrays: Arrays, units: Mapping[str, Any]) -> dict[str, Any]:
        import pymc as pm

        def positive(name: str, centre: float, spread: float) -> Any:
            unit = units.get(name, 1.0)
            return pm.LogNormal(name, centre + np.log(unit), spread)[None] / unit

        return {"serial_sd": positive("serial_sd", *SERIAL_SD), "time_scale": positive("time_scale", *TIME_SCALE)}

    def prior(self, xp: Any, arrays: Arrays, hyper: dict[str, Any], growth: Any) -> tuple[Any, Any]:
        sd = hyper["serial_sd"] * growth[arrays["serial_rows"]]
        forgetting = arrays["serial_gaps"] / hyper["time_scale"]
        # The growth scales only what is new. Scaling what is remembered would let the noise's model draw a curve.
        return sd * xp.sqrt(-xp.expm1(-2 * forgetting)), xp.exp(-forgetting)

    def variance(self, xp: Any, loadings: Any, hyper: dict[str, Any], growth: Any) -> Any:
        """Exact if the growth changes little within the noise's memory."""
        return (hyper["serial_sd"] * growth) ** 2

    def bridged(
        self, drawn: np.ndarray, hyper: dict[str, Any], series: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """At other times, from the nearest effect on each side: the mean, and the share of variance explained."""
        keys = [("series", float), ("time", float)]
        states, wanted = (np.rec.fromarrays(each, dtype=keys) for each in (self._states.T, (series, times)))
        after = np.searchsorted(states, wanted, "right")
        nearest, memories = [], []
        for position in (after - 1, after):
            near = position.clip(0, len(states) - 1)
            is_own = (near == position) & (states.series[near] == series) & np.isfinite(times)
            gaps = np.where(is_own, np.abs(times - states.time[near]) / self.time_unit, _FOREVER)
            nearest.append(drawn[:, near])
            memories.append(np.exp(-gaps / hyper["time_scale"]))
        (before, later), (a, b) = nearest, memories
        both = np.maximum(1 - (a * b) ** 2, 1e-12)
        mean = (a * (1 - b**2) * before + b * (1 - a**2) * later) / both
        return mean, 1 - (1 - a**2) * (1 - b**2) / both

    def loadings_at(self, x: np.ndarray) -> np.ndarray:
        return np.ones((len(x), 1))

    def labels(self, columns: list[str]) -> Labels:
        return {"serial_sd": [""], "time_scale": [""]}

    def units(self, unit: float) -> dict[str, Any]:
        return {"serial_sd": unit, "time_scale": self.time_unit}

    def arrays(self) -> Arrays:
        return super().arrays() | {"serial_rows": self._rows, "serial_gaps": self._gaps}
