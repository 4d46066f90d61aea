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
from bestline.diagnostics.predictive import simulate_prior

RANKS = 99


def from_prior(result, question, draws, rng):
    observed = result.observations.sorted
    # The truth uses a fine rule of its own, so quadrature error in the refit would show.
    rule = question.quadrature(3 if question.target.can_refine else 0)
    values, f, posterior = simulate_prior(result, np.vstack([observed.x, rule.x]), rng)
    y = f[: len(observed)] + posterior.draw_noise(np.arange(len(observed)), np.zeros(1, int), rng)[0]
    refitted = refit(result, question, replace(observed, y=y), draws, rng)
    truths = {
        f"coefficient[{term}]": value for term, value in zip(refitted.terms, rule.operator @ f[len(y) :] + rule.offset)
    }
    sampled = dict(zip(truths, refitted.of_f.sample(refitted.result.posterior, 2 * draws, rng).T))
    if refitted.correction:  # It is not the model's posterior, so its ranks need only be near uniform.
        for label, column in zip(list(truths), refitted.draws.reshape(2 * draws, -1).T):
            truths[f"corrected {label}"], sampled[f"corrected {label}"] = truths[label], column
    for name, variable in refitted.result.variables.items():
        columns = variable.reshape(2 * draws, -1).T
        for k, (truth, column) in enumerate(zip(values[name].ravel(), columns)):
            label = name if len(columns) == 1 else f"{name}[{k}]"
            truths[label], sampled[label] = truth, column
    # Thinned, because ranks are uniform only among independent draws.
    kept = np.linspace(0, 2 * draws - 1, RANKS).astype(int)
    return {
        label: (np.sum(sampled[label][kept] < truth) + rng.random()) / (RANKS + 1) for label, truth in truths.items()
    }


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
