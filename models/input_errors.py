"""An input measured with a known error, on 60 simulated rows. f is in terms of the true input."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from general_curve import flexible_curve, noise_growth
from workbench import benchmarks
from workbench.general import walk_through


def build(table):
    """`table` has a measured input `x`, its standard error `x_se`, and a response `y`."""
    x, y, error = (table[name].to_numpy(float) for name in ("x", "y", "x_se"))
    with pm.Model() as model:
        curve = flexible_curve(x, decay=(1.4, 0.3))  # The errors hide detail, so f may be rougher than the rows look.
        noise_sd = pm.LogNormal("noise_sd", np.log(y.std()) - 1.2, 1.5) * noise_growth(x)(x)
        # Where the true inputs lie decides how far each was mismeasured, so that is learned too. They are a normal,
        # skewed and with its tails changed by the sinh-arcsinh transform.
        centre, sd = pm.Normal("input_centre", 0, 0.7), pm.LogNormal("input_sd", -0.2, 0.6)
        skew, tails = pm.Normal("input_skew", 0, 0.4), pm.LogNormal("input_tails", 0, 0.3)
        score, blur = pm.Normal("place_0_scores", shape=len(x)), pm.Normal("blur_0_scores", shape=len(x))
        place = x.mean() + x.std() * (centre + sd * tails * pt.sinh((pt.arcsinh(score) + skew) / tails))
        # A slight blur on each. It lets the library integrate the true inputs out on a few nodes for each row.
        true = place + np.clip(0.12 * x.std() / np.sqrt(np.mean(error**2)), 0.3, 0.75) * error * blur
        pm.Normal("measured", true, error, observed=x)
        pm.Normal("y", y.mean() + y.std() * curve(true), noise_sd, observed=y)
        pm.Deterministic("f", y.mean() + y.std() * curve(pm.Data("x", x)))
    return model


ARGUMENTS = {"input_errors": {"x": "x_se"}}

if __name__ == "__main__":
    raise SystemExit(walk_through(build, ARGUMENTS, benchmarks.blurred_line, link="identity"))
