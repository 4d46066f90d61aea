"""A fit as one netCDF file. docs/files.md describes the format."""

import json
import os
from dataclasses import asdict, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bestline import __version__, zoo
from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.basics.files import SAVED_FIT, write_whole
from bestline.basics.records import flatten, rebuild
from bestline.data.columns import Column
from bestline.data.observations import Observations
from bestline.data.structure import Structure
from bestline.inference.health import Health
from bestline.inference.result import Draws, Result, Settings, ZooResult
from bestline.output import hdf
from bestline.output.hdf import Groups
from bestline.zoo.priors import PriorText

FORMAT_VERSION = 3
_BY_ROW = ("size", "group", "other_groups", "time", "input_errors", "censored")


def _checksum(groups: Groups, description: str) -> str:
    """Over the description and every number, since HDF5 does not notice a changed byte in an array."""
    digest = sha256(description.encode())
    for _, arrays in sorted(groups.items()):
        for _, array in sorted(arrays.items()):
            digest.update(np.ascontiguousarray(array, "<f8").tobytes())
    return digest.hexdigest()


def save(result: Result, path: str | os.PathLike[str]) -> None:
    import xarray as xr

    from bestline.diagnostics.trees import sampled_tree

    if not isinstance(result, ZooResult) or not zoo.has(result.model):
        raise InputError(
            "Only the zoo's own models can be saved, because loading runs no code. "
            "For a model of yours, save its trace with to_netcdf."
        )
    observations, tree, arrays = result.observations, sampled_tree(result), flatten(result.data)
    # Users' names live in the JSON description: netCDF forbids some characters in its own.
    table = {
        f"input_{k}": pd.Categorical(observations.rows[c.name], c.levels).codes
        if c.levels
        else observations.rows[c.name]
        for k, c in enumerate(observations.inputs)
    }
    if observations.errors is not None:
        table["standard_error"] = observations.errors
    by_row = {
        name: (("row", "grouping" if name == "other_groups" else "column")[: values.ndim], values)
        for name, values in observations.by_row.items()
    }
    if pd.api.types.is_integer_dtype(observations.rows.index):
        table["row_number"] = observations.rows.index
    tree["table"] = xr.Dataset({name: ("row", np.asarray(values)) for name, values in table.items()} | by_row)
    tree["model_data"] = xr.Dataset({n: ([f"{n}_{k}" for k in range(v.ndim)], v) for n, v in arrays.items() if v.size})
    description = json.dumps(
        {
            "response": observations.response,
            "inputs": [asdict(column) for column in observations.inputs],
            "warnings": [[warning.code, warning] for warning in observations.warnings],
            "reading": {name: getattr(observations, name) for name in ("remarks", "is_transformed", "unit", "success")},
            "structure": asdict(observations.structure),
            "group_labels": observations.group_labels,
            "grouping_names": observations.grouping_names,
            "model": result.model.name,
            "model_version": result.model.version,
            "model_settings": result.model.settings(),
            "empty_model_data": {name: value.shape for name, value in arrays.items() if not value.size},
            "settings": asdict(result.settings),
            "health": result.health and asdict(result.health),
        }
    )
    tree.attrs = {
        "bestline_format": FORMAT_VERSION,
        "bestline_version": __version__,
        "bestline": description,
        "bestline_groups": " ".join(tree.children),
    }
    tree.attrs["bestline_checksum"] = _checksum({k: v.data_vars for k, v in tree.children.items()}, description)
    # In memory first: HDF5 crashes the process if the disk fills up under it.
    write_whole(path, hdf.sealed(bytes(tree.to_netcdf(engine="h5netcdf"))), SAVED_FIT)


def load(path: str | os.PathLike[str]) -> ZooResult:
    if not isinstance(path, str | os.PathLike) or not Path(path).is_file():
        raise InputError(f"Cannot read {path}: there is no such file. Give the fit.nc that was saved.")
    try:
        attributes, groups = hdf.read(path, FORMAT_VERSION)
        if (version := int(np.squeeze(attributes["bestline_format"]))) > FORMAT_VERSION:
            newer = f"{path} has format {version}, from a newer bestline"
            raise InputError(f"{newer}; this one reads up to {FORMAT_VERSION}. Upgrade.")
        description, checksum = attributes["bestline"], attributes["bestline_checksum"]
        if checksum != _checksum(groups, description):
            raise ValueError("its checksum does not match")
        return _restore(groups, json.loads(description), version)
    except InputError:
        raise
    except Exception as error:  # HDF5 reports damage through many exception types.
        raise InputError(f"{path} is damaged, or is not a saved bestline fit ({error}). Save the fit again.") from error


def _draws(groups: Groups, model: zoo.Model, data: Any, total: int) -> Draws:
    def flat(group: str) -> dict[str, np.ndarray]:
        return {name: array.reshape(total, *array.shape[2:]) for name, array in groups[group].items()}

    values, was_sampled = flat("posterior"), "sample_stats" in groups
    values = model.fixed(data, total) | values
    units = model.units(data)
    varies = was_sampled or any(np.any(values[name] != values[name][0]) for name in units)
    for name, unit in units.items():
        values[name] = values[name].reshape(total, *unit.shape)[: total if varies else 1]
    return Draws(values, flat("unconstrained_posterior"), groups["sample_stats"]) if was_sampled else Draws(values)


def _restore(groups: Groups, description: dict[str, Any], version: int) -> ZooResult:
    table = groups["table"]
    inputs = tuple(Column(**c | {"levels": tuple(c["levels"])}) for c in description["inputs"])
    rows = pd.DataFrame(
        {
            c.name: np.array(c.levels)[table[f"input_{k}"]] if c.levels else table[f"input_{k}"]
            for k, c in enumerate(inputs)
        },
        index=table.get("row_number"),
    )
    observations = Observations(
        description["response"], inputs, rows, groups["observed_data"]["y"], table.get("standard_error")
    )
    arrays = groups["model_data"] | {name: np.zeros(shape) for name, shape in description["empty_model_data"].items()}
    if version == 1:
        from bestline.compat.migrations import from_format_1

        description, arrays = from_format_1(description, arrays)
    warnings, reading = tuple(Alert(*pair) for pair in description["warnings"]), description["reading"]
    observations = replace(observations, warnings=warnings, **reading | {"remarks": tuple(reading["remarks"])})
    observations = replace(
        observations,
        structure=(structure := Structure(**description.get("structure", {}))),
        by_row={name: table[name] for name in _BY_ROW if name in table},
        grouping_names=tuple(description.get("grouping_names", filter(None, [structure.groups]))),
        group_labels=tuple(description.get("group_labels", ())),
    )
    given = {k: PriorText(v["prior"]) if isinstance(v, dict) else v for k, v in description["model_settings"].items()}
    model, settings = (
        zoo.saved(description["model"], description["model_version"], given),
        Settings(**description["settings"]),
    )
    data, health = rebuild(model.data_type, arrays), description["health"] and Health(**description["health"])
    draws = _draws(groups, model, data, settings.total)
    return ZooResult(observations, settings, draws, model, data, known_health=health)
