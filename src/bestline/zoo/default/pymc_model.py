"""The default model's graph as users get it, and what is read from that graph: its priors, and draws from them."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import find_rng_nodes
from pytensor.graph import graph_replace, vectorize_graph

from bestline.basics.errors import InputError
from bestline.compiling.interpreter import interpreted
from bestline.data.censoring import limits_of
from bestline.data.observations import Observations
from bestline.effects import input_errors
from bestline.families import censoring
from bestline.terms import noise
from bestline.terms.variables import InModel
from bestline.zoo.base import Values, observed_name
from bestline.zoo.default import graph
from bestline.zoo.default.frame import TURNS, SampledFrame
from bestline.zoo.default.pilot import Pilot

# For each draw of a monotone f.
_MOST_TRIES = 200


def _priors(rows: SampledFrame) -> graph.Priors:
    unit = float(rows.design.unit)
    spectra = rows.design.curve.prior(InModel(), rows.family.unit * unit)
    turns = pt.stack([pm.Normal(name) for name in TURNS])
    ends = np.cumsum([len(labels) for labels in rows.noise_labels.values()], dtype=int)
    coefficients = map(noise.coefficients, rows.noise_labels, np.split(rows.design.noise.scales, ends))
    weight_sd = pt.concatenate([spectrum.sd for spectrum in spectra]) / unit
    return graph.Priors(weight_sd, turns, pt.concatenate([np.zeros(0), *coefficients]))


def expose(observations: Observations, data: Pilot) -> None:
    """Add it to the current model, in the user's units and order."""
    rows = SampledFrame(observations.sorted, data.design)
    design = data.design
    back = np.argsort(observations.order)
    approximation, family = data.approximation, rows.family
    if data.summary:  # Users get every row's exact likelihood.
        exact = data.summary.exact.astype(int)
        weights = data.summary.centre[: rows.features.shape[1]]
        link = rows.link_centre + rows.features @ weights
        scale = np.full(len(rows), np.median(approximation.scale))
        link[exact] = approximation.link[: len(exact)]
        scale[exact] = approximation.scale[: len(exact)]
        approximation = replace(
            approximation, link=link, scale=scale, followed=exact[approximation.followed.astype(int)]
        )
    arrays = {name: pt.as_tensor(values) for name, values in approximation.arrays(rows).items()}
    family, link, scale = graph.compose(arrays, _priors(rows), family, rows.effects, rows.units)
    name = observed_name(observations)
    centre, unit = float(design.centre), float(design.unit)
    if noisy := rows.input_errors:
        input_errors.observe(name, arrays, link, scale, noisy.count, centre, unit, back)
        return
    link = link[back]
    scale = scale[back]
    size = rows.size[back]
    censored = {}
    if rows.limits is not None:
        limits = limits_of(rows.data.y, rows.data.sides)[:, back]
        censored = censoring.arrays(limits, observations.y, observations.half_widths)
    if family.has_units:
        graph.observe(name, family, centre + unit * link, unit * scale, unit * size, observations.y, censored)
    else:
        graph.observe(name, family, link, scale, size, family.count(rows.y, rows.size)[back], censored)


def log_priors(model: pm.Model, values: Values, *, in_units: bool) -> Values:
    """Of each hyperparameter at these draws: the density of its value, or of the sampler's coordinate for it."""
    variables = [rv for rv in model.free_RVs if rv.name in values and not rv.name.endswith(("weights", "_effects"))]
    densities = []
    for rv in variables:
        densities.append(pm.logp(rv, rv, warn_rvs=False).sum())
        if not in_units and (transform := model.rvs_to_transforms[rv]):
            densities[-1] += transform.log_jac_det(transform.forward(rv, *rv.owner.inputs), *rv.owner.inputs).sum()
    inputs = [pt.tensor(dtype="float64", shape=(None, *rv.type.shape)) for rv in variables]
    function = interpreted(inputs, list(vectorize_graph(densities, dict(zip(variables, inputs)))))
    return dict(zip((rv.name for rv in variables), function(*(values[rv.name] for rv in variables))))


def prior_draws(model: pm.Model, count: int, rng: np.random.Generator) -> Values:
    """Of every variable. The prior of a monotone f has a further factor, of at most 1, so it is drawn by rejection."""
    variables = [*model.free_RVs, model["weight_sd"]]
    outputs = [*variables, model.named_vars.get("falls", pt.zeros(()))]
    generators = find_rng_nodes(outputs)
    inputs = [generator.type() for generator in generators]
    function = interpreted(inputs, graph_replace(outputs, dict(zip(generators, inputs))))
    kept = []
    for _ in range(_MOST_TRIES * max(count, 10)):
        *values, log_factor = function(*rng.spawn(len(inputs)))
        if rng.random() < np.exp(log_factor):
            kept.append(values)
        if len(kept) == count:
            return {variable.name: np.array(draws) for variable, draws in zip(variables, zip(*kept))}
    raise InputError("So few draws of the prior are monotone that it cannot be simulated. Check it without monotone.")
