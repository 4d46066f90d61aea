"""All that `fit` is told beyond the table and the response, as one record, and the way from a table to a result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import pandas as pd

from bestline.basics.names import as_names
from bestline.basics.progress import working
from bestline.data.observations import Observations
from bestline.data.structure import Structure
from bestline.data.tables import read_table
from bestline.inference.dependence import allowing_for_dependence
from bestline.inference.fitting import infer
from bestline.inference.result import Settings, ZooResult
from bestline.inference.skew import with_suitable_noise
from bestline.zoo import Model

READING = ("sheet", "thousands", "na_values", "lines")
DESCRIBING = tuple(each.name for each in fields(Structure) if each.name != "has_dispersion")
SAMPLING = ("method", "seed", "chains", "draws", "tune", "target_accept")


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """`fit` explains each field."""

    inputs: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    standard_errors: Any = None
    sheet: str | None = None
    thousands: str | None = None
    na_values: Any = None
    lines: tuple[int, int] | None = None
    family: str | None = None
    trials: Any = None
    exposure: Any = None
    groups: Any = None
    time: str | None = None
    input_errors: Any = None
    censored: str | None = None
    monotone: Any = None
    periods: Any = None
    frequencies: str | None = None
    independent: bool = False
    method: str = "nuts"
    seed: int | None = None
    chains: int = 4
    draws: int = 1000
    tune: int | None = None
    target_accept: float | None = None
    cores: int | None = None
    progress: bool = True
    settings: Settings = field(init=False)

    def __post_init__(self) -> None:
        """Bad sampling options are refused before any table is read."""
        object.__setattr__(self, "settings", Settings.checked(**self._some(SAMPLING)))

    @classmethod
    def among(cls, named: Mapping[str, Any]) -> Self:
        return cls(**{each.name: named[each.name] for each in fields(cls) if each.name in named})

    def _some(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def structure(self, models: Sequence[Model]) -> Structure:
        """The family is told from the response only where every model, and every other argument, could go with it."""
        structure = Structure.asked(**self._some(DESCRIBING))
        may_guess = self.standard_errors is None and all(model.takes_families for model in models)
        return structure if may_guess else replace(structure, family=structure.family or "gaussian")

    def table(self, data: Any, wanted: Sequence[str]) -> pd.DataFrame:
        """`wanted` are the names of some columns, which help to find the header."""
        with working("Reading the table", self.progress):
            return read_table(data, [*wanted, *as_names("inputs", self.inputs)], **self._some(READING))

    def completed(self, observations: Observations, models: Sequence[Model]) -> Observations:
        """With any groups, series or skew that were not named."""
        with working("Looking for groups and series", self.progress):
            data = allowing_for_dependence(observations, takes_effects=all(model.takes_effects for model in models))
            # `straight` stays the classical model, which for censored rows is Tobit's.
            is_free = all(model.takes_families and getattr(model, "is_curved", False) for model in models)
            return with_suitable_noise(data) if is_free and self.family is None and data.errors is None else data

    def infer(self, observations: Observations, model: Model) -> ZooResult:
        return infer(observations, model, self.settings, self.cores, self.progress)
