"""A formula that is not linear in its coefficients, and the linear one that touches it at some coefficients."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import qr

from bestline.basics import limits
from bestline.basics.errors import InputError
from bestline.data.names import matching_columns
from bestline.data.observations import Observations
from bestline.question.expressions import Expression, quoted
from bestline.question.formula import Terms, require_response
from bestline.question.linear import Solver
from bestline.question.named_curves import CURVES, NamedCurve
from bestline.question.optimiser import Shape, Solution, minimise
from bestline.question.syntax import sides, vet
from bestline.question.vetted import Syntax

# A derivative this close to the span of the others, as a share of its length, tells nothing of its coefficient.
_DEPENDENT = 1e-7
_OTHER_STARTS = 24


def _named(right: str) -> re.Match[str] | None:
    return re.fullmatch(rf"\s*({'|'.join(CURVES)})\s*\((.*)\)\s*", right, re.DOTALL)


def is_curve(formula: str, start: Any) -> bool:
    return start is not None or bool(_named(sides(formula, ())[1]))


def _parsed(
    formula: str, columns: Sequence[str], start: Any
) -> tuple[Syntax, Expression, list[str], NamedCurve | None]:
    """The syntax, with the curve's columns; its right side; its coefficients; and its kind, if it is a named one."""
    syntax, right = sides(formula, columns)
    if start is not None and not (
        isinstance(start, Mapping) and all(isinstance(v, Real) and np.isfinite(float(v)) for v in start.values())
    ):
        raise InputError("start must give each coefficient a finite number, as in start={'a': 1, 'k': 0.1}.")
    terms, kind = list(start or ()), None
    if match := _named(right):
        kind, inner = CURVES[match[1]], Expression(match[2], columns).text
        inner = inner if re.fullmatch(r"\w+|`[^`]*`", inner) else f"({inner})"
        right = re.sub(r"\bx\b", lambda _: inner, kind.text)
        if terms and set(terms) != set(kind.terms):
            raise InputError(f"The coefficients of {match[1]} are {', '.join(kind.terms)}. Start them all, or none.")
        terms = terms or list(kind.terms)
        if clash := set(terms) & set(Expression(inner, columns).names):
            raise InputError(f"The column {clash.pop()!r} has the name of a coefficient of {match[1]}. Rename it.")
    limits.require_at_most("coefficients", len(terms), limits.CURVE_TERMS, "Use a simpler formula.")
    expression = Expression(right, [*columns, *terms])
    if not terms or (unused := [term for term in terms if term not in expression.names]):
        raise InputError(f"start names {unused[0]!r}, which is not in the formula." if terms else "start is empty.")
    syntax.columns = [name for name in expression.names if name not in terms]
    for name in syntax.columns:
        if not matching_columns(name, columns):
            raise InputError(
                f"{name!r} is neither a column nor in start. If it is a coefficient, add it, as in "
                f"start={{{name!r}: 1}}. The columns are: {', '.join(columns[:30])}."
            )
    return syntax, expression, terms, kind


def vet_either(formula: str, columns: Sequence[str], start: Any) -> Syntax:
    return _parsed(formula, columns, start)[0] if is_curve(formula, start) else vet(formula, columns)


