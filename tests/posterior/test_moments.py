import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import FIXTURES, curve, small_fit, surface

import bestline
from bestline.posterior.contracts import GaussianPosterior


@pytest.mark.parametrize(
    "source",
    [curve(), curve(noise=1e-4), curve(f=np.sign), surface(), curve(300), "version2-adaptive-two-inputs.nc"],
)
def test_batched_moments_are_those_of_one_draw_at_a_time(source):
    is_saved = isinstance(source, str)
    fit = bestline.load(FIXTURES / source) if is_saved else small_fit(source, chains=1, draws=20, tune=60)
    posterior, rng = fit._result.posterior, np.random.default_rng(0)
    x = 1.5 * rng.normal(size=(37, posterior.observations.x.shape[1]))
    arguments = x, rng.normal(size=(9, 37)), np.arange(19, 0, -2)
    (means, covariances), (slow_means, slow) = (
        posterior.moments(*arguments),
        GaussianPosterior.moments(posterior, *arguments),
    )
    sd = np.sqrt(np.einsum("stt->st", slow))
    assert_allclose((means - slow_means) / sd, 0, atol=1e-3)
    assert_allclose((covariances - slow) / sd[:, None] / sd[:, :, None], 0, atol=1e-3)
