"""Leave-one-out and predictive checks: the groups that ArviZ needs, and the closed forms beside them.

With f integrated out the likelihood is one joint term, so the pointwise term for a row is its density
given all other rows and the hyperparameters. Importance sampling then reweights only the hyperparameters.
"""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import xarray as xr

from bestline.basics.batches import some_rows
from bestline.basics.errors import InputError
from bestline.basics.threads import graphs, single_blas_thread
from bestline.diagnostics.psis import by_psis
from bestline.diagnostics.trees import SAMPLE
from bestline.gaussian.compression import CHECKED_ROWS
from bestline.inference.own import OwnResult
from bestline.inference.result import Result, ZooResult
from bestline.posterior.contracts import GaussianPosterior, Generative, LeftOut
from bestline.zoo.closed_form import ClosedFormModel

_PREDICTIVE_DRAWS = 200
_LOO_TREES: WeakKeyDictionary[Result, Any] = WeakKeyDictionary()


def checked_rows(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """All rows, or a fixed sample of a large table: their positions as given, and among the sorted rows."""
    order = result.observations.order
    chosen = some_rows(len(order), CHECKED_ROWS)
    chosen = chosen[np.argsort(order[chosen])]
    return order[chosen], chosen


class Conditionals:
    """Each checked row's predictive distribution, given the other rows and each draw of the hyperparameters."""

    def __init__(self, result: Result, posterior: GaussianPosterior) -> None:
        self.rows, chosen = checked_rows(result)
        found = posterior.conditionals(chosen)
        self.y, self.log_density, self.cdf, self.simulate = found.y, found.log_density, found.cdf, found.simulate


def rows_tree(result: Result, groups: dict[str, np.ndarray], chains: int) -> Any:
    """Groups of values at the checked rows, with the response there."""
    rows = checked_rows(result)[0]
    return _tree("row", rows, result.observations.y[rows], groups, chains)


def _tree(unit: str, labels: Any, y: np.ndarray, groups: dict[str, np.ndarray], chains: int) -> Any:
    datasets = {"observed_data": xr.Dataset({"y": (unit, y)}, {unit: labels})}
    for name, values in groups.items():
        values = values.reshape(chains, -1, len(y))
        coords = {"chain": np.arange(chains), "draw": np.arange(values.shape[1]), unit: labels}
        datasets[name] = xr.Dataset({"y": ((*SAMPLE, unit), values)}, coords)
    return xr.DataTree.from_dict(datasets)


def unit_left_out(result: Result) -> str:
    return "group" if result.observations.structure.groups else "row"


def _left_out_tree(result: Result, found: LeftOut) -> Any:
    """Rows come in the user's order, and groups in that of their labels."""
    labels = np.array(found.labels) if found.rows is None else result.observations.order[found.rows]
    order = np.arange(len(labels)) if found.rows is None else np.argsort(labels)
    groups = {"log_likelihood": found.log_density[:, order], "posterior_predictive": found.simulated[:, order]}
    return _tree(unit_left_out(result), labels[order], found.y[order], groups, result.settings.chains)


def _by_pymc(result: OwnResult, purpose: str, simulate: Callable[..., Any], group: str) -> np.ndarray:
    """What one of PyMC's functions gives for the user's observed variable, at the checked rows."""
    from pymc.model.fgraph import clone_model

    observed, rows = result.snapshot.observed_RVs, checked_rows(result)[0]
    seen = result.snapshot.rvs_to_values[observed[0]].eval(mode="FAST_COMPILE") if len(observed) == 1 else ()
    y = result.observations.y
    if np.shape(seen) != y.shape or observed[0].owner.op.ndim_supp or not np.allclose(seen, y, 1e-6, 0):
        raise InputError(
            f"{purpose} needs one observed variable that holds the response, with a term for each row. "
            "A marginal GP has a single joint term, which only a closed form can split: use bestline.fit."
        )
    with graphs():
        tree = simulate(model=clone_model(result.snapshot))
    values = (tree[group] if group in getattr(tree, "children", ()) else tree)[observed[0].name]
    return values.transpose(*SAMPLE, ...).to_numpy()[..., rows].astype(float)


def _own_groups(result: OwnResult, purpose: str, *groups: str) -> dict[str, np.ndarray]:
    import pymc as pm

    trace, quiet = result.trace, {"progressbar": False}
    functions = {
        "log_likelihood": partial(pm.compute_log_likelihood, trace, extend_inferencedata=False, **quiet),
        "posterior_predictive": partial(pm.sample_posterior_predictive, trace, random_seed=0, **quiet),
        "prior_predictive": partial(pm.sample_prior_predictive, _PREDICTIVE_DRAWS, random_seed=0),
    }
    return {group: _by_pymc(result, purpose, functions[group], group) for group in groups}


@single_blas_thread
def loo_tree(result: Result) -> Any:
    """The groups that `arviz.loo` and `arviz.loo_pit` read."""
    if result not in _LOO_TREES:
        settings, rng = result.settings, result.settings.rng("leave-one-out")
        if isinstance(result, OwnResult):
            groups = _own_groups(result, "Leave-one-out", "log_likelihood", "posterior_predictive")
            tree = rows_tree(result, groups, settings.chains)
        elif isinstance(result.posterior, Generative):
            tree = _left_out_tree(result, result.posterior.left_out(rng))
        else:
            conditionals = Conditionals(result, result.posterior)
            log_density = np.broadcast_to(conditionals.log_density(), (settings.total, len(conditionals.y)))
            # ArviZ cannot fit a Pareto tail to equal weights, as when no hyperparameter varies. This breaks the ties.
            groups = {"log_likelihood": log_density + 1e-9 * rng.random(log_density.shape)}
            groups["posterior_predictive"] = conditionals.simulate(settings.total, rng)
            tree = rows_tree(result, groups, settings.chains)
        _LOO_TREES[result] = tree
        tree["posterior"] = xr.Dataset({"log_likelihood": tree["log_likelihood"]["y"].sum(unit_left_out(result))})
    return _LOO_TREES[result]


def loo(result: Result) -> Any:
    return by_psis("loo", loo_tree(result), pointwise=True)


def loo_pit(result: Result) -> pd.Series:
    values = by_psis("loo_pit", loo_tree(result), pareto_pit=True)["y"]
    if "group" in values.dims:
        return pd.Series(values.to_numpy(), values["group"].to_numpy(), name="loo_pit")
    return pd.Series(values.to_numpy(), result.observations.rows.index[values["row"].to_numpy()], name="loo_pit")


def simulate_prior(
    result: ZooResult, x: np.ndarray, rng: np.random.Generator
) -> tuple[dict, np.ndarray, GaussianPosterior]:
    """Hyperparameters and f(x) from the prior, and the model's noise under those hyperparameters."""
    assert isinstance(result.model, ClosedFormModel)
    values = result.model.draw_prior(result.data, rng)
    drawn, f = result.model.prior_f(result.data, values, x, rng)
    return values | drawn, f, result.posterior_at(values)


def replicates(result: ZooResult, draws: np.ndarray) -> np.ndarray:
    """New responses at the checked rows, one set for each of `draws`."""
    (rows, chosen), rng = checked_rows(result), result.settings.rng("predictive")
    return result.posterior.draw(result.observations.x[rows], draws, rng) + result.posterior.draw_noise(
        chosen, draws, rng
    )


@single_blas_thread
def predictive_tree(result: Result, prior: bool) -> Any:
    group = "prior_predictive" if prior else "posterior_predictive"
    draws = np.resize(result.posterior.spread(_PREDICTIVE_DRAWS), _PREDICTIVE_DRAWS)
    if isinstance(result, OwnResult):
        simulated = np.concatenate(_own_groups(result, "A predictive check", group)[group])
        return rows_tree(result, {group: simulated if prior else simulated[draws]}, 1)
    result = result.of_zoo("A predictive check")
    (rows, chosen), rng = checked_rows(result), result.settings.rng("predictive")
    if isinstance(result.posterior, Generative):
        sources = (
            (result.posterior_at(result.model.draw_prior(result.data, rng)), 0) if prior else (result.posterior, k)
            for k in draws
        )
        return rows_tree(result, {group: np.array([source.simulate(k, rng).y[chosen] for source, k in sources])}, 1)
    if not prior:
        return rows_tree(result, {group: replicates(result, draws)}, 1)
    priors = (simulate_prior(result, result.observations.x[rows], rng) for _ in draws)
    simulated = np.array([f + noise.draw_noise(chosen, np.zeros(1, int), rng)[0] for _, f, noise in priors])
    return rows_tree(result, {group: simulated}, 1)
