"""A kernel model's table when the noise has a shape, and rows are weighed by how far they miss."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bestline.compat.adaptive.row_noise import Misses, RowNoise
from bestline.data.observations import Observations
from bestline.linalg.compression import Basis, Moments, neighbours
from bestline.linalg.mixture import Mixture
from bestline.linalg.table import Compression, Leftover, Scaling, Table, steady
from bestline.zoo.base import Values
from bestline.zoo.kernel_model import KernelData


@dataclass(frozen=True, kw_only=True)
class ShapedLeftover(Leftover):
    """The typical row's noise terms are the `centre`.

    For the weights w of those terms, the log density is taken to second order: `pull` · w − w `curvature` w / 2.
    """

    centre: Any
    pull: Any
    curvature: Any

    @classmethod
    def none(cls, terms: int) -> Self:
        return cls(centre=np.zeros(terms), pull=np.zeros(terms), curvature=np.zeros((terms, terms)))

    def shaped_log_density(self, xp: Any, noise_sd: Any, weights: Any) -> Any:
        pull = self.pull - (self.curvature * weights[..., None, :]).sum(axis=-1) / 2
        typical = noise_sd * xp.exp((weights * self.centre).sum(axis=-1))
        return self.log_density(xp, typical) + (pull * weights).sum(axis=-1)


@dataclass(frozen=True)
class WeighedCompression(Compression):
    # The noise sd that each row was weighed by, over its ordinary one.
    row_factor: np.ndarray
    misses_a_feature: Any


@dataclass(frozen=True)
class ShapedTable(Table):
    leftover: ShapedLeftover
    compression: WeighedCompression | None = None


@dataclass(frozen=True)
class ShapedData(KernelData):
    table: ShapedTable
    scaling: Scaling


def reweighed[Data: ShapedData](
    model: Any, observations: Observations, whole: Data, basis: Basis, passes: int
) -> tuple[Data, Values]:
    """The table on a basis, with each row weighed by its noise under the model; and the last hyperparameters found."""
    y, errors, terms = steady(whole.table.y), whole.table.errors, model.noise_terms(whole.table.x, whole)
    data, nearest = (
        replace(whole, table=_reduced(basis, y, errors, RowNoise.guess(errors, len(terms)), terms)),
        neighbours(basis.x),
    )
    centre, scale, rows = whole.scaling.y_centre, whole.scaling.y_scale, np.arange(len(y))
    for step in range(passes):
        values = model.optimize(observations, data)
        hyper, posterior = model.scaled(data, values), model.posterior(observations, data, values)
        fitted = basis.interpolate(*(f := posterior.at_inducing()))
        in_units = Mixture(centre + scale * fitted.means, scale**2 * fitted.variances)
        others = posterior.without_compressed(rows, in_units, posterior.row_noise(rows))
        misses = Misses(
            (observations.y - others.means[0]) / scale, others.variances[0] / scale**2, errors, *model.noise_factors()
        )
        estimate = hyper["noise_sd"][0], model.noise_weights(np, hyper)[0]
        # Each pass makes one Newton step on the noise's shape, which is too few at first.
        if step < 2:
            estimate = misses.fit_noise(terms, *estimate)
        data = replace(whole, table=_reduced(basis, y, errors, misses.weigh(terms, *estimate, nearest), terms, f))
    return data, hyper


def _reduced(
    basis: Basis, y: np.ndarray, errors: np.ndarray, noise: RowNoise, terms: np.ndarray, f: Moments | None = None
) -> ShapedTable:
    unknown = noise.noise_sd * np.exp(noise.shape @ terms)
    table, residuals, squares, spare = basis.least_squares(y, errors, unknown, noise.sd, noise.share, f)
    weights = spare * noise.share
    centre = terms @ weights / weights.sum()
    even = Leftover.of(squares, spare, noise.share, noise_sd := noise.noise_sd * np.exp(noise.shape @ centre))
    mean_square = even.squares / even.rows / (noise_sd**2 + even.error**2)
    centred, excess = terms - centre[:, None], np.minimum(residuals**2 / mean_square, 30) - spare
    curvature = 2 * (centred * weights**2) @ centred.T
    pull = centred @ (noise.share * excess) + curvature @ noise.shape
    leftover = ShapedLeftover(**vars(even), centre=centre, pull=pull, curvature=curvature)
    compression = WeighedCompression(
        **vars(table.compression) | {"coupling": noise.caution * table.coupling},
        row_factor=np.sqrt(noise.caution) * noise.sd / np.hypot(unknown, errors),
        misses_a_feature=noise.misses_a_feature,
    )
    return ShapedTable(table.x, table.y, table.errors, leftover, compression)
