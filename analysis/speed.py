"""bestline's speed beside its rivals', as ratios from one run. Use an idle machine."""

import argparse
import json
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from default_speed import additive, bambi, growth, mgcv, reports
from scipy import optimize, special, stats
from study import Study
from timing import command, seconds
from workbench import benchmarks

import bestline
from bestline.api.projections import answer_of
from bestline.projection.curves import solve

QUESTION = ["y ~ 0 + x", "--over", "x=normal(0,1)"]
BESTLINE = [sys.executable, "-m", "bestline"]
# A child's peak memory starts from its parent's, so a small process stands between.
WITH_MEMORY = [
    sys.executable,
    "-c",
    "import os, subprocess, sys; _, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0); "
    "print(usage.ru_maxrss / 1024); sys.exit(status > 0)",
]
STOCK = [sys.executable, Path(__file__).with_name("stock_gp.py")]


def simulated(rng, rows, inputs):
    x = pd.DataFrame(rng.normal(size=(rows, inputs)), columns=list("xuvw"[:inputs]))
    return x.assign(y=np.tanh(x["x"]) + 0.3 * x.sum(axis=1) ** 2 / inputs + rng.normal(0, 0.3, rows))


def cold_and_warm(study, words, **environment):
    """Seconds with empty caches, and then with them filled."""
    with tempfile.TemporaryDirectory() as caches:
        empty = {"PYTENSOR_FLAGS": f"base_compiledir={caches}/pytensor", "NUMBA_CACHE_DIR": f"{caches}/numba"}
        run = partial(command, words, **environment, **({} if study.quick else empty))
        return seconds(run), seconds(run, 1 if study.quick else 2)


def commands(study, rng):
    benchmarks.cubic(rng).to_csv(table := study.out / "cubic.csv", index=False)
    fit, stock = [*BESTLINE, "fit", table, *QUESTION, "--seed", 1], cold_and_warm(study, [*STOCK, table])
    record = {}
    for name, ours in (("gp", cold_and_warm(study, [*fit, "--model", "gp"])), ("default", cold_and_warm(study, fit))):
        record |= {f"{name} command, caches {state}": pair for state, pair in zip(("empty", "warm"), zip(ours, stock))}
    if study.options.against:
        earlier = cold_and_warm(study, fit, PYTHONPATH=study.options.against)
        record |= {
            f"against the earlier default, caches {s}": pair for s, pair in zip(("empty", "warm"), zip(ours, earlier))
        }
    bestline.fit(table, response="y", seed=1, progress=False).save(study.out / "fit.nc")
    record["bestline project"] = (
        seconds(partial(command, [*BESTLINE, "project", study.out / "fit.nc", *QUESTION]), 3),
        stock[1],
    )
    pair = [*BESTLINE, "--help"], [sys.executable, "-c", "import pymc"]
    record["bestline --help"] = [seconds(partial(command, words), 3) for words in pair]
    return record


def warm(work, repeats):
    work()
    return seconds(work, repeats)


def in_process(study, rng):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels
    from stock_gp import slopes

    from bestline.linalg.evidence import STARTS

    data = benchmarks.cubic(rng)
    x, y = data["x"].to_numpy(), data["y"].to_numpy()

    def later_fit():
        fit = bestline.fit(data, response="y", model="gp", seed=1, progress=False)
        return fit.project("y ~ 0 + x", {"x": stats.norm()}).summary()

    def optimise():
        return bestline.fit(data, response="y", model="gp", method="optimize")

    def scikit_learn():
        kernel = kernels.ConstantKernel(1, (1e-8, 1e16)) * kernels.RBF(1, (1e-3, 1e3)) + kernels.WhiteKernel(
            0.01, (1e-18, 100)
        )
        with warnings.catch_warnings(action="ignore"):
            GaussianProcessRegressor(kernel, n_restarts_optimizer=len(STARTS) - 1, random_state=0).fit(x[:, None], y)

    return {
        "later fit and projection": (warm(later_fit, 7), warm(partial(slopes, data), 1)),
        "optimize": (warm(optimise, 21), warm(scikit_learn, 21)),
    }


