"""Work through many rows in parts, or on a sample of them."""

from collections.abc import Iterator

import numpy as np


def chunks(count: int, size: int = 8192) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def some_rows(count: int, most: int) -> np.ndarray:
    """Up to `most` positions at random, the same on every call."""
    return np.random.default_rng(0).permutation(count)[:most]
