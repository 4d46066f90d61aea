"""How often undeclared serial noise and groups are noticed, and how often wrongly, on simulated data."""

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


def independent(shape, rng):
    """30 to 300 rows, with heavy-tailed noise of 0.001 to 1, and two idle columns of labels."""
    t = np.linspace(0, 1, rows := rng.integers(30, 300))
    y = SHAPES[shape](t) + 10 ** rng.uniform(-3, 0) * rng.standard_t(5, rows)
    return {"x": t, "y": y, "few": rng.integers(5, size=rows), "many": rng.integers(rows // 3, size=rows)}


def serial(rows, correlation, rng):
    return {"x": (t := np.linspace(0, 1, rows)), "y": 5 * t**2 + wandering(rng, rows, correlation)}


def grouped(share, rng):
    """20 groups of 5, which have this share of the noise's variance."""
    x, group = rng.normal(size=100), np.arange(100) // 5
    noise = np.sqrt(share) * rng.normal(size=20)[group] + np.sqrt(1 - share) * rng.normal(size=100)
    return {"x": x, "y": np.tanh(x) + 0.3 * noise, "group": group}


def warned(simulate, rng):
    fit = bestline.fit(
        simulate(rng), response="y", inputs=["x"], method="optimize", seed=seed_from(rng), progress=False
    )
    codes = [warning.code for warning in fit.project("y ~ x").warnings]
    return {code: code in codes for code in ("serial-correlation", "clustered-rows")}


CASES = {
    **{f"independent: {shape}": partial(independent, shape) for shape in SHAPES},
    **{f"AR({c}), {n} rows": partial(serial, n, c) for n, c in [(100, 0.6), (100, 0.8), (300, 0.5)]},
    **{f"groups share {share:.0%}": partial(grouped, share) for share in (0.2, 0.4)},
}

if __name__ == "__main__":
    study, rates = Study("noticing"), {}
    for name, simulate in CASES.items():
        runs = study.repeat(partial(warned, simulate), 2 if study.quick else 200, name)
        rates[name] = {**runs.drop(columns="error").astype(float).mean(), "failed": runs["error"].count()}
    study.table("rates", pd.DataFrame(rates).T)
