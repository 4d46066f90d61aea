"""The kernel of version 2 of `adaptive`: a line, a cubic, and a smooth and a rough GP, which turn beyond the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.linalg.kernels import Points, Process
from bestline.zoo.base import Values

# Each input standardised, as it is and on the scale that spreads its rows more evenly.
type Inputs = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class SecondKernel:
    """`hyper` has scaled draws. The rest is by scaled input: its range and its even scale. `x` is (inputs, points)."""

    hyper: Values
    low: np.ndarray
    high: np.ndarray
    even_centre: np.ndarray
    even_width: np.ndarray
    even_mean: np.ndarray
    even_sd: np.ndarray
    typical_error: Any
    orders = np.array([0, 3])

    def _even(self, x: np.ndarray) -> np.ndarray:
        return ((np.arcsinh((x.T - self.even_centre) / self.even_width) - self.even_mean) / self.even_sd).T

    def noise_factors(self) -> tuple[np.ndarray, np.ndarray]:
        return np.ones(1), np.ones(1)

    def noise_sd(self, x: np.ndarray, draws: np.ndarray | slice) -> np.ndarray:
        even = self._even(x)
        tilt = self.hyper["noise_tilt"][draws] @ even / np.sqrt(len(x))
        return self.hyper["noise_sd"][draws, None] * np.exp(
            tilt + self.hyper["noise_power"][draws, None] * _distance(even)
        )

    def echoed(self, x: np.ndarray) -> np.ndarray:
        """The points beyond the data. Each is the sum of two: itself, and an echo that follows all the points."""
        return np.flatnonzero(((self.low > x.T) | (self.high < x.T)).any(axis=1))

    def process(self, x: np.ndarray, draws: np.ndarray) -> Process:
        hyper = {name: values[draws] for name, values in self.hyper.items()}
        even, beyond = self._even(x), self.echoed(x)
        if not len(beyond):
            return _within((x, even), (x, even), hyper)
        edge = x.T.clip(self.low, self.high).T
        past = x - edge
        reach = 0.05 / np.hypot(self.noise_sd(edge, draws), self.typical_error)
        stops = 0.5 / (0.5 + reach)
        above = past.clip(0).sum(axis=0) / (np.abs(past).sum(axis=0) + 1e-300)
        side = np.outer(hyper["turn_above"], above) + np.outer(hyper["turn_below"], 1 - above)

        def with_echoes(own: np.ndarray, echoes: np.ndarray) -> np.ndarray:
            return np.concatenate([own, echoes[..., beyond]], axis=-1)

        def stopped(here: np.ndarray, end: np.ndarray) -> np.ndarray:
            own = end + reach[:, None] * np.tanh((here - end) / reach[:, None])
            return with_echoes(own, own + 0.5 * np.tanh(here - end))

        turned = x + 2.1 * (side * stops)[:, None] * np.tanh(past / 3)
        line = with_echoes(turned, turned), with_echoes(even, even)
        points, amplitudes, rates = _within(line, (stopped(x, edge), stopped(even, self._even(edge))), hyper)
        turn = side * (0.7 + 3.2 * stops) * past.any(axis=0)
        shares = with_echoes(1 - turn, turn)
        points = Points(points.coordinates, points.envelope * shares, points.features * shares[:, None])
        return Process(points, amplitudes, rates)


def _distance(even: np.ndarray) -> np.ndarray:
    return np.log1p((even**2).mean(axis=-2)) / 2


def _within(line: Inputs, curve: Inputs, hyper: Values) -> Process:
    """The straight parts at `line` plus the curved parts at `curve`. The two differ only beyond the data."""

    def size(name: str) -> np.ndarray:
        return hyper[name][:, None, None]

    raw, even = curve
    root = np.sqrt(raw.shape[-2])
    u = raw + (even - raw) / (1 + np.exp(-size("evenness")))
    tilt = (hyper["curve_tilt"] + 0.6 * hyper["noise_tilt"])[..., None] / root
    envelope = np.exp((tilt * even).sum(axis=-2) + hyper["curve_power"][:, None] * _distance(even))
    features = [
        np.full_like(u[:, :1], 2),
        size("slope_size") * line[0],
        size("bend_size") * line[1],
        size("quadratic_size") * (u**2 - 1),
        size("cubic_size") * u * (u**2 / 2 - 1),
    ]
    typical = (hyper["length_scale"] ** -2.0).mean(axis=1) ** -0.5
    return Process(
        Points(u / (hyper["length_scale"][..., None] * root), envelope, np.concatenate(features, axis=1)),
        np.column_stack([hyper["smooth_slope"] * typical, hyper["rough_slope"] * hyper["rough_length"]]),
        np.column_stack([np.ones_like(typical), typical / hyper["rough_length"]]),
    )
