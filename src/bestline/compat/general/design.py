"""The general model's fixed functions of the inputs: the curve's features, and the terms by which groups depart.

`xp` is NumPy or PyTensor.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

# The prior sd of the level, on the link's scale: wide, since the response is centred.
LEVEL_SD = 2.5
# Beyond the data the polynomial runs on for this many sds of the input, and the curve may turn over this many.
REACH, STRETCH = 1.0, 1.5
# A wave's size is given at this order, which the data tell better than the first: that one is nearly a line.
PIVOT = 3
# One input changes another's curvature by this share of how it changes its slope, as when a diet's effect builds up.
BOWL_SHARE = 0.4
# A season may swell or slip by about this share, from the middle of the data to an end.
SEASON_DRIFT = 0.2


class Feature(NamedTuple):
    """Its prior sd is `factor` × the hyperparameter `size` (its `element`), and for a wave, `fade` ** −wave_decay."""

    label: str
    values: Any
    size: str | None
    element: int = 0
    # How many half cycles it has.
    order: int = 1
    factor: float = 1.0

    @property
    def fade(self) -> float:
        return self.order / PIVOT if self.size in {"wave_size", "joint_wave_size"} else 1.0


@dataclass(frozen=True)
class Design:
    """Each of the first ten has a number for each column of the encoded inputs."""

    centre: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray
    # The even scale is asinh((x − even_centre) / even_width). The polynomial uses it if that is a log scale.
    even_centre: np.ndarray
    even_width: np.ndarray
    is_log: np.ndarray
    waves: np.ndarray
    # 1 if groups depart in their slope along this column, and 2 if in their curvature too.
    group_degree: np.ndarray
    # The share of its error over which the curve is taken as straight, or 0 for an exact input.
    blur: np.ndarray
    # The even scale's mean and sd: (2, columns).
    even_moments: np.ndarray
    # Rows of two columns and their orders; and rows of a column and a frequency.
    products: np.ndarray
    seasons: np.ndarray
    # On the link's scale. Only a Gaussian response has a scale other than 1.
    y_centre: Any
    y_scale: Any
    time_unit: Any

    def _even(self, xp: Any, x: Any) -> Any:
        return (xp.arcsinh((x - self.even_centre) / self.even_width) - self.even_moments[0]) / self.even_moments[1]

    def working(self, xp: Any, x: Any) -> Any:
        """Each input standardised, on a log scale if it lies evenly on one."""
        return xp.where(self.is_log > 0, self._even(xp, x), (x - self.centre) / self.scale)

    def held(self, xp: Any, x: Any) -> Any:
        """`working`, at the nearest point within the observed ranges."""
        return self.working(xp, xp.clip(x, self.low, self.high))

    def features(self, xp: Any, x: Any, labels: list[str]) -> Iterator[Feature]:
        raw, even, edge = (x - self.centre) / self.scale, self._even(xp, x), self.held(xp, x)
        past, ends = self.working(xp, x) - edge, self._even(np, np.array([self.low, self.high]))
        u, along = edge + REACH * xp.tanh(past / REACH), xp.clip((even - ends[0]) / (ends[1] - ends[0]), 0, 1)

        def wave(j: int, order: int) -> Any:
            return np.sqrt(2) * xp.cos(order * np.pi * along[:, j])

        def shape(j: int, order: int) -> Any:
            return wave(j, order) if order > 2 else u[:, j] if order == 1 else u[:, j] ** 2 - 1

        yield Feature("level", xp.ones_like(raw[:, 0]), None, factor=LEVEL_SD)
        for j, label in enumerate(labels):
            yield Feature(f"{label}: slope", raw[:, j], "slope_size")
        for index, j in enumerate(np.flatnonzero(self.waves).tolist()):
            yield Feature(f"{labels[j]}: bend", even[:, j], "slope_size" if self.is_log[j] else "bend_size")
            yield Feature(f"{labels[j]}: quadratic", u[:, j] ** 2 - 1, "quadratic_size", order=2)
            yield Feature(f"{labels[j]}: cubic", u[:, j] ** 3 / 2 - u[:, j], "cubic_size", order=3)
            for side, sign in (("below", -1), ("above", 1)):
                turn = 2 * xp.tanh(xp.maximum(sign * past[:, j], 0) / STRETCH) ** 2
                yield Feature(f"{labels[j]}: turn {side}", turn, "nonlinearity")
            for order in range(1, int(self.waves[j]) + 1):
                yield Feature(f"{labels[j]}: wave {order}", wave(j, order), "wave_size", index, order)
        for j, k, a, b in self.products.astype(int):
            size, factor = ("joint_wave_size", 1) if a * b > 2 else ("interaction_size", BOWL_SHARE ** (a * b - 1))
            yield Feature(f"{labels[j]} {a} × {labels[k]} {b}", shape(j, a) * shape(k, b), size, 0, a * b, factor)
        for index, (column, frequency) in enumerate(self.seasons):
            j = int(column)
            angle = frequency * (x[:, j] - self.centre[j])
            for name, cycle in (("cos", xp.cos(angle)), ("sin", xp.sin(angle))):
                yield Feature(label := f"{labels[j]}: {name} {index + 1}", cycle, "season_size")
                yield Feature(f"{label} drift", cycle * u[:, j], "season_size", factor=SEASON_DRIFT / np.sqrt(3))

    def described(self, labels: list[str] | None = None) -> list[Feature]:
        return list(self.features(np, self.centre[None], labels or [""] * len(self.centre)))

    def basis(self, x: Any, xp: Any = np) -> Any:
        """(points, features)"""
        return xp.stack([feature.values for feature in self.features(xp, x, [""] * len(self.centre))], axis=1)

    def group_terms(self, x: np.ndarray) -> np.ndarray:
        """The curvature is on the even scale, or a long tail of the input would make it huge."""
        slopes, even = self.held(np, x)[:, self.group_degree > 0], self._even(np, x.clip(self.low, self.high))
        return np.hstack([np.ones((len(x), 1)), slopes, even[:, self.group_degree > 1] ** 2 - 1])

    def group_labels(self, labels: list[str]) -> list[str]:
        slopes, curves = (np.array(labels)[self.group_degree > degree] for degree in (0, 1))
        return ["level", *(f"{label}: slope" for label in slopes), *(f"{label}: curvature" for label in curves)]

    def tilt_terms(self, x: np.ndarray) -> np.ndarray:
        return self._even(np, x.clip(self.low, self.high)) / np.sqrt(len(self.centre))
