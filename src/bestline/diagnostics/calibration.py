"""Can the intervals be believed? Simulate data whose answer is known, refit, and count."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd

from bestline.basics.errors import InputError, require_between
from bestline.basics.runner import repeat
from bestline.data.observations import Observations
from bestline.inference.fitting import infer
from bestline.inference.result import Settings, ZooResult
from bestline.projection.answer import Answer
from bestline.projection.projecting import project
from bestline.question.classical import LeastSquares
from bestline.question.question import Question

CAVEAT = (
    "The simulated functions come from the fit itself. So this shows whether the intervals hold, and what least "
    "squares loses, if the world is as the model believes. It cannot reveal anything the model has missed, "
    "such as a bend beyond the data."
)


def refit(
    result: ZooResult, question: Question, observations: Observations, draws: int, rng: np.random.Generator
) -> Answer:
    """The same model and question, on simulated observations."""
    settings = replace(result.settings, seed=int(rng.integers(2**31)), chains=2, draws=draws, tune=draws)
    return project(infer(observations, result.model, settings), replace(question, observations=observations))


def _from_posterior(answer: Answer, draws: int, level: float, rng: np.random.Generator) -> dict[str, Any]:
    result = answer.result.of_zoo("calibrate")
    functional = answer.of_f
    f, simulated = result.posterior.simulate_with_f(functional.x, int(rng.integers(result.posterior.count)), rng)
    truth = answer.truth(functional.operator @ f + functional.offset)
    refitted = refit(result, answer.question, simulated, draws, rng)
    answers = {"bestline": refitted.summary(level)}
    if refitted.least_squares:
        answers["least squares"] = refitted.least_squares.summary(level)
    for baseline in filter(None, refitted.baselines.values()):
        answers[f"{baseline.name}, {baseline.errors}"] = baseline.summary(level)
    return {"truth": truth, **{name: table[["mean", "lower", "upper"]].to_numpy() for name, table in answers.items()}}


@dataclass(frozen=True)
class Calibration:
    """`table` has a row per term and method; `failures` has a message for each refit that failed."""

    table: pd.DataFrame
    repeats: int
    failures: list[str]

    def __repr__(self) -> str:
        failed = (
            [f"{len(self.failures)} of {self.repeats} refits failed, and count as misses: {self.failures[0]}"]
            if self.failures
            else []
        )
        return "\n\n".join([self.table.to_string(float_format="{:.3g}".format), *failed, CAVEAT])


def score(answer: Answer, repeats: int, level: float, draws: int, seed: int, **running: Any) -> Calibration:
    """`running` goes to `repeat`."""
    require_between("level", level, 0, 1)
    result = answer.result.with_prior("calibrate")
    answer.truth(answer.of_f.mixture(result.posterior, np.zeros(1, int)).mean)
    Settings.checked("nuts", seed, 2, draws, draws, 0.9)
    if answer.question.target.sample:
        raise InputError(
            "calibrate simulates new responses at the same inputs, so it cannot score the sampling of a population. "
            "Give it the same question over the observed rows."
        )
    if answer.projected is answer:
        LeastSquares(answer.question.relevant[0], answer.question.formula)
    identity = joblib.hash(
        [
            result.draws.values,
            result.model.settings(),
            answer.functional,
            answer.question.link and answer.question.link.name,
            level,
            draws,
        ]
    )
    task = partial(_from_posterior, answer, draws, level)
    results = repeat(task, repeats, name="calibrate", seed=seed, settings=identity, **running)
    failures = list(results["error"].dropna())
    done = results[results["error"].isna()]
    if done.empty:
        raise InputError(f"Every refit failed. The first: {failures[0]}")
    truth = np.stack(done["truth"])
    rows = {}
    for k, term in enumerate(answer.terms):
        for method in done.columns.drop(["error", "truth"]):
            # A GLM has no answer for separated rows, which counts as a miss.
            mean, lower, upper = np.stack(done[method].dropna())[:, k].T
            true = truth[done[method].notna(), k]
            coverage = np.sum((lower <= true) & (true <= upper)) / repeats
            rows[term, method] = {
                "coverage": coverage,
                "coverage_se": np.sqrt(coverage * (1 - coverage) / repeats),
                "bias": np.mean(mean - true),
                "rms_error": np.sqrt(np.mean((mean - true) ** 2)),
                "width": np.median(upper - lower),
            }
    return Calibration(pd.DataFrame(rows).T.rename_axis(["term", "method"]), repeats, failures)
