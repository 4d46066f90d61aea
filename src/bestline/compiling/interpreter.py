"""Run a PyTensor graph on NumPy, where it is used too seldom to repay compiling."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bestline.basics.threads import graphs

type Function = Callable[..., list[np.ndarray]]


def interpreted(inputs: list, outputs: list) -> Function:
    import pytensor

    mode = pytensor.compile.Mode("py", None)
    with graphs():
        function = pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore", accept_inplace=True)

    def locked(*arguments: Any) -> list[np.ndarray]:
        with graphs():
            return function(*arguments)

    return locked
