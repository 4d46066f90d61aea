"""Fit a simple formula by inferring the whole function first, then projecting it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bestline.calibration import calibrate
    from bestline.classical import least_squares
    from bestline.comparison import compare
    from bestline.errors import InputError
    from bestline.external import project_draws
    from bestline.fitting import Fit, fit
    from bestline.projection import Projection
    from bestline.storage import load
    from bestline.zoo import Adaptive, GaussianProcess, Polynomial, WeightPrior

__version__ = "0.1.0"
__all__ = [
    "Adaptive",
    "Fit",
    "GaussianProcess",
    "InputError",
    "Polynomial",
    "Projection",
    "WeightPrior",
    "calibrate",
    "compare",
    "fit",
    "least_squares",
    "load",
    "project_draws",
]

# Names load on first use, so that `bestline --help` does not wait for NumPy.
_MODULES = {
    "Adaptive": "zoo",
    "Fit": "fitting",
    "GaussianProcess": "zoo",
    "InputError": "errors",
    "Polynomial": "zoo",
    "Projection": "projection",
    "WeightPrior": "zoo",
    "calibrate": "calibration",
    "compare": "comparison",
    "fit": "fitting",
    "least_squares": "classical",
    "load": "storage",
    "project_draws": "external",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'bestline' has no attribute {name!r}")
    return getattr(import_module(f"bestline.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
