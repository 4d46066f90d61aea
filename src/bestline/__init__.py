"""Fit a simple formula by inferring the whole function first, then projecting it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bestline.basics.caches import use_scratch_if_homeless

if TYPE_CHECKING:
    from bestline.api.calibration import calibrate
    from bestline.api.comparison import compare
    from bestline.api.external import project_draws
    from bestline.api.fits import Fit
    from bestline.api.fitting import fit, from_pymc, load
    from bestline.api.projections import Projection
    from bestline.api.terms import Terms
    from bestline.basics.errors import InputError
    from bestline.question.classical import least_squares
    from bestline.zoo import Adaptive, GaussianProcess, Polynomial, WeightPrior

use_scratch_if_homeless()

__version__ = "0.2.0"
__all__ = [
    "Adaptive",
    "Fit",
    "GaussianProcess",
    "InputError",
    "Polynomial",
    "Projection",
    "Terms",
    "WeightPrior",
    "calibrate",
    "compare",
    "fit",
    "from_pymc",
    "least_squares",
    "load",
    "project_draws",
]

# Names load on first use, so that `bestline --help` does not wait for NumPy.
_MODULES = {
    "Adaptive": "zoo",
    "Fit": "api.fits",
    "GaussianProcess": "zoo",
    "InputError": "basics.errors",
    "Polynomial": "zoo",
    "Projection": "api.projections",
    "Terms": "api.terms",
    "WeightPrior": "zoo",
    "calibrate": "api.calibration",
    "compare": "api.comparison",
    "fit": "api.fitting",
    "from_pymc": "api.fitting",
    "least_squares": "question.classical",
    "load": "api.fitting",
    "project_draws": "api.external",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'bestline' has no attribute {name!r}")
    return getattr(import_module(f"bestline.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
