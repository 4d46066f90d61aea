"""Can the intervals be believed? Simulate data whose answer is known, refit, and count."""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd

from bestline.classical import LeastSquares
from bestline.errors import InputError, require_between
from bestline.fitting import Fit, fit_observations
from bestline.gaussian.landmarks import chunks
from bestline.gaussian.posterior import draw
from bestline.inference import Settings
from bestline.observations import Observations
from bestline.predictive import simulate_noise, simulate_prior
from bestline.projection import Projection
from bestline.question import Question
from bestline.runner import repeat
from bestline.storage import model_settings

CAVEAT = (
    "The simulated functions come from the fit itself. So this shows whether the intervals hold, and what least "
    "squares loses, if the world is as the model believes. It cannot reveal anything the model has missed, "
    "such as a bend beyond the data."
)
_RANKS = 99
_MOST_JOINT_ROWS = 1500


def _refit(fit: Fit, question: Question, y: np.ndarray, draws: int, rng: np.random.Generator) -> Projection:
    """The same model and question, on a new response for the sorted rows."""
    observations: Observations = replace(fit._observations.sorted, y=y, warnings=())
    settings: Settings = replace(fit._settings, seed=int(rng.integers(2**31)), chains=2, draws=draws, tune=draws)
    return Projection(fit_observations(observations, fit.model, settings), replace(question, observations=observations))


