"""Version 1 of `general`: cosine features on a link's scale, for families, groups, serial noise and input errors."""

from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from bestline.basics.alerts import Alert
from bestline.compat.general import priors
from bestline.compat.general.design import Design
from bestline.compat.general.posterior import GeneralPosterior
from bestline.compat.priors import Hierarchical, Prior
from bestline.data.observations import Observations
from bestline.zoo.base import Model, Values
from bestline.zoo.default.model import General, Straight


@dataclass(frozen=True)
class GeneralData:
    """`sizes` says how many numbers each hyperparameter has."""

    design: Design
    sizes: np.ndarray


@dataclass(frozen=True, eq=False)
class FirstGeneral(Hierarchical[GeneralData]):
    """Its settings were found from the rows: their `family`, and the `names` of the hyperparameters that they need."""

    family: str = "gaussian"
    names: tuple[str, ...] = ()
    name = "general"
    data_type = GeneralData
    tolerated_divergences = 0.0025
    is_curved: ClassVar[bool] = True

    @property
    def hyperparameters(self) -> tuple[Prior, ...]:
        return priors.chosen(self.names, self.family)

    def suited(self, observations: Observations) -> Model:
        """Any new fit, as in `calibrate`, is by the model that replaced this one."""
        return General() if self.is_curved else Straight()

    def _never(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"Version 1 of the {self.name} model is only for saved fits.")

    _prepare = optimize = density = reported = _never

    def _sizes(self, data: GeneralData) -> dict[str, int]:
        return {h.name: int(size) for h, size in zip(self.hyperparameters, data.sizes)}

    def units(self, data: GeneralData) -> Values:
        return {
            h.name: np.full(size if h.dimension else (), priors.unit_of(h.name, data.design))
            for h, size in zip(self.hyperparameters, self._sizes(data).values())
        }

    def _at(self, data: GeneralData, values: Values) -> np.ndarray:
        scaled = self.scaled(data, values)
        parts = (np.log(scaled[h.name]) if h.positive else scaled[h.name] for h in self.hyperparameters)
        return np.column_stack(list(parts))

    def posterior(self, observations: Observations, data: GeneralData, values: Values) -> GeneralPosterior:
        at, weights = self._at(data, values), values["weights"]
        at = np.repeat(at, len(weights) // len(at), axis=0)
        return GeneralPosterior(observations, data.design, priors.parts(self._sizes(data)), at, weights)

    def draw_prior(self, data: GeneralData, rng: np.random.Generator) -> Values:
        values = super().draw_prior(data, rng)
        sds = np.exp(priors.powers(self._sizes(data), data.design) @ np.r_[self._at(data, values)[0], 1])
        return values | {"weights": rng.normal(0, sds)[None]}

    def expose(self, observations: Observations, data: GeneralData, values: dict[str, Any]) -> None:
        from bestline.compat.general.exposed import expose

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
class FirstStraight(FirstGeneral):
    """With f a line on the link's scale: the classical GLM, mixed model, or regression with serial noise."""

    name = "straight"
    is_curved = False
