"""Keep BLAS to one thread: the matrices are small, and chains or workers already fill the cores."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock, RLock
from typing import Any

# PyTensor's functions keep their arguments in shared cells, and neither it nor PyMC builds graphs safely in threads.
GRAPH_LOCK = RLock()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  SciPy brings a second BLAS, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _Limit:
    """The limit is the whole process's, so the first caller in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self._lock, self._callers, self._stack = Lock(), 0, ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._stack.enter_context(_controller().limit(limits=1, user_api="blas"))
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._stack.close()


_LIMIT = _Limit()


def single_blas_thread[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    return _LIMIT.held()(function)
