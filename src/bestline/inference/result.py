"""The frozen record of a fit, which is all that later layers see of it."""

import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from bestline.basics import limits
from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError, require_between, require_integer, unknown
from bestline.data.data_checks import data_checks
from bestline.data.observations import Observations
from bestline.inference.health import Health
from bestline.posterior.contracts import Posterior
from bestline.zoo.base import Model, Values

# nutpie's names for the statistics we keep, and the ones that ArviZ looks for.
STATISTICS = {
    "diverging": "diverging",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
    "energy": "energy",
    "logp": "lp",
}
METHODS = ("nuts", "optimize")
# Unless the user sets it, target_accept is the first, and then the second for any chain that diverged.
TARGET_ACCEPTS = (0.9, 0.99)


@dataclass(frozen=True)
class Settings:
    """All that decides the draws, given a model and data."""

    method: str
    seed: int
    chains: int
    draws: int
    # None leaves it to the model, until that is known.
    tune: int | None
    target_accept: float | None

    @classmethod
    def checked(
        cls, method: str, seed: int | None, chains: int, draws: int, tune: int | None, target_accept: float | None
    ) -> Self:
        if method not in METHODS:
            raise unknown("method", method, METHODS)
        settings = cls(
            method,
            secrets.randbelow(10**9) if seed is None else require_integer("seed", seed, 0, 2**63 - 1),
            require_integer("chains", chains, 1, limits.CHAINS),
            require_integer("draws", draws, 10, limits.DRAWS),
            None if tune is None else require_integer("tune", tune, 10, limits.DRAWS),
            None if target_accept is None else require_between("target_accept", target_accept, 0, 1),
        )
        limits.require_at_most("draws in all chains", settings.total, limits.DRAWS, "Use fewer chains or draws.")
        return settings

    @property
    def total(self) -> int:
        return self.chains * self.draws

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each use, so that no result depends on the order of calls."""
        return np.random.default_rng([self.seed, *purpose.encode()])


@dataclass(frozen=True)
class Layout:
    """How the trace shows the variables. `Model` explains the last two."""

    # The dimension and labels of each variable that is a vector.
    labels: dict[str, tuple[str, list]] = field(default_factory=dict)
    fixed: tuple[str, ...] = ()
    incidental: tuple[str, ...] = ()
    untraced: tuple[str, ...] = ()


@dataclass(frozen=True)
class Draws:
    """`values` are in the user's units and `free` in the sampler's. Unsampled hyperparameters may have one draw."""

    values: Values
    free: Values = field(default_factory=dict)
    statistics: dict[str, np.ndarray] = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)


@dataclass(frozen=True, eq=False)
class Result(ABC):
    """A posterior over f, and where it came from."""

    observations: Observations
    settings: Settings
    draws: Draws
    # As it was saved, so that projecting a loaded fit need not import ArviZ.
    known_health: Health | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def maker(self) -> str:
        """The model, as a sentence would name it."""

    @cached_property
    @abstractmethod
    def posterior(self) -> Any:
        """A `Posterior`."""

    @property
    @abstractmethod
    def sampling(self) -> str:
        """How the draws were made, in one line."""

    @property
    def decisions(self) -> list[str]:
        """What bestline read into the table, or found in it, by itself."""
        data = self.observations
        return [*data.remarks, *(note for each in data.inputs if not each.levels for note in each.notes)]

    @property
    @abstractmethod
    def notes(self) -> list[str]:
        """The `decisions`, among the standing explanations."""

    @property
    def whole(self) -> "Result":
        """The fit, of which this may be only a view."""
        return self

    @property
    def variables(self) -> Values:
        """The sampled variables that tables and plots show."""
        return self._without(*self.draws.layout.incidental)

    def _without(self, *names: str) -> Values:
        return {name: v for name, v in self.draws.values.items() if name not in {*self.draws.layout.fixed, *names}}

    @cached_property
    def health(self) -> Health | None:
        if self.known_health or not self.draws.statistics:
            return self.known_health
        return Health.of(self._without(*self.draws.layout.untraced), self.draws.statistics)

    @cached_property
    def warnings(self) -> list[Alert]:
        of_sampler = self.health.warnings if self.health else []
        return [*self.observations.warnings, *data_checks(self.observations), *of_sampler]

    def of_zoo(self, purpose: str) -> "ZooResult":
        """This result, for a `purpose` that needs more of the model than draws of f."""
        if not isinstance(self, ZooResult):
            raise InputError(
                f"{purpose} needs one of bestline's own models, and {self.maker} gives only draws of f. "
                "Use bestline.fit for that, or ArviZ on your own trace."
            )
        return self

    def with_prior(self, purpose: str) -> "ZooResult":
        """This result, for a `purpose` that needs the model's prior."""
        result = self.of_zoo(purpose)
        if not result.has_prior:
            raise InputError(
                f"{purpose} needs the prior, and another version of {self.maker} made this fit. "
                "Fit its rows again: they are in Fit.table."
            )
        return result

    def closed_form(self, purpose: str) -> "ZooResult":
        """This result, for a `purpose` that needs f to be Gaussian given the hyperparameters."""
        if not self.with_prior(purpose).posterior.is_gaussian:
            raise InputError(f"{purpose} needs a closed form, which {self.maker} does not have.")
        return self.of_zoo(purpose)

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, some of which is compiled code."""
        return {f.name: getattr(self, f.name) for f in fields(self)}


@dataclass(frozen=True, eq=False)
class ZooResult(Result):
    """The result of one of the zoo's models. Every answer comes from `f`, which owes nothing more to the model.

    `model` is today's model of that name. `data` is what it prepared, or None if another `version` made the fit.
    """

    f: Posterior
    model: Model
    version: int
    data: Any

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def maker(self) -> str:
        return f"the {self.name} model"

    @cached_property
    def posterior(self) -> Any:
        return self.f

    @property
    def has_prior(self) -> bool:
        return self.data is not None

    def posterior_at(self, values: Values) -> Any:
        return self.model.posterior(self.observations.sorted, self.data, values)

    @cached_property
    def warnings(self) -> list[Alert]:
        of_prior = self.model.warnings(self.data, self.draws.values, is_sampled=bool(self.health))
        return [*super().warnings, *of_prior, *self.f.warnings()]

    @property
    def sampling(self) -> str:
        if self.health:
            return self.health.describe()
        if self.model.has_free_hyperparameters:
            return "The hyperparameters were optimised, so the intervals leave out the uncertainty about them."
        return "Every hyperparameter is fixed, so the posterior is exact."

    @property
    def decisions(self) -> list[str]:
        return [*super().decisions, *self.whole.posterior.decisions()]

    @property
    def notes(self) -> list[str]:
        how = self.health.details() if self.health else self.sampling
        used = self.draws.statistics["target_accept"].max(axis=1) if self.health else np.zeros(0)
        if self.settings.target_accept is None and (again := np.count_nonzero(used == TARGET_ACCEPTS[-1])):
            how += (
                f" {again} of the chains had a second run, at target_accept {TARGET_ACCEPTS[-1]:g}, after divergences."
            )
        f = self.whole.posterior
        return [how, *self.observations.notes, *f.decisions(), *f.notes()]

    def seen_as(self, f: Posterior, shown: np.ndarray | None = None) -> "View":
        parts = {each.name: getattr(self, each.name) for each in fields(ZooResult)}
        parts |= {"f": f, "known_health": self.health}
        return View(**parts, fit=self.whole, shown=shown)


@dataclass(frozen=True, eq=False)
class View(ZooResult):
    """A `fit` with another f in its place, such as one group's own. That describes the sorted rows that are `shown`."""

    fit: Result
    shown: np.ndarray | None

    @property
    def whole(self) -> Result:
        return self.fit

    @cached_property
    def warnings(self) -> list[Alert]:
        return self.fit.warnings

    def with_prior(self, purpose: str) -> ZooResult:
        raise InputError(f"{purpose} is about f as a whole. Ask it of an answer for all groups, with f's cycles.")
