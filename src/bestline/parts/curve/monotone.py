"""A curve that keeps its direction along some inputs, in every draw, within the data and beyond.

Along such an input each feature is replaced by a cubic B-spline through it, and a spline is monotone if its
coefficients are. Where they would fall, at any values of the other inputs, ramps level that stretch. So f may be
exactly flat. The prior makes a large fall unlikely, which keeps the sampler near the unconstrained posterior.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.parts.variables import Given

# Of a spline over an input's range, unless its smooth is finer.
INTERVALS, MOST_INTERVALS = 16, 64
# Beyond the data the slope changes by this share of its size, as one sd, but never changes its sign.
TURN = 0.7
# More than any rise, so that a padded case is never the worst.
NEVER = 1e6


def splines(along: np.ndarray, intervals: int = INTERVALS) -> np.ndarray:
    """Uniform cubic B-splines on a new last axis. They are level outside 0 to 1."""
    distance = np.abs(along.clip(0, 1)[..., None] * intervals + 1 - np.arange(intervals + 3))
    return ((2 - distance).clip(0) ** 3 - 4 * (1 - distance).clip(0) ** 3) / 6


@dataclass(frozen=True)
class Monotone:
    """The first five have an entry for each constrained input. The ramps are the curve's last features."""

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

    @property
    def intervals(self) -> int:
        return self.additive.shape[1] - 3

    @property
    def count(self) -> int:
        """Of the ramps."""
        return len(self.columns) * (self.intervals + 4)

    def interpolated(self, along: np.ndarray) -> np.ndarray:
        """The additive features of the constrained inputs. `along` is each column's place in its range."""
        pairs = zip(along.T[self.columns.astype(int)], self.additive)
        return np.sum([splines(own, self.intervals) @ coefficients for own, coefficients in pairs], axis=0)

    def factors(self, along: np.ndarray) -> np.ndarray:
        """The polynomials, for products that have a constrained input."""
        intervals = self.polynomials.shape[1] - 3
        return np.einsum("pck,cko->pco", splines(along, intervals), self.polynomials, optimize=True)

    def ramps(self, along: np.ndarray) -> np.ndarray:
        """One for each step between coefficients, and then one below the data and one above."""
        own, signs = along[:, self.columns.astype(int)], self.directions[:, None]
        within = 1 - np.cumsum(splines(own, self.intervals), axis=-1)[..., :-1]
        beyond = np.stack([np.minimum(own, 0), np.maximum(own - 1, 0)], axis=-1)
        return np.hstack([(signs * each).reshape(len(own), -1) for each in (within, beyond)])

    def given(self, turning: float, means: np.ndarray) -> Given:
        shares = self.is_case / self.is_case.sum(axis=-1, keepdims=True)
        return {
            "rises": self.rises.reshape(-1, self.rises.shape[-1]),
            "rises_unused": NEVER * (1 - self.is_case),
            "rises_typical": np.einsum("spc,spcf->sf", shares, self.rises),
            "fall_scales": self.slack,
            "accumulating": np.triu(np.ones((self.intervals + 2, self.intervals + 3)), 1),
            "after": NEVER * np.tril(np.ones((self.intervals + 3,) * 2), -1),
            "directions": self.directions.astype(float),
            "ramp_means": means[-self.count :],
            "turn": np.array(TURN * turning),
        }


def lifted(xp: Any, given: Given, weights: Any, turns: Any) -> tuple[Any, Any]:
    """One draw's weights with those of the ramps set, and the log of the prior's factor for its falls."""
    free, scales, unused = weights[: given["rises"].shape[1]], given["fall_scales"], given["rises_unused"]
    least = ((given["rises"] @ free).reshape(unused.shape) + unused).min(axis=2).sum(axis=1).reshape(scales.shape)
    # Halfway between the running maximum from below and the running minimum from above, so only a fall is changed.
    heights = least @ given["accumulating"]
    before = (heights[:, :, None] - given["after"]).max(axis=1)
    later = (heights[:, None, :] + given["after"]).min(axis=2)
    ramps = (before + later)[:, 1:] / 2 - (before + later)[:, :-1] / 2 - least
    steps = ((given["rises_typical"] @ free).reshape(scales.shape) + ramps) * (scales.shape[1] - 2)
    ends = xp.stack([steps[:, 0] + steps[:, 1], steps[:, -2] + steps[:, -1]], axis=1) / 2
    sizes = xp.sqrt(ends**2 + steps.mean(axis=1)[:, None] ** 2 + 1e-30)
    beyond = xp.maximum(ends + given["turn"] * turns * sizes, 0)
    level = (
        given["ramp_means"] @ xp.concatenate([ramps.ravel(), beyond.ravel()]) + (later[:, 0] / 2) @ given["directions"]
    )
    found = xp.concatenate([free[:1] + level, free[1:], ramps.ravel(), beyond.ravel()])
    return found, -((xp.minimum(least, 0) / scales) ** 2).sum() / 2
