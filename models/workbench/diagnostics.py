"""Checks, leave-one-out, simulations and sensitivity, from a model's graph and its own draws."""

import arviz_stats
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats
from pytensor.graph import clone_replace
from pytensor.graph.traversal import ancestors
from scipy import stats

from workbench.graph import LeftOut, depends, interpreted

Z_LIMIT = 4
_PRIOR_DRAWS = 200
_PRODUCTS = {"Mul", "Dot", "Matmul"}


def _tree(chains, y, **groups):
    """Each group is (draws, columns), and is named y."""
    datasets = {"observed_data": xr.Dataset({"y": ("row", y)})}
    for name, values in groups.items():
        values = np.reshape(values, (chains, -1, np.shape(values)[-1]))
        coords = {"chain": range(chains), "draw": range(values.shape[1])}
        datasets[name] = xr.Dataset({"y": (("chain", "draw", "row"), values)}, coords)
    return xr.DataTree.from_dict(datasets)


def against(label, draws, mean, sd=None, error=0.0):
    """Draws (chain, draw) against another route's mean and sd, in Monte Carlo standard errors."""
    for name, series, expected in [("mean", draws, mean), ("variance", (draws - mean) ** 2, sd and sd**2)]:
        if expected is not None:
            z = (series.mean() - expected) / np.hypot(array_stats.mcse(series), error)
            yield {"quantity": f"{label} {name}", "sampled": series.mean(), "expected": expected, "z": z}


def against_mixture(terms, draws, exact):
    """By the share of draws below each exact quantile, since a coefficient need have no moments."""
    for share in (0.1, 0.5, 0.9):
        for term, values, quantile in zip(terms, np.moveaxis(draws, -1, 0), exact.ppf(share)):
            effective = np.fmin(array_stats.ess(1.0 * (values <= quantile), method="mean"), values.size)
            z = (share - np.mean(values <= quantile)) / np.sqrt(share * (1 - share) / effective)
            row = {"sampled": np.quantile(values, share), "expected": quantile, "z": z}
            yield {"quantity": f"coefficient[{term}] {share:.0%}, closed_form", **row}


def against_grid(integral, chains):
    """The hyperparameters, in the sampler's coordinates."""
    graph, weights = integral.form.graph, np.exp(integral.log_weights)
    values = [(graph.values[k].name.rstrip("_"), integral.points[0][k].size) for k in range(len(graph.values))]
    labels = [
        f"{name}[{k}]" if size > 1 else name
        for variable, (name, size) in zip(graph.sampled, values)
        if variable in integral.form.hyperparameters
        for k in range(size)
    ]
    for label, draws, nodes in zip(labels, integral.draws.T, integral.nodes.T):
        mean = weights @ nodes
        for row in against(label, draws.reshape(chains, -1), mean, np.sqrt(weights @ (nodes - mean) ** 2)):
            yield row | {"quantity": f"{row['quantity']}, closed_form"}


def loo_tree(graph, form, points, chains, rng):
    """Each row's log density and a simulation of it, by draw. Any closed form integrates the weights out."""
    y, observed = graph.response(), graph.observed
    if form:
        mean, sd = np.moveaxis([form.given(point)[1].left_out() for point in points], 1, 0)
        densities, simulated = stats.norm.logpdf(observed, mean, sd), rng.normal(mean, sd)
    elif y.owner.op.ndim_supp:
        raise LeftOut(f"{y.name!r} has one joint term that is not Gaussian, which cannot be split by row.")
    else:
        parents = dict(zip(graph.sampled, graph.model.replace_rvs_by_values(graph.sampled)))
        both = interpreted(graph.values, [*graph.model.logp([y], sum=False), clone_replace(y, parents)])
        densities, simulated = np.moveaxis([both(*point) for point in points], 1, 0)
    # ArviZ cannot fit a Pareto tail to equal weights, as when no hyperparameter varies. This breaks the ties.
    densities = densities + 1e-9 * rng.random(densities.shape)
    tree = _tree(chains, observed, log_likelihood=densities, posterior_predictive=simulated)
    tree["posterior"] = xr.Dataset({"log_likelihood": tree["log_likelihood"]["y"].sum("row")})
    return tree


