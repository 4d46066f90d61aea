"""The default model's graph as users get it, and what is read from that graph: its priors, and draws from them."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import find_rng_nodes
from pytensor.graph import graph_replace, vectorize_graph
from scipy.special import softmax

from bestline.compiling.interpreter import interpreted
from bestline.data.censoring import limits_of
from bestline.data.observations import Observations
from bestline.parts import censoring
from bestline.parts.effects import input_errors
from bestline.zoo.base import Values, observed_name
from bestline.zoo.default import graph
from bestline.zoo.default.frame import SampledFrame
from bestline.zoo.default.pilot import Pilot

_SPARE = 200


def expose(observations: Observations, data: Pilot, time_unit: float) -> None:
    """Add it to the current model, in the user's units and order."""
    rows, design, back = SampledFrame(observations.sorted, data.design), data.design, np.argsort(observations.order)
    approximation, model, family = data.approximation, pm.modelcontext(None), rows.family
    if data.summary:  # Users get every row's exact likelihood.
        exact, weights = data.summary.exact.astype(int), data.summary.centre[: rows.features.shape[1]]
        link = rows.link_centre + rows.features @ weights
        scale = np.full(len(rows), np.median(approximation.scale))
        link[exact], scale[exact] = approximation.link, approximation.scale
        approximation = replace(
            approximation, link=link, scale=scale, followed=exact[approximation.followed.astype(int)]
        )
    given = approximation.given(rows) | {"time_unit": time_unit}
    given = {name: pt.as_tensor(values) for name, values in given.items()}
    link, scale = graph.compose(given, family, rows.effects, float(design.unit))
    for name, value in rows.named(pt, {name: model[name].ravel() for name in rows.members if name in model}).items():
        pm.Deterministic(name, value.squeeze())
    name = observed_name(observations)
    centre, unit = float(design.centre), float(design.unit)
    if noisy := rows.input_errors:
        input_errors.observe(name, given, link, scale, noisy.count, centre, unit, back)
        return
    link, scale, size = link[back], scale[back], rows.size[back]
    if not family.has_units:
        graph.observe(name, family, link, scale, size, family.count(rows.y, rows.size)[back])
        return
    bounds = None
    if rows.limits is not None:
        bounds = censoring.bounds(limits_of(rows.seen.y, rows.seen.sides)[:, back], observations.y, unit)
    graph.observe(name, family, centre + unit * link, unit * scale, unit * size, observations.y, bounds)


def log_priors(model: pm.Model, values: Values, *, in_units: bool) -> Values:
    """Of each hyperparameter at these draws: the density of its value, or of the sampler's coordinate for it."""
    variables, found = (
        [rv for rv in model.free_RVs if rv.name in values and not rv.name.endswith(("weights", "_effects"))],
        [],
    )
    for rv in variables:
        found.append(pm.logp(rv, rv, warn_rvs=False).sum())
        if not in_units and (transform := model.rvs_to_transforms[rv]):
            found[-1] += transform.log_jac_det(transform.forward(rv, *rv.owner.inputs), *rv.owner.inputs).sum()
    inputs = [pt.tensor(dtype="float64", shape=(None, *rv.type.shape)) for rv in variables]
    function = interpreted(inputs, list(vectorize_graph(found, dict(zip(variables, inputs)))))
    return dict(zip((rv.name for rv in variables), function(*(values[rv.name] for rv in variables))))


def prior_draws(model: pm.Model, names: list[str], count: int, rng: np.random.Generator) -> Values:
    """The prior of a monotone f has a further factor, by which more draws are resampled."""
    variables = [model[name] for name in names if name in model]
    factor = model.named_vars.get("falls")
    generators = find_rng_nodes(outputs := variables + [factor] * (factor is not None))
    inputs = [generator.type() for generator in generators]
    function = interpreted(inputs, graph_replace(outputs, dict(zip(generators, inputs))))
    drawn = [function(*rng.spawn(len(inputs))) for _ in range(count if factor is None else _SPARE + 10 * count)]
    if factor is not None:
        drawn = [drawn[k] for k in rng.choice(len(drawn), count, p=softmax([each[-1] for each in drawn]))]
    return {variable.name: np.array(values) for variable, values in zip(variables, zip(*drawn))}
