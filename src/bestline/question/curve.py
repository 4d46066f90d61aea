"""A formula that is not linear in its coefficients, and the linear one that touches it at some coefficients."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cache, partial
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import qr

from bestline.basics import limits
from bestline.basics.batches import some_rows
from bestline.basics.errors import InputError
from bestline.basics.names import matching_columns
from bestline.data.observations import Observations
from bestline.formulas.expressions import Expression, quoted
from bestline.formulas.syntax import sides, vet
from bestline.formulas.vetted import Syntax
from bestline.question import starts
from bestline.question.formula import FormulaTerms, require_response
from bestline.question.levels import Spread
from bestline.question.linear import Solver
from bestline.question.named_curves import CURVES, NamedCurve
from bestline.question.optimiser import LARGEST, Shape, Solution, minimise, with_best_linear

# A derivative this close to the span of the others, as a share of its length, tells nothing of its coefficient.
_DEPENDENT = 1e-7
# Of the further starts, how many of the most promising are followed to their end.
_FOLLOWED = 24


def _named(right: str) -> re.Match[str] | None:
    return re.fullmatch(rf"\s*({'|'.join(CURVES)})\s*\((.*)\)\s*", right, re.DOTALL)


def is_curve(formula: str, start: Any) -> bool:
    return start is not None or bool(_named(sides(formula, ())[1]))


def _written_out(kind: NamedCurve, x: str) -> str:
    return re.sub(r"\bx\b", lambda _: x, kind.text)


def _parsed(
    formula: str, columns: Sequence[str], start: Any
) -> tuple[Syntax, Expression, list[str], NamedCurve | None]:
    """The syntax, with the curve's columns; its right side; its coefficients; and its kind, if it is a named one."""
    syntax, right = sides(formula, columns)
    if start is not None and not (
        isinstance(start, Mapping) and all(isinstance(v, Real) and np.isfinite(float(v)) for v in start.values())
    ):
        raise InputError("start must give each coefficient a finite number, as in start={'a': 1, 'k': 0.1}.")
    terms = list(start or ())
    kind = None
    if match := _named(right):
        kind = CURVES[match[1]]
        inner = Expression(match[2], columns).text
        inner = inner if re.fullmatch(r"\w+|`[^`]*`", inner) else f"({inner})"
        right = _written_out(kind, inner)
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


