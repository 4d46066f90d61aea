"""`adaptive`, the default model for every kind of rows, and `straight`, which is that model with lines alone."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import special

from bestline.basics import limits
from bestline.basics.errors import InputError, require_between, require_integer
from bestline.basics.progress import step
from bestline.basics.threads import graphs
from bestline.data.observations import Observations
from bestline.posterior.basis.posterior import BasisPosterior
from bestline.terms.selection import MOST_FEATURES
from bestline.zoo.base import Model, Values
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

    response_mean: float | None = None
    response_sd: float | None = None
    _: KW_ONLY
    exact_rows: int | None = None
    basis_size: int | None = None
    name = "adaptive"
    version = 4
    takes_effects = True
    incidental = ("weights", "weight_sd", "local_size", "cell_size", "group2_effects", "group3_effects")
    untraced = ("weight_sd",)
    nutpie: ClassVar = {"maxdepth": 8}
    # Most coordinates are standard normal, and this integrator follows those exactly. Their U-turn comes at a time of
    # π, which doubling can overshoot to 2π, though a little less than π already gives nearly independent draws.
    nutpie_shortcuts: ClassVar = {"exact_normal_trajectory": True, "target_integration_time": 2.4, "mindepth": 3}
    tune = 200
    is_curved: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if (self.response_mean is None) != (self.response_sd is None):
            raise InputError("Give response_mean and response_sd together, or neither.")
        if self.response_sd is not None:
            require_between("response_mean", self.response_mean, -np.inf)
            require_between("response_sd", self.response_sd)
        for name in ("exact_rows", "basis_size"):
            if getattr(self, name) is not None:
                require_integer(name, getattr(self, name), 4, limits.EXACT_ROWS)

    @property
    def takes_families(self) -> bool:
        """A fixed `response_sd` says that the response is continuous."""
        return self.response_sd is None

    def require_suited(self, observations: Observations) -> None:
        if not self.takes_families and not observations.family.has_units:
            raise InputError("response_mean and response_sd are for the gaussian family. Leave them out.")
        super().require_suited(observations)

    def prepare(self, observations: Observations) -> Pilot:
        family = observations.family
        y = family.bulk(observations.y)
        if family.has_units:
            centre = y.mean() if self.response_mean is None else self.response_mean
            unit = self.response_sd or y.std()
        else:
            centre = family.link(np.average(y, weights=observations.sizes))
            unit = 1.0
        sizes = {"exact_rows": self.exact_rows or _EXACT_ROWS, "most_features": self.basis_size or MOST_FEATURES}
        with step("Choosing the features by a pilot fit"):
            return pilot(observations, centre, unit, is_curved=self.is_curved, **sizes)

    def density(self, observations: Observations, data: Pilot) -> "Density":
        rows = data.rows(observations)
        mode = np.split(data.mode, np.cumsum([len(labels) for labels in rows.labels.values()]))
        return sampled.density(rows, data.approximation, data.summary, dict(zip(rows.labels, mode)))

    def preconditioner(self, observations: Observations, data: Pilot, density: "Density") -> "Affine | None":
        return sampled.preconditioner(data.rows(observations), data.approximation, data.summary, density)

    def reported(self, observations: Observations, data: Pilot, density: "Density", positions: np.ndarray) -> Values:
        rows = SampledFrame(observations, data.design)
        drawn = density.report(positions, [*rows.labels, "weight_sd", *rows.kept_effects])
        drawn = {name: values.reshape(len(positions), values[0].size) for name, values in drawn.items()}
        if not data.design.curve.monotone:
            # The rows leave the turns standard normal. Their exact quantiles spare the answers a long tail's noise.
            drawn["turns"] = special.ndtri((drawn["turns"].argsort(axis=0).argsort(axis=0) + 0.5) / len(positions))
        return rows.named(drawn)

    def optimized(self, observations: Observations, data: Pilot, total: int, rng: np.random.Generator) -> Values:
        """Laplace's approximation to the weights, which is exact for a Gaussian response; and the turns' prior."""
        density = self.density(observations, data)
        drawn = [name.startswith(("weights", "turns")) or "_effects" in name for name in density.starts]
        is_drawn = np.repeat(drawn, [np.size(start) for start in density.starts.values()])[: density.kept]
        # In opposite pairs, so that their mean is exact.
        scores = np.repeat(rng.standard_normal(((total + 1) // 2, density.kept)), 2, axis=0)[:total]
        positions = density.start[: density.kept] + is_drawn * scores * np.resize([1, -1], total)[:, None]
        return self.reported(observations, data, density, positions)

    def labels(self, observations: Observations, data: Pilot) -> dict[str, tuple[str, list]]:
        rows = SampledFrame(observations.sorted, data.design)
        dimensions = {
            name: ("input" if labels == observations.labels else f"{name}_of", labels)
            for name, labels in rows.trace_labels.items()
        }
        dimensions |= dict.fromkeys(("weights", "weight_sd"), ("feature", rows.labels["weights"]))
        return dimensions | {"position": ("coordinate", sampled.coordinate_labels(rows))}

    def unconstrained(self, density: "Density", positions: np.ndarray) -> Values:
        return {"position": positions}

    def posterior(self, observations: Observations, data: Pilot, values: Values) -> BasisPosterior:
        rows = SampledFrame(observations, data.design)
        point = rows.standardised(values)
        # Without its sums, the summary of rows in groups says too little.
        summary = None if data.pooled else data.summary
        return BasisPosterior(
            observations, data.design, rows.scatter, rows.lifted(point), summary, is_straight=not self.is_curved
        )

    def pymc_model(self, observations: Observations, data: Pilot) -> Any:
        import pymc as pm

        from bestline.zoo.default.pymc_model import expose

        with graphs(), pm.Model(model=None) as model:
            expose(observations, data)
        return model

    def log_priors(self, observations: Observations, data: Pilot, values: Values, *, in_units: bool) -> Values:
        """Of each hyperparameter, by draw: the density of its value, or of the sampler's coordinate for it."""
        from bestline.zoo.default.pymc_model import log_priors

        with graphs():
            return log_priors(self.pymc_model(observations, data), values, in_units=in_units)

    def sample_prior(self, observations: Observations, data: Pilot, count: int, rng: np.random.Generator) -> Values:
        from bestline.zoo.default.pymc_model import prior_draws

        with graphs():
            return prior_draws(self.pymc_model(observations, data), count, rng)

    def prior_draws(
        self,
        observations: Observations,
        data: Pilot,
        x: np.ndarray,
        rows: np.ndarray,
        count: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        values = self.sample_prior(observations, data, count, rng)
        prior = self.posterior(observations, data, values)
        draws = np.arange(count)
        f = prior.draw(x, draws, rng) if len(x) else np.zeros((count, 0))
        return f, prior.replicates(rows, draws, rng) if len(rows) else f[:, :0]


@dataclass(frozen=True, eq=False)
class Straight(Adaptive):
    """With f a line on the link's scale: the classical GLM, mixed model, or regression with serial noise."""

    name = "straight"
    is_curved = False