def _posterior_f(projection: Projection, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One draw of f at the sorted rows, and its true coefficients."""
    posterior, functional, x = (
        projection._fit._posterior,
        projection._functional,
        projection._fit._observations.sorted.x,
    )
    direct = len(x) <= _MOST_JOINT_ROWS
    anchors = np.vstack([functional.x, x if direct else x[np.linspace(0, len(x) - 1, 300).astype(int)]])
    (gaussian,) = posterior.gaussians(anchors, np.array([index]))
    f = draw(gaussian, rng, 1)[0]
    truth = functional.operator @ f[: len(functional.x)] + functional.offset
    if direct:
        return f[len(functional.x) :], truth
    # Too many rows to draw jointly: the rest follow from the anchors.
    pull = np.linalg.pinv(gaussian.covariance(slice(None)), 1e-9, hermitian=True) @ (f - gaussian.mean)
    joints = (next(posterior.gaussians(np.vstack([anchors, x[part]]), np.array([index]))) for part in chunks(len(x)))
    return np.concatenate([(g.mean + pull @ g.covariance(slice(len(f))))[len(f) :] for g in joints]), truth


def _from_posterior(projection: Projection, draws: int, level: float, rng: np.random.Generator) -> dict[str, Any]:
    fit, index = projection._fit, int(rng.integers(projection._fit._posterior.count))
    f, truth = _posterior_f(projection, index, rng)
    y = f + simulate_noise(fit, fit._posterior, index, np.arange(len(f)), rng)
    refitted = _refit(fit, projection._question, y, draws, rng)
    classical = LeastSquares(refitted._fit._observations, projection._question.formula.text)
    answers = {
        "bestline": refitted.summary(level),
        "least squares": classical.summary(level),
        "least squares, HC3": classical.summary(level, errors="hc3"),
    }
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


def calibrate(
    projection: Projection,
    repeats: int = 100,
    *,
    level: float = 0.95,
    draws: int = 250,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Calibration:
    """Simulate from the fit at its own inputs, refit, and score bestline and least squares on this question.

    Args:
        projection: The question, from `Fit.project`.
        repeats: Simulated data sets.
        level: The intervals' nominal coverage.
        draws: Draws in each of a refit's two chains, and as many to tune.
        seed: Decides the result, whatever the number of workers.
        workers: Local processes; by default, one per core.
        scheduler: The address of a Dask scheduler to use instead.
        checkpoint: A file that keeps finished repetitions, so that a killed run resumes.
        progress: Whether to show progress on standard error.
    """
    if not isinstance(projection, Projection):
        raise InputError("calibrate takes a projection, as in calibrate(fit.project('y ~ x')).")
    require_between("level", level, 0, 1)
    fit, question = projection._fit, projection._question
    Settings.checked("nuts", seed, 2, draws, draws, 0.9)
    LeastSquares(fit._observations, question.formula.text)
    portable = _portable(projection)
    identity = joblib.hash([fit._draws.values, model_settings(fit.model), projection._functional, level, draws])
    results = repeat(
        partial(_from_posterior, portable, draws, level),
        repeats,
        name="calibrate",
        seed=seed,
        settings=identity,
        checkpoint=checkpoint,
        workers=workers,
        scheduler=scheduler,
        progress=progress,
    )
    failures, done = list(results["error"].dropna()), results[results["error"].isna()]
    if done.empty:
        raise InputError(f"Every refit failed. The first: {failures[0]}")
    truth, rows = np.stack(done["truth"]), {}
    for k, term in enumerate(projection.terms):
        for method in done.columns.drop(["error", "truth"]):
            mean, lower, upper = np.stack(done[method])[:, k].T
            coverage = np.sum((lower <= truth[:, k]) & (truth[:, k] <= upper)) / repeats
            rows[term, method] = {
                "coverage": coverage,
                "coverage_se": np.sqrt(coverage * (1 - coverage) / repeats),
                "bias": np.mean(mean - truth[:, k]),
                "rms_error": np.sqrt(np.mean((mean - truth[:, k]) ** 2)),
                "width": np.median(upper - lower),
            }
    return Calibration(pd.DataFrame(rows).T.rename_axis(["term", "method"]), repeats, failures)


def _portable(projection: Projection) -> Projection:
    """The projection on a fit without its cached PyMC model and trees, which workers do not need."""
    from copy import copy

    light, fit = copy(projection), projection._fit
    light._fit = Fit(fit.model, fit._observations, fit._data, fit._settings, fit._draws)
    return light


def _from_prior(projection: Projection, draws: int, rng: np.random.Generator) -> dict[str, Any]:
    fit, observed = projection._fit, projection._fit._observations.sorted
    # The truth uses a fine rule of its own, so quadrature error in the refit would show.
    question = projection._question
    rule = question.quadrature(3 if question.target.can_refine else 0)
    values, f, posterior = simulate_prior(fit, np.vstack([observed.x, rule.x]), rng)
    y = f[: len(observed)] + simulate_noise(fit, posterior, 0, np.arange(len(observed)), rng)
    refitted = _refit(fit, question, y, draws, rng)
    truths = {f"coefficient[{term}]": value for term, value in zip(projection.terms, rule.operator @ f[len(y) :])}
    sampled = dict(zip(truths, refitted.draws.to_numpy().reshape(2 * draws, -1).T))
    left_out = {h.name for h in fit.model.hyperparameters if h.kind == "fixed" or h.dimension == "row"}
    for name in [name for name in values if name not in left_out]:
        columns = refitted._fit._draws.values[name].reshape(2 * draws, -1).T
        for k, (truth, column) in enumerate(zip(values[name].ravel(), columns)):
            label = name if len(columns) == 1 else f"{name}[{k}]"
            truths[label], sampled[label] = truth, column
    # Thinned, because ranks are uniform only among independent draws.
    kept = np.linspace(0, 2 * draws - 1, _RANKS).astype(int)
    return {
        label: (np.sum(sampled[label][kept] < truth) + rng.random()) / (_RANKS + 1) for label, truth in truths.items()
    }


def simulation_ranks(
    projection: Projection, simulations: int, *, draws: int = 500, seed: int = 0, **running: Any
) -> pd.DataFrame:
    """Simulation-based calibration: where each true value falls among its draws, from 0 to 1.

    The projection gives the model, inputs and question; its response is not used.
    """
    model = projection._fit.model
    if not model.has_proper_prior or not model.ignores_response:
        raise InputError(
            "Simulation-based calibration needs proper priors that are not scaled to the response. Set them."
        )
    portable = _portable(projection)
    # It is the sampler that is on trial, however the projection's own fit was made.
    portable._fit._settings = replace(portable._fit._settings, method="nuts")
    task = partial(_from_prior, portable, draws)
    return repeat(
        task, simulations, name=f"ranks of {model.name}", seed=seed, settings=[model_settings(model), draws], **running
    )


def ranks_tree(ranks: pd.DataFrame) -> Any:
    """The ranks as `arviz.plot_ecdf_pit` takes them."""
    import xarray as xr

    done = ranks[ranks["error"].isna()].drop(columns="error")
    if done.empty:
        raise InputError(f"Every simulation failed. The first: {ranks['error'].iloc[0]}")
    dataset = xr.Dataset({label: (("chain", "draw"), done[label].to_numpy(float)[None]) for label in done})
    return xr.DataTree.from_dict({"prior_sbc": dataset})


def uniformity(ranks: pd.DataFrame) -> pd.Series:
    """The p-value of ArviZ's uniformity test, for each quantity."""
    import arviz_stats  # noqa: F401  It adds the accessor.

    dataset = ranks_tree(ranks)["prior_sbc"].to_dataset()
    p_values = dataset.azstats.uniformity_test(dim=["chain", "draw"])[0]
    return pd.Series({label: float(p_values[label]) for label in dataset}, name="p_value")