class Curve(FormulaTerms):
    """As `Terms`, it is the tangent at `point`: its terms are the derivatives there, and zero for a fixed one."""

    # The curve for one level, if this has coefficients for each.
    _plain: Self | None = None

    def __init__(self, text: str, observations: Observations, start: Any, bounds: Any) -> None:
        syntax, self.expression, self.terms, self._kind = _parsed(text, observations.names, start)
        require_response(syntax, observations)
        self.text, self.has_intercept = text, False
        self.columns = {name: observations.column(name) for name in syntax.columns}
        self.bounds = self._read_bounds(bounds)
        self.is_fixed = self.bounds[0] == self.bounds[1]
        self._free = [term for term, is_fixed in zip(self.terms, self.is_fixed) if not is_fixed]
        if not self._free:
            raise InputError("bounds fix every coefficient, which leaves nothing to find.")
        given = [start[term] for term in self.terms] if start else np.nan
        self.point = np.where(self.is_fixed, self.bounds[0], np.array(given, float))
        for term, value, low, high in zip(self.terms, self.point, *self.bounds):
            if value < low or value > high:
                raise InputError(f"The start of {term}, {value:g}, is outside its bounds, {low:g} to {high:g}.")
        slopes = self.expression.evaluate(
            self._inputs(observations.rows[:1]) | dict(zip(self.terms, self.point)), self._free
        )[1]
        if steps := [term for term in self._free if term not in slopes]:
            raise InputError(
                f"{steps[0]} appears only in a comparison, which has no slope that could lead it away from its start. "
                f"Write a smooth step, as with tanh((x - {steps[0]}) / width), or fix it with equal bounds."
            )
        if match := _named(sides(text, ())[1]):
            self._name = match[1]
            self._x = Expression(match[2], self.columns)
            self._move_origin(observations)
        linear: list[str] = []
        for term in self._free:
            linear += [term] * self.expression.is_linear_in([*linear, term])
        self.is_linear = np.isin(self.terms, linear)

    def by_level(self, spread: Spread) -> Self:
        """With coefficients of its own for each level. They all take the start and the bounds of their plain one."""
        wider = copy(self)
        origins = spread.origins
        wider.spread, wider.terms, wider._plain = spread, spread.terms, self  # noqa: SLF001
        wider.columns = self.columns | {spread.levels.column.name: spread.levels.column}
        wider.bounds = self.bounds[:, origins]
        wider.point = self.point[origins]
        wider.is_fixed, wider.is_linear = self.is_fixed[origins], self.is_linear[origins]
        return wider

    def _named_values(self, rows: pd.DataFrame, coefficients: np.ndarray) -> dict[str, np.ndarray]:
        """Each name in the expression, with the rows on a last axis."""
        if self.spread:
            return dict(zip(self.spread.plain, self.spread.at_rows(rows, coefficients)))
        return dict(zip(self.terms, coefficients.T[..., None]))

    def _move_origin(self, observations: Observations) -> None:
        """It depends only on the rows, so the coefficients mean the same over any target, and in least squares."""
        kind = self._kind
        x = self._x.evaluate(self._inputs(observations.rows))[0]
        if not (kind and np.isfinite(x).all() and np.ptp(x) > 0 and (origin := kind.origin(x, observations.y))):
            return
        name = self._x.text
        shown = f"{origin:.12g}"
        moved = kind.moved.format(name if name in map(quoted, self.columns) else f"({name})", shown)
        self._x, self.expression = (Expression(t, self.columns) for t in (moved, _written_out(kind, moved)))
        for key, column in self.columns.items():
            if quoted(key) == name and column.kind == "date":
                shown += f" ({column.as_dates(np.array([origin]))[0]:%Y-%m-%d})"
        self.notes = [
            f"{kind.terms[0]} is the curve's value at {name} = {shown}, where the data begin. "
            "At the usual origin it would be too large or too small for a computer."
        ]

    def _read_bounds(self, bounds: Any) -> np.ndarray:
        try:
            given = (self._kind.bounds if self._kind else {}) | dict(bounds or {})
            pairs = [given.pop(term, (None, None)) for term in self.terms]
            ends = np.array([(-np.inf if a is None else a, np.inf if b is None else b) for a, b in pairs], float).T
        except (TypeError, ValueError) as error:
            raise InputError("bounds must give coefficients two ends each, as in {'k': (0, None)}.") from error
        if given or not np.all((ends[0] <= ends[1]) & (ends[0] < np.inf) & (ends[1] > -np.inf)):
            raise InputError(f"bounds may name only {', '.join(self.terms)}, each with its lower end first.")
        return ends

    def at(self, point: np.ndarray) -> Self:
        moved = copy(self)
        moved.point = point
        return moved

    def _inputs(self, rows: pd.DataFrame) -> dict[str, Any]:
        def has_label(name: str, label: str) -> np.ndarray:
            return rows[self.columns[name].name].to_numpy() == self.columns[name].level(label)

        return {
            name: cache(partial(has_label, name)) if column.levels else rows[column.name].to_numpy(float)
            for name, column in self.columns.items()
        }

    def shape(self, rows: pd.DataFrame) -> Shape:
        inputs = self._inputs(rows)
        spread = self.spread
        names = [spread.plain[k] for k in spread.origins] if spread else self.terms
        carried = spread.carried(rows) if spread else None

        def values_and_slopes(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            known = inputs | self._named_values(rows, coefficients)
            values, by_name = self.expression.evaluate(known, self._free)
            slopes = np.empty((len(coefficients), len(self.terms), len(rows)))
            for k, name in enumerate(names):
                slopes[:, k] = by_name.get(name, 0) if carried is None else by_name.get(name, 0) * carried[k]
            # Where the curve has levelled off, as at a dose of zero, the chain rule gives zero times infinity.
            slopes[np.isnan(slopes)] = 0
            return np.broadcast_to(values, slopes[:, 0].shape), slopes

        return values_and_slopes

    def evaluate(self, rows: pd.DataFrame, coefficients: np.ndarray) -> np.ndarray:
        values = self.expression.evaluate(self._inputs(rows) | self._named_values(rows, coefficients))[0]
        return np.where(np.isfinite(values), values, np.nan) + np.zeros((*coefficients.shape[:-1], len(rows)))

    def values(self, rows: pd.DataFrame, where: str = "the target") -> np.ndarray:
        if self.spread:
            self.spread.require_known(rows, where)
        with np.errstate(all="ignore"):
            values, slopes = self.shape(rows)(self.point[None])
        if (bad := ~(np.isfinite(values[0]) & np.isfinite(slopes[0]).all(axis=0))).any():
            row = {name: rows[column.name].iloc[bad.argmax()] for name, column in self.columns.items()}
            at = ", ".join(f"{name} = {x if isinstance(x, str) else format(x, '.6g')}" for name, x in row.items())
            remedy = "Give another start, or keep to inputs where it is defined."
            if np.isfinite(self.evaluate(rows[bad], self.point.round())[0]) and np.isnan(values[0, bad.argmax()]):
                remedy = f"If an exponent is a coefficient, the base must not be negative. {remedy}"
            curve = self.written(self.point, "{:.6g}".format)
            raise InputError(f"The curve {curve} is undefined over {where}, as at {at}. {remedy}")
        return slopes[0].T

    def require_defined(self, rows: pd.DataFrame, where: str = "the target") -> None:
        """At its start, or at any further one."""
        if self._plain:
            return self._plain.require_defined(rows, where)
        if self._kind:
            x = self._x.evaluate(self._inputs(rows))[0]
            if np.ndim(x) == 0 or np.isnan(x).any():
                raise InputError(f"The input of {self.text!r} is constant or undefined over {where}.")
            power = self._kind.terms[-1]
            if f"** {power}" in self._kind.text and power in self._free and x.min() < 0:
                raise InputError(
                    f"{self._name} raises its input to a power, so it needs {self._x.text} ≥ 0, but over {where} that "
                    f"reaches {x.min():.6g}. If it is a logarithm, undo that, as in {self._name}(10**{self._x.text}). "
                    "Else keep to inputs that are not negative."
                )
            return
        try:
            self.values(rows, where)
        except InputError:
            some = rows.iloc[np.unique(np.linspace(0, len(rows) - 1, 500).astype(int))]
            if not np.isfinite(self.shape(some)(self._further_starts(some))[0]).all(axis=1).any():
                raise

    def known(self, rows: pd.DataFrame, where: str = "the target") -> np.ndarray:
        return self.evaluate(rows, self.point) - self.values(rows, where) @ self.point

    def _ties(self, rows: pd.DataFrame, weights: np.ndarray, where: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Coefficients whose derivatives are independent; the null space of those at unit length; their lengths."""
        scaled = self.values(rows, where) * np.sqrt(weights)[:, None]
        lengths = np.hypot.reduce(scaled, axis=0)
        lengths[lengths == 0] = 1
        triangle, order = qr(scaled / lengths, mode="r", pivoting=True)
        rank = int(np.sum(np.abs(np.diag(triangle)) > _DEPENDENT))
        idle = np.linalg.svd(triangle[: len(self.terms)])[2][rank:, np.argsort(order)]
        return np.sort(order[:rank]), idle * (np.abs(idle).max(axis=0, initial=0) > 1e-3) * ~self.is_fixed, lengths

    def tied(self, rows: pd.DataFrame, weights: np.ndarray, where: str = "the target") -> tuple[np.ndarray, np.ndarray]:
        """Coefficients whose derivatives are independent; and whether others can stand in for each."""
        kept, idle, _ = self._ties(rows, weights, where)
        return kept, idle.any(axis=0)

    def null_space(self, rows: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
        """A row for each way in which the coefficients can move and leave the curve as it is at these rows."""
        _, idle, lengths = self._ties(rows, weights, "the target")
        return idle * (np.abs(idle) > 1e-9) / lengths

    def solver(self, rows: pd.DataFrame, weights: np.ndarray, where: str = "the target") -> Solver:
        if not len(kept := self.tied(rows, weights, where)[0]):
            raise InputError(f"The curve does not depend on its coefficients over {where}. Give another start.")
        names = [self.terms[k] for k in kept]
        to_terms = np.eye(len(self.terms))[:, kept]
        return Solver.factorise(self.values(rows, where)[:, kept], weights, to_terms, names, False, where)

    def solved(
        self, rows: pd.DataFrame, weights: np.ndarray, values: np.ndarray, start: np.ndarray, **options: Any
    ) -> Solution:
        """For each row of `values`."""
        return minimise(self.shape(rows), values, weights, start, self.bounds, self.is_linear, **options)

    def nearest(self, rows: pd.DataFrame, weights: np.ndarray, values: np.ndarray, tried: np.ndarray) -> Solution:
        """To one set of values, from each of some starts, to all the digits there are."""
        repeated = np.broadcast_to(values, (len(tried), len(values)))
        return self.solved(rows, weights, repeated, tried, tolerance=1e-9, steps=500)

    def other_starts(self) -> np.ndarray:
        return starts.nearby(self.point)

    def _further_starts(self, rows: pd.DataFrame) -> np.ndarray:
        inputs = {"x": self._x.evaluate(self._inputs(rows))[0]} if self._kind else self._inputs(rows)
        numbers = [x[np.isfinite(x)] for x in inputs.values() if not callable(x)]
        return np.clip(starts.from_inputs(np.nan_to_num(self.point, nan=1), numbers), *self.bounds)

    def _guesses(self, rows: pd.DataFrame, weights: np.ndarray, values: np.ndarray, where: str) -> np.ndarray:
        if self._plain:
            return self._guesses_by_level(self._plain, rows, weights, values, where)
        if not self._kind:
            return np.zeros((0, len(self.terms)))
        bulk = weights > 1e-3 * weights.max()
        x = self._x.evaluate(self._inputs(rows))[0]
        if not np.ptp(x[bulk]) > 0 and np.isnan(self.point).any():
            raise InputError(f"The input of {self.text!r} is constant over {where}.")
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.array(self._kind.guesses(x[bulk], values[bulk]), float), nan=1.0)

    def _guesses_by_level(
        self, plain: Self, rows: pd.DataFrame, weights: np.ndarray, values: np.ndarray, where: str
    ) -> np.ndarray:
        """One curve through all the rows, and each level's own where it has one."""
        pooled = plain.fitted(rows, weights, values, where)[0]
        own = np.tile(pooled.point, (len(self.spread.places), 1))
        for k, at in enumerate(self.spread.levels.indicators(rows).T > 0):
            with suppress(InputError, ValueError):
                guess, has_converged = pooled.fitted(rows[at], weights[at], values[at], where)
                own[k] = guess.point if has_converged else own[k]
        return np.array(
            [pooled.point[self.spread.origins], pd.Series(own.ravel()).groupby(self.spread.places.ravel()).median()]
        )

    def _searched(self, rows: pd.DataFrame, weights: np.ndarray, values: np.ndarray, where: str) -> Solution:
        """From any guesses, and from those further starts that fit best once their linear coefficients are solved."""
        some = some_rows(len(rows), 500)
        tried = self._further_starts(rows)
        shape = self.shape(rows.iloc[some])
        if self.is_linear.any():
            tried = np.clip(with_best_linear(shape, values[some], weights[some], tried, self.is_linear), *self.bounds)
        with np.errstate(all="ignore"):
            order = np.argsort((values[some] - shape(tried)[0]) ** 2 @ weights[some])
        tried = np.vstack([self._guesses(rows, weights, values, where), tried[order[:_FOLLOWED]]])
        return self.nearest(rows, weights, values, tried)

    def fitted(self, rows: pd.DataFrame, weights: np.ndarray, values: np.ndarray, where: str) -> tuple[Self, bool]:
        """Moved to the nearest point from its start, or from its own guesses; and whether that search converged."""
        self.require_defined(rows, where)
        is_guessed = np.isnan(self.point).any() or self._plain
        first = self._guesses(rows, weights, values, where) if is_guessed else self.point[None]
        point, loss, has_converged = self.nearest(rows, weights, values, first).best(self.point)
        spread = weights @ (values - np.average(values, weights=weights)) ** 2
        if not has_converged or not loss <= spread / 2 or self.at(point).tied(rows, weights, where)[1].any():
            other = self._searched(rows, weights, values, where).best(self.point)
            if other[1] < 0.999 * loss - 1e-20 * weights @ values**2:
                point, loss, has_converged = other
        # If the start's own signs give the same curve, as for a squared width, they are the ones that were meant.
        signed = np.where(np.sign(point) == -np.sign(self.point), -point, point).clip(*self.bounds)
        with np.errstate(over="ignore"):
            is_same = np.isclose(weights @ (values - self.evaluate(rows, signed)) ** 2, loss, 1e-9, 0)
        point = signed if is_same else point
        moved = self.at(point)
        moved.values(rows, where)
        stopped = moved.written(point, "{:.4g}".format)
        sizes = np.abs(point[self.is_linear & (point != 0)])
        if np.any((sizes > LARGEST) | (sizes < 1 / LARGEST)) and loss < spread:
            raise InputError(
                f"The curve stopped at {stopped}, as a coefficient grew too large or too small for a computer. "
                "If an input lies far from zero, subtract an origin from it, as in (year - 2000). "
                "Dates are days since 1970."
            )
        if not has_converged and ((point == first).all(axis=1).any() or loss > 1.001 * spread):
            raise InputError(
                f"The curve failed to fit over {where}: neither its start nor further ones led to a solution, and it "
                f"stopped at {stopped}. Give a start nearer the answer."
            )
        return moved, has_converged

    def written(self, coefficients: Any, shown: Any = str) -> str:
        if self._plain:
            each = np.array(list(coefficients))[self.spread.places]
            levels = self.spread.levels
            return "; ".join(
                f"{self._plain.written(own, shown)} for {levels.column.name} = {label}"
                for own, label in zip(each.tolist(), levels.labels)
            )
        numbers = {
            t: f"({s})" if (s := shown(value)).startswith("-") else s for t, value in zip(self.terms, coefficients)
        }
        return self.expression.spelt({name: quoted(name) for name in self.columns} | numbers)
