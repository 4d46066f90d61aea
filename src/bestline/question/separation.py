"""Notice when some terms split the successes from the failures, or set apart rows that are all zero."""

import numpy as np

from bestline.basics.alerts import Alert
from bestline.basics.batches import some_rows
from bestline.data.observations import Observations

_FIRST_ROWS = 500


def separation(data: Observations, terms: np.ndarray, what: str) -> list[Alert]:
    """`terms` is (rows, terms), each of about unit size."""
    lowest, highest = data.family.extremes
    if not data.family.separated or not _has_direction(terms, 1.0 * (data.y == highest) - (data.y == lowest)):
        return []
    message = (
        f"There is separation: {what} set apart {data.family.separated}, so the data put no upper limit on the "
        "effect. Its sign is sound, but its size rests on the prior. Add rows near the divide, or merge the "
        "category at fault."
    )
    return [Alert("separation", message)]


def _has_direction(terms: np.ndarray, sign: np.ndarray) -> bool:
    """Whether the terms can move some rows towards their `sign`, none against it, and none whose sign is 0 at all."""
    from scipy.optimize import linprog

    signed = terms * sign[:, None]
    rows = some_rows(len(terms), _FIRST_ROWS)
    while True:  # Few rows decide it, so the others are added only as they object.
        limits = np.vstack([-signed[rows], terms[rows][sign[rows] == 0], -terms[rows][sign[rows] == 0]])
        best = linprog(-signed.sum(axis=0), limits, np.zeros(len(limits)), bounds=(-1, 1))
        if not best.success or -best.fun < 1e-4:
            return False
        against = np.where(sign == 0, np.abs(terms @ best.x), -signed @ best.x)
        against[rows] = 0
        if against.max() < 1e-7:
            return True
        rows = np.r_[rows, np.argsort(-against)[:_FIRST_ROWS]]
