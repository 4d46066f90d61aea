"""Variance components: how much of the scatter lies between groups, along time and in the rows, in the user's units."""

import numpy as np

from bestline.basics.batches import some_rows
from bestline.effects.groups import Groups
from bestline.effects.serial import Serial
from bestline.posterior.basis.frame import ModelFrame, Point
from bestline.posterior.basis.posterior import BasisPosterior

_MOST_ROWS = 2000


def components(posterior: BasisPosterior) -> dict[str, np.ndarray]:
    """By name, the draws of each sd and correlation. Under a link they are on its scale."""
    rows, point = posterior.rows, posterior.point
    unit = float(rows.design.unit)
    named = dict[str, np.ndarray]()
    for effect in reversed(rows.effects):
        if isinstance(effect, Groups):
            named |= _of_groups(rows, effect, point)
    some = np.sort(some_rows(len(rows), _MOST_ROWS))
    growth = np.sqrt(np.mean(np.atleast_2d(rows.growth(point, rows.take(some).noise_terms)) ** 2, axis=1))
    for effect in rows.effects:
        if isinstance(effect, Serial):
            time = rows.data.structure.time
            named[f"{time}: serial noise"] = unit * np.sqrt(effect.variance(np, None, point, growth[:, None]))[:, 0]
            named[f"{time}: time scale"] = effect.time_unit * point["time_scale"][:, 0]
    if rows.family.scale:
        named["Residual" if rows.family.has_units else "Dispersion"] = unit * rows.level(point)[:, 0] * growth
    return named


def _of_groups(rows: ModelFrame, effect: Groups, point: Point) -> dict[str, np.ndarray]:
    """Each group's departure from f is projected onto a line over the rows. Its intercept is at inputs of 0."""
    data = rows.data
    # A category's first level is the baseline.
    columns = [
        j for j in effect.sloped if data.layout[j][1] is None or data.layout[j][1] != data.layout[j][0].levels[0]
    ]
    centre, sd = data.x[:, columns].mean(axis=0), data.x[:, columns].std(axis=0)
    lines = np.column_stack([np.ones(len(data)), (data.x[:, columns] - centre) / sd])
    about_centre = np.linalg.lstsq(lines, effect.loadings)[0]
    slopes = about_centre[1:] / sd[:, None]
    to_line = np.vstack([about_centre[0] - centre @ slopes, slopes])
    own = float(rows.design.unit) ** 2 * effect.covariance(point)
    covariance = to_line @ own @ to_line.T
    sds = np.sqrt(np.einsum("dkk->kd", covariance))
    terms = ["Intercept", *(data.labels[j] for j in columns)]
    named = dict(zip(terms, sds))
    for k, term in enumerate(terms[1:], 1):
        named[f"correlation of Intercept and {term}"] = covariance[:, 0, k] / (sds[0] * sds[k]).clip(1e-300)
    if len(effect.curved):
        rest = effect.loadings - lines @ about_centre
        named["beyond a line"] = np.sqrt(np.sum(own * (rest.T @ rest), axis=(1, 2)) / len(data))
    return {f"{effect.grouping}: {name}": draws for name, draws in named.items()}
