"""Predict each row, or each whole group, from all the others, for every draw. The response is the standardised one.

The less of a draw that a prediction takes as known, the less importance sampling has to correct. So random effects are
integrated out, and for plain Gaussian rows the weights too.
"""

from collections.abc import Callable, Iterator

import numpy as np

from bestline.basics.batches import chunks, some_rows
from bestline.basics.progress import counted
from bestline.linalg.compression import CHECKED_ROWS
from bestline.posterior.basis.frame import ModelFrame, Point
from bestline.posterior.basis.integrated import Integrated
from bestline.posterior.contracts import LeftOut

# Of many groups, as many are taken as hold about this many rows.
_GROUP_ROWS, _FEWEST_GROUPS = 5000, 10
# In a long series, a row is predicted from this many on each side.
_NEIGHBOURS = 15
# Up to so many rows, all weights are integrated out; and up to so many, those along one direction for each row.
_FEW_ROWS, _MANY_ROWS = 60, 2000
# Draws times rows that are worked on at once.
_CELLS = 200_000

type Predictions = tuple[np.ndarray, np.ndarray]


def in_batches(rows: ModelFrame, point: Point) -> Iterator[tuple[Integrated, Point, np.ndarray | None]]:
    """Some draws at a time, with a link from which to seek the effects' mode."""
    start = None
    if rows.effects and not rows.is_normal:
        start = Integrated(rows, {name: v.mean(axis=0)[None] for name, v in point.items()}).mode().link
    for part in counted(chunks(len(point["weights"]), int(np.clip(_CELLS // len(rows), 8, 500)))):
        some = {name: values[part] for name, values in point.items()}
        yield Integrated(rows, some), some, start


def _joined(
    rows: ModelFrame, point: Point, predict: Callable[[Integrated, Point, np.ndarray | None], Predictions]
) -> Predictions:
    log_density, simulated = map(np.vstack, zip(*(predict(*batch) for batch in in_batches(rows, point))))
    return log_density, simulated


def of_groups(rows: ModelFrame, point: Point, rng: np.random.Generator) -> tuple[LeftOut, np.ndarray]:
    """And how many rows each has."""
    group = rows.data.by_row["group"].astype(int)
    shuffled = some_rows(group.max() + 1, CHECKED_ROWS)
    sizes = np.bincount(group)
    chosen = np.sort(shuffled[: max(np.sum(np.cumsum(sizes[shuffled]) <= _GROUP_ROWS), _FEWEST_GROUPS)])
    labels = [rows.data.group_labels[k] for k in chosen]
    means = np.bincount(group, rows.y) / sizes

    def predict(batch: Integrated, _: Point, start: np.ndarray | None) -> Predictions:
        return batch.of_groups(start), batch.by_group(batch.rows.recorded(batch.simulated(rng))) / sizes[chosen]

    predicted = _joined(rows.take(np.flatnonzero(np.isin(group, chosen))), point, predict)
    return LeftOut(None, labels, means[chosen], *predicted), sizes[chosen]


def of_rows(rows: ModelFrame, chosen: np.ndarray, point: Point, rng: np.random.Generator) -> LeftOut:
    if rows.input_errors:
        predicted = rows.input_errors.predictions(point, rows.y, rows.size, chosen, rng)
    elif rows.effects:
        predicted = _along_time(rows, chosen, point, rng)
    elif rows.is_conjugate and len(rows) <= _MANY_ROWS:
        predicted = _without_weights(rows, chosen, point, rng)
    else:
        taken = np.sort(chosen)
        back = np.searchsorted(taken, chosen)
        predicted = _joined(
            rows.take(taken),
            point,
            lambda batch, *_: (
                batch.rows.log_density(batch.curve, batch.scale)[:, back],
                batch.simulated(rng)[:, back],
            ),
        )
    return LeftOut(
        chosen, list(rows.data.rows.index[chosen]), rows.y[chosen], predicted[0], rows.recorded(predicted[1], chosen)
    )


def _along_time(rows: ModelFrame, chosen: np.ndarray, point: Point, rng: np.random.Generator) -> Predictions:
    order = np.argsort(rows.data.by_row["time"], kind="stable")
    near = np.argsort(order)[chosen, None] + np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1)
    taken = np.unique(order[near.clip(0, len(rows) - 1)])
    at = np.searchsorted(taken, chosen)

    def predict(batch: Integrated, _: Point, start: np.ndarray | None) -> Predictions:
        log_density, mean, sd = (values[:, at] for values in batch.given_neighbours(start))
        return log_density, batch.rows.family.draw(rng.normal(mean, sd), batch.scale[:, at], rows.size[chosen], rng)

    return _joined(rows.take(taken), point, predict)


def _without_weights(rows: ModelFrame, chosen: np.ndarray, point: Point, rng: np.random.Generator) -> Predictions:
    features = rows.features
    family = rows.family
    y = rows.y[chosen]
    size = rows.size[chosen]
    working = rows.working(rows.y, 1.0)

    def exactly(variance: np.ndarray, some: Point) -> Predictions:
        """The mean and variance of f. The rows' covariance is RᵀR, by a QR that never squares its condition."""
        stacked = np.concatenate(
            [some["weight_sd"][..., None] * features.T, np.sqrt(variance)[..., None] * np.eye(len(rows))], axis=1
        )
        inverse = np.linalg.inv(np.linalg.qr(stacked, mode="r"))
        whole = 1 / np.sum(inverse**2, axis=2)
        mean = rows.y - whole * np.einsum("dij,dj->di", inverse, rows.y @ inverse)
        return mean[:, chosen], (whole - variance).clip(0)[:, chosen]

    if len(rows) > _FEW_ROWS:
        # Those in which each row pulls the weights. Any fixed direction gives a true conditional density.
        typical = {name: np.median(values, axis=0) for name, values in point.items()}
        sd = np.quantile(point["weight_sd"], 0.3, axis=0)
        whitened = rows.covariance(working, typical).whiten(features * sd)
        inverse = np.linalg.inv(np.linalg.qr(np.vstack([whitened, np.eye(len(sd))]), mode="r")) * sd[:, None]
        directions = inverse @ (features[chosen] @ inverse).T
        directions /= np.sum(features[chosen].T * directions, axis=0)  # So that a unit step moves that row's f by 1.
        squares = (features @ directions) ** 2
        squares[chosen, np.arange(len(chosen))] = 0

    def along_one_direction(variance: np.ndarray, some: Point) -> Predictions:
        weights = some["weights"]
        prior = some["weight_sd"] ** -2
        f = weights @ features.T
        linear = (rows.y - (f)) / variance
        precision = (1 / variance) @ squares + prior @ directions**2
        slope = (linear @ features - prior * weights) @ directions - linear[:, chosen]
        return f[:, chosen] + slope / precision, 1 / precision

    def predict(batch: Integrated, some: Point, _: np.ndarray | None) -> Predictions:
        integrate = exactly if len(rows) <= _FEW_ROWS else along_one_direction
        mean, variance = integrate(working.fixed + working.scaled * batch.scale**2, some)
        scale = np.sqrt(batch.scale[:, chosen] ** 2 + variance)
        return family.log_density(y, mean, scale, size), family.draw(mean, scale, size, rng)

    return _joined(rows, point, predict)
