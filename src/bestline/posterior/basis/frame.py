"""A basis, a family and effects on one table, and the Gaussian approximation to their likelihood."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bestline.basics import limits
from bestline.basics.batches import chunks
from bestline.data.censoring import limits_of
from bestline.data.observations import Observations
from bestline.effects import Effect, EffectSpec, effects_of
from bestline.effects.input_errors import InputErrors, Predictors, predictors_of
from bestline.families import censoring
from bestline.families.base import Family
from bestline.linalg.covariance import Covariance
from bestline.linalg.table import steady
from bestline.posterior.basis.known_errors import known_errors
from bestline.terms import noise
from bestline.terms.term_list import TermList

# Variables by name, for a standardised response, each a vector. Any draws are on a leading axis.
type Point = dict[str, np.ndarray]
_STEP = 0.01


@dataclass(frozen=True)
class Design:
    """All that is fixed before sampling. The link is `centre` + `unit` × the curve, which is also the user's scale."""

    curve: TermList
    noise: noise.Noise
    centre: Any
    unit: Any


@dataclass(frozen=True)
class Scatter:
    """How the rows scatter about f. `size` is each sorted row's, as its family takes it."""

    family: Family
    size: np.ndarray
    # That of a new measurement, and the sd of any error that its replicates would share.
    new_size: tuple[float, float]
    effects: tuple[EffectSpec, ...]
    noisy_inputs: tuple[Predictors, ...]

    @classmethod
    def of(cls, data: Observations, design: Design) -> Self:
        family = data.family
        if family.has_units:
            size, new_size = known_errors(data, design.unit)
        else:
            size = data.sizes
            new_size = (float(np.quantile(data.sizes, 0.5, method="lower")), 0.0)
        return cls(family, steady(size), new_size, effects_of(data, design.curve), predictors_of(data, design.curve))


class Working(NamedTuple):
    """Each row as a Gaussian measurement of its link, with variance `fixed` + `scaled` × scale²."""

    response: np.ndarray
    fixed: np.ndarray
    scaled: np.ndarray


