"""The rows in the likelihood's order, and what the hyperparameters make of each."""

from typing import NamedTuple

import numpy as np

GAUSSIAN, YES_NO, BINOMIAL, COUNT = range(4)
# The parts of the vector `at`, which holds the hyperparameters or, for positive ones, their logs.
CURVE, NOISE, TILT, GROUP_SD, GROUP_LEAN, SERIAL, POPULATION = range(7)


class Rows(NamedTuple):
    """In order of group and then of time. On the link's scale, the curve is `centre` + `basis` · weights."""

    family: int
    centre: float
    # Where each part of `at` begins, and where each group does; each ends with the total.
    parts: np.ndarray
    starts: np.ndarray
    # (rows, features). With errors in the inputs: at each row's nodes, then its slope there along each such input.
    basis: np.ndarray
    y: np.ndarray
    size: np.ndarray
    known_variance: np.ndarray
    # The time since the row before, which is negative for a group's first.
    gaps: np.ndarray
    # (rows, terms) each. A group's first term is its level.
    tilt_terms: np.ndarray
    group_terms: np.ndarray
    # With errors in the inputs: the nodes' weights, and for each such input their places and what predicts them.
    node_weights: np.ndarray
    places: np.ndarray
    predictors: np.ndarray
    predictor_starts: np.ndarray


class Scatter(NamedTuple):
    """By row: the sd of its own noise, that of its serial noise, and the latter's correlation with the row before.

    `loadings` (rows, terms) take a group's independent standard scores to its departure at each row.
    """

    own: np.ndarray
    serial: np.ndarray
    memory: np.ndarray
    loadings: np.ndarray


def part(rows: Rows, at: np.ndarray, which: int) -> np.ndarray:
    return at[rows.parts[which] : rows.parts[which + 1]]


def scatter_of(rows: Rows, at: np.ndarray) -> Scatter:
    noise, tilt, serial = part(rows, at, NOISE), part(rows, at, TILT), np.exp(part(rows, at, SERIAL))
    growth, loadings = (
        np.exp(rows.tilt_terms[:, : len(tilt)] @ tilt),
        rows.group_terms * np.exp(part(rows, at, GROUP_SD)),
    )
    loadings[:, :1] *= 1 + rows.group_terms[:, 1:] @ part(rows, at, GROUP_LEAN)[:, None]
    memory = (rows.gaps >= 0) * np.exp(-rows.gaps.clip(0) / serial[1]) if len(serial) else 0 * growth
    return Scatter(len(noise) * np.exp(noise.sum()) * growth, serial[:1].sum() * growth, memory, loadings)


def offset(rows: Rows, scatter: Scatter) -> np.ndarray:
    """Departures would raise a mean count by this on the log scale. With it taken off, the curve is that mean's log."""
    return (scatter.serial**2 + np.sum(scatter.loadings**2, axis=1)) * (rows.family == COUNT) / 2
