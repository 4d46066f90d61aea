"""From an unconstrained curve and its pilot fit to the tables of a monotone one."""

import numpy as np

from bestline.basics.batches import some_rows
from bestline.terms import monotone
from bestline.terms.base import Additive
from bestline.terms.interaction import Interaction
from bestline.terms.monotone import Monotone, splines
from bestline.terms.season import Season
from bestline.terms.term_list import TermList

_GRID = np.linspace(0, 1, 4 * monotone.MOST_INTERVALS + 1)
# A fall is sought between so many values of the input, over so many rows together, and at so many rows each alone.
_PLACES, _AVERAGED, _ALONE = 17, 100, 12


def constrained(
    curve: TermList, x: np.ndarray, directions: dict[int, int], weights: np.ndarray, root: np.ndarray
) -> TermList:
    """`directions` is by column. In the pilot fit the weights are `weights` + `root` × standard normals."""
    columns = np.array(list(directions))
    signs = np.array(list(directions.values()))
    grid = _evenly(curve)
    slack, falls = zip(*(_falls(curve, x, grid[:, j], j, sign * weights, root) for j, sign in directions.items()))
    # A season has no direction, and the worst case of two partners together would cost too much.
    axes, products, cycles = curve.axes, curve.interaction.products, curve.season.cycles
    is_triple = products[:, 3:].all(axis=1) & np.isin(products[:, :3], columns).any(axis=1)
    curve = curve.with_term(Interaction(axes, products[~is_triple]))
    curve = curve.with_term(Season(axes, cycles[~np.isin(cycles[:, 0], columns)])).centred(x)
    finest = curve.smooth.knots[np.isin(curve.smooth.columns, columns), 1].max(initial=0)
    intervals = int(np.clip(2**finest, monotone.INTERVALS, monotone.MOST_INTERVALS))
    to_coefficients = np.linalg.pinv(splines(_GRID, intervals))
    additive = (
        to_coefficients @ curve.additive(curve.places(grid)) * (curve.additive_columns == columns[:, None])[:, None]
    )
    polynomials = np.linalg.pinv(splines(_GRID)) @ axes.polynomials(grid).transpose(1, 0, 2)
    # The finer splines include the coarser, so this is exact.
    own = to_coefficients @ splines(_GRID) @ polynomials[columns]
    tables = [
        _rises(curve, j, np.diff(a, axis=0), np.diff(p, axis=0), polynomials) for j, a, p in zip(columns, additive, own)
    ]
    shape = len(columns), intervals + 2, max(map(len, tables)), max(t.shape[1] for each in tables for t in each)
    rises = np.zeros((*shape, curve.size))
    is_case = np.zeros(shape)
    is_case[..., 0] = 1
    for k, (sign, each) in enumerate(zip(signs, tables)):
        for partner, table in enumerate(each):
            rises[k, :, partner, : table.shape[1]] = sign * table
            is_case[k, :, partner, : table.shape[1]] = 1
    sds = np.linalg.norm(np.diff(additive, axis=1) @ root[curve.positions(Additive)], axis=2)
    slack = np.maximum(sds, np.array(slack)[:, None] * (_PLACES - 1) / intervals)
    rises, is_case = np.concatenate(rises), np.concatenate(is_case)
    is_warped = bool(curve.trend.size)
    ramps = Monotone(axes, columns, signs, slack, np.array(falls), additive, polynomials, rises, is_case, is_warped)
    return curve.with_term(ramps).centred(x)


def _evenly(curve: TermList) -> np.ndarray:
    """The inputs at which every column is at each place of the grid, by bisection."""
    warping = curve.axes.warping
    along = warping.position if curve.trend.size else warping.share
    low, high = (np.tile(end, (len(_GRID), 1)) for end in (warping.low, warping.high))
    for _ in range(80):
        middle = (low + high) / 2
        is_below = along(middle) < _GRID[:, None]
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return high


def _rises(
    curve: TermList, column: int, additive: np.ndarray, own: np.ndarray, polynomials: np.ndarray
) -> list[np.ndarray]:
    """For each input that interacts with this one: (steps, cases, features). The first has the additive rise too.

    A spline lies between its coefficients, so those are a number's cases. A category's are its levels.
    """
    tables: dict[int, np.ndarray] = {}
    for position, row in zip(curve.positions(Interaction), curve.interaction.products.astype(int)):
        if column in row[:2] and not row[5]:
            (_, order), (other, other_order) = sorted(zip(row[:2], row[3:5]), key=lambda pair: pair[0] != column)
            members = np.flatnonzero(curve.axes.owner == curve.axes.owner[other])
            cases = polynomials[other, :, other_order]
            if curve.axes.orders[other] == 1:
                levels = np.array([0.0, 1.0]) if len(members) == 1 else 1.0 * (members == other)
                cases = splines(levels) @ cases
            table = tables.setdefault(members[0], np.zeros((len(own), len(cases), curve.size)))
            table[..., position] = np.outer(own[:, order], cases)
    rises = list(tables.values()) or [np.zeros((len(own), 1, curve.size))]
    rises[0][..., curve.positions(Additive)] = additive[:, None]
    return rises


def _falls(
    curve: TermList, x: np.ndarray, values: np.ndarray, column: int, weights: np.ndarray, root: np.ndarray
) -> tuple[float, list[float]]:
    """The typical sd of a rise between neighbouring places; and the surest fall in sds, with where it lies."""
    values = values[:: (len(values) - 1) // (_PLACES - 1)]
    rows = x[some_rows(len(x), _AVERAGED)]
    features = np.array([curve.features(np.where(np.arange(x.shape[1]) == column, at, rows)) for at in values])
    features = np.concatenate([features.mean(axis=1, keepdims=True), features[:, :_ALONE]], axis=1)
    means = features @ weights
    spreads = features @ root
    before, after = np.triu_indices(_PLACES, 1)
    sds = np.linalg.norm(spreads[before] - spreads[after], axis=-1)
    z = ((means[before] - means[after]) / sds.clip(1e-300)).max(axis=1)
    return float(np.median(sds[after == before + 1, 0])), [
        z.max(),
        values[before[z.argmax()]],
        values[after[z.argmax()]],
    ]
