"""A `Result` from a user's own sampled PyMC model."""

import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bestline.basics.errors import InputError, unknown
from bestline.basics.threads import graphs
from bestline.data.observations import Observations
from bestline.inference.result import STATISTICS, Draws, Result, Settings
from bestline.posterior.own import OwnPosterior


@dataclass(frozen=True, eq=False)
class OwnResult(Result):
    """`pymc_model` and `trace` are the user's objects. `snapshot` is a copy of the model as it was."""

    pymc_model: Any
    snapshot: Any
    trace: Any
    f: str
    # For each `pm.Data`, the affine map to its columns from the encoded inputs.
    columns: dict[str, np.ndarray]
    # From the observed variable's values to the response's, where that is known.
    response_scale: Callable[[np.ndarray], np.ndarray] | None
    name = "own"

    def __reduce__(self) -> tuple:
        import cloudpickle  # A PyMC model holds functions that pickle cannot name.

        return _restored, (cloudpickle.dumps(self.__getstate__()),)

    @property
    def maker(self) -> str:
        return "your own PyMC model"

    @cached_property
    def posterior(self) -> OwnPosterior:
        from pytensor.graph.traversal import ancestors

        from bestline.compiling.own_graph import Cut, following

        model, known, count = self.snapshot, self.draws.values, self.settings.total
        with graphs():
            f = Cut(model, model[self.f], self.columns, known)
            y = None
            # Where the likelihood does not follow the inputs, as a marginal GP's does not, residuals stand in.
            with suppress(InputError, NotImplementedError):
                if (scale := self.response_scale) and model[self.f] in set(ancestors(model.observed_RVs)):
                    likelihood = Cut(model, following(model.observed_RVs[0], model[self.f]), self.columns, known)
                    likelihood(_probe(self.observations), np.zeros(1, int), np.random.default_rng(0))
                    y = lambda *arguments: scale(likelihood(*arguments))  # noqa: E731
        if idle := [name for name in self.columns if name not in f.takes]:
            raise InputError(
                f"{self.f!r} does not follow pm.Data {idle[0]!r}, given a draw. Name the container that it is "
                "computed from. For pm.gp.Latent or pm.gp.Marginal, that of a gp.conditional."
            )
        return OwnPosterior(self.observations.sorted, count, f, y, f.is_random)

    @property
    def sampling(self) -> str:
        return self.health.describe() if self.health else "The trace has no record of divergences, so it is not judged."

    @property
    def notes(self) -> list[str]:
        how = self.health.details() if self.health else self.sampling
        by_residuals = "Bands for new measurements reuse the residuals, so they take the noise to be even."
        return [how, *self.observations.notes, *([by_residuals] if not self.posterior.y else [])]


def _restored(state: bytes) -> OwnResult:
    return OwnResult(**pickle.loads(state))


def adopt(model: Any, trace: Any, observations: Observations, containers: Mapping[str, str], f: str) -> OwnResult:
    """`containers` names the `pm.Data` of each input."""
    import pymc as pm
    from pytensor.graph.traversal import ancestors

    from bestline.compiling.own_graph import copy_of
    from bestline.inference.own_data import Holdings

    if not isinstance(model, pm.Model):
        raise InputError(f"model must be a pm.Model, not {type(model).__name__}.")
    if "posterior" not in getattr(trace, "children", ()):
        raise InputError("trace must be what pm.sample returned: a DataTree with a posterior group.")
    if not isinstance(f, str) or f not in model.named_vars:
        raise unknown("variable for f", f, model.named_vars)
    posterior = trace["posterior"].to_dataset()
    explains = set(ancestors([*model.observed_RVs, *model.potentials]))
    if not {"chain", "draw"} <= set(posterior.dims) or posterior.sizes["draw"] < 10:
        raise InputError("The trace's posterior needs the dimensions chain and draw, with at least 10 draws.")
    # What explains the data must come from the trace. Any other variable, such as a conditional, is drawn anew.
    if missing := [v.name for v in model.free_RVs if v in explains and v.name not in posterior]:
        raise InputError(f"The trace has no draws of {missing[0]!r}, so it is not from this model. Sample it again.")
    holdings = Holdings(model, trace, observations)
    with graphs():
        columns = holdings.maps(containers)
        snapshot = copy_of(model)
        scale = holdings.response_scale() if len(model.observed_RVs) == 1 else None
    observations = replace(observations, warnings=(*observations.warnings, *holdings.warnings))
    follows = {v for v in model.free_RVs if any(model[name] in set(ancestors([v])) for name in columns)} - explains
    names = [v.name for v in model.free_RVs if v.name in posterior and v not in follows]
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    arrays = {name: posterior[name].transpose("chain", "draw", ...).to_numpy() for name in names}
    values = {name: array.reshape(chains * draws, *array.shape[2:]).copy() for name, array in arrays.items()}
    stats = trace["sample_stats"].to_dataset() if "sample_stats" in trace.children else {}
    # Other samplers keep other records, such as one for each stage of sequential Monte Carlo.
    by_draw = [k for k in stats if {"chain", "draw"} <= set(stats[k].dims)]
    statistics = {STATISTICS.get(k, k): stats[k].transpose("chain", "draw", ...).to_numpy() for k in by_draw}
    sampled = Draws(values, statistics=statistics if "diverging" in statistics else {})
    settings = Settings("nuts", 0, chains, draws, 0, None)
    result = OwnResult(observations, settings, sampled, model, snapshot, trace, f, columns, scale)
    _require_function(result)
    return result


def _probe(observations: Observations) -> np.ndarray:
    """A few distinct rows, and not as many as the table has."""
    rows = np.unique(observations.x, axis=0)
    return rows[np.linspace(0, len(rows) - 1, min(5 if len(observations) != 5 else 4, len(rows))).astype(int)]


def _require_function(result: OwnResult) -> None:
    """f at one row must not depend on which others are asked for, as it does through `x - x.mean()`."""
    rows = _probe(result.observations)
    posterior = result.posterior
    first = np.zeros(1, int)
    together = posterior.f(rows, first, np.random.default_rng(0))
    fewer = posterior.f(rows[1:], first, np.random.default_rng(0))
    if not posterior.is_random and np.any(np.abs(together[:, 1:] - fewer) > 1e-7 * np.abs(together).max()):
        raise InputError(
            f"{result.f!r} at one input depends on which other inputs are there, as through x.mean() or x.std(). "
            "Compute such constants from the table, with NumPy, before the model."
        )
