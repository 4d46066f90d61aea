"""A contrast as a formula: a mean for one value of an input, and a step to each other value, within each subgroup."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics import limits
from bestline.basics.errors import InputError, unknown
from bestline.basics.printing import printable
from bestline.data.observations import Observations
from bestline.question.baselines import Classical, classical
from bestline.question.formula import FormulaTerms
from bestline.question.levels import Levels
from bestline.question.linear import Solver
from bestline.question.links import LINKS

# For each scale: its link, under which the steps are its logarithms, and its name.
SCALES = {"difference": (None, "difference"), "ratio": (LINKS["log"], "ratio"), "odds": (LINKS["logit"], "odds ratio")}
_LOG_BASES = {"log10": np.log(10), "log2": np.log(2)}


def _is_list(values: Any) -> bool:
    return pd.api.types.is_list_like(values) and hasattr(values, "__len__") and all(map(pd.api.types.is_scalar, values))


def compared_values(data: Observations, name: Any, values: Any) -> Levels:
    if not isinstance(name, str):
        raise InputError(f"input must be one input's name, not {name!r}.")
    column = data.column(name)
    if values is None:
        if not column.levels and len(distinct := np.unique(data.rows[column.name])) > 2:
            low, high = Levels(column, tuple(np.quantile(distinct, [0.25, 0.75], method="lower").tolist())).labels
            raise InputError(
                f"{column.name!r} has more than two values, so say which to compare, as in values=[{low}, {high}]."
            )
        return Levels(column, column.levels or tuple(distinct.tolist()))
    if isinstance(values, str | dict | set) or not _is_list(values) or len(values) < 2:
        raise InputError(
            f"values must list two or more values of {column.name!r}, with the reference first, as in values=[1, 2]."
        )
    limits.require_at_most("values to compare", len(values), limits.CATEGORIES, "Compare fewer.")
    read = column.read(pd.DataFrame({column.name: list(values)}, range(1, len(values) + 1)))
    if read.duplicated().any():
        raise InputError(f"values has {list(values)[read.duplicated().argmax()]!r} twice. Give each once.")
    return Levels(column, tuple(read.tolist()))


def _logarithm(response: str, scale: str) -> tuple[str, float]:
    """What the response is the logarithm of, and the natural logarithm of the base."""
    match = re.fullmatch(r"(?:I\()?(?:np\.)?(log(?:10|2|1p)?)(\(.*\))", response)
    argument = match[2].removesuffix(")" if response.startswith("I(") else "")[1:-1] if match else ""
    depths = np.cumsum([(mark == "(") - (mark == ")") for mark in re.sub("`[^`]*`", "", argument)])
    if not match or depths.min(initial=0) < 0 or scale != "ratio":
        raise InputError(
            f"The {SCALES[scale][1]} for a mean of {response} would change with the units. Ask for the difference; "
            "or for the ratio of geometric means, fit one logarithm such as log(y) and ask for the ratio."
        )
    return f"1 + {argument}" if match[1] == "log1p" else argument, _LOG_BASES.get(match[1], 1.0)


class _Design(FormulaTerms):
    """Terms that need no formula's text."""

    has_intercept = False

    def known(self, rows: pd.DataFrame, where: str = "the target") -> np.ndarray:
        return np.zeros(len(rows))

    def solver(self, rows: pd.DataFrame, weights: np.ndarray, where: str = "the target") -> Solver:
        return Solver.factorise(self.values(rows, where), weights, np.eye(len(self.terms)), self.terms, False, where)

    def evaluate(self, rows: pd.DataFrame, coefficients: np.ndarray) -> np.ndarray:
        return coefficients @ self.values(rows).T


def _within(by: Levels | None, rows: pd.DataFrame, terms: np.ndarray) -> np.ndarray:
    """The terms once for each subgroup."""
    return (by.indicators(rows)[:, :, None] * terms[:, None]).reshape(len(rows), -1) if by else terms


