"""Threads: PyTensor gets one at a time, and BLAS one, as the matrices are small and chains already fill the cores."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from threading import RLock
from typing import Any

# PyTensor's functions keep their arguments in shared cells, and neither it nor PyMC builds graphs safely in threads.
_GRAPH_LOCK = RLock()


@contextmanager
def graphs() -> Iterator[None]:
    """Around any work on the library's own graphs: one thread at a time, and in double precision."""
    import pytensor

    with _GRAPH_LOCK, pytensor.config.change_flags(floatX="float64"):
        yield


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  SciPy brings a second BLAS, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def single_blas_thread[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def limited(*args: P.args, **kwargs: P.kwargs) -> R:
        with _controller().limit(limits=1, user_api="blas"):
            return function(*args, **kwargs)

    return limited
