"""The model frame as the default model's graph takes it: its variables, their labels, and its arrays."""

from functools import cached_property

import numpy as np

from bestline.families import censoring
from bestline.posterior.basis.frame import ModelFrame, Point, Working
from bestline.terms import monotone
from bestline.terms.flattened import Flattened
from bestline.terms.variables import Arrays, Labels

TURNS = ["turn_below", "turn_above"]


class SampledFrame(ModelFrame):
    @cached_property
    def flattened(self) -> Flattened:
        return Flattened.of(self.design.curve, self.family.unit, float(self.design.unit))

    @cached_property
    def noise_labels(self) -> Labels:
        return self.design.noise.labels(self.data.labels) if self.family.scale else {}

    @cached_property
    def _unflattened(self) -> Labels:
        """The variables that are sampled under their own names."""
        labels = {self.family.scale.name: [""]} if self.family.scale else {}
        labels |= {name: [""] for name in self.family.shapes}
        for part in self.parts:
            labels |= part.labels(self.data.labels)
        return labels | {"weights": self.design.curve.labels}

    @cached_property
    def labels(self) -> Labels:
        """Of every sampled variable but the random effects."""
        labels = self.flattened.labels | {"turns": TURNS}
        if self.family.scale:
            labels["noise_coefficients"] = [f"{name}[{of}]" for name, each in self.noise_labels.items() for of in each]
        return labels | self._unflattened

    @property
    def trace_labels(self) -> Labels:
        """Of every variable that `named` gives and that may be a vector."""
        of_terms = {name: each.labels for name, each in self.flattened.declared.items()}
        return of_terms | self.noise_labels | self._unflattened | {"weight_sd": self.design.curve.labels}

    def named(self, sampled: Point) -> Point:
        """From the sampled variables, each (draws, labels), to the trace's: by name, and in the user's units."""
        values = {name: sampled[name] * self.units.get(name, 1) for name in sampled}
        hyperparameters = self.flattened.values(np.hstack([values.pop(name) for name in self.flattened.labels]))
        hyperparameters |= zip(TURNS, values.pop("turns").T[..., None])
        if self.family.scale:
            ends = np.cumsum([len(each) for each in self.noise_labels.values()])
            hyperparameters |= zip(self.noise_labels, np.hsplit(values.pop("noise_coefficients"), ends))
        return {name: v if v.shape[1] > 1 else v[:, 0] for name, v in (hyperparameters | values).items() if v.size}

    def lifted(self, point: Point) -> Point:
        """With the weights that keep f monotone, if it is to be."""
        if not self.design.curve.monotone:
            return point
        arrays = self._constraint
        weights = [
            monotone.lifted(np, arrays, *pair)[0] for pair in zip(*np.atleast_2d(point["weights"], point["turns"]))
        ]
        return point | {"weights": np.reshape(weights, point["weights"].shape)}

    @property
    def _constraint(self) -> Arrays:
        curve = self.design.curve
        return curve.monotone.arrays(curve.beyond.share, curve.means) if curve.monotone else {}

    def arrays(self, working: Working) -> Arrays:
        """All that the graph takes of these rows."""
        arrays = self.flattened.arrays | self._constraint
        arrays |= {"features": self.features, "link_centre": np.array(self.link_centre)}
        arrays |= {"noise_terms": self.noise_terms, "noise_scales": self.design.noise.scales}
        arrays |= {"size_of_row": self.size, "count": self.family.count(self.y, self.size)}
        if self.limits is not None:
            # A limit that a row stayed within has no part in its density.
            reached = np.where(self.data.sides == [[-1], [1]], self.limits, np.inf)
            arrays |= censoring.arrays(reached, self.y, self.half_widths)
        for effect in self.effects:
            arrays |= effect.arrays() | dict(zip(("working", "fixed_variance", "scaled_variance"), working))
        return arrays
