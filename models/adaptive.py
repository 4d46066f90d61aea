"""The default model, on 25 simulated points of a cubic. The true slope is 3.

f is a line plus a curve, and the noise is Gaussian, so that f is the mean response. Sizes are in sds of the response.
The priors' numbers were chosen on simulated curves and public tables; docs/adaptive.md has the results.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from workbench import benchmarks
from workbench.walkthrough import walk_through

import bestline
from bestline.data.spread import evening, is_common

LEVEL_SD = 2.0  # Of f's level: wide, since the response is centred.
FOLLOWS_NOISE = 0.6  # Where the noise is larger, so is the curve: by this share of the noise's tilt.
REACH = 0.05  # Beyond the data the curve runs on for REACH / noise sds, so precise data are extrapolated boldly.
STRETCH = 0.5  # It may then turn, by a multiple of its change over a further stretch of up to this many sds.
TURN, TURN_IF_STOPPED = 0.7, 3.2  # The sd of that multiple, and how much more where the curve was stopped at once.
LINE_TURN, LINE_STRETCH = 0.7, 3.0  # There the line turns too: by this share of its slope, for this many sds.
TIE_ERROR = 0.3  # A value that many rows share is rounded or censored. Its error is this share of a line's scatter.
NUGGET = 1e-11  # The share of f's prior variance that Cholesky needs as noise.


def build(inputs, y):
    """`inputs` has a row for each measurement and a column for each input."""
    count, root = inputs.shape[1], np.sqrt(inputs.shape[1])
    centre, width = np.transpose([evening(column) for column in inputs.T])
    drawn_in = np.arcsinh((inputs - centre) / width)  # The logarithm over decades; else it draws in long tails.

    def scales(x):
        """The inputs standardised: as they are, and on a scale that spreads the rows more evenly."""
        even = (pt.arcsinh((x - centre) / width) - drawn_in.mean(0)) / drawn_in.std(0)
        return pt.stack([(x - inputs.mean(0)) / inputs.std(0), even])

    with pm.Model() as model:
        slope_size = pm.LogNormal("slope_size", -0.5, 0.85)
        shared = pt.log(pm.LogNormal("nonlinearity", -1.0, 1.05))  # One size for all curvature, so a line stays one.
        bend_size = pm.LogNormal("bend_size", shared - 1.0, 1.35)  # A line on the even scale, as a log law is.
        quadratic_size = pm.LogNormal("quadratic_size", shared - 2.4, 1.4)  # These two carry growth past the data.
        cubic_size = pm.LogNormal("cubic_size", shared - 3.7, 2.3)
        smooth_slope = pm.LogNormal("smooth_slope", shared - 1.2, 1.45)  # A GP's size over its length, which the
        rough_slope = pm.LogNormal("rough_slope", shared - 1.8, 1.8)  # data tell better than either.
        lengths = pm.LogNormal("length_scale", np.log(inputs.std(0)) + 0.1, 0.95) / inputs.std(0)
        rough_length = pm.LogNormal("rough_length", 0.25, 0.9)
        evenness = pm.math.sigmoid(pm.Normal("evenness", 0, 2.2))  # How far the curve lives on the even scale.
        noise_sd = pm.LogNormal("noise_sd", np.log(y.std()) - 1.2, 1.9) / y.std()
        # The noise and the GPs may grow along each input, and as a power of the distance from the middle.
        noise_tilt, noise_power = pm.Normal("noise_tilt", 0, 0.42, shape=count), pm.Normal("noise_power", 0, 0.3)
        curve_tilt, curve_power = pm.Normal("curve_tilt", 0, 0.23, shape=count), pm.Normal("curve_power", 0, 0.7)
        turn_below, turn_above = pm.Normal("turn_below"), pm.Normal("turn_above")

        def growth(at, tilt, power):
            return pt.exp(at[1] @ tilt / root) * (1 + (at[1] ** 2).mean(axis=1)) ** (power / 2)

        def covariance(line, curve):
            """Of the straight parts at `line` plus the curved parts at `curve`."""
            u, typical = curve[0] + evenness * (curve[1] - curve[0]), (lengths**-2).mean() ** -0.5
            trend = [quadratic_size * (u**2 - 1), cubic_size * (u**3 / 2 - u)]
            terms = pt.concatenate([slope_size * line[0], bend_size * line[1], *trend], axis=1)
            squares = (((u[:, None] - u) / (lengths * root)) ** 2).sum(axis=-1)
            apart = pt.sqrt(3 * squares + 1e-30) * typical / rough_length
            smooth = (smooth_slope * typical) ** 2 * pt.exp(-squares / 2)  # Squared exponential
            rough = (rough_slope * rough_length) ** 2 * (1 + apart) * pt.exp(-apart)  # Matérn 3/2
            size = growth(curve, curve_tilt + FOLLOWS_NOISE * noise_tilt, curve_power)
            return LEVEL_SD**2 + terms @ terms.T + pt.outer(size, size) * (smooth + rough)

        seen, n = scales(inputs), len(y)
        prior, noise = covariance(seen, seen), noise_sd * growth(seen, noise_tilt, noise_power)
        scatter = np.std(y - np.c_[np.ones(n), inputs] @ np.linalg.lstsq(np.c_[np.ones(n), inputs], y)[0]) / y.std()
        total = prior + pt.diag(noise**2 + (TIE_ERROR * scatter) ** 2 * is_common(y) + NUGGET * pt.diag(prior))
        pm.MvNormal("y", np.full(n, y.mean()), y.var() * total, observed=y)

        # Beyond the observed ranges the line goes on and the curve comes to a stop; both may turn. No row is affected.
        x = pm.Data("x", inputs)
        new, edge = scales(x), scales(pt.clip(x, inputs.min(0), inputs.max(0)))
        past, reach = new - edge, REACH / (noise_sd * growth(edge, noise_tilt, noise_power))
        stopped = edge + reach[:, None] * pt.tanh(past / reach[:, None])
        further = stopped + STRETCH * pt.tanh(past)
        above = pt.maximum(past[0], 0).sum(axis=1) / (abs(past[0]).sum(axis=1) + 1e-300)
        side, stops = above * turn_above + (1 - above) * turn_below, STRETCH / (STRETCH + reach)
        turn, veer = side * (TURN + TURN_IF_STOPPED * stops), LINE_TURN * side * stops
        line = new[0].inc(veer[:, None] * LINE_STRETCH * pt.tanh(past[0] / LINE_STRETCH))
        blend = pt.concatenate([pt.diag(1 - turn), pt.diag(turn)], axis=1)  # f = stopped + turn × (further − stopped)

        # f at x, given the data.
        joint = covariance(pt.concatenate([seen, line, line], axis=1), pt.concatenate([seen, stopped, further], axis=1))
        lower = pt.linalg.cholesky(total)
        explained = pt.linalg.solve_triangular(lower, joint[:n, n:] @ blend.T, lower=True)
        mean = y.mean() + pt.linalg.solve_triangular(lower, y - y.mean(), lower=True) @ explained
        pm.MvNormal("f", mean, y.var() * (blend @ joint[n:, n:] @ blend.T - explained.T @ explained), method="svd")
    return model


FAST_FORM = bestline.Adaptive()

if __name__ == "__main__":
    raise SystemExit(walk_through(build, FAST_FORM, benchmarks.cubic, "y ~ 0 + x", {"x": stats.norm(0, 1)}))
