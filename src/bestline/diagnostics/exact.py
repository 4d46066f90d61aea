"""The posterior without sampling: a formula where there is one, else a grid over the hyperparameters."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bestline.basics.errors import InputError
from bestline.inference.result import ZooResult
from bestline.zoo import Adaptive
from bestline.zoo.base import Values
from bestline.zoo.classic.closed_form import ClosedFormModel
from bestline.zoo.classic.priors import Hyperparameter, PriorText

MOST_GRID_DIMENSIONS = 3
_POINTS_PER_AXIS = {1: 401, 2: 121, 3: 41}


class Hyperposterior:
    """The hyperparameters' unnormalised posterior in the sampler's coordinates, computed without the PyMC model."""

    def __init__(self, result: ZooResult) -> None:
        assert isinstance(result.model, ClosedFormModel)
        self.result, self.model = result, result.model
        self._units = self.model.units(result.data)
        self.free: list[tuple[Hyperparameter, slice]] = []
        self.labels: list[str] = []
        columns = []
        for h in self.model.hyperparameters:
            if h.kind == "fixed":
                continue
            name = h.coordinate_among(result.draws.free)
            columns.append(result.draws.free[name].reshape(result.settings.total, -1))
            size = columns[-1].shape[1]
            self.free.append((h, slice(len(self.labels), len(self.labels) + size)))
            parts = result.draws.layout.labels.get(h.name, ("", range(size)))[1]
            self.labels += [h.name] if size == 1 else [f"{h.name}[{part}]" for part in parts]
        self.draws = np.hstack(columns) if columns else np.zeros((result.settings.total, 0))

    @staticmethod
    def is_available(result: ZooResult) -> bool:
        if not (isinstance(result.model, ClosedFormModel) and result.has_prior and result.draws.statistics):
            return False
        return not any(isinstance(h.setting, PriorText) for h in result.model.hyperparameters)

    def _split(self, positions: np.ndarray) -> Values:
        return {h.name: positions[:, part].reshape(len(positions), *self._units[h.name].shape) for h, part in self.free}

    def decode(self, positions: np.ndarray) -> tuple[Values, np.ndarray]:
        """The hyperparameters in the user's units, and their log prior density."""
        model = self.model
        data = self.result.data
        count = len(positions)
        values, densities = model.decode(data, self._split(positions))
        log_prior = sum((each.reshape(count, -1).sum(axis=1) for each in densities.values()), np.zeros(count))
        return model.fixed(data, count) | values, log_prior

    def log_priors(self, *, in_units: bool = False) -> dict[str, np.ndarray]:
        """Each top-level hyperparameter's log prior density at the draws: of its coordinate, or of its value."""
        model, data = self.model, self.result.data
        densities = model.decode(data, self._split(self.draws))[1]
        if in_units:
            above, below = (model.decode(data, self._split(self.draws + step))[0] for step in (1e-5, -1e-5))
            densities = {k: v - np.log(np.abs(above[k] - below[k]) / 2e-5 + 1e-300) for k, v in densities.items()}
        return {k: v.reshape(len(v), -1).sum(axis=1) for k, v in densities.items() if k not in model.incidental}

    def flat(self, values: Values) -> np.ndarray:
        """The free hyperparameters, a column for each label."""
        return np.hstack([values[h.name].reshape(len(values[h.name]), -1) for h, _ in self.free])

    def log_density(self, positions: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            values, log_prior = self.decode(positions)
            return np.nan_to_num(
                log_prior + self.result.posterior_at(values).log_evidence(), nan=-np.inf, neginf=-np.inf
            )

    def grid(self, first: int = 0) -> "HyperGrid":
        """A grid along the draws' own axes, dense at their centre and reaching 15 sd. Axis 0 follows `first`."""
        size = len(self.labels)
        if not size:
            return HyperGrid(self.decode(np.zeros((1, 0)))[0], np.ones(1), np.zeros(1, int))
        steps = np.linspace(-2.7, 2.7, _POINTS_PER_AXIS[size])
        index = np.indices([len(steps)] * size).reshape(size, -1).T
        order = np.roll(np.arange(size), -first)
        root = np.linalg.cholesky(np.atleast_2d(np.cov(self.draws[:, order].T)) + 1e-12 * np.eye(size))
        scores = 2 * np.sinh(steps)[index]
        positions = self.draws.mean(axis=0) + (scores @ root.T)[:, np.argsort(order)]
        # The corners hold nothing, and are where the numerics give out.
        inside = np.linalg.norm(scores, axis=1) <= scores.max()
        index, positions = index[inside], positions[inside]
        weights = special.softmax(self.log_density(positions) + np.log(np.cosh(steps))[index].sum(axis=1))
        # Faint points stay, because leaving out a surprising row can make them the likeliest.
        keep = weights > 0
        return HyperGrid(self.decode(positions[keep])[0], weights[keep] / weights[keep].sum(), index[keep, 0])


@dataclass(frozen=True)
class HyperGrid:
    """Hyperparameter values with their posterior weights. Points with one `slab` share their first coordinate."""

    values: Values
    weights: np.ndarray
    slab: np.ndarray


def gridded(result: ZooResult) -> Hyperposterior | None:
    """The hyperposterior, if it has few enough dimensions for a grid."""
    if not Hyperposterior.is_available(result):
        return None
    hyper = Hyperposterior(result)
    return hyper if len(hyper.labels) <= MOST_GRID_DIMENSIONS else None


def log_priors(result: ZooResult, *, in_units: bool = False) -> Values:
    """Each top-level hyperparameter's at the draws. There are none unless it was sampled under a known prior."""
    if Hyperposterior.is_available(result):
        return Hyperposterior(result).log_priors(in_units=in_units)
    if isinstance(result.model, Adaptive) and result.has_prior and result.draws.statistics:
        return result.model.log_priors(result.observations, result.data, result.draws.values, in_units=in_units)
    return {}


def log_evidence(result: ZooResult) -> float:
    assert isinstance(result.model, ClosedFormModel)
    units = result.model.units(result.data)
    is_sampled = result.draws.statistics and result.model.has_free_hyperparameters
    if is_sampled or not result.model.has_evidence(result.data):
        raise InputError(
            "The evidence needs a proper prior, an uncompressed table and one value of each hyperparameter. "
            'Use weight-prior or gp, and fix their hyperparameters or pass method="optimize".'
        )
    values = {name: result.draws.values[name][0].reshape(1, *unit.shape) for name, unit in units.items()}
    return float(result.posterior_at(values).log_evidence()[0])
