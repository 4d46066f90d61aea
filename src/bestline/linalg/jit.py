"""Compile a numerical function, and cache it under the source of all that it may call: its own folder, and this one."""

from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba


@cache
def _key(folder: Path) -> str:
    return sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))).hexdigest()[:12]


SOURCE_KEY = _key(Path(__file__).parent)
# No "nnan" or "ninf": a failed factorisation must stay detectable.
_FASTMATH = {"contract", "reassoc", "nsz", "arcp"}


def keyed(function: Callable[..., Any]) -> Callable[..., Any]:
    # Numba watches only the function's own file, but inlines code from others. It names its cache by the qualname.
    function.__qualname__ += f"_{SOURCE_KEY}_{_key(Path(function.__code__.co_filename).parent)}"
    return function


def jit(function: Callable[..., Any]) -> Any:
    options = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy", "fastmath": _FASTMATH}
    return numba.njit(keyed(function), cache=True, **options)
