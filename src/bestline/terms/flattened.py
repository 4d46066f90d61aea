"""An accelerator: the terms' priors as index tables, so that one compiled graph serves every table.

The tables are read off the priors themselves, by moving each hyperparameter in turn. The sampler's coordinate for one
is its distance from its prior's centre, on the log scale if it is positive, so it has no units.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from bestline.terms.term_list import TermList
from bestline.terms.variables import Arrays, Labels, vector

# The logarithm of a part that a feature lacks.
_NONE = -100.0


def _without_units(logs: np.ndarray) -> np.ndarray:
    """Taking the units' logarithms out of these leaves rounding error, which NUTS would amplify."""
    return np.round(logs * 2.0**32) / 2.0**32


class Declared(NamedTuple):
    """`shifts` is how its prior's centre moves with each coordinate: (coordinates, labels)."""

    labels: list[str]
    is_positive: bool
    centre: np.ndarray
    spread: np.ndarray
    shifts: np.ndarray


class _Probe:
    """It stands in for PyMC. A value's first row is its centre, and each further row moves one coordinate by 1."""

    math = np

    def __init__(self, coordinates: int) -> None:
        self.declared: dict[str, Declared] = {}
        self.count = 0
        self._rows = 1 + coordinates

    def Normal(self, name: str, mu: Any, sigma: Any, labels: list[str], is_positive: bool = False) -> np.ndarray:
        mu = mu + np.zeros((self._rows, len(labels)))
        self.declared[name] = Declared(labels, is_positive, mu[0], sigma * np.ones(len(labels)), mu[1:] - mu[0])
        steps = np.eye(self._rows, len(labels), -1 - self.count)
        self.count += len(labels)
        return mu[0] + steps

    def LogNormal(self, name: str, mu: Any, sigma: Any, labels: list[str]) -> np.ndarray:
        return np.exp(self.Normal(name, mu, sigma, labels, is_positive=True))


@dataclass(frozen=True)
class Flattened:
    """The coordinates are `log_nonlinearity`, on which the others' centres may depend, and then `log_sizes`."""

    declared: dict[str, Declared]
    arrays: Arrays

    @classmethod
    def of(cls, terms: TermList, large_change: float, unit: float) -> Self:
        """For weights in this `unit`, in which a `large_change` is given too."""
        counter = _Probe(0)
        terms.prior(counter, large_change * unit)
        probe = _Probe(counter.count)
        spectra = terms.prior(probe, large_change * unit)
        rows = 1 + counter.count
        parts = np.concatenate([np.broadcast_arrays(*each, np.zeros((rows, 1)))[:3] for each in spectra], axis=-1)
        parts[::2] /= unit
        with np.errstate(divide="ignore"):
            logs = np.where(parts[:, :1] > 0, np.log(parts), _NONE)
        shared, *others = probe.declared.values()
        parents = len(shared.labels)
        powers = _without_units(logs[:, 1 + parents :] - logs[:, :1]).mT
        # A feature takes only a few of the hyperparameters.
        taken = np.argsort(powers == 0, kind="stable")[..., : np.count_nonzero(powers, axis=-1).max()]
        arrays = {
            "nonlinearity_spread": shared.spread,
            "spread": np.concatenate([each.spread for each in others]),
            "is_ratio": _without_units(np.hstack([each.shifts[:parents] for each in others]).T),
            "log_factors": _without_units(logs[:, 0]),
            "powers": np.take_along_axis(powers, taken, -1),
            "powers_of": taken,
        }
        return cls(probe.declared, arrays)

    @property
    def labels(self) -> Labels:
        shared, *others = ([f"{name}[{label}]" for label in each.labels] for name, each in self.declared.items())
        return {"log_nonlinearity": shared, "log_sizes": [label for labels in others for label in labels]}

    def coordinate(self, name: str, label: str, value: float) -> float:
        """At which a positive hyperparameter has this value."""
        declared = self.declared[name]
        return float(_without_units(np.log(value) - declared.centre[declared.labels.index(label)]))

    def values(self, coordinates: np.ndarray) -> dict[str, np.ndarray]:
        """Each hyperparameter by its name and in the user's units, from all coordinates: (draws, labels)."""
        ends = np.cumsum([len(each.labels) for each in self.declared.values()])
        return {
            name: np.exp(each.centre + own) if each.is_positive else each.centre + own
            for (name, each), own in zip(self.declared.items(), np.hsplit(coordinates, ends[:-1]))
        }


def weight_sd(arrays: Arrays) -> Any:
    """Add the coordinates to the current PyMC model, and return `Spectrum.sd` of every feature."""
    import pymc as pm

    nonlinearity = vector(pm.Normal, "log_nonlinearity", 0, arrays["nonlinearity_spread"])
    log_sizes = vector(pm.Normal, "log_sizes", arrays["is_ratio"] @ nonlinearity, arrays["spread"])
    logs = (arrays["powers"] * log_sizes[arrays["powers_of"]]).sum(axis=-1) + arrays["log_factors"]
    return pm.math.sqrt(pm.math.exp(2 * (logs[0] - pm.math.exp(logs[1]))) + pm.math.exp(2 * logs[2]))
