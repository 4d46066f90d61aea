"""Which rows of a long table keep their exact likelihood: those in sparse places, and rare events."""

import numpy as np

from bestline.basics.batches import in_parts
from bestline.posterior.basis.frame import ModelFrame, Point
from bestline.posterior.basis.summary import ROWS_AT_ONCE

# A row is summarised if the posterior sd of its log variance is below this.
_KNOWN = 0.15
_STEP = 0.01


def uncertain_rows(rows: ModelFrame, sample: ModelFrame, point: Point) -> np.ndarray:
    """The positions of those that must stay exact, judged by a fit to a `sample` of them."""

    def slopes(some: ModelFrame) -> tuple[np.ndarray, ...]:
        """Each row's variance; and its logarithm's slopes by the weights, and by the noise's coefficients."""
        link, scale = some.curve(point), some.scale(point)
        here, above = (some.working(link + step, scale) for step in (0, _STEP))
        variance = here.fixed + here.scaled * scale**2
        terms = np.column_stack([np.ones(len(some)), some.noise_terms])
        by_link = np.log((above.fixed + above.scaled * scale**2) / variance) / _STEP
        return variance, by_link[:, None] * some.features, (2 * here.scaled * scale**2 / variance)[:, None] * terms

    variance, _, by_noise = slopes(sample)
    copies = len(rows) / len(sample)
    features = sample.features * point["weight_sd"]
    of_weights = np.linalg.pinv(copies * features.T / variance @ features + np.eye(features.shape[1]), hermitian=True)
    of_weights *= np.outer(point["weight_sd"], point["weight_sd"])
    of_noise = np.linalg.inv(copies * by_noise.T @ by_noise / 2 + np.eye(by_noise.shape[1]))

    def of_part(part: slice) -> np.ndarray:
        _, by_weights, by_noise = slopes(rows.take(part))
        return np.sum(by_weights @ of_weights * by_weights, axis=1) + np.sum(by_noise @ of_noise * by_noise, axis=1)

    uncertainty = np.concatenate([*in_parts(of_part, len(rows), ROWS_AT_ONCE)])
    # The graph needs a row.
    return np.flatnonzero(uncertainty >= min(_KNOWN**2, uncertainty.max()))