def prior_tree(graph, seed):
    y = graph.response()
    if flat := [v.name for v in graph.sampled if isinstance(v.owner.op, pm.Flat | pm.HalfFlat)]:
        raise LeftOut(f"The prior of {flat[0]!r} is improper.")
    if graph.model.potentials:
        raise LeftOut(f"Simulation would ignore the potential {graph.model.potentials[0].name!r}.")
    try:
        return _tree(1, graph.observed, prior_predictive=pm.draw(y, _PRIOR_DRAWS, seed, mode="FAST_COMPILE"))
    except (NotImplementedError, ValueError, np.linalg.LinAlgError) as error:
        raise LeftOut(f"PyMC cannot simulate from this prior: {str(error).splitlines()[0]}") from error


def top_level(graph):
    """Variables with fixed priors, other than the standard scores of a non-centred hierarchy."""
    found = []
    nodes = {v.owner for v in ancestors([*graph.model.observed_RVs, *graph.model.potentials]) if v.owner}
    kinds = {node: getattr(node.op, "scalar_op", getattr(node.op, "core_op", node.op)) for node in nodes}
    products = [node.inputs for node, op in kinds.items() if type(op).__name__ in _PRODUCTS]
    for variable in graph.sampled:
        if depends(variable.owner.inputs, graph.sampled):
            continue
        others, op = [v for v in graph.sampled if v is not variable], variable.owner.op
        is_scores = isinstance(op, pm.Normal) and variable.ndim > 0
        for parameter, standard in zip(op.dist_params(variable.owner) if is_scores else [], (0, 1)):
            is_scores &= bool(np.all(parameter.eval(mode="FAST_COMPILE") == standard))
        is_scaled = any(
            depends([factor], [variable]) and not depends([factor], others) and depends(factors, others)
            for factors in (products if is_scores else [])
            for factor in factors
        )
        found += [variable] * (not is_scaled)
    return found


def sensitivity(graph, points, draws, terms):
    """Only the top-level priors are scaled, as is usual for a hierarchy. `draws` are (chain, draw, term)."""
    model, scaled = graph.model, top_level(graph)
    if not any(not isinstance(v.owner.op, pm.Flat | pm.HalfFlat) for v in scaled):
        raise LeftOut("No variable has a proper prior that could be scaled.")
    if not model.observed_RVs or draws[..., 0].size != len(points):
        raise LeftOut("It needs an observed variable, and the coefficients of every draw.")
    # In the sampler's coordinates, as in the library, so that scaling a log-normal prior leaves its median alone.
    both = interpreted(
        graph.values, [graph.logp([*scaled, *model.potentials], jacobian=True), graph.logp(model.observed_RVs)]
    )
    prior, likelihood = np.transpose([both(*point) for point in points])[..., None]
    tree = _tree(len(draws), [0.0], log_prior=prior, log_likelihood=likelihood)
    tree["posterior"] = xr.Dataset({"coefficients": (("chain", "draw", "term"), draws)})
    found = {group: arviz_stats.psense(tree, group=group)["coefficients"] for group in ("prior", "likelihood")}
    table = pd.DataFrame({group: values.to_numpy() for group, values in found.items()}, pd.Index(terms, name="term"))
    # The threshold and the two readings are those of `arviz.psense_summary`.
    prior, likelihood = table["prior"] >= 0.05, table["likelihood"] >= 0.05
    readings = ["potential prior-data conflict", "strong prior, weak likelihood"]
    table["diagnosis"] = np.select([prior & likelihood, prior], readings, "fine")
    return table, [variable.name for variable in scaled]
