"""Leave-one-out and predictive checks: the groups that ArviZ needs.

With f integrated out the likelihood is one joint term, so the pointwise term for a row is its density
given all other rows and the hyperparameters. Importance sampling then reweights only the hyperparameters.
"""

from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import xarray as xr

from bestline.basics.batches import some_rows
from bestline.basics.errors import InputError
from bestline.basics.progress import counted
from bestline.basics.threads import graphs, single_blas_thread
from bestline.data.observations import Observations
from bestline.diagnostics.psis import by_psis
from bestline.diagnostics.trees import SAMPLE
from bestline.inference.own import OwnResult
from bestline.inference.result import Result
from bestline.linalg.compression import CHECKED_ROWS
from bestline.posterior.contracts import Conditionals, LeftOut

_PREDICTIVE_DRAWS = 200
_LOO_TREES: WeakKeyDictionary[Result, Any] = WeakKeyDictionary()


def checked_rows(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """All rows, or a fixed sample of a large table: their positions as given, and among the sorted rows."""
    data = result.observations
    # Times break ties in the sorted order, but fits with and without them must be checked on the same rows.
    timeless = replace(data, by_row={name: values for name, values in data.by_row.items() if name != "time"})
    rows = np.sort(timeless.order[some_rows(len(data), CHECKED_ROWS)])
    return rows, np.argsort(data.order)[rows]


def as_recorded(data: Observations, y: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Responses as PyMC observes them: counts, where f is per trial or per unit of exposure."""
    return np.round(y * data.by_row["size"][rows]) if "size" in data.by_row else y


def rows_tree(result: Result, groups: dict[str, np.ndarray], chains: int) -> Any:
    """Groups of values at the checked rows, with the response there."""
    data = result.observations
    rows = checked_rows(result)[0]
    return _tree("row", rows, as_recorded(data, data.y)[rows], groups, chains)


def _tree(unit: str, labels: Any, y: np.ndarray, groups: dict[str, np.ndarray], chains: int) -> Any:
    datasets = {"observed_data": xr.Dataset({"y": (unit, y)}, {unit: labels})}
    for name, values in groups.items():
        values = values.reshape(chains, -1, len(y))
        coords = {"chain": np.arange(chains), "draw": np.arange(values.shape[1]), unit: labels}
        datasets[name] = xr.Dataset({"y": ((*SAMPLE, unit), values)}, coords)
    return xr.DataTree.from_dict(datasets)


def unit_left_out(result: Result) -> str:
    """A user's own model has its groups' effects among its draws, so its rows are left out one at a time."""
    return "group" if result.observations.structure.groups and not isinstance(result, OwnResult) else "row"


def _left_out_tree(result: Result, left_out: LeftOut) -> Any:
    """Rows come in the user's order, and groups in that of their labels."""
    data, chains = result.observations, result.settings.chains
    if left_out.rows is None:
        groups = {"log_likelihood": left_out.log_density, "posterior_predictive": left_out.simulated}
        return _tree("group", np.array(left_out.labels), left_out.y, groups, chains)
    rows = data.order[left_out.rows]
    order = np.argsort(rows)
    simulated = as_recorded(data, left_out.simulated, rows)[:, order]
    return rows_tree(
        result, {"log_likelihood": left_out.log_density[:, order], "posterior_predictive": simulated}, chains
    )


def _observed(result: OwnResult, purpose: str) -> Any:
    """The variable of the user's model that holds the response."""
    model, data = result.snapshot, result.observations
    y = as_recorded(data, data.y)
    for variable in model.observed_RVs:
        held = model.rvs_to_values[variable].eval(mode="FAST_COMPILE")
        is_split = not variable.owner.op.ndim_supp or variable.owner.op.name == "multivariate_normal"
        if is_split and np.shape(held) == y.shape and np.allclose(held, y, 1e-6, 0):
            return variable
    raise InputError(
        f"{purpose} needs an observed variable that holds the response, and that has a term for each row or is one "
        "multivariate normal."
    )


def _given_other_rows(result: OwnResult, observed: Any) -> dict[str, np.ndarray]:
    """Of a multivariate normal, as a marginal GP's is: each row's log density, and a simulation of it."""
    from bestline.compiling.interpreter import interpreted

    y, draws = result.observations.y, result.draws.values
    moments = interpreted([result.snapshot[name] for name in draws], [*observed.owner.op.dist_params(observed.owner)])
    means, sds = np.empty((2, result.settings.total, len(y)))
    for k in counted(range(result.settings.total)):
        mean, covariance = moments(*(values[k] for values in draws.values()))
        precision = np.linalg.inv(covariance)
        means[k] = y - precision @ (y - mean) / np.diag(precision)
        sds[k] = np.abs(np.diag(precision)) ** -0.5
    rows = Conditionals(y, means, sds)
    simulated = rows.simulate(len(means), result.settings.rng("leave-one-out"))
    return {"log_likelihood": rows.log_density(), "posterior_predictive": simulated}


def _own_groups(result: OwnResult, purpose: str, *groups: str) -> dict[str, np.ndarray]:
    """Each is (draws, checked rows)."""
    import pymc as pm
    from pymc.model.fgraph import clone_model

    observed = _observed(result, purpose)
    rows = checked_rows(result)[0]
    if observed.owner.op.ndim_supp and "prior_predictive" not in groups:
        return {group: values[:, rows] for group, values in _given_other_rows(result, observed).items()}
    functions = {
        "log_likelihood": partial(
            pm.compute_log_likelihood, result.trace, extend_inferencedata=False, progressbar=False
        ),
        "posterior_predictive": partial(pm.sample_posterior_predictive, result.trace, random_seed=0, progressbar=False),
        "prior_predictive": partial(pm.sample_prior_predictive, _PREDICTIVE_DRAWS, random_seed=0),
    }
    # Compiling would take longer than these few thousand calls.
    options = {"var_names": [observed.name], "compile_kwargs": {"mode": "FAST_COMPILE"}}
    arrays = {}
    for group in groups:
        with graphs():
            tree = functions[group](model=clone_model(result.snapshot), **options)
        values = (tree[group] if group in getattr(tree, "children", ()) else tree)[observed.name]
        arrays[group] = np.concatenate(values.transpose(*SAMPLE, ...).to_numpy()[..., rows]).astype(float)
    return arrays


@single_blas_thread
def loo_tree(result: Result) -> Any:
    """The groups that `arviz.loo` and `arviz.loo_pit` read."""
    if result not in _LOO_TREES:
        settings = result.settings
        rng = result.settings.rng("leave-one-out")
        if isinstance(result, OwnResult):
            groups = _own_groups(result, "Leave-one-out", "log_likelihood", "posterior_predictive")
            tree = rows_tree(result, groups, settings.chains)
        else:
            left_out = result.posterior.left_out(checked_rows(result)[1], settings.total, rng)
            tree = _left_out_tree(result, left_out)
        # ArviZ cannot fit a Pareto tail to equal weights, as when no hyperparameter varies. This breaks the ties.
        log_density = tree["log_likelihood"]["y"]
        tree["log_likelihood"]["y"] = log_density + 1e-9 * settings.rng("ties").random(log_density.shape)
        _LOO_TREES[result] = tree
        tree["posterior"] = xr.Dataset({"log_likelihood": tree["log_likelihood"]["y"].sum(unit_left_out(result))})
    return _LOO_TREES[result]


def loo(result: Result) -> Any:
    return by_psis("loo", loo_tree(result), pointwise=True)


def loo_with_pit(result: Result, most: int = CHECKED_ROWS) -> tuple[Any, Any]:
    """ArviZ's estimate and its PIT values, from one smoothing of the weights, for up to `most` rows or groups."""
    tree, unit = loo_tree(result), unit_left_out(result)
    tree = tree.isel({unit: np.sort(some_rows(tree["observed_data"].sizes[unit], most))}, missing_dims="ignore")
    estimate = by_psis("loo", tree, pointwise=True)
    smoothed = {"log_weights": {"y": estimate.log_weights}, "pareto_k": {"y": estimate.pareto_k}}
    return estimate, by_psis("loo_pit", tree, pareto_pit=True, **smoothed)


def loo_pit(result: Result) -> pd.Series:
    values = loo_with_pit(result)[1]["y"]
    if "group" in values.dims:
        return pd.Series(values.to_numpy(), values["group"].to_numpy(), name="loo_pit")
    return pd.Series(values.to_numpy(), result.observations.rows.index[values["row"].to_numpy()], name="loo_pit")


@single_blas_thread
def predictive_tree(result: Result, prior: bool) -> Any:
    group = "prior_predictive" if prior else "posterior_predictive"
    draws = np.resize(result.posterior.spread(_PREDICTIVE_DRAWS), _PREDICTIVE_DRAWS)
    if isinstance(result, OwnResult):
        simulated = _own_groups(result, "A predictive check", group)[group]
        return rows_tree(result, {group: simulated if prior else simulated[draws]}, 1)
    result = result.of_zoo("A predictive check")
    rows, chosen = checked_rows(result)
    rng = result.settings.rng("predictive")
    if prior:
        ordered = result.observations.sorted
        data = result.with_prior("A prior predictive check").data
        simulated = result.model.prior_draws(ordered, data, ordered.x[:0], chosen, len(draws), rng)[1]
    else:
        simulated = result.posterior.replicates(chosen, draws, rng)
    return rows_tree(result, {group: as_recorded(result.observations, simulated, rows)}, 1)
