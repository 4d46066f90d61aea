import functools

import matplotlib
import pytest
from support import curve, small_fit

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def fitted():
    """The fit of a model to one simulated curve, made once."""
    return functools.cache(lambda model: small_fit(curve(), model, draws=500))
