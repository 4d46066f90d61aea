"""Intervals on simulated problems that nobody chose, beside mgcv, BART and least squares. mgcv needs Rscript.

Each repetition draws its rows, its inputs, the shape of f and the kind of noise, and asks three questions.
"""

import argparse
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import special
from study import Study, seed_from

import bestline

QUESTIONS = {"f at a row": slice(2, None), "the treatment's effect": slice(1, 2), "a slope": slice(0, 1)}
POINTS = 20
CURVES = (np.sin, np.tanh, np.abs, np.square, lambda z: np.exp(z / 2), lambda z: 1 / (1 + z**2))
NOISES = {
    "normal": lambda rng, f: rng.normal(size=len(f)),
    "uneven": lambda rng, f: rng.normal(size=len(f)) * (0.4 + special.expit(2 * f)),
    "skewed": lambda rng, f: (rng.gamma(2, size=len(f)) - 2) / np.sqrt(2),
    "heavy-tailed": lambda rng, f: rng.standard_t(4, len(f)) / np.sqrt(2),
}
# A smooth of each input, with the usual level for each arm. It writes draws of f at the rows, and in each arm.
MGCV = """
suppressMessages(library(mgcv)); set.seed(1); file <- commandArgs(TRUE)[1]
rows <- read.csv(file); inputs <- setdiff(names(rows), c("t", "y"))
size <- max(3, min(10, nrow(rows) %/% (2 * length(inputs))))
model <- gam(reformulate(c("t", sprintf("s(%s, k = %d)", inputs, size)), "y"), data = rows, method = "REML")
both <- predict(model, rbind(transform(rows, t = 0), transform(rows, t = 1)), type = "lpmatrix")
writeBin(as.vector(both %*% t(rmvn(500, coef(model), vcov(model, unconditional = TRUE)))), file)
"""


def standardised(values):
    return (values - values.mean()) / values.std().clip(1e-9)


def curve(rng, z):
    return standardised(CURVES[rng.integers(len(CURVES))](rng.uniform(1, 2.5) * (z - rng.uniform(-1, 1))))


def smooth_sum(rng, z, t):
    return sum(rng.normal() * curve(rng, each) for each in z.T[:3]) + rng.normal() * t


def ridge(rng, z, t):
    return curve(rng, standardised(z @ rng.normal(size=z.shape[1]) + rng.normal() * t))


SHAPES = {
    "line": lambda rng, z, t: z @ rng.normal(size=z.shape[1]) + rng.normal() * t,
    "sum of curves": smooth_sum,
    "curve of a sum": ridge,
    "product": lambda rng, z, t: smooth_sum(rng, z, t) + z[:, 0] * (z[:, -1] + rng.normal() * t),
    "steps": lambda rng, z, t: sum(
        rng.normal() * (each > rng.uniform(-1, 1)) * (1 + t * rng.normal()) for each in z.T[:3]
    ),
    "one for each arm": lambda rng, z, t: np.where(t, smooth_sum(rng, z, 0), ridge(rng, z, 0)),
}


def problem(rng):
    """Its kind, its rows, and f at each of them without and with the treatment."""
    count = rng.choice([1, 3, 6, 15])
    rows = rng.choice([n for n in (40, 100, 300, 800) if n >= 10 * count])
    kind = {"rows": rows, "shape": rng.choice(list(SHAPES)), "noise": rng.choice(list(NOISES))}
    z = (rng.normal(size=(rows, count)) + rng.uniform(0, 0.8) * rng.normal(size=(rows, 1))) / 1.1
    x = np.column_stack([(each, special.ndtr(each), np.exp(0.7 * each))[rng.integers(3)] for each in z.T])
    t = 1 * (rng.logistic(size=rows) < rng.uniform(0, 1) * z[:, 0] - 0.3)
    both = standardised(SHAPES[kind["shape"]](rng, np.vstack([z, z]), np.repeat([0, 1], rows)))
    f = both.reshape(2, rows)[t, np.arange(rows)]
    y = f + NOISES[kind["noise"]](rng, f) * rng.choice([0.08, 0.3, 1])
    return kind, pd.DataFrame(x).add_prefix("x").assign(t=t, y=y), both


