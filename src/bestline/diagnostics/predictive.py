"""Leave-one-out and predictive checks: the groups that ArviZ needs.

With f integrated out the likelihood is one joint term, so the pointwise term for a row is its density
given all other rows and the hyperparameters. Importance sampling then reweights only the hyperparameters.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import xarray as xr

from bestline.basics.batches import some_rows
from bestline.basics.errors import InputError
from bestline.basics.threads import graphs, single_blas_thread
from bestline.data.observations import Observations
from bestline.diagnostics.psis import by_psis
from bestline.diagnostics.trees import SAMPLE
from bestline.inference.own import OwnResult
from bestline.inference.result import Result
from bestline.linalg.compression import CHECKED_ROWS
from bestline.posterior.contracts import LeftOut

_PREDICTIVE_DRAWS = 200
_LOO_TREES: WeakKeyDictionary[Result, Any] = WeakKeyDictionary()


def checked_rows(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """All rows, or a fixed sample of a large table: their positions as given, and among the sorted rows."""
    seen = result.observations
    # Times break ties in the sorted order, but fits with and without them must be checked on the same rows.
    timeless = replace(seen, by_row={name: values for name, values in seen.by_row.items() if name != "time"})
    rows = np.sort(timeless.order[some_rows(len(seen), CHECKED_ROWS)])
    return rows, np.argsort(seen.order)[rows]


def as_recorded(seen: Observations, y: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Responses as PyMC observes them: counts, where f is per trial or per unit of exposure."""
    return np.round(y * seen.by_row["size"][rows]) if "size" in seen.by_row else y


def rows_tree(result: Result, groups: dict[str, np.ndarray], chains: int) -> Any:
    """Groups of values at the checked rows, with the response there."""
    seen, rows = result.observations, checked_rows(result)[0]
    return _tree("row", rows, as_recorded(seen, seen.y)[rows], groups, chains)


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
    seen, chains = result.observations, result.settings.chains
    if found.rows is None:
        groups = {"log_likelihood": found.log_density, "posterior_predictive": found.simulated}
        return _tree("group", np.array(found.labels), found.y, groups, chains)
    order = np.argsort(rows := seen.order[found.rows])
    simulated = as_recorded(seen, found.simulated, rows)[:, order]
    return rows_tree(result, {"log_likelihood": found.log_density[:, order], "posterior_predictive": simulated}, chains)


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
        else:
            found = result.posterior.left_out(checked_rows(result)[1], settings.total, rng)
            # ArviZ cannot fit a Pareto tail to equal weights, as when no hyperparameter varies. This breaks the ties.
            log_density = found.log_density + 1e-9 * settings.rng("ties").random(found.log_density.shape)
            tree = _left_out_tree(result, found._replace(log_density=log_density))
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


@single_blas_thread
def predictive_tree(result: Result, prior: bool) -> Any:
    group = "prior_predictive" if prior else "posterior_predictive"
    draws = np.resize(result.posterior.spread(_PREDICTIVE_DRAWS), _PREDICTIVE_DRAWS)
    if isinstance(result, OwnResult):
        simulated = np.concatenate(_own_groups(result, "A predictive check", group)[group])
        return rows_tree(result, {group: simulated if prior else simulated[draws]}, 1)
    result = result.of_zoo("A predictive check")
    (rows, chosen), rng = checked_rows(result), result.settings.rng("predictive")
    if prior:
        data = result.with_prior("A prior predictive check").data
        simulated = result.model.prior_replicates(result.observations.sorted, data, chosen, len(draws), rng)
    else:
        simulated = result.posterior.replicates(chosen, draws, rng)
    return rows_tree(result, {group: as_recorded(result.observations, simulated, rows)}, 1)
