"""Errors in variables. Each row's true inputs are integrated out, under a population of them that is learned.

Each noisy input has a sinh-arcsinh distribution, whose centre is a smooth of each exact input and each earlier noisy
one. Its parameters are in sds of the measured input. `xp` is PyTensor or NumPy.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bestline.data.observations import Observations
from bestline.effects.nodes import TrueInputNodes
from bestline.terms.noise import Noise
from bestline.terms.term_list import TermList
from bestline.terms.variables import Arrays, Labels, vector

# Student's scales for the centre: a level or line, and a polynomial times its order. Many inputs share them.
LINE_SCALE = 0.6
SHAPE_SCALE = 0.4
DF = 3
MOST_ORDER = 6
# The centre and spread of the skew, and of the others' logarithms.
INPUT_SD = (-0.4, 0.8)
INPUT_SKEW = (0.0, 0.5)
INPUT_TAILS = (0.0, 0.3)
# Knots lie no closer than this many errors.
_CLOSEST_KNOTS = 0.7


class Components(NamedTuple):
    """Each row's normal mixture, as (rows, nodes). Its weights sum to the density of the row's measured inputs."""

    weights: Any
    means: Any
    variances: Any


def finest(data: Observations, curve: TermList) -> np.ndarray:
    """The finest resolution that each column's errors leave visible."""
    errors = data.by_row["input_errors"]
    position = curve.axes.warping.position
    hidden = np.median(position(data.x + errors) - position(data.x - errors), axis=0) / 2
    return np.log2(1 / (_CLOSEST_KNOTS * hidden).clip(1e-9, 0.25)).astype(int)


def population(xp: Any, arrays: Arrays, hyper: Mapping[str, Any], count: int) -> Any:
    """The density of the true inputs at each point."""
    total = 0.0
    centres = (arrays["input_predictors"] @ hyper["input_centre"]).reshape((count, -1))
    for k in range(count):
        skew, tails = hyper["input_skew"][k], hyper["input_tails"][k]
        # Scaled and shifted so that the shape hardly moves the mean or the sd, and never too narrow for the lattice.
        sd = xp.sqrt(hyper["input_sd"][k] ** 2 + arrays["input_kernel"][k] ** 2)
        rate = xp.cosh(skew) * xp.sinh(1.25 / tails) / (np.sinh(1.25) * sd)
        u = (arrays["input_places"][k] - centres[k]) * rate + 1.35 * xp.sinh(skew)
        score = xp.sinh(tails * (xp.arcsinh(u) - skew))
        total += xp.log(rate * tails) + (xp.log((1 + score**2) / (1 + u**2) / (2 * np.pi)) - score**2) / 2
    return xp.exp(total) + 1e-100


def components(arrays: Arrays, density: Any, link: Any, scale: Any, count: int) -> Components:
    """`density` and the noise's `scale` are at the points. `link` is f there, and then its slope along each input."""
    index = arrays["node_index"]
    link = link.reshape((1 + count, -1))

    def at_nodes(values: Any) -> Any:
        return values[index.ravel()].reshape(index.shape)

    means = at_nodes(link[0])
    variances = at_nodes(scale**2) + arrays["size_of_row"][:, None] ** 2
    for k in range(count):
        slopes = at_nodes(link[1 + k])
        means = means + slopes * arrays["node_shifts"][k]
        variances = variances + slopes**2 * arrays["node_variances"][k][:, None]
    return Components(arrays["node_weights"] * at_nodes(density), means, variances)


def log_density(xp: Any, y: Any, weights: Any, means: Any, variances: Any) -> Any:
    """Of each response, given that row's measured inputs."""
    misses = (y[..., None] - means) ** 2 / variances
    least = misses.min(axis=-1)
    total = (weights * xp.exp((least[..., None] - misses) / 2) / xp.sqrt(2 * np.pi * variances)).sum(axis=-1)
    return xp.log(total / weights.sum(axis=-1)) - least / 2


def draw(weights: Any, means: Any, variances: Any, rng: np.random.Generator, size: Any = None) -> np.ndarray:
    """New responses, given the rows' measured inputs."""
    shape = (*size, weights.shape[-1]) if size else weights.shape
    chosen = np.argmax(np.log(weights) + rng.gumbel(size=shape), axis=-1)[..., None]
    mean, variance = (np.take_along_axis(np.broadcast_to(v, shape), chosen, -1)[..., 0] for v in (means, variances))
    return rng.normal(mean, np.sqrt(variance))


