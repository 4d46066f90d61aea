"""A basis with draws of its weights: f is the mean response over any random effects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from bestline.basics.alerts import Alert
from bestline.basics.batches import in_parts, some_rows, summed
from bestline.data.groupings import group_means, outermost
from bestline.data.observations import Observations
from bestline.effects.input_errors import remeasured
from bestline.linalg.covariance import Covariance
from bestline.linalg.mixture import Empirical, Mixture
from bestline.posterior.basis import left_out, remarks, residual_shape
from bestline.posterior.basis.frame import Design, ModelFrame, Point, Scatter
from bestline.posterior.basis.integrated import Integrated, link_at_mode
from bestline.posterior.basis.long_memory import random_walk_warning, with_long_memory
from bestline.posterior.basis.secants import secants
from bestline.posterior.basis.summary import Summary, expanded_in, summary_given
from bestline.posterior.contracts import Generative, LeftOut, NormalWeights
from bestline.posterior.correction import Correction
from bestline.posterior.linearisation import Linearisation
from bestline.question.linear import Solver
from bestline.question.question import Quadrature

# Draws to average over, where only a typical value is needed.
_PROBES, _SAMPLE = 100, 400
# Past so many points a sum through a link takes secants, and checks them on so many draws.
_MANY_POINTS, _SECANT_PROBES = 10_000, 16
# A row's own variance, over that of its random effects. Less would leave the debiasing weights too few digits.
_LEAST_OWN = 1e-6
# The share of draws in each tail that a 95% interval leaves out.
_WILD = 0.025


class Known(NamedTuple):
    """What is known of the random effects, by draw and point: what they add to the link, and the variance it takes."""

    added: np.ndarray
    variance: np.ndarray


@dataclass(eq=False)
class BasisPosterior(Generative):
    """`point` has the draws of the weights, the noise and the effects, for a standardised response."""

    observations: Observations
    design: Design
    scatter: Scatter
    point: Point
    summary: Summary | None = None
    # Whether the basis was limited to lines.
    is_straight: bool = False
    # Only the `corrected` posterior has one.
    correction: Correction | None = None
    direct_points = np.inf
    is_parametric = True

    def __post_init__(self) -> None:
        self.rows = ModelFrame(self.observations, self.design, self.scatter)
        self.count = len(self.point["weights"])
        self._family = self.scatter.family
        # From the family's scale to the user's.
        self._origin = float(self.design.centre) - self.rows.link_centre
        self._unit = float(self.design.unit)

    def warnings(self) -> list[Alert]:
        walk = [random_walk_warning(self.rows)] if self._long_memory else []
        return [*remarks.warnings(self.rows, self.typical), *walk]

    def decisions(self) -> list[str]:
        labels = self.observations.labels
        cycles = (f"f has a cycle along {labels[j]}, of length {length:.4g}." for j, length in self.design.curve.cycles)
        return [*self._family.decisions, *cycles]

    def notes(self) -> list[str]:
        return remarks.notes(self.rows, self.summary, is_straight=self.is_straight)

    def at(self, draws: np.ndarray | int) -> Point:
        return {name: values[draws] for name, values in self.point.items()}

    def is_debiased(self, rule: Quadrature, terms: Solver | None) -> bool:
        return not self.rows.input_errors

    @cached_property
    def is_correctable(self) -> bool:
        # A remainder would be no line, and keep no direction. Under separation the residuals ask for an infinite f.
        is_free = not self.is_straight and self.design.curve.has_normal_weights
        return is_free and not self.rows.input_errors and not remarks.separated(self.rows)

    @cached_property
    def corrected(self) -> "BasisPosterior":
        if self.correction or not self.is_correctable:
            return self
        confounding = self._debiaser.confounding if self.observations.groupings else self.observations.x[:, :0]
        correction = Correction.of(*self._with_remainder, confounding)
        normals = np.random.default_rng(0).standard_normal((self.count, len(correction.mean) + 1))
        return replace(self, point=self.point | {"remainder": normals - normals.mean(axis=0)}, correction=correction)

    def _link(self, x: np.ndarray, point: Point, features: np.ndarray) -> np.ndarray:
        curve = self.design.curve
        weights = point["weights"]
        link = self.rows.link_centre + weights @ features.T
        if (is_beyond := curve.axes.is_beyond(x)).any():
            link[:, is_beyond] += self._turned(point, curve.turns(x[is_beyond]))
        return link + self.remainder_at(x, features)(point)

    def remainder_at(self, x: np.ndarray, features: np.ndarray) -> Callable[[Point], Any]:
        """From some draws to what any remainder adds to the link there."""
        if not (correction := self.correction):
            return lambda point: 0.0

        @cache
        def moments() -> tuple[np.ndarray, np.ndarray]:
            unit = self._remainder_unit(x, features) / self._unit
            return correction.at(x, features * self.typical["weight_sd"], unit)

        return lambda point: moments()[0] + point["remainder"] @ moments()[1].T if "remainder" in point else 0.0

    def _turned(self, point: Point, turns: np.ndarray) -> np.ndarray:
        """What each draw adds, where the features gain `turns` below and above the data."""
        multiples = self.design.curve.beyond.multiples(point["turns"])
        below, above = ((multiples[:, [side]] * point["weights"]) @ turns[side].T for side in range(2))
        return below + above

    def _remainder_unit(self, x: np.ndarray, features: np.ndarray) -> np.ndarray:
        """A measurement's sd on the link's scale. Through a link it is one number, lest rare events inflate it."""
        if self._family.has_units:
            return np.sqrt(sum(self._local(x, features, np.hypot(*self.scatter.new_size))[1:]))
        return np.full(len(x), self._typical_link_sd)

    @cached_property
    def _typical_link_sd(self) -> float:
        x = self.observations.x[some_rows(len(self.observations), _SAMPLE)]
        slope, *variances = self._local(x, self.design.curve.features(x), np.hypot(*self.scatter.new_size))
        return float(np.sum(np.sqrt(sum(variances))) / np.sum(slope))

    def _relevance(self) -> np.ndarray:
        """How far the link moves when each column's values are shuffled."""
        x = self.observations.x[some_rows(len(self.observations), _SAMPLE)]
        features, weights = self.design.curve.features, self.typical["weights"]
        link = features(x) @ weights
        shuffled = (np.where(is_moved, np.roll(x, 1, axis=0), x) for is_moved in np.eye(x.shape[1], dtype=bool))
        return np.array([np.std(features(each) @ weights - link) for each in shuffled])

    def _scatter(self, x: np.ndarray, point: Point, features: np.ndarray) -> tuple[np.ndarray, Any]:
        """The family's scale, and the variance of any random effects."""
        growth = self.rows.growth(point, self.design.noise.terms(self.design.curve, x, features))
        return self.rows.level(point) * growth, self.rows.effects_variance(point, growth, x)

    def draw(self, x: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._f(x, self.at(draws))

    def given(self, x: np.ndarray, draws: np.ndarray, known: Known | None) -> np.ndarray:
        """The mean response, over only what is not `known` of the random effects."""
        return self._f(x, self.at(draws), known=known)

    def _f(self, x: np.ndarray, point: Point, features: Any = None, known: Known | None = None) -> np.ndarray:
        features = self.design.curve.features(x) if features is None else features
        variance = self._scatter(x, point, features)[1] if self.rows.effects and not self._family.has_units else None
        link, variance = self._with_known(self._link(x, point, features), variance, known)
        return self._origin + self._unit * self._family.mean(link, variance)

    def _with_known(self, link: Any, variance: Any, known: Known | None) -> tuple[Any, Any]:
        if known is None:
            return link, variance
        left = None if variance is None else np.maximum(variance - known.variance, 1e-12 * variance)
        return link + known.added + self._family.centring(known.variance), left

    def mapped(self, x: np.ndarray, operator: np.ndarray, draws: np.ndarray) -> Mixture:
        if self.correction:
            return super().mapped(x, operator, draws)
        curve = self.design.curve
        point = self.at(draws)
        if not self._family.has_units:
            return Empirical.of(self._mapped_through_link(x, operator, point))
        mapped = point["weights"] @ summed(lambda p: operator[:, p] @ curve.features(x[p]), len(x)).T
        if (is_beyond := curve.axes.is_beyond(x)).any():
            x = x[is_beyond]
            on_beyond = operator[:, is_beyond]
            mapped += self._turned(point, summed(lambda p: on_beyond[:, p] @ curve.turns(x[p]), len(x)))
        return Empirical.of(self._origin * operator.sum(axis=1) + self._unit * mapped)

    def _mapped_through_link(self, x: np.ndarray, operator: np.ndarray, point: Point) -> np.ndarray:
        mapped = np.zeros((len(point["weights"]), len(operator)))
        probes = self.spread(_SECANT_PROBES)
        if len(x) > _MANY_POINTS and not self.rows.effects:
            f = partial(self._f, point=self.at(probes))
            if linear := secants(self.rows, self.point["weights"], x, operator, probes, f):
                mapped = linear.level + point["weights"] @ linear.slopes.T
                is_left = linear.shares < 1
                x = x[is_left]
                operator = (operator * (1 - linear.shares))[:, is_left]
        return mapped + summed(lambda p: self._f(x[p], point) @ operator[:, p].T, len(x), 256) if len(x) else mapped

    def measurements(
        self,
        x: np.ndarray,
        draws: np.ndarray,
        f: Mixture,
        replicates: int = 1,
        known: Known | None = None,
        sizes: Any = None,
    ) -> Mixture:
        """With the typical known error, and trials or exposure unless those are in `sizes`.

        Unless `known`, they are from a new group at a new time.
        """
        point = self.at(draws)
        features = self.design.curve.features(x)
        rng = np.random.default_rng(0)
        scale, variance = self._scatter(x, point, features)
        link = 0.0 if self._family.has_units else self._link(x, point, features)
        link, variance = self._with_known(link, variance, known)
        size, of_setting = self.scatter.new_size if sizes is None else (sizes, 0.0)
        if self._family.has_units:
            share = self.correction.remainder.noise_share if self.correction else 1
            own = (share * scale**2 + size**2) / replicates + of_setting**2
            if not self.rows.is_normal:  # The residuals do not show the noise's shape, so it is the family's.
                noise = np.sqrt(own) * self._family.draw(np.zeros((len(draws), 1)), 1.0, 0.0, rng)
                shared = 0 if variance is None else np.sqrt(variance) * rng.standard_normal((len(draws), 1))
                return Empirical.of(f.means + self._unit * (noise + shared))
            sd = self._unit * np.sqrt(own if variance is None else own + variance)
            return Empirical.of(self._residual_shape.measurements(f.means, sd, replicates))
        if variance is not None:
            link += self._family.centring(variance) + np.sqrt(variance) * rng.standard_normal((len(draws), 1))
        return Empirical.of(self._family.at(point).draw(link, scale / np.sqrt(replicates), replicates * size, rng))

    @cached_property
    def _residual_shape(self) -> residual_shape.ResidualShape:
        return residual_shape.ResidualShape.of(self.rows, self.at(self.spread(4 * _PROBES)))

    @cached_property
    def typical(self) -> Point:
        """One point in the middle of the draws."""
        return {
            name: np.mean(v, axis=0) if name == "weights" else np.median(v, axis=0) for name, v in self.point.items()
        }

    @cached_property
    def _root_mean_square(self) -> Point:
        """The typical point, with the sds that give the mean variances."""
        sds = {name: np.sqrt(np.mean(v**2, axis=0)) for name, v in self.point.items() if name.endswith("_sd")}
        return self.typical | sds

    @cached_property
    def _long_memory(self) -> Point | None:
        return with_long_memory(self.rows, self._root_mean_square)

    @cached_property
    def _probes(self) -> Point:
        """The more rows, the less the draws differ."""
        point = self.at(self.spread(max(_PROBES // (1 + len(self.rows) // 1000), 5)))
        return {name: values for name, values in point.items() if name != "remainder"}

    def _local(self, x: np.ndarray, features: np.ndarray, size: Any) -> tuple[np.ndarray, ...]:
        """On the user's scale, over some draws: the inverse link's derivative, a row's variance, and its effects'."""
        point, family = self._probes, self._family
        scale, variance = self._scatter(x, point, features)
        link = np.zeros((1, len(x))) if family.has_units else self._link(x, point, features)
        fixed, scaled = family.variances(family.mean(link, variance), size * np.ones(len(x)))
        derivative = self._unit * np.median(family.derivative(link, variance), axis=0)
        # The geometric mean, since with few rows one draw can be most of an arithmetic one.
        own = self._unit**2 * np.exp(np.log(fixed + scaled * scale**2 + 0 * link).mean(axis=0))
        return derivative, own, 0 * own if variance is None else derivative**2 * variance.mean(axis=0)

    def _working(self, link: np.ndarray, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """On the user's scale, under one draw: each row's working response, and its variance."""
        rows = self.rows
        working = rows.about(link, point)
        curve = self.rows.link_centre + rows.features @ point["weights"]
        slope = self._unit * self._family.derivative(curve)
        f = self._origin + self._unit * self._family.mean(curve)
        variance = working.fixed + working.scaled * rows.scale(point) ** 2
        return f + slope * (working.response - rows.curve(point)), slope**2 * variance

    def _beyond_limits(self, link: np.ndarray) -> np.ndarray:
        """A root of the working responses' covariance over the draws, as the noise's shape moves a censored one."""
        rows = self.rows
        each = [self.at(k) for k in self.spread(len(self._probes["weights"]))]
        effects = link - rows.curve(self.typical)
        responses = np.transpose([self._working(rows.curve(point) + effects, point)[0] for point in each])
        return (responses - responses.mean(axis=1, keepdims=True)) / np.sqrt(len(each))

    def linearised(self) -> Linearisation:
        rows, data, curve = self.rows, self.observations, self.design.curve
        draws = self.at(self.spread(int(np.clip(4_000_000 // len(data), 20, 1000))))

        def on_rows(part: slice) -> tuple[np.ndarray, ...]:
            x = data.x[part]
            features = curve.features(x)
            f = self._f(x, draws, features)
            if not self._family.has_units:  # Through a link a few draws can run away, and the mean with them.
                f = f.clip(*np.quantile(f, [_WILD, 1 - _WILD], axis=0))
            return data.y[part] - f.mean(axis=0), *self._local(x, features, rows.size[part])

        residuals, derivative, own, of_effects = np.hstack([*in_parts(on_rows, len(data))])
        response = nuisance = None
        sd = self.typical["weight_sd"]
        if not self._family.is_exponential or rows.limits is not None:
            # A wild row, or a limit, enters by its score. Its residual would undo the model's allowance for it.
            link = link_at_mode(rows, self.typical)
            response, own = self._working(link, self.typical)
            residuals = residuals + response - data.y
            if rows.limits is not None:
                nuisance = self._beyond_limits(link)
        covariance = Covariance(own)
        if rows.effects:
            point = self._long_memory or self._root_mean_square
            shared = rows.covariance(rows.about(rows.curve(point), point), point)
            own = np.maximum(own, _LEAST_OWN * of_effects)
            covariance = Covariance(own, (shared.loadings * derivative[:, None]).tocsr(), shared.root)

        def at(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            features = curve.features(x)
            unit = self._remainder_unit(x, features)
            if self._family.has_units:
                return features * (self._unit * sd), unit
            slope = self._local(x, features, 1.0)[0]
            return features * sd * slope[:, None], slope * unit

        clusters = outermost(data) or [effect.clusters for effect in rows.effects]
        mean = self.typical["weights"] / sd.clip(1e-300) * curve.has_normal_weights
        linearisation = Linearisation(
            data.x,
            residuals,
            covariance,
            at,
            clusters,
            response,
            mean=mean,
            relevance=self._relevance(),
            nuisance=nuisance,
            is_noise_known=not data.structure.has_dispersion,
        )
        if data.groupings:
            means = group_means(data, curve.axes.polynomials(data.x, 1)[..., 1])
            return linearisation._replace(group_means=means * self._family.unit * derivative[:, None])
        if rows.effects:
            (series,) = rows.effects
            return linearisation._replace(stretches=series.clusters[np.unique(series.first, return_index=True)[1]])
        return linearisation

    def simulate(self, index: int, rng: np.random.Generator) -> Observations:
        rows, data = self.rows, self.observations
        if rows.input_errors:
            true, data = remeasured(data, rng)
            rows = ModelFrame(true, rows.design, replace(rows.scatter, noisy_inputs=()))
        point = {name: v for name, v in self.at(np.array([index])).items() if name not in rows.kept_effects}
        recorded = rows.recorded(y := Integrated(rows, point).simulated(rng)[0])
        by_row = data.by_row | (
            {} if rows.limits is None else {"censored": np.sign(y - recorded) * (data.half_widths == 0)}
        )
        return replace(data, y=self._origin + self._unit * recorded, by_row=by_row, warnings=())

    def replicates(self, rows: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if noisy := self.rows.input_errors:  # At the inputs as they were measured.
            return (
                self._origin + self._unit * noisy.predictions(self.at(draws), self.rows.y, self.rows.size, rows, rng)[1]
            )
        return super().replicates(rows, draws, rng)

    def left_out(self, rows: np.ndarray, total: int, rng: np.random.Generator) -> LeftOut:
        if "group" in self.observations.by_row:
            predicted, sizes = left_out.of_groups(self.rows, self.point, rng)
        else:
            predicted = left_out.of_rows(self.rows, rows, self.point, rng)
            sizes = np.ones(1)
        y = self._origin + self._unit * predicted.y if predicted.rows is None else self.observations.y[predicted.rows]
        simulated = y + self._unit * (
            predicted.simulated - predicted.y
        )  # So that a tie at a censoring limit stays exact.
        return predicted._replace(
            y=y, simulated=simulated, log_density=predicted.log_density - sizes * np.log(self._unit)
        )

    @cached_property
    def _exact_rows(self) -> ModelFrame:
        return self.rows.take(self.summary.exact.astype(int)) if self.summary else self.rows

    def log_likelihood(self) -> np.ndarray:
        if self.rows.input_errors:
            return self.rows.input_errors.log_likelihood(self.point, self.rows.y, self.rows.size)
        point = self.point
        batches = left_out.in_batches(self._exact_rows, self.point)
        total = np.concatenate([batch.of_groups(start).sum(axis=1) for batch, _, start in batches])
        if summary := self.summary:
            step = expanded_in(self.rows, point) - summary.centre
            total += step @ summary.score - np.sum(step @ summary.information * step, axis=1) / 2
        return total

    def normal_weights(self, draws: np.ndarray) -> NormalWeights | None:
        """By least squares on the rows, any summary and the prior, which shares nothing with the sampler's map."""
        if not self.rows.is_conjugate:
            return None
        rows = self._exact_rows
        size = self.point["weights"].shape[1]
        moments = []
        working = rows.working(rows.y, 1.0)
        summary = summary_given(self.summary, size, 0)
        summarised = np.column_stack([summary["summary_weights"], summary["summary_target"]])
        for point in map(self.at, draws):
            whitened = rows.covariance(working, point).whiten(np.column_stack([rows.features, rows.y]))
            if self.summary:
                noise = summary["summary_level"] * np.log(rows.level(point))
                summarised[:, -1] = (
                    summary["summary_target"] - noise - summary["summary_noise"] @ point["noise_coefficients"]
                )
            sd = point["weight_sd"]
            stacked = np.vstack([np.vstack([whitened, summarised]) * np.r_[sd, 1], np.eye(size, size + 1)])
            root, linear = np.hsplit(np.linalg.qr(stacked, mode="r")[:size], [size])
            inverse = np.linalg.inv(root)
            scores = root @ (point["weights"] / sd) - linear[:, 0]
            moments.append((sd * (inverse @ linear[:, 0]), sd * np.linalg.norm(inverse, axis=1), scores @ scores))
        return NormalWeights(self.point["weights"][draws], *map(np.array, zip(*moments)))
