"""A formula, its link and a target. Asking needs no fit, so every mistake in them shows before sampling."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from bestline.basics.errors import InputError
from bestline.basics.names import as_names
from bestline.basics.printing import printable
from bestline.data.groupings import describe_group, grouping_named, rows_of, ungrouped
from bestline.data.observations import Observations
from bestline.question.by_group import parts_of, widened
from bestline.question.contrast import Contrast, compared_values
from bestline.question.curve import Curve, is_curve
from bestline.question.formula import Formula, FormulaTerms
from bestline.question.levels import FormulaByLevel, Levels, require_by, spread_over
from bestline.question.linear import Solver
from bestline.question.links import Link, link_named
from bestline.question.over import make_target, population
from bestline.question.target import TREATED, Nodes, Target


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
    # Whether f keeps any cycles that it has.
    cycles: bool = True
    # If each group of a `grouping` is to have its own answer, the same question for `each`, by label.
    grouping: str = ""
    each: Mapping[str, "Question"] = field(default_factory=dict)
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
        cycles: bool = True,
    ) -> Self:
        require_choice(debias)
        if not isinstance(cycles, bool | np.bool_):
            raise InputError(f"cycles must be True or False, not {cycles!r:.30}.")
        if grouping := grouping_named(observations, by):
            if as_names("shared", shared):
                raise InputError(f"The groups of {grouping} are partly pooled in every coefficient. Leave shared out.")
            whole = cls.ask(observations, formula, over, weights, start, bounds, link, debias, cycles=cycles)
            return whole.by_group(grouping, over, weights, partial(make_target, observations))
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
            return cls(observations, curve, target, None, debias, cycles=cycles)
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
        every = (
            terms if by is None else FormulaByLevel(terms, spread_over(observations, terms, by, shared, target.held))
        )
        question = cls(observations, every, replace(target, breaks=breaks), linked, debias, cycles=cycles)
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

        def target_for(over: Any, weights: Any) -> Target:
            column, last = compared.column, compared.values[-1]
            if isinstance(over, str) and over.lower() == TREATED:
                is_treated = (observations.rows[column.name] == last).to_numpy()
                target = population(observations, weights, is_treated, f" with {column.name} = {compared.labels[-1]}")
            else:
                target = make_target(observations, over, weights, column)
            return target.at_each(column.name, compared.values)

        if grouping := grouping_named(observations, by):
            whole = cls.contrast(observations, name, values, over, weights, None, scale, debias)
            return whole.by_group(grouping, over, weights, target_for)
        target = target_for(over, weights)
        subgroups = None if by is None else Levels.of(observations, by, target.held)
        terms = Contrast(observations, compared, subgroups, scale)
        # The residuals could turn its sign.
        is_monotone = compared.column.name in observations.structure.monotone
        if is_monotone and debias is None and target.sampling_weights is None:
            debias = False
        return cls(observations, terms, target, terms.link, debias)

    def by_group(self, grouping: str, over: Any, weights: Any, target_for: Callable[[Any, Any], Target]) -> Self:
        if self.debias:
            raise InputError("A group's own answer is partly pooled, which debiasing would undo. Leave debias out.")
        each = {}
        for label, *asked in parts_of(self.observations, grouping, over, weights):
            target = replace(target_for(*asked), breaks=self.target.breaks)
            each[label] = replace(self, target=target, _rules={})
            if not each[label].is_determined:
                each[label] = replace(self, target=widened(self.observations, self.target, target), _rules={})
                if not each[label].is_determined:
                    raise InputError(
                        f"The formula has a term that does not vary within {grouping} = {label}. Leave that term out, "
                        "or give a target over which it varies."
                    )
        if not each:
            raise InputError(f"No target row names a fitted group of {grouping}. Check the labels, or leave by out.")
        return replace(self, grouping=grouping, each=each)

    @property
    def is_determined(self) -> bool:
        """Whether the target has points enough to settle each coefficient."""
        if isinstance(self.formula, Curve):
            return len(self.target.nodes().weights) >= len(self.formula.terms)
        try:
            return bool(self.quadrature(0))
        except InputError:
            return False

    @property
    def terms(self) -> list[str]:
        terms = self.formula.terms
        return [f"{term}[{label}]" for term in terms for label in self.labels] or terms

    @property
    def labels(self) -> list[str]:
        return list(map(printable, self.each))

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
        if not (is_own := rows_of(data, self.target.group)).all():
            own_rows = ungrouped(data.take(np.flatnonzero(is_kept & is_own)))
            return own_rows, None, " and ".join([*said, describe_group(data, self.target.group)])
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
        return type(self)(self.observations, formula, self.target, self.link, self.debias, cycles=self.cycles)
