"""The fitted groups' own effects, and the serial noise near a time: drawn given the rows, once for each draw of f."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bestline.data.groupings import UNNAMED
from bestline.data.observations import Observations
from bestline.effects.groups import Groups
from bestline.effects.serial import Serial
from bestline.linalg.mixture import Mixture
from bestline.posterior.basis.frame import Point
from bestline.posterior.basis.left_out import in_batches
from bestline.posterior.basis.posterior import BasisPosterior, Known
from bestline.posterior.contracts import Posterior


class OwnEffects:
    """Under some `draws`, for the groups in `codes`, which are by grouping as `groups_in` gives them.

    They are exact for a Gaussian response, and else come from Laplace's approximation.
    """

    def __init__(self, posterior: BasisPosterior, draws: np.ndarray, codes: Mapping[str, np.ndarray]) -> None:
        self.posterior, self._draws = posterior, draws
        self._point = point = posterior.at(draws)
        rows, data = posterior.rows, posterior.observations
        self._groups = {each.grouping: each for each in rows.effects if isinstance(each, Groups)}
        self._drawn = {each.name: point[f"{each.name}_effects"] for each in rows.effects if each.is_kept}
        rng = np.random.default_rng(0)
        self._new = {name: _anew(each, point, rng) for name, each in self._groups.items()}
        # Given the draws, one group's rows say nothing of another's effects.
        first = next(iter(data.groupings), "")
        fitted = data.groupings.get(first, np.zeros(len(data), int))
        self._wanted = np.intersect1d(fitted, codes.get(first, [UNNAMED] if first else [0]))
        self._rows = rows = rows.take(np.flatnonzero(np.isin(fitted, self._wanted)))
        if len(rows):
            remainder = posterior.remainder_at(rows.data.x, rows.features)
            parts = []
            for batch, some, start in in_batches(rows, point):
                batch.curve = batch.curve + remainder(some)
                parts.append(batch.drawn_effects(rng, start))
            self._drawn |= {name: np.vstack([part[name] for part in parts]) for name in parts[0]}

    def known(
        self, x: np.ndarray, draws: np.ndarray, codes: Mapping[str, np.ndarray], times: np.ndarray | None = None
    ) -> Known:
        """At points that are in these groups, and perhaps at these `times`. `draws` are among its own."""
        chosen = np.searchsorted(self._draws, draws)
        point = {name: values[chosen] for name, values in self._point.items()}
        added, variance = np.zeros((2, len(draws), len(x)))
        for name, own in codes.items():
            effect = self._groups[name]
            loadings = effect.loadings_at(x)
            variance += effect.variance(np, loadings, point, None) * (own != UNNAMED)
            added += self._new[name][chosen] @ loadings.T * (own < UNNAMED)
            if (is_fitted := own >= 0).any():
                place = own[is_fitted] if effect.is_kept else np.searchsorted(self._wanted, own[is_fitted])
                for k, term in enumerate(loadings[is_fitted].T):
                    added[:, is_fitted] += (
                        self._drawn[effect.name][np.ix_(chosen, place * loadings.shape[1] + k)] * term
                    )
        if times is not None and len(self._rows):
            rows = self._rows
            serial = next(each for each in rows.effects if isinstance(each, Serial))
            series = codes[rows.data.grouping_names[0]] if self._groups else np.zeros(len(x))
            drawn = self._drawn[serial.name][chosen]
            curve = rows.design.curve
            growth = rows.growth(point, rows.design.noise.terms(curve, x, curve.features(x)))
            mean, share = serial.bridged(
                drawn, point, lambda at: rows.growth(point, rows.noise_terms[at]), growth, series, times
            )
            added, variance = added + mean, variance + share * serial.variance(np, None, point, growth)
        return Known(added, variance)


def _anew(effect: Groups, point: Point, rng: np.random.Generator) -> np.ndarray:
    """The effects of a group that has no rows: (draws, terms)."""
    values, vectors = np.linalg.eigh(effect.covariance(point))
    return np.einsum("dij,dj->di", vectors, np.sqrt(values.clip(0)) * rng.standard_normal(values.shape))


@dataclass(eq=False)
class OneGroup(Posterior):
    """A group's own f, partially pooled. `group` has its code in each grouping that it belongs to."""

    effects: OwnEffects
    group: Mapping[str, int]
    direct_points = np.inf
    is_parametric = True

    def __post_init__(self) -> None:
        self._whole = self.effects.posterior
        self.observations: Observations = self._whole.observations
        self.count = self._whole.count

    def _known(self, x: np.ndarray, draws: np.ndarray) -> Known:
        return self.effects.known(x, draws, {name: np.full(len(x), code) for name, code in self.group.items()})

    def draw(self, x: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._whole.given(x, draws, self._known(x, draws))

    def measurements(self, x: np.ndarray, draws: np.ndarray, f: Mixture, replicates: int = 1) -> Mixture:
        return self._whole.measurements(x, draws, f, replicates, self._known(x, draws))

    def debiaser(self, sampling: np.ndarray | None = None) -> None:
        """Its own residuals would undo the pooling."""
