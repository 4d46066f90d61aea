"""A formula bound to observed rows: its terms, and their values at any other rows."""

import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from math import comb
from typing import Any, Self

import formulaic
import numpy as np
import pandas as pd

from bestline.basics import limits
from bestline.basics.batches import stacked
from bestline.basics.errors import InputError
from bestline.basics.names import matching_columns
from bestline.basics.printing import printable
from bestline.data.columns import Column
from bestline.data.observations import Observations
from bestline.formulas.expressions import FUNCTIONS
from bestline.formulas.syntax import vet
from bestline.formulas.vetted import IDENTIFIER, Syntax
from bestline.question.linear import Solver

# In sds of the target. Past this, an equation reads better about a nearer origin, and needs fewer digits.
_FAR_FROM_ZERO = 10
# A term as powers of columns, times whatever else it holds.
type Monomial = tuple[frozenset[tuple[str, int]], str]


def require_response(syntax: Syntax, observations: Observations) -> None:
    if not matching_columns(syntax.response, [observations.response]):
        remedy = f" To explain that, fit with response={syntax.response!r}." * (syntax.left == syntax.response)
        raise InputError(
            f"The formula is about {syntax.response!r}, but the response is {observations.response!r}.{remedy}"
        )


def _is_categorical(values: Any) -> bool:
    return isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)


class FormulaTerms(ABC):
    """A formula as projection sees it: `known` plus a weighted sum of its terms' `values`."""

    text: str
    terms: list[str]
    columns: dict[str, Column]
    has_intercept: bool
    offsets: Sequence[str] = ()
    notes: Sequence[str] = ()
    # A `levels.Spread`, if each level of an input has coefficients of its own.
    spread: Any = None

    @property
    def slopes(self) -> np.ndarray:
        """The positions of the terms of interest: all but an intercept, unless that is alone."""
        return np.arange(self.has_intercept and len(self.terms) > 1, len(self.terms))

    @abstractmethod
    def values(self, rows: pd.DataFrame, where: str = "the target") -> np.ndarray:
        """The terms at `rows`, a column each."""

    @abstractmethod
    def known(self, rows: pd.DataFrame, where: str = "the target") -> np.ndarray:
        """The part of the formula that has no coefficient."""

    @abstractmethod
    def solver(self, rows: pd.DataFrame, weights: np.ndarray, where: str = "the target") -> Solver:
        """Weighted least squares on these terms at `rows`."""

    @abstractmethod
    def evaluate(self, rows: pd.DataFrame, coefficients: np.ndarray) -> np.ndarray:
        """The formula at `rows` for coefficients (..., terms), with NaN where it is undefined."""

    def about(self, rows: pd.DataFrame, weights: np.ndarray) -> Self | None:
        """The same span of terms with a round origin for each input that lies far from zero, if one does and may."""
        return None

    @property
    def origin(self) -> str:
        """Of a formula that `about` has moved."""
        return ""


