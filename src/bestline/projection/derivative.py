"""How f changes with each input, on average over a target. Each is another linear function of f."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bestline.basics.printing import printable
from bestline.basics.progress import counted
from bestline.basics.threads import single_blas_thread
from bestline.data.columns import Column
from bestline.data.observations import Observations
from bestline.data.spread import asinh_warping, spans_decades
from bestline.posterior.contracts import Posterior
from bestline.projection.answer import Answer
from bestline.projection.debiased import Debiased, debiasing_for
from bestline.projection.population import error_of_mean
from bestline.projection.refinement import converged_rule
from bestline.question.question import Quadrature
from bestline.question.target import Nodes

# Central differences: a step in sds of the input, its multiples, and their weights. A GP's variance would be lost to
# rounding over a short step, so its rule is of fourth order, and exact for cubics.
_SHORT = 0.0005, np.array([-1, 1]), np.array([-1, 1]) / 2
_LONG = 0.02, np.array([-2, -1, 1, 2]), np.array([1, -8, 8, -1]) / 12
_MOST_DRAWS = 1000


def _slope(posterior: Posterior, column: Column, rule: Quadrature) -> tuple[np.ndarray, ...]:
    observations = posterior.observations
    step, offsets, weights = _SHORT if posterior.is_parametric else _LONG
    position = observations.layout.index((column, None))
    data, at = observations.x[:, position], rule.x[:, position]
    if len(ends := np.unique(data)) == 2:  # The data say nothing of f between the two values, nor of its slope at them.
        x = np.vstack([rule.x] * 2)
        x[:, position] = np.repeat(ends, len(at))
        return x, np.kron([-1, 1], rule.nodes.weights)[None] / np.ptp(ends), np.zeros(1)
    steps = np.full(len(at), step * data.std())
    if spans_decades(data):  # f bends on the scale of the input itself.
        steps = np.minimum(steps, step * np.hypot(at, asinh_warping(data)[1]))
    x = np.vstack([rule.x + np.outer(offset * steps, np.eye(rule.x.shape[1])[position]) for offset in offsets])
    return x, np.kron(weights, rule.nodes.weights / steps)[None], np.zeros(1)


def _difference(observations: Observations, column: Column, level: str, rule: Quadrature) -> tuple[np.ndarray, ...]:
    """f with every point of the target moved to this category, less f with every point at the first."""
    x = np.vstack(
        [observations.encode(rule.nodes.rows.assign(**{column.name: at})) for at in (level, column.levels[0])]
    )
    return x, np.kron([1, -1], rule.nodes.weights)[None], np.zeros(1)


@single_blas_thread
def average_derivative(answer: Answer, level: float) -> pd.DataFrame:
    """`attrs["units"]` has each row's units, which also head the table."""
    observations, posterior = answer.result.observations, answer.result.posterior
    sample = answer.question.target.sample
    response = observations.unit or observations.quantity
    tables = []
    wanted = {}
    # Numeric inputs first.
    for column in sorted(observations.inputs, key=lambda column: bool(column.levels)):
        per = "day" if column.kind == "date" else column.unit or f"unit of {column.name}"
        if not column.levels:
            wanted[column.name] = partial(_slope, posterior, column), f"{response} per {per}"
        for other in column.levels[1:]:
            weigh = partial(_difference, observations, column, other)
            wanted[f"{column.name}[{other}]"] = weigh, f"{response} at {other} less at {column.levels[0]}"
    for name, (weigh, _) in counted(wanted.items()):
        # A derivative is rougher than f, so it may need a finer rule than the formula does.
        rule, functional, _ = converged_rule(answer.question, posterior, weigh)
        whole = rule
        x, operator, _ = weigh(whole)
        rule = replace(rule, x=x, operator=operator, known=np.zeros(len(x)))
        if debiasing := debiasing_for(posterior, answer.question, rule, None):
            functional = Debiased.by(debiasing, posterior, rule)
        if sample:
            nodes = Nodes(sample.rows, sample.weights, np.zeros(len(sample.rows), bool))
            at_rows = weigh(replace(whole, nodes=nodes, x=observations.encode(sample.rows)))
            functional = Debiased.widened(functional, *error_of_mean(posterior, sample, *at_rows[:2]))
        tables.append(functional.mixture(posterior, posterior.spread(_MOST_DRAWS)).summary([printable(name)], level))
    units = {printable(name): unit for name, (_, unit) in wanted.items()}
    heading = next(iter(units.values())) if len(units) == 1 else f"{response} per unit, or less the first category's"
    table = pd.concat(tables).rename_axis(index="input", columns=heading)
    table.attrs["units"] = units
    return table
