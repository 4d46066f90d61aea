"""An input's few values, and a formula's coefficients spread over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bestline.basics import limits
from bestline.basics.errors import InputError, unknown
from bestline.basics.names import as_names
from bestline.basics.printing import printable
from bestline.data.columns import Column
from bestline.data.observations import Observations
from bestline.question.formula import Formula, FormulaTerms
from bestline.question.linear import Solver


@dataclass(frozen=True)
class Levels:
    """Some `values` of one input: labels for a category, and else numbers."""

    column: Column
    values: tuple

    @classmethod
    def of(cls, data: Observations, name: Any, rows: pd.DataFrame) -> Self:
        """For the argument `by`: those that `rows` hold, sorted."""
        if not isinstance(name, str):
            raise InputError(f"by must be one input's name, not {name!r}.")
        if (column := data.column(name)).name not in rows:
            raise InputError(f"The target gives {name!r} a distribution, so it has no levels for by. Leave one out.")
        held = np.unique(rows[column.name])
        remedy = "Cut it into a few categories first, and fit with those as a further input."
        limits.require_at_most(f"values of {name!r} for by", len(held), limits.CATEGORIES, remedy)
        return cls(column, tuple(level for level in column.levels if level in held) or tuple(held.tolist()))

    @property
    def labels(self) -> list[str]:
        if self.column.kind == "date":
            return [str(day).removesuffix(" 00:00:00") for day in self.column.as_dates(np.array(self.values))]
        return [printable(value) if isinstance(value, str) else f"{value:.12g}" for value in self.values]

    def indicators(self, rows: pd.DataFrame) -> np.ndarray:
        """(rows, levels). A row at another value has none."""
        return np.column_stack([(rows[self.column.name] == value).to_numpy(float) for value in self.values])


@dataclass(frozen=True)
class Spread:
    """Each of the `plain` terms once for every level, unless it is shared. `places` is (levels, plain terms)."""

    levels: Levels
    plain: list[str]
    terms: list[str]
    places: np.ndarray

    @classmethod
    def of(cls, levels: Levels, plain: Sequence[str], shared: Any) -> Self:
        # formulaic respaces terms, so I(x**2) is also found as I(x ** 2).
        spelt = {term.replace(" ", ""): term for term in plain}
        for name in (names := as_names("shared", shared)):
            if name.replace(" ", "") not in spelt:
                raise unknown("coefficient to share:", name, plain)
        common = {spelt[name.replace(" ", "")] for name in names}
        if len(common) == len(plain):
            raise InputError("shared names every coefficient, so the levels could not differ. Leave by out instead.")
        grid = [[term if term in common else f"{term}[{label}]" for label in levels.labels] for term in plain]
        terms = list(dict.fromkeys(name for each in grid for name in each))
        limits.require_at_most("terms", len(terms), limits.TERMS, "Share some, or merge levels.")
        return cls(levels, list(plain), terms, np.array([[terms.index(name) for name in each] for each in grid]).T)

    @property
    def origins(self) -> np.ndarray:
        """For each term, the position of its plain one."""
        origins = np.zeros(len(self.terms), int)
        origins[self.places] = np.arange(len(self.plain))
        return origins

    def carried(self, rows: pd.DataFrame) -> np.ndarray:
        """Whether each term acts on each row: (terms, rows)."""
        uses = (self.places[..., None] == np.arange(len(self.terms))).any(axis=1)
        return uses.T @ self.levels.indicators(rows).T

    def at_rows(self, rows: pd.DataFrame, coefficients: np.ndarray) -> np.ndarray:
        """(plain terms, ..., rows) from (..., terms). NaN for a row at another level."""
        indicators = self.levels.indicators(rows)
        values = coefficients[..., self.places[indicators.argmax(axis=1)].T]
        return np.moveaxis(np.where(indicators.any(axis=1), values, np.nan), -2, 0)

    def require_known(self, rows: pd.DataFrame, where: str) -> None:
        if not (is_known := self.levels.indicators(rows).any(axis=1)).all():
            name = self.levels.column.name
            raise InputError(
                f"There is no formula for {name} = {rows[name].iloc[is_known.argmin()]}, which is in {where}. "
                f"The levels are {', '.join(self.levels.labels)}."
            )


def require_by(by: Any, shared: Any) -> None:
    if by is None and as_names("shared", shared):
        raise InputError("shared names the coefficients that the levels of an input have in common. Give it as by.")


def spread_over(data: Observations, formula: FormulaTerms, by: Any, shared: Any, rows: pd.DataFrame | None) -> Spread:
    """Over the levels that the target's `rows` hold, or else the observed ones."""
    levels = Levels.of(data, by, data.rows if rows is None else rows)
    if levels.column in formula.columns.values():
        raise InputError(
            f"{by!r} is both in the formula and by. Each level gets its own formula, so leave it out there."
        )
    return Spread.of(levels, formula.terms, shared)


class FormulaByLevel(FormulaTerms):
    """A linear formula for each level, fitted together."""

    def __init__(self, plain: Formula, spread: Spread) -> None:
        self._plain, self.spread, self.terms = plain, spread, spread.terms
        self.text, self.offsets, self.has_intercept = plain.text, plain.offsets, False
        self.columns = plain.columns | {spread.levels.column.name: spread.levels.column}

    @property
    def slopes(self) -> np.ndarray:
        return np.flatnonzero(np.isin(self.spread.origins, self._plain.slopes))

    def values(self, rows: pd.DataFrame, where: str = "the target") -> np.ndarray:
        self.spread.require_known(rows, where)
        return self._plain.values(rows, where)[:, self.spread.origins] * self.spread.carried(rows).T

    def known(self, rows: pd.DataFrame, where: str = "the target") -> np.ndarray:
        return self._plain.known(rows, where)

    def solver(self, rows: pd.DataFrame, weights: np.ndarray, where: str = "the target") -> Solver:
        return Solver.factorise(self.values(rows, where), weights, np.eye(len(self.terms)), self.terms, False, where)

    def evaluate(self, rows: pd.DataFrame, coefficients: np.ndarray) -> np.ndarray:
        each = np.einsum("t...r,rt->...r", self.spread.at_rows(rows, coefficients), self._plain.values_or_nan(rows))
        return each + self._plain.evaluate(rows, np.zeros(len(self.spread.plain)))
