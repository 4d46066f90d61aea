"""A quick variational fit of the model's own graph. It chooses the features, and coordinates in which NUTS is quick."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bestline.basics.batches import some_rows
from bestline.data.observations import Observations
from bestline.data.structure import DIRECTIONS
from bestline.effects import input_errors
from bestline.posterior.basis.frame import Design, Point
from bestline.posterior.basis.summary import Summary, expanded_in
from bestline.terms import selection
from bestline.terms.constraining import constrained
from bestline.terms.noise import Noise
from bestline.terms.term_list import TermList
from bestline.terms.variables import Labels
from bestline.zoo.default.exact_rows import uncertain_rows
from bestline.zoo.default.frame import SampledFrame
from bestline.zoo.default.pooled import Pooled, can_pool
from bestline.zoo.default.sampled import Approximation, density

_MOST_ROUNDS, _MOST_GROWTHS, _STEPS = 5, 5, 30
# A fit has settled once a round moves no weight by this many sds, and no row's variance by this share.
_SETTLED = 0.5
# Features are chosen on a sample of this many rows.
_SAMPLE = 10_000
# A summary is not worth its approximation if it leaves more than this share of the rows exact.
_MOST_EXACT = 0.7


@dataclass(frozen=True)
class Pilot:
    """`mode` is each kept variable's centre in the sampler's coordinates, end to end."""

    design: Design
    approximation: Approximation
    summary: Summary | None
    mode: np.ndarray
    pooled: Pooled | None = None

    def rows(self, data: Observations) -> SampledFrame:
        """Those that the graph takes."""
        whole = SampledFrame(data, self.design)
        if not self.summary:
            return whole
        exact = self.summary.exact.astype(int)
        return self.pooled.beside(whole, exact) if self.pooled else whole.take(exact)


class _Estimate(NamedTuple):
    """The variables that `labels` describes, in the sampler's coordinates and as they are; and each row's link."""

    labels: Labels
    free: Point
    point: Point
    link: np.ndarray

    def carried(self, rows: SampledFrame) -> tuple[Point, Point]:
        """The hyperparameters of a wider design. Any new one starts at its prior's centre, or at a small sd."""
        positive = [
            *(name for effect in rows.effects for name in effect.units(1)),
            getattr(rows.family.scale, "name", ""),
        ]
        free, point = dict[str, np.ndarray](), dict[str, np.ndarray]()
        for name, labels in list(rows.labels.items())[:-1]:
            start = np.full(len(labels), -1.0 * (name in positive))
            for new, old, default in (
                (free, self.free, start),
                (point, self.point, np.exp(start) if name in positive else start),
            ):
                known = dict(zip(self.labels.get(name, ()), old.get(name, ())))
                new[name] = np.array([known.get(label, value) for label, value in zip(labels, default)])
        return free, point


def _improved(rows: SampledFrame, estimate: _Estimate, summary: Summary | None = None) -> tuple[_Estimate, bool]:
    """After one round of optimising, and whether that changed little."""
    from scipy.optimize import minimize

    free, before = estimate.carried(rows)
    log_density = density(rows, Approximation.about(rows, estimate.link, before, summary), summary, free)
    names = list(log_density.reported)[: len(log_density.starts)]
    is_score = np.repeat([name not in free for name in names], [np.size(v) for v in log_density.starts.values()])
    # At the joint mode f could pass through every row. So the density is averaged over two points one sd out.
    jitter = is_score * np.random.default_rng(0).choice([-1.0, 1.0], is_score.size)

    def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
        left, by_left = log_density(position - jitter)
        right, by_right = log_density(position + jitter)
        return min(-(left + right) / 2, 1e30), -(by_left + by_right) / 2

    start = log_density.start
    bounds = np.column_stack([(start) - 8, start + 8]) * np.where(is_score, 1e3, 1)[:, None]
    best = minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": _STEPS, "ftol": 1e-5}
    ).x
    point = {name: np.ravel(v) for name, v in log_density.report(best[None], log_density.reported).items()}
    point = rows.lifted(point)
    link = rows.curve(point) + sum(effect.at_rows(point[f"{effect.name}_effects"]) for effect in rows.effects)
    old, new = (rows.covariance(rows.about(at, h), h).variance for at, h in ((estimate.link, before), (link, point)))
    # Without effects the coordinates follow the noise's level, so only a change in its shape counts.
    changes = [np.log(new / old) - np.mean(np.log(new / old)) * (not rows.effects)]
    changes += [np.log(point[name] / before[name]) for effect in rows.effects for name in effect.units(1)]
    free = dict(zip(names, map(np.ravel, log_density.split(best[None]).values())))
    return _Estimate(rows.labels, free, point, link), np.abs(np.r_[*changes, free["weights"] / 2]).max() < _SETTLED


