"""Notice pseudo-replication: repeats of the same inputs that share an error, as readings of one sample do.

A flexible f can pass through each setting's mean, so no residual shows it. But those means zigzag, which no smooth
curve does.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bestline.basics.alerts import Alert
from bestline.data.observations import Observations

# A bend is clear if it exceeds the repeats' own scatter, and this many standard errors.
_CLEAR = 3.0
# Independent errors reverse the bend at 73% of steps, and a wave of five settings a cycle at 40%.
_FEWEST_REVERSALS, _LEAST_SHARE = 5, 0.45
_MOST_SETTINGS, _ROUNDING = 5000, 1e-9


def shared_errors(observations: Observations) -> Iterator[Alert]:
    seen = observations.sorted
    starts = np.flatnonzero(np.r_[True, (seen.x[1:] != seen.x[:-1]).any(axis=1)])
    counts = np.diff(np.r_[starts, len(seen)])
    if np.sum(counts == 1) > len(seen) / 2:
        return
    means = np.add.reduceat(seen.y, starts) / counts
    squares = np.add.reduceat((seen.y - np.repeat(means, counts)) ** 2, starts) + (_ROUNDING * means) ** 2
    repeated = np.flatnonzero(counts > 1)[:_MOST_SETTINGS]
    x, settings = seen.x[starts[repeated]], np.stack([counts, means, squares])[:, repeated]
    for j, label in enumerate(seen.labels):
        if len(np.unique(x[:, j])) < 4:
            continue
        others = np.delete(x, j, axis=1)
        order = np.lexsort([x[:, j], *others.T])
        # Four neighbours along this input, with all others the same, have two bends.
        first = np.flatnonzero((others[order[3:]] == others[order[:-3]]).all(axis=1))
        fours = sliding_window_view(order, 4)[first]
        before, after = (_bend(x[three, j], *settings[:, three]) for three in (fours[:, :3], fours[:, 1:]))
        if (reversals := np.sum(before * after < 0)) >= max(_FEWEST_REVERSALS, _LEAST_SHARE * len(fours)):
            yield Alert(
                "clustered-rows",
                f"Repeats of the same inputs agree far better than neighbouring values of {label} do: their means "
                f"zigzag at {reversals:,} of {len(fours):,} steps. This fit takes the zigzag for f. If the repeats are "
                "of one sample, run or site, they share an error and the intervals are far too narrow. Then add a "
                "column that names it and fit with groups, or --groups; or fit the repeats' means.",
            )
            return


def _bend(x: np.ndarray, counts: np.ndarray, means: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The sign of each row's second divided difference, or zero where it is not clear."""
    weights = np.roll(x, 1, axis=1) - np.roll(x, -1, axis=1)
    bend, scatter = np.sum(weights * means, axis=1), squares.sum(axis=1) / (counts - 1).sum(axis=1)
    limit = scatter * np.maximum(np.sum(weights**2, axis=1), _CLEAR**2 * np.sum(weights**2 / counts, axis=1))
    return np.sign(bend) * (bend**2 > limit)
