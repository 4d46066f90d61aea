"""The two simulated benchmark problems."""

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
