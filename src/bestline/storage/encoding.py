"""A record as JSON beside named arrays. Only the kinds that a format lists are ever built from a file."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from hashlib import sha256
from typing import Any

import numpy as np

from bestline.data.observations import Observations

# Smaller arrays go into the JSON, since each variable of a netCDF file takes milliseconds to write.
_MOST_INLINE = 200


class UnknownKindError(ValueError):
    pass


def _digest(array: np.ndarray) -> tuple[str, bytes]:
    return array.dtype.str, sha256(np.ascontiguousarray(array)).digest()


class Encoder:
    """Large arrays are referred to by name: one of those `stored` already, or else one that is added to `arrays`."""

    def __init__(self, kinds: Iterable[type], stored: Mapping[str, np.ndarray], group: str) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._kinds = set(kinds)
        self._group = group
        self._names = {_digest(array): name for name, array in stored.items()}

    def __call__(self, value: Any, path: str) -> Any:
        if isinstance(value, Observations):
            return {"observations": True}
        if is_dataclass(value):
            if type(value) not in self._kinds:
                raise UnknownKindError(type(value).__name__)
            parts = {field.name: self(getattr(value, field.name), f"{path}.{field.name}") for field in fields(value)}
            return {"kind": type(value).__name__, "fields": parts}
        if isinstance(value, dict):
            return {"items": {name: self(item, f"{path}.{name}") for name, item in value.items()}}
        if isinstance(value, list | tuple):
            return [self(item, f"{path}.{k}") for k, item in enumerate(value)]
        if isinstance(value, np.ndarray):
            return self._array(value, path)
        return value.item() if isinstance(value, np.generic) else value

    def _array(self, array: np.ndarray, path: str) -> dict[str, Any]:
        form = {"shape": array.shape, "dtype": array.dtype.name}
        if array.size <= _MOST_INLINE:
            return form | {"values": array.ravel().tolist()}
        if (digest := _digest(array)) not in self._names:
            self._names[digest] = f"{self._group}/{path}"
            self.arrays[path] = array
        return form | {"stored": self._names[digest]}


def decode(encoded: Any, kinds: Iterable[type], stored: Mapping[str, np.ndarray], observations: Observations) -> Any:
    by_name = {kind.__name__: kind for kind in kinds}

    def decoded(value: Any) -> Any:
        match value:
            case {"observations": True}:
                return observations
            case {"kind": name, "fields": parts}:
                if name not in by_name:
                    raise UnknownKindError(name)
                return by_name[name](**{field: decoded(part) for field, part in parts.items()})
            case {"items": items}:
                return {name: decoded(item) for name, item in items.items()}
            case {"shape": shape, "dtype": dtype}:
                values = stored[value["stored"]] if "stored" in value else value["values"]
                return np.asarray(values, dtype).reshape(shape)
            case list():
                return [decoded(item) for item in value]
        return value

    return decoded(encoded)
