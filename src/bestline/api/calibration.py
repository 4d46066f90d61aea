"""`calibrate`."""

import os

from bestline.api.projections import Projection, answer_of
from bestline.basics.errors import InputError
from bestline.diagnostics.calibration import Calibration, score


def calibrate(
    projection: Projection,
    repeats: int = 100,
    *,
    level: float = 0.95,
    draws: int = 250,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Calibration:
    """Simulate from the fit at its own inputs, refit, and score bestline and least squares on this question.

    Args:
        projection: The question, from `Fit.project` or `Fit.contrast`.
        repeats: The number of simulated data sets.
        level: The intervals' nominal coverage.
        draws: The draws in each of a refit's two chains, and as many to tune.
        seed: Decides the result, whatever the number of workers.
        workers: The number of local processes; by default, one for each core.
        scheduler: The address of a Dask scheduler to use instead.
        checkpoint: A file that keeps finished repetitions, so that a killed run resumes.
        progress: Whether to show progress on standard error.

    Returns:
        A record with a `table` of coverage, bias and error by term and method, the `repeats`, and a message in
        `failures` for each refit that failed.

    Raises:
        InputError: If the formula is a curve, the target is "population", or the fit is of your own model.

    Example:
        >>> bestline.calibrate(line, 2, workers=1).failures
        []
    """
    if not isinstance(projection, Projection):
        raise InputError("calibrate takes a projection, as in calibrate(fit.project('y ~ x')).")
    running = {"workers": workers, "scheduler": scheduler, "checkpoint": checkpoint, "progress": progress}
    return score(answer_of(projection), repeats, level, draws, seed, **running)
