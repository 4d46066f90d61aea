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
from typing import Any

import h5py
import numpy as np

# Arrays by name, in groups by name.
type Groups = dict[str, dict[str, np.ndarray]]

_SECONDS, _SECONDS_PER_BYTE = 3.0, 1e-7


def sealed(content: bytes) -> bytes:
    """With its digest after it, where HDF5 does not look."""
    return content + sha256(content).digest()


def read(path: str | os.PathLike[str], newest_format: int) -> tuple[dict[str, Any], Groups]:
    """The file's attributes, and its arrays unless its format is too new."""
    content = memoryview(Path(path).read_bytes())
    if sha256(content[:-32]).digest() != content[-32:]:
        trial = [sys.executable, "-P", __file__, os.fspath(path), str(newest_format)]
        if subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True).returncode:
            raise ValueError("reading it hangs or crashes")
    return _read(path, newest_format)


def _read(path: str | os.PathLike[str], newest_format: int) -> tuple[dict[str, Any], Groups]:
    # Through xarray this would take a quarter of `bestline project`.
    with h5py.File(path) as file:
        attributes = {name: value for name, value in file.attrs.items() if name.startswith("bestline")}
        names = attributes["bestline_groups"].split() if attributes["bestline_format"] <= newest_format else []
        return attributes, {name: _arrays(file[name]) for name in names}


def _arrays(group: h5py.Group) -> dict[str, np.ndarray]:
    """The variables, without their coordinates. xarray writes booleans as bytes, with their type beside them."""
    return {name: np.asarray(v[()], v.attrs.get("dtype")) for name, v in group.items() if not v.is_scale}


if __name__ == "__main__":
    faulthandler.dump_traceback_later(_SECONDS + _SECONDS_PER_BYTE * os.path.getsize(sys.argv[1]), exit=True)
    with suppress(Exception):  # The parent meets an ordinary error itself, and reports it.
        _read(sys.argv[1], int(sys.argv[2]))
