"""A fit as one netCDF file. docs/files.md describes the format."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

import h5py
import numpy as np
import pandas as pd

from bestline import __version__, zoo
from bestline.columns import Column
from bestline.errors import InputError
from bestline.fitting import Fit
from bestline.health import Health
from bestline.inference import Draws, Settings
from bestline.observations import Observations
from bestline.zoo.priors import PriorText

FORMAT_VERSION = 1
# Arrays by name, in groups by name.
type Groups = dict[str, dict[str, np.ndarray]]


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once whole, so a failed write harms nothing."""
    final = Path(path)
    scratch = final.parent / f".{uuid4().hex}.partial"
    try:
        scratch.touch()
        try:
            yield scratch
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
            scratch.replace(final)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {final}: {error.strerror or error}.") from error


def model_settings(model: zoo.Model) -> dict[str, Any]:
    """The model's arguments as plain values, with priors as text."""
    priors = {h.name: {"prior": h.text} for h in model.hyperparameters if h.kind == "prior"}
    return {f.name: priors.get(f.name) or np.asarray(getattr(model, f.name)).tolist() for f in fields(model)}


def _checksum(groups: Groups, description: str) -> str:
    """Over the description and every number, since HDF5 does not notice a changed byte in an array."""
    digest = sha256(description.encode())
    for _, arrays in sorted(groups.items()):
        for _, array in sorted(arrays.items()):
            digest.update(np.ascontiguousarray(array, "<f8").tobytes())
    return digest.hexdigest()


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    import xarray as xr

    from bestline.trace import to_tree

    if zoo.MODELS.get(fit.model.name) is not type(fit.model):
        raise InputError(f"Only zoo models can be saved, because loading runs no code; not {type(fit.model).__name__}.")
    observations, tree = fit._observations, to_tree(fit)
    # Users' names live in the JSON description: netCDF forbids some characters in its own.
    table = {
        f"input_{k}": pd.Categorical(observations.rows[c.name], c.levels).codes
        if c.levels
        else observations.rows[c.name]
        for k, c in enumerate(observations.inputs)
    }
    if observations.errors is not None:
        table["standard_error"] = observations.errors
    if pd.api.types.is_integer_dtype(observations.rows.index):
        table["row_number"] = observations.rows.index
    tree["table"] = xr.Dataset({name: ("row", np.asarray(values)) for name, values in table.items()})
    tree["model_data"] = xr.Dataset(
        {n: ([f"{n}_{k}" for k in range(v.ndim)], v) for n, v in fit._data.items() if v.size}
    )
    description = json.dumps(
        {
            "response": observations.response,
            "inputs": [asdict(column) for column in observations.inputs],
            "warnings": observations.warnings,
            "model": fit.model.name,
            "model_settings": model_settings(fit.model),
            "empty_model_data": {name: value.shape for name, value in fit._data.items() if not value.size},
            "settings": asdict(fit._settings),
            "health": fit._health and asdict(fit._health),
        }
    )
    tree.attrs = {
        "bestline_format": FORMAT_VERSION,
        "bestline_version": __version__,
        "bestline": description,
        "bestline_groups": " ".join(tree.children),
    }
    tree.attrs["bestline_checksum"] = _checksum({k: v.data_vars for k, v in tree.children.items()}, description)
    with replacing(path) as scratch:
        tree.to_netcdf(scratch, engine="h5netcdf")


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a file that `Fit.save` wrote. No code in it is run, and the source table is not needed."""
    if not isinstance(path, str | os.PathLike) or not Path(path).is_file():
        raise InputError(f"Cannot read {path}: there is no such file. Give the fit.nc that was saved.")
    try:
        # Through xarray this would take a quarter of `bestline project`.
        with h5py.File(path) as file:
            version = int(np.squeeze(file.attrs["bestline_format"]))
            if version > FORMAT_VERSION:
                newer = f"{path} has format {version}, from a newer bestline"
                raise InputError(f"{newer}; this one reads up to {FORMAT_VERSION}. Upgrade.")
            description, names, checksum = (file.attrs[f"bestline{k}"] for k in ("", "_groups", "_checksum"))
            groups = {name: _arrays(file[name]) for name in names.split()}
        if checksum != _checksum(groups, description):
            raise ValueError("its checksum does not match")
        return _restore(groups, json.loads(description))
    except InputError:
        raise
    except Exception as error:  # HDF5 reports damage through many exception types.
        raise InputError(f"{path} is damaged, or is not a saved bestline fit ({error}). Save the fit again.") from error


def _arrays(group: h5py.Group) -> dict[str, np.ndarray]:
    """The variables, without their coordinates. xarray writes booleans as bytes, with their type beside them."""
    return {name: np.asarray(v[()], v.attrs.get("dtype")) for name, v in group.items() if not v.is_scale}


def _draws(groups: Groups, model: zoo.Model, data: dict[str, np.ndarray], total: int) -> Draws:
    def flat(group: str) -> dict[str, np.ndarray]:
        return {name: array.reshape(total, *array.shape[2:]) for name, array in groups[group].items()}

    values, was_sampled = flat("posterior"), "sample_stats" in groups
    for h in model.hyperparameters:
        shape = (total, *data[f"{h.name}_unit"].shape)
        value = values[h.name].reshape(shape) if h.name in values else np.broadcast_to(data[f"{h.name}_fixed"], shape)
        values[h.name] = value.copy() if was_sampled else value[:1]
    return Draws(values, flat("unconstrained_posterior"), groups["sample_stats"]) if was_sampled else Draws(values)


def _restore(groups: Groups, description: dict[str, Any]) -> Fit:
    table = groups["table"]
    inputs = tuple(Column(c["name"], c["kind"], tuple(c["levels"])) for c in description["inputs"])
    rows = pd.DataFrame(
        {
            c.name: np.array(c.levels)[table[f"input_{k}"]] if c.levels else table[f"input_{k}"]
            for k, c in enumerate(inputs)
        },
        index=table.get("row_number"),
    )
    y, warnings = groups["observed_data"]["y"], tuple(description["warnings"])
    observations = Observations(description["response"], inputs, rows, y, table.get("standard_error"), warnings)
    arguments = {
        k: PriorText(v["prior"]) if isinstance(v, dict) else v for k, v in description["model_settings"].items()
    }
    model, settings = zoo.MODELS[description["model"]](**arguments), Settings(**description["settings"])
    data = groups["model_data"] | {name: np.zeros(shape) for name, shape in description["empty_model_data"].items()}
    fit = Fit(model, observations, data, settings, _draws(groups, model, data, settings.total))
    # Saved, so that projecting need not import ArviZ.
    fit._health = description["health"] and Health(**description["health"])
    return fit