def observe(
    name: str,
    arrays: Arrays,
    link: Any,
    scale: Any,
    count: int,
    centre: float = 0.0,
    unit: float = 1.0,
    order: Any = slice(None),
) -> Any:
    """Add the population, the measured inputs and the response to the current model. The rest is the user's view."""
    import pymc as pm
    import pytensor.tensor as pt

    each = pt.zeros_like(arrays["input_kernel"])
    hyper = {
        "input_centre": vector(pm.StudentT, "input_centre", nu=DF, sigma=arrays["input_scales"]),
        "input_sd": vector(pm.LogNormal, "input_sd", INPUT_SD[0] + each, INPUT_SD[1]),
        "input_skew": vector(pm.Normal, "input_skew", INPUT_SKEW[0] + each, INPUT_SKEW[1]),
        "input_tails": vector(pm.LogNormal, "input_tails", INPUT_TAILS[0] + each, INPUT_TAILS[1]),
    }
    weights, means, variances = components(arrays, population(pt, arrays, hyper, count), link, scale, count)
    pm.Potential("measured_inputs", pt.log(weights.sum(axis=-1)))
    mixture = weights[order], centre + unit * means[order], unit**2 * variances[order]
    options = {"logp": lambda *values: log_density(pt, *values), "random": draw, "signature": "(k),(k),(k)->()"}
    return pm.CustomDist(name, *mixture, **options, observed=centre + unit * arrays["count"][order])


def remeasured(data: Observations, rng: np.random.Generator) -> tuple[Observations, Observations]:
    """The rows with exact inputs at their true spread, and those with new errors."""
    true = replace(data, rows=data.true_rows)
    errors = data.by_row["input_errors"]
    new = {data.layout[j][0].name: rng.normal(true.x[:, j], errors[:, j]) for j in np.flatnonzero(errors.any(axis=0))}
    return replace(true, by_row={}), replace(true, rows=true.rows.assign(**new))


@dataclass(frozen=True)
class Predictors:
    """Of one noisy `column`'s centre: a level, lines in the `others`, and polynomial `terms` by column and order.

    The `rotation` leaves of each what the earlier ones do not explain on the rows.
    """

    column: int
    others: list[int]
    terms: list[tuple[int, int]]
    mean: np.ndarray
    sd: np.ndarray
    rotation: np.ndarray
    # A rough normal population, by moments: the centre's coefficients, and the variance that they leave.
    rough: np.ndarray
    unexplained: float

    @classmethod
    def of(cls, x: np.ndarray, curve: TermList, column: int, without: list[int]) -> Self:
        others = [j for j in range(x.shape[1]) if j not in without]
        highest = np.minimum(curve.axes.orders, MOST_ORDER) * (curve.axes.orders > 1)
        terms = [(j, order) for order in range(1, MOST_ORDER + 1) for j in others if order <= highest[j]]
        count = 1 + len(others) + len(terms)
        plain = cls(column, others, terms, x.mean(axis=0), x.std(axis=0), np.eye(count), np.zeros(count), 1.0)
        raw = plain.at(x, curve)
        # The ridge fades a term that says nothing new.
        rotation = np.linalg.inv(np.linalg.cholesky(raw.T @ raw / len(x) + 0.02 * np.eye(count)).T)
        rotated = raw @ rotation
        measured = (x[:, column] - plain.mean[column]) / plain.sd[column]
        rough = np.linalg.solve(rotated.T @ rotated + np.diag(0.3 / plain.scales**2), measured @ rotated)
        return replace(plain, rotation=rotation, rough=rough, unexplained=np.mean((measured - rotated @ rough) ** 2))

    @property
    def scales(self) -> np.ndarray:
        """Of their coefficients' priors."""
        scales = [LINE_SCALE] * len(self.others) + [SHAPE_SCALE / max(order, 2) for _, order in self.terms]
        return np.r_[LINE_SCALE, np.divide(scales, np.sqrt(max(len(self.others), 1)))]

    def at(self, x: np.ndarray, curve: TermList) -> np.ndarray:
        columns, orders = np.array(self.terms, int).reshape(-1, 2).T
        lines = ((x - self.mean) / self.sd)[:, self.others]
        return (
            np.hstack([np.ones((len(x), 1)), lines, curve.axes.polynomials_within(x)[:, columns, orders]])
            @ self.rotation
        )

    def labels(self, columns: list[str]) -> list[str]:
        return ["level", *(columns[j] for j in self.others), *(f"{columns[j]} {order}" for j, order in self.terms)]


def predictors_of(data: Observations, curve: TermList) -> tuple[Predictors, ...]:
    """For each noisy input. The best explained comes last, since x may follow z where z does not follow x."""
    noisy = np.flatnonzero(data.is_blurred).tolist()
    noisy.sort(key=lambda j: -round(Predictors.of(data.x, curve, j, [j]).unexplained, 6))
    return tuple(Predictors.of(data.x, curve, j, noisy[k:]) for k, j in enumerate(noisy))