def curves(study, rng):
    """4,000 draws of a four-coefficient curve, beside 400 calls of curve_fit on the same nodes and start."""
    x, formula = np.repeat(np.linspace(-5, 4, 10), 2), "y ~ low + (high - low) / (1 + exp((middle - x) / width))"
    data = {"x": x, "y": special.expit(2 * x) ** 0.4 + rng.normal(0, 0.02, 20)}
    fit, start = (
        bestline.fit(data, response="y", seed=1, progress=False),
        {"low": 0, "high": 1, "middle": 0, "width": 1},
    )
    project = partial(fit.project, formula, {"x": stats.uniform(-5, 9)}, start=start)
    answer = answer_of(project())
    (rows, weights), curve = (answer.rule.nodes.rows, answer.rule.nodes.weights), answer.question.formula
    f = answer.result.posterior.draw(answer.rule.x, np.arange(4000), rng)

    def shape(x, low, high, middle, width):
        return low + (high - low) / (1 + np.exp((middle - x) / width))

    rival = seconds(
        lambda: [optimize.curve_fit(shape, rows["x"].to_numpy(), y, curve.point, weights**-0.5) for y in f[:400]], 3
    )
    return {
        f"solving, on {len(rows)} nodes": (warm(partial(solve, curve, rows, weights, f, curve.point), 3), rival),
        "the whole projection, with its draws of f": (seconds(project, 3), rival),
    }


def simplifying(study, rng):
    """With ten inputs, beside the fit itself."""
    data = pd.DataFrame(rng.uniform(1, 4, (100, 10)), columns=list("abcdefghij"))
    data["y"] = data.eval("a * b / c + log(d)") + rng.normal(0, 0.1, 100)
    start, size = time.perf_counter(), {"draws": 20, "tune": 20} if study.quick else {}
    fit, elapsed = bestline.fit(data, response="y", seed=1, progress=False, **size), time.perf_counter() - start
    return {"simplify, ten inputs": (seconds(fit.simplify), elapsed)}


def whole_command(study, table, formula, *words):
    """Seconds, peak memory in MB, and the kinds of warning."""
    start, size = time.perf_counter(), ["--draws", 20, "--tune", 20] * study.quick
    printed = command([*WITH_MEMORY, *BESTLINE, "fit", table, formula, *words, *size, "--seed", 1, "--json"])
    elapsed, (answer, memory) = time.perf_counter() - start, printed.rsplit(maxsplit=1)
    return elapsed, float(memory), " ".join(json.loads(answer)["warning_codes"])


def large_tables(study, rng):
    """`gp`, which compresses them."""
    record, table = {}, study.out / "large.csv"
    sizes = [(1, 10_000), (1, 100_000), (3, 100_000), (1, 1_000_000)]
    for inputs, rows in sizes[: 1 if study.quick else None]:
        simulated(rng, rows, inputs).to_csv(table, index=False)
        record[f"inputs {inputs}, rows {rows:,}"] = whole_command(study, table, "y ~ .", "--model", "gp")
    return record


def million(study, rng):
    """The default model, on ten inputs."""
    record, table = {}, study.out / "large.parquet"
    for name, is_binary in (("Gaussian", False), ("yes or no", True)):
        additive(rng, 1000 if study.quick else 1_000_000, 10, is_binary).to_parquet(table)
        record[name] = whole_command(study, table, "y ~ .")
    return record


KINDS = {
    "yes or no": ({"family": "binomial"}, benchmarks.yes_or_no, 200),
    "groups": ({"groups": "group"}, benchmarks.repeated_measures, 180),
}


def plain_trace(model, size):
    options = {"nuts_sampler": "nutpie", "nuts": {"target_accept": 0.9}, "progressbar": False}
    return pm.sample(model=model, random_seed=1, var_names=[v.name for v in model.free_RVs], **options, **size)


