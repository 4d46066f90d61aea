"""Serial noise, whose correlation is exp(−gap / time_scale): AR(1) at even steps. Each group has its own series."""

from collections.abc import Callable, Mapping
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
_MANY_SERIES = 5


def _series_and_time(data: Observations) -> np.ndarray:
    return np.column_stack([data.by_row.get("group", np.zeros(len(data))), data.by_row["time"]])


@dataclass(frozen=True)
class SerialSpec:
    time_unit: float
    # Whether the noise's growth scales what is new at each time, and whether it scales what is remembered.
    scales_steps: bool = True
    scales_memory: bool = True

    @classmethod
    def of(cls, data: Observations) -> Self:
        """A few typical steps: more of them in a long series, where longer memories can be told from a trend."""
        series, times = np.unique(_series_and_time(data), axis=0).T
        steps = np.diff(times)[np.diff(series) == 0]
        lengths = pd.Series(series).value_counts()
        # A long memory times the growth is any curve at all, which only many series can tell from f.
        are_many = len(lengths) >= _MANY_SERIES
        # Under a link f needs the noise's exact variance, which is simple only if both are scaled or neither.
        return cls(np.median(steps) * lengths.median() ** 0.25, are_many or data.family.has_units, are_many)

    def on(self, data: Observations, curve: TermList) -> "Serial":
        return Serial(data, self)


class Serial(Effect):
    name = "serial"

    def __init__(self, data: Observations, spec: SerialSpec) -> None:
        # Rows at one time share one effect, whose size is that of the noise at the first of them.
        states, self._rows, first = np.unique(_series_and_time(data), axis=0, return_index=True, return_inverse=True)
        self._states = states
        self.first = first.ravel()
        self.loadings = self.loadings_at(data.x)
        self.lag = np.r_[0, np.diff(states[:, 0]) == 0]
        self.time_unit = time_unit = spec.time_unit
        self._spec = spec
        self.form = spec.scales_steps, spec.scales_memory
        self._gaps = np.round(np.where(self.lag, np.diff(states[:, 1], prepend=0) / time_unit, _FOREVER), 9)
        self.clusters = self.first // int(np.sqrt(len(states)))

    def declare(self, arrays: Arrays, units: Mapping[str, Any]) -> dict[str, Any]:
        import pymc as pm

        def positive(name: str, centre: float, spread: float) -> Any:
            unit = units.get(name, 1.0)
            return pm.LogNormal(name, centre + np.log(unit), spread)[None] / unit

        return {"serial_sd": positive("serial_sd", *SERIAL_SD), "time_scale": positive("time_scale", *TIME_SCALE)}

    def prior(self, xp: Any, arrays: Arrays, hyper: dict[str, Any], growth: Any) -> tuple[Any, Any]:
        growth = growth[arrays["serial_rows"]]
        sd = hyper["serial_sd"] * growth ** int(self._spec.scales_steps)
        forgetting = arrays["serial_gaps"] / hyper["time_scale"]
        memory = xp.exp(-forgetting)
        if self._spec.scales_memory:
            memory = memory * growth / growth[xp.arange(growth.shape[0]) - arrays["serial_lag"]]
        return sd * xp.sqrt(-xp.expm1(-2 * forgetting)), memory

    def variance(self, xp: Any, loadings: Any, hyper: dict[str, Any], growth: Any) -> Any:
        """If only the steps are scaled, this takes the growth to change little within the noise's memory."""
        return (hyper["serial_sd"] * growth ** int(self._spec.scales_steps)) ** 2

    def bridged(
        self,
        drawn: np.ndarray,
        hyper: dict[str, Any],
        growth: Callable,
        here: Any,
        series: np.ndarray,
        times: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """At other times, from the nearest effect on each side: the mean, and the share of variance explained.

        `growth` gives that at some of the rows, and `here` is that at these times. All has draws on its first axis.
        """
        keys = [("series", float), ("time", float)]
        states, wanted = (np.rec.fromarrays(each, dtype=keys) for each in (self._states.T, (series, times)))
        after = np.searchsorted(states, wanted, "right")
        nearest, memories = [], []
        for position in (after - 1, after):
            near = position.clip(0, len(states) - 1)
            is_own = (near == position) & (states.series[near] == series) & np.isfinite(times)
            gaps = np.where(is_own, np.abs(times - states.time[near]) / self.time_unit, _FOREVER)
            nearest.append(drawn[:, near] * (here / growth(self._rows[near]) if self._spec.scales_memory else 1))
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
