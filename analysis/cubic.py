"""How to fit a simple model: y = a·x to simulated points of y = x³, by least squares and by projection."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from study import Study, ratio_interval, seed_from
from workbench import benchmarks

import bestline
from bestline.report.plots.canvas import BLUE, GREEN, GREY, ORANGE, legend, panels

FORMULA = "y ~ 0 + x"
LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
COLOURS = {"least squares": GREY, "GP, optimised": ORANGE, "GP, NUTS": BLUE}
# The best slope is E[x⁴] / E[x²] over the target.
TARGETS = {"": (stats.norm(0, 1), 3.0), "narrow ": (stats.norm(0, 0.5), 0.75), "shifted ": (stats.uniform(0, 2), 2.4)}


def estimate(method, rows, noise, rng):
    data = benchmarks.cubic(rng, rows, noise)
    if method == "least squares":
        result = bestline.least_squares(data, FORMULA)
        mean, sd = result.summary().loc["x", ["mean", "sd"]]
        answers = {name: (mean, sd, stats.t.cdf(truth, rows - 1, mean, sd)) for name, (_, truth) in TARGETS.items()}
        record = {}
    else:
        how = "optimize" if method == "GP, optimised" else "nuts"
        size = {"chains": 2, "draws": 250, "tune": 300, "cores": 1, "progress": False}
        fit = bestline.fit(data, response="y", model="gp", method=how, seed=seed_from(rng), **size)
        answers = {}
        for name, (target, truth) in TARGETS.items():
            line = fit.project(FORMULA, {"x": target})
            answers[name] = (*line.summary().loc["x", ["mean", "sd"]], line.probability("x", below=truth))
        record = {"diverged": any("diverged" in warning for warning in fit.warnings)}
    return record | {
        name + key: value for name, answer in answers.items() for key, value in zip(("mean", "sd", "below"), answer)
    }


def run(study, count, rows=25, noise=0.001, methods=tuple(COLOURS)):
    stream = f"{rows} rows, noise {noise}"
    return {m: study.repeat(partial(estimate, m, rows, noise), count, f"{m}, {stream}", stream=stream) for m in methods}


def coverage(runs, level, target=""):
    """A failed fit counts as a miss."""
    return np.mean(np.abs(runs[target + "below"] - 0.5) <= level / 2)


def scores(results, target=""):
    truth, rows = TARGETS[target][1], {}
    for method, runs in results.items():
        done = runs["error"].isna()
        error, baseline = (r.loc[done, target + "mean"].to_numpy() - truth for r in (runs, results["least squares"]))
        low, high = ratio_interval(baseline**2, error**2)
        rows[method] = {
            "bias": error.mean(),
            "mse": np.mean(error**2),
            "gain": np.mean(baseline**2) / np.mean(error**2),
            "gain from": low,
            "gain to": high,
            "coverage": coverage(runs, 0.95, target),
            "too low": np.mean(runs[target + "below"] > 0.975),
            "too high": np.mean(runs[target + "below"] < 0.025),
            "diverged": runs["diverged"].sum() if "diverged" in runs else 0,
            "failed": (~done).sum(),
        }
    return pd.DataFrame(rows).T.rename_axis("method")


def least_squares_in_theory(runs, n=25):
    """Noise aside, the estimate is Σx⁴ / Σx², whose moments follow from the Dirichlet law of x² / Σx²."""
    mean, square = 3 * n / (n + 2), n * (9 * n + 96) / ((n + 4) * (n + 6))
    measured = {"mean": runs["mean"], "mse": (runs["mean"] - 3) ** 2}
    table = pd.DataFrame({"exact": {"mean": mean, "mse": square - 6 * mean + 9}})
    table["measured"] = [values.mean() for values in measured.values()]
    table["z"] = (table["measured"] - table["exact"]) / [values.sem() for values in measured.values()]
    return table


def plot_main(study, results):
    figure, axes = panels(3, columns=3, height=2.6)
    for axis, (method, runs) in zip(axes, results.items()):
        low, high = runs["mean"].quantile([0.01, 0.99])
        axis.hist(runs["mean"].clip(low, high), 50, color=COLOURS[method])
        axis.axvline(3, color=GREEN, label="truth")
        axis.set(title=method, xlabel="estimate (outer 1% clipped)")
    study.figure("estimates", legend(figure))

    figure, (scatter, scores_axis, curve) = panels(3, columns=3)
    for method, runs in results.items():
        error, colour = runs["mean"] - 3, COLOURS[method]
        scatter.loglog(runs["sd"], error.abs(), ".", markersize=2, color=colour)
        scores_axis.hist(
            (error / runs["sd"]).clip(-8, 8), np.linspace(-8, 8, 49), density=True, histtype="step", color=colour
        )
        curve.plot(LEVELS, [coverage(runs, level) for level in LEVELS], "o-", markersize=3, color=colour, label=method)
    scatter.axline((0.01, 0.0196), (1, 1.96), color=GREEN)
    scatter.set(xlabel="reported sd (line: 1.96 sd)", ylabel="absolute error")
    scores_axis.plot(z := np.linspace(-8, 8, 200), stats.norm.pdf(z), color=GREEN)
    scores_axis.set(xlabel="error / reported sd (clipped at 8)", ylabel="density")
    curve.plot([0, 1], [0, 1], color=GREEN, label="calibrated")
    curve.set(xlabel="nominal level", ylabel="coverage")
    study.figure("calibration", legend(figure))


def sweeps(study):
    settings = {"rows": (10, 25, 50, 90), "noise": (0.001, 0.01, 0.1, 1.0)}
    figure, axes = panels(4, height=2.8)
    for column, (name, values) in enumerate(settings.items()):
        count, values = (2, values[:2]) if study.quick else (60, values)
        table = pd.concat({value: scores(run(study, count, **{name: value})) for value in values}, names=[name])
        study.table(f"sweep_{name}", table[["mse", "gain", "coverage", "failed"]])
        for method, colour in COLOURS.items():
            part = table.xs(method, level="method")
            axes[column].loglog(part["mse"], "o-", color=colour, label=method)
            axes[column + 2].semilogx(part["coverage"], "o-", color=colour)
        axes[column].set(ylabel="mean squared error")
        axes[column + 2].axhline(0.95, color=GREEN, label="nominal")
        axes[column + 2].set(xlabel=name, ylabel="coverage of 95% intervals", ylim=(0, 1))
    study.figure("sweeps", legend(figure))


if __name__ == "__main__":
    cubic = Study("cubic")
    main = run(cubic, 6 if cubic.quick else 1000)
    cubic.table("methods", scores(main))
    cubic.table("least_squares_exact", least_squares_in_theory(main["least squares"]))
    other = pd.concat({name.strip(): scores(main, name) for name in TARGETS if name}, names=["target"])
    cubic.table("other_targets", other[["bias", "mse", "gain", "coverage", "failed"]])
    plot_main(cubic, main)
    sweeps(cubic)
