"""A variance-component test: how much better the rows are explained if some of them share their noise.

It is a likelihood ratio in a Gaussian mixed model, on the default model's own features. Their weights are integrated
out, and each block of them has its variance fitted under both hypotheses.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse, special
from scipy.linalg import cholesky, solve_triangular

from bestline.data.candidates import POSSIBLE, Candidate
from bestline.data.observations import Observations
from bestline.linalg.covariance import Covariance
from bestline.terms import selection
from bestline.terms.term_list import TermList

# Finer detail than this resolution's must stand out from the shared noise to count as f.
_FIRST_RESOLUTION, _MOST_FEATURES, _GROWTHS = 3, 160, 8
_MOST_BREAKS = 300
# A log Bayes factor.
_CLEARLY = 8.0
# A series' memory, in typical steps.
_TIME_SCALES = (1, 4, 30)
# The shared variance, over a row's own, is tried at multiples of this, up to the second.
_FACTOR, _MOST_RATIO = 3.0, 1e4
# For a standardised response: the variance of a level or a line, and the least of any other block or of the noise.
_WIDE, _LEAST_VARIANCE = 10.0, 1e-10
_UPDATES = 30
# In sds. A wild row is cut back to this.
_WILDEST = 3.0


class Component(NamedTuple):
    """Random effects, as `Covariance` takes them, in units of a row's own noise."""

    loadings: Any
    root: Any


class Evidence(NamedTuple):
    """The log marginal likelihood under some `components`, with the variances and weights that were fitted."""

    value: float
    components: tuple[Component, ...]
    covariance: Covariance
    noise: float
    variances: np.ndarray
    weights: np.ndarray


class Finding(NamedTuple):
    """`share` of the noise is shared. Ignoring that understates a mean's or a slope's variance `inflation` times."""

    candidate: Candidate
    chance: float
    share: float
    inflation: float
    evidence: Evidence


