"""Each family in NumPy: its mean, its variance, its Gaussian likeness, and new responses."""

import numpy as np
from scipy import special

from bestline.compat.general.rows import COUNT, GAUSSIAN, YES_NO, Rows

# So that no rate overflows, far out in a target's tails.
_LARGEST_LOG = 200.0
# Added to the squared dispersion. Any less is lost in the rounding of the gamma functions.
LEAST_DISPERSION = 1e-9


def mean(family: int, link: np.ndarray, variance: np.ndarray | None = None) -> np.ndarray:
    """The mean response, over any normal departures of this variance. Those of a count are centred to keep it."""
    if family == GAUSSIAN:
        return link
    if family == COUNT:
        return np.exp(np.minimum(link, _LARGEST_LOG))
    if variance is None:
        return special.expit(link)
    # The trapezoid rule's error is below exp(−2π² / (spacing × sd)).
    sd = np.sqrt(variance)
    spacing = np.clip(1.8 / np.quantile(sd, 0.99), 0.1, 1)
    scores = spacing * np.arange(-(4.5 // spacing), 4.5 // spacing + 1)
    weights = special.softmax(-(scores**2) / 2)
    return np.minimum(sum(weight * special.expit(link + score * sd) for score, weight in zip(scores, weights)), 1)


def slope(family: int, link: np.ndarray, variance: np.ndarray | None = None) -> np.ndarray:
    """Of `mean`, kept above zero."""
    return ((mean(family, link + 0.01, variance) - mean(family, link - 0.01, variance)) / 0.02).clip(1e-9)


def working_variance(rows: Rows, own: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Each row's own variance, on the link's scale."""
    if rows.family == GAUSSIAN:
        return own**2 + rows.known_variance
    if rows.family == COUNT:
        return 1 / (rows.size * slopes) + own**2
    return (1 + (rows.size - 1) * own**2 / (1 + own**2)) / (rows.size * slopes)


def likeness(rows: Rows, own: np.ndarray, link: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's log density at `link`, and the centre and variance of a Gaussian with that slope and information."""
    values, by_link = log_densities(rows.family, rows.y, rows.size, link, own)
    variance = working_variance(rows, own, slope(rows.family, link))
    return values, link + by_link * variance, variance


def log_densities(
    family: int, y: np.ndarray, size: np.ndarray, link: np.ndarray, dispersion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each counted row's log density, and its slope by `link`."""
    shape, p, q = 1 / (dispersion**2 + LEAST_DISPERSION), special.expit(link), special.expit(-link)
    if family == YES_NO:
        return np.log(np.where(y, p, q)), y - p
    if family == COUNT:
        ratio, ways = size * np.exp(link) / shape, -np.log(shape + y) - special.betaln(shape, y + 1)
        return ways + y * np.log(ratio) - (shape + y) * np.log1p(ratio), (y - shape * ratio) / (1 + ratio)
    yes, no, ways = shape * p, shape * q, -np.log(size + 1) - special.betaln(y + 1, size - y + 1)
    by_yes, by_no = (
        special.digamma(yes + y) - special.digamma(yes),
        special.digamma(no + size - y) - special.digamma(no),
    )
    return ways + special.betaln(yes + y, no + size - y) - special.betaln(yes, no), yes * q * (by_yes - by_no)


def crude_link(rows: Rows) -> np.ndarray:
    """Each row's own value on the link's scale, moved half a count from the edge."""
    return np.log((rows.y + 0.5) / (rows.size if rows.family == COUNT else rows.size - rows.y + 0.5))


def counted(family: int, link: np.ndarray, own: np.ndarray, size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """New counts, per trial or per unit of exposure."""
    expected, shape = mean(family, link), 1 / (own**2 + LEAST_DISPERSION)
    if family == COUNT:
        return rng.poisson(np.minimum(size * expected * rng.gamma(shape, 1 / shape), 1e18)) / size
    if family != YES_NO:
        expected = rng.beta((shape * expected).clip(1e-12), (shape * (1 - expected)).clip(1e-12))
    return rng.binomial(np.asarray(size, int), expected) / size
