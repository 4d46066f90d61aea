"""The likelihood with the random effects integrated out: exactly for a Gaussian response, and else by Laplace's method.

Every array has draws on its first axis.
"""

from typing import NamedTuple

import numpy as np

from bestline.effects import Effect
from bestline.linalg import banded
from bestline.posterior.basis.frame import ModelFrame, Point

# Fisher scoring ends once no link moves by this many of its own row's sds.
_MOST_STEPS, _SETTLED, _LONGEST_STEP = 30, 0.01, 2.0


class Drawn:
    """One kind of random effect under each draw. The draws stand end to end, as one banded system."""

    def __init__(self, effect: Effect, point: Point, growth: np.ndarray) -> None:
        self.effect = effect
        given = effect.arrays()
        count = len(growth)
        size = len(effect.lag)
        priors = [effect.prior(np, given, {n: v[k] for n, v in point.items()}, growth[k]) for k in range(count)]
        self.sd, self.slope = map(np.array, zip(*priors))
        first = (effect.first + size * np.arange(count)[:, None]).ravel()
        self._layout = np.tile(effect.lag, count), first, np.tile(effect.loadings, (count, 1))

    def given(self, variance: np.ndarray, values: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The effects of all draws end to end, and their precision's root."""
        arrays = self.sd, self.slope, variance, values, scores
        drawn, _, band = banded.effects(*(np.ravel(array) for array in arrays), *self._layout)
        return drawn, band

    def at_rows(self, variance: np.ndarray, values: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What it adds to rows that measure it as `values`, at these standard scores; and its precision's root."""
        drawn, band = self.given(variance, values, scores)
        _, first, loadings = self._layout
        added = sum(loadings[:, k] * drawn[first + k] for k in range(loadings.shape[1]))
        return np.reshape(added, values.shape), band[: len(drawn)].reshape(*self.sd.shape, -1)

    def anew(self, rng: np.random.Generator) -> np.ndarray:
        shape = len(self.sd), len(self.effect.first)
        return self.at_rows(np.full(shape, np.inf), np.zeros(shape), rng.standard_normal(self.sd.shape))[0]


class Mode(NamedTuple):
    """Each row's `link` at the effects' mode, where its likelihood is like that of a measurement with this `variance`.

    `linear` is that measurement's residual over its variance. `band` is the root of the last effect's precision, and
    `log_narrowing` is, by group, the log of how far the rows narrow its effects' distribution.
    """

    link: np.ndarray
    variance: np.ndarray
    linear: np.ndarray
    band: np.ndarray
    log_narrowing: np.ndarray


class Integrated:
    """These rows under some draws. Any effects that those have are taken as known, and join the `curve`."""

    def __init__(self, rows: ModelFrame, point: Point) -> None:
        from scipy.sparse import csr_array

        self.rows = rows.at(point)
        self.curve = rows.curve(point)
        growth = np.broadcast_to(rows.growth(point), self.curve.shape)
        self.scale = rows.level(point) * growth
        self.effects = []
        for effect in rows.effects:
            if (drawn := point.get(f"{effect.name}_effects")) is not None:
                self.curve = self.curve + effect.at_rows(drawn)
            else:
                self.effects.append(Drawn(effect, point, growth))
        self._group = np.unique(rows.data.by_row.get("group", np.zeros(len(rows))), return_inverse=True)[1]
        self._members = csr_array((np.ones(len(rows)), (np.arange(len(rows)), self._group)))

    def by_group(self, values: np.ndarray) -> np.ndarray:
        """Sums over each group's rows, which are the last axis. A table without groups is one."""
        return (values.reshape(-1, len(self.rows)) @ self._members).reshape(*values.shape[:-1], -1)

    def simulated(self, rng: np.random.Generator) -> np.ndarray:
        """Responses from new groups, with new serial noise, before any censoring."""
        link = self.curve + sum(effect.anew(rng) for effect in self.effects)
        return self.rows.family.draw(link, self.scale, self.rows.size, rng)

    def _mode_given(self, variance: np.ndarray, residual: np.ndarray) -> Mode:
        """If the rows were Gaussian. Groups around serial noise are not banded, and come in by Woodbury's identity."""
        *outer, inner = self.effects
        zeros = np.zeros(inner.sd.shape)
        added, band = inner.at_rows(variance, residual, zeros)
        of_effect = np.zeros(len(inner.effect.lag), int)
        of_effect[inner.effect.first[:, None] + np.arange(inner.effect.loadings.shape[1])] = self._group[:, None]
        log_narrowing = np.add.reduceat(
            np.log(inner.sd * band[..., 0]), np.flatnonzero(np.diff(of_effect, prepend=-1)), axis=1
        )
        for groups in outer:
            rest, precision, solved = self._around(groups, inner, variance, residual)
            added += np.einsum("kdn,dnk->dn", rest, solved[:, self._group])
            log_sd = np.log(groups.sd[:, : len(rest)]).sum(axis=1)
            log_narrowing += np.linalg.slogdet(precision)[1] / 2 + log_sd[:, None]
        return Mode(self.curve + added, variance, (residual - added) / variance, band, log_narrowing)

    def _around(
        self, groups: Drawn, inner: Drawn, variance: np.ndarray, residual: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """With the `inner` effects integrated out: what those leave of the groups' terms, their precision and mean."""
        terms = groups.effect.loadings.T[:, None]
        rest = np.array([t - inner.at_rows(variance, t + 0 * residual, np.zeros(inner.sd.shape))[0] for t in terms])
        sd, slope = groups.sd[:, : len(terms)], groups.slope[:, : len(terms)]
        root = (np.eye(len(terms)) - slope[..., None] * np.eye(len(terms))[0]) / sd[..., None]
        precision = (root.mT @ root)[:, None] + self.by_group(terms[:, None] * rest / variance).T.swapaxes(0, 1)
        linear = self.by_group(rest * residual / variance).transpose(1, 2, 0)
        return rest, precision, np.linalg.solve(precision, linear[..., None])[..., 0]

    def drawn_effects(self, rng: np.random.Generator, start: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """By name, one draw of the effects given the rows, for each draw of the rest."""
        mode = self.mode(start)
        variance = np.broadcast_to(mode.variance, mode.link.shape)
        residual = mode.link - self.curve + mode.linear * variance
        *outer, inner = self.effects
        drawn = {}
        for groups in outer:
            _, precision, mean = self._around(groups, inner, variance, residual)
            scatter = np.linalg.solve(np.linalg.cholesky(precision).mT, rng.standard_normal((*mean.shape, 1)))
            drawn[groups.effect.name] = (mean + scatter[..., 0]).reshape(len(mean), -1)
            residual = residual - groups.effect.at_rows(drawn[groups.effect.name])
        own = inner.given(variance, residual, rng.standard_normal(inner.sd.shape))[0]
        return drawn | {inner.effect.name: own.reshape(inner.sd.shape)}

    def mode(self, start: np.ndarray | None = None) -> Mode:
        link = self.curve if start is None else np.broadcast_to(start, self.curve.shape)
        for _ in range(_MOST_STEPS):
            working = self.rows.working(link, self.scale)
            variance = working.fixed + working.scaled * self.scale**2
            mode = self._mode_given(variance, working.response - self.curve)
            step = mode.link - link
            if self.rows.is_normal or np.max(step**2 / variance + (np.abs(step) > 0.1)) < _SETTLED**2:
                break
            link = link + step.clip(-_LONGEST_STEP, _LONGEST_STEP)
        return mode

    def of_groups(self, start: np.ndarray | None = None) -> np.ndarray:
        """Each group's log density."""
        if not self.effects:
            return self.by_group(self.rows.log_density(self.curve, self.scale))
        mode = self.mode(start)
        terms = self.rows.log_density(mode.link, self.scale) - mode.linear * (mode.link - self.curve) / 2
        return self.by_group(terms) - mode.log_narrowing

    def given_neighbours(self, start: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Along time, given the other rows: each row's log density, and its link's mean and sd."""
        mode = self.mode(start)
        # Takahashi's recursion, for the diagonal of the inverse of a tridiagonal precision.
        within, carried = (np.array(part.T) for part in (mode.band[..., 0] ** -2, mode.band[..., 1] ** 2))
        for j in range(len(within) - 2, -1, -1):
            within[j] *= 1 + carried[j] * within[j + 1]
        fitted = within.T[:, self.effects[0].effect.first]
        rest = np.maximum(1 - fitted / mode.variance, 1e-14)
        variance = fitted / rest
        miss = mode.linear * (variance)
        log_density = self.rows.log_density(mode.link, self.scale) - mode.linear * miss / 2 + np.log(rest) / 2
        return log_density, mode.link - miss, np.sqrt(variance)


def link_at_mode(rows: ModelFrame, point: Point) -> np.ndarray:
    """Each row's link under one draw, with its likeliest random effects."""
    return (
        Integrated(rows, {n: v[None] for n, v in point.items()}).mode().link[0] if rows.effects else rows.curve(point)
    )
