"""Frozen dataclasses of arrays, to and from arrays by name. A nested field's name is its path, joined by "_"."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, get_args, get_type_hints

import numpy as np


def mapped[T](record: T, function: Callable[[str, np.ndarray], Any], prefix: str = "") -> T:
    """The record with `function(name, array)` in place of each array or number."""

    def each(name: str, value: Any) -> Any:
        if is_dataclass(value):
            return mapped(value, function, f"{name}_")
        return None if value is None else function(name, np.asarray(value, float))

    known: Any = record
    return replace(known, **{f.name: each(prefix + f.name, getattr(record, f.name)) for f in fields(known)})


def flatten(record: Any) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    mapped(record, arrays.setdefault)
    return arrays


def rebuild(kind: Any, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Any:
    """The inverse of `flatten`. A nested record none of whose arrays is there is None."""
    values: dict[str, Any] = {}
    for name, hint in get_type_hints(kind).items():
        nested = next(filter(is_dataclass, (hint, *get_args(hint))), None)
        path = prefix + name
        if not nested:
            values[name] = arrays[path]
        else:
            is_there = any(key.startswith(f"{path}_") for key in arrays)
            values[name] = rebuild(nested, arrays, f"{path}_") if is_there else None
    return kind(**values)
