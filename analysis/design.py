"""How many measurements `suggest` saves over random ones, on the scoreboard's simulated curves."""

from functools import partial

import numpy as np
import pandas as pd
from cases import scoreboard
from matplotlib.ticker import LogLocator
from scipy import stats
from study import Study, seed_from

import bestline
from bestline.output.plots.canvas import BLUE, GREY, legend, panels

# The scoreboard keeps its functions to itself, so they are stated again: f, and the noise sd.
CURVES = {
    "cubic-noisy": (lambda x: x**3, 1.0),
    "line": (lambda x: 2 * x, 0.5),
    "tanh": (lambda x: np.tanh(2 * x), 0.01),
    "exp": (np.exp, 0.01),
    "hinge": (lambda x: np.maximum(x, 0), 0.01),
    "clip": (lambda x: np.clip(x, -1, 1), 0.02),
    "drag": (lambda x: x * abs(x), 0.05),
    "wiggle": (lambda x: x + np.sin(3 * x), 0.05),
    "step": (lambda x: 1.0 * (x > 0.3), 0.05),
}
START, SUGGESTED, RANDOM = 10, (15, 20), (20, 40, 80)


def campaign(name, truth, rng):
    """From one random start, the slope's squared error and sd along each way of adding rows."""
    f, noise = CURVES[name]

    def measure(x):
        return pd.DataFrame({"x": x, "y": f(x) + rng.normal(0, noise, len(x))})

    def project(data):
        size = {"chains": 2, "draws": 100, "tune": 150, "cores": 1, "progress": False}
        return bestline.fit(data, response="y", seed=seed_from(rng), **size).project("y ~ x", {"x": stats.norm()})

    def score(label, projection):
        mean, sd = projection.summary().loc["x", ["mean", "sd"]]
        return {f"{label} error": (mean - truth) ** 2, f"{label} sd": sd}

    random = measure(rng.standard_normal(max(RANDOM)))
    data = random[:START]
    projection = project(data)
    record = score(f"random {START}", projection)
    for rows in SUGGESTED:
        data = pd.concat([data, measure(projection.suggest(rows - len(data))["x"].to_numpy())])
        projection = project(data)
        record |= score(f"suggested {rows}", projection)
    for rows in RANDOM:
        record |= score(f"random {rows}", project(random[:rows]))
    return record


def random_rows_to_match(runs, measure):
    """Interpolated on log scales, and capped at the range that was run."""
    sizes = (START, *RANDOM)
    curve = np.minimum.accumulate([runs[f"random {n} {measure}"].mean() for n in sizes])
    reached = runs[f"suggested {SUGGESTED[-1]} {measure}"].mean()
    return np.exp(np.interp(-np.log(reached), -np.log(curve), np.log(sizes)))


if __name__ == "__main__":
    study, truths = Study("design"), {case.name: case.truth for case in scoreboard().public_cases()}
    names = list(CURVES)[: 2 if study.quick else None]
    figure, axes = panels(len(names), columns=3, height=2.3)
    rows = {}
    for axis, name in zip(axes, names):
        runs = study.repeat(partial(campaign, name, truths[name]), 1 if study.quick else 16, name)
        rows[name] = {f"random rows for the same {m}": random_rows_to_match(runs, m) for m in ("sd", "error")}
        rows[name]["failed"] = runs["error"].count()
        for way, sizes, colour in (("random", RANDOM, GREY), ("suggested", SUGGESTED, BLUE)):
            errors = [runs[f"random {START} error"].mean(), *(runs[f"{way} {n} error"].mean() for n in sizes)]
            axis.semilogy((START, *sizes), np.sqrt(errors), "o-", color=colour, label=way)
        axis.set(title=name, xlabel="rows", ylabel="rms error of the slope")
        axis.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.yaxis.set_major_formatter("{x:g}")
        axis.tick_params("y", which="minor", labelleft=False)
    table = pd.DataFrame(rows).T.rename_axis("curve")
    table.loc["geometric mean"] = [*np.exp(np.log(table.iloc[:, :2]).mean()), table["failed"].sum()]
    study.table("savings", table)
    study.figure("savings", legend(figure))
