"""What a fit with a basis says of itself: what its f means, and where the rows contradict it."""

import numpy as np

from bestline.basics.alerts import Alert
from bestline.data.observations import Observations
from bestline.posterior.basis.frame import ModelFrame, Point
from bestline.posterior.basis.noise_checks import noise_warnings
from bestline.posterior.basis.summary import Summary
from bestline.terms.term_list import TermList

# In sds. It is the largest of many falls, but the prior has shrunk them all.
_SURE_FALL = 3.5


def separated(rows: ModelFrame) -> list[Alert]:
    from bestline.question.separation import separation

    data = rows.data
    lines = data.x if data.family.has_units else rows.design.curve.axes.polynomials(data.x, 1)[..., 1]
    return separation(data, np.column_stack([np.ones(len(data)), lines]), "the inputs")


def warnings(rows: ModelFrame, typical: Point) -> list[Alert]:
    return separated(rows) + _contradictions(rows.data, rows.design.curve) + noise_warnings(rows, typical)


def notes(rows: ModelFrame, summary: Summary | None, *, is_straight: bool) -> list[str]:
    observations = rows.data
    structure, response = observations.structure, observations.response
    notes = rows.family.notes(response, structure.size, observations.success)
    if groupings := observations.groupings:
        counts = " and ".join(f"these {codes.max() + 1:,} of {name}" for name, codes in groupings.items())
        notes.append(f"f is the average over groups like {counts}.")
    if len(groupings) > 1:
        first, *others = groupings
        names = "".join(f", group{k + 2}_sd of {name}" for k, name in enumerate(others))
        notes.append(
            f"Leave-one-out leaves out one group of {first} at a time, while the other rows still show the effects "
            f"of {' and '.join(others)}. In the trace, group_sd is of {first}{names}."
        )
    notes += [f"f is {way} in {name}, or flat, in every draw." for name, way in structure.monotone.items()]
    if structure.time:
        notes.append(f"The noise is correlated along {structure.time}, and f leaves that noise out.")
    if structure.input_errors:
        notes.append(f"f and the target are in terms of the true {', '.join(structure.input_errors)}.")
    if is_straight:
        notes.append("f is a line in the inputs as they were given, whatever terms a formula makes of them.")
    if summary:
        count = len(observations) - len(summary.exact)
        notes.append(f"{count:,} of the {len(observations):,} rows were fitted through a second-order summary.")
    return notes


def _contradictions(data: Observations, curve: TermList) -> list[Alert]:
    alerts = []
    for column, (size, *ends) in zip(curve.monotone.columns, curve.monotone.falls) if curve.monotone else ():
        own = data.layout[int(column)][0]
        way = data.structure.monotone[own.name]
        low, high = own.as_dates(np.array(ends)).date if own.kind == "date" else (f"{end:.3g}" for end in ends)
        message = (
            f"The rows contradict that f is {way} in {own.name}: without that constraint it "
            f"{'falls' if way == 'increasing' else 'rises'} between {low} and {high}, by {size:.0f} sds. The fit is "
            "held flat there, so its intervals can be wrong. Check the direction, or leave monotone out."
        )
        if size > _SURE_FALL:
            alerts.append(Alert("not-monotone", message))
    return alerts
