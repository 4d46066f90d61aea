"""`adaptive`, the default model for every kind of rows, and its names `general` and `straight`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bestline.basics import limits
from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError, require_between, require_integer
from bestline.basics.progress import step
from bestline.basics.threads import graphs
from bestline.data.observations import Observations
from bestline.parts.curve.features import Curve
from bestline.parts.curve.selection import MOST_FEATURES
from bestline.parts.families import family_of
from bestline.zoo.base import Model, Values, as_data
from bestline.zoo.default import sampled
from bestline.zoo.default.design import Point, Rows
from bestline.zoo.default.noise_checks import noise_warnings
from bestline.zoo.default.pilot import Pilot, pilot
from bestline.zoo.default.posterior import CurvePosterior

if TYPE_CHECKING:
    from bestline.compiling.affine import Affine
    from bestline.compiling.density import Density

_EXACT_ROWS = 500
# In sds. It is the largest of many falls, but the prior has shrunk them all.
_SURE_FALL = 3.5


@dataclass(frozen=True, eq=False)
class Adaptive(Model[Pilot]):
    """The default model, for every kind of rows.

    Args:
        response_mean: With `response_sd`, fixes a Gaussian response's scale instead of taking it from the data.
        response_sd: The sd that goes with `response_mean`.
        exact_rows: A table of more rows than this, 500 by default, may be summarised.
        basis_size: The most features. Every input keeps its lines and polynomials, however few this is.
        version: 1 and 2 give the models that this one replaced.

    Raises:
        InputError: If a setting is out of its range, or only one of the first two is given.

    Example:
        >>> bestline.Adaptive(basis_size=100).version
        3
    """

    response_mean: float | None = as_data()
    response_sd: float | None = as_data()
    exact_rows: int | None = as_data(kw_only=True)
    basis_size: int | None = as_data(kw_only=True)
    version: int = as_data(3, kw_only=True)
    name = "adaptive"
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

    def __new__(cls, *arguments: Any, version: int = 3, **settings: Any) -> Any:
        if require_integer("version", version, 1, 3) == 3:
            return super().__new__(cls)
        from bestline.compat.released import REPLACED

        return REPLACED["adaptive", version](*arguments, **settings)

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
    def _units(rows: Rows) -> dict[str, float]:
        unit = float(rows.design.unit)
        return {"noise_sd": unit} | {name: each for effect in rows.effects for name, each in effect.units(unit).items()}

    @staticmethod
    def _exact_rows(observations: Observations, data: Pilot) -> Rows:
        rows = Rows(observations, data.design)
        return rows.take(data.summary.exact.astype(int)) if data.summary else rows

    def density(self, observations: Observations, data: Pilot) -> "Density":
        rows = self._exact_rows(observations, data)
        mode = np.split(data.mode, np.cumsum([len(labels) for labels in rows.labels.values()]))
        return sampled.density(rows, data.approximation, data.summary, dict(zip(rows.labels, mode)))

    def preconditioner(self, observations: Observations, data: Pilot, density: "Density") -> "Affine | None":
        return sampled.preconditioner(self._exact_rows(observations, data), data.approximation, data.summary, density)

    def reported(self, observations: Observations, data: Pilot, density: "Density", positions: np.ndarray) -> Values:
        rows = Rows(observations, data.design)
        found, units = (
            density.report(positions, [*filter(rows.labels.get, rows.labels), "weight_sd", *rows.kept_effects]),
            self._units(rows),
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

    def posterior(self, observations: Observations, data: Pilot, values: Values) -> CurvePosterior:
        rows, count = Rows(observations, data.design), len(values["weights"])
        point: Point = {name: np.zeros((count, 0)) for name in rows.labels}
        units = self._units(rows)
        point |= {name: v.reshape(count, -1) / units.get(name, 1) for name, v in values.items()}
        return CurvePosterior(rows, point, data.summary)

    def expose(self, observations: Observations, data: Pilot, values: dict[str, Any]) -> None:
        from bestline.zoo.default.pymc_model import expose

        expose(observations, data, self._units(Rows(observations.sorted, data.design)).get("time_scale", 1.0))

    def declared_priors(self, observations: Observations, data: Pilot, values: Values, *, in_units: bool) -> Values:
        from bestline.zoo.default.pymc_model import log_priors

        with graphs():
            return log_priors(self.pymc_model(observations, data), values, in_units=in_units)

    def sample_prior(self, observations: Observations, data: Pilot, count: int, rng: np.random.Generator) -> Values:
        """Of all that `posterior` takes."""
        from bestline.zoo.default.pymc_model import prior_draws

        with graphs():
            names = [*Rows(observations, data.design).labels, "weight_sd"]
            return prior_draws(self.pymc_model(observations, data), names, count, rng)

    def prior_replicates(
        self, observations: Observations, data: Pilot, rows: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        prior = self.posterior(observations, data, self.sample_prior(observations, data, count, rng))
        return prior.replicates(rows, np.arange(count), rng)

    def kept_coordinates(self, observations: Observations, data: Pilot) -> list[str]:
        rows = Rows(observations, data.design)
        each = [name if len(of) == 1 else f"{name}[{label}]" for name, of in rows.labels.items() for label in of]
        return [] if rows.effects else each

    def coordinates(self, observations: Observations, data: Pilot) -> dict[str, tuple[str, list]]:
        rows = Rows(observations.sorted, data.design)
        labels = rows.labels | {name: each for members in rows.members.values() for name, each in members.items()}
        found = {
            name: ("input" if each == observations.labels else f"{name}_of", each) for name, each in labels.items()
        }
        return found | dict.fromkeys(("weights", "weight_sd"), ("feature", labels["weights"]))

    def warnings(self, data: Pilot, values: Values, posterior: Any) -> list[Alert]:
        from bestline.question.separation import separation

        seen, curve = posterior.observations, data.design.curve
        lines = curve.polynomials(seen.x, 1)[..., 1] if not seen.structure.is_continuous else seen.x
        found = separation(seen, np.column_stack([np.ones(len(seen)), lines]), "the inputs")
        return found + _contradictions(seen, curve) + noise_warnings(posterior.rows, posterior.typical)

    def notes(self, observations: Observations, data: Pilot) -> list[str]:
        structure, curve, response = observations.structure, data.design.curve, observations.response
        per = f"per unit of {structure.exposure}" if isinstance(structure.exposure, str) else "per unit of exposure"
        meaning = {
            "binomial": f"f is the chance that one trial counts in {response}."
            if structure.trials
            else f"f is the chance that {response} is {repr(observations.success) if observations.success else 1}.",
            "student": f"The noise is Student t, so wild rows count for little, and f is the centre of {response}.",
            "count": f"f is the mean count{f' {per}' * bool(structure.exposure)}.",
        }
        notes = [meaning[structure.family]] if structure.family in meaning else []
        if not structure.has_dispersion and (structure.family == "count" or structure.trials):
            notes.append(
                "With one row to a cell, the rows cannot show overdispersion, so the answer is the "
                f"{'Poisson' if structure.family == 'count' else 'binomial'} one. If the counts come from clusters, "
                "give a row for each."
            )
        if groupings := observations.groupings:
            counts = " and ".join(f"these {codes.max() + 1:,} of {name}" for name, codes in groupings.items())
            notes.append(f"f is the average over groups like {counts}.")
        if len(groupings) > 1:
            first, *others = groupings
            names = "".join(f", group{k + 2}_sd of {name}" for k, name in enumerate(others))
            notes.append(
                f"Leave-one-out leaves out one group of {first} at a time, while the other rows still show the effects "
                f"of {' and '.join(others)}. In the trace, group_sd is of {first}{names}."
            )
        notes += [f"f is {way} in {name}, or flat, in every draw." for name, way in structure.monotone.items()]
        if structure.time:
            notes.append(f"The noise is correlated along {structure.time}, and f leaves that noise out.")
        if structure.input_errors:
            notes.append(f"f and the target are in terms of the true {', '.join(structure.input_errors)}.")
        for column, frequency in zip(curve.seasons[:, 0].astype(int), curve.seasons[:, 1]):
            length = 2 * np.pi / frequency * (curve.warping.high - curve.warping.low)[column]
            notes.append(f"f has a cycle along {observations.labels[column]}, of length {length:.4g}.")
        if not self.is_curved:
            notes.append("f is a line in the inputs as they were given, whatever terms a formula makes of them.")
        if data.summary:
            count = len(observations) - len(data.summary.exact)
            notes.append(f"{count:,} of the {len(observations):,} rows were fitted through a second-order summary.")
        return notes


def _contradictions(seen: Observations, curve: Curve) -> list[Alert]:
    found = []
    for column, (size, *ends) in zip(curve.monotone.columns, curve.monotone.falls) if curve.monotone else ():
        own = seen.layout[int(column)][0]
        way = seen.structure.monotone[own.name]
        low, high = own.as_dates(np.array(ends)).date if own.kind == "date" else (f"{end:.3g}" for end in ends)
        message = (
            f"The rows contradict that f is {way} in {own.name}: without that constraint it "
            f"{'falls' if way == 'increasing' else 'rises'} between {low} and {high}, by {size:.0f} sds. The fit is "
            "held flat there, so its intervals can be wrong. Check the direction, or leave monotone out."
        )
        found += [Alert("not-monotone", message)] * bool(size > _SURE_FALL)
    return found


@dataclass(frozen=True, eq=False)
class General(Adaptive):
    name = "general"


@dataclass(frozen=True, eq=False)
class Straight(Adaptive):
    """With f a line on the link's scale: the classical GLM, mixed model, or regression with serial noise."""

    name = "straight"
    is_curved = False
