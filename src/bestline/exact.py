"""The posterior without sampling: a formula where there is one, else a grid over the hyperparameters."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bestline.errors import InputError
from bestline.gaussian.posterior import Posterior
from bestline.zoo.base import Values
from bestline.zoo.priors import Hyperparameter, PriorText

if TYPE_CHECKING:
    from bestline.fitting import Fit

MOST_GRID_DIMENSIONS = 3
_POINTS_PER_AXIS = {1: 401, 2: 121, 3: 41}


class Hyperposterior:
    """The hyperparameters' unnormalised posterior in the sampler's coordinates, computed without the PyMC model."""

    def __init__(self, fit: "Fit") -> None:
        self._fit = fit
        self.free: list[tuple[Hyperparameter, slice]] = []
        self.labels: list[str] = []
        columns = []
        coordinates = fit.model.coordinates(fit._observations, fit._data)
        for h in fit.model.hyperparameters:
            if h.kind == "fixed":
                continue
            name = next(n for n in fit._draws.free if n == f"{h.name}_z" or n.startswith(f"{h.name}_raw"))
            columns.append(fit._draws.free[name].reshape(fit._settings.total, -1))
            size = columns[-1].shape[1]
            self.free.append((h, slice(len(self.labels), len(self.labels) + size)))
            parts = coordinates.get(h.name, ("", range(size)))[1]
            self.labels += [h.name] if size == 1 else [f"{h.name}[{part}]" for part in parts]
        self.draws = np.hstack(columns) if columns else np.zeros((fit._settings.total, 0))

    @staticmethod
    def is_available(fit: "Fit") -> bool:
        has_text_prior = any(isinstance(h.setting, PriorText) for h in fit.model.hyperparameters)
        return bool(fit._draws.statistics) and not has_text_prior

    def decode(self, positions: np.ndarray) -> tuple[Values, np.ndarray]:
        """The hyperparameters in the user's units, and their log prior density."""
        data, log_prior = self._fit._data, np.zeros(len(positions))
        values = {
            h.name: np.repeat(data[f"{h.name}_fixed"][None], len(positions), axis=0)
            for h in self._fit.model.hyperparameters
            if h.kind == "fixed"
        }
        for h, part in self.free:
            unit = data[f"{h.name}_unit"]
            values[h.name], density = h.decode(positions[:, part].reshape(len(positions), *unit.shape), unit, values)
            log_prior += density.reshape(len(positions), -1).sum(axis=1)
        return values, log_prior

    def flat(self, values: Values) -> np.ndarray:
        """The free hyperparameters, a column for each label."""
        return np.hstack([values[h.name].reshape(len(values[h.name]), -1) for h, _ in self.free])

    def posterior(self, values: Values) -> Posterior:
        return self._fit.model.posterior(self._fit._observations.sorted, self._fit._data, values)

    def log_density(self, positions: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            values, log_prior = self.decode(positions)
            return np.nan_to_num(log_prior + self.posterior(values).log_evidence(), nan=-np.inf, neginf=-np.inf)

    def grid(self, first: int = 0) -> "Grid":
        """A grid along the draws' own axes, dense at their centre and reaching 15 sd. Axis 0 follows `first`."""
        size = len(self.labels)
        if not size:
            return Grid(self.decode(np.zeros((1, 0)))[0], np.ones(1), np.zeros(1, int))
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
        return Grid(self.decode(positions[keep])[0], weights[keep] / weights[keep].sum(), index[keep, 0])


@dataclass(frozen=True)
class Grid:
    """Hyperparameter values with their posterior weights. Points with one `slab` share their first coordinate."""

    values: Values
    weights: np.ndarray
    slab: np.ndarray


def gridded(fit: "Fit") -> Hyperposterior | None:
    """The hyperposterior, if it has few enough dimensions for a grid."""
    if not Hyperposterior.is_available(fit):
        return None
    hyper = Hyperposterior(fit)
    return hyper if len(hyper.labels) <= MOST_GRID_DIMENSIONS else None


def log_evidence(fit: "Fit") -> float:
    hyperparameters = fit.model.hyperparameters
    is_sampled = fit._draws.statistics and any(h.kind != "fixed" for h in hyperparameters)
    if is_sampled or not fit.model.has_proper_prior or len(fit._data.get("coupling", ())):
        raise InputError(
            "The evidence needs a proper prior, an uncompressed table and one value of each hyperparameter. "
            'Use weight-prior or gp, and fix their hyperparameters or pass method="optimize".'
        )
    values = {h.name: fit._draws.values[h.name][:1] for h in hyperparameters}
    return float(fit.model.posterior(fit._observations.sorted, fit._data, values).log_evidence()[0])
