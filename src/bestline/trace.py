"""A fit's draws as an ArviZ DataTree."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

if TYPE_CHECKING:
    from bestline.fitting import Fit

SAMPLE = ("chain", "draw")


def to_tree(fit: "Fit") -> Any:
    settings, observations, draws = fit._settings, fit._observations, fit._draws
    shape = (settings.chains, settings.draws)
    coordinates = fit.model.coordinates(observations, fit._data)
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
    fixed = [h.name for h in fit.model.hyperparameters if h.kind == "fixed" and draws.statistics]
    groups = {
        "posterior": sampled({name: v for name, v in draws.values.items() if name not in fixed}),
        "observed_data": xr.Dataset({"y": ("row", observations.y)}, {"row": np.arange(len(observations))}),
        "constant_data": xr.Dataset({name: labelled(name, draws.values[name][0], ()) for name in fixed}),
    }
    if draws.statistics:
        groups["unconstrained_posterior"] = sampled(draws.free)
        groups["sample_stats"] = xr.Dataset({k: (SAMPLE, v) for k, v in draws.statistics.items()}, sample_coords)
    return xr.DataTree.from_dict(groups)
