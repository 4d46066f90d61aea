"""From an unconstrained curve and its pilot fit to the tables of a monotone one."""

from dataclasses import replace

import numpy as np

from bestline.basics.batches import some_rows
from bestline.parts.curve import monotone
from bestline.parts.curve.features import Curve
from bestline.parts.curve.monotone import Monotone, splines

_GRID = np.linspace(0, 1, 4 * monotone.MOST_INTERVALS + 1)
# A fall is sought between so many values of the input, over so many rows together, and at so many rows each alone.
_PLACES, _AVERAGED, _ALONE = 17, 100, 12


def constrained(
    curve: Curve, x: np.ndarray, directions: dict[int, int], weights: np.ndarray, root: np.ndarray
) -> Curve:
    """`directions` is by column. In the pilot fit the weights are `weights` + `root` × standard normals."""
    columns, signs, grid = np.array(list(directions)), np.array(list(directions.values())), _evenly(curve)
    slack, falls = zip(*(_falls(curve, x, grid[:, j], j, sign * weights, root) for j, sign in directions.items()))
    # A season has no direction, and the worst case of two partners together would cost too much.
    is_triple = curve.products[:, 3:].all(axis=1) & np.isin(curve.products[:, :3], columns).any(axis=1)
    curve = replace(curve, products=curve.products[~is_triple])
    curve = replace(curve, seasons=curve.seasons[~np.isin(curve.seasons[:, 0], columns)]).extended(x)
    finest = curve.knots[np.isin(curve.knots[:, 0], columns), 1].max(initial=0)
    intervals = int(np.clip(2**finest, monotone.INTERVALS, monotone.MOST_INTERVALS))
    to_coefficients = np.linalg.pinv(splines(_GRID, intervals))
    additive = to_coefficients @ curve.additive(grid) * (curve.additive_columns == columns[:, None])[:, None]
    polynomials = np.linalg.pinv(splines(_GRID)) @ curve.polynomials(grid).transpose(1, 0, 2)
    # The finer splines include the coarser, so this is exact.
    own = to_coefficients @ splines(_GRID) @ polynomials[columns]
    tables = [
        _rises(curve, j, np.diff(a, axis=0), np.diff(p, axis=0), polynomials) for j, a, p in zip(columns, additive, own)
    ]
    shape = len(columns), intervals + 2, max(map(len, tables)), max(t.shape[1] for each in tables for t in each)
    rises, is_case = np.zeros((*shape, len(curve.means))), np.zeros(shape)
    is_case[..., 0] = 1
    for k, (sign, each) in enumerate(zip(signs, tables)):
        for partner, table in enumerate(each):
            rises[k, :, partner, : table.shape[1]], is_case[k, :, partner, : table.shape[1]] = sign * table, 1
    sds = np.linalg.norm(np.diff(additive, axis=1) @ root[1 : 1 + additive.shape[2]], axis=2)
    slack = np.maximum(sds, np.array(slack)[:, None] * (_PLACES - 1) / intervals)
    found = Monotone(
        columns, signs, slack, np.array(falls), additive, polynomials, *map(np.concatenate, (rises, is_case))
    )
    return replace(curve, monotone=found).extended(x)


def _evenly(curve: Curve) -> np.ndarray:
    """The inputs at which every column is at each place of the grid, by bisection."""
    low, high = (np.tile(end, (len(_GRID), 1)) for end in (curve.warping.low, curve.warping.high))
    for _ in range(80):
        is_below = curve.along(middle := (low + high) / 2) < _GRID[:, None]
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return high


def _rises(
    curve: Curve, column: int, additive: np.ndarray, own: np.ndarray, polynomials: np.ndarray
) -> list[np.ndarray]:
    """For each input that interacts with this one: (steps, cases, features). The first has the additive rise too.

    A spline lies between its coefficients, so those are a number's cases. A category's are its levels.
    """
    tables, first = dict[int, np.ndarray](), 1 + additive.shape[1]
    for k, row in enumerate(curve.products.astype(int)):
        if column in row[:2] and not row[5]:
            (_, order), (other, other_order) = sorted(zip(row[:2], row[3:5]), key=lambda pair: pair[0] != column)
            members = np.flatnonzero(curve.owner == curve.owner[other])
            cases = polynomials[other, :, other_order]
            if curve.orders[other] == 1:
                levels = np.array([0.0, 1.0]) if len(members) == 1 else 1.0 * (members == other)
                cases = splines(levels) @ cases
            table = tables.setdefault(members[0], np.zeros((len(own), len(cases), len(curve.means))))
            table[..., first + k] = np.outer(own[:, order], cases)
    found = list(tables.values()) or [np.zeros((len(own), 1, len(curve.means)))]
    found[0][..., 1:first] = additive[:, None]
    return found


def _falls(
    curve: Curve, x: np.ndarray, values: np.ndarray, column: int, weights: np.ndarray, root: np.ndarray
) -> tuple[float, list[float]]:
    """The typical sd of a rise between neighbouring places; and the surest fall in sds, with where it lies."""
    values, rows = values[:: (len(values) - 1) // (_PLACES - 1)], x[some_rows(len(x), _AVERAGED)]
    features = np.array([curve.features(np.where(np.arange(x.shape[1]) == column, at, rows)) for at in values])
    features = np.concatenate([features.mean(axis=1, keepdims=True), features[:, :_ALONE]], axis=1)
    means, spreads, (before, after) = features @ weights, features @ root, np.triu_indices(_PLACES, 1)
    sds = np.linalg.norm(spreads[before] - spreads[after], axis=-1)
    z = ((means[before] - means[after]) / sds.clip(1e-300)).max(axis=1)
    return float(np.median(sds[after == before + 1, 0])), [
        z.max(),
        values[before[z.argmax()]],
        values[after[z.argmax()]],
    ]
