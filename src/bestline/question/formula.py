"""A formula bound to observed rows: its terms, and their values at any other rows."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from math import comb

import formulaic
import numpy as np
import pandas as pd

from bestline.basics import limits
from bestline.basics.errors import InputError
from bestline.data.observations import Observations
from bestline.data.tables import find_column
from bestline.question.linear import Solver
from bestline.question.syntax import FUNCTIONS, IDENTIFIER, vet

# A term as powers of columns, times whatever else it holds.
type Monomial = tuple[frozenset[tuple[str, int]], str]


class Formula:
    """Stateful terms such as `center(x)` take their state from the observed rows."""

    def __init__(self, text: str, observations: Observations) -> None:
        syntax = vet(text, observations.names)
        try:
            find_column(syntax.response, [observations.response])
        except InputError:
            message = f"The formula is about {syntax.response!r}, but the response is {observations.response!r}."
            raise InputError(message) from None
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
                self._frame(observations.rows), context=FUNCTIONS, na_action="ignore", output="numpy"
            )
        self._spec = matrix.model_spec
        self.terms: list[str] = [syntax.label(name) for name in self._spec.column_names]
        if self.terms.count("Intercept") > 1:
            raise InputError("A column called Intercept clashes with the intercept. Rename it, or add '0 +'.")
        if not self.terms:
            raise InputError(f"The formula {text!r} has no terms. Add one, as in 'y ~ x'.")
        limits.require_at_most("terms", len(self.terms), limits.TERMS, "Use a simpler formula.")
        self.has_intercept = any(not term.degree for term in self._spec.terms)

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
        with self._explained():
            matrix = np.asarray(self._spec.get_model_matrix(self._frame(rows), context=FUNCTIONS), float)
        return np.where(np.abs(matrix) < 1e300, matrix, np.nan)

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
            values = Formula(f"`{self._syntax.response}` ~ 0 + I({denominator})", self._observations).values(rows)
            if values.min() < 0 < values.max():
                raise InputError(
                    f"The formula is undefined over the target, where {denominator} passes through zero. "
                    "Use a uniform or lognormal target that keeps clear of it."
                )

    def solver(self, rows: pd.DataFrame, weights: np.ndarray, where: str = "the target") -> Solver:
        """Weighted least squares on these terms at `rows`."""
        values = self.values(rows, where)
        shifted, to_terms = self._centred(rows, weights)
        if shifted is not rows:
            values = self.values(shifted, where)
        return Solver.factorise(values, weights, to_terms, self.terms, self.has_intercept, where)

    def _centred(self, rows: pd.DataFrame, weights: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        """Centre each column whose lower powers are all present: the span is the same, the digits survive."""
        monomials, elsewhere = self._monomials()
        index = {monomial: position for position, monomial in enumerate(monomials)}
        to_terms = np.eye(len(monomials))
        for name, column in self._by_identifier.items():
            spellings = sum(other is column for other in self.columns.values())
            if name in elsewhere or spellings > 1 or len(index) < len(monomials):
                continue
            centre = float(weights @ rows[column.name].to_numpy() / weights.sum())
            step = np.zeros_like(to_terms)
            try:
                for position, (powers, rest) in enumerate(monomials):
                    degree = dict(powers).get(name, 0)
                    for k in range(degree + 1):
                        lower = frozenset((n, p) for n, p in {**dict(powers), name: k}.items() if p)
                        step[index[lower, rest], position] = comb(degree, k) * (-centre) ** (degree - k)
            except KeyError:
                continue
            rows = rows.assign(**{column.name: rows[column.name] - centre})
            to_terms = to_terms @ step
        return rows, to_terms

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
            name: pd.Categorical(rows[c.name], c.levels) if c.levels else rows[c.name].to_numpy(float)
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
            reason = self._syntax.label(str(error).splitlines()[0])
            raise InputError(f"Cannot evaluate the formula {self.text!r}. {reason}") from error


def _power(factor: formulaic.parser.types.Factor) -> tuple[str, int] | None:
    """The column and exponent, if the factor is `x`, `I(x**k)` or `{x**k}`."""
    match = re.fullmatch(rf"(?:I\()?({IDENTIFIER.pattern})(?: \*\* ([1-9]\d?))?\)?", factor.expr)
    return (match[1], int(match[2] or 1)) if match else None
