"""Curve fitting from least squares to Bayes, on simulated points of a sine."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from study import Study, seed_from
from workbench import benchmarks

import bestline
from bestline.report.plots.canvas import BLUE, GREEN, GREY, ORANGE, legend, panels

GRID = pd.DataFrame({"x": np.linspace(0, 1, 200)})
TRUTH = np.sin(2 * np.pi * GRID["x"])
NOISE_SD, WEIGHT_VARIANCE = benchmarks.SINE_NOISE, 200.0
DEGREES = range(1, 10)
# Ten simulated points from a teaching notebook, whose least-squares weights are published.
POINTS = [
    0.2210262474,
    0.6752671115,
    1.0229709085,
    1.1749255961,
    0.2342655393,
    0.2058891023,
    -0.4727015692,
    -0.8993764072,
    -0.0958879352,
    -0.248266633,
]


def polynomial(degree):
    return "y ~ x" + "".join(f" + I(x**{power})" for power in range(2, degree + 1))


def errors(result):
    """Root mean square error on the training rows, and expected on new ones."""
    misfit = np.mean((result.predict(GRID)["mean"] - TRUTH) ** 2)
    return {"training": result.noise_sd, "test": np.sqrt(misfit + NOISE_SD**2)}


def backdrop(axis, data, title):
    axis.plot(GRID["x"], TRUTH, color=GREEN, label="truth")
    axis.scatter(data["x"], data["y"], color=GREY, s=16, zorder=3, label="data")
    axis.set(title=title, ylim=(-2, 2), xlabel="x")


def plot_errors(axis, table, xlabel, **scales):
    axis.plot(table.index, table["training"], "o-", color=BLUE, markersize=3, label="training")
    axis.plot(table.index, table["test"], "o-", color=ORANGE, markersize=3, label="test")
    axis.axhline(NOISE_SD, color=GREY, linestyle=":", label="noise sd")
    axis.set(xlabel=xlabel, ylabel="root mean square error", **scales)


def least_squares_by_degree(study, data):
    results = {degree: bestline.least_squares(data, polynomial(degree)) for degree in DEGREES}
    figure, (left, right) = panels(2)
    backdrop(left, data, "The data")
    right.stem(data["x"], data["y"] - np.sin(2 * np.pi * data["x"]), basefmt="k-")
    right.set(title="Residuals from the truth", xlabel="x")
    study.figure("data", legend(figure))

    figure, axes = panels(9, columns=3, height=2.2)
    for axis, (degree, result) in zip(axes, results.items()):
        backdrop(axis, data, f"Degree {degree}")
        axis.plot(GRID["x"], result.predict(GRID)["mean"], color=ORANGE, label="least squares")
    study.figure("fits", legend(figure))

    rows = {d: errors(r) | {"sum of |weights|": r.coefficients.abs().sum()} for d, r in results.items()}
    table = pd.DataFrame(rows).T.rename_axis("degree")
    figure, (left, right) = panels(2)
    plot_errors(left, table, "degree")
    right.semilogy(table["sum of |weights|"], "o-", color=GREY)
    right.set(xlabel="degree", ylabel="sum of absolute weights")
    study.figure("degree", legend(figure))
    study.table("degree", table)


def with_rows(rows, rng):
    return errors(bestline.least_squares(benchmarks.sine(rng, rows), polynomial(9)))


def cures_for_overfitting(study, data):
    penalties = np.logspace(-16, 0, 33)
    ridge = pd.DataFrame([errors(bestline.least_squares(data, polynomial(9), ridge=p)) for p in penalties], penalties)
    sizes = {}
    for rows in range(10, 291, 140 if study.quick else 20):
        repeats = study.repeat(partial(with_rows, rows), 3 if study.quick else 20, f"{rows} rows")
        sizes[rows] = {**repeats[["training", "test"]].mean(), "failed": repeats["error"].count()}
    by_size = pd.DataFrame(sizes).T.rename_axis("rows")
    figure, (left, right) = panels(2)
    plot_errors(left, ridge, "ridge penalty λ, degree 9", xscale="log", xticks=penalties[::8])
    plot_errors(right, by_size, "rows, degree 9")
    study.figure("ridge_and_size", legend(figure))
    study.table("ridge", ridge.rename_axis("ridge"))
    study.table("size", by_size)


def predictive_bands(study, data):
    model = bestline.WeightPrior(degree=9, weight_variance=WEIGHT_VARIANCE, noise_sd=NOISE_SD)
    fit = bestline.fit(data, response="y", model=model, method="optimize", seed=study.seed)
    # A Gaussian's mode is its mean, and the identity projection returns the weights.
    most_probable = fit.project(polynomial(9), GRID).summary()["mean"]
    ridge = bestline.least_squares(data, polynomial(9), ridge=NOISE_SD**2 / (len(data) * WEIGHT_VARIANCE))
    table = pd.DataFrame({"MAP": most_probable, "ridge": ridge.coefficients})
    study.table("map_and_ridge", table.assign(difference=table["MAP"] - table["ridge"]))

    wide = pd.DataFrame({"x": np.linspace(-0.15, 1.15, 200)})
    plug_in = ridge.predict(wide)[["mean"]].eval(
        f"y_lower = mean - 1.96 * {NOISE_SD}\ny_upper = mean + 1.96 * {NOISE_SD}"
    )
    bands = {
        "Maximum likelihood, degree 3": bestline.least_squares(data, polynomial(3)).predict(wide),
        "MAP plugged in, degree 9": plug_in,
        "Full posterior, degree 9": fit.predict(wide),
    }
    figure, axes = panels(3, columns=3)
    for axis, (title, band) in zip(axes, bands.items()):
        backdrop(axis, data, title)
        axis.plot(wide["x"], band["mean"], color=BLUE, label="prediction")
        axis.fill_between(wide["x"], band["y_lower"], band["y_upper"], color=BLUE, alpha=0.2, label="95% of new y")
    study.figure("bands", legend(figure))


def score_degree(data, degree, rng):
    fixed = bestline.WeightPrior(degree, WEIGHT_VARIANCE, NOISE_SD)
    evidence = bestline.fit(data, response="y", model=fixed, method="optimize").log_evidence()
    sampled = bestline.fit(
        data,
        response="y",
        model=bestline.WeightPrior(degree, WEIGHT_VARIANCE),
        seed=seed_from(rng),
        cores=1,
        progress=False,
    )
    with warnings.catch_warnings(action="ignore"):  # Pareto k is in the table.
        loo = sampled.loo()
    return {
        "log evidence": evidence,
        "elpd": loo.elpd,
        "elpd se": loo.se,
        "largest Pareto k": float(loo.pareto_k.max()),
    }


def choice_of_degree(study, data):
    degrees = (1, 3, 9) if study.quick else DEGREES
    table = pd.concat({d: study.repeat(partial(score_degree, data, d), 1, f"degree {d}") for d in degrees}).droplevel(1)
    figure, (left, right) = panels(2)
    left.plot(table["log evidence"], "o-", color=BLUE)
    left.set(xlabel="degree", ylabel="log evidence, α and σ fixed")
    right.errorbar(table.index, table["elpd"], table["elpd se"], fmt="o-", color=BLUE)
    right.set(xlabel="degree", ylabel="LOO elpd ± se, σ sampled")
    study.figure("evidence", figure)
    study.table("evidence", table.rename_axis("degree"))


if __name__ == "__main__":
    sine = Study("sine")
    points = pd.DataFrame({"x": np.linspace(0, 1, 10), "y": POINTS})
    for part in (least_squares_by_degree, cures_for_overfitting, predictive_bands, choice_of_degree):
        part(sine, points)
