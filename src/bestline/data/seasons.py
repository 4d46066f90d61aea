"""Find the cycles along an input, which no smooth curve could follow and serial noise would otherwise be blamed for.

A periodogram proposes each, and a least-squares sinusoid decides, as in Lomb and Scargle's method. So the input's
values may be uneven, or have gaps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from bestline.data.spread import usual_step

_FEWEST_STEPS, _MOST_STEPS, _MOST_UNEVEN_STEPS = 24, 2_000_000, 20_000
# Slower cycles than this many over the data are left to the curve.
_FEWEST_CYCLES = 3
_MOST_PEAKS, MOST_HARMONICS, _MOST_ENVELOPE = 4, 6, 6
# A cycle whose length was given has so many harmonics, whatever the rows show.
_GIVEN_HARMONICS = 3
# Frequencies, and the places of uneven values, are taken this many times more finely than the rows can tell apart.
_FINER = 4


class Wave(NamedTuple):
    """In radians per unit of the input. Its amplitude and phase change as a polynomial of order `envelope`."""

    frequency: float
    envelope: int = 0


def waves_at(shares: np.ndarray, angles: np.ndarray, envelope: int) -> np.ndarray:
    """(points, orders from 0, cosine or sine). The envelope is level where `shares` leave 0 to 1."""
    polynomials = chebvander(2 * shares.clip(0, 1) - 1, envelope)
    return polynomials[..., None] * np.column_stack([np.cos(angles), np.sin(angles)])[:, None]


class _Series:
    """The mean response at each distinct value of the input, less a cubic."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        at, inverse = np.unique(x, return_inverse=True)
        self.at = at - at[0]
        self.y = np.bincount(inverse, y) / np.bincount(inverse)
        span = self.at[-1]
        step = usual_step(at)
        if step and span < _MOST_STEPS * step:
            self._bins = 1
        else:
            step = max(np.quantile(np.diff(at), 0.25, method="lower"), span / min(4 * len(at), _MOST_UNEVEN_STEPS))
            self._bins = _FINER
        gaps = np.diff(at)
        self._is_clumped = gaps[gaps > 5 * np.median(gaps)].sum() > span / 3
        self._places = np.round(self.at / step * self._bins).astype(int)
        self.steps = int(span / step + 1.5)
        self.resolution = 2 * np.pi / (self.steps * step)
        self.highest = np.pi / step
        self._neighbours = int(np.clip(self.steps // 6, 9, 101)) | 1

    def rest(self, waves: Sequence[Wave]) -> np.ndarray:
        shares = self.at / self.at[-1]
        cycles = [waves_at(shares, self.at * frequency, order).reshape(len(shares), -1) for frequency, order in waves]
        terms = np.hstack([np.vander(2 * shares - 1, 4), *cycles])
        return self.y - terms @ np.linalg.lstsq(terms, self.y, 1e-6)[0]

    def power(self, residuals: np.ndarray, finer: int = 1) -> np.ndarray:
        spectrum = np.fft.rfft(np.bincount(self._places, residuals), finer * self.steps * self._bins)
        return np.abs(spectrum[: finer * self.steps // 2 + 1]) ** 2

    def noise(self, residuals: np.ndarray) -> np.ndarray:
        """The median power that noise has at each frequency: that of an AR(1), adjusted by a running median."""
        from scipy.ndimage import median_filter

        memory = residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-300)
        power = self.power(residuals)
        angles = np.minimum(2 * np.pi * np.arange(len(power)) / len(self.at), np.pi)
        shape = 1 / (1 + memory**2 - 2 * memory * np.cos(angles))
        level = np.maximum(median_filter(power / shape, self._neighbours, mode="mirror"), np.median(power / shape))
        return shape * level + 1e-22 * (self.y @ self.y) + 1e-300

    def limit(self, chance: float) -> float:
        """For a peak over the noise. That is a median of few, so the ratio has a heavier tail than an exponential's."""
        return self._neighbours / 2 * np.expm1(-np.log(chance) / (self._neighbours / 2)) / np.log(2)

    def height(self, waves: list[Wave], wave: Wave) -> float:
        """Of one more peak, for each order of its envelope. The noise is what it leaves, since a strong peak leaks."""
        before = self.rest(waves)
        after = self.rest([*waves, wave])
        noise = self.noise(after)
        place = min(round(wave.frequency / self.resolution), len(noise) - 1)
        return (before @ before - after @ after) * len(self.at) / 2 / noise[place] / (1 + wave.envelope)

    def repeats(self, residuals: np.ndarray, frequency: float, chance: float) -> bool:
        """Whether the wave shows within its own cycles, and keeps in phase over a few, by Rayleigh's statistic.

        A peak or a step has power too, but no repeats. And where rows come in clumps, any slow change has an alias.
        """
        angles = self.at * frequency
        cycle = np.unique(angles // (2 * np.pi), return_inverse=True)[1]

        def within(values: np.ndarray) -> np.ndarray:
            return values - (np.bincount(cycle, values) / np.bincount(cycle))[cycle]

        rest = within(residuals)
        waves = [within(wave(angles)) for wave in (np.cos, np.sin)]
        sums = np.array([np.bincount(cycle, rest * wave) for wave in waves])
        power = np.sum(sums.sum(axis=1) ** 2)
        by_noise = rest @ rest / max(len(rest) - cycle[-1] - 1, 1) * np.sum(np.square(waves))
        # Clumps may share their noise in ways that no spectrum shows, so there the repeats alone must be beyond chance.
        repeats = -np.log(chance) if self._is_clumped else _FEWEST_CYCLES - 0.5
        return power > max(repeats * np.sum(sums**2), -np.log(chance) * by_noise)

    def refined(self, waves: list[Wave], near: float, multiples: Sequence[int], reach: float) -> float:
        """The frequency, within `reach` of `near`, whose `multiples` leave the least."""
        from scipy.optimize import minimize_scalar

        def squares(frequency: float) -> float:
            return np.sum(self.rest([*waves, *(Wave(k * frequency) for k in multiples)]) ** 2)

        bounds = near - reach, min(near + reach, self.highest)
        return float(minimize_scalar(squares, bounds=bounds, options={"xatol": 1e-5 * self.resolution}).x)

    def next_peak(self, waves: list[Wave], chance: float) -> float | None:
        residuals = self.rest(waves)
        power = self.power(residuals, _FINER)
        limit = self.limit(chance / self.steps)
        if power.max() < limit / 2 * np.median(power):  # As for most inputs, so it is seen first.
            return None
        noise = self.noise(residuals)
        # A strong cycle looks like a memory in the noise, so the highest peak is tried beside the clearest.
        for level in (np.interp(np.arange(len(power)) / _FINER, np.arange(len(noise)), noise), np.median(noise)):
            ratios = (power / level)[_FEWEST_CYCLES * _FINER :]
            near = (_FEWEST_CYCLES + ratios.argmax() / _FINER) * self.resolution
            if ratios.max() < limit / 3 or not self.repeats(residuals, near, chance):
                continue
            frequency = self.refined(waves, near, [1], self.resolution / 2)
            enveloped = self.with_envelope([*waves, Wave(frequency)], len(waves))[-1]
            if max(self.height(waves, wave) for wave in {Wave(frequency), enveloped}) > limit:
                return frequency
        return None

    def harmonics(self, waves: list[Wave], frequency: float, sure: int) -> list[int]:
        """The multiples that a cycle's shape needs. Their frequencies are known, so little evidence is asked for."""
        multiples = [1]
        for k in range(2, min(MOST_HARMONICS, int(1.001 * self.highest / frequency)) + 1):
            held = [*waves, *(Wave(each * frequency) for each in multiples)]
            if any(abs(k * frequency - wave.frequency) < self.resolution / 2 for wave in waves):
                continue
            has_room = len(self.at) > 4 * len(held) + 8
            if k <= sure or (has_room and self.height(held, Wave(k * frequency)) > self.limit(0.05)):
                multiples.append(k)
        return multiples

    def with_envelope(self, waves: list[Wave], k: int) -> list[Wave]:
        """By BIC. An envelope that changed within one cycle would be another cycle."""
        cycles = waves[k].frequency / self.resolution
        spare = len(self.at) // 4 - sum(1 + wave.envelope for wave in waves)
        orders = range(max(min(_MOST_ENVELOPE, int(cycles / 2), spare), 0) + 1)
        tried = [[*waves[:k], waves[k]._replace(envelope=order), *waves[k + 1 :]] for order in orders]
        squares = np.array([np.sum(self.rest(each) ** 2) for each in tried]) + 1e-20 * (self.y @ self.y) + 1e-300
        return tried[np.argmin(len(self.at) * np.log(squares) + 2 * np.log(len(self.at)) * np.array(orders))]


def find_waves(x: np.ndarray, y: np.ndarray, periods: Sequence[float] = (), chance: float = 0.001) -> list[Wave]:
    """Those of the given `periods`, and of any others that the rows show. Noise gives one with this `chance`."""
    may_search = chance > 0 and len(np.unique(x)) >= _FEWEST_STEPS
    if not (may_search or periods):
        return []
    series = _Series(x, y)
    waves = list[Wave]()

    def add(frequency: float, multiples: list[int]) -> list[Wave]:
        more = [*waves, *(Wave(k * frequency) for k in multiples)]
        for k in range(len(waves), len(more)) if may_search else ():
            more = series.with_envelope(more, k)
        return more

    for period in sorted(periods):
        waves = add(2 * np.pi / period, series.harmonics(waves, 2 * np.pi / period, _GIVEN_HARMONICS))
    for _ in range(_MOST_PEAKS * may_search):
        if (frequency := series.next_peak(waves, chance)) is None:
            break
        multiples = series.harmonics(waves, frequency, 1)
        if len(multiples) > 1:
            frequency = series.refined(waves, frequency, multiples, series.resolution / 2 / multiples[-1])
        waves = add(frequency, multiples)
    return waves
