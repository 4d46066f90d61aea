"""Simulation-based calibration of each zoo model, under fixed priors."""

import argparse

import numpy as np
import pandas as pd
import pymc as pm
from ranks import ranks_tree, simulation_ranks, uniformity
from scipy import stats
from study import Study, seed_from

import bestline
from bestline.output.plots.diagnostics import from_arviz

X = stats.norm.ppf(np.linspace(0.04, 0.96, 15))
FORMULA, TARGET = "y ~ x", {"x": stats.norm(0.3, 0.9)}
NOISE = pm.LogNormal.dist(np.log(0.2), 0.7)
MODELS = {
    "weight-prior": bestline.WeightPrior(degree=3, weight_variance=pm.LogNormal.dist(0, 1), noise_sd=NOISE),
    "gp": bestline.GaussianProcess(pm.LogNormal.dist(0, 0.5), pm.LogNormal.dist(0, 0.5), NOISE),
    "adaptive": bestline.Adaptive(response_mean=0, response_sd=1),
}


def polynomial_pivots(rng):
    """A flat prior cannot be simulated, but for any true polynomial these probabilities are exactly uniform."""
    weights, noise_sd = np.array([0.5, -1, 0.3, 0.8]), 0.2
    y = np.polynomial.polynomial.polyval(X, weights) + rng.normal(0, noise_sd, len(X))
    size = {"chains": 2, "draws": 500, "tune": 300, "cores": 1, "progress": False}
    fit = bestline.fit({"x": X, "y": y}, response="y", model="polynomial", seed=seed_from(rng), **size)
    moments = np.array([TARGET["x"].moment(k) for k in range(5)])
    truth = np.linalg.solve([moments[:2], moments[1:3]], [moments[:4] @ weights, moments[1:] @ weights])
    line, posterior = fit.project(FORMULA, TARGET), fit.trace["posterior"]

    def rank(draws, value):
        return (np.sum(draws.to_numpy() < value) + rng.random()) / (draws.size + 1)

    return {
        **{f"coefficient[{term}]": line.probability(term, below=value) for term, value in zip(line.terms, truth)},
        **{f"weights[{k}]": rank(posterior["weights"][..., k], value) for k, value in enumerate(weights)},
        "noise_sd": rank(posterior["noise_sd"], noise_sd),
    }


def ranks_of(study, name, count):
    if name == "polynomial":
        return study.repeat(polynomial_pivots, count, name)
    # Only the inputs of this first fit are used.
    design = bestline.fit({"x": X, "y": np.sin(X)}, response="y", model=MODELS[name], method="optimize", seed=0)
    return simulation_ranks(design.project(FORMULA, TARGET), count, draws=300, **study.running(name))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--models", nargs="+", choices=["polynomial", *MODELS], default=["polynomial", *MODELS])
    study, tables = Study("calibration", parser), {}
    for model in study.options.models:
        ranks = ranks_of(study, model, 12 if study.quick else 500)
        covered = (ranks.drop(columns="error") - 0.5).abs().le(0.45).mean()
        tables[model] = pd.DataFrame(
            {"p_value": uniformity(ranks), "coverage_90": covered, "failed": ranks["error"].count()}
        )
        size = (10, 0.5 + 2 * -(-len(covered) // 3))
        study.figure(model, from_arviz("plot_ecdf_pit", ranks_tree(ranks), size, col_wrap=3))
    study.table("uniformity", pd.concat(tables, names=["model", "quantity"]))
