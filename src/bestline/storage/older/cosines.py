"""The basis of version 1 of `general` and `straight`, and its draws in the terms of today's families and effects."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bestline.basics.records import rebuild
from bestline.data.observations import Observations
from bestline.effects import EffectSpec
from bestline.effects.groups import GroupsSpec
from bestline.effects.input_errors import Predictors
from bestline.effects.serial import SerialSpec
from bestline.families.base import Family
from bestline.families.binomial import Bernoulli, BetaBinomial
from bestline.families.count import NegativeBinomial
from bestline.families.gaussian import Gaussian
from bestline.linalg.mixture import Empirical, Mixture
from bestline.posterior.basis.frame import Design, Point, Scatter
from bestline.posterior.basis.posterior import BasisPosterior, Known
from bestline.question.linear import Solver
from bestline.question.question import Quadrature
from bestline.zoo.base import Values

_LEAST_DISPERSION = 1e-9**0.5


@dataclass(frozen=True)
class Cosines:
    """It stands in for a `TermList` and its `Axes`. Each of the first eight has a number for each encoded input."""

    centre: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray
    # The even scale is asinh((x − even_centre) / even_width). The polynomial uses it if that is a log scale.
    even_centre: np.ndarray
    even_width: np.ndarray
    is_log: np.ndarray
    waves: np.ndarray
    # The even scale's mean and sd: (2, columns).
    even_moments: np.ndarray
    # Rows of two columns and their orders; and rows of a column and a frequency.
    products: np.ndarray
    seasons: np.ndarray
    monotone = None
    # Their prior is not kept.
    has_normal_weights = False

    @property
    def axes(self) -> "Cosines":
        return self

    @property
    def size(self) -> int:
        return self.features(self.centre[None]).shape[1]

    @property
    def cycles(self) -> list[tuple[int, float]]:
        return [(int(column), 2 * np.pi / frequency) for column, frequency in self.seasons]

    def bends(self, is_chosen: np.ndarray) -> np.ndarray:
        is_bend = [False] * (1 + len(self.centre))
        for j in np.flatnonzero(self.waves):
            is_bend += [is_chosen[j]] * (5 + int(self.waves[j]))
        return np.flatnonzero(is_bend)

    def is_beyond(self, x: np.ndarray) -> np.ndarray:
        """The features hold their own turns."""
        return np.zeros(len(x), bool)

    def even(self, x: np.ndarray) -> np.ndarray:
        return (np.arcsinh((x - self.even_centre) / self.even_width) - self.even_moments[0]) / self.even_moments[1]

    def _working(self, x: np.ndarray) -> np.ndarray:
        return np.where(self.is_log > 0, self.even(x), (x - self.centre) / self.scale)

    def polynomials(self, x: np.ndarray, highest: int | None = None) -> np.ndarray:
        """The terms by which groups differ, which stay level beyond the data."""
        x = x.clip(self.low, self.high)
        return np.stack([np.ones_like(x), self._working(x), self.even(x) ** 2 - 1], axis=-1)

    polynomials_within = polynomials

    def features(self, x: np.ndarray) -> np.ndarray:
        even = self.even(x)
        edge = self._working(x.clip(self.low, self.high))
        past = self._working(x) - edge
        u = edge + np.tanh(past)
        along = np.clip((even - self.even(self.low)) / (self.even(self.high) - self.even(self.low)), 0, 1)

        def wave(j: int, order: int) -> np.ndarray:
            return np.sqrt(2) * np.cos(order * np.pi * along[:, j])

        def shape(j: int, order: int) -> np.ndarray:
            return wave(j, order) if order > 2 else u[:, j] if order == 1 else u[:, j] ** 2 - 1

        columns = [np.ones(len(x)), *((x - self.centre) / self.scale).T]
        for j in np.flatnonzero(self.waves).tolist():
            columns += [even[:, j], u[:, j] ** 2 - 1, u[:, j] ** 3 / 2 - u[:, j]]
            columns += [2 * np.tanh(np.maximum(sign * past[:, j], 0) / 1.5) ** 2 for sign in (-1, 1)]
            columns += [wave(j, order) for order in range(1, int(self.waves[j]) + 1)]
        columns += [shape(j, a) * shape(k, b) for j, k, a, b in self.products.astype(int)]
        for j, frequency in zip(self.seasons[:, 0].astype(int), self.seasons[:, 1]):
            angle = frequency * (x[:, j] - self.centre[j])
            columns += [cycle * factor for cycle in (np.cos(angle), np.sin(angle)) for factor in (1, u[:, j])]
        return np.column_stack(columns)


@dataclass(frozen=True)
class EvenTilts:
    """It stands in for a `Noise`, with a line along each of `count` columns."""

    count: int

    def terms(self, curve: Cosines, x: np.ndarray, features: np.ndarray) -> np.ndarray:
        return curve.even(x.clip(curve.low, curve.high))[:, : self.count] / np.sqrt(x.shape[1])


class CosinePosterior(BasisPosterior):
    @cached_property
    def is_correctable(self) -> bool:
        return False

    def is_debiased(self, rule: Quadrature, terms: Solver | None) -> bool:
        """As when these fits were saved: for Gaussian groups, a term that f lacks, or a contradiction."""
        if terms is None or not (debiasing := self.debiasing(rule, terms)):
            return False
        features, basis = self.rows.features, terms.basis
        lacking = np.mean((basis - features @ np.linalg.lstsq(features, basis, 1e-6)[0]) ** 2, axis=0)
        if (self.observations.groupings and self._family.has_units) or np.any(lacking > 0.02 * np.mean(basis**2, 0)):
            return True
        sd = self.mapped(rule.x, rule.operator, np.arange(self.count)).sd
        return bool(debiasing.excess(sd, self.observations.y).max() > 1)

    def measurements(
        self,
        x: np.ndarray,
        draws: np.ndarray,
        f: Mixture,
        replicates: int = 1,
        known: Known | None = None,
        sizes: Any = None,
    ) -> Mixture:
        """With the noise's shape and the random numbers that gave these fits their bands."""
        if known or sizes is not None:
            return super().measurements(x, draws, f, replicates, known, sizes)
        point = self.at(draws)
        features = self.design.curve.features(x)
        rng = np.random.default_rng(0)
        scale, variance = self._scatter(x, point, features)
        variance = np.zeros(f.means.shape) if variance is None else variance
        size = self.scatter.new_size[0]
        if self._family.has_units:
            return Mixture(f.means, self._unit**2 * (variance + (scale**2 + size**2) / replicates))
        link = self._link(x, point, features) + np.sqrt(variance) * rng.standard_normal((len(draws), 1))
        mean = self._family.mean(link + self._family.centring(variance))
        shape = 1 / (scale**2 / replicates + _LEAST_DISPERSION**2)
        size = replicates * size
        if isinstance(self._family, NegativeBinomial):
            return Empirical.of(rng.poisson(np.minimum(size * mean * rng.gamma(shape, 1 / shape), 1e18)) / size)
        if self._family.scale:
            mean = rng.beta((shape * mean).clip(1e-12), (shape * (1 - mean)).clip(1e-12))
        return Empirical.of(rng.binomial(int(size), mean) / size)


