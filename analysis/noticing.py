"""Intervals for a slope where groups or a series were not named, beside those that take the rows as independent."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import signal
from study import Study, seed_from

import bestline

SHAPES = {
    "line": lambda t: t,
    "steep": lambda t: np.exp(5 * t) / 50,
    "waves": lambda t: np.sin(25 * t),
    "root": np.sqrt,
    "hinge": lambda t: np.maximum(t - 0.4, 0),
    "step": lambda t: 1.0 * (t > 0.6),
    "peak": lambda t: 1 / (1 + 400 * (t - 0.5) ** 2),
    "season": lambda t: np.sin(np.pi * np.arange(len(t)) / 6),
}


def wandering(rng, rows, correlation):
    return signal.lfilter([1], [1, -correlation], rng.normal(size=rows + 50))[50:]


def independent(rng):
    """One of the shapes on 30 to 300 even steps, with heavy-tailed noise of 0.001 to 1."""
    t = np.linspace(0, 1, rows := rng.integers(30, 300))
    f = SHAPES[rng.choice(list(SHAPES))](t)
    return {"x": t, "y": f + 10 ** rng.uniform(-3, 0) * rng.standard_t(5, rows)}, np.polyfit(t, f, 1)[0]


def serial(correlation, rng):
    return {"x": np.arange(100), "y": wandering(rng, 100, correlation)}, 0


def walks(rng):
    x, y = rng.normal(size=(2, 100)).cumsum(axis=1)
    return {"x": x, "y": y, "date": pd.date_range("2020", periods=100)}, 0


def grouped(share, rng):
    """Half of 12 clinics of 12 are treated. The clinics have this share of the noise's variance."""
    clinic = np.repeat(np.arange(12), 12)
    noise = np.sqrt(share) * rng.normal(size=12)[clinic] + np.sqrt(1 - share) * rng.normal(size=144)
    return {"x": clinic % 2, "y": noise, "clinic": clinic}, 0


def scored(simulate, rng):
    table, truth = simulate(rng)
    options = {"response": "y", "inputs": ["x"], "seed": seed_from(rng), "chains": 2, "draws": 200, "progress": False}
    fit = bestline.fit(table, cores=1, **options)
    is_allowed_for = any("independent=True" in note for note in fit.notes)
    plain = bestline.fit(table, cores=1, independent=True, **options) if is_allowed_for else fit
    own, naive = (each.project("y ~ x").summary().loc["x"] for each in (fit, plain))
    return {
        "allowed for": is_allowed_for,
        "holds": own["lower"] < truth < own["upper"],
        "holds if independent": naive["lower"] < truth < naive["upper"],
        "log width": np.log((own["upper"] - own["lower"]) / (naive["upper"] - naive["lower"])),
    }


CASES = {
    "independent shapes": independent,
    **{f"groups share {share:.0%}": partial(grouped, share) for share in (0, 0.1, 0.5)},
    **{f"AR({correlation})": partial(serial, correlation) for correlation in (0.3, 0.8, 1)},
    "two random walks": walks,
}

if __name__ == "__main__":
    study, rates = Study("noticing"), {}
    for name, simulate in CASES.items():
        runs = study.repeat(partial(scored, simulate), 1 if study.quick else 100, name)
        means = runs.drop(columns="error").astype(float).fillna(0).mean()
        rates[name] = {**means.drop("log width"), "width": np.exp(means["log width"]), "failed": runs["error"].count()}
    study.table("rates", pd.DataFrame(rates).T)
