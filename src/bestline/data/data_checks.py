"""Rows that can mislead any model: copies, repeats that share an error, and one far from the rest."""

from collections.abc import Iterator

import numpy as np

from bestline.basics.alerts import Alert
from bestline.data.observations import Observations
from bestline.data.repeats import shared_errors
from bestline.data.spread import is_copied, lone_far_out


def data_checks(observations: Observations) -> list[Alert]:
    # Counts tie all the time, and so do limits.
    seen = observations.take(np.flatnonzero(observations.sides == 0)) if observations.sides.any() else observations
    repeats = [*_copies(seen)] if seen.structure.is_continuous else []
    # Groups and time bring shared errors of their own.
    if seen.structure.is_continuous and not (repeats or seen.structure.groups or seen.structure.time):
        repeats += shared_errors(seen)
    return [*repeats, *_far_out(observations)]


def _copies(observations: Observations) -> Iterator[Alert]:
    """Rounded measurements tie by chance, but then some repeats of an input differ, and no count divides them all."""
    ordered = observations.sorted
    repeats = (np.diff(ordered.x, axis=0) == 0).all(axis=1)
    copies = repeats & ((np.diff(ordered.y) == 0) | is_copied(ordered.x, ordered.y)[1:])
    counts = np.diff(np.flatnonzero(np.r_[True, ~copies, True]))
    is_pasted = len(counts) >= 8 and np.gcd.reduce(counts) > 1
    if copies.sum() >= max(3, 0.1 * len(ordered)) and (is_pasted or copies.sum() >= 0.9 * repeats.sum()):
        first, second = ordered.rows.index[copies.argmax() : copies.argmax() + 2]
        yield Alert(
            "copied-rows",
            f"{copies.sum():,} of {len(ordered):,} rows are copies of others, as row {second} is of row {first}. "
            "Copies look like measurements without noise, so the intervals can be far too narrow. Remove them, "
            "unless each was measured anew.",
        )


def _far_out(observations: Observations) -> Iterator[Alert]:
    columns = {c.name: observations.rows[c.name].to_numpy(float) for c in observations.inputs if not c.levels}
    family, response = observations.structure.family, observations.response
    for name, values in (columns | ({} if family == "student" else {response: observations.y})).items():
        if (position := lone_far_out(values)) is not None:
            others = np.delete(values, position)
            yield Alert(
                "far-out-row",
                f"Row {observations.rows.index[position]} lies far out: its {name} is {values[position]:.6g}, and all "
                f"others are from {others.min():.6g} to {others.max():.6g}. That one row can decide the answer. "
                "Check it, and fit without it to compare."
                + ' To discount wild rows, fit with family="student".'
                * ((name, family) == (response, "gaussian")),
            )