class InputErrors:
    """The fixed arrays of one table under one curve."""

    def __init__(self, data: Observations, curve: TermList, noise: Noise, predictors: tuple[Predictors, ...]) -> None:
        self._data, self._curve, self._noise = data, curve, noise
        self._predictors = predictors
        self.count = len(predictors)
        columns = np.array([each.column for each in predictors])
        self.nodes = TrueInputNodes.of(data.x, data.by_row["input_errors"], columns, curve.size)

    @cached_property
    def _arrays(self) -> Arrays:
        from scipy.linalg import block_diag

        nodes = self.nodes
        measured = self._data.x[:, self.nodes.columns]
        features = nodes.features(self._curve)
        sd = measured.std(axis=0)
        return {
            "features": features.reshape(-1, features.shape[2]),
            "noise_terms": self._noise.terms(self._curve, nodes.points, features[0]),
            "input_predictors": block_diag(*(each.at(nodes.points, self._curve) for each in self._predictors)),
            "input_scales": np.concatenate([each.scales for each in self._predictors]),
            "input_places": ((nodes.points[:, nodes.columns] - measured.mean(axis=0)) / sd).T.copy(),
            "input_kernel": nodes.kernels[:, nodes.index[:, 0]].mean(axis=1) / sd,
            **{f"node_{name}": getattr(nodes, name) for name in ("index", "weights", "shifts", "variances")},
        }

    def arrays(self, of_rows: Arrays) -> Arrays:
        """What the graph takes, with the curve and the noise at the points."""
        # A row's noise is about that at its middle node.
        followed = self.nodes.index[of_rows["followed"], self.nodes.index.shape[1] // 2]
        return of_rows | self._arrays | {"followed": followed}

    def labels(self, columns: list[str]) -> Labels:
        noisy = [columns[j] for j in self.nodes.columns]
        centre = [f"{name}: {term}" for name, each in zip(noisy, self._predictors) for term in each.labels(columns)]
        return {"input_centre": centre} | dict.fromkeys(("input_sd", "input_skew", "input_tails"), noisy)

    def mixtures(self, draws: Arrays, size: np.ndarray, chosen: Any = slice(None)) -> Iterator[Components]:
        """Of the `chosen` rows under each draw, for a standardised response with known errors `size`."""
        nodes = self.nodes
        arrays = self._arrays | {"size_of_row": size[chosen]}
        arrays |= {"node_index": nodes.index[chosen], "node_weights": nodes.weights[chosen]}
        arrays |= {"node_shifts": nodes.shifts[:, chosen], "node_variances": nodes.variances[:, chosen]}
        for k in range(len(draws["weights"])):
            point = {name: values[k] for name, values in draws.items()}
            scale = point["noise_sd"] * np.exp(arrays["noise_terms"] @ point["noise_coefficients"])
            density = population(np, arrays, point, self.count)
            yield components(arrays, density, arrays["features"] @ point["weights"], scale, self.count)

    def predictions(
        self, draws: Arrays, y: np.ndarray, size: np.ndarray, chosen: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Given the measured inputs of the `chosen` rows, by draw: each response's log density, and a new response."""
        predicted = [
            (log_density(np, y[chosen], *each), draw(*each, rng)) for each in self.mixtures(draws, size, chosen)
        ]
        return np.array([density for density, _ in predicted]), np.array([new for _, new in predicted])

    def log_likelihood(self, draws: Arrays, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Of the responses and the measured inputs together, by draw."""
        mixtures = self.mixtures(draws, size)
        return np.array([np.sum(log_density(np, y, *each) + np.log(each.weights.sum(axis=1))) for each in mixtures])

    @cached_property
    def _rough_shares(self) -> np.ndarray:
        """Each node's chance, given the row's measured inputs, under the rough population."""
        columns, arrays, data = self.nodes.columns, self._arrays, self._data
        errors = np.mean(data.by_row["input_errors"][:, columns] ** 2, axis=0) / data.x[:, columns].var(axis=0)
        sd = np.sqrt(np.maximum([each.unexplained for each in self._predictors] - errors, errors / 4))
        hyper = {"input_sd": sd, "input_skew": 0 * sd, "input_tails": 1 + 0 * sd}
        hyper["input_centre"] = np.concatenate([each.rough for each in self._predictors])
        weights = self.nodes.weights * population(np, arrays, hyper, self.count)[self.nodes.index]
        return weights / weights.sum(axis=1, keepdims=True)

    @cached_property
    def expected_features(self) -> np.ndarray:
        """Given the measured inputs: regression calibration, which guides the pilot and the sampler's coordinates."""
        nodes, shares = self.nodes, self._rough_shares
        features = self._arrays["features"].reshape(1 + self.count, len(nodes.points), -1)
        pairs = zip([1, *nodes.shifts], features)
        return np.sum([np.einsum("rn,rnf->rf", shares * by, of[nodes.index]) for by, of in pairs], axis=0)

    def variance(self, link: np.ndarray) -> np.ndarray:
        """About what the errors add to each row's variance, if `link` is its expected f."""
        expected = self.expected_features
        shares = self._rough_shares
        none = np.zeros(len(self.nodes.points))
        weights = np.linalg.solve(expected.T @ expected + 0.3 * np.eye(expected.shape[1]), link @ expected)
        arrays = self._arrays | {"size_of_row": 0 * link}
        _, means, variances = components(arrays, none, arrays["features"] @ weights, none, self.count)
        return np.sum(shares * (variances + (means - (expected @ weights)[:, None]) ** 2), axis=1)
