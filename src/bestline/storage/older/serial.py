"""Serial noise in fits of formats 2 and 3, where the noise's growth also scaled what it remembered."""

from dataclasses import dataclass
from typing import Any

from bestline.data.observations import Observations
from bestline.effects.serial import Serial, SerialSpec
from bestline.terms.term_list import TermList
from bestline.terms.variables import Arrays


@dataclass(frozen=True)
class ScaledSerialSpec(SerialSpec):
    def on(self, data: Observations, curve: TermList) -> Serial:
        return _ScaledSerial(data, self.time_unit)


class _ScaledSerial(Serial):
    def prior(self, xp: Any, arrays: Arrays, hyper: dict[str, Any], growth: Any) -> tuple[Any, Any]:
        fresh, memory = super().prior(xp, arrays, hyper, growth)
        own = growth[arrays["serial_rows"]]
        return fresh, memory * own / own[xp.arange(own.shape[0]) - arrays["serial_lag"]]