class ModelFrame:
    """Observations under a design. Without a `scatter`, today's rules choose one for them."""

    def __init__(self, data: Observations, design: Design, scatter: Scatter | None = None) -> None:
        self.data, self.design = data, design
        self.scatter = scatter or Scatter.of(data, design)
        self.family = self.scatter.family
        self.size = self.scatter.size
        # A standardised response is centred already.
        self.y = steady((data.y - design.centre) / design.unit) if self.family.has_units else data.y
        self.link_centre = 0.0 if self.family.has_units else float(design.centre)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, positions: np.ndarray | slice) -> Self:
        chosen = np.arange(*positions.indices(len(self))) if isinstance(positions, slice) else positions
        if len(chosen) == len(self):
            return self
        return type(self)(self.data.take(chosen), self.design, replace(self.scatter, size=self.size[chosen]))

    def under(self, design: Design) -> Self:
        return type(self)(self.data, design, self.scatter)

    def at(self, point: Point) -> Self:
        """With the family's shape as these draws have it."""
        if not self.family.shapes:
            return self
        shaped = copy(self)
        shaped.family = self.family.at(point)
        return shaped

    @property
    def is_normal(self) -> bool:
        """Whether each response is its link plus normal noise."""
        return self.family.has_units and self.family.is_exponential and self.limits is None

    @property
    def is_conjugate(self) -> bool:
        """Whether the weights are Gaussian given the hyperparameters."""
        return self.is_normal and not self.input_errors and self.design.curve.has_normal_weights

    @cached_property
    def limits(self) -> np.ndarray | None:
        return limits_of(self.y, self.data.sides) if "censored" in self.data.by_row else None

    @cached_property
    def half_widths(self) -> np.ndarray:
        return self.data.half_widths / self.design.unit

    @cached_property
    def effects(self) -> list[Effect]:
        return [spec.on(self.data, self.design.curve) for spec in self.scatter.effects]

    @cached_property
    def input_errors(self) -> InputErrors | None:
        predictors = self.scatter.noisy_inputs
        return InputErrors(self.data, self.design.curve, self.design.noise, predictors) if predictors else None

    @property
    def parts(self) -> list[Effect | InputErrors]:
        """Those that have hyperparameters of their own."""
        return [*self.effects, self.input_errors] if self.input_errors else [*self.effects]

    @cached_property
    def features(self) -> np.ndarray:
        if self.input_errors:
            return self.input_errors.expected_features
        x, curve, remedy = self.data.x, self.design.curve, "Use fewer inputs, or a sample of the rows."
        limits.require_at_most("rows times features of the curve", len(x) * curve.size, 2 * limits.CELLS, remedy)
        return np.vstack([curve.features(x[part]) for part in chunks(len(x))])

    @cached_property
    def noise_terms(self) -> np.ndarray:
        return self.design.noise.terms(self.design.curve, self.data.x, self.features)

    @cached_property
    def units(self) -> dict[str, Any]:
        """What takes each variable that has units to the user's."""
        unit = float(self.design.unit)
        return {"noise_sd": unit} | {name: each for effect in self.effects for name, each in effect.units(unit).items()}

    def standardised(self, values: Point) -> Point:
        """Of draws in the user's units, those that f and the scatter about it depend on. An empty one may be absent."""
        count = len(values["weights"])
        units = self.units

        def joined(*names: str) -> np.ndarray:
            present = (values[name].reshape(count, -1) / units.get(name, 1) for name in names if name in values)
            return np.hstack([np.zeros((count, 0)), *present])

        names = ["weights", "weight_sd", *self.family.shapes, *self.kept_effects]
        for part in self.parts:
            names += part.labels(self.data.labels)
        point = {name: joined(name) for name in names} | {"turns": joined("turn_below", "turn_above")}
        if scale := self.family.scale:
            point[scale.name] = joined(scale.name)
            point["noise_coefficients"] = joined(*self.design.noise.labels(self.data.labels))
        return point

    @property
    def kept_effects(self) -> list[str]:
        return [f"{effect.name}_effects" for effect in self.effects if effect.is_kept]

    def growth(self, point: Point, terms: np.ndarray | None = None) -> np.ndarray:
        """The factor by which the family's scale differs from its usual one, at the rows or at other noise `terms`."""
        terms = self.noise_terms if terms is None else terms
        if not self.family.scale:
            return np.ones(len(terms))
        return np.exp(point["noise_coefficients"] @ terms.T)

    def level(self, point: Point) -> np.ndarray:
        return point[self.family.scale.name] if self.family.scale else np.ones_like(point["turns"][..., :1])

    def scale(self, point: Point) -> np.ndarray:
        return self.level(point) * self.growth(point)

    def effects_variance(self, point: Point, growth: np.ndarray, x: np.ndarray | None = None) -> Any:
        """At the rows or at `x`; None without effects."""
        each = [e.variance(np, e.loadings if x is None else e.loadings_at(x), point, growth) for e in self.effects]
        return sum(each) if each else None

    def curve(self, point: Point) -> np.ndarray:
        """Each row's link, without its random effects."""
        link = self.link_centre + point["weights"] @ self.features.T
        return link + self.family.centring(self.effects_variance(point, self.growth(point))) if self.effects else link

    def log_density(self, link: np.ndarray, scale: Any) -> np.ndarray:
        count = self.family.count(self.y, self.size)
        return censoring.log_density(self.family, count, link, scale, self.size, self.data.sides, self.half_widths)

    def recorded(self, y: np.ndarray, chosen: Any = slice(None)) -> np.ndarray:
        """Simulated responses of the `chosen` rows, as far as their limits let them be seen."""
        if self.limits is None:
            return y
        # A row between two limits is taken as one of a grid of such intervals.
        middle, width = self.y[chosen], 2 * self.half_widths[chosen]
        steps = np.round((y - middle) / width.clip(1e-300))
        steps = steps if self.family.has_units else np.maximum(steps, np.floor(-middle / width.clip(1e-300)) + 1)
        return np.where(width > 0, middle + width * steps, y.clip(*self.limits[:, chosen]))

    def working(self, link: np.ndarray, scale: Any) -> Working:
        mean, derivative = self.family.mean(link), self.family.derivative(link)
        fixed, scaled = self.family.variances(mean, self.size)
        if self.input_errors:
            fixed = fixed + self.input_errors.variance(link)
        fixed, scaled = fixed / derivative**2, scaled / derivative**2
        if self.family.is_exponential and self.limits is None:
            return Working(link + (self.y - mean) / derivative, fixed, scaled)
        # The score, in sds of the link, by differences. A censored row says the less, the further past its limit f is.
        sd = np.sqrt(fixed + scaled * scale**2)
        below, here, above = (self.log_density(link + side * _STEP * sd, scale) for side in (-1, 0, 1))
        score = (above - below) / (2 * _STEP)
        curvature = (2 * here - above - below) / _STEP**2
        share = np.where(self.data.is_censored, np.maximum(curvature, np.abs(score).clip(2e-6, 1) / 2), 1)
        return Working(link + sd * score / share, fixed / share, scaled / share)

    def about(self, link: np.ndarray, point: Point) -> Working:
        return self.at(point).working(link, self.scale(point))

    def covariance(self, working: Working, point: Point) -> Covariance:
        from scipy.sparse import block_diag, hstack

        growth = self.growth(point)
        variance = working.fixed + working.scaled * (self.level(point) * growth) ** 2
        if not self.effects:
            return Covariance(variance)
        loadings, roots = zip(*(e.matrices(*e.prior(np, e.arrays(), point, growth)) for e in self.effects))
        return Covariance(variance, hstack(loadings, "csr"), block_diag(roots, "csr"))
