"""Each group's own answer to one question, beside that for the population of groups."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.linalg.mixture import Censored, Empirical, Mixture
from bestline.projection.answer import Answer
from bestline.projection.curves import CurveAnswer
from bestline.projection.linked import LinkedAnswer
from bestline.question.question import Question


@dataclass(frozen=True, eq=False)
class GroupsAnswer(Answer):
    """`rule` and `functional` are the `population`'s. The terms run through `each` group for one term after another."""

    population: Answer
    each: dict[str, Answer]

    @classmethod
    def of(cls, question: Question, population: Answer, each: dict[str, Answer]) -> "GroupsAnswer":
        def joined(values: Any) -> np.ndarray:
            stacked = np.stack(list(values), axis=-1)
            return stacked.reshape(*stacked.shape[:-2], -1)

        own = [answer.distribution for answer in each.values()]
        draws = joined(one.means for one in own)
        distribution = Empirical.of(draws)
        if curves := [one for one in own if isinstance(one, Censored)]:
            below, above = joined(one.below for one in curves), joined(one.above for one in curves)
            distribution = Censored(draws, 0 * draws, below=below, above=above)
        parts = {field.name: getattr(population, field.name) for field in fields(Answer)}
        parts |= {"question": question, "distribution": distribution, "debiasing": None}
        return cls(**parts, population=population, each=each)

    @property
    def terms(self) -> list[str]:
        return [f"{term}[{label}]" for term in self.population.terms for label in self.question.labels]

    @property
    def projected(self) -> Answer:
        return self.population.projected

    def linear(self, purpose: str) -> Answer:
        raise InputError(f"{purpose} is for one answer. Leave by out, or give a target that names one group.")

    def truth(self, plain: np.ndarray) -> np.ndarray:
        raise InputError("calibrate simulates new groups, so it cannot score the fitted ones. Leave by out.")

    def band(self, rows: pd.DataFrame) -> Mixture:
        raise InputError(f"Each row needs its {self.question.grouping}, which says whose formula to use.")

    def summary(self, level: float) -> pd.DataFrame:
        table = super().summary(level)
        return table.assign(median=self.distribution.ppf(0.5)) if "median" in self.population.summary(level) else table

    def ratios(self, level: float) -> pd.DataFrame:
        if not (linked := {label: own for label, own in self.each.items() if isinstance(own, LinkedAnswer)}):
            raise InputError('Ratios need a formula with a link. For a contrast, give scale="ratio".')
        tables = [own.ratios(level).add_suffix(f"[{label}]", axis=0) for label, own in linked.items()]
        table = pd.concat(tables)
        return table.loc[[term for term in self.terms if term in table.index]]

    @cached_property
    def explained(self) -> float:
        return self.population.explained

    @cached_property
    def beyond_data(self) -> float:
        return self.population.beyond_data

    @cached_property
    def warnings(self) -> list[Alert]:
        """A curve's troubles are told once, for the first group that has them."""
        troubled = dict[str, list[tuple[str, Alert]]]()
        for label, answer in self.each.items():
            for warning in answer.own_warnings if isinstance(answer, CurveAnswer) else ():
                troubled.setdefault(warning.code, []).append((label, warning))
        alerts = list(self.population.warnings)
        for code, ((label, warning), *others) in troubled.items():
            more = f", and likewise in {len(others):,} more" * bool(others)
            alerts.append(Alert(code, f"In {self.question.grouping} = {label}{more}: {warning}"))
        return alerts

    @cached_property
    def least_squares(self) -> None:
        return None

    @cached_property
    def classical(self) -> None:
        return None

    @property
    def baselines(self) -> dict:
        return {}
