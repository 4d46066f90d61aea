"""A formula, its link and a target. Asking needs no fit, so every mistake in them shows before sampling."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bestline.basics.errors import InputError
from bestline.data.observations import Observations
from bestline.question.contrast import Contrast, compared_values
from bestline.question.curve import Curve, is_curve
from bestline.question.formula import Formula, FormulaTerms
from bestline.question.levels import FormulaByLevel, Levels, require_by, spread_over
from bestline.question.linear import Solver
from bestline.question.links import Link, link_named
from bestline.question.target import Nodes, Target, make_target


@dataclass(frozen=True)
class Quadrature:
    """The best coefficients of any f are `operator` · f(`x`) + `offset`, which takes off the formula's `known` part."""

    nodes: Nodes
    x: np.ndarray
    solver: Solver
    operator: np.ndarray
    known: np.ndarray

    @property
    def offset(self) -> np.ndarray:
        return -self.operator @ self.known


def require_choice(debias: Any) -> None:
    if not isinstance(debias, bool | np.bool_ | None):
        raise InputError(f"debias must be True, False or None, not {debias!r}.")


@dataclass(frozen=True)
class Question:
    observations: Observations
    formula: FormulaTerms
    target: Target
    link: Link | None = None
    # None leaves it to the model.
    debias: bool | None = None
    # From rows to a factor on their weight in the fit, though not in the target.
    emphasis: Callable[[Any], np.ndarray] | None = None
    _rules: dict[int, Quadrature] = field(default_factory=dict)

    @classmethod
    def ask(
        cls,
        observations: Observations,
        formula: str,
        over: Any = None,
        weights: Any = None,
        start: Any = None,
        bounds: Any = None,
        link: str = "identity",
        debias: bool | None = None,
        by: str | None = None,
        shared: Any = (),
    ) -> Self:
        require_choice(debias)
        require_by(by, shared)
        linked = link_named(link)
        if is_curve(formula, start):
            if linked:
                raise InputError(f"A curve takes no link. Write the inverse of the {link} into it, as with exp(...).")
            curve = Curve(formula, observations, start, bounds)
            target = make_target(observations, over, weights)
            if by is not None:
                curve = curve.by_level(spread_over(observations, curve, by, shared, target.held))
            curve.require_defined(target.nodes().rows)
            return cls(observations, curve, target, None, debias)
        if bounds is not None:
            raise InputError("bounds are for a curve. Write the formula with its coefficients, and give start.")
        terms = Formula(formula, observations)
        target = make_target(observations, over, weights)
        breaks = {
            name: np.concatenate(
                [[], *(target.jumps(name, step) for step in terms.steps_along(observations.column(name)))]
            )
            for name in target.distributions
        }
        whole = (
            terms if by is None else FormulaByLevel(terms, spread_over(observations, terms, by, shared, target.held))
        )
        question = cls(observations, whole, replace(target, breaks=breaks), linked, debias)
        rule = question.quadrature(0)
        if question.target.can_refine:
            terms.require_no_pole(rule.nodes.rows)
        leverage = rule.nodes.weights[:, None] * rule.solver.basis**2
        tails = leverage[rule.nodes.far].sum(axis=0)
        if tails.max() > 0.01:
            raise InputError(
                f"The term {question.formula.terms[int(tails.argmax())]} is too large in the target's far tails "
                "for its average to be found. Use a bounded target, or a term that grows more slowly."
            )
        return question

    @classmethod
    def contrast(
        cls,
        observations: Observations,
        name: str,
        values: Any = None,
        over: Any = None,
        weights: Any = None,
        by: str | None = None,
        scale: str = "difference",
        debias: bool | None = None,
    ) -> Self:
        require_choice(debias)
        compared = compared_values(observations, name, values)
        target = make_target(observations, over, weights, compared.column).at_each(
            compared.column.name, compared.values
        )
        subgroups = None if by is None else Levels.of(observations, by, target.held)
        terms = Contrast(observations, compared, subgroups, scale)
        # The residuals could turn its sign.
        is_monotone = compared.column.name in observations.structure.monotone
        if is_monotone and debias is None and target.sampling_weights is None:
            debias = False
        return cls(observations, terms, target, terms.link, debias)

    @cached_property
    def relevant(self) -> tuple[Observations, np.ndarray | None, str]:
        """The rows that a classical fit should use, their sampling weights, and what sets them apart from the rest.

        They are those whose categories, and two-valued inputs, the target holds too.
        """
        data = self.observations
        held = self.target.held
        said = []
        is_kept = np.ones(len(data), bool)
        for column in (column for column in data.inputs if column.name in held):
            own = data.rows[column.name]
            wanted = held[column.name].unique()
            if (column.levels or own.nunique() == 2) and 0 < (is_held := own.isin(wanted).to_numpy()).sum() < len(data):
                is_kept &= is_held
                said.append(f"{column.name} = {' or '.join(Levels.of(data, column.name, data.rows[is_held]).labels)}")
        if (weights := self.target.sampling_weights) is not None:
            weights = weights[np.argsort(data.order)][is_kept]
        return data.take(np.flatnonzero(is_kept)) if said else data, weights, " and ".join(said)

    def solver(self, rows: Any, weights: np.ndarray) -> Solver:
        if self.emphasis:
            weights = weights * self.emphasis(rows)
            weights = (weights) / weights.sum()
        return self.formula.solver(rows, weights)

    def quadrature(self, fineness: int) -> Quadrature:
        if fineness not in self._rules:
            nodes = self.target.nodes(fineness)
            solver = self.solver(nodes.rows, nodes.weights)
            x, known = self.observations.encode(nodes.rows), self.formula.known(nodes.rows)
            self._rules[fineness] = Quadrature(nodes, x, solver, solver.operator, known)
        return self._rules[fineness]

    def evaluate(self, rows: Any, coefficients: np.ndarray) -> np.ndarray:
        """The formula at `rows`, on the response's scale."""
        values = self.formula.evaluate(rows, coefficients)
        return self.link.inverse(values) if self.link else values

    def with_formula(self, formula: FormulaTerms) -> Self:
        return type(self)(self.observations, formula, self.target, self.link, self.debias)
