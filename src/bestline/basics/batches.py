"""Work through many rows in parts, or on a sample of them."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np

# The features of this many rows stay in the processor's cache. More threads would only wait for Python's lock.
_CACHED_ROWS, _MOST_THREADS = 2048, 4
_STACKED_ROWS = 2**16


def chunks(count: int, size: int = 8192) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def in_parts[T](work: Callable[[slice], T], count: int, size: int = _CACHED_ROWS) -> Iterator[T]:
    """`work` on each chunk, in order. NumPy releases Python's lock, so several chunks run at once."""
    if count <= size:
        yield work(slice(0, size))
        return
    from joblib import cpu_count

    with ThreadPoolExecutor(min(cpu_count(), _MOST_THREADS)) as pool:
        yield from pool.map(work, chunks(count, size))


def stacked(work: Callable[[slice], np.ndarray], count: int) -> np.ndarray:
    """`work` on all rows, but with the temporary arrays of only a part of them at a time."""
    first = work(slice(0, _STACKED_ROWS))
    if count <= _STACKED_ROWS:
        return first
    whole = np.empty_like(first, shape=(count, *first.shape[1:]))
    for part in chunks(count, _STACKED_ROWS):
        whole[part] = work(part) if part.start else first
    return whole


def summed(work: Callable[[slice], np.ndarray], count: int, size: int = _CACHED_ROWS) -> np.ndarray:
    return reduce(np.add, in_parts(work, count, size))


def distinct_rows(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What `np.unique` gives along the rows, with its inverse, but several times sooner."""
    order = np.lexsort(x.T[::-1])
    inverse = np.empty(len(x), int)
    is_new = np.r_[True, np.diff(x[order], axis=0).any(axis=1)]
    inverse[order] = np.cumsum(is_new) - 1
    return x[order[is_new]], inverse


def some_rows(count: int, most: int) -> np.ndarray:
    """Up to `most` positions at random, the same on every call."""
    return np.random.default_rng(0).permutation(count)[:most]
