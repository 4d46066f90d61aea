"""Read a saved fit's HDF5 without trusting it: on a damaged file that library can loop for ever, deaf to Ctrl-C.

A file whose seal is whole is read at once. Any other is first read by a process of its own, which runs this module.
"""

import faulthandler
import os
import subprocess
import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

# Arrays by name, in groups by name.
type Groups = dict[str, dict[str, np.ndarray]]

_SECONDS, _SECONDS_PER_BYTE = 3.0, 1e-7


class Contents(NamedTuple):
    attributes: dict[str, Any]
    groups: Groups
    # For each vector in the trace, its dimension and labels.
    labels: dict[str, tuple[str, list]]


def sealed(content: bytes) -> bytes:
    """With its digest after it, where HDF5 does not look."""
    return content + sha256(content).digest()


def read(path: str | os.PathLike[str], newest_format: int) -> Contents:
    """The file's attributes, and its arrays unless its format is too new."""
    content = memoryview(Path(path).read_bytes())
    if sha256(content[:-32]).digest() != content[-32:]:
        trial = [sys.executable, "-P", __file__, os.fspath(path), str(newest_format)]
        if subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True).returncode:
            raise ValueError("reading it hangs or crashes")
    return _read(path, newest_format)


def _read(path: str | os.PathLike[str], newest_format: int) -> Contents:
    # Through xarray this would take a quarter of `bestline project`.
    with h5py.File(path) as file:
        attributes = {name: value for name, value in file.attrs.items() if name.startswith("bestline")}
        names = attributes["bestline_groups"].split() if attributes["bestline_format"] <= newest_format else []
        labels = _labels(file["posterior"], 2) | _labels(file["constant_data"], 0) if names else {}
        return Contents(attributes, {name: _arrays(file[name]) for name in names}, labels)


def _labels(group: h5py.Group, leading: int) -> dict[str, tuple[str, list]]:
    labels = {}
    for name, variable in group.items():
        if not variable.is_scale and variable.ndim > leading:
            scale = variable.dims[leading][0]
            values = scale.asstr()[()] if scale.dtype == object else scale[()]
            labels[name] = scale.name.rpartition("/")[2], values.tolist()
    return labels


def _arrays(group: h5py.Group) -> dict[str, np.ndarray]:
    """The variables, without their coordinates. xarray writes booleans as bytes, with their type beside them."""
    return {name: np.asarray(v[()], v.attrs.get("dtype")) for name, v in group.items() if not v.is_scale}


if __name__ == "__main__":
    faulthandler.dump_traceback_later(_SECONDS + _SECONDS_PER_BYTE * os.path.getsize(sys.argv[1]), exit=True)
    with suppress(Exception):  # The parent meets an ordinary error itself, and reports it.
        _read(sys.argv[1], int(sys.argv[2]))
