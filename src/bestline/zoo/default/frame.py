"""The model frame as the default model's graph takes it: its variables, their labels, and its arrays."""

from functools import cached_property
from typing import Any

import numpy as np

from bestline.parts import censoring
from bestline.parts.curve import monotone, prior
from bestline.parts.variables import Given, Labels
from bestline.posterior.basis.frame import ModelFrame, Point, Working


class SampledFrame(ModelFrame):
    @cached_property
    def members(self) -> dict[str, Labels]:
        """For each variable that is several end to end, what it holds."""
        curve, columns = self.design.curve, self.seen.labels
        return {
            "log_nonlinearity": {"nonlinearity": [columns[j] for j in curve.curved]},
            "log_sizes": prior.sizes(curve, self.seen.names, columns),
            "turns": {"turn_below": [""], "turn_above": [""]},
            **({"noise_coefficients": self.design.noise.labels(columns)} if self.family.scale else {}),
        }

    @cached_property
    def labels(self) -> Labels:
        """Of every variable but the random effects."""
        found = {
            name: [f"{member}: {label}" if label else member for member, each in members.items() for label in each]
            for name, members in self.members.items()
        }
        found |= {self.family.scale.name: [""]} if self.family.scale else {}
        for effect in self.effects:
            found |= effect.labels(self.seen.labels)
        found |= self.input_errors.labels() if self.input_errors else {}
        return found | {"weights": prior.features(self.design.curve, self.seen.labels)}

    def named(self, xp: Any, point: dict[str, Any]) -> dict[str, Any]:
        """The `members` of those variables, each by its own name, and each size as itself and not its logarithm."""
        found = {}
        for name, members in self.members.items():
            for (member, labels), end in zip(members.items(), np.cumsum([len(each) for each in members.values()])):
                if labels:
                    values = point[name][..., end - len(labels) : end]
                    found[member] = xp.exp(values) if name.startswith("log_") and "curve_" not in member else values
        return found

    def lifted(self, point: Point) -> Point:
        """With the weights that keep f monotone, if it is to be."""
        if not (curve := self.design.curve).monotone:
            return point
        given, pairs = (
            curve.monotone.given(curve.turning, curve.means),
            zip(*np.atleast_2d(point["weights"], point["turns"])),
        )
        weights = [monotone.lifted(np, given, *pair)[0] for pair in pairs]
        return point | {"weights": np.reshape(weights, point["weights"].shape)}

    def given(self, working: Working) -> Given:
        """All that the graph takes of these rows."""
        found = prior.given(self.design.curve, self.family.unit) | self.design.noise.given()
        found |= {"features": self.features, "noise_terms": self.noise_terms, "link_centre": np.array(self.link_centre)}
        found |= {"size_of_row": self.size, "count": self.family.count(self.y, self.size)}
        if self.limits is not None:
            found["bounds"] = censoring.bounds(self.limits, self.y)
        if constraint := self.design.curve.monotone:
            found |= constraint.given(self.design.curve.turning, self.design.curve.means)
        for effect in self.effects:
            found |= effect.given() | dict(zip(("working", "fixed_variance", "scaled_variance"), working))
        return found
