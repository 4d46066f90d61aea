"""How a row scatters about f. Each family is one module here, and one line below."""

from importlib import import_module
from typing import Any

# By name, its class in the module of that name. They load on first use, so that `--help` does not wait for NumPy.
FAMILIES = {
    "gaussian": "Gaussian",
    "student": "Student",
    "binomial": "BetaBinomial",
    "count": "NegativeBinomial",
    "gamma": "Gamma",
    "beta": "Beta",
    "gengamma": "GeneralisedGamma",
}


def family_named(name: str) -> Any:
    return getattr(import_module(f"{__name__}.{name}"), FAMILIES[name])()
