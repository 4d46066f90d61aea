"""`adaptive`, the default model for every kind of rows, and `straight`, which is that model with lines alone."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bestline.basics import limits
from bestline.basics.errors import InputError, require_between, require_integer
from bestline.basics.progress import step
from bestline.basics.threads import graphs
from bestline.data.observations import Observations
from bestline.parts.curve.selection import MOST_FEATURES
from bestline.parts.families import family_of
from bestline.posterior.basis.posterior import BasisPosterior
from bestline.zoo.base import Model, Values, as_data
from bestline.zoo.default import sampled
from bestline.zoo.default.frame import SampledFrame
from bestline.zoo.default.pilot import Pilot, pilot

if TYPE_CHECKING:
    from bestline.compiling.affine import Affine
    from bestline.compiling.density import Density

_EXACT_ROWS = 500


@dataclass(frozen=True, eq=False)
class Adaptive(Model[Pilot]):
    """The default model, for every kind of rows.

    Args:
        response_mean: With `response_sd`, fixes a Gaussian response's scale instead of taking it from the data.
        response_sd: The sd that goes with `response_mean`.
        exact_rows: A table of more rows than this, 500 by default, may be summarised.
        basis_size: The most features. Every input keeps its lines and polynomials, however few this is.

    Raises:
        InputError: If a setting is out of its range, or only one of the first two is given.

    Example:
        >>> bestline.Adaptive(basis_size=100).basis_size
        100
    """

    response_mean: float | None = as_data()
    response_sd: float | None = as_data()
    exact_rows: int | None = as_data(kw_only=True)
    basis_size: int | None = as_data(kw_only=True)
    name = "adaptive"
    version = 3
    takes_effects = True
    data_type = Pilot
    takes_standard_errors = True
    incidental = (
        "weights",
        "weight_sd",
        "log_nonlinearity",
        "log_sizes",
        "turns",
        "local_size",
        "noise_coefficients",
        "group2_effects",
        "group3_effects",
    )
    untraced = ("weight_sd", "local_size")
    tolerated_divergences = 0.0025
    nutpie: ClassVar = {"maxdepth": 8}
    # Most coordinates are standard normal, and this integrator follows those exactly. Their U-turn comes at a time of
    # π, which doubling can overshoot to 2π, though a little less than π already gives nearly independent draws.
    nutpie_shortcuts: ClassVar = {"exact_normal_trajectory": True, "target_integration_time": 2.4, "mindepth": 3}
    tune = 200
    is_curved: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if (self.response_mean is None) != (self.response_sd is None):
            raise InputError("Give response_mean and response_sd together, or neither.")
        if self.ignores_response:
            require_between("response_mean", self.response_mean, -np.inf)
            require_between("response_sd", self.response_sd)
        for name in ("exact_rows", "basis_size"):
            if getattr(self, name) is not None:
                require_integer(name, getattr(self, name), 4, limits.EXACT_ROWS)

    @property
    def hyperparameters(self) -> tuple:
        """None that a user sets: its priors are in its graph."""
        return ()

    @property
    def has_free_hyperparameters(self) -> bool:
        return True

    @property
    def ignores_response(self) -> bool:
        return self.response_sd is not None

    @property
    def takes_families(self) -> bool:
        """A fixed `response_sd` says that the response is continuous."""
        return not self.ignores_response

    def suited(self, observations: Observations) -> Self:
        if self.ignores_response and not family_of(observations).has_units:
            raise InputError("response_mean and response_sd are for the gaussian family. Leave them out.")
        return self

    def _prepare(self, observations: Observations) -> Pilot:
        y = (family := family_of(observations)).bulk(observations.y)
        centre, unit = y.mean() if self.response_mean is None else self.response_mean, self.response_sd or y.std()
        if not family.has_units:
            centre, unit = family.link(np.average(y, weights=observations.by_row["size"])), 1.0
        sizes = {"exact_rows": self.exact_rows or _EXACT_ROWS, "most_features": self.basis_size or MOST_FEATURES}
        with step("Choosing the features by a pilot fit"):
            return pilot(observations, centre, unit, is_curved=self.is_curved, **sizes)

    def units(self, data: Pilot) -> Values:
        return {}

    @staticmethod
    def _exact_rows(observations: Observations, data: Pilot) -> SampledFrame:
        rows = SampledFrame(observations, data.design)
        return rows.take(data.summary.exact.astype(int)) if data.summary else rows

    def density(self, observations: Observations, data: Pilot) -> "Density":
        rows = self._exact_rows(observations, data)
        mode = np.split(data.mode, np.cumsum([len(labels) for labels in rows.labels.values()]))
        return sampled.density(rows, data.approximation, data.summary, dict(zip(rows.labels, mode)))

    def preconditioner(self, observations: Observations, data: Pilot, density: "Density") -> "Affine | None":
        return sampled.preconditioner(self._exact_rows(observations, data), data.approximation, data.summary, density)

    def reported(self, observations: Observations, data: Pilot, density: "Density", positions: np.ndarray) -> Values:
        rows = SampledFrame(observations, data.design)
        found, units = (
            density.report(positions, [*filter(rows.labels.get, rows.labels), "weight_sd", *rows.kept_effects]),
            rows.units,
        )
        found |= rows.named(np, found)
        return {name: (v if v[0].size > 1 else v.ravel()) * units.get(name, 1) for name, v in found.items()}

    def optimize(self, observations: Observations, data: Pilot) -> Values:
        density = self.density(observations, data)
        return self.reported(observations, data, density, density.start[None])

    def complete(
        self, observations: Observations, data: Pilot, posterior: Any, total: int, rng: np.random.Generator
    ) -> Values:
        """Laplace's approximation to the weights, which is exact for a Gaussian response; and the turns' prior."""
        density = self.density(observations, data)
        drawn = [name.startswith(("weights", "turns")) or "_effects" in name for name in density.starts]
        is_drawn = np.repeat(drawn, [np.size(start) for start in density.starts.values()])[: density.kept]
        # In opposite pairs, so that their mean is exact.
        scores = np.repeat(rng.standard_normal(((total + 1) // 2, density.kept)), 2, axis=0)[:total]
        positions = density.start[: density.kept] + is_drawn * scores * np.resize([1, -1], total)[:, None]
        return self.reported(observations, data, density, positions)

    def posterior(self, observations: Observations, data: Pilot, values: Values) -> BasisPosterior:
        rows = SampledFrame(observations, data.design)
        point = rows.standardised(values)
        return BasisPosterior(
            observations, data.design, rows.scatter, rows.lifted(point), data.summary, is_straight=not self.is_curved
        )

    def expose(self, observations: Observations, data: Pilot, values: dict[str, Any]) -> None:
        from bestline.zoo.default.pymc_model import expose

        expose(observations, data, SampledFrame(observations.sorted, data.design).units.get("time_scale", 1.0))

    def declared_priors(self, observations: Observations, data: Pilot, values: Values, *, in_units: bool) -> Values:
        from bestline.zoo.default.pymc_model import log_priors

        with graphs():
            return log_priors(self.pymc_model(observations, data), values, in_units=in_units)

    def sample_prior(self, observations: Observations, data: Pilot, count: int, rng: np.random.Generator) -> Values:
        """Of all that `posterior` takes."""
        from bestline.zoo.default.pymc_model import prior_draws

        with graphs():
            names = [*SampledFrame(observations, data.design).labels, "weight_sd"]
            return prior_draws(self.pymc_model(observations, data), names, count, rng)

    def prior_replicates(
        self, observations: Observations, data: Pilot, rows: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        prior = self.posterior(observations, data, self.sample_prior(observations, data, count, rng))
        return prior.replicates(rows, np.arange(count), rng)

    def kept_coordinates(self, observations: Observations, data: Pilot) -> list[str]:
        rows = SampledFrame(observations, data.design)
        each = [name if len(of) == 1 else f"{name}[{label}]" for name, of in rows.labels.items() for label in of]
        return [] if rows.effects else each

    def coordinates(self, observations: Observations, data: Pilot) -> dict[str, tuple[str, list]]:
        rows = SampledFrame(observations.sorted, data.design)
        labels = rows.labels | {name: each for members in rows.members.values() for name, each in members.items()}
        found = {
            name: ("input" if each == observations.labels else f"{name}_of", each) for name, each in labels.items()
        }
        return found | dict.fromkeys(("weights", "weight_sd"), ("feature", labels["weights"]))


@dataclass(frozen=True, eq=False)
class Straight(Adaptive):
    """With f a line on the link's scale: the classical GLM, mixed model, or regression with serial noise."""

    name = "straight"
    is_curved = False
