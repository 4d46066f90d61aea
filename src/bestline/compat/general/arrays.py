"""From observations to the arrays that the likelihood reads."""

from typing import Any

import numpy as np

from bestline.basics import limits
from bestline.basics.batches import chunks
from bestline.compat.general.design import Design
from bestline.compat.general.priors import family_code
from bestline.compat.general.rows import GAUSSIAN, Rows
from bestline.data.observations import Observations
from bestline.linalg.table import steady

# In sds of an input's error: how far its nodes reach, and their spacing, in blurs and at most.
_NODE_REACH, _NODE_SPACING, _WIDEST_SPACING = 4.2, 1.8, 1.4
# In sds of the response. Less would leave too few digits beside the groups' departures.
_LEAST_NOISE = 1e-6


def sequence(observations: Observations) -> np.ndarray:
    """The positions that put rows in order of group, and then of time."""
    keys = [observations.by_row[name] for name in ("time", "group") if name in observations.by_row]
    return np.lexsort([np.arange(len(observations)), *keys])


def as_rows(observations: Observations, design: Design, parts: np.ndarray) -> Rows:
    seen, family = observations.take(sequence(observations)), family_code(observations)
    x, n, by_row = seen.x, len(seen), seen.by_row
    starts = np.flatnonzero(np.r_[True, np.diff(by_row.get("group", np.zeros(n))) != 0, True])
    gaps = np.diff(by_row.get("time", np.zeros(n)), prepend=0) / design.time_unit
    gaps[starts[:-1]] = -1
    size = by_row.get("size", np.ones(n))
    y = steady((seen.y - design.y_centre) / design.y_scale) if family == GAUSSIAN else np.round(seen.y * size)
    known = np.zeros(n) if seen.errors is None else seen.errors / design.y_scale
    group_terms = design.group_terms(x) if "group" in by_row else np.zeros((n, 0))
    basis, *nodes = _nodes(x, by_row["input_errors"], design) if design.blur.any() else _no_nodes(x, design)
    return Rows(
        family,
        0.0 if family == GAUSSIAN else float(design.y_centre),
        *(parts, starts, basis, y, np.array(size), steady(known) ** 2 + _LEAST_NOISE**2, steady(gaps)),
        np.ascontiguousarray(steady(design.tilt_terms(x))),
        np.ascontiguousarray(steady(group_terms)),
        *nodes,
    )


def _basis(design: Design, x: np.ndarray, copies: int = 1) -> np.ndarray:
    remedy = "Use fewer inputs, or a sample of the rows."
    count = len(design.described())
    limits.require_at_most("rows times features of the curve", copies * len(x) * count, limits.CELLS, remedy)
    basis = np.empty((len(x), count))
    for part in chunks(len(x)):
        basis[part] = steady(design.basis(x[part]))
    return basis


def _no_nodes(x: np.ndarray, design: Design) -> tuple[Any, ...]:
    return _basis(design, x), np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(1, np.int64)


def _nodes(x: np.ndarray, errors: np.ndarray, design: Design) -> tuple[Any, ...]:
    """A true input is a place, drawn from the population, plus a normal blur. Each node is one place for one row."""
    noisy, exact = np.flatnonzero(design.blur), np.flatnonzero(design.blur == 0)
    spacings = np.minimum(_NODE_SPACING * design.blur[noisy], _WIDEST_SPACING)
    axes = [spacing * np.arange(-(_NODE_REACH // spacing), _NODE_REACH // spacing + 1) for spacing in spacings]
    scores = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(noisy))
    scores = scores[np.linalg.norm(scores, axis=1) <= _NODE_REACH] @ np.eye(x.shape[1])[noisy]
    weights, widening = np.exp(-np.sum(scores**2, axis=1) / 2), np.sqrt(1 + design.blur**2)
    x, errors = (np.repeat(values, len(scores), axis=0) for values in (x, errors))
    steps = np.tile(scores, (len(x) // len(scores), 1)) * errors
    # Given its place and what was measured, a true input is normal about `at`, with sd `blurs`.
    places, at = steady((x + steps * widening - design.centre) / design.scale).T, x + steps / widening
    blurs, middle = errors * design.blur / widening, _basis(design, at, 1 + len(noisy))
    # The best line across the blur, by Gauss-Hermite's three points. The tangent would leave f smoothed by the blur.
    basis = [middle.copy()]
    for along in np.sqrt(3) * np.eye(x.shape[1])[noisy]:
        above, below = (_basis(design, at + side * blurs * along) for side in (1, -1))
        basis[0] += (above + below - 2 * middle) / 6
        basis.append((above - below) / (2 * np.sqrt(3)))
    predictors = [np.vstack([np.ones(len(x)), places[exact], places[noisy[:k]]]) for k in range(len(noisy))]
    stacked = (np.ascontiguousarray(values) for values in (places[noisy], np.vstack(predictors)))
    return np.vstack(basis), weights / weights.sum(), *stacked, np.cumsum([0, *map(len, predictors)])
