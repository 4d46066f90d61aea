"""A fit's draws as ArviZ holds them."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import xarray as xr

from bestline.inference.health import convergence
from bestline.inference.own import OwnResult
from bestline.inference.result import Result, ZooResult

SAMPLE = ("chain", "draw")
_CONVERGENCE: WeakKeyDictionary[Result, pd.DataFrame] = WeakKeyDictionary()


def sampled_tree(result: ZooResult) -> Any:
    """The groups that cost nothing to make, and that a saved fit holds."""
    settings, observations, draws = result.settings, result.observations, result.draws
    shape = (settings.chains, settings.draws)
    coordinates = draws.layout.labels
    sample_coords = {"chain": np.arange(settings.chains), "draw": np.arange(settings.draws)}

    def labelled(name: str, values: np.ndarray, leading: tuple[str, ...]) -> Any:
        if values.ndim == len(leading):
            return xr.DataArray(values, dims=leading)
        dimension, labels = coordinates.get(name, (f"{name}_index", range(values.shape[-1])))
        if dimension == "input" and len(labels) == 1:
            return xr.DataArray(values[..., 0], dims=leading)
        return xr.DataArray(values, {dimension: list(labels)}, (*leading, dimension))

    def sampled(variables: dict[str, np.ndarray]) -> Any:
        arrays = {
            name: np.broadcast_to(v, (settings.total, *v.shape[1:])).reshape(*shape, *v.shape[1:]).copy()
            for name, v in variables.items()
        }
        return xr.Dataset({name: labelled(name, v, SAMPLE) for name, v in arrays.items()}, sample_coords)

    # A constant has no R-hat, so beside sampled variables it goes with the data.
    fixed = draws.layout.fixed if draws.statistics else ()
    groups = {
        "posterior": sampled({name: v for name, v in draws.values.items() if name not in fixed}),
        "observed_data": xr.Dataset({"y": ("row", observations.y)}, {"row": np.arange(len(observations))}),
        "constant_data": xr.Dataset({name: labelled(name, draws.values[name][0], ()) for name in fixed}),
    }
    if draws.statistics:
        groups["unconstrained_posterior"] = sampled(draws.free)
        groups["sample_stats"] = xr.Dataset({k: (SAMPLE, v) for k, v in draws.statistics.items()}, sample_coords)
    return xr.DataTree.from_dict(groups)


def sampled_series(result: Result) -> dict[str, np.ndarray]:
    """Each scalar by which the sampler is judged, by label: (chain, draw)."""
    tree = result.trace if isinstance(result, OwnResult) else sampled_tree(result.of_zoo("The trace"))
    series = {}
    for name in result.variables:
        variable = tree["posterior"][name].transpose(*SAMPLE, ...)
        # Repeated labels would hide one another, so positions stand in for them.
        coordinates = [variable[dim].to_index() for dim in variable.dims[2:]]
        values = variable.to_numpy()
        labels = [along.to_numpy() if along.is_unique else np.arange(len(along)) for along in coordinates]
        for index in np.ndindex(values.shape[2:]):
            label = ", ".join(str(along[k]) for along, k in zip(labels, index))
            series[f"{name}[{label}]" if index else name] = values[..., *index]
    return series


def convergence_table(result: Result) -> pd.DataFrame:
    """The median, R-hat and effective sample size of each of `sampled_series`."""
    if result not in _CONVERGENCE:
        series = sampled_series(result)
        draws = np.stack(list((series).values()), axis=-1)
        r_hat, effective = convergence(draws)
        columns = {"median": np.median(draws, axis=(0, 1)), "r_hat": r_hat, "effective": effective}
        _CONVERGENCE[result] = pd.DataFrame(columns, list(series))
    return _CONVERGENCE[result]