class Curve(Terms):
    """As `Terms`, it is the tangent at `point`: its terms are the derivatives there."""

    def __init__(self, text: str, observations: Observations, start: Any, bounds: Any) -> None:
        syntax, self.expression, self.terms, self._kind = _parsed(text, observations.names, start)
        require_response(syntax, observations)
        self.text, self.has_intercept = text, False
        self.columns = {name: observations.column(name) for name in syntax.columns}
        for name, column in self.columns.items():
            if column.levels:
                raise InputError(f"A curve takes numbers, and {name!r} is categorical. Fix it in the target instead.")
        self.bounds = self._read_bounds(bounds)
        self.point = (
            np.array([start[term] for term in self.terms], float) if start else np.full(len(self.terms), np.nan)
        )
        for term, value, low, high in zip(self.terms, self.point, *self.bounds):
            if value < low or value > high:
                raise InputError(f"The start of {term}, {value:g}, is outside its bounds, {low:g} to {high:g}.")

    def _read_bounds(self, bounds: Any) -> np.ndarray:
        try:
            given = (self._kind.bounds if self._kind else {}) | dict(bounds or {})
            pairs = [given.pop(term, (None, None)) for term in self.terms]
            ends = np.array([(-np.inf if a is None else a, np.inf if b is None else b) for a, b in pairs], float).T
        except (TypeError, ValueError) as error:
            raise InputError("bounds must give coefficients two ends each, as in {'k': (0, None)}.") from error
        if given or not np.all(ends[0] < ends[1]):
            raise InputError(f"bounds may name only {', '.join(self.terms)}, each with its lower end first.")
        return ends

    def at(self, point: np.ndarray) -> Self:
        moved = copy(self)
        moved.point = point
        return moved

    def _inputs(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        return {name: rows[column.name].to_numpy(float) for name, column in self.columns.items()}

    def shape(self, rows: pd.DataFrame) -> Shape:
        inputs = self._inputs(rows)

        def values_and_slopes(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            known = inputs | dict(zip(self.terms, coefficients.T[..., None]))
            values, by_name = self.expression.evaluate(known, self.terms)
            slopes = np.empty((len(coefficients), len(self.terms), len(rows)))
            for k, term in enumerate(self.terms):
                slopes[:, k] = by_name.get(term, 0)
            # Where the curve has levelled off, as at a dose of zero, the chain rule gives zero times infinity.
            if np.isnan(slopes.sum()):
                slopes[np.isnan(slopes)] = 0
            return np.broadcast_to(values, slopes[:, 0].shape), slopes

        return values_and_slopes

    def evaluate(self, rows: pd.DataFrame, coefficients: np.ndarray) -> np.ndarray:
        values = self.expression.evaluate(self._inputs(rows) | dict(zip(self.terms, coefficients.T[..., None])))[0]
        return np.where(np.isfinite(values), values, np.nan) + np.zeros((*coefficients.shape[:-1], len(rows)))

    def values(self, rows: pd.DataFrame, where: str = "the target") -> np.ndarray:
        with np.errstate(all="ignore"):
            values, slopes = self.shape(rows)(self.point[None])
        if (bad := ~(np.isfinite(values[0]) & np.isfinite(slopes[0]).all(axis=0))).any():
            at = ", ".join(f"{name} = {x[bad.argmax()]:.6g}" for name, x in self._inputs(rows).items())
            raise InputError(
                f"The curve {self.written(self.point, '{:.6g}'.format)} is undefined over {where}, as at {at}. "
                "Give another start, or keep to inputs where it is defined."
            )
        return slopes[0].T

    def known(self, rows: pd.DataFrame, where: str = "the target") -> np.ndarray:
        return self.evaluate(rows, self.point) - self.values(rows, where) @ self.point

    def tied(self, rows: pd.DataFrame, weights: np.ndarray, where: str = "the target") -> tuple[np.ndarray, np.ndarray]:
        """Coefficients whose derivatives are independent; and whether others can stand in for each."""
        scaled = self.values(rows, where) * np.sqrt(weights)[:, None]
        scaled = scaled / np.linalg.norm(scaled, axis=0).clip(1e-300)
        triangle, order = qr(scaled, mode="r", pivoting=True)
        rank = int(np.sum(np.abs(np.diag(triangle)) > _DEPENDENT))
        idle = np.linalg.svd(triangle[: len(self.terms)])[2][rank:]
        return np.sort(order[:rank]), (np.abs(idle).max(axis=0, initial=0) > 1e-3)[np.argsort(order)]

    def solver(self, rows: pd.DataFrame, weights: np.ndarray, where: str = "the target") -> Solver:
        if not len(kept := self.tied(rows, weights, where)[0]):
            raise InputError(f"The curve does not depend on its coefficients over {where}. Give another start.")
        names, to_terms = [self.terms[k] for k in kept], np.eye(len(self.terms))[:, kept]
        return Solver.factorise(self.values(rows, where)[:, kept], weights, to_terms, names, False, where)

    def nearest(self, rows: pd.DataFrame, weights: np.ndarray, values: np.ndarray, starts: np.ndarray) -> Solution:
        """To one set of values, from each of some starts, to all the digits there are."""
        repeated = np.broadcast_to(values, (len(starts), len(values)))
        return minimise(self.shape(rows), repeated, weights, starts, self.bounds, tolerance=1e-9, steps=500)

    def other_starts(self) -> np.ndarray:
        """Near enough to `point` to be sensible, and far enough to find another solution: signs, sizes and swaps."""
        rng, size = np.random.default_rng(0), len(self.terms)
        signs = np.where(rng.random((_OTHER_STARTS, size)) < 0.25, -1, 1)
        scattered = self.point * signs * np.exp(rng.normal(0, 1, signs.shape) * rng.random((_OTHER_STARTS, 1)))
        return np.vstack(
            [self.point * (1 - 2 * np.eye(size)), -self.point, scattered, rng.permuted(scattered[:8], axis=1)]
        )

    def fitted(self, rows: pd.DataFrame, weights: np.ndarray, values: np.ndarray, where: str) -> tuple[Self, bool]:
        """Moved to the nearest point from its start, or from its own guesses; and whether that search converged."""
        starts = self.point[None]
        if self._kind and np.isnan(starts).any():
            bulk = weights > 1e-3 * weights.max()
            x = Expression(_named(sides(self.text, ())[1])[2], self.columns).evaluate(self._inputs(rows))[0]  # type: ignore[index]
            if np.ndim(x) == 0 or not np.ptp(x[bulk]) > 0:
                raise InputError(f"The input of {self.text!r} is constant or undefined over {where}.")
            with np.errstate(all="ignore"):
                starts = np.nan_to_num(np.array(self._kind.guesses(x[bulk], values[bulk]), float), nan=1.0)
        found = self.nearest(rows, weights, values, starts)
        moved = self.at(found.coefficients[best := found.loss.argmin()])
        moved.values(rows, where)
        return moved, bool(found.has_converged[best])

    def written(self, coefficients: Any, shown: Any = str) -> str:
        numbers = {
            t: f"({s})" if (s := shown(value)).startswith("-") else s for t, value in zip(self.terms, coefficients)
        }
        return self.expression.spelt({name: quoted(name) for name in self.columns} | numbers)
