"""Infer once: `fit`, and the `Fit` that answers every later question."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bestline import zoo
from bestline.errors import require_between, require_integer
from bestline.gaussian.landmarks import chunks
from bestline.health import Health
from bestline.inference import TARGET_ACCEPTS, Draws, Settings, infer
from bestline.mixture import Mixture
from bestline.observations import Observations, observe
from bestline.projection import Projection
from bestline.question import Question
from bestline.threads import single_blas_thread
from bestline.zoo.base import Data

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PREDICTION_DRAWS = 1000


class Fit:
    """The posterior over f. Get one from `fit` or `load`.

    Attributes:
        model: The zoo model, with its settings.
        seed: The seed that was used, also when none was given.
    """

    def __init__(
        self, model: zoo.Model, observations: Observations, data: Data, settings: Settings, draws: Draws
    ) -> None:
        self.model, self.seed = model, settings.seed
        self._observations, self._data, self._settings, self._draws = observations, data, settings, draws
        self._posterior = model.posterior(observations.sorted, data, draws.values)

    @cached_property
    def trace(self) -> Any:
        """The draws as an ArviZ DataTree, in the user's units."""
        from bestline.trace import to_tree

        return to_tree(self)

    @cached_property
    def pymc_model(self) -> Any:
        """The `pm.Model` that NUTS samples, holding this fit's scaled data."""
        return self.model.pymc_model(self._data)

    @cached_property
    def _health(self) -> Health | None:
        if not self._draws.statistics:
            return None
        # One row's noise factor may mix slowly without any effect on f.
        left_out = {h.name for h in self.model.hyperparameters if h.kind == "fixed" or h.dimension == "row"}
        variables = {k: v for k, v in self._draws.values.items() if k not in {*left_out, "rotated_weights"}}
        return Health.of(variables, self._draws.statistics)

    @cached_property
    def _loo_tree(self) -> Any:
        from bestline.predictive import loo_tree

        return loo_tree(self)

    @cached_property
    def warnings(self) -> list[str]:
        """Sentences on what is wrong with the data or the sampling."""
        ignored = [h.name for h in self.model.hyperparameters if h.kind == "prior" and not self._health]
        return [
            *self._observations.warnings,
            *(f"The prior for {name} was ignored: optimising uses the likelihood alone." for name in ignored),
            *(self._health.warnings if self._health else []),
            *self.model.warnings(self._data, self._draws.values, self._posterior),
        ]

    @property
    def notes(self) -> list[str]:
        """Sentences on how the fit was made."""
        if self._health:
            how, used = str(self._health), self._draws.statistics["target_accept"].max()
            if self._settings.target_accept is None and used != TARGET_ACCEPTS[0]:
                how += f" This is a second run, at target_accept {used:g}, because the first diverged."
        elif any(h.kind != "fixed" for h in self.model.hyperparameters):
            how = "The hyperparameters were optimised, so the intervals leave out the doubt about them."
        else:
            how = "Every hyperparameter is fixed, so the posterior is exact."
        categories = [
            f"{c.name} is categorical, with {len(c.levels)} categories." for c in self._observations.inputs if c.levels
        ]
        return [how, *categories, *self.model.notes(self._observations, self._data)]

    def project(self, formula: str, over: Any = None, *, weights: Any = None) -> Projection:
        """The formula's best coefficients over a target.

        Args:
            formula: Linear in its coefficients, such as "y ~ x + I(x**2)".
            over: Frozen SciPy distributions by input, a table of target rows, or None for the observed rows.
            weights: For target rows: the name of their weight column, or a number for each.
        """
        return Projection(self, Question.ask(self._observations, formula, over, weights))

    @single_blas_thread
    def predict(self, rows: Any, level: float = 0.95) -> pd.DataFrame:
        """At each row, f's `mean`, `sd`, `lower` and `upper`, and `y_lower` and `y_upper` for a new measurement."""
        require_between("level", level, 0, 1)
        x = self._observations.encode(self._observations.read_rows(rows))
        draws = self._posterior.spread(_PREDICTION_DRAWS)
        factors, chances = self.model.noise_factors()
        # Each draw takes one of the noise factors, in proportion to their chances.
        shares = (np.arange(max(len(draws), 200)) * 0.6180339887498949 + 0.5) % 1
        factor = factors[np.searchsorted(np.cumsum(chances), shares).clip(max=len(factors) - 1), None]
        cycle = np.arange(len(factor) if len(factors) > 1 else len(draws)) % len(draws)
        parts = []
        for part in chunks(len(x), 1024):
            f = self._posterior.pointwise(x[part], draws)
            noise = self._posterior.noise_sd(x[part], draws[cycle], factor[: len(cycle)])
            y = Mixture(f.means[cycle], f.variances[cycle] + noise**2)
            parts.append(np.column_stack([f.mean, f.sd, *f.interval(level), *y.interval(level)]))
        index = rows.index if isinstance(rows, pd.DataFrame) else None
        return pd.DataFrame(np.vstack(parts), index, ["mean", "sd", "lower", "upper", "y_lower", "y_upper"])

    def check(self) -> pd.DataFrame:
        """Sampling against closed forms: `sampled`, `closed_form`, `z` in Monte Carlo standard errors, and `ok`."""
        from bestline.checks import check_fit

        return check_fit(self)

    def log_evidence(self) -> float:
        """log p(y | hyperparameters) of a `weight-prior` or `gp` fit whose hyperparameters are fixed or optimised."""
        from bestline.exact import log_evidence

        return log_evidence(self)

    def loo(self) -> Any:
        """ArviZ's leave-one-out estimate, per row, with Pareto k."""
        from bestline.predictive import loo

        return loo(self)

    def loo_pit(self) -> pd.Series:
        """Where each row falls in its leave-one-out predictive distribution; uniform if the model is right."""
        from bestline.predictive import loo_pit

        return loo_pit(self)

    def predictive(self, *, prior: bool = False) -> Any:
        """A DataTree with simulated responses at the observed inputs, for ArviZ's predictive checks."""
        from bestline.predictive import predictive_tree

        return predictive_tree(self, prior)

    def plot(self, kind: str = "fit") -> "Figure":
        """One of: fit, trace, rank, exact, loo-pit, coverage, predictive, prior-predictive."""
        from bestline.plots import plot_fit

        return plot_fit(self, kind)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the data, model and draws to one netCDF file, which `load` and ArviZ open."""
        from bestline.storage import save

        save(self, path)

    def __repr__(self) -> str:
        observations = self._observations
        title = f"{self.model.name} model of {observations.response} on {', '.join(observations.names)}"
        lines = [f"{title}: {len(observations):,} rows, seed {self.seed}.", *self.notes]
        return "\n".join([*lines, *(f"Warning: {warning}" for warning in self.warnings)])

    def _repr_html_(self) -> str:
        from html import escape

        return "".join(f"<p>{escape(line)}</p>" for line in repr(self).splitlines())


def fit(
    data: Any,
    *,
    response: str,
    inputs: Sequence[str] | None = None,
    model: str | zoo.Model = "adaptive",
    method: str = "nuts",
    seed: int | None = None,
    chains: int = 4,
    draws: int = 1000,
    tune: int = 500,
    cores: int | None = None,
    progress: bool = True,
    categorical: Sequence[str] | None = None,
    standard_errors: str | None = None,
    target_accept: float | None = None,
) -> Fit:
    """Infer f in `response` = f(`inputs`) + noise.

    Args:
        data: A path, a pandas or Polars frame, or a dict of arrays.
        response: The column to explain.
        inputs: The columns that f depends on; by default, all the others.
        model: "adaptive", "gp", "polynomial", "weight-prior", or a model object.
        method: "nuts" samples the hyperparameters; "optimize" takes their best values.
        seed: One seed gives one result, whatever `cores` is.
        chains: Independent NUTS chains.
        draws: Kept draws per chain.
        tune: Warm-up draws per chain.
        cores: Chains to run at once; by default, one per core.
        progress: Whether to show progress on standard error.
        categorical: Inputs to treat as categories although they hold numbers.
        standard_errors: A column of known standard errors, to which the model adds any further noise.
        target_accept: Nearer 1 gives smaller steps and fewer divergences; by default 0.9, then 0.99 if that diverges.
    """
    model = zoo.resolve(model)
    settings = Settings.checked(method, seed, chains, draws, tune, target_accept)
    return fit_observations(
        observe(data, response, inputs, categorical, standard_errors), model, settings, cores, progress
    )


@single_blas_thread
def fit_observations(
    observations: Observations, model: zoo.Model, settings: Settings, cores: int | None = 1, progress: bool = False
) -> Fit:
    from joblib import cpu_count

    cores = cpu_count() if cores is None else require_integer("cores", cores, 1, 4096)
    data = model.prepare(observations.sorted)
    draws = infer(model, observations.sorted, data, settings, min(cores, settings.chains), progress)
    return Fit(model, observations, data, settings, draws)
