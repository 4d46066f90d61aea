"""The default model's graph on one table, compiled: the density that NUTS samples and the pilot climbs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bestline.parts.variables import Given
from bestline.zoo.default.design import Point, Rows
from bestline.zoo.default.summary import Summary, summary_given

if TYPE_CHECKING:
    from bestline.compiling.density import Density


@dataclass(frozen=True)
class Approximation:
    """The log likelihood is near (`pull` · w − wᵀ `information` w / 2) / (`gain`₀ + `gain`₁ scale²) in the weights.

    `link` is each row's, and is kept only with effects. These set the sampler's coordinates, and nothing else.
    """

    information: np.ndarray
    pull: np.ndarray
    gain: np.ndarray
    link: np.ndarray

    @classmethod
    def about(cls, rows: Rows, link: np.ndarray, point: Point, summary: Summary | None = None) -> Self:
        """`rows` are those that the summary leaves exact."""
        covariance = rows.covariance(working := rows.working(link), point)
        offset = rows.curve(point | {"weights": np.zeros(rows.features.shape[1])})
        whitened = covariance.whiten(np.column_stack([rows.features, working.response - offset]))
        information, pull = whitened[:, :-1].T @ whitened[:, :-1], whitened[:, -1] @ whitened[:, :-1]
        share = 0.0 if rows.effects or summary else 1 - np.mean(working.fixed / covariance.variance)
        if summary:
            weights = slice(len(pull))
            information += summary.information[weights, weights]
            pull += summary.score[weights] + summary.information[weights, weights] @ summary.centre[weights]
        # The nudge keeps the factorisation whole on data that are exact to rounding.
        information += 1e-14 * np.diag(np.diag(information))
        gain = np.array([1 - share, share / rows.level(point).item() ** 2])
        return cls(information, pull, gain, link[: len(link) * bool(rows.effects)])

    def given(self, rows: Rows) -> Given:
        shares = {"fixed_share": np.array(self.gain[0]), "scaled_share": np.array(self.gain[1])}
        return rows.given(self.link) | {"information": self.information, "pull": self.pull} | shares


def density(rows: Rows, approximation: Approximation, summary: Summary | None, free: Point) -> "Density":
    """`free` is where to start, in the sampler's coordinates. Any variable that it lacks starts at zero."""
    from bestline.compiling.from_graph import compiled_once, on_data

    given = approximation.given(rows) | summary_given(summary, rows.features.shape[1], rows.noise_terms.shape[1])

    def build() -> Any:
        import pymc as pm

        from bestline.zoo.default import graph

        with pm.Model(model=None, check_bounds=False) as model:
            data = {name: pm.Data(name, values) for name, values in given.items()}
            link, scale = graph.compose(data, rows.family, rows.effects)
            graph.observe("y", rows.family, link, scale, data["size_of_row"], data["count"])
        return model

    compiled = compiled_once((type(rows.family), *map(type, rows.effects)), build)
    sizes = {name: len(labels) for name, labels in rows.labels.items()}
    sizes |= {f"{effect.name}_effects": len(effect.lag) for effect in rows.effects}
    starts = {
        name: np.reshape(free.get(name, np.zeros(sizes[name])), (-1,) * compiled.reported[name])
        if sizes[name]
        else np.zeros(0)
        for name in compiled.free
    }
    return on_data(compiled, given, starts, hidden=len(rows.effects))
