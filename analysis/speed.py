"""bestline's speed beside its rivals', as ratios from one run. Use an idle machine."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial

import arviz_stats
import numpy as np
import pandas as pd
from cases import SHARED, scoreboard
from scipy import stats
from study import Study
from workbench import benchmarks

import bestline

QUESTION = ["y ~ 0 + x", "--over", "x=normal(0,1)"]
BESTLINE = [sys.executable, "-m", "bestline"]
# A child's peak memory starts from its parent's, so a small process stands between.
WITH_MEMORY = [
    sys.executable,
    "-c",
    "import os, subprocess, sys; _, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0); "
    "print(usage.ru_maxrss / 1024); sys.exit(status > 0)",
]
TABLES = {
    "auto_mpg": "mpg",
    "chwirut1": "y",
    "concrete": "strength",
    "diamonds": "price",
    "power_plant": "power",
    "yacht": "resistance",
}


def seconds(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def command(words, limit=None, **environment):
    words, environment = list(map(str, words)), os.environ | environment
    return subprocess.run(words, env=environment, timeout=limit, check=True, capture_output=True, text=True).stdout


def simulated(rng, rows, inputs):
    x = pd.DataFrame(rng.normal(size=(rows, inputs)), columns=list("xuv"[:inputs]))
    return x.assign(y=np.tanh(x["x"]) + 0.3 * x.sum(axis=1) ** 2 / inputs + rng.normal(0, 0.3, rows))


def commands(study, rng):
    table, repeats = study.out / "cubic.csv", 1 if study.quick else 3
    benchmarks.cubic(rng).to_csv(table, index=False)
    fit, stock = [*BESTLINE, "fit", table, *QUESTION, "--seed", 1], [sys.executable, SHARED / "stock_pymc.py", table]
    record = {}
    with tempfile.TemporaryDirectory() as caches:

        def run(words, name, count):
            empty = {"PYTENSOR_FLAGS": f"base_compiledir={caches}/{name}", "NUMBA_CACHE_DIR": f"{caches}/{name}-numba"}
            return seconds(partial(command, words, **({} if study.quick else empty)), count)

        gp = [*fit, "--model", "gp"]
        if not study.quick:
            record["gp command, caches empty"] = run(gp, "ours", 1), run(stock, "theirs", 1)
        rival = run(stock, "theirs", repeats)
        record["gp command, caches warm"] = run(gp, "ours", repeats), rival
    command([*fit, "--out", study.out])
    record["default model's command"] = seconds(partial(command, fit), repeats), rival
    project = [*BESTLINE, "project", study.out / "fit.nc", *QUESTION]
    record["bestline project"] = seconds(partial(command, project), repeats), rival
    pair = [*BESTLINE, "--help"], [sys.executable, "-c", "import pymc"]
    record["bestline --help"] = [seconds(partial(command, words), repeats) for words in pair]
    return record


def in_process(study, rng):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels
    from stock_pymc import slope_draws

    from bestline.gaussian.evidence import STARTS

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

    def warm(work, repeats):
        work()
        return seconds(work, repeats)

    return {
        "later fit and projection": (warm(later_fit, 7), warm(partial(slope_draws, x, y), 1 if study.quick else 2)),
        "optimize": (warm(optimise, 21), warm(scikit_learn, 21)),
    }


def effective_draws(study, rng):
    """Seconds per effective draw. The rival is too slow for 4 × 1,000, so both run 2 × 150."""
    import nutpie
    import pymc as pm

    data, size = simulated(rng, 400, 1), {"chains": 2, "draws": 20 if study.quick else 150, "seed": 1}
    size["tune"], scale, names = size["draws"], np.log(data["y"].std()), ["length_scale", "signal_sd", "noise_sd"]
    with pm.Model() as model:
        length, signal, noise = (pm.LogNormal(*p) for p in zip(names, [0, scale, scale - 3], [1.5, 3, 3]))
        gp = pm.gp.Marginal(cov_func=signal**2 * pm.gp.cov.ExpQuad(1, ls=length))
        gp.marginal_likelihood("y", X=data[["x"]].to_numpy(), y=data["y"].to_numpy(), sigma=noise)
    stock = nutpie.compile_pymc_model(model)

    def ours():
        return bestline.fit(data, response="y", model="gp", progress=False, **size).trace

    def cost(sample):
        start = time.perf_counter()
        trace, elapsed = sample(), time.perf_counter() - start
        return elapsed / min(float(ess) for ess in arviz_stats.ess(trace, var_names=names).data_vars.values())

    ours()
    return {
        "an effective draw, 400 rows": (cost(ours), cost(partial(nutpie.sample, stock, progress_bar=False, **size)))
    }


def whole_command(study, table, formula, *words):
    """Seconds, peak memory in MB, and the kinds of warning."""
    start, size = time.perf_counter(), ["--draws", 20, "--tune", 20] * study.quick
    printed = command([*WITH_MEMORY, *BESTLINE, "fit", table, formula, *words, *size, "--seed", 1, "--json"])
    elapsed, (answer, memory) = time.perf_counter() - start, printed.rsplit(maxsplit=1)
    return elapsed, float(memory), "; ".join(warning[:50] for warning in json.loads(answer)["warnings"])


def large_tables(study, rng):
    record, table = {}, study.out / "large.csv"
    for inputs in (1,) if study.quick else (1, 3):
        for rows in (10_000,) if study.quick else (10_000, 100_000):
            simulated(rng, rows, inputs).to_csv(table, index=False)
            for model in ("gp", "adaptive"):
                name = f"{model}, inputs {inputs}, rows {rows:,}"
                record[name] = whole_command(study, table, "y ~ .", "--model", model)
    simulated(rng, 400, 1).to_csv(table, index=False)
    limit = 2 if study.quick else 2 * max(elapsed for elapsed, _, _ in record.values())
    try:
        stock = seconds(partial(command, [sys.executable, SHARED / "stock_pymc.py", table], limit)), np.nan, ""
    except subprocess.TimeoutExpired:
        stock = limit, np.nan, "stopped unfinished"
    return record | {"stock script, rows 400": stock}


def real_tables(study, rng):
    """Each table whole, with all its columns as inputs, under the default model."""
    names = ["chwirut1"] if study.quick else TABLES
    return {name: whole_command(study, scoreboard().TABLES / f"{name}.csv", f"{TABLES[name]} ~ .") for name in names}


def switch_points(study, rng):
    """What the default model's two forms cost, around the sizes at which one takes over."""
    record, size = {}, {"chains": 2, "draws": 100, "tune": 100, "seed": 1, "progress": False, "target_accept": 0.9}
    bestline.fit(simulated(rng, 20, 1), response="y", **size)
    for inputs, rows in [(1, 70)] if study.quick else [(1, 70), (1, 100), (1, 150), (3, 140), (3, 200), (3, 300)]:
        fit = partial(bestline.fit, simulated(rng, rows, inputs), response="y", **size)
        times = [seconds(partial(fit, model=bestline.Adaptive(exact_rows=n))) for n in (rows - 1, rows)]
        record[f"inputs {inputs}, rows {rows}"] = times
    return record


