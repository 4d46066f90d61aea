"""From a model and its observations to draws: by NUTS, or at the marginal likelihood's maximum."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bestline.basics.errors import require_integer
from bestline.basics.progress import working
from bestline.basics.threads import single_blas_thread
from bestline.data.observations import Observations
from bestline.inference.result import TARGET_ACCEPTS, Draws, Layout, Settings, ZooResult
from bestline.zoo.base import Model

if TYPE_CHECKING:
    from bestline.inference.nuts import Run


@single_blas_thread
def infer(
    observations: Observations, model: Model, settings: Settings, cores: int | None = 1, progress: bool = False
) -> ZooResult:
    from joblib import cpu_count

    cores = min(cpu_count() if cores is None else require_integer("cores", cores, 1, 4096), settings.chains)
    settings = replace(settings, tune=model.tune) if settings.tune is None else settings
    with working("Preparing the table", progress):
        model.require_suited(observations.sorted)
        data = model.prepare(observations.sorted)
    if settings.method == "optimize" or not model.has_free_variables:
        with working("Optimising", progress):
            draws = Draws(model.optimized(observations.sorted, data, settings.total, settings.rng("weights")))
    else:
        draws = _sample(model, observations.sorted, data, settings, cores, progress)
    layout = Layout(model.labels(observations, data), tuple(model.fixed(data)), model.incidental, model.untraced)
    f = model.posterior(observations.sorted, data, draws.values)
    return ZooResult(observations, settings, replace(draws, layout=layout), f, model, model.version, data)


def _sample(
    model: Model, observations: Observations, data: Any, settings: Settings, cores: int, progress: bool
) -> Draws:
    from bestline.inference import nuts

    with working("Preparing the sampler", progress):
        density = model.density(observations, data)
        affine = model.preconditioner(observations, data, density)

    def sample(attempt: Settings, target_accept: float) -> "Run":
        options = {**model.nutpie, **(model.nutpie_shortcuts if target_accept <= TARGET_ACCEPTS[0] else {})}
        attempt = replace(attempt, target_accept=target_accept)
        run = nuts.sample(density, attempt, affine, cores=min(cores, attempt.chains), progress=progress, **options)
        run.statistics["target_accept"] = np.full((attempt.chains, attempt.draws), target_accept)
        return run

    run = sample(settings, settings.target_accept or TARGET_ACCEPTS[0])
    if settings.target_accept is None and len(diverged := np.flatnonzero(run.statistics["diverging"].any(axis=1))):
        seed = int(settings.rng("second run").integers(2**63))
        run = run.with_chains(diverged, sample(replace(settings, chains=len(diverged), seed=seed), TARGET_ACCEPTS[1]))
    with working("Collecting the draws", progress):
        values = model.reported(observations, data, density, run.positions) | model.fixed(data, settings.total)
    return Draws(values, model.unconstrained(density, run.positions), run.statistics)
