"""The rival in speed.py: the best y = a·x over Normal(0, 1) by PyMC's own GP, from a CSV file of x and y."""

import sys

import numpy as np
import pandas as pd
import pymc as pm


def slopes(table):
    x, y, nodes = table[["x"]].to_numpy(), table["y"].to_numpy(), np.linspace(-6, 6, 41)
    with pm.Model():
        kernel = pm.LogNormal("signal_sd", np.log(y.std()), 3) ** 2 * pm.gp.cov.ExpQuad(
            1, pm.LogNormal("length", 0, 1.5)
        )
        gp = pm.gp.Marginal(cov_func=kernel)
        gp.marginal_likelihood("y", x, y, sigma=pm.LogNormal("noise_sd", np.log(y.std()) - 3, 3))
        quiet = {"random_seed": 1, "progressbar": False}
        trace = pm.sample(chains=4, nuts_sampler="nutpie", **quiet)
        gp.conditional("f", nodes[:, None])
        f = pm.sample_posterior_predictive(trace, var_names=["f"], **quiet)["posterior_predictive"]["f"].to_numpy()
    masses = np.exp(-(nodes**2) / 2)
    return f @ (masses * nodes) / (masses @ nodes**2)


if __name__ == "__main__":
    print(slopes(pd.read_csv(sys.argv[1])).mean())
