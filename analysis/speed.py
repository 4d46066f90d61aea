"""bestline's speed beside its rivals', as ratios from one run. Use an idle machine."""

import argparse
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

import bestline
from bestline import benchmarks

QUESTION = ["y ~ 0 + x", "--over", "x=normal(0,1)"]
BESTLINE = [sys.executable, "-m", "bestline"]


def seconds(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def command(words, **environment):
    """Run it, and return its peak memory in MB."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, status, usage = os.wait4(subprocess.Popen(list(map(str, words)), env=os.environ | environment, **quiet).pid, 0)
    if status:
        raise RuntimeError(f"{words} failed")
    return usage.ru_maxrss / 1024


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
            return seconds(partial(command, words, **empty), count)

        gp = [*fit, "--model", "gp"]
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


def large_tables(study, rng):
    record, table = {}, study.out / "large.csv"
    for inputs in (1,) if study.quick else (1, 3):
        for rows in (10_000, 100_000):
            simulated(rng, rows, inputs).to_csv(table, index=False)
            for model in ("gp", "adaptive"):
                start = time.perf_counter()
                memory = command([*BESTLINE, "fit", table, "y ~ .", "--model", model, "--seed", 1])
                record[f"{model}, inputs {inputs}, rows {rows:,}"] = time.perf_counter() - start, memory
    return record


def large_targets(study, rng):
    fit = bestline.fit(simulated(rng, 40, 3), response="y", seed=1, progress=False)
    targets = [simulated(rng, rows, 3) for rows in (10_000, 100_000)]
    return {f"{len(rows):,} target rows": [seconds(partial(fit.project, "y ~ .", rows))] for rows in targets}


def both_forms(study, rng):
    """The largest gap between the compressed and the whole table's coefficients: in sds, and between the sds."""
    record, size = {}, {"chains": 2, "draws": 30 if study.quick else 250, "tune": 200, "seed": 1, "progress": False}
    for inputs, rows in [(1, 150)] if study.quick else [(1, 150), (3, 220)]:
        data = simulated(rng, rows, inputs)
        for model in (bestline.GaussianProcess, bestline.Adaptive):
            fits = (bestline.fit(data, response="y", model=model(exact_rows=n), **size) for n in (None, rows))
            basis, whole = (fit.project("y ~ .").summary() for fit in fits)
            gaps = (basis["mean"] - whole["mean"]) / whole["sd"], basis["sd"] / whole["sd"] - 1
            record[f"{model.name}, inputs {inputs}, rows {rows}"] = [gap.abs().max() for gap in gaps]
    return record


PARTS = {
    commands: ["bestline, s", "rival, s"],
    in_process: ["bestline, s", "rival, s"],
    effective_draws: ["bestline, s", "rival, s"],
    large_tables: ["whole command, s", "peak memory, MB"],
    large_targets: ["projection, s"],
    both_forms: ["gap in mean, sds", "gap in sd, share"],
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
