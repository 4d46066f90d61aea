"""How many measurements `suggest` saves over random and evenly spaced ones, on simulated curves."""

from functools import partial

import numpy as np
import pandas as pd
from cases import CURVES, measure, true_slope
from matplotlib.ticker import LogLocator
from scipy import stats
from study import Study, seed_from

import bestline
from bestline.report.plots.canvas import BLUE, GREY, ORANGE, legend, panels

START, SUGGESTED, RANDOM = 10, (15, 20), (20, 40, 80)


def campaign(name, truth, rng):
    """From one random start, the slope's squared error and sd along each way of adding rows."""

    def project(data):
        size = {"chains": 2, "draws": 100, "tune": 150, "cores": 1, "progress": False}
        return bestline.fit(data, response="y", seed=seed_from(rng), **size).project("y ~ x", {"x": stats.norm()})

    def score(label, projection):
        mean, sd = projection.summary().loc["x", ["mean", "sd"]]
        return {f"{label} error": (mean - truth) ** 2, f"{label} sd": sd}

    random = measure(name, rng.standard_normal(max(RANDOM)), rng)
    data = random[:START]
    projection = project(data)
    record = score(f"random {START}", projection)
    for rows in SUGGESTED:
        data = pd.concat([data, measure(name, projection.suggest(rows - len(data))["x"].to_numpy(), rng)])
        projection = project(data)
        record |= score(f"suggested {rows}", projection)
    # Over the range that suggestions are taken from.
    spaced = measure(name, np.linspace(*stats.norm.ppf([0.001, 0.999]), SUGGESTED[-1] - START), rng)
    record |= score(f"spaced {SUGGESTED[-1]}", project(pd.concat([random[:START], spaced])))
    for rows in RANDOM:
        record |= score(f"random {rows}", project(random[:rows]))
    return record


def random_rows_to_match(runs, way, quantity):
    """Interpolated on log scales, and capped at the range that was run."""
    sizes = (START, *RANDOM)
    curve = np.minimum.accumulate([runs[f"random {n} {quantity}"].mean() for n in sizes])
    reached = runs[f"{way} {SUGGESTED[-1]} {quantity}"].mean()
    return np.exp(np.interp(-np.log(reached), -np.log(curve), np.log(sizes)))


if __name__ == "__main__":
    study = Study("design")
    names = [name for name in CURVES if name not in {"cubic", "quintic"}][: 2 if study.quick else None]
    figure, axes = panels(len(names), columns=3, height=2.3)
    rows = {}
    for axis, name in zip(axes, names):
        runs = study.repeat(partial(campaign, name, true_slope(name)), 1 if study.quick else 16, name)
        rows[name] = {
            f"{way}: {q}": random_rows_to_match(runs, way, q)
            for way in ("suggested", "spaced")
            for q in ("sd", "error")
        }
        rows[name]["failed"] = runs["error"].count()
        for way, sizes, colour in (
            ("random", RANDOM, GREY),
            ("suggested", SUGGESTED, BLUE),
            ("spaced", SUGGESTED[-1:], ORANGE),
        ):
            errors = [runs[f"random {START} error"].mean(), *(runs[f"{way} {n} error"].mean() for n in sizes)]
            axis.semilogy((START, *sizes), np.sqrt(errors), "o-", color=colour, label=way)
        axis.set(title=name, xlabel="rows", ylabel="rms error of the slope")
        axis.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.yaxis.set_major_formatter("{x:g}")
        axis.tick_params("y", which="minor", labelleft=False)
    table = pd.DataFrame(rows).T.rename_axis("curve")
    table.loc["geometric mean"] = [*np.exp(np.log(table.iloc[:, :4]).mean()), table["failed"].sum()]
    study.table("savings", table)
    study.figure("savings", legend(figure))