def converted(data: Observations, arrays: Values, values: Values, *, is_straight: bool) -> CosinePosterior:
    curve: Any = rebuild(Cosines, arrays, "design_")
    unit, count = float(arrays["design_y_scale"]), len(values["weights"])

    def draws(name: str) -> np.ndarray:
        return values[name].reshape(count, -1) if name in values and values[name].size else np.zeros((count, 0))

    weights = values["weights"]
    point = {
        "weights": weights,
        "weight_sd": np.tile(np.sqrt(np.mean(weights**2, axis=0)), (count, 1)),
        "turns": np.zeros((count, 2)),
        "noise_coefficients": draws("noise_tilt"),
    }
    family = _family(data)
    if family.scale:
        point[family.scale.name] = draws(family.scale.name) / unit
    effects: list[EffectSpec] = []
    if "group" in data.by_row:
        degree = arrays["design_group_degree"]
        effects.append(GroupsSpec(0, np.flatnonzero(degree > 0), np.flatnonzero(degree > 1)))
        level, slopes, curves = (draws(f"group_{name}") / unit for name in ("sd", "slope_sd", "curve_sd"))
        point |= _groups(level, slopes, curves, draws("group_lean"))
    if "time" in data.by_row:
        time_unit = float(arrays["design_time_unit"])
        effects.append(SerialSpec(time_unit))
        point |= {"serial_sd": draws("serial_sd") / unit, "time_scale": draws("time_scale") / time_unit}
    predictors = _predictors(curve, arrays["design_blur"])
    if predictors:
        point |= _population(predictors, *(draws(f"input_{name}") for name in ("centre", "sd", "skew", "tails")))
    known = np.zeros(len(data)) if data.errors is None else data.errors / unit
    size = np.hypot(known, 1e-6) if family.has_units else data.sizes
    new_size = np.median(known) if family.has_units else np.quantile(size, 0.5, method="lower")
    noise: Any = EvenTilts(point["noise_coefficients"].shape[1])
    design = Design(curve, noise, arrays["design_y_centre"], unit)
    scatter = Scatter(family, size, (float(new_size), 0.0), tuple(effects), predictors)
    return CosinePosterior(data, design, scatter, point, None, is_straight)


def _family(data: Observations) -> Family:
    if data.structure.family == "binomial":
        return Bernoulli() if data.sizes.max() == 1 else BetaBinomial(_LEAST_DISPERSION)
    return NegativeBinomial(_LEAST_DISPERSION) if data.structure.family == "count" else Gaussian()


def _groups(level: np.ndarray, slopes: np.ndarray, curves: np.ndarray, lean: np.ndarray) -> Point:
    """A group's terms leant on its level, which is to be correlated with it."""
    sd = np.hypot(np.hstack([slopes, curves]), level * lean)
    slopes, curves = np.hsplit(sd, [slopes.shape[1]])
    correlation = level * lean / sd
    return {"group_sd": level, "group_slope_sd": slopes, "group_curve_sd": curves, "group_correlation": correlation}


def _predictors(curve: Cosines, blur: np.ndarray) -> tuple[Predictors, ...]:
    noisy = np.flatnonzero(blur).tolist()
    exact = np.flatnonzero(blur == 0).tolist()
    each = []
    for k, column in enumerate(noisy):
        others = exact + noisy[:k]
        count = 1 + len(others)
        each.append(Predictors(column, others, [], curve.centre, curve.scale, np.eye(count), np.zeros(count), 1.0))
    return tuple(each)


def _population(
    predictors: tuple[Predictors, ...], centre: np.ndarray, sd: np.ndarray, skew: np.ndarray, tails: np.ndarray
) -> Point:
    """The same sinh-arcsinh distributions, as `input_errors.population` takes them."""
    width = sd * tails
    skew = skew / tails
    centre = centre.copy()
    levels = np.cumsum([0, *(len(each.rough) for each in predictors[:-1])])
    centre[:, levels] += 1.35 * np.sinh(skew) * width
    sd = width * np.cosh(skew) * np.sinh(1.25 / tails) / np.sinh(1.25)
    return {"input_centre": centre, "input_sd": sd, "input_skew": skew, "input_tails": tails}