def _settled(rows: SampledFrame, estimate: _Estimate, rounds: int = _MOST_ROUNDS) -> _Estimate:
    for _ in range(rounds):
        estimate, is_settled = _improved(rows, estimate)
        if is_settled:
            break
    return estimate


def _first_estimate(rows: SampledFrame) -> _Estimate:
    return _settled(rows, _Estimate({}, {}, {}, rows.family.link(rows.family.start(rows.y, rows.size))))


def _sharpened(rows: SampledFrame, estimate: _Estimate, before: TermList) -> _Estimate:
    """A smooth with a new resolution starts at that length. It would else stay where the detail is taken for noise."""
    curve, flat = rows.design.curve, rows.flattened
    coordinates = dict(zip(estimate.labels["log_sizes"], estimate.free["log_sizes"]))
    noise_sd = rows.level(estimate.point).item() * rows.family.unit * rows.design.unit
    for j in curve.trend.curved:
        if curve.smooth.finest(j) <= before.smooth.finest(j):
            continue
        label = curve.axes.labels[j]
        length, slope = f"length_scale[{label}]", f"smooth_slope[{label}]"
        two_spacings = 2 * 0.5 ** curve.smooth.finest(j) / curve.axes.warping.sd[j] * curve.axes.sd[j]
        finest = flat.coordinate("length_scale", label, two_spacings)
        coordinates[length] = min(coordinates.get(length, 0), finest)
        # Its size is then at least the noise's.
        least = flat.coordinate("smooth_slope", label, noise_sd / two_spacings) + finest - coordinates[length]
        coordinates[slope] = max(coordinates.get(slope, 0), least)
    free = estimate.free | {"log_sizes": np.array(list(coordinates.values()))}
    return estimate._replace(labels=estimate.labels | {"log_sizes": list(coordinates)}, free=free)


def _with_features(
    rows: SampledFrame, estimate: _Estimate, finest: np.ndarray, most: int
) -> tuple[SampledFrame, _Estimate]:
    for _ in range(_MOST_GROWTHS):
        point = estimate.point
        working = rows.about(estimate.link, estimate.point)
        curve = rows.design.curve
        response = working.response - rows.curve(point | {"weights": 0 * point["weights"]})
        tested = rows.data.x, rows.features, point["weight_sd"], response, rows.covariance(working, point)
        if (wider := selection.more_features(curve, *tested, finest, most)) is curve:
            break
        rows = rows.under(replace(rows.design, curve=wider))
        estimate = _settled(rows, _sharpened(rows, estimate, curve), 2)
    return rows, estimate


def _monotone(rows: SampledFrame, estimate: _Estimate) -> SampledFrame:
    data = rows.data
    point = estimate.point
    sd = estimate.point["weight_sd"]
    whitened = rows.covariance(rows.about(estimate.link, point), point).whiten(rows.features * sd)
    root = sd[:, None] * np.linalg.inv(np.linalg.qr(np.vstack([whitened, np.eye(len(sd))]), mode="r"))
    directions = {data.labels.index(name): DIRECTIONS[way] for name, way in data.structure.monotone.items()}
    curve = constrained(rows.design.curve, data.x, dict(sorted(directions.items())), point["weights"], root)
    return rows.under(replace(rows.design, curve=curve))


def _following_noise(rows: SampledFrame, estimate: _Estimate) -> SampledFrame:
    """The noise may follow the level of f, and the size of f's curvature follows a continuous response's noise."""
    curve = rows.design.curve
    weights = estimate.point["weights"]
    working = rows.about(estimate.link, estimate.point)
    if rows.family.has_units:
        tilt = estimate.point["noise_coefficients"][: len(curve.axes.owner)].round(3)
        curve = curve.with_term(replace(curve.smooth, noise_tilt=tilt))
    squares = (working.response - estimate.link) ** 2 / rows.covariance(working, estimate.point).variance
    kurtosis = np.mean(squares**2) / max(np.mean(squares) ** 2, 1e-300)
    noise = rows.design.noise.following(weights, rows.features @ weights, kurtosis)
    return rows.under(replace(rows.design, curve=curve, noise=noise))


