"""Counted rows, whose groups' departures and serial noise have no closed form and so are sampled.

Each is a standard normal u. NUTS moves a score instead: u = mean + score × sd, where the mean and sd are u's given
the earlier ones and the rows' Gaussian `guide`. That is exact for any guide, and has no funnel for a good one.
"""

import numpy as np

from bestline.gaussian.jit import jit
from bestline.likelihood.rows import COUNT, Rows, Scatter


@jit
def offset(rows: Rows, scatter: Scatter) -> np.ndarray:
    """Departures would raise a mean count by this on the log scale. With it taken off, the curve is that mean's log."""
    return (scatter.serial**2 + np.sum(scatter.loadings**2, axis=1)) * (rows.family == COUNT) / 2


@jit
def add(rows: Rows, scatter: Scatter, scores: np.ndarray, link: np.ndarray) -> tuple[float, np.ndarray]:
    """Add them to `link`. Returns the scores' log prior, and each one's u, precision and serial state."""
    (n, terms), total, trail, s = scatter.loadings.shape, 0.0, np.zeros((len(scores), 3)), 0
    if len(scores):
        link -= offset(rows, scatter)
    for g in range(len(rows.starts) - 1):
        for k in range(terms):
            precision, pull = 1.0, 0.0
            for i in range(rows.starts[g], rows.starts[g + 1]):
                felt = rows.guide[i, 2] * scatter.loadings[i, k]
                precision, pull = precision + felt * scatter.loadings[i, k], pull + felt * (rows.guide[i, 0] - link[i])
            u = pull / precision + scores[s] / np.sqrt(precision)
            for i in range(rows.starts[g], rows.starts[g + 1]):
                link[i] += u * scatter.loadings[i, k]
            trail[s, 0], trail[s, 1], total, s = u, precision, total - (u**2 + np.log(precision)) / 2, s + 1
    state = 0.0
    for i in range(n if s < len(scores) else 0):
        size, memory = scatter.serial[i], scatter.memory[i]
        fresh = np.sqrt(1 - memory**2 + 1e-14)
        felt = rows.guide[i, 1] * size * fresh
        precision = 1 + felt * size * fresh
        u = felt * (rows.guide[i, 0] - link[i] - size * memory * state) / precision + scores[s] / np.sqrt(precision)
        trail[s, 0], trail[s, 1], trail[s, 2], state = u, precision, state, memory * state + fresh * u
        link[i] += size * state
        total, s = total - (u**2 + np.log(precision)) / 2, s + 1
    return total, trail


@jit
def _slopes(by_u: float, score: float, u: float, precision: float) -> tuple[float, float, float]:
    """By the score, the pull and the precision, with the prior's own share."""
    by_u, sd = by_u - u, 1 / np.sqrt(precision)
    return by_u * sd, by_u / precision, -(by_u * (u - score * sd / 2) + 0.5) / precision


@jit
def pull_back(
    rows: Rows,
    scatter: Scatter,
    scores: np.ndarray,
    trail: np.ndarray,
    link: np.ndarray,
    by_link: np.ndarray,
    by: Scatter,
    by_scores: np.ndarray,
) -> None:
    """`add` in reverse. `by_link` becomes the slope by the curve alone, and `link` is used up."""
    (n, terms), s, by_state = scatter.loadings.shape, len(scores), 0.0
    for i in range(n - 1 if s > terms * (len(rows.starts) - 1) else -1, -1, -1):
        s -= 1
        size, memory, u, before = scatter.serial[i], scatter.memory[i], trail[s, 0], trail[s, 2]
        fresh = np.sqrt(1 - memory**2 + 1e-14)
        state = memory * before + fresh * u
        link[i] -= size * state
        by_state += by_link[i] * size
        by_scores[s], by_pull, by_precision = _slopes(by_state * fresh, scores[s], u, trail[s, 1])
        miss = rows.guide[i, 0] - link[i] - size * memory * before
        by_loading = rows.guide[i, 1] * (by_pull * miss + 2 * by_precision * size * fresh)
        by_base = -by_pull * rows.guide[i, 1] * size * fresh
        by.serial[i] = by_link[i] * state + by_loading * fresh + by_base * memory * before
        by.memory[i] = (by_state + by_base * size) * before - (by_state * u + by_loading * size) * memory / fresh
        by_link[i], by_state = by_link[i] + by_base, (by_state + by_base * size) * memory
    for g in range(len(rows.starts) - 2, -1, -1):
        for k in range(terms - 1, -1, -1):
            s, by_u = s - 1, 0.0
            for i in range(rows.starts[g], rows.starts[g + 1]):
                by_u += by_link[i] * scatter.loadings[i, k]
            by_scores[s], by_pull, by_precision = _slopes(by_u, scores[s], trail[s, 0], trail[s, 1])
            for i in range(rows.starts[g], rows.starts[g + 1]):
                loading, felt = scatter.loadings[i, k], rows.guide[i, 2]
                link[i] -= trail[s, 0] * loading
                through_guide = by_pull * (rows.guide[i, 0] - link[i]) + 2 * by_precision * loading
                by.loadings[i, k] = by_link[i] * trail[s, 0] + felt * through_guide
                by_link[i] -= by_pull * felt * loading
    for i in range(n if rows.family == COUNT else 0):
        by.serial[i] -= by_link[i] * scatter.serial[i]
        for k in range(terms):
            by.loadings[i, k] -= by_link[i] * scatter.loadings[i, k]
