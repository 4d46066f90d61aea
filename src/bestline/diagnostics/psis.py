"""The one way in to ArviZ's functions that use Pareto-smoothed importance sampling."""

import warnings
from typing import Any

from bestline.basics.errors import InputError

# ArviZ fits a tail to a fifth of the draws, and needs five there.
_FEWEST_DRAWS = 25


def by_psis(name: str, tree: Any, **options: Any) -> Any:
    """Without ArviZ's warnings, which concern its own code or repeat the Pareto k that `loo` returns."""
    import arviz_stats

    sizes = tree["log_likelihood"].sizes
    if (total := sizes["chain"] * sizes["draw"]) < _FEWEST_DRAWS:
        raise InputError(f"Importance sampling needs {_FEWEST_DRAWS} draws, and this fit has {total}. Raise draws.")
    with warnings.catch_warnings(action="ignore"):
        return getattr(arviz_stats, name)(tree, **options)
