"""The rows as the compiled code sees them, and what the hyperparameters make of each."""

from typing import NamedTuple

import numpy as np

from bestline.gaussian.jit import jit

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
    # A Gaussian likeness of each row's likelihood: its centre, its precision, and that as its group feels it.
    guide: np.ndarray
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


@jit
def part(rows: Rows, at: np.ndarray, which: int) -> np.ndarray:
    return at[rows.parts[which] : rows.parts[which + 1]]


@jit
def scatter_of(rows: Rows, at: np.ndarray) -> Scatter:
    n, terms = rows.group_terms.shape
    noise, tilt, lean = part(rows, at, NOISE), part(rows, at, TILT), part(rows, at, GROUP_LEAN)
    group_sd, serial = np.exp(part(rows, at, GROUP_SD)), np.exp(part(rows, at, SERIAL))
    out, noise_sd = Scatter(np.zeros(n), np.zeros(n), np.zeros(n), np.empty((n, terms))), np.exp(noise.sum())
    last_gap, memory = -1.0, 0.0
    for i in range(n if len(noise) or len(serial) or terms else 0):
        log_growth = 0.0
        for j in range(len(tilt)):
            log_growth += tilt[j] * rows.tilt_terms[i, j]
        growth = np.exp(log_growth) if len(tilt) else 1.0
        out.own[i] = len(noise) * noise_sd * growth
        if len(serial):
            if rows.gaps[i] != last_gap:
                last_gap, memory = rows.gaps[i], np.exp(-rows.gaps[i] / serial[1]) if rows.gaps[i] >= 0 else 0.0
            out.serial[i], out.memory[i] = serial[0] * growth, memory
        level = 1.0
        for k in range(1, terms):
            level += lean[k - 1] * rows.group_terms[i, k]
            out.loadings[i, k] = group_sd[k] * rows.group_terms[i, k]
        if terms:
            out.loadings[i, 0] = group_sd[0] * level
    return out


@jit
def zeros_like(scatter: Scatter) -> Scatter:
    n = len(scatter.own)
    return Scatter(np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(scatter.loadings.shape))


@jit
def pull_back(rows: Rows, at: np.ndarray, scatter: Scatter, by: Scatter, by_at: np.ndarray) -> None:
    """Add to `by_at` what follows from the gradient `by` the scatter."""
    n, terms = rows.group_terms.shape
    noise, tilt, serial = part(rows, by_at, NOISE), part(rows, by_at, TILT), part(rows, by_at, SERIAL)
    group_sd, lean = part(rows, by_at, GROUP_SD), part(rows, by_at, GROUP_LEAN)
    level_sd, rate = np.exp(part(rows, at, GROUP_SD)[:1].sum()), np.exp(-part(rows, at, SERIAL)[1:].sum())
    for i in range(n if len(noise) or len(serial) or terms else 0):
        own, shared = by.own[i] * scatter.own[i], by.serial[i] * scatter.serial[i]
        if len(noise):
            noise[0] += own
        for j in range(len(tilt)):
            tilt[j] += (own + shared) * rows.tilt_terms[i, j]
        if len(serial):
            serial[0] += shared
            serial[1] += by.memory[i] * scatter.memory[i] * rows.gaps[i] * rate
        for k in range(terms):
            group_sd[k] += by.loadings[i, k] * scatter.loadings[i, k]
        for k in range(1, terms):
            lean[k - 1] += by.loadings[i, 0] * level_sd * rows.group_terms[i, k]