def _summarised(whole: SampledFrame, sample: SampledFrame, estimate: _Estimate) -> Pilot | None:
    """Newton's method, until the summary is centred within a posterior sd of the estimate that it gives.

    None if that saves little, or its centre stays further off than the posterior's own draws lie.
    """
    exact = uncertain_rows(whole, sample, estimate.point)
    if len(exact) >= _MOST_EXACT * len(whole):
        return None
    rows, pooled = whole.take(exact), None
    for _ in range(_MOST_ROUNDS):
        if whole.effects:
            pooled, summary = Pooled.of(whole, exact, estimate.point)
            rows = pooled.beside(whole, exact)
        if len(rows) >= _MOST_EXACT * len(whole):
            return None
        summary = summary if pooled else Summary.of(whole, exact, estimate.point)
        estimate = _improved(rows, estimate._replace(link=rows.curve(estimate.point)), summary)[0]
        step = expanded_in(rows, estimate.point) - summary.centre
        if (distance := step @ summary.information @ step) < 1:
            break
    return replace(_finished(rows, estimate, summary), pooled=pooled) if distance < len(step) else None


def _noise_at_ends(rows: SampledFrame, estimate: _Estimate) -> np.ndarray:
    """As a share of a large change in f: (lowest or highest, columns)."""
    point, x = estimate.point, rows.data.x
    variance = rows.covariance(rows.about(estimate.link, point), point).variance
    variance = variance + (rows.effects_variance(point, rows.growth(point)) if rows.effects else 0)
    at_ends = [
        np.sum(variance[:, None] * at, axis=0) / at.sum(axis=0) for at in (x == x.min(axis=0), x == x.max(axis=0))
    ]
    return np.sqrt(at_ends) / rows.family.unit


def pilot(
    data: Observations, centre: float, unit: float, *, is_curved: bool, exact_rows: int, most_features: int
) -> Pilot:
    curve = TermList.of(data, is_curved=is_curved)
    family = data.family
    noise = Noise.of(curve, len(data), varies=is_curved and bool(family.scale))
    whole = SampledFrame(data, Design(curve, noise, centre, unit))
    is_whole = (whole.effects and not can_pool(whole)) or whole.input_errors
    rows = whole if is_whole else whole.take(np.sort(some_rows(len(data), _SAMPLE)))
    finest = selection.finest_resolutions(data.x)
    if whole.input_errors:
        finest = np.minimum(finest, input_errors.finest(data, curve))
    curve = selection.with_seasons(curve, data, family.bulk(whole.y))
    if is_curved:
        curve = selection.first_features(curve, data.x, family.bulk(whole.y), finest, most_features)
    rows = rows.under(replace(rows.design, curve=curve))
    estimate = _first_estimate(rows)
    if is_curved:
        rows, estimate = _with_features(rows, estimate, finest, most_features)
    if data.structure.monotone:
        rows = _monotone(rows, estimate)
        estimate = _settled(rows, estimate, 2)
    if is_curved:
        rows = _following_noise(rows, estimate)
        estimate = _settled(rows, estimate, 3 * bool(family.scale))
    beyond = rows.design.curve.beyond.for_noise(_noise_at_ends(rows, estimate), is_linked=not family.has_units)
    design = replace(rows.design, curve=replace(rows.design.curve, beyond=beyond))

    whole = whole.under(design)
    rows = rows.under(design)
    may_summarise = len(whole) > exact_rows and not is_whole and not family.shapes
    if may_summarise and (summarised := _summarised(whole, rows, estimate)):
        return summarised
    if len(rows) < len(whole):
        estimate = _settled(whole, estimate._replace(link=whole.curve(estimate.point)))
    return _finished(whole, estimate, None)


def with_design(data: Observations, design: Design) -> Pilot:
    """Only the sampler's coordinates are fitted, so the prior ignores this response. No row is summarised."""
    rows = SampledFrame(data, design)
    return _finished(rows, _first_estimate(rows), None)


def _finished(rows: SampledFrame, estimate: _Estimate, summary: Summary | None) -> Pilot:
    approximation = Approximation.about(rows, estimate.link, estimate.point, summary, is_settled=True)
    free = estimate.free | {"weights": 0 * estimate.point["weights"]}
    return Pilot(rows.design, approximation, summary, np.concatenate([free[name] for name in rows.labels]))
