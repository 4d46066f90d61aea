"""The default model's parts on one table, and the Gaussian approximation to its likelihood about a given point."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bestline.basics import limits
from bestline.basics.batches import chunks
from bestline.data.censoring import limits_of
from bestline.data.observations import Observations
from bestline.linalg.covariance import Covariance
from bestline.linalg.table import steady
from bestline.parts import censoring, noise
from bestline.parts.curve import monotone, prior
from bestline.parts.curve.features import Curve
from bestline.parts.effects import Effect, effects_of
from bestline.parts.effects.input_errors import InputErrors
from bestline.parts.families import Family, family_of
from bestline.parts.variables import Given, Labels

# Variables by name, for a standardised response, each a vector. Any draws are on a leading axis.
type Point = dict[str, np.ndarray]
_STEP = 0.01


@dataclass(frozen=True)
class Design:
    """All that is fixed before sampling. The link is `centre` + `unit` × the curve, which is also the user's scale."""

    curve: Curve
    noise: noise.Noise
    centre: Any
    unit: Any


class Working(NamedTuple):
    """Each row as a Gaussian measurement of its link, with variance `fixed` + `scaled` × scale²."""

    response: np.ndarray
    fixed: np.ndarray
    scaled: np.ndarray


class Rows:
    """Observations under a design. `family` and `size` are the whole table's, if these are some of its rows."""

    def __init__(
        self, seen: Observations, design: Design, family: Family | None = None, size: np.ndarray | None = None
    ) -> None:
        self.seen, self.design, self.family = seen, design, family or family_of(seen)
        self.size = steady(self.family.sizes(seen, design.unit)) if size is None else size
        # A standardised response is centred already.
        self.y = steady((seen.y - design.centre) / design.unit) if self.family.has_units else seen.y
        self.link_centre = 0.0 if self.family.has_units else float(design.centre)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, positions: np.ndarray | slice) -> "Rows":
        chosen = np.arange(*positions.indices(len(self))) if isinstance(positions, slice) else positions
        return (
            self
            if len(chosen) == len(self)
            else Rows(self.seen.take(chosen), self.design, self.family, self.size[chosen])
        )

    def under(self, design: Design) -> "Rows":
        return Rows(self.seen, design, self.family, self.size)

    @property
    def is_normal(self) -> bool:
        """Whether each response is its link plus normal noise."""
        return self.family.has_units and self.family.is_exponential and self.limits is None

    @property
    def is_conjugate(self) -> bool:
        """Whether the weights are Gaussian given the hyperparameters."""
        return self.is_normal and not self.input_errors and not self.design.curve.monotone

    @cached_property
    def limits(self) -> np.ndarray | None:
        return limits_of(self.y, self.seen.sides) if "censored" in self.seen.by_row else None

    @cached_property
    def effects(self) -> list[Effect]:
        return effects_of(self.seen, self.design.curve)

    @cached_property
    def input_errors(self) -> InputErrors | None:
        is_noisy = np.any(self.seen.by_row.get("input_errors", 0))
        return InputErrors(self.seen, self.design.curve, self.design.noise) if is_noisy else None

    @cached_property
    def features(self) -> np.ndarray:
        if self.input_errors:
            return self.input_errors.expected_features
        x, curve, remedy = self.seen.x, self.design.curve, "Use fewer inputs, or a sample of the rows."
        limits.require_at_most("rows times features of the curve", len(x) * len(curve.means), 2 * limits.CELLS, remedy)
        return np.vstack([curve.features(x[part]) for part in chunks(len(x))])

    @cached_property
    def noise_terms(self) -> np.ndarray:
        return self.design.noise.terms(self.design.curve, self.seen.x, self.features)

    @cached_property
    def members(self) -> dict[str, Labels]:
        """For each variable that is several end to end, what it holds."""
        curve, columns = self.design.curve, self.seen.labels
        return {
            "log_nonlinearity": {"nonlinearity": [columns[j] for j in curve.curved]},
            "log_sizes": prior.sizes(curve, self.seen.names, columns),
            "turns": {"turn_below": [""], "turn_above": [""]},
            **({"noise_coefficients": self.design.noise.labels(columns)} if self.family.scale else {}),
        }

    @cached_property
    def labels(self) -> Labels:
        """Of every variable but the random effects."""
        found = {
            name: [f"{member}: {label}" if label else member for member, each in members.items() for label in each]
            for name, members in self.members.items()
        }
        found |= {self.family.scale.name: [""]} if self.family.scale else {}
        for effect in self.effects:
            found |= effect.labels(self.seen.labels)
        found |= self.input_errors.labels() if self.input_errors else {}
        return found | {"weights": prior.features(self.design.curve, self.seen.labels)}

    @property
    def kept_effects(self) -> list[str]:
        return [f"{effect.name}_effects" for effect in self.effects if effect.is_kept]

    def named(self, xp: Any, point: dict[str, Any]) -> dict[str, Any]:
        """The `members` of those variables, each by its own name, and each size as itself and not its logarithm."""
        found = {}
        for name, members in self.members.items():
            for (member, labels), end in zip(members.items(), np.cumsum([len(each) for each in members.values()])):
                if labels:
                    values = point[name][..., end - len(labels) : end]
                    found[member] = xp.exp(values) if name.startswith("log_") and "curve_" not in member else values
        return found

    def lifted(self, point: Point) -> Point:
        """With the weights that keep f monotone, if it is to be."""
        if not (curve := self.design.curve).monotone:
            return point
        given, pairs = (
            curve.monotone.given(curve.turning, curve.means),
            zip(*np.atleast_2d(point["weights"], point["turns"])),
        )
        weights = [monotone.lifted(np, given, *pair)[0] for pair in pairs]
        return point | {"weights": np.reshape(weights, point["weights"].shape)}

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
        return censoring.log_density(self.family, count, link, scale, self.size, self.seen.sides)

    def recorded(self, y: np.ndarray, chosen: Any = slice(None)) -> np.ndarray:
        """Simulated responses of the `chosen` rows, as far as their limits let them be seen."""
        return y if self.limits is None else y.clip(*self.limits[:, chosen])

    def working(self, link: np.ndarray, scale: Any) -> Working:
        mean, derivative = self.family.mean(link), self.family.derivative(link)
        fixed, scaled = self.family.variances(mean, self.size)
        if self.input_errors:
            fixed = fixed + self.input_errors.variance(link)
        if self.family.is_exponential and self.limits is None:
            return Working(link + (self.y - mean) / derivative, fixed / derivative**2, scaled / derivative**2)
        # The score, in sds, by differences. A censored row says the less, the further beyond its limit f lies.
        sd = np.sqrt(fixed + scaled * scale**2)
        below, here, above = (self.log_density(link + side * _STEP * sd, scale) for side in (-1, 0, 1))
        score, curvature = (above - below) / (2 * _STEP), (2 * here - above - below) / _STEP**2
        share = np.where(self.seen.sides, np.maximum(curvature, np.abs(score).clip(2e-6, 1) / 2), 1)
        return Working(link + sd * score / share, fixed / share, scaled / share)

    def about(self, link: np.ndarray, point: Point) -> Working:
        return self.working(link, self.scale(point))

    def covariance(self, working: Working, point: Point) -> Covariance:
        from scipy.sparse import block_diag, hstack

        variance = working.fixed + working.scaled * (self.level(point) * (growth := self.growth(point))) ** 2
        if not self.effects:
            return Covariance(variance)
        loadings, roots = zip(*(e.matrices(*e.prior(np, e.given(), point, growth)) for e in self.effects))
        return Covariance(variance, hstack(loadings, "csr"), block_diag(roots, "csr"))

    def given(self, working: Working) -> Given:
        """All that the graph takes of these rows."""
        found = prior.given(self.design.curve, self.family.unit) | self.design.noise.given()
        found |= {"features": self.features, "noise_terms": self.noise_terms, "link_centre": np.array(self.link_centre)}
        found |= {"size_of_row": self.size, "count": self.family.count(self.y, self.size)}
        if self.limits is not None:
            found["bounds"] = censoring.bounds(self.limits, self.y)
        if constraint := self.design.curve.monotone:
            found |= constraint.given(self.design.curve.turning, self.design.curve.means)
        for effect in self.effects:
            found |= effect.given() | dict(zip(("working", "fixed_variance", "scaled_variance"), working))
        return found
