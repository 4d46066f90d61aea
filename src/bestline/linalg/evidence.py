"""The maximum of a stationary kernel's marginal likelihood."""

import numpy as np

from bestline.linalg import dense
from bestline.linalg.square_root import log_density
from bestline.linalg.table import Table, steady

# Length scale and noise: a wiggly and exact start, a middling one, and a smooth and noisy one.
STARTS = ((0.3, 0.03), (1.0, 0.1), (3.0, 0.5))


def maximise_evidence(order: int, table: Table, fixed: np.ndarray | None = None) -> tuple[np.ndarray, float, float]:
    """A stationary kernel's length scales, signal sd and noise sd at the best of several local maxima.

    `fixed` holds those three in order, with NaN for the free ones. All are in scaled units.
    """
    from scipy.optimize import minimize

    x = np.ascontiguousarray(steady(table.x))
    y = steady(table.y)
    inputs = len(table.x)
    rows = table.leftover.rows
    squares = table.leftover.squares
    known = table.errors**2
    logs = np.full(inputs + 2, np.nan) if fixed is None else np.log(fixed)
    free = np.isnan(logs)
    coupling = table.coupling

    def loss(free_logs: np.ndarray) -> tuple[float, np.ndarray]:
        logs[free] = free_logs
        value = np.exp(logs)
        u = x / value[:inputs, None]
        sd = value[-1]
        noise = np.sqrt(sd**2 + known)
        density, by_u, by_signal, by_noise = log_density(order, u, value[-2], noise, coupling, y, dense.NUGGET)
        if not np.isfinite(density):
            return 1e30, np.zeros(len(free_logs))
        gradient = np.empty(inputs + 2)
        gradient[:inputs] = -np.sum(by_u * u, axis=1)
        gradient[-2] = by_signal * value[-2]
        typical = sd**2 + table.leftover.error**2
        gradient[-1] = by_noise @ (sd**2 / noise) + (squares / typical - rows) * sd**2 / typical
        # Per row, so that the optimiser's first step is of a sensible size.
        total = len(y) + rows
        return -(density + table.leftover.log_density(np, sd)) / total, -gradient[free] / total

    if free.any():
        bounds = np.log([(1e-3, 1e3)] * inputs + [(1e-4, 1e8), (1e-9, 10)])[free]
        starts = [np.log([length * inputs**0.5] * inputs + [1, noise])[free] for length, noise in STARTS]
        results = [minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds) for start in starts]
        logs[free] = min(results, key=lambda result: result.fun).x
    best = np.exp(logs)
    return best[:inputs], best[-2], best[-1]