def large_targets(study, rng):
    fit = bestline.fit(simulated(rng, 40, 3), response="y", seed=1, progress=False)
    targets = [simulated(rng, rows, 3) for rows in (10_000, 100_000)]
    return {f"{len(rows):,} target rows": [seconds(partial(fit.project, "y ~ .", rows))] for rows in targets}


def awkward_tables(rng):
    """Just past the sizes at which compression starts, where it has the fewest rows to go on."""

    def rows_of(name, count, *inputs):
        frame = pd.read_csv(scoreboard().TABLES / f"{name}.csv")[[*inputs, TABLES[name]]].dropna()
        return frame.set_axis([*inputs, "y"], axis=1).sample(count, random_state=rng)

    x, unit = rng.normal(size=(2, 150))
    errors = np.where(np.arange(150) % 2, 10, 0.1)
    return {
        "even noise": simulated(rng, 110, 1),
        "fanning noise": pd.DataFrame({"x": x, "y": np.tanh(x) + 0.1 * np.exp(0.7 * x) * unit}),
        "outliers": pd.DataFrame({"x": x, "y": np.tanh(2 * x) + np.where(rng.random(150) < 0.08, 1, 0.05) * unit}),
        "hinge": pd.DataFrame({"x": x, "y": np.maximum(x, 0) + 0.01 * unit}),
        "auto_mpg": rows_of("auto_mpg", 150, "horsepower"),
        "diamonds": rows_of("diamonds", 150, "carat"),
        "three inputs": simulated(rng, 220, 3),
        "concrete, three inputs": rows_of("concrete", 220, "age", "cement", "water"),
        "straight line": pd.DataFrame({"x": x, "y": 2 + x + 0.3 * unit}),
        "no relation": pd.DataFrame({"x": x, "y": 5 + unit}),
        "unequal known errors": pd.DataFrame({"x": x, "y": np.tanh(2 * x) + errors * unit, "se": errors}),
        "yacht, six inputs": rows_of("yacht", 220, *pd.read_csv(scoreboard().TABLES / "yacht.csv").columns[:-1]),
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
    effective_draws: ["bestline, s", "rival, s"],
    large_tables: ["whole command, s", "peak memory, MB", "warnings"],
    real_tables: ["whole command, s", "peak memory, MB", "warnings"],
    switch_points: ["compressed, s", "whole, s"],
    large_targets: ["projection, s"],
    both_forms: [f"{model}: {gap}" for model in ("gp", "adaptive") for gap in ("gap in mean, sds", "gap in sd")],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--parts", nargs="+", choices=[part.__name__ for part in PARTS], help="default: all")
    speed = Study("speed", parser)
    speed.options.workers, speed.options.scheduler = 1, None
    scoreboard()
    for part, columns in PARTS.items():
        if part.__name__ in (speed.options.parts or [part.__name__]):
            result = speed.repeat(partial(part, speed), 1, part.__name__).iloc[0]
            if pd.notna(result["error"]):
                raise SystemExit(result["error"])
            table = pd.DataFrame.from_dict(result.drop("error").to_dict(), orient="index", columns=columns)
            if "rival, s" in table:
                table["times faster"] = table["rival, s"] / table["bestline, s"]
            speed.table(part.__name__, table)
