"""The default model's graph on one table, compiled: the density that NUTS samples and the pilot climbs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bestline.effects import input_errors
from bestline.linalg import blocks
from bestline.posterior.basis.frame import Point
from bestline.posterior.basis.summary import Summary, summary_given
from bestline.terms import flattened, noise
from bestline.terms.variables import Arrays
from bestline.zoo.default.frame import SampledFrame

if TYPE_CHECKING:
    from bestline.compiling.affine import Affine
    from bestline.compiling.density import Density


# So many rows, those of the highest leverage, have their own noise followed by the sampler's coordinates.
FOLLOWED_ROWS = 40
# With fewer rows than this for each weight, single rows matter, and all weights compete for them in one block.
_ROWS_PER_WEIGHT = 2


@dataclass(frozen=True)
class Approximation:
    """A Gaussian approximation to the likelihood about each row's `link` and `scale`. It sets only coordinates.

    That of the rows not `followed` is (`linear` · w − wᵀ `information` w / 2) / (`shares`₀ + `shares`₁ scale²).
    """

    link: np.ndarray
    scale: np.ndarray
    followed: np.ndarray
    information: np.ndarray
    linear: np.ndarray
    shares: np.ndarray
    # The weights' blocks, as `linalg.conditional` takes them.
    order: np.ndarray
    ends: np.ndarray

    @classmethod
    def about(
        cls,
        rows: SampledFrame,
        link: np.ndarray,
        point: Point,
        summary: Summary | None = None,
        *,
        is_settled: bool = False,
    ) -> Self:
        """`rows` are those that the summary leaves exact. Only a settled `point` has sds by which to form blocks."""
        working = rows.about(link, point)
        covariance = rows.covariance(working, point)
        size = rows.features.shape[1]
        offset = rows.curve(point | {"weights": np.zeros(size)})
        whitened = covariance.whiten(np.column_stack([rows.features, working.response - offset]))
        information, linear = _sums(whitened, summary)
        followed = np.zeros(0, int)
        parts = [np.arange(size)]
        if is_settled and (summary or len(rows) >= _ROWS_PER_WEIGHT * size):
            parts = blocks.partition(information, point["weight_sd"], rows.design.curve.blocks)
        if len(parts) > 1:
            information, linear = blocks.integrated(information, linear, point["weight_sd"], parts)
        elif rows.family.scale and not rows.effects:
            features = whitened[:, :-1]
            precision = features.T @ features
            ridge = np.diag(10 + 1e-10 * np.diag(precision))
            leverage = np.sum(features @ np.linalg.inv(precision + ridge) * features, axis=1)
            followed = np.sort(np.argsort(-leverage.round(6), kind="stable")[:FOLLOWED_ROWS])
            whitened[followed] = 0
            information, linear = _sums(whitened, summary)
        share = 0.0 if rows.effects or summary else 1 - np.mean(working.fixed / covariance.variance)
        shares = np.array([1 - share, share / rows.level(point).item() ** 2])
        ends = np.cumsum([len(p) for p in parts])
        return cls(link, rows.scale(point), followed, information, linear, shares, np.concatenate(parts), ends)

    def arrays(self, rows: SampledFrame) -> Arrays:
        working = rows.working(self.link, self.scale)
        followed = self.followed.astype(int)
        arrays = rows.arrays(working) | {
            "information": self.information,
            "linear": self.linear,
            "block_order": self.order.astype(int),
            "block_ends": self.ends.astype(int),
            "fixed_share": np.array(self.shares[0]),
            "scaled_share": np.array(self.shares[1]),
            "followed": followed,
            "followed_features": rows.features[followed].T,
            "followed_response": working.response[followed] - rows.link_centre,
            "followed_fixed": working.fixed[followed],
            "followed_scaled": working.scaled[followed],
        }
        return rows.input_errors.arrays(arrays) if rows.input_errors else arrays


def _sums(whitened: np.ndarray, summary: Summary | None) -> tuple[np.ndarray, np.ndarray]:
    """The information and the linear term, from features beside a response."""
    information = whitened[:, :-1].T @ whitened[:, :-1]
    linear = whitened[:, -1] @ whitened[:, :-1]
    if summary:
        own = slice(len(linear))
        information += summary.information[own, own]
        linear += summary.score[own] + summary.information[own, own] @ summary.centre[own]
    return information, linear


def density(rows: SampledFrame, approximation: Approximation, summary: Summary | None, free: Point) -> "Density":
    """`free` is where to start, in the sampler's coordinates. Any variable that it lacks starts at zero."""
    from bestline.compiling.from_graph import compiled_once, on_data

    arrays = approximation.arrays(rows) | summary_given(summary, rows.features.shape[1], rows.noise_terms.shape[1])
    noisy = rows.input_errors.count if rows.input_errors else 0

    def build() -> Any:
        import pymc as pm

        from bestline.zoo.default import graph

        with pm.Model(model=None, check_bounds=False) as model:
            data = {name: pm.Data(name, values) for name, values in arrays.items()}
            sd = flattened.weight_sd(data)
            turns = pm.Normal("turns", shape=2)
            coefficients = noise.coefficients("noise_coefficients", data["noise_scales"]) if rows.family.scale else None
            family, link, scale = graph.compose(
                data, graph.Priors(sd, turns, coefficients), rows.family, rows.effects, {}
            )
            if noisy:
                input_errors.observe("y", data, link, scale, noisy)
            else:
                graph.observe("y", family, link, scale, data["size_of_row"], data["count"], data)
        return model

    compiled = compiled_once((rows.family, noisy, *arrays, *(effect.form for effect in rows.effects)), build)
    sizes = {name: len(labels) for name, labels in rows.labels.items()}
    sizes |= {f"{effect.name}_effects": len(effect.lag) for effect in rows.effects}
    starts = {
        name: np.reshape(free.get(name, np.zeros(sizes[name])), (-1,) * compiled.reported[name])
        if sizes[name]
        else np.zeros(0)
        for name in compiled.free
    }
    return on_data(compiled, arrays, starts, hidden=len(rows.effects) - len(rows.kept_effects))


