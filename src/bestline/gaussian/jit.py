"""Compile a numerical function, and cache it under the source of all that it may call."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba

SOURCE_KEY = sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))).hexdigest()[:12]
# No "nnan" or "ninf": a failed factorisation must stay detectable.
_FASTMATH = {"contract", "reassoc", "nsz", "arcp"}


def jit(function: Callable[..., Any]) -> Any:
    # Numba watches only the function's own file, but inlines code from others. It names its cache by the qualname.
    function.__qualname__ += f"_{SOURCE_KEY}"
    return numba.njit(function, cache=True, nogil=True, error_model="numpy", fastmath=_FASTMATH)
