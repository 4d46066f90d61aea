"""Simulation-based calibration of each zoo model under fixed priors, and of the default for each kind of rows."""

import argparse
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from ranks import ranks_tree, simulation_ranks, uniformity
from scipy import stats
from study import Study, seed_from
from workbench import benchmarks

import bestline
from bestline.report.plots.diagnostics import from_arviz

X = stats.norm.ppf(np.linspace(0.04, 0.96, 15))
FORMULA, TARGET = "y ~ x", {"x": stats.norm(0.3, 0.9)}
_MOST_PANELS = 18
NOISE = pm.LogNormal.dist(np.log(0.2), 0.7)
MODELS = {
    "weight-prior": bestline.WeightPrior(degree=3, weight_variance=pm.LogNormal.dist(0, 1), noise_sd=NOISE),
    "gp": bestline.GaussianProcess(pm.LogNormal.dist(0, 0.5), pm.LogNormal.dist(0, 0.5), NOISE),
}
# For the default model. Input errors are missing: its integral over the true inputs is built on the measured ones.
KINDS = {
    "adaptive": (lambda rng: pd.DataFrame({"x": X, "y": np.sin(X) + rng.normal(0, 0.2, len(X))}), {}),
    "yes-or-no": (partial(benchmarks.yes_or_no, rows=60), {}),
    "proportions": (partial(benchmarks.counts, rows=12), {"trials": 60}),
    "counts": (partial(benchmarks.counts, rows=30), {"exposure": "exposure"}),
    "gamma": (lambda rng: pd.DataFrame({"x": X, "y": rng.gamma(5, np.exp(X / 2))}), {"family": "gamma"}),
    "groups": (partial(benchmarks.repeated_measures, rows=60), {"groups": "group"}),
    "serial": (partial(benchmarks.yearly_trend, rows=40), {"time": "time"}),
    "student": (partial(benchmarks.wild_rows, rows=25), {"family": "student"}),
    "censored": (partial(benchmarks.detection_limit, rows=30), {"censored": "censored"}),
    "crossed": (partial(benchmarks.subjects_and_items, subjects=7, items=6), {"groups": ["subject", "item"]}),
    "monotone": (partial(benchmarks.plateau, rows=15), {"monotone": {"x": "increasing"}}),
    "proportions-groups-serial": (
        lambda rng: benchmarks.repeated_measures(rng, 50).assign(y=rng.integers(5, size=50)),
        {"trials": 5, "groups": "group", "time": "x"},
    ),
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
    simulate, described = KINDS.get(name, KINDS["adaptive"])
    table, model = simulate(np.random.default_rng(0)), MODELS.get(name, "adaptive")
    # Of this first fit only the inputs are used, and the default model's features and scales.
    first = bestline.fit(table, response="y", inputs=["x"], model=model, method="optimize", seed=0, **described)
    # A little of the target lies beyond the data.
    target = {"x": stats.norm(table["x"].mean() + 0.3 * table["x"].std(), 0.9 * table["x"].std())}
    return simulation_ranks(
        first.project(FORMULA, target), count, draws=study.options.draws, stream=name, **study.running(name)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--models", nargs="+", choices=(names := ["polynomial", *MODELS, *KINDS]), default=names)
    parser.add_argument("--count", type=int, help="simulations of each (default: 500)")
    parser.add_argument("--draws", type=int, default=300, help="in each of 2 chains, after as many for tuning")
    study, tables = Study("calibration", parser), {}
    for model in study.options.models:
        ranks = ranks_of(study, model, study.options.count or (4 if study.quick else 500))
        covered = (ranks.drop(columns="error") - 0.5).abs().le(0.45).mean()
        tables[model] = pd.DataFrame(
            {"p_value": uniformity(ranks), "coverage_90": covered, "failed": ranks["error"].count()}
        )
        shown = ranks[[*covered.index[:_MOST_PANELS], "error"]]
        size = (10, 0.5 + 2 * -(-(shown.shape[1] - 1) // 3))
        study.figure(model, from_arviz("plot_ecdf_pit", ranks_tree(shown), size, col_wrap=3))
    study.table("uniformity", pd.concat(tables, names=["model", "quantity"]))
