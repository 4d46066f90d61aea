"""`general`, the fast form of the scripts in models/ for yes or no, counts, groups, serial noise and input errors."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bestline.basics.alerts import Alert
from bestline.data.observations import Observations
from bestline.likelihood import joint
from bestline.zoo.base import Model, Values
from bestline.zoo.general import priors
from bestline.zoo.general.arrays import as_rows
from bestline.zoo.general.design import Design
from bestline.zoo.general.pilot import Pilot, hidden, pilot
from bestline.zoo.general.posterior import GeneralPosterior
from bestline.zoo.priors import Hyperparameter

if TYPE_CHECKING:
    from bestline.compiling.density import Density


@dataclass(frozen=True)
class GeneralData:
    """`sizes` says how many numbers each hyperparameter has."""

    design: Design
    sizes: np.ndarray
    pilot: Pilot


@dataclass(frozen=True, eq=False)
class General(Model[GeneralData]):
    """Its settings are found from the rows: their `family`, and the `names` of the hyperparameters that they need."""

    family: str = "gaussian"
    names: tuple[str, ...] = ()
    name = "general"
    data_type = GeneralData
    takes_standard_errors = True
    tolerated_divergences = 0.0025
    max_depth = 8
    is_curved: ClassVar[bool] = True

    @property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return priors.chosen(self.names, self.family)

    def design(self, observations: Observations) -> Design:
        return Design.of(observations, is_curved=self.is_curved)

    def suited(self, observations: Observations) -> Self:
        self.require_response(observations)
        names = tuple(priors.labelled(observations, self.design(observations)))
        return replace(self, family=str(observations.structure.family), names=names)

    def _prepare(self, observations: Observations) -> GeneralData:
        design = self.design(observations)
        labels = priors.labelled(observations, design)
        sizes = {h.name: len(labels[h.name]) for h in self.hyperparameters}
        rows, tables = (
            as_rows(observations, design, priors.parts(sizes)),
            priors.tables(self.hyperparameters, sizes, design),
        )
        return GeneralData(design, np.array(list(sizes.values())), pilot(rows, *tables))

    def _sizes(self, data: GeneralData) -> dict[str, int]:
        return {h.name: int(size) for h, size in zip(self.hyperparameters, data.sizes)}

    def _prior(self, data: GeneralData) -> joint.Prior:
        table, powers = priors.tables(self.hyperparameters, self._sizes(data), data.design)
        return joint.Prior(table, powers, np.array(data.pilot.information), np.array(data.pilot.pull))

    def units(self, data: GeneralData) -> Values:
        return {
            h.name: np.full(size if h.dimension else (), priors.unit_of(h.name, data.design))
            for h, size in zip(self.hyperparameters, self._sizes(data).values())
        }

    def _at(self, data: GeneralData, values: Values) -> np.ndarray:
        scaled = self.scaled(data, values)
        parts = (np.log(scaled[h.name]) if h.positive else scaled[h.name] for h in self.hyperparameters)
        return np.column_stack(list(parts))

    def _reported(self, data: GeneralData, free: Values) -> Values:
        units = self.units(data)
        values = {h.name: h.default(np, free[h.random_name]) * units[h.name] for h in self.hyperparameters}
        scores = np.ascontiguousarray(free["weights_z"])
        return values | {"weights": joint.weights_at(self._prior(data), self._at(data, values), scores)}

    def _mode(self, data: GeneralData) -> Values:
        parts, units = np.split(data.pilot.mode, np.cumsum(data.sizes[:-1], dtype=int)), self.units(data)
        mode = {h.random_name: part.reshape(units[h.name].shape) for h, part in zip(self.hyperparameters, parts)}
        return mode | {"weights_z": np.zeros(len(data.pilot.pull))}

    def density(self, observations: Observations, data: GeneralData) -> "Density":
        from bestline.compiling.density import Density
        from bestline.likelihood.entry import ENTRY, packed

        rows = as_rows(observations, data.design, priors.parts(self._sizes(data)), data.pilot.guide)
        table, arrays = packed(rows, self._prior(data))
        return Density(ENTRY, table, arrays, self._mode(data), lambda free: self._reported(data, free), hidden(rows))

    def optimize(self, observations: Observations, data: GeneralData) -> Values:
        return self._reported(data, {name: value[None] for name, value in self._mode(data).items()})

    def complete(self, data: GeneralData, posterior: Any, total: int, rng: np.random.Generator) -> Values:
        """Laplace's approximation to the weights, which is exact for a Gaussian response with exact inputs."""
        scores = rng.standard_normal((total, len(data.pilot.pull)))
        return {"weights": joint.weights_at(self._prior(data), np.repeat(posterior.at, total, axis=0), scores)}

    def posterior(self, observations: Observations, data: GeneralData, values: Values) -> GeneralPosterior:
        at, weights = self._at(data, values), values["weights"]
        at = np.repeat(at, len(weights) // len(at), axis=0)
        return GeneralPosterior(observations, data.design, priors.parts(self._sizes(data)), at, weights)

    def prior_weights(self, data: GeneralData, values: Values, rng: np.random.Generator) -> Values:
        return {"weights": rng.normal(0, np.exp(self._prior(data).powers @ np.r_[self._at(data, values)[0], 1]))[None]}

    def expose(self, observations: Observations, data: GeneralData, values: dict[str, Any]) -> None:
        from bestline.zoo.general.exposed import expose

        expose(observations, data.design, values)

    def coordinates(self, observations: Observations, data: GeneralData) -> dict[str, tuple[str, list]]:
        labels, features = priors.labelled(observations, data.design), data.design.described(observations.labels)
        terms = {h.name: (f"{h.name}_of", labels[h.name]) for h in self.hyperparameters if h.dimension == "term"}
        weights = {"weights": ("feature", [feature.label for feature in features])}
        return super().coordinates(observations, data) | terms | weights

    def warnings(self, data: GeneralData, values: Values, posterior: Any) -> list[Alert]:
        from bestline.question.separation import separation

        seen = posterior.observations
        return separation(seen, np.column_stack([np.ones(len(seen)), data.design.working(np, seen.x)]), "the inputs")

    def notes(self, observations: Observations, data: GeneralData) -> list[str]:
        structure, design, response = observations.structure, data.design, observations.response
        per = f"per unit of {structure.exposure}" if isinstance(structure.exposure, str) else "per unit of exposure"
        meaning = {
            "binomial": f"f is the chance that one trial counts in {response}."
            if structure.trials
            else f"f is the chance that {response} is {repr(observations.success) if observations.success else 1}.",
            "count": f"f is the mean count{f' {per}' * bool(structure.exposure)}, allowing for overdispersion.",
        }
        notes = [meaning[self.family]] if self.family in meaning else []
        if structure.groups:
            notes.append(
                f"f is the average over groups like these {len(observations.group_labels):,} of {structure.groups}."
            )
        if structure.time:
            notes.append(f"The noise is correlated along {structure.time}, and f leaves that noise out.")
        if structure.input_errors:
            notes.append(f"f and the target are in terms of the true {', '.join(structure.input_errors)}.")
        for column, frequency in design.seasons:
            notes.append(
                f"f has a cycle along {observations.labels[int(column)]}, of length {2 * np.pi / frequency:.4g}."
            )
        if not self.is_curved:
            notes.append("f is a line in the inputs as they were given, whatever terms a formula makes of them.")
        if self.is_curved and len(observations.inputs) > 1 and not len(design.products):
            notes.append("With so many inputs and categories, f has no interactions between them.")
        return notes


@dataclass(frozen=True, eq=False)
class Straight(General):
    """With f a line on the link's scale: the classical GLM, mixed model, or regression with serial noise."""

    name = "straight"
    is_curved = False
