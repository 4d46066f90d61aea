"""Yes or no, or successes out of trials, on 200 simulated rows. f is the probability in one trial."""

import pymc as pm
from general_curve import flexible_curve, noise_growth
from scipy import special
from workbench import benchmarks
from workbench.general import walk_through


def build(table):
    """`table` has an input `x`, and `y` successes out of `n` trials."""
    x, y, n = (table[name].to_numpy(float) for name in ("x", "y", "n"))
    with pm.Model() as model:
        curve, centre = flexible_curve(x), special.logit(y.sum() / n.sum())
        if n.max() == 1:
            pm.Bernoulli("y", logit_p=centre + curve(x), observed=y)
        else:
            # A row's trials may share conditions. Their correlation is about the square of the dispersion.
            dispersion = pm.LogNormal("dispersion", -2.7, 1.2) * noise_growth(x)(x)
            p = pm.math.sigmoid(centre + curve(x))
            pm.BetaBinomial("y", n=n.astype(int), alpha=p / dispersion**2, beta=(1 - p) / dispersion**2, observed=y)
        pm.Deterministic("f", pm.math.sigmoid(centre + curve(pm.Data("x", x))))
    return model


ARGUMENTS = {"family": "binomial", "trials": "n"}

if __name__ == "__main__":
    raise SystemExit(walk_through(build, ARGUMENTS, benchmarks.yes_or_no, link="logit"))
