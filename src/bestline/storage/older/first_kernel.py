"""The kernel of version 1 of `adaptive`: a line, a trend, and a smooth and a rough GP whose size follows the inputs."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bestline.linalg.kernels import Points, Process
from bestline.zoo.base import Values


@dataclass(frozen=True)
class FirstKernel:
    """`hyper` has scaled draws, and `low` and `high` are the scaled inputs' ranges. `x` is (inputs, points)."""

    hyper: Values
    low: np.ndarray
    high: np.ndarray
    orders = np.array([0, 3])

    def noise_factors(self) -> tuple[np.ndarray, np.ndarray]:
        """The noise as a scale mixture: multiples of its ordinary sd, and their probabilities."""
        scores = np.linspace(-4, 8, 25)
        return np.exp(0.32 * np.expm1(scores / 2)), special.softmax(-(scores**2) / 2)

    def noise_sd(self, x: np.ndarray, draws: np.ndarray | slice) -> np.ndarray:
        hyper = {name: values[draws] for name, values in self.hyper.items()}
        power = (hyper["growth_power"] + np.sqrt(hyper["growth_power"] ** 2 + 0.1)) / 4 + hyper["noise_power"]
        tilt = hyper["noise_tilt"] @ (2 * x / np.sqrt((4 + x**2) * len(x)))
        return hyper["noise_sd"][:, None] * _growth(x, hyper) * np.exp(tilt + power[:, None] * _distance(x))

    def echoed(self, x: np.ndarray) -> np.ndarray:
        return np.zeros(0, int)

    def process(self, x: np.ndarray, draws: np.ndarray) -> Process:
        hyper = {name: values[draws] for name, values in self.hyper.items()}
        edge = x.clip(self.low[:, None], self.high[:, None])
        past = x - edge
        noise = self.noise_sd(edge, draws)[:, None]
        at_edge = _growth(edge, hyper)[:, None]

        def course(reach: np.ndarray) -> np.ndarray:
            """x, brought to a stop `reach` sds past the edge."""
            return edge + reach * np.tanh(past / reach) if past.any() else x

        trend = _trend(course(1 / (noise * (1 + np.abs(edge / 1.5) ** 5))), hyper)
        grown = course(1 / (3 * noise * np.maximum(at_edge, 1)) ** 3)
        bold = course(1 / noise)
        growth = _growth(grown, hyper)
        rise = -at_edge * np.expm1(-hyper["growth_tilt"][..., None] * _stretched(edge))
        amplitudes = np.column_stack([hyper["smooth_size"], hyper["rough_slope"] * hyper["rough_length"]])
        size = np.linalg.norm(amplitudes, axis=1)[:, None] * _envelope(bold, hyper) * _growth(bold, hyper)
        curved = np.linalg.norm(np.column_stack([amplitudes, hyper["quadratic_size"], hyper["cubic_size"]]), axis=1)
        turning = np.hypot(0.25 * size[:, None], 0.33 * np.tanh(10 * curved)[:, None, None] ** 2 * at_edge)
        features = [
            np.full_like(noise, 2),
            hyper["slope_size"][:, None, None] * x,
            trend,
            hyper["nonlinearity"][:, None, None] * np.vstack([0.45 * np.tanh(x), 0.28 * (np.sqrt(0.25 + x**2) - 1)]),
            (growth + 1.3 * (rise / np.where(past, edge, 1) * (x - grown)).sum(axis=1))[:, None],
            2.2 * (_trend(bold, hyper) - trend),
            np.hypot(turning, 2 * noise) * np.tanh(np.vstack([past, -past]).clip(0)),
        ]
        coordinates = x / hyper["length_scale"][..., None] / np.sqrt(len(x))
        rough_rate = np.exp(np.log(hyper["length_scale"]).mean(axis=1)) / hyper["rough_length"]
        points = Points(coordinates, _envelope(grown, hyper), np.concatenate(features, axis=1))
        return Process(points, amplitudes, np.column_stack([np.ones_like(rough_rate), rough_rate]))


def _stretched(x: np.ndarray) -> np.ndarray:
    return 1.6 * np.arcsinh(x / 1.6) / np.sqrt(x.shape[-2])


def _distance(x: np.ndarray) -> np.ndarray:
    return np.log1p(x**2).mean(axis=-2) / 2


def _growth(x: np.ndarray, hyper: Values) -> np.ndarray:
    return np.exp((hyper["growth_tilt"][..., None] * _stretched(x)).sum(axis=-2))


def _envelope(x: np.ndarray, hyper: Values) -> np.ndarray:
    return _growth(x, hyper) * np.exp(hyper["growth_power"][:, None] * _distance(x))


def _trend(x: np.ndarray, hyper: Values) -> np.ndarray:
    squared = (x / hyper["trend_reach"][:, None, None]) ** 2
    fade = 1 / np.sqrt(1 + squared / 9)
    quadratic = hyper["quadratic_size"][:, None, None] * fade * (2 * x**2 / (1 + np.sqrt(1 + squared)) - 1)
    cubic = hyper["cubic_size"][:, None, None] * fade * x * (x**2 / (1 + squared) - 2) / 2
    return np.concatenate([quadratic, cubic], axis=1)
