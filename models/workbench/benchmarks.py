"""The simulated benchmark problems."""

import numpy as np
import pandas as pd

SINE_NOISE = 0.3


def sine(rng: np.random.Generator, rows: int = 10) -> pd.DataFrame:
    """y = sin(2πx) + noise, at evenly spaced x on [0, 1]."""
    x = np.linspace(0, 1, rows)
    return pd.DataFrame({"x": x, "y": np.sin(2 * np.pi * x) + rng.normal(0, SINE_NOISE, rows)})


def cubic(rng: np.random.Generator, rows: int = 25, noise: float = 0.001) -> pd.DataFrame:
    """y = x³ + noise, at standard normal x. Over that distribution the best y = a·x has a = 3."""
    x = rng.standard_normal(rows)
    return pd.DataFrame({"x": x, "y": x**3 + rng.normal(0, noise, rows)})


def yes_or_no(rng: np.random.Generator, rows: int = 200) -> pd.DataFrame:
    """A probability that levels off at 0.9, so that no logistic line is exact."""
    x = rng.standard_normal(rows)
    return pd.DataFrame({"x": x, "y": rng.binomial(1, 0.9 / (1 + np.exp(-1.5 * x))), "n": 1})


def counts(rng: np.random.Generator, rows: int = 120) -> pd.DataFrame:
    """A rate that saturates, and that varies by half from row to row."""
    x, exposure = rng.standard_normal(rows), rng.uniform(1, 5, rows)
    rate = (2 + np.tanh(x)) * rng.gamma(4, 1 / 4, rows)
    return pd.DataFrame({"x": x, "y": rng.poisson(exposure * rate), "exposure": exposure})


def repeated_measures(rng: np.random.Generator, rows: int = 180) -> pd.DataFrame:
    """A gentle parabola on ten days, with each subject's own level and slope."""
    group, x = np.divmod(np.arange(rows), 10)
    level, slope = rng.normal(0, [30, 5], (group[-1] + 1, 2))[group].T
    y = 250 + 5 * x + 0.6 * x**2 + level + slope * (x - 4.5) + rng.normal(0, 20, rows)
    return pd.DataFrame({"x": x, "y": y, "group": group})


def yearly_trend(rng: np.random.Generator, rows: int = 100) -> pd.DataFrame:
    """A rise of 0.01 a year, under noise with an sd of 0.2 and a correlation of 0.6 from year to year."""
    year = 1900.0 + np.arange(rows)
    noise = 0.2 * np.linalg.cholesky(0.6 ** np.abs(year[:, None] - year)) @ rng.standard_normal(rows)
    return pd.DataFrame({"x": year, "y": 0.01 * (year - 1900) + noise, "time": year})


def blurred_line(rng: np.random.Generator, rows: int = 60) -> pd.DataFrame:
    """A slope of 2, which errors of 0.4 in a standard normal x flatten to 1.7 for least squares."""
    x = rng.standard_normal(rows)
    return pd.DataFrame({"x": rng.normal(x, 0.4), "y": rng.normal(2 * x, 0.7), "x_se": 0.4})


def wild_rows(rng: np.random.Generator, rows: int = 60) -> pd.DataFrame:
    """A gently waving line with a slope near 1, in which one row in ten has twenty times the noise."""
    x = np.linspace(0, 5, rows)
    return pd.DataFrame({"x": x, "y": rng.normal(x + 0.2 * np.sin(2 * x), np.where(rng.random(rows) < 0.1, 4, 0.2))})


def detection_limit(rng: np.random.Generator, rows: int = 60) -> pd.DataFrame:
    """A gentle parabola, of which values under 1.5 are known only to be so."""
    x = np.linspace(0, 11, rows)
    y = rng.normal(0.5 * x + 0.01 * x**2, 0.6)
    return pd.DataFrame({"x": x, "y": np.maximum(y, 1.5), "censored": np.where(y < 1.5, "left", "none")})


def subjects_and_items(rng: np.random.Generator, subjects: int = 12, items: int = 10) -> pd.DataFrame:
    """Every subject meets every item, and x belongs to the item."""
    subject, item = np.divmod(np.arange(subjects * items), items)
    x = np.linspace(-2, 2, items)[item]
    y = rng.normal(np.tanh(x) + rng.normal(0, 0.6, subjects)[subject] + rng.normal(0, 0.3, items)[item], 0.4)
    return pd.DataFrame({"x": x, "y": y, "subject": subject, "item": item})


def plateau(rng: np.random.Generator, rows: int = 30) -> pd.DataFrame:
    """A response that rises and then levels off."""
    x = np.linspace(0, 6, rows)
    return pd.DataFrame({"x": x, "y": rng.normal(np.tanh(x), 0.1)})
