"""Keep BLAS to one thread: the matrices are small, and chains or workers already fill the cores."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any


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