def kinds_of_rows(study, rng):
    """A default fit, beside pm.sample on its `pymc_model`."""
    record, size = {}, {"chains": 4, "draws": 20 if study.quick else 1000, "tune": 20 if study.quick else 500}
    for name, (described, simulate, rows) in KINDS.items():
        table = simulate(rng, rows)
        ours = partial(bestline.fit, table, response="y", inputs=["x"], seed=1, progress=False, **described, **size)
        model = ours().pymc_model
        record[f"{name}, rows {rows}"] = seconds(ours, 3), warm(partial(plain_trace, model, size), 1)
    return record


def awkward_tables(rng):
    """Just past the sizes at which compression starts, where it has the fewest rows to go on."""

    x, unit = rng.normal(size=(2, 150))
    errors = np.where(np.arange(150) % 2, 10, 0.1)
    return {
        "even noise": simulated(rng, 110, 1),
        "fanning noise": pd.DataFrame({"x": x, "y": np.tanh(x) + 0.1 * np.exp(0.7 * x) * unit}),
        "outliers": pd.DataFrame({"x": x, "y": np.tanh(2 * x) + np.where(rng.random(150) < 0.08, 1, 0.05) * unit}),
        "hinge": pd.DataFrame({"x": x, "y": np.maximum(x, 0) + 0.01 * unit}),
        "no relation": pd.DataFrame({"x": x, "y": 5 + unit}),
        "unequal known errors": pd.DataFrame({"x": x, "y": np.tanh(2 * x) + errors * unit, "se": errors}),
        "three inputs": simulated(rng, 220, 3),
    }


def both_forms(study, rng):
    """The largest gap between the compressed and the whole table's coefficients: in sds, and between the sds."""
    size = {"chains": 2, "draws": 30 if study.quick else 500, "tune": 200, "seed": 1, "target_accept": 0.85}
    record = {}
    for name, data in list(awkward_tables(rng).items())[: 1 if study.quick else None]:
        record[name], errors = [], "se" if "se" in data else None
        for model in (bestline.GaussianProcess, bestline.Adaptive):
            fit = partial(bestline.fit, data, response="y", standard_errors=errors, progress=False, **size)
            basis, whole = (fit(model=model(exact_rows=n)).project("y ~ .").summary() for n in (None, len(data)))
            gaps = (basis["mean"] - whole["mean"]) / whole["sd"], basis["sd"] / whole["sd"] - 1
            record[name] += [gap.abs().max() for gap in gaps]
    return record


PARTS = {
    commands: ["bestline, s", "rival, s"],
    in_process: ["bestline, s", "rival, s"],
    mgcv: ["bestline, s", "rival, s"],
    bambi: ["bestline, draws a second", "splines", "HSGP"],
    growth: ["smaller, s", "larger, s", "smaller, MB", "larger, MB"],
    million: ["whole command, s", "peak memory, MB", "warnings"],
    reports: ["report, s", "fit, s"],
    curves: ["bestline, s", "rival, s"],
    simplifying: ["bestline, s", "rival, s"],
    large_tables: ["whole command, s", "peak memory, MB", "warnings"],
    kinds_of_rows: ["bestline, s", "rival, s"],
    both_forms: [f"{model}: {gap}" for model in ("gp", "adaptive") for gap in ("gap in mean, sds", "gap in sd")],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--parts", nargs="+", choices=[part.__name__ for part in PARTS], help="default: all")
    parser.add_argument(
        "--against", metavar="SRC", help="the src folder of an earlier checkout, to time its default command"
    )
    speed = Study("speed", parser)
    speed.options.workers, speed.options.scheduler = 1, None
    for part, columns in PARTS.items():
        if part.__name__ in (speed.options.parts or [part.__name__]):
            result = speed.repeat(partial(part, speed), 1, part.__name__).iloc[0]
            if pd.notna(result["error"]):
                raise SystemExit(result["error"])
            table = pd.DataFrame.from_dict(result.drop("error").to_dict(), orient="index", columns=columns)
            if "rival, s" in table:
                table["times faster"] = table["rival, s"] / table["bestline, s"]
            speed.table(part.__name__, table)
