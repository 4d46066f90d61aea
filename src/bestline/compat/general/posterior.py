"""The general model's posterior: f is the mean response over groups and serial noise, for each draw of the weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bestline.basics.batches import chunks, some_rows
from bestline.compat.general import families, left_out
from bestline.compat.general import rows as parts
from bestline.compat.general.arrays import as_rows, sequence
from bestline.compat.general.balance import balanced, is_contradicted, is_needed
from bestline.compat.general.design import Design
from bestline.compat.general.priors import family_code
from bestline.compat.general.rows import GAUSSIAN, Rows, scatter_of
from bestline.data.observations import Observations
from bestline.linalg.compression import CHECKED_ROWS
from bestline.linalg.mixture import Empirical, Mixture
from bestline.linalg.normal import square_root
from bestline.posterior.contracts import Generative, LeftOut
from bestline.posterior.debiasing import Debiasing
from bestline.question.linear import Solver
from bestline.question.question import Quadrature

# Of many groups, leave-one-out takes as many as hold about this many rows.
_CHECKED_GROUP_ROWS, _FEWEST_CHECKED_GROUPS = 5000, 10


@dataclass
class GeneralPosterior(Generative):
    """`at` (draws, hyperparameters) holds them or their logs, in parts that begin at `starts`."""

    observations: Observations
    design: Design
    starts: np.ndarray
    at: np.ndarray
    weights: np.ndarray
    direct_points = np.inf

    def __post_init__(self) -> None:
        self.count, self._family = len(self.weights), family_code(self.observations)
        self._is_gaussian = self._family == GAUSSIAN

    def _part(self, which: int, draws: np.ndarray) -> np.ndarray:
        return self.at[draws, self.starts[which] : self.starts[which + 1]]

    def _curve(self, x: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """On the link's scale, which for a Gaussian response is the user's."""
        return self.design.y_centre + self.design.y_scale * self.weights[draws] @ self.design.basis(x).T

    def _growth(self, x: np.ndarray, draws: np.ndarray) -> np.ndarray:
        tilt = self._part(parts.TILT, draws)
        return self.design.y_scale * np.exp(tilt @ self.design.tilt_terms(x).T[: tilt.shape[1]])

    def _departure(self, x: np.ndarray, draws: np.ndarray) -> np.ndarray | None:
        """The variance about the curve that groups and serial noise have, if there are any."""
        sd, serial = self.design.y_scale * np.exp(self._part(parts.GROUP_SD, draws)), self._part(parts.SERIAL, draws)
        variance = (np.exp(serial[:, :1]) * self._growth(x, draws)) ** 2 if serial.size else None
        if not sd.size:
            return variance
        terms = self.design.group_terms(x)[:, 1:].T
        of_groups = (sd[:, :1] * (1 + self._part(parts.GROUP_LEAN, draws) @ terms)) ** 2 + sd[:, 1:] ** 2 @ terms**2
        return of_groups if variance is None else of_groups + variance

    def draw(self, x: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        departure = None if self._family in {GAUSSIAN, parts.COUNT} else self._departure(x, draws)
        return families.mean(self._family, self._curve(x, draws), departure)

    def mapped(self, x: np.ndarray, operator: np.ndarray, draws: np.ndarray) -> Mixture:
        design, pieces = self.design, list(chunks(len(x), 512))
        if not self._is_gaussian:
            rng = np.random.default_rng(0)
            return Empirical.of(np.sum([self.draw(x[p], draws, rng) @ operator[:, p].T for p in pieces], axis=0))
        on_weights = np.sum([operator[:, piece] @ design.basis(x[piece]) for piece in pieces], axis=0)
        return Empirical.of(
            design.y_centre * operator.sum(axis=1) + design.y_scale * self.weights[draws] @ on_weights.T
        )

    def measurements(self, x: np.ndarray, draws: np.ndarray, f: Mixture, replicates: int = 1) -> Mixture:
        """From a new group at a new time, with the typical trials, exposure or known error."""
        seen, rng, departure = self.observations, np.random.default_rng(0), self._departure(x, draws)
        own = np.exp(self._part(parts.NOISE, draws)).sum(axis=1, keepdims=True) * self._growth(x, draws)
        departure = np.zeros(own.shape) if departure is None else departure
        if self._is_gaussian:
            known = 0 if seen.errors is None else np.median(seen.errors)
            return Mixture(f.means, departure + (own**2 + known**2) / replicates)
        link = self._curve(x, draws) + np.sqrt(departure) * rng.standard_normal((len(draws), 1))
        link -= departure / 2 * (self._family == parts.COUNT)
        size = replicates * np.quantile(seen.by_row["size"], 0.5, method="lower")
        return Empirical.of(families.counted(self._family, link, own / np.sqrt(replicates), size, rng))

    @cached_property
    def _exact(self) -> Observations:
        """The rows in the likelihood's order, as if any noisy inputs were exact at their true spread."""
        return replace(self.observations, rows=self.observations.true_rows).take(sequence(self.observations))

    @cached_property
    def _rows(self) -> Rows:
        return as_rows(self._exact, replace(self.design, blur=0 * self.design.blur), self.starts)

    def _in_units(self, y: np.ndarray) -> np.ndarray:
        return self.design.y_centre + self.design.y_scale * y if self._is_gaussian else y

    def simulate(self, index: int, rng: np.random.Generator) -> Observations:
        rows, seen = self._rows, self._exact
        y = left_out.anew(rows, scatter_of(rows, self.at[index]), rows.centre + rows.basis @ self.weights[index], rng)
        measured = {
            seen.layout[j][0].name: rng.normal(seen.x[:, j], seen.by_row["input_errors"][:, j])
            for j in np.flatnonzero(self.design.blur)
        }
        simulated = replace(seen, rows=seen.rows.assign(**measured), y=self._in_units(y), warnings=())
        return simulated.take(np.argsort(sequence(self.observations)))

    def _checked(self, rows: np.ndarray) -> np.ndarray:
        seen, order = self.observations, sequence(self.observations)
        if (group := seen.by_row.get("group")) is not None:
            shuffled = some_rows(len(seen.group_labels), CHECKED_ROWS)
            within = np.sum(np.cumsum(np.bincount(group.astype(int))[shuffled]) <= _CHECKED_GROUP_ROWS)
            return order[np.isin(group[order], shuffled[: max(within, _FEWEST_CHECKED_GROUPS)])]
        return order if "time" in seen.by_row else np.sort(rows)

    def left_out(self, rows: np.ndarray, total: int, rng: np.random.Generator) -> LeftOut:
        found = self._predicted(self._checked(rows), rng)
        if found.rows is None:
            return found
        at = np.flatnonzero(np.isin(found.rows, rows))
        labels = [found.labels[k] for k in at]
        return LeftOut(found.rows[at], labels, found.y[at], found.log_density[:, at], found.simulated[:, at])

    def log_likelihood(self) -> np.ndarray:
        """Along time, the sum of each row's density given the others stands in for it."""
        return self._predicted(sequence(self.observations), np.random.default_rng(0)).log_density.sum(axis=1)

    def _predicted(self, chosen: np.ndarray, rng: np.random.Generator) -> LeftOut:
        seen = self.observations.take(chosen)
        rows = as_rows(seen, self.design, self.starts)._replace(family=self._family)
        each = (left_out.predicted(rows, at, weights, rng) for at, weights in zip(self.at, self.weights))
        density, simulated = map(np.array, zip(*each))
        simulated, jacobian = self._in_units(simulated), np.log(self.design.y_scale)
        if "group" not in seen.by_row:
            return LeftOut(chosen, list(seen.rows.index), seen.y, density - jacobian, simulated)
        first, sizes = rows.starts[:-1], np.diff(rows.starts)
        labels = [seen.group_labels[int(code)] for code in seen.by_row["group"][first]]
        return LeftOut(None, labels, np.add.reduceat(seen.y, first) / sizes, density - sizes * jacobian, simulated)

    def _gearing(self, x: np.ndarray) -> np.ndarray:
        """How far f moves for each unit on the model's own scale."""
        if self._is_gaussian:
            return np.full(len(x), self.design.y_scale)
        draws = self.spread(20)
        return families.slope(self._family, self._curve(x, draws), self._departure(x, draws)).mean(axis=0)

    @cached_property
    def _residuals(self) -> np.ndarray:
        seen = self.observations
        probes = self.spread(int(np.clip(2_000_000 // len(seen), 20, 400)))
        return seen.y - np.hstack([self.pointwise(seen.x[part], probes).mean for part in chunks(len(seen))])

    def debiasing(self, rule: Quadrature, terms: Solver | None) -> Debiasing | None:
        """Only for a formula's coefficients. A residual at a measured input is no residual from f."""
        if terms is None or self.design.blur.any():
            return None
        order, gearing = sequence(self.observations), self._gearing(self._exact.x)
        operator, on_target = (
            rule.operator * self._gearing(rule.x),
            rule.solver.basis @ np.linalg.solve(rule.solver.to_terms, terms.to_terms),
        )
        on_features = sum(operator[:, part] @ self.design.basis(rule.x[part]) for part in chunks(len(rule.x)))
        wanted, at = np.hstack([operator @ on_target, on_features]), self.at.mean(axis=0)
        sds, residuals = np.sqrt(np.mean(self.weights**2, axis=0)), self._residuals[order] / gearing
        weights, *error = balanced(self._rows, self.design, sds, at, gearing, terms.basis[order], wanted, residuals)
        return Debiasing((weights / gearing)[:, np.argsort(order)], error[0], error[1], self._residuals)

    def is_debiased(self, rule: Quadrature, terms: Solver | None) -> bool:
        if terms is None or not (found := self.debiasing(rule, terms)):
            return False
        if is_needed(self._rows, terms.basis[sequence(self.observations)]):
            return True
        return is_contradicted(found, self.mapped(rule.x, rule.operator, np.arange(self.count)).sd, self.observations.y)

    def with_error(self, found: Mixture, covariance: np.ndarray, scales: np.ndarray, draws: np.ndarray) -> Mixture:
        """The error is drawn, as it was when these fits were saved."""
        root = square_root(covariance)
        scores = np.random.default_rng(0).standard_normal((self.count, len(root)))
        return Empirical.of(found.means + (scores @ root * scales)[draws])
