"""The flexible curve that binomial.py, count.py, groups.py, serial.py and input_errors.py share, for one input.

It is a weighted sum of fixed features, so its cost is linear in the rows. Sizes are in log odds, log rates, or sds of
a Gaussian response. The library adds products of features for several inputs, and a sine and cosine for any season.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bestline.data.spread import evening, spans_decades

LEVEL_SD = 2.5  # Wide, since the response is centred.
LOG_RATIO = 6  # Inputs that lie evenly on a log scale, as doubling doses do, are taken on one from this span.
WAVES = 20  # Half cycles over the data: the finest detail that the curve can follow.
PIVOT = 3  # The waves' size is given at this order, because the first is nearly a line.
REACH = 1.0  # Beyond the data the polynomial runs on for this many sds of the input, and then only the line.
STRETCH = 1.5  # Over this many sds the curve may also turn, either way, which no row can rule out.


def even_scale(seen):
    """Standardised, on a scale that spreads the rows more evenly, which may be the logarithm."""
    centre, width = evening(seen, LOG_RATIO)
    drawn_in = np.arcsinh((seen - centre) / width)
    return lambda x: (pt.arcsinh((x - centre) / width) - drawn_in.mean()) / drawn_in.std()


def working_scale(seen):
    return (
        even_scale(seen) if spans_decades(seen, LOG_RATIO) else lambda x: (pt.as_tensor(x) - seen.mean()) / seen.std()
    )


def flexible_curve(seen, decay=(2.0, 0.6)):
    """Add the curve's priors to the current model, given the observed inputs. Returns the curve as a function."""
    slope_size = pm.LogNormal("slope_size", 0.3, 0.7)  # Large, so that a slope that few groups show is not shrunk.
    nonlinearity = pm.LogNormal("nonlinearity", -1.0, 1.05)  # One size for all curvature, so that a line stays one.
    # A line on the even scale. Where that is the logarithm, it is as likely as a plain line.
    is_log = spans_decades(seen, LOG_RATIO)
    bend_size = slope_size if is_log else pm.LogNormal("bend_size", pt.log(nonlinearity) - 0.7, 1.35)
    quadratic_size = pm.LogNormal("quadratic_size", pt.log(nonlinearity) - 1.5, 1.2)
    cubic_size = pm.LogNormal("cubic_size", pt.log(nonlinearity) - 3.0, 1.5)
    wave_size = pm.LogNormal("wave_size", pt.log(nonlinearity) - 2.3, 1.3)
    wave_decay = pm.Normal("wave_decay", *decay)  # A step has 1, a kink 2, and a smooth curve more.

    orders = np.arange(1, min(2 * len(np.unique(seen)) - 2, WAVES) + 1)
    sizes = pt.stack([LEVEL_SD, slope_size, bend_size, quadratic_size, cubic_size, nonlinearity, nonlinearity])
    sd = pm.Deterministic("weight_sd", pt.concatenate([sizes, wave_size * (orders / PIVOT) ** -wave_decay]))
    weights = sd * pm.Normal("weight_scores", shape=7 + len(orders))
    even, working, low, high = even_scale(seen), working_scale(seen), seen.min(), seen.max()

    def curve(x):
        edge = working(pt.clip(x, low, high))
        past, along = working(x) - edge, pt.clip((even(x) - even(low)) / (even(high) - even(low)), 0, 1)
        u = edge + REACH * pt.tanh(past / REACH)
        turns = [2 * pt.tanh(pt.maximum(side * past, 0) / STRETCH) ** 2 for side in (-1, 1)]
        trend = pt.stack([pt.ones_like(u), (x - seen.mean()) / seen.std(), even(x), u**2 - 1, u**3 / 2 - u, *turns])
        return weights @ pt.concatenate([trend, np.sqrt(2) * pt.cos(np.pi * orders[:, None] * along)])

    return curve


def noise_growth(seen):
    """The factor by which the noise changes along the input, within the observed range."""
    tilt, even = pm.Normal("noise_tilt", 0, 0.3), even_scale(seen)
    return lambda x: pt.exp(tilt * even(pt.clip(x, seen.min(), seen.max())))
