"""Many rows: those whose precision the posterior already knows enter through a second-order expansion.

That is in the weights, in which it is exact for a Gaussian response, and in the noise's coefficients. Rows in sparse
places, and rare events, keep their exact likelihood. So a gradient costs no more for a million rows than for a few.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bestline.basics.batches import summed
from bestline.posterior.basis.frame import ModelFrame, Point
from bestline.terms.variables import Arrays

_STEP = 0.01
ROWS_AT_ONCE = 4096


def expanded_in(rows: ModelFrame, point: Point) -> np.ndarray:
    """The variables of a summary, end to end on the last axis."""
    noise = [np.log(rows.level(point)), point["noise_coefficients"]] if rows.family.scale else []
    return np.hstack([point["weights"], *noise])


@dataclass(frozen=True)
class Summary:
    """The log likelihood of all rows but the `exact`: its `score` and `information` at a `centre`."""

    exact: np.ndarray
    centre: np.ndarray
    score: np.ndarray
    information: np.ndarray

    @classmethod
    def of(cls, rows: ModelFrame, exact: np.ndarray, point: Point) -> Self:
        family = rows.family
        others = np.setdiff1d(np.arange(len(rows)), exact)
        centre = expanded_in(rows, point)
        weights = slice(len(point["weights"]))
        rest = slice(weights.stop, None)

        def sums(part: slice) -> np.ndarray:
            total_of_part = np.zeros((len(centre) + 1, len(centre)))
            some = rows.take(others[part])
            score = total_of_part[0]
            information = total_of_part[1:]
            link = some.curve(point)
            working = some.about(link, point)
            whitened = some.covariance(working, point).whiten(np.column_stack([some.features, working.response - link]))
            score[weights] += whitened[:, -1] @ whitened[:, :-1]
            information[weights, weights] += whitened[:, :-1].T @ whitened[:, :-1]
            if family.scale:
                scales = some.scale(point) * np.exp([[-_STEP], [0.0], [_STEP]])
                below, here, above = some.log_density(link, scales)
                terms = np.column_stack([np.ones(len(some)), some.noise_terms])
                score[rest] += (above - below) / (2 * _STEP) @ terms
                information[rest, rest] += terms.T * (2 * here - above - below) / _STEP**2 @ terms
                if some.limits is not None:  # In a censored row the weights and the noise are tied.
                    step = _STEP * scales[1]
                    slopes = (some.log_density(link + step, scales) - some.log_density(link - step, scales)) / (
                        2 * step
                    )
                    information[weights, rest] += some.features.T * (slopes[0] - slopes[2]) / (2 * _STEP) @ terms
                    information[rest, weights] = information[weights, rest].T
            return total_of_part

        total = summed(sums, len(others), ROWS_AT_ONCE)
        score = total[0]
        information = total[1:]
        # Where the log likelihood bends upwards, as it can in a dispersion near zero, the prior must still hold it.
        values, vectors = np.linalg.eigh(information[rest, rest])
        information[rest, rest] = vectors * np.abs(values) @ vectors.T
        return cls(exact, centre, score, information)


def summary_given(summary: Summary | None, weights: int, coefficients: int) -> Arrays:
    """The same as a sum of squares, which has no terms without a summary."""
    root = np.zeros((0, weights + 1 + coefficients))
    target = np.zeros(0)
    if summary:
        scales = np.sqrt(np.diag(summary.information)).clip(1e-30)
        values, vectors = np.linalg.eigh(summary.information / np.outer(scales, scales))
        values, vectors = values[values > 1e-14], vectors[:, values > 1e-14].T
        root = np.sqrt(values)[:, None] * vectors * scales
        target = root @ summary.centre + vectors @ (summary.score / scales) / np.sqrt(values)
    parts = {
        "weights": root[:, :weights],
        "level": root[:, weights : weights + 1].ravel(),
        "noise": root[:, weights + 1 :],
    }
    return {f"summary_{name}": values for name, values in parts.items()} | {"summary_target": target}
