"""A curve that keeps its direction along some inputs, in every draw, within the data and beyond.

Along such an input each feature is replaced by a cubic B-spline through it, and a spline is monotone if its
coefficients are. Where they would fall, at any values of the other inputs, ramps level that stretch. So f may be
exactly flat. The prior makes a large fall unlikely, which keeps the sampler near the unconstrained posterior.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.terms.axes import Places
from bestline.terms.base import Spectrum, Term
from bestline.terms.variables import Arrays

# Of a spline over an input's range, unless its smooth is finer.
INTERVALS, MOST_INTERVALS = 16, 64
# Beyond the data the slope changes by this share of its size, as one sd, but never changes its sign.
TURN = 0.7
# More than any rise, so that a padded case is never the worst.
NEVER = 1e6
# The sd of a ramp's sampled weight, which only holds the place of the one that `lifted` sets.
_IDLE = 1e-9


def splines(along: np.ndarray, intervals: int = INTERVALS) -> np.ndarray:
    """Uniform cubic B-splines on a new last axis. They are level outside 0 to 1."""
    distance = np.abs(along.clip(0, 1)[..., None] * intervals + 1 - np.arange(intervals + 3))
    return ((2 - distance).clip(0) ** 3 - 4 * (1 - distance).clip(0) ** 3) / 6


@dataclass(frozen=True)
class Monotone(Term):
    """Its own features are the ramps, which come last. The next five have an entry for each constrained input."""

    columns: np.ndarray
    directions: np.ndarray
    # The prior's scale for a fall at each step between coefficients: the sd that the rows leave in it.
    slack: np.ndarray
    # In the unconstrained pilot fit: its largest fall in sds, and the input's values between which that lies.
    falls: np.ndarray
    # The splines' coefficients for each additive feature, which are zero for those of other inputs.
    additive: np.ndarray
    # For every column: those of its orthogonal polynomials.
    polynomials: np.ndarray
    # (inputs and their steps, partners, cases, features): the worst case of each partner adds up to the least rise.
    rises: np.ndarray
    is_case: np.ndarray
    # Whether the splines lie on the warped scale.
    is_warped: bool

    @property
    def intervals(self) -> int:
        return self.additive.shape[1] - 3

    @property
    def labels(self) -> list[str]:
        return [f"ramp {k + 1}" for k in range(len(self.columns) * (self.intervals + 4))]

    def _along(self, places: Places) -> np.ndarray:
        return places.positions if self.is_warped else places.shares

    def interpolated(self, places: Places) -> np.ndarray:
        """The additive features of the constrained inputs."""
        pairs = zip(self._along(places).T[self.columns.astype(int)], self.additive)
        return np.sum([splines(own, self.intervals) @ coefficients for own, coefficients in pairs], axis=0)

    def factors(self, places: Places) -> np.ndarray:
        """The polynomials, for products that have a constrained input."""
        values = splines(self._along(places), self.polynomials.shape[1] - 3)
        return np.einsum("pck,cko->pco", values, self.polynomials, optimize=True)

    def basis(self, places: Places) -> np.ndarray:
        """A ramp for each step between coefficients, and then one below the data and one above."""
        own = self._along(places)[:, self.columns.astype(int)]
        within = 1 - np.cumsum(splines(own, self.intervals), axis=-1)[..., :-1]
        beyond = np.stack([np.minimum(own, 0), np.maximum(own - 1, 0)], axis=-1)
        return np.hstack([(self.directions[:, None] * each).reshape(len(own), -1) for each in (within, beyond)])

    def prior(self, pm: Any, unit: float, nonlinearity: Any) -> Spectrum:
        return Spectrum(np.full(self.size, _IDLE * unit))

    def arrays(self, turning: float, means: np.ndarray) -> Arrays:
        shares = self.is_case / self.is_case.sum(axis=-1, keepdims=True)
        return {
            "rises": self.rises.reshape(-1, self.rises.shape[-1]),
            "rises_unused": NEVER * (1 - self.is_case),
            "rises_typical": np.einsum("spc,spcf->sf", shares, self.rises),
            "fall_scales": self.slack,
            "accumulating": np.triu(np.ones((self.intervals + 2, self.intervals + 3)), 1),
            "after": NEVER * np.tril(np.ones((self.intervals + 3,) * 2), -1),
            "directions": self.directions.astype(float),
            "ramp_means": means[-self.size :],
            "turn": np.array(TURN * turning),
        }


def lifted(xp: Any, arrays: Arrays, weights: Any, turns: Any) -> tuple[Any, Any]:
    """One draw's weights with those of the ramps set, and the log of the prior's factor for its falls."""
    free = weights[: arrays["rises"].shape[1]]
    scales = arrays["fall_scales"]
    unused = arrays["rises_unused"]
    least = ((arrays["rises"] @ free).reshape(unused.shape) + unused).min(axis=2).sum(axis=1).reshape(scales.shape)
    # Halfway between the running maximum from below and the running minimum from above, so only a fall is changed.
    heights = least @ arrays["accumulating"]
    before = (heights[:, :, None] - arrays["after"]).max(axis=1)
    later = (heights[:, None, :] + arrays["after"]).min(axis=2)
    ramps = (before + later)[:, 1:] / 2 - (before + later)[:, :-1] / 2 - least
    steps = ((arrays["rises_typical"] @ free).reshape(scales.shape) + ramps) * (scales.shape[1] - 2)
    ends = xp.stack([steps[:, 0] + steps[:, 1], steps[:, -2] + steps[:, -1]], axis=1) / 2
    sizes = xp.sqrt(ends**2 + steps.mean(axis=1)[:, None] ** 2 + 1e-30)
    beyond = xp.maximum(ends + arrays["turn"] * turns * sizes, 0)
    level = (
        arrays["ramp_means"] @ xp.concatenate([ramps.ravel(), beyond.ravel()])
        + (later[:, 0] / 2) @ arrays["directions"]
    )
    with_ramps = xp.concatenate([free[:1] + level, free[1:], ramps.ravel(), beyond.ravel()])
    return with_ramps, -((xp.minimum(least, 0) / scales) ** 2).sum() / 2
