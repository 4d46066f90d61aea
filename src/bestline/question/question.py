"""A formula and a target. Asking needs no fit, so every mistake in them shows before sampling."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from bestline.basics.errors import InputError
from bestline.data.observations import Observations
from bestline.question.formula import Formula
from bestline.question.linear import Solver
from bestline.question.target import Nodes, Target, make_target


@dataclass(frozen=True)
class Quadrature:
    """The best coefficients of any f are `operator` · f(`x`)."""

    nodes: Nodes
    x: np.ndarray
    solver: Solver
    operator: np.ndarray


@dataclass(frozen=True)
class Question:
    observations: Observations
    formula: Formula
    target: Target
    _rules: dict[int, Quadrature] = field(default_factory=dict)

    @classmethod
    def ask(cls, observations: Observations, formula: str, over: Any = None, weights: Any = None) -> Self:
        question = cls(observations, Formula(formula, observations), make_target(observations, over, weights))
        rule = question.quadrature(0)
        if question.target.can_refine:
            question.formula.require_no_pole(rule.nodes.rows)
        leverage = rule.nodes.weights[:, None] * rule.solver.basis**2
        tails = leverage[rule.nodes.far].sum(axis=0)
        if tails.max() > 0.01:
            raise InputError(
                f"The term {question.formula.terms[int(tails.argmax())]} is too large in the target's far tails "
                "for its average to be found. Use a bounded target, or a term that grows more slowly."
            )
        return question

    def quadrature(self, fineness: int) -> Quadrature:
        if fineness not in self._rules:
            nodes = self.target.nodes(fineness)
            solver = self.formula.solver(nodes.rows, nodes.weights)
            self._rules[fineness] = Quadrature(nodes, self.observations.encode(nodes.rows), solver, solver.operator)
        return self._rules[fineness]

    def share_beyond_data(self, rule: Quadrature) -> np.ndarray:
        """For each term, the share of the weight it puts on f that falls outside the observed ranges."""
        seen = self.observations.x
        outside = ((rule.x < seen.min(axis=0)) | (rule.x > seen.max(axis=0))).any(axis=1)
        return np.abs(rule.operator[:, outside]).sum(axis=1) / np.abs(rule.operator).sum(axis=1)