class Contrast(_Design):
    """Over a target that holds each of its rows at every one of the `compared` values, the steps are the contrasts."""

    def __init__(self, data: Observations, compared: Levels, by: Levels | None, scale: str) -> None:
        if not isinstance(scale, str) or scale not in SCALES:
            raise unknown("scale", scale, SCALES)
        if by and by.column == compared.column:
            raise InputError(f"{by.column.name!r} cannot be both the input to compare and by.")
        self.compared, self.by, self.scale = compared, by, scale
        self.link, self.scale_name = SCALES[scale]
        self.is_ratio = self.link is not None
        # The mean that is compared, and the natural logarithm of the ratio for each unit of a step.
        self.subject = f"the mean of {data.quantity}"
        self._log_base = 1.0
        if self.is_ratio and re.search(r"\blog\w*\(", data.response):
            if not data.is_transformed:
                raise InputError(
                    f"Column {data.response!r} seems to hold logarithms, whose ratio has no meaning. Compare their "
                    "differences, or put the values themselves in the table and take the logarithm in the response."
                )
            logged, self._log_base = _logarithm(data.response, scale)
            self.link = None
            self.subject = f"the geometric mean of {logged}"
        name = compared.column.name
        first, *later = compared.labels
        own = [f"{name}: {first}", *(f"{name}: {label} vs {first}" for label in later)]
        subgroups = [f", {by.column.name} = {label}" for label in by.labels] if by else [""]
        self.terms = [printable(term + subgroup) for subgroup in subgroups for term in own]
        limits.require_at_most("values times subgroups", len(self.terms), limits.TERMS, "Compare fewer.")
        self.columns = {each.column.name: each.column for each in (compared, by) if each}
        self.text = f"{data.left} ~ contrast({name})"
        held = np.unique(data.rows[name])
        # Whether each value has rows of its own. Those that happen to lie at one value of a number are too few.
        self.is_discrete = bool(compared.column.levels) or (set(held) == set(compared.values) and len(held) == 2)

    @property
    def slopes(self) -> np.ndarray:
        return np.flatnonzero(np.arange(len(self.terms)) % len(self.compared.values))

    def values(self, rows: pd.DataFrame, where: str = "the target") -> np.ndarray:
        if where == "the data" and not self.is_discrete:
            raise InputError("A contrast between values of a number has no terms on the observed rows.")
        at = self.compared.indicators(rows)
        return _within(self.by, rows, np.column_stack([at.sum(axis=1), at[:, 1:]]))

    def from_steps(self, steps: Any) -> Any:
        return np.exp(np.clip(self._log_base * steps, -300, 300)) if self.is_ratio else steps

    def regression(self, data: Observations, weights: np.ndarray | None, *, is_adjusted: bool) -> Classical:
        """The same contrasts from a line, or a GLM, in the input alone or in all inputs."""
        design = _Regression(self, data, is_adjusted)
        regression = classical(data, design, self.link, weights)
        labels = [self.terms[k] for k in self.slopes]

        def summary(level: float) -> pd.DataFrame:
            table = regression.summary(level).iloc[design.places].mul(design.factors, axis=0).set_axis(labels)
            lower, upper = np.sort(table[["lower", "upper"]].to_numpy(), axis=1).T
            table = table.assign(sd=table["sd"].abs(), lower=lower, upper=upper).rename_axis("term")
            if not self.is_ratio:
                return table
            return self.from_steps(table).assign(sd=self.from_steps(table["mean"]) * self._log_base * table["sd"])

        name = "regression" if is_adjusted else "unadjusted"
        return replace(regression, name=name, coefficients=summary(0.95)["mean"], _summary=summary)


class _Regression(_Design):
    """Each contrast is `factors` times the coefficient at `places`."""

    def __init__(self, contrast: Contrast, data: Observations, is_adjusted: bool) -> None:
        column, compared = contrast.compared.column, contrast.compared.values
        self._by = contrast.by
        self._data = data
        self._column = column
        self.text = contrast.text
        self.columns = {each.name: each for each in data.inputs}
        others = [level for level in column.levels if level not in compared and (data.rows[column.name] == level).any()]
        self._levels = Levels(column, (*compared[1:], *others)) if column.levels else None
        width = 1 + (len(self._levels.values) if self._levels else 1)
        subgroups = len(self._by.values) if self._by else 1
        steps = np.arange(1, len(compared)) if self._levels else np.ones(len(compared) - 1, int)
        self.places = (width * np.arange(subgroups)[:, None] + steps).ravel()
        self.factors = np.tile(
            np.ones(len(steps)) if self._levels else np.subtract(compared[1:], compared[0]), subgroups
        )
        self._others = np.flatnonzero(
            [is_adjusted and each not in contrast.columns.values() for each, _ in data.layout]
        )
        # An input that the ones before it determine adds nothing, as one of a category's indicators does not.
        values = self.values(data.rows)
        sizes = (
            np.abs(np.diag(np.linalg.qr(values, mode="r"))) / np.linalg.norm(values, axis=0).clip(1e-300)[: len(data)]
        )
        if len(sizes) == values.shape[1]:
            self._others = self._others[sizes[width * subgroups :] > 1e-9]
        self.terms = [f"term {k}" for k in range(width * subgroups + len(self._others))]

    def values(self, rows: pd.DataFrame, where: str = "the target") -> np.ndarray:
        column = self._column
        own = self._levels.indicators(rows) if self._levels else rows[column.name] - self._data.rows[column.name].mean()
        others = (self._data.encode(rows) - self._data.x.mean(axis=0))[:, self._others]
        return np.hstack([_within(self._by, rows, np.column_stack([np.ones(len(rows)), own])), others])
