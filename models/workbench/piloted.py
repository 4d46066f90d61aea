"""What the default model fixes before it samples, for the scripts that compose its parts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import bestline
from bestline.basics.errors import unknown
from bestline.data.observations import observe
from bestline.data.structure import DIRECTIONS, Structure
from bestline.parts.curve import constants, prior
from bestline.zoo.default.frame import SampledFrame
from bestline.zoo.default.pilot import with_design
from workbench.graph import features_at
from workbench.script import BY_ROW


class Piloted:
    """A pilot fit of the library's own model chooses the features and the sampler's coordinates.

    `given` has the arrays that the parts take, with the rows in their given order. `priors` replaces entries of
    `constants.PRIORS`, and `by_row` is what `build` gets by keyword.
    """

    def __init__(self, inputs, y, priors, family="gaussian", **by_row):
        for name in priors.keys() - constants.PRIORS.keys():
            raise unknown("prior", name, constants.PRIORS)
        self._seen = seen = _observations(inputs, y, family, by_row)
        self._design = design = bestline.Adaptive().prepare(seen.sorted).design
        self.rows = rows = SampledFrame(seen, design)
        given = with_design(seen, design).approximation.given(rows)
        # Only what was changed, since input errors change some priors too.
        usual, asked = (prior.given(design.curve, rows.family.unit, constants.PRIORS | each) for each in ({}, priors))
        given |= {name: np.where(asked[name] == usual[name], given[name], asked[name]) for name in asked}
        if "time" in by_row:  # Rows at one time take the noise of whichever the library sorts first.
            serial = SampledFrame(seen.sorted, design).effects[-1]
            given |= {"time_unit": serial.time_unit, "serial_rows": seen.order[serial.given()["serial_rows"]]}
        self.given = {name: pt.as_tensor(values) for name, values in given.items()}

    def features(self):
        """At any inputs. Beyond the data f may turn, of which the rows say nothing; that adds `turns` to the model."""
        curve, x, turns = self._design.curve, self._seen.x, pm.Normal("turns", shape=2)
        below, above = (features_at(lambda at, side=side: curve.turns(at)[side], x) for side in (0, 1))
        return features_at(curve.features, x) + turns[0] * below + turns[1] * above

    def noise_terms(self):
        """At any inputs: the terms in which the logarithm of the noise's size is linear."""
        curve, noise = self._design.curve, self._design.noise
        return features_at(lambda at: noise.terms(curve, at, curve.features(at)), self._seen.x)

    def least_noise(self):
        """In a Gaussian response's units. It is tiny but for rows that tie exactly, and typical at new inputs."""
        x, sd = self._seen.x, self._design.unit * self.rows.size[:, None]
        return features_at(lambda at: sd if np.array_equal(at, x) else np.full((len(at), 1), np.median(sd)), x)[:, 0]


def _observations(inputs, y, family, by_row):
    """Three or more neighbouring indicators, of which each row has one, are a category again."""
    columns, first, names = {}, 0, [f"x{k}" for k in range(inputs.shape[1])]
    while first < inputs.shape[1]:
        rest = inputs[:, first:]
        is_whole = np.all(rest.cumsum(axis=1) == 1, axis=0) & np.cumprod(np.isin(rest, (0, 1)).all(axis=0)).astype(bool)
        width = is_whole.argmax() + 1 if is_whole.argmax() > 1 else 1
        columns[names[first]] = [f"level {k:04}" for k in rest[:, :width].argmax(axis=1)] if width > 1 else rest[:, 0]
        first += width
    ways = zip(names, by_row.get("monotone", ()))
    monotone = {name: way for name, sign in ways for way, own in DIRECTIONS.items() if own == sign}
    by_row = {BY_ROW[key]: np.asarray(values, float) for key, values in by_row.items() if key != "monotone"}
    groupings = np.reshape(by_row.get("group", ()), (len(y), -1))
    if groupings.shape[1] > 1:
        by_row |= {"group": groupings[:, 0], "other_groups": groupings[:, 1:]}
    seen = observe(pd.DataFrame(columns | {"y": y / by_row.get("size", 1)}), "y")
    seen = replace(seen, grouping_names=tuple(f"grouping {k + 1}" for k in range(groupings.shape[1])))
    return replace(seen, structure=Structure(family, monotone=monotone), by_row=by_row)
