import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import curve, small_fit, surface

import bestline
from bestline.posterior.contracts import GaussianPosterior


@pytest.mark.parametrize("model", [pytest.param(bestline.Adaptive(version=2), marks=pytest.mark.slow, id="2"), "gp"])
@pytest.mark.parametrize("data", [curve(), curve(noise=1e-4), curve(f=np.sign), surface(), curve(300)])
def test_batched_moments_are_those_of_one_draw_at_a_time(model, data):
    posterior, rng = small_fit(data, model, chains=1, draws=20, tune=60)._result.posterior, np.random.default_rng(0)
    arguments = 1.5 * rng.normal(size=(37, data.shape[1] - 1)), rng.normal(size=(9, 37)), np.arange(19, 0, -2)
    (means, covariances), (slow_means, slow) = (
        posterior.moments(*arguments),
        GaussianPosterior.moments(posterior, *arguments),
    )
    sd = np.sqrt(np.einsum("stt->st", slow))
    assert_allclose((means - slow_means) / sd, 0, atol=1e-3)
    assert_allclose((covariances - slow) / sd[:, None] / sd[:, :, None], 0, atol=1e-3)
