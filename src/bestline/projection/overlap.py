"""Whether rows like the target's were seen at each value that a contrast compares: overlap, or positivity.

A simple regression of the input on the others says how much rarer each value is among such rows than among all.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from bestline.basics.alerts import Alert
from bestline.basics.batches import some_rows
from bestline.data.observations import Observations
from bestline.data.spread import asinh_warping
from bestline.projection.functional import thinned
from bestline.question.contrast import Contrast
from bestline.question.question import Quadrature

# A value is missing where it is this many times rarer, and that is worth a warning over this share of the target.
RARER, _MOST_MISSING = 20, 0.1
_MOST_ROWS, _MOST_POINTS, _MOST_NAMED = 5000, 2000, 4
# A standardised term's prior sd, on the log odds.
_PRIOR_SD = 1.5


class Overlap:
    def __init__(self, data: Observations, contrast: Contrast) -> None:
        self._contrast = contrast
        self.data = data.sorted.take(some_rows(len(data), _MOST_ROWS))
        self._others = np.flatnonzero(
            [c != contrast.compared.column for c, _ in data.layout] & (np.ptp(self.data.x, axis=0) > 0)
        )
        self._warping = np.reshape([asinh_warping(values) for values in self.data.x.T[self._others]], (-1, 2)).T
        warped = self._warped(self.data.x)
        self._mean, self._sd = warped.mean(axis=0), warped.std(axis=0)
        self._is_curved = np.array([len(np.unique(values)) > 2 for values in warped.T], bool)
        names = np.array([data.layout[j][0].name for j in self._others], object)
        self._owners = np.r_[names, names[self._is_curved]]

    def _warped(self, x: np.ndarray) -> np.ndarray:
        return np.arcsinh((x[:, self._others] - self._warping[0]) / (3 * self._warping[1]))

    def _terms(self, x: np.ndarray, is_used: np.ndarray | slice) -> np.ndarray:
        z = (self._warped(x) - self._mean) / self._sd
        return np.column_stack([np.ones(len(x)), np.hstack([z, (z[:, self._is_curved] ** 2 - 1) / 3])[:, is_used]])

    def commonness(self, is_used: np.ndarray | slice = slice(None)) -> Callable[[np.ndarray], np.ndarray]:
        """From inputs to the log of how much commoner each value is there than overall: (points, values)."""
        terms = self._terms(self.data.x, is_used)
        compared = self._contrast.compared
        ridge = np.diag(np.r_[1e-6, np.full(terms.shape[1] - 1, _PRIOR_SD**-2)])
        if self._contrast.is_discrete:
            at = compared.indicators(self.data.rows)
            chances = np.column_stack([_logistic(terms, each, ridge) for each in at.T])
            overall = np.log(at.mean(axis=0).clip(1e-9))
            return lambda x: special.log_expit(self._terms(x, is_used) @ chances) - overall
        own = self.data.rows[compared.column.name].to_numpy()
        centre, width = asinh_warping(own)
        own, values = (np.arcsinh((np.asarray(v) - centre) / (3 * width)) for v in (own, compared.values))
        # Past the data every row is as far from a value, which another warning says.
        values = values.clip(own.min(), own.max())
        chances = np.linalg.solve(terms.T @ terms + ridge, terms.T @ own)
        sd = max(np.std(own - terms @ chances) * np.sqrt(len(own) / max(len(own) - len(chances), 1)), 1e-6 * own.std())
        overall = np.log(own.std() / sd) + ((values - own.mean()) / own.std()) ** 2 / 2
        return lambda x: overall - ((values - (self._terms(x, is_used) @ chances)[:, None]) / sd) ** 2 / 2

    def warnings(self, rule: Quadrature) -> list[Alert]:
        if not len(self._others):
            return []
        chosen, weights = thinned(rule, _MOST_POINTS)
        commonness = self.commonness()
        if not (by := self._contrast.by):
            return self._within("the target", rule.x[chosen], weights, commonness)
        # Each subgroup has an answer of its own, however small a share of the target it is.
        alerts = []
        for label, is_own in zip(by.labels, by.indicators(rule.nodes.rows).T):
            own = np.flatnonzero(is_own)[some_rows(int(is_own.sum()), _MOST_POINTS)]
            weights = rule.nodes.weights[own] / rule.nodes.weights[own].sum()
            alerts += self._within(f"the target at {by.column.name} = {label}", rule.x[own], weights, commonness)
        return alerts

    def _within(self, where: str, x: np.ndarray, weights: np.ndarray, commonness: Callable) -> list[Alert]:
        is_missing = commonness(x) < -np.log(RARER)
        if (share := weights @ is_missing.any(axis=1)) <= _MOST_MISSING:
            return []
        alone = {name: -weights @ self.commonness(self._owners == name)(x).min(axis=1) for name in set(self._owners)}
        ranked = sorted(alone, key=lambda name: (-alone[name], name))[:_MOST_NAMED]
        names = [name for name in ranked if alone[name] >= alone[ranked[0]] / 3]
        compared = self._contrast.compared
        lacking = [label for label, each in zip(compared.labels, weights @ is_missing) if each > share / 10]
        message = (
            f"The rows give little overlap: for {share:.0%} of {where}, hardly any row with similar "
            f"{', '.join(names)} has {compared.column.name} = {' or '.join(lacking)}. There the answer rests on the "
            "model, not on a comparison of rows. Narrow the target to where all the values occur."
        )
        return [Alert("little-overlap", message)]


def _logistic(terms: np.ndarray, y: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    coefficients = np.r_[special.logit(y.mean().clip(1e-6, 1 - 1e-6)), np.zeros(terms.shape[1] - 1)]
    for _ in range(50):
        mean = special.expit(terms @ coefficients)
        step = np.linalg.solve(
            terms.T * (mean * (1 - mean)) @ terms + ridge, terms.T @ (y - mean) - ridge @ coefficients
        )
        coefficients += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-6:
            break
    return coefficients
