"""A squared-exponential Gaussian process, on 25 simulated points of a cubic. The true slope is 3."""

import numpy as np
import pymc as pm
from scipy import stats
from workbench import benchmarks
from workbench.exact import kriging
from workbench.walkthrough import walk_through

import bestline


def build(inputs, y):
    """`inputs` has a row for each measurement and a column for each input."""
    with pm.Model() as model:
        length_scale = pm.LogNormal("length_scale", np.log(inputs.std(axis=0)), 1.5)
        signal_sd = pm.LogNormal("signal_sd", np.log(np.sqrt(np.mean(y**2))), 3)
        noise_sd = pm.LogNormal("noise_sd", np.log(y.std()) - 3, 3)

        # Centred, because PyMC's kernels lose the digits of inputs that are far from zero.
        centre = inputs.mean(axis=0)
        gp = pm.gp.Marginal(cov_func=signal_sd**2 * pm.gp.cov.ExpQuad(inputs.shape[1], ls=length_scale))

        # PyMC's default jitter, a variance of 1e-6, is all the noise that the cubic has. This one only hides rounding.
        sigma = pm.math.sqrt(noise_sd**2 + 1e-14 * signal_sd**2)
        gp.marginal_likelihood("y", inputs - centre, y, sigma=sigma, jitter=0)
        # f given the data, at any inputs. Without jitter its covariance is singular, which an SVD can bear.
        gp.conditional("f", pm.Data("x", inputs) - centre, jitter=0, method="svd")
    return model


def exact(inputs, y, *, length_scale, signal_sd, noise_sd):
    """The textbook's formulas."""

    def kernel(left, right):
        return signal_sd**2 * np.exp(-np.sum(((left[:, None] - right) / length_scale) ** 2, axis=2) / 2)

    return kriging(kernel, inputs, y, np.hypot(noise_sd, 1e-7 * signal_sd))


FAST_FORM = bestline.GaussianProcess()

if __name__ == "__main__":
    raise SystemExit(
        walk_through(build, FAST_FORM, benchmarks.cubic, "y ~ 0 + x", {"x": stats.norm(0, 1)}, exact=exact)
    )
