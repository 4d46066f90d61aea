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

import numpy as np
import pandas as pd
import xarray as xr

from bestline import __version__, zoo
from bestline.columns import Column
from bestline.errors import InputError
from bestline.fitting import Fit
from bestline.health import Health
from bestline.inference import Settings
from bestline.observations import Observations
from bestline.trace import from_tree, to_tree
from bestline.zoo.priors import PriorText

FORMAT_VERSION = 1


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


def _checksum(tree: Any, description: str) -> str:
    """Over the description and every number, since HDF5 does not notice a changed byte in an array."""
    digest = sha256(description.encode())
    for group in sorted(tree.attrs["bestline_groups"].split()):
        for _, variable in sorted(tree[group].data_vars.items()):
            digest.update(np.ascontiguousarray(variable, "<f8").tobytes())
    return digest.hexdigest()


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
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
    tree.attrs["bestline_checksum"] = _checksum(tree, description)
    with replacing(path) as scratch:
        tree.to_netcdf(scratch, engine="h5netcdf")


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a file that `Fit.save` wrote. No code in it is run, and the source table is not needed."""
    if not isinstance(path, str | os.PathLike) or not Path(path).is_file():
        raise InputError(f"Cannot read {path}: there is no such file. Give the fit.nc that was saved.")
    try:
        tree = xr.load_datatree(Path(path), engine="h5netcdf")
        version = int(tree.attrs["bestline_format"])
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format {version}, from a newer bestline; this one reads up to {FORMAT_VERSION}. Upgrade."
            )
        if tree.attrs["bestline_checksum"] != _checksum(tree, tree.attrs["bestline"]):
            raise ValueError("its checksum does not match")
        return _restore(tree, json.loads(tree.attrs["bestline"]))
    except InputError:
        raise
    except Exception as error:  # HDF5 reports damage through many exception types.
        raise InputError(f"{path} is damaged, or is not a saved bestline fit ({error}). Save the fit again.") from error


def _restore(tree: Any, description: dict[str, Any]) -> Fit:
    table = {name: variable.to_numpy() for name, variable in tree["table"].data_vars.items()}
    inputs = tuple(Column(c["name"], c["kind"], tuple(c["levels"])) for c in description["inputs"])
    rows = pd.DataFrame(
        {
            c.name: np.array(c.levels)[table[f"input_{k}"]] if c.levels else table[f"input_{k}"]
            for k, c in enumerate(inputs)
        },
        index=table.get("row_number"),
    )
    y, warnings = tree["observed_data"]["y"].to_numpy(), tuple(description["warnings"])
    observations = Observations(description["response"], inputs, rows, y, table.get("standard_error"), warnings)
    arguments = {
        k: PriorText(v["prior"]) if isinstance(v, dict) else v for k, v in description["model_settings"].items()
    }
    model, settings = zoo.MODELS[description["model"]](**arguments), Settings(**description["settings"])
    data = {name: np.array(variable, order="C") for name, variable in tree["model_data"].data_vars.items()}
    data |= {name: np.zeros(shape) for name, shape in description["empty_model_data"].items()}
    fit = Fit(model, observations, data, settings, from_tree(tree, model, data, settings))
    # Saved, so that projecting need not import ArviZ.
    fit._health = description["health"] and Health(**description["health"])
    return fit
