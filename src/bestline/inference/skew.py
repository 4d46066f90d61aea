"""Whether a censored response is normal, or positive and skewed. What lies beyond its limits depends on that."""

from dataclasses import replace

import numpy as np

from bestline.basics.batches import some_rows
from bestline.data.observations import Observations
from bestline.families import censoring, family_named
from bestline.families.base import Family
from bestline.families.gengamma import SHAPES

_MOST_ROWS, _ROWS_PER_TERM = 2000, 12
# Taking skewed noise for normal makes an interval wrong, the more so the larger the scatter is as a share of f. So the
# prior odds of skew are the cube of that share over this, up to e.
_EVEN_ODDS = 0.3


def with_suitable_noise(data: Observations) -> Observations:
    """With the generalised gamma family, unless a quick fit of each shows that the noise is normal."""
    is_positive = np.all(data.y > 0) and np.all(data.y >= data.half_widths)
    if not data.is_censored.any() or not is_positive or data.is_transformed:
        return data
    some = data.sorted.take(np.sort(some_rows(len(data), _MOST_ROWS)))
    normal = _best_fit(some, family_named("gaussian"))[0]
    skewed, scatter = _best_fit(some, family_named("gengamma"))
    if not skewed + min(3 * np.log(scatter / _EVEN_ODDS), 1) > normal:
        return data
    note = f"{data.response} is positive and may be skewed, so the family is gengamma. "
    note += 'For normal noise, give family="gaussian".'
    return replace(data, structure=replace(data.structure, family="gengamma"), remarks=(*data.remarks, note))


def _terms(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthogonal columns for f, which are cubics in the inputs' ranks if the rows allow; and a few for the noise."""
    from scipy.linalg import orth
    from scipy.stats import rankdata

    ranks = rankdata(x, axis=0) / len(x) - 0.5
    highest = int(np.clip(len(x) // (_ROWS_PER_TERM * x.shape[1]), 1, 3))
    powers = [np.ones((len(x), 1)), *(ranks**k for k in range(1, highest + 1))]
    of_f, of_noise = (orth(np.hstack(powers[: 1 + top])) * np.sqrt(len(x)) for top in (highest, highest > 1))
    return of_f, of_noise


def _best_fit(data: Observations, family: Family) -> tuple[float, float]:
    """The greatest log likelihood, and the typical scale there."""
    from scipy.optimize import minimize

    unit = data.y.mean()
    y, half_widths = data.y / unit, data.half_widths / unit
    of_f, of_noise = _terms(data.x)

    def by_row(link: np.ndarray, log_scale: np.ndarray, shape: float) -> np.ndarray:
        shaped = family.at(dict.fromkeys(family.shapes, np.array(shape)))
        with np.errstate(all="ignore"):
            return censoring.log_density(shaped, y, link, np.exp(log_scale), 0 * y, data.sides, half_widths)

    def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
        weights, coefficients, (shape,) = np.split(position, [of_f.shape[1], -1])
        at = of_f @ weights, (of_noise @ coefficients).clip(-8, 3), shape
        here = by_row(*at)
        steps = (by_row(*(value + 1e-6 * (j == k) for j, value in enumerate(at))) for k in range(3))
        by_link, by_scale, by_shape = ((moved - here) / 1e-6 for moved in steps)
        return -here.mean(), -np.r_[by_link @ of_f, by_scale @ of_noise, by_shape.sum()] / len(y)

    link = family.link(family.start(y, 0 * y))
    start = np.r_[link @ of_f, np.full(len(y), np.log(y.std())) @ of_noise, 0.5 * len(y)] / len(y)
    bounds = [(None, None)] * (len(start) - 1) + [(SHAPES[0], SHAPES[1] - 1e-5)]
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds)
    return -best.fun * len(y), float(np.exp(np.mean(of_noise @ best.x[of_f.shape[1] : -1])))
