import functools

import matplotlib
import pytest
from kinds import KINDS, QUICK_KINDS
from support import curve, small_fit

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def fitted():
    """The fit of a model to one simulated curve, made once."""
    return functools.cache(lambda model: small_fit(curve(), model, draws=500))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each kind of rows compiles a graph of its own, and only a few can be afforded among the quick tests."""
    for item in items:
        if getattr(item, "callspec", None) and item.callspec.params.get("kind") in KINDS.keys() - QUICK_KINDS:
            item.add_marker(pytest.mark.slow)
