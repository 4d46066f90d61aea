"""Notice groups whose levels go with their inputs, by Mundlak's regression: add each term's group mean to the formula.

A term's own coefficient is then its slope within groups, and its mean's is how far the slope between groups differs.
A curved f, or an input that the formula leaves out, makes them differ too. So the difference must remain when a spline
in every input is added.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import solve_triangular

from bestline.basics.alerts import Alert
from bestline.basics.batches import some_rows
from bestline.basics.errors import InputError
from bestline.data.observations import Observations
from bestline.data.spread import asinh_warping, spans_decades
from bestline.question.curve import Curve
from bestline.question.links import Link, matching
from bestline.question.question import Question

# For all terms together.
_FALSE_ALARMS = 0.01
_MOST_GROUPS, _MOST_ROWS = 2000, 20_000
# With more groups than this, the jackknife is the plain sandwich.
_MOST_LEFT_OUT = 200
# A spline has a knot for every ten groups, since the groups are what it is fitted to.
_GROUPS_PER_KNOT, _MOST_KNOTS = 10, 5


class _Regression(NamedTuple):
    """Rows at these `groups`, with the formula's `known` part and each row's weight."""

    y: np.ndarray
    known: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    link: Link | None

    def on(self, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and their sds by a one-step jackknife over groups. NaN where the rows leave them open."""
        count = self.groups.max() + 1
        estimates, sd = np.full((2, design.shape[1]), np.nan)
        if len(design) <= design.shape[1]:
            return estimates, sd
        is_kept = np.abs(np.diag(np.linalg.qr(design, mode="r"))) > 1e-9 * np.linalg.norm(design, axis=0)
        basis, triangle = np.linalg.qr(design[:, is_kept])
        if link := self.link:
            flat = basis.T @ (link.forward(np.clip(self.weights @ self.y, 1e-300, link.upper - 1e-9)) - self.known)
            moments = (self.weights * self.y) @ basis
            (found,), (is_solved,) = matching(link, basis, self.weights, self.known, moments[None], flat)
            if not is_solved:
                return estimates, sd
            mean = link.inverse(basis @ found + self.known)
            slopes = link.slope(mean)
        else:
            found = basis.T @ (self.y - self.known)
            mean, slopes = basis @ found + self.known, np.ones(len(basis))
        weighted = basis * (self.weights * slopes)[:, None]
        information = weighted.T @ basis
        scores = pd.DataFrame(basis * (self.weights * (self.y - mean))[:, None]).groupby(self.groups).sum().to_numpy()
        if count > _MOST_LEFT_OUT:
            steps = scores @ np.linalg.pinv(information, hermitian=True)
        else:
            others = (information - weighted[self.groups == k].T @ basis[self.groups == k] for k in range(count))
            steps = np.array([np.linalg.lstsq(rest, score, 1e-10)[0] for rest, score in zip(others, scores)])
        estimates[is_kept] = solve_triangular(triangle, found)
        sd[is_kept] = np.linalg.norm(solve_triangular(triangle, steps.T), axis=1)
        return estimates, sd


def within_between(question: Question) -> list[Alert]:
    return [warning for name in question.observations.groupings for warning in _by_grouping(question, name)]


def _by_grouping(question: Question, name: str) -> list[Alert]:
    seen, link = _sample(question.observations.sorted, name), question.link
    try:
        names, terms, known = _terms(question, seen)
    except InputError:
        return []
    groups = np.unique(seen.groupings[name], return_inverse=True)[1]
    means = pd.DataFrame(terms).groupby(groups).transform("mean").to_numpy()
    shares = means.var(axis=0) / terms.var(axis=0)
    # Only a term that varies both within groups and between them has two slopes.
    both = np.flatnonzero((shares > 1e-9) & (shares < 1 - 1e-9))
    if not len(both) or (freedom := groups.max() - np.sum(shares > 1e-9)) < 2:
        return []
    sizes = seen.by_row["size"] if link and "size" in seen.by_row else np.ones(len(seen))
    regression = _Regression(seen.y, known, sizes / sizes.sum(), groups, link)
    limit = -special.stdtrit(freedom, _FALSE_ALARMS / 2 / len(both))

    rounding = 1e-6 * (1 if link else seen.y.std()) / terms.std(axis=0)[both]

    def mundlak(*controls: np.ndarray) -> tuple[np.ndarray, ...]:
        """The slope within groups and its sd; how far that between them is from it, and whether surely."""
        estimates, sd = regression.on(np.column_stack([np.ones(len(seen)), terms, *controls, means[:, both]]))
        gap, least = estimates[-len(both) :], limit * sd[-len(both) :] + rounding
        return estimates[1 + both], sd[1 + both], gap, np.abs(gap) > least

    within, sd, gap, differs = mundlak()
    # It matters only if it moves the pooled slope by more than its error.
    differs &= np.abs(gap) * shares[both] > sd
    if not differs.any() or not (differs := differs & mundlak(*_splines(seen, groups))[-1]).any():
        return []
    slopes = "; ".join(
        f"that of {names[both[k]]} is {within[k]:.3g} within groups and {within[k] + gap[k]:.3g} between them"
        for k in np.flatnonzero(differs)
    )
    message = (
        f"The levels of the groups of {name} go with their inputs, so there are two slopes"
        f"{f' on the {link.name} scale' if link else ''}: {slopes}. The model takes levels and inputs as unrelated, so "
        "its answer is a blend, usually nearer the first, and the classical one is another blend. To separate them, "
        "add each group's mean of the input to the table and to the formula."
    )
    return [Alert("within-between", message)]


def _sample(seen: Observations, name: str) -> Observations:
    codes = seen.groupings[name]
    positions = np.flatnonzero(np.isin(codes, some_rows(codes.max() + 1, _MOST_GROUPS)))
    return seen.take(positions[some_rows(len(positions), _MOST_ROWS)])


def _terms(question: Question, seen: Observations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The names and centred values of those that vary, and the known part. A curve's inputs stand in for its terms."""
    if isinstance(formula := question.formula, Curve):
        used = [column in formula.columns.values() for column, _ in seen.layout]
        names, values, known = np.array(seen.labels)[used], seen.x[:, used], np.zeros(len(seen))
    else:
        names, values, known = np.array(formula.terms), formula.values(seen.rows, "the data"), formula.known(seen.rows)
    varies = np.ptp(values, axis=0) > 0
    return names[varies], (values - values.mean(axis=0))[:, varies], known


def _splines(seen: Observations, groups: np.ndarray) -> Iterator[np.ndarray]:
    """Each input, with a cubic spline in it if it varies within groups."""
    knots = np.linspace(0, 1, 2 + min(groups.max() // _GROUPS_PER_KNOT, _MOST_KNOTS))[1:-1]
    for x in seen.x.T:
        yield x - x.mean()
        if len(np.unique(x)) > 2 and pd.Series(x).groupby(groups).nunique().max() > 1:
            z = np.arcsinh(x / asinh_warping(x)[1]) if spans_decades(x) else (x - x.mean()) / x.std()
            yield from (z, z**2, z**3, *((z - knot).clip(0) ** 3 for knot in np.quantile(z, knots)))
