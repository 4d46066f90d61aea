"""A fit as one netCDF file. docs/files.md describes the format."""

import json
import os
from dataclasses import asdict
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from bestline import __version__, zoo
from bestline.basics.errors import InputError
from bestline.basics.files import SAVED_FIT, write_whole
from bestline.inference.health import Health
from bestline.inference.result import Draws, Layout, Result, Settings, ZooResult
from bestline.storage import hdf, table
from bestline.storage.encoding import Encoder, UnknownKindError, decode
from bestline.storage.hdf import Groups
from bestline.storage.kinds import kinds
from bestline.storage.older import convert

FORMAT_VERSION = 4


def _checksum(groups: Groups, description: str) -> str:
    """Over the description and every number, since HDF5 does not notice a changed byte in an array."""
    digest = sha256(description.encode())
    for _, arrays in sorted(groups.items()):
        for _, array in sorted(arrays.items()):
            digest.update(np.ascontiguousarray(array, "<f8").tobytes())
    return digest.hexdigest()


def _by_path(groups: Groups) -> dict[str, np.ndarray]:
    return {f"{group}/{name}": np.asarray(array) for group, arrays in groups.items() for name, array in arrays.items()}


def _groups(tree: Any) -> Groups:
    return {name: node.data_vars for name, node in tree.children.items()}


def save(result: Result, path: str | os.PathLike[str]) -> None:
    import xarray as xr

    from bestline.diagnostics.trees import sampled_tree

    if not isinstance(result, ZooResult) or type(result.model) not in zoo.MODELS.values():
        raise InputError(
            "Only the zoo's own models can be saved, because loading runs no code. "
            "For a model of yours, save its trace with to_netcdf."
        )
    tree = sampled_tree(result)
    tree["table"] = xr.Dataset(table.variables(result.observations))
    encode = Encoder(kinds(), _by_path(_groups(tree)), "arrays")
    records = {"f": encode(result.f, "f"), "model_data": encode(result.data, "model_data")}
    tree["arrays"] = xr.Dataset(
        {name: ([f"{name}_{k}" for k in range(v.ndim)], v) for name, v in encode.arrays.items()}
    )
    description = json.dumps(
        table.description(result.observations)
        | records
        | {
            "layout": asdict(result.draws.layout),
            "model": result.model.name,
            "model_version": result.version,
            "model_settings": result.model.settings(),
            "settings": asdict(result.settings),
            "health": result.health and asdict(result.health),
        }
    )
    tree.attrs = {
        "bestline_format": FORMAT_VERSION,
        "bestline_version": __version__,
        "bestline": description,
        "bestline_groups": " ".join(tree.children),
        "bestline_checksum": _checksum(_groups(tree), description),
    }
    # In memory first: HDF5 crashes the process if the disk fills up under it.
    write_whole(path, hdf.sealed(bytes(tree.to_netcdf(engine="h5netcdf"))), SAVED_FIT)


def load(path: str | os.PathLike[str]) -> ZooResult:
    if not isinstance(path, str | os.PathLike) or not Path(path).is_file():
        raise InputError(f"Cannot read {path}: there is no such file. Give the fit.nc that was saved.")
    try:
        contents = hdf.read(path, FORMAT_VERSION)
        version = int(np.squeeze(contents.attributes["bestline_format"]))
        if version > FORMAT_VERSION:
            newer = f"{path} has format {version}, from a newer bestline"
            raise InputError(f"{newer}; this one reads up to {FORMAT_VERSION}. Upgrade.")
        description = contents.attributes["bestline"]
        if contents.attributes["bestline_checksum"] != _checksum(contents.groups, description):
            raise ValueError("its checksum does not match")
        return _restore(contents, json.loads(description), version)
    except InputError:
        raise
    except UnknownKindError as error:
        raise InputError(f"{path} is from a newer bestline: its f has a part called {error}. Upgrade.") from error
    except Exception as error:  # HDF5 reports damage through many exception types.
        raise InputError(f"{path} is damaged, or is not a saved bestline fit ({error}). Save the fit again.") from error


def _restore(contents: hdf.Contents, description: dict[str, Any], version: int) -> ZooResult:
    groups = contents.groups
    is_older = version < FORMAT_VERSION
    if is_older:
        description, arrays = convert.upgraded(contents, description)
    observations = table.restore(groups["table"], groups["observed_data"]["y"], description)
    settings = Settings(**description["settings"])
    draws = _draws(groups, Layout(**description["layout"]), settings.total)
    # A model that is gone is succeeded by the default.
    model = zoo.MODELS.get(description["model"], zoo.Adaptive).from_settings(description["model_settings"])
    is_current = (description["model"], description["model_version"]) == (model.name, model.version)
    if is_older:
        f, data = convert.records(description, observations.sorted, arrays, draws)
        data = data if is_current else None
    else:
        restore = partial(decode, kinds=kinds(), stored=_by_path(groups), observations=observations.sorted)
        f = restore(description["f"])
        data = restore(description["model_data"]) if is_current else None
    health = description["health"] and Health(**description["health"])
    return ZooResult(observations, settings, draws, f, model, description["model_version"], data, known_health=health)


def _draws(groups: Groups, layout: Layout, total: int) -> Draws:
    def flat(group: str) -> dict[str, np.ndarray]:
        return {name: array.reshape(total, *array.shape[2:]) for name, array in groups.get(group, {}).items()}

    fixed = {name: np.repeat(value[None], total, axis=0) for name, value in groups["constant_data"].items()}
    return Draws(flat("posterior") | fixed, flat("unconstrained_posterior"), groups.get("sample_stats", {}), layout)
