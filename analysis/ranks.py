"""Simulation-based calibration of a zoo model's sampler and projection."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import arviz_stats  # noqa: F401  It adds the accessor.
import numpy as np
import pandas as pd
import xarray as xr

from bestline import Adaptive, InputError
from bestline.api.projections import answer_of
from bestline.basics import limits
from bestline.basics.runner import repeat
from bestline.diagnostics.calibration import refit
from bestline.zoo.default.pilot import with_design

RANKS = 99


@dataclass(frozen=True, eq=False)
class Held(Adaptive):
    """The default with one fit's features and scales, since choosing them by the response is no part of the prior."""

    design: Any = None

    def prepare(self, observations):
        return with_design(observations, self.design)

    def require_suited(self, observations):
        """Counts that are all zero are as much the prior's as any others."""


def simulated(result, x, rng):
    """From the prior: the variables, f at `x`, and observations."""
    model, seen = result.model, result.observations.sorted
    if not isinstance(model, Held):
        values, f, posterior = model.simulate_prior(seen, result.data, np.vstack([seen.x, x]), rng)
        y = f[: len(seen)] + posterior.draw_noise(np.arange(len(seen)), np.zeros(1, int), rng)[0]
        return values, f[len(seen) :], replace(seen, y=y)
    # Counts past the limit would be refused. Choosing tables by their data alone leaves the ranks uniform.
    while True:
        values = model.sample_prior(seen, result.data, 1, rng)
        posterior = result.posterior_at(values)
        f, new = posterior.simulate_with_f(x, 0, rng)
        if "size" not in new.by_row or np.max(new.y * new.by_row["size"]) <= limits.COUNT:
            return values, f, new


def from_prior(result, question, draws, rng):
    # The truth uses a fine rule of its own, so quadrature error in the refit would show.
    rule = question.quadrature(3 if question.target.can_refine else 0)
    values, f, seen = simulated(result, rule.x, rng)
    refitted, truth = refit(result, question, seen, draws, rng), rule.operator @ f + rule.offset
    routes = {"coefficient": refitted.of_f.sample(refitted.result.posterior, 2 * draws, rng)}
    if refitted.debiasing:  # It is not the model's posterior, so its ranks need only be near uniform.
        routes["debiased coefficient"] = refitted.draws.reshape(2 * draws, -1)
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


def simulation_ranks(projection, simulations, *, draws=500, seed=0, stream="", **running):
    """Where each true value falls among its draws, from 0 to 1. Runs with different `stream`s share no random numbers.

    The projection gives the model, inputs and question; its response sets only the default model's features and scales.
    """
    answer = answer_of(projection)
    result, model = answer.result, answer.result.model
    name, settings = f"ranks of {stream or model.name}", [model.settings(), draws]
    if isinstance(model, Adaptive):
        if result.observations.structure.input_errors:
            raise InputError("Simulation-based calibration needs exact inputs.")
        model = Held(design=result.data.design)
    elif not model.has_proper_prior or not model.ignores_response:
        raise InputError("Simulation-based calibration needs proper priors that are not scaled to the response.")
    # It is the sampler that is on trial, however the projection's own fit was made.
    result = replace(result, model=model, settings=replace(result.settings, method="nuts"))
    task = partial(from_prior, result, answer.question, draws)
    return repeat(task, simulations, name=name, seed=seed, settings=settings, **running)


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