def answers(table, both):
    """Of draws of f in both arms: x0's coefficient in the best line, the mean effect, and f at the first rows."""
    without, given = np.hsplit(np.atleast_2d(both), 2)
    f = np.where(table["t"], given, without)
    slope = np.linalg.pinv(table.drop(columns="y").assign(one=1.0))[0]
    return np.column_stack([f @ slope, np.mean(given - without, axis=1), f[:, :POINTS]])


def by_bestline(table, seed):
    fit = bestline.fit(table, response="y", seed=seed, chains=2, draws=300, cores=1, progress=False)
    parts = fit.project("y ~ .").summary()[1:2], fit.contrast("t").summary(), fit.predict(table[:POINTS])
    return pd.concat(parts)[["lower", "upper"]].to_numpy().T


def by_least_squares(table, seed):
    line = sm.OLS(table["y"], table.drop(columns="y").assign(one=1.0)).fit(cov_type="HC3", use_t=True)
    return np.vstack([line.conf_int().loc[["x0", "t"]], line.get_prediction().conf_int()[:POINTS]]).T


def by_mgcv(table, seed):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(file := Path(folder, "rows"), index=False)
        (script := Path(folder, "fit.R")).write_text(MGCV)
        subprocess.run(["Rscript", script, file], check=True, capture_output=True)
        return np.quantile(answers(table, np.fromfile(file).reshape(-1, 2 * len(table))), [0.025, 0.975], axis=0)


def by_bart(table, seed):
    from stochtree import BARTModel

    x = table.drop(columns="y").astype(float)
    both = pd.concat([x.assign(t=0.0), x.assign(t=1.0)]).to_numpy()
    options = {"num_burnin": 100, "num_mcmc": 400, "general_params": {"random_seed": seed}}
    (model := BARTModel()).sample(x.to_numpy(), table["y"].to_numpy(), X_test=both, **options)
    return np.quantile(answers(table, model.y_hat_test.T), [0.025, 0.975], axis=0)


METHODS = {"bestline": by_bestline, "mgcv": by_mgcv, "BART": by_bart, "least squares": by_least_squares}


def scored(methods, rng):
    """The interval score is the width plus 40 times any miss. A method that fails misses."""
    kind, table, both = problem(rng)
    (truth,), seed = answers(table, both), seed_from(rng)
    results = []
    for method in methods:
        try:
            with warnings.catch_warnings(action="ignore"):
                lower, upper = METHODS[method](table, seed)
        except Exception:  # Counted, and shown.
            lower = upper = np.nan * truth
        miss = np.maximum(lower - truth, truth - upper).clip(0)
        for question, own in QUESTIONS.items():
            scores = {"holds": np.mean(miss[own] == 0), "score": np.mean((upper - lower + 40 * miss)[own])}
            results.append(kind | scores | {"method": method, "question": question})
    return {"results": results}


def summary(results, by):
    table = results.groupby([by, "method"], sort=by == "rows").agg(
        holds=("holds", "mean"), gain=("log gain", "mean"), failed=("score", lambda each: each.isna().sum())
    )
    return table.assign(gain=np.exp(table["gain"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--repeats", type=int, default=120)
    parser.add_argument("--without", nargs="+", choices=["mgcv", "BART"], default=[])
    study = Study("random-problems", parser)
    methods = [name for name in METHODS if name not in study.options.without]
    runs = study.repeat(
        partial(scored, methods), 2 if study.quick else study.options.repeats, "problems", settings=methods
    )
    results = pd.concat(dict(runs["results"].map(pd.DataFrame)), names=["problem"]).reset_index()
    baseline = results["score"].where(results["method"] == "least squares")
    results["log gain"] = np.log(
        baseline.groupby([results["problem"], results["question"]]).transform("max") / results["score"]
    )
    for by in ("question", "rows", "shape", "all"):
        study.table(f"by-{by}", summary(results.assign(all="all"), by))
