"""Simulation-based calibration of the general model, for each kind of data."""

import argparse
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from bestline.zoo.general.model import General
from ranks import ranked, ranks_tree, uniformity
from scipy import stats
from study import Study
from workbench import benchmarks

import bestline
from bestline.api.projections import answer_of
from bestline.basics import limits
from bestline.diagnostics.calibration import refit
from bestline.diagnostics.predictive import prior_draw
from bestline.output.plots.diagnostics import from_arviz

DRAWS = 250
KINDS = {
    "yes or no": (partial(benchmarks.yes_or_no, rows=60), {}),
    "proportions": (partial(benchmarks.counts, rows=12), {"trials": 60}),
    "counts": (partial(benchmarks.counts, rows=30), {"exposure": "exposure"}),
    "groups": (partial(benchmarks.repeated_measures, rows=60), {"groups": "group"}),
    "serial noise": (partial(benchmarks.yearly_trend, rows=40), {"time": "time"}),
    "input errors": (partial(benchmarks.blurred_line, rows=25), {"input_errors": {"x": 0.4}}),
    "proportions, groups and time": (
        lambda rng: benchmarks.repeated_measures(rng, 50).assign(y=rng.integers(5, size=50)),
        {"trials": 5, "groups": "group", "time": "x"},
    ),
}


@dataclass(frozen=True, eq=False)
class Held(General):
    """With its features and scales held, so that the prior does not follow the simulated data."""

    held: Any = None

    def design(self, observations):
        return self.held

    def require_response(self, observations):
        """Counts that are all zero are as much the prior's as any others."""


def simulated(result, values, rng):
    seen, design, posterior = result.observations.sorted, result.data.design, result.posterior_at(values)
    if not design.blur.any():
        return posterior.simulate(0, rng)
    # The true inputs are the model's too.
    centre, sd, skew, tails = (values[f"input_{name}"].item() for name in ("centre", "sd", "skew", "tails"))
    (score, blur, error), errors = rng.standard_normal((3, len(seen))), seen.by_row["input_errors"][:, 0]
    place = design.centre + design.scale * (centre + sd * tails * np.sinh((np.arcsinh(score) + skew) / tails))
    true = place + design.blur * errors * blur
    measured = true + errors * error
    noise = values["noise_sd"] * np.exp(values["noise_tilt"][0] * design.tilt_terms(measured[:, None])[:, 0])
    y = rng.normal(posterior.draw(true[:, None], np.zeros(1, int), rng)[0], noise)
    return replace(seen, rows=seen.rows.assign(x=measured), y=y)


def from_prior(result, question, rng):
    # Counts past the limit would be refused. Choosing tables by their data alone leaves the ranks uniform.
    while True:
        seen = simulated(result, values := prior_draw(result, rng), rng)
        if np.max(seen.y * seen.by_row.get("size", 1)) <= limits.COUNT:
            break
    refitted, rule = refit(result, question, seen, DRAWS, rng), question.quadrature(3)
    truth = rule.operator @ result.posterior_at(values).draw(rule.x, np.zeros(1, int), rng)[0]
    draws = refitted.of_f.mixture(refitted.result.posterior, np.arange(2 * DRAWS)).means
    pairs = {f"coefficient[{term}]": pair for term, *pair in zip(refitted.terms, truth, draws.T)}
    hyperparameters = {name: v for name, v in refitted.result.variables.items() if name != "weights"}
    return ranked(pairs, values, hyperparameters, rng)


def ranks_of(study, name):
    simulate, described = KINDS[name]
    table = simulate(np.random.default_rng(0))
    # Only the inputs of this first fit are used, and the centre and scale of its response.
    fit = bestline.fit(table, response="y", inputs=["x"], method="optimize", progress=False, **described)
    answer = answer_of(
        fit.project("y ~ x", {"x": stats.uniform(table["x"].mean() - table["x"].std(), 2 * table["x"].std())})
    )
    result = answer.result
    model = Held(result.model.family, result.model.names, result.data.design)
    result = replace(result, model=model, settings=replace(result.settings, method="nuts"))
    return study.repeat(partial(from_prior, result, answer.question), 4 if study.quick else study.options.count, name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--count", type=int, default=300, help="simulations of each kind")
    study, tables, slopes = Study("general-calibration", parser), {}, {}
    for kind in KINDS:
        ranks = ranks_of(study, kind)
        covered = (ranks.drop(columns="error") - 0.5).abs().le(0.45).mean()
        tables[kind] = pd.DataFrame(
            {"p_value": uniformity(ranks), "coverage_90": covered, "failed": ranks["error"].count()}
        )
        slopes[kind] = ranks["coefficient[x]"]
    tree = ranks_tree(pd.DataFrame(slopes).dropna().assign(error=None))
    study.figure("slopes", from_arviz("plot_ecdf_pit", tree, (10, 6.5), col_wrap=3))
    study.table("uniformity", pd.concat(tables, names=["kind", "quantity"]))
