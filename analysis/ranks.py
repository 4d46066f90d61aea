"""Simulation-based calibration of a zoo model's sampler and projection."""

from dataclasses import replace
from functools import partial

import arviz_stats  # noqa: F401  It adds the accessor.
import numpy as np
import pandas as pd
import xarray as xr

from bestline import InputError
from bestline.api.projections import answer_of
from bestline.basics.runner import repeat
from bestline.diagnostics.calibration import refit

RANKS = 99


def from_prior(result, question, draws, rng):
    observed = result.observations.sorted
    # The truth uses a fine rule of its own, so quadrature error in the refit would show.
    rule = question.quadrature(3 if question.target.can_refine else 0)
    values, f, posterior = result.model.simulate_prior(observed, result.data, np.vstack([observed.x, rule.x]), rng)
    y = f[: len(observed)] + posterior.draw_noise(np.arange(len(observed)), np.zeros(1, int), rng)[0]
    refitted = refit(result, question, replace(observed, y=y), draws, rng)
    truth = rule.operator @ f[len(y) :] + rule.offset
    routes = {"coefficient": refitted.of_f.sample(refitted.result.posterior, 2 * draws, rng)}
    if refitted.correction:  # It is not the model's posterior, so its ranks need only be near uniform.
        routes["corrected coefficient"] = refitted.draws.reshape(2 * draws, -1)
    pairs = {
        f"{route}[{term}]": pair
        for route, found in routes.items()
        for term, *pair in zip(refitted.terms, truth, found.T)
    }
    return ranked(pairs, values, refitted.result.variables, rng)


def ranked(pairs, values, variables, rng):
    """From 0 to 1: each pair's truth among its draws, and each of `values` among those of `variables`."""
    pairs, ranks = dict(pairs), {}
    for name, variable in variables.items():
        columns = variable.reshape(len(variable), -1).T
        for k, pair in enumerate(zip(values[name].ravel(), columns)):
            pairs[name if len(columns) == 1 else f"{name}[{k}]"] = pair
    for label, (truth, draws) in pairs.items():
        # Thinned, because ranks are uniform only among independent draws.
        kept = draws[np.linspace(0, len(draws) - 1, RANKS).astype(int)]
        ranks[label] = (np.sum(kept < truth) + rng.random()) / (RANKS + 1)
    return ranks


def simulation_ranks(projection, simulations, *, draws=500, seed=0, **running):
    """Where each true value falls among its draws, from 0 to 1.

    The projection gives the model, inputs and question; its response is not used.
    """
    answer = answer_of(projection)
    result, model = answer.result, answer.result.model
    if not model.has_proper_prior or not model.ignores_response:
        raise InputError("Simulation-based calibration needs proper priors that are not scaled to the response.")
    # It is the sampler that is on trial, however the projection's own fit was made.
    task = partial(
        from_prior, replace(result, settings=replace(result.settings, method="nuts")), answer.question, draws
    )
    return repeat(
        task, simulations, name=f"ranks of {model.name}", seed=seed, settings=[model.settings(), draws], **running
    )


def ranks_tree(ranks):
    """The ranks as `arviz.plot_ecdf_pit` takes them."""
    done = ranks[ranks["error"].isna()].drop(columns="error")
    if done.empty:
        raise InputError(f"Every simulation failed. The first: {ranks['error'].iloc[0]}")
    dataset = xr.Dataset({label: (("chain", "draw"), done[label].to_numpy(float)[None]) for label in done})
    return xr.DataTree.from_dict({"prior_sbc": dataset})


def uniformity(ranks):
    """The p-value of ArviZ's uniformity test, for each quantity."""
    dataset = ranks_tree(ranks)["prior_sbc"].to_dataset()
    p_values = dataset.azstats.uniformity_test(dim=["chain", "draw"])[0]
    return pd.Series({label: float(p_values[label]) for label in dataset}, name="p_value")