@dataclass(frozen=True)
class MixedModel:
    """`y` is standardised, and `sd` is each row's noise as a multiple of the usual one.

    Beside the curve's features, f may have `breaks`: jumps and corners, which the curve could follow only roughly.
    """

    data: Observations
    y: np.ndarray
    sd: np.ndarray
    curve: TermList
    breaks: np.ndarray

    @classmethod
    def of(cls, data: Observations) -> Self:
        y = (data.y - data.y.mean()) / data.y.std()
        coarse = np.minimum(selection.finest_resolutions(data.x), _FIRST_RESOLUTION)
        curve = selection.with_seasons(TermList.of(data, is_curved=True), data, y)
        curve = selection.first_features(curve, data.x, y, coarse, _MOST_FEATURES // 2)
        return cls(data, y, np.ones(len(y)), curve, np.zeros((len(y), 0))).reweighted()

    @property
    def x(self) -> np.ndarray:
        return self.data.x

    @cached_property
    def features(self) -> np.ndarray:
        return np.hstack([self.curve.features(self.x), self.breaks])

    @cached_property
    def blocks(self) -> np.ndarray:
        """For each feature, the variance that it shares. The level and the lines have the first."""
        curve = self.curve
        polynomials = [("polynomial", j) for j in np.tile(curve.trend.curved, 4)]
        knots = [("knot", column, resolution, is_detail) for column, resolution, _, is_detail in curve.smooth.knots]
        products = [("product", orders.sum()) for orders in curve.interaction.products[:, 3:]]
        is_steady = np.arange(curve.season.size) < 2 * len(curve.season.cycles)
        seasons = [("season", *pair) for pair in zip(curve.season.seasons, is_steady)]
        breaks = [("break", k) for k in range(self.breaks.shape[1])]
        keys = [("line",)] * (1 + len(curve.axes.owner)) + polynomials + knots + products + seasons + breaks
        codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
        return np.array([codes[key] for key in keys])

    def reweighted(self) -> Self:
        """With the noise's size as the residuals show it, and wild rows cut back."""
        data = self.data
        raw = self._uncut()
        fitted = raw.features @ raw.evidence(()).weights
        known = [np.log(data.by_row["size"])] if "size" in data.by_row else []
        if data.errors is not None:
            known.append(pd.Series(data.errors).rank().to_numpy())
        lines = self.curve.axes.polynomials(self.x, 1)[:, self.curve.trend.curved, 1].T
        sd = _noise_sd(raw.y - fitted, np.column_stack([pd.Series(fitted).rank(), *lines, *known]))
        return replace(self, y=fitted + np.clip(raw.y - fitted, -_WILDEST * sd, _WILDEST * sd), sd=sd / sd.mean())

    def _uncut(self) -> Self:
        return replace(self, y=(self.data.y - self.data.y.mean()) / self.data.y.std())

    def evidence(self, components: tuple[Component, ...], start: Evidence | None = None) -> Evidence:
        """The variances are found by MacKay's updates, from those of `start` if it has the same features."""
        covariance = self._covariance(components)
        blocks = self.blocks
        whitened = covariance.whiten(np.column_stack([self.features, self.y]))
        triangle = np.linalg.qr(whitened, mode="r")
        features = triangle[:, :-1]
        y = triangle[:, -1]
        gram, score = features.T @ features, features.T @ y
        is_warm = start is not None and len(start.weights) == len(blocks)
        noise, variances = (
            (start.noise, start.variances) if start and is_warm else (0.1, np.full(blocks.max() + 1, 0.1))
        )
        # A block that was switched off must be able to come back.
        variances = np.r_[_WIDE, np.maximum(variances[1:], noise / len(self.y))]
        best = None
        for _ in range(_UPDATES):
            sd = np.sqrt(variances[blocks])
            precision = gram * np.outer(sd, sd) / noise
            factor = cholesky(precision + np.diag(1 + 1e-13 * np.diag(precision)), lower=True, check_finite=False)
            inverse = solve_triangular(factor, np.eye(len(sd)), lower=True, check_finite=False)
            scores = inverse.T @ (inverse @ (sd * score)) / noise
            squares = np.sum((y - features @ (sd * scores)) ** 2)
            value = squares / noise + scores @ scores + len(self.y) * np.log(noise) + covariance.log_determinant()
            value = -value / 2 - np.sum(np.log(np.diag(factor)))
            is_settled = best is not None and abs(value - best.value) < 0.01
            if best is None or value > best.value:
                best = Evidence(value, components, covariance, noise, variances, sd * scores)
            if is_settled:
                break
            determined = (1 - np.sum(inverse**2, axis=0)).clip(1e-12)
            noise = max(squares / max(len(self.y) - determined.sum(), 1), _LEAST_VARIANCE)
            updated = np.bincount(blocks, (sd * scores) ** 2) / np.bincount(blocks, determined)
            variances = np.r_[_WIDE, updated[1:].clip(_LEAST_VARIANCE**2, _WIDE**3)]
        assert best
        return best

    def _covariance(self, components: tuple[Component, ...]) -> Covariance:
        if not components:
            return Covariance(self.sd**2)
        loadings, roots = zip(*components)
        scaled = sparse.hstack(loadings, "csr") * self.sd[:, None]
        return Covariance(self.sd**2, scaled.tocsr(), sparse.block_diag(roots, "csr"))

    def test(self, candidate: Candidate, null: Evidence) -> Finding:
        """Of one more component beside those of the `null`."""
        shapes = (
            self._group_shapes(candidate.values) if candidate.kind == "groups" else _serial_shapes(candidate.values)
        )
        best = max((self._best_size(shape, least, null) for shape, least in shapes), key=lambda each: each.value)
        gain = max(best.value - null.value, 0)
        # A variance of zero lies on the boundary, which halves the usual p-value.
        chance = special.chdtrc(1, 2 * gain) / 2
        shared = best.components[-1]
        alone = Covariance(np.ones(len(self.y)), *shared)
        probes = np.column_stack([np.ones(len(self.y)), self.curve.axes.polynomials(self.x, 1)[..., 1]])
        # Every effect has the variance of the first.
        total = 1 + (shared.loadings**2).sum() / len(self.y) / shared.root.diagonal()[0] ** 2
        inflation = np.sum(probes * alone.times(probes), axis=0) / np.sum(probes**2, axis=0) / total
        return Finding(candidate, float(chance), float(1 - 1 / total), float(inflation.max()), best)

    def _best_size(self, shape: Component, least: float, null: Evidence) -> Evidence:
        """The shared variance grows from `least` for as long as that helps."""
        best, ratio = None, least
        while ratio < _MOST_RATIO:
            component = Component(shape.loadings, shape.root / np.sqrt(ratio))
            tried = self.evidence((*null.components, component), best or null)
            if best and tried.value < best.value + 0.05:
                return max(best, tried, key=lambda each: each.value)
            best = tried
            ratio = ratio * _FACTOR
        assert best
        return best

    def _group_shapes(self, labels: np.ndarray) -> list[tuple[Component, float]]:
        """A level for each group; and with it, slopes along the inputs that vary within groups."""
        codes = pd.factorize(labels, sort=True)[0]
        members = sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
        lines = self.curve.axes.polynomials(self.x, 1)[..., 1]
        sloped = lines[:, pd.DataFrame(self.x).groupby(codes).nunique().max().to_numpy() > 1]
        options = [members]
        if 0 < sloped.shape[1] <= 5:
            slopes = (members * (line / np.sqrt(sloped.shape[1]))[:, None] for line in sloped.T)
            options.append(sparse.hstack([members, *slopes], "csr"))
        least = 0.5 * members.shape[1] / len(codes)
        return [(Component(each, sparse.eye_array(each.shape[1], format="csr")), least) for each in options]

    def grown(self, finding: Finding, times: np.ndarray | None) -> Self:
        """With the detail that stands out even from the shared noise that was found; and any breaks along `times`."""
        model = self._uncut()
        components = finding.evidence.components
        finest = selection.finest_resolutions(self.x)
        for _ in range(_GROWTHS):
            under = model.evidence(components)
            if times is not None and (new := model.clearest_break(under, times)) is not None:
                model = replace(model, breaks=np.column_stack([model.breaks, new]))
            elif (finer := model.finer(under, finest)) is not model:
                model = finer
            else:
                break
            null = model.evidence(components[:-1])
            components = model.test(finding.candidate, null).evidence.components
        return self if model.curve is self.curve and model.breaks is self.breaks else model.reweighted()

    def is_detail_of_f(self, finding: Finding) -> bool:
        """Whether a finer curve and independent noise explain the rows clearly better than this series does.

        A series that is in doubt gives way to any finer curve that the rows ask for.
        """
        model = coarse = self._uncut()
        finest = selection.finest_resolutions(self.x)
        rival = model.evidence(())
        for _ in range(_GROWTHS):
            if (finer := model.finer(rival, finest)) is model:
                break
            model = finer
            rival = finer.evidence(())
        if finding.chance > POSSIBLE and model is not coarse:
            return True
        return rival.value > coarse.evidence(finding.evidence.components).value + _CLEARLY

    def finer(self, under: Evidence, finest: np.ndarray) -> Self:
        sd = np.sqrt(under.variances[self.blocks] / under.noise)
        tested = self.features, sd, self.y / np.sqrt(under.noise), under.covariance
        curve = selection.more_features(self.curve, self.x, *tested, finest, _MOST_FEATURES)
        return self if curve is self.curve else replace(self, curve=curve)

    def clearest_break(self, under: Evidence, times: np.ndarray) -> np.ndarray | None:
        """By a score test of a jump between each pair of neighbours, and of a corner at each time."""
        distinct = np.unique(times)
        sd = np.sqrt(under.variances[self.blocks] / under.noise)
        residuals = self.y - self.features @ under.weights
        if len(distinct) > _MOST_BREAKS:  # Only about the largest changes.
            means = pd.Series(residuals).groupby(times).mean().to_numpy()
            distinct = distinct[np.argsort(-np.abs(np.diff(means)), kind="stable")[:_MOST_BREAKS]]
        past = (times[:, None] - distinct) / np.ptp(times)
        tried = np.hstack([past > 0, past.clip(0)])
        whitened = under.covariance.whiten(np.column_stack([self.features * sd, residuals, tried]))
        features, rest, values = np.split(whitened, [len(sd), len(sd) + 1], axis=1)
        span = np.linalg.qr(np.vstack([features, np.eye(len(sd))]))[0][: len(features)]
        whole = np.sum(values**2, axis=0)
        information = np.maximum(whole - np.sum((span.T @ values) ** 2, axis=0), 1e-12 * whole.max())
        squares = (rest[:, 0] @ values) ** 2 / information / under.noise
        return tried[:, squares.argmax()] if squares.max() > special.chdtri(1, 0.01 / len(squares)) else None


def _serial_shapes(times: np.ndarray) -> list[tuple[Component, float]]:
    """AR(1) in continuous time, with each of a few memories. Rows at one time share one effect."""
    distinct, codes = np.unique(times, return_inverse=True)
    members = sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
    gaps = np.diff(distinct) / np.median(np.diff(distinct))
    shapes = []
    for time_scale in _TIME_SCALES:
        memory = np.exp(-gaps.clip(1e-6) / time_scale)
        fresh = np.sqrt(np.r_[1, 1 - memory**2])
        root = sparse.diags_array([1 / fresh, -memory / fresh[1:]], offsets=[0, -1], format="csr")
        shapes.append((Component(members, root), 0.3 * len(distinct) / len(codes)))
    return shapes


def _noise_sd(residuals: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Log-linear in the covariates, and shrunk towards even noise."""
    sizes = np.log(np.abs(residuals) + 0.2 * np.median(np.abs(residuals)) + _LEAST_VARIANCE)
    terms = (covariates - covariates.mean(axis=0)) / covariates.std(axis=0).clip(1e-12)
    ridge = 10 * terms.shape[1] * np.eye(terms.shape[1])
    shape = np.exp(terms @ np.linalg.solve(terms.T @ terms + ridge, sizes @ terms))
    return shape * max(np.sqrt(np.mean((residuals / shape) ** 2)), _LEAST_VARIANCE)
