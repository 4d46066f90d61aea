"""Rows that can mislead any model: copies, repeats that share an error, and one far from the rest."""

from collections.abc import Iterator

import numpy as np

from bestline.basics.alerts import Alert
from bestline.data.observations import Observations
from bestline.data.repeats import Repeats
from bestline.data.spread import lone_far_out


def data_checks(observations: Observations) -> list[Alert]:
    # Counts tie all the time, and so do limits.
    is_exact = ~observations.is_censored
    data = observations if is_exact.all() else observations.take(np.flatnonzero(is_exact))
    repeats = []
    if data.family.has_units and len(data) and not data.structure.frequencies:
        repeats = [*_copies(data), *_shared_error(data)]
    return [*repeats, *_far_out(observations)]


def _copies(observations: Observations) -> Iterator[Alert]:
    """Rounded measurements tie by chance, but then some repeats of an input differ, and no count divides them all."""
    ordered = observations.sorted
    repeats = (np.diff(ordered.x, axis=0) == 0).all(axis=1)
    copies = repeats & (np.diff(ordered.y) == 0)
    counts = np.diff(np.flatnonzero(np.r_[True, ~copies, True]))
    is_pasted = len(counts) >= 8 and np.gcd.reduce(counts) > 1
    if copies.sum() >= max(3, 0.1 * len(ordered)) and (is_pasted or copies.sum() >= 0.9 * repeats.sum()):
        first, second = ordered.rows.index[copies.argmax() : copies.argmax() + 2]
        yield Alert(
            "copied-rows",
            f"{copies.sum():,} of {len(ordered):,} rows are exact copies of others, as row {second} is of row {first}. "
            "Copies look like measurements without noise, so the intervals can be far too narrow or wide. Remove "
            "them, unless each was measured anew.",
        )


def _shared_error(observations: Observations) -> Iterator[Alert]:
    if (repeats := Repeats.of(observations.sorted)) and (shared := repeats.zigzag()):
        yield Alert(
            "clustered-rows",
            f"Repeats of the same inputs agree far better than neighbouring values of {shared.label} do: their means "
            f"zigzag by about {shared.sd:.2g}, at {shared.reversals:,} of {shared.steps:,} steps. "
            f"If the repeats are of "
            "one sample, run or site, they share an error. The default model then counts them as one measurement, "
            "which is rough, and other models take them as independent. So give a column that names it as groups=, "
            f"or fit the repeats' means. If the zigzag is real, make {shared.label} categorical.",
        )


def _far_out(observations: Observations) -> Iterator[Alert]:
    columns = {c.name: observations.rows[c.name].to_numpy(float) for c in observations.inputs if not c.levels}
    family, response = observations.family, observations.response
    for name, values in (columns | ({} if family.is_robust else {response: observations.y})).items():
        if (position := lone_far_out(values)) is not None:
            others = np.delete(values, position)
            yield Alert(
                "far-out-row",
                f"Row {observations.rows.index[position]} lies far out: its {name} is {values[position]:.6g}, and all "
                f"others are from {others.min():.6g} to {others.max():.6g}. That one row can decide the answer. "
                "Check it, and fit without it to compare."
                + ' To discount wild rows, fit with family="student".'
                * (name == response and family.has_units),
            )