class Formula(FormulaTerms):
    """Stateful terms such as `center(x)` take their state from the observed rows."""

    def __init__(self, text: str, observations: Observations) -> None:
        syntax = vet(text, observations.names)
        require_response(syntax, observations)
        self.offsets = syntax.offsets
        self._origins, self._parts = dict[str, float](), dict[str, Formula]()
        self.text, self._syntax, self._observations = text, syntax, observations
        self.columns = {name: observations.column(name) for name in syntax.columns}
        self._by_identifier = {key: self.columns[name] for key, name in syntax.names.items() if name in self.columns}
        for name in syntax.categorical:
            if self.columns[name].kind != "category":
                raise InputError(f"C({name}) needs a categorical input. Fit with categorical=[{name!r}].")
        with self._explained():
            parsed = formulaic.Formula(syntax.right)
            self._require_small(parsed, len(observations))
            matrix = parsed.get_model_matrix(
                self._frame(observations.rows), context=self._context, na_action="ignore", output="numpy"
            )
        self._spec = matrix.model_spec
        self.terms: list[str] = [printable(syntax.label(name)) for name in self._spec.column_names]
        if self.terms.count("Intercept") > 1:
            raise InputError("A column called Intercept clashes with the intercept. Rename it, or add '0 +'.")
        if not self.terms:
            raise InputError(f"The formula {text!r} has no terms. Add one, as in 'y ~ x'.")
        limits.require_at_most("terms", len(self.terms), limits.TERMS, "Use a simpler formula.")
        self.has_intercept = any(not term.degree for term in self._spec.terms)

    @property
    def _context(self) -> dict[str, Any]:
        return FUNCTIONS | self._syntax.literals | {"_pi": np.pi, "_equal": self._equal, "_ordered": self._ordered}

    def _equal(self, *pair: Any) -> Any:
        """Categories are stored as text, which no number would equal."""
        values, other = sorted(pair, key=_is_categorical, reverse=True)
        if _is_categorical(values):
            if np.ndim(other):
                raise InputError(f"A categorical column can only be compared with one of its labels: {self.text!r}.")
            other = self._by_identifier[values.name].level(other)
        elif any(isinstance(side, str) for side in pair):
            raise InputError(f"Only a categorical column can be compared with a quoted label: {self.text!r}.")
        return values == other

    def _ordered(self, values: pd.Series, baseline: list, levels: list) -> pd.Series:
        """The first category is the baseline."""
        column = self._by_identifier[values.name]
        order = [column.level(level) for level in levels] or list(column.levels)
        if sorted(order) != sorted(column.levels):
            raise InputError(f"levels must list each category of {column.name!r} once: {list(column.levels)}.")
        return values.cat.reorder_categories(list(dict.fromkeys([*map(column.level, baseline), *order])))

    def _part(self, expression: str) -> "Formula":
        if expression not in self._parts:
            self._parts[expression] = Formula(f"{self._observations.left} ~ 0 + I({expression})", self._observations)
        return self._parts[expression]

    def known(self, rows: pd.DataFrame, where: str = "the target") -> np.ndarray:
        return sum((self._part(text).values(rows, where)[:, 0] for text in self.offsets), np.zeros(len(rows)))

    def evaluate(self, rows: pd.DataFrame, coefficients: np.ndarray) -> np.ndarray:
        known = sum(self._part(text).values_or_nan(rows)[:, 0] for text in self.offsets)
        return coefficients @ self.values_or_nan(rows).T + known

    def steps_along(self, column: Column) -> list[Callable[[np.ndarray], np.ndarray]]:
        """The formula's comparisons that depend on this input alone."""
        parts = [part for part in map(self._part, self._syntax.steps) if set(part.columns.values()) == {column}]
        return [lambda x, part=part: part.values_or_nan(pd.DataFrame({column.name: x}))[:, 0] for part in parts]  # type: ignore[misc]

    def about(self, rows: pd.DataFrame, weights: np.ndarray) -> Self | None:
        moved = copy(self)
        moved._origins, labels = {}, list(map(str, self._spec.column_names))  # noqa: SLF001
        for name in self._movable(dict.fromkeys(self._by_identifier, 0.0)):
            values = rows[self._by_identifier[name].name].to_numpy()
            centre = weights @ values
            if abs(centre) > _FAR_FROM_ZERO * (sd := np.sqrt(weights @ (values - centre) ** 2)) > 0:
                origin = moved._origins[name] = float(round(centre, -int(np.floor(np.log10(3 * sd)))))  # noqa: SLF001
                shifted = f"({name} {'-' if origin > 0 else '+'} {abs(origin):.15g})"
                labels = [re.sub(rf"(I\()?{name}( \*\* \d+\))?", rf"\1{shifted}\2", label) for label in labels]
        moved.terms = [self._syntax.label(label) for label in labels]
        return moved if moved.terms != self.terms else None

    @property
    def origin(self) -> str:
        columns = {self._by_identifier[name]: value for name, value in self._origins.items()}
        return ", ".join(
            f"{c.name} = {c.as_dates(np.array([at]))[0]:%Y-%m-%d}" if c.kind == "date" else f"{c.name} = {at:.15g}"
            for c, at in columns.items()
        )

    def _require_small(self, parsed: formulaic.Formula, rows: int) -> None:
        """Bound the width before formulaic builds it: crossed categories multiply."""
        width = 0
        for term in parsed:
            names = [name for factor in term.factors for name in IDENTIFIER.findall(factor.expr)]
            width += int(np.prod([max(len(self._by_identifier[name].levels) - 1, 1) for name in names], dtype=float))
        limits.require_at_most("terms", width, limits.TERMS, "Use a simpler formula.")
        limits.require_design_fits(rows, width)

    def values_or_nan(self, rows: pd.DataFrame) -> np.ndarray:
        """The terms at `rows`, a column each, with NaN where one is undefined."""
        limits.require_design_fits(len(rows), len(self.terms))

        def on(part: slice) -> np.ndarray:
            matrix = np.asarray(self._spec.get_model_matrix(self._frame(rows.iloc[part]), context=self._context), float)
            return np.where(np.abs(matrix) < 1e300, matrix, np.nan)

        with self._explained():
            return stacked(on, len(rows))

    def values(self, rows: pd.DataFrame, where: str = "the target") -> np.ndarray:
        matrix = self.values_or_nan(rows)
        if not np.isfinite(matrix).all():
            row, term = np.argwhere(~np.isfinite(matrix))[0]
            at = ", ".join(f"{c.name} = {rows[c.name].iloc[row]}" for c in self.columns.values())
            raise InputError(
                f"The term {self.terms[term]} is undefined over {where}, for example at {at}. "
                "Change the term, or keep to inputs where it is defined, as with a uniform or lognormal target."
            )
        return matrix

    def require_no_pole(self, rows: pd.DataFrame) -> None:
        """For rows that stand for a continuous range: a denominator that changes sign is zero between them."""
        for denominator in self._syntax.denominators:
            values = self._part(denominator).values(rows)
            if values.min() < 0 < values.max():
                raise InputError(
                    f"The formula is undefined over the target, where {denominator} passes through zero. "
                    "Use a uniform or lognormal target that keeps clear of it."
                )

    def solver(self, rows: pd.DataFrame, weights: np.ndarray, where: str = "the target") -> Solver:
        values = self.values(rows, where)
        shifted, to_terms = self._centred(rows, weights)
        if shifted is not rows:
            del values  # It has served to name any row where a term is undefined.
            values = self.values(shifted, where)
        return Solver.factorise(values, weights, to_terms, self.terms, self.has_intercept, where)

    def _centred(self, rows: pd.DataFrame, weights: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        """Centre each column that can be: the span is the same, the digits survive."""
        numeric = {name: column.name for name, column in self._by_identifier.items() if not column.levels}
        centres = {
            name: float(weights @ rows[column].to_numpy() / weights.sum()) - self._origins.get(name, 0)
            for name, column in numeric.items()
        }
        to_terms = np.eye(len(self.terms))
        for name, step in self._movable(centres).items():
            rows = rows.assign(**{numeric[name]: rows[numeric[name]] - centres[name]})
            to_terms = to_terms @ step
        return rows, to_terms

    def _movable(self, centres: dict[str, float]) -> dict[str, np.ndarray]:
        """For each column whose lower powers are all present, the map from coefficients about its centre."""
        monomials, elsewhere = self._monomials()
        index = {monomial: position for position, monomial in enumerate(monomials)}
        steps = {}
        for name, column in self._by_identifier.items():
            spellings = sum(other is column for other in self.columns.values())
            if name in elsewhere or spellings > 1 or len(index) < len(monomials):
                continue
            step = np.zeros((len(monomials),) * 2)
            with suppress(KeyError):
                for position, (powers, rest) in enumerate(monomials):
                    degree = dict(powers).get(name, 0)
                    for k in range(degree + 1):
                        lower = frozenset((n, p) for n, p in {**dict(powers), name: k}.items() if p)
                        step[index[lower, rest], position] = comb(degree, k) * (-centres[name]) ** (degree - k)
                steps[name] = step
        return steps

    def _monomials(self) -> tuple[list[Monomial], set[str]]:
        """Each term's powers, and the columns that also appear in some other way."""
        monomials: list[Monomial] = []
        elsewhere = {name for name, column in self._by_identifier.items() if column.kind == "category"}
        for term, _, labels in self._spec.structure:
            powers: dict[str, int] = {}
            plain = []
            for factor in term.factors:
                power = _power(factor)
                if power and self._by_identifier[power[0]].kind != "category":
                    powers[power[0]] = powers.get(power[0], 0) + power[1]
                    plain.append(factor.expr)
                else:
                    elsewhere.update(IDENTIFIER.findall(factor.expr))
            for label in labels:
                rest = [part for part in str(label).split(":") if part not in plain] if term.degree else []
                monomials.append((frozenset(powers.items()), ":".join(sorted(rest))))
        return monomials, elsewhere

    def _frame(self, rows: pd.DataFrame) -> pd.DataFrame:
        columns = {
            name: pd.Categorical(rows[c.name], c.levels)
            if c.levels
            else rows[c.name].to_numpy(float) - self._origins.get(name, 0)
            for name, c in self._by_identifier.items()
        }
        return pd.DataFrame(columns, index=range(len(rows)))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                yield
        except InputError:
            raise
        except (formulaic.errors.FormulaicError, TypeError, ValueError, SyntaxError) as error:
            if isinstance(error.__cause__, InputError):
                raise error.__cause__ from None
            reason = self._syntax.label(str(error).splitlines()[0])
            raise InputError(f"Cannot evaluate the formula {self.text!r}. {reason}") from error


def _power(factor: formulaic.parser.types.Factor) -> tuple[str, int] | None:
    """The column and exponent, if the factor is `x`, `I(x**k)` or `{x**k}`."""
    match = re.fullmatch(rf"(?:I\()?({IDENTIFIER.pattern})(?: \*\* ([1-9]\d?))?\)?", factor.expr)
    return (match[1], int(match[2] or 1)) if match else None