def coordinate_labels(rows: SampledFrame) -> list[str]:
    """Of the coordinates that are kept, in the order in which the graph declares them."""
    labels = []
    # The population of noisy inputs is declared last, with the likelihood.
    for name, each in sorted(rows.labels.items(), key=lambda item: item[0].startswith("input_")):
        is_flattened = name in {*rows.flattened.labels, "turns", "noise_coefficients"}
        labels += [label if is_flattened else f"{name}[{label}]" if label else name for label in each]
    for effect in rows.effects:
        if effect.is_kept:
            labels += [f"{effect.name}_effects[{k}]" for k in range(len(effect.lag))]
    return labels


def preconditioner(
    rows: SampledFrame, approximation: Approximation, summary: Summary | None, density: "Density"
) -> "Affine | None":
    """Whitens the noise's level and coefficients by their Fisher information.

    The rows fix those tightly, and the term for the level of f is often nearly a sum of the others.
    """
    from bestline.compiling.affine import Affine

    if not (scale := rows.family.scale):
        return None
    working = rows.working(approximation.link, approximation.scale)
    rest = slice(rows.features.shape[1], None)
    own = working.scaled * approximation.scale**2
    slopes = np.column_stack([np.ones(len(rows)), rows.noise_terms]) * (own / (working.fixed + own))[:, None]
    precision = 2 * slopes.T @ slopes + np.diag(np.r_[scale.spread, rows.design.noise.scales] ** -2)
    precision += summary.information[rest, rest] if summary else 0
    places = dict(zip(density.reported, density.split(np.arange(len(density.start))[None]).values()))
    return Affine.whitening(density.start, np.append(places[scale.name], places["noise_coefficients"]), precision)
