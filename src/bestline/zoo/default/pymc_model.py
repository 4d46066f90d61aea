"""The default model's graph as users get it, and what is read from that graph: its priors, and draws from them."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import find_rng_nodes
from pytensor.graph import graph_replace, vectorize_graph

from bestline.compiling.interpreter import interpreted
from bestline.data.observations import Observations
from bestline.parts.effects import input_errors
from bestline.zoo.base import Values
from bestline.zoo.default import graph
from bestline.zoo.default.design import Rows
from bestline.zoo.default.pilot import Pilot


def expose(observations: Observations, data: Pilot, time_unit: float) -> None:
    """Add it to the current model, in the user's units and order."""
    rows, design, back = Rows(observations.sorted, data.design), data.design, np.argsort(observations.order)
    approximation, model, family = data.approximation, pm.modelcontext(None), rows.family
    if data.summary:  # Users get every row's exact likelihood.
        exact, weights = data.summary.exact.astype(int), data.summary.centre[: rows.features.shape[1]]
        link = rows.link_centre + rows.features @ weights
        link[exact] = approximation.link
        approximation = replace(approximation, link=link, followed=exact[approximation.followed.astype(int)])
    given = approximation.given(rows) | {"time_unit": time_unit}
    given = {name: pt.as_tensor(values) for name, values in given.items()}
    link, scale = graph.compose(given, family, rows.effects, float(design.unit))
    for name, value in rows.named(pt, {name: model[name].ravel() for name in rows.members if name in model}).items():
        pm.Deterministic(name, value.squeeze())
    if noisy := rows.input_errors:
        input_errors.observe(given, link, scale, noisy.count, float(design.centre), float(design.unit), back)
        return
    link, scale, size, count = link[back], scale[back], rows.size[back], family.count(rows.y, rows.size)[back]
    if not family.has_units:
        graph.observe("y", family, link, scale, size, count)
    elif not observations.structure.arguments:
        graph.observe("y_scaled", family, link, scale, size, count)
    else:
        unit = float(design.unit)
        graph.observe("y", family, float(design.centre) + unit * link, unit * scale, unit * size, observations.y)


def log_priors(model: pm.Model, values: Values, *, in_units: bool) -> Values:
    """Of each hyperparameter at these draws: the density of its value, or of the sampler's coordinate for it."""
    variables, found = [rv for rv in model.free_RVs if rv.name in values and rv.name != "weights"], []
    for rv in variables:
        found.append(pm.logp(rv, rv, warn_rvs=False).sum())
        if not in_units and (transform := model.rvs_to_transforms[rv]):
            found[-1] += transform.log_jac_det(transform.forward(rv, *rv.owner.inputs), *rv.owner.inputs).sum()
    inputs = [pt.tensor(dtype="float64", shape=(None, *rv.type.shape)) for rv in variables]
    function = interpreted(inputs, list(vectorize_graph(found, dict(zip(variables, inputs)))))
    return dict(zip((rv.name for rv in variables), function(*(values[rv.name] for rv in variables))))


def prior_draws(model: pm.Model, names: list[str], count: int, rng: np.random.Generator) -> Values:
    generators = find_rng_nodes(variables := [model[name] for name in names if name in model])
    inputs = [generator.type() for generator in generators]
    function = interpreted(inputs, graph_replace(variables, dict(zip(generators, inputs))))
    drawn = [function(*rng.spawn(len(inputs))) for _ in range(count)]
    return {variable.name: np.array(values) for variable, values in zip(variables, zip(*drawn))}
