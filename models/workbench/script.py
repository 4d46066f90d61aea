"""What every script in models/ shares: its options, its run of `pm.sample`, and its output."""

import argparse
import sys
import warnings
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
import pymc as pm

import bestline
from bestline.data.tables import read_table
from workbench.references import to_sample


def as_script(run, benchmark, name, usual_formula):
    """The exit status of `run(table, arguments)`, or 2 for bad input."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("file", nargs="?", help="a table to fit instead of the simulated benchmark")
    parser.add_argument("formula", nargs="?", help=f"for that table (default: {usual_formula})")
    parser.add_argument("--quick", action="store_true", help="2 chains of 400 draws")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("out") / name, help="the folder for plots")
    arguments = parser.parse_args()
    try:
        arguments.out.mkdir(parents=True, exist_ok=True)
        frame = read_table(arguments.file) if arguments.file else benchmark(np.random.default_rng(abs(arguments.seed)))
        with warnings.catch_warnings(action="ignore"):  # The tables show Pareto k.
            return run(frame, arguments)
    except (bestline.InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


def run_size(arguments):
    return {"chains": 2, "draws": 400, "tune": 400} if arguments.quick else {"chains": 4, "draws": 1000, "tune": 500}


def section(title, body):
    shown = body.to_string(float_format="{:.5g}".format) if isinstance(body, pd.DataFrame) else body
    print(f"\n== {title}\n{shown}", flush=True)


def summary(trace, names):
    return pd.DataFrame(arviz_stats.summary(trace, var_names=list(names), ci_prob=0.95, round_to="none"))


def plain_trace(plain, seed, size, adaptation):
    sampled = to_sample(plain)
    names = [variable.name for variable in sampled.free_RVs]
    options = {"nuts_sampler": "nutpie", "nuts": {"target_accept": 0.9, "adaptation": adaptation}, "var_names": names}
    return pm.sample(model=sampled, random_seed=seed, progressbar=sys.stderr.isatty(), **options, **size)


def sample_plainly(plain, observations, seed, size, adaptation="low_rank"):
    """The plain model's `Fit`. The summary leaves out its many standard scores."""
    trace = plain_trace(plain, seed, size, adaptation)
    names = [v.name for v in to_sample(plain).free_RVs if not v.name.endswith("_scores")]
    section("ArviZ summary of the plain model", summary(trace, names))
    table = observations.rows.assign(**{observations.response: observations.y})
    inputs = dict.fromkeys(observations.names, "x")
    return bestline.from_pymc(plain, trace, table, response=observations.response, inputs=inputs)


def save(figures, folder):
    for kind, figure in figures.items():
        figure.savefig(folder / f"{kind}.png", dpi=110)
    print(f"\nSaved {len(figures)} plots in {folder}")
