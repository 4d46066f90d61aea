"""The default model, on 25 simulated points of a cubic. The true slope is 3."""

import numpy as np
import pymc as pm
from scipy import stats
from workbench import benchmarks
from workbench.exact import gls
from workbench.graph import features_at
from workbench.walkthrough import walk_through

import bestline


def turn(score, xp=np):
    """A log-normal with a mean of 1, less that mean."""
    return xp.exp(1.3 * score - 0.845) - 1


def build(inputs, y):
    """`inputs` has a row for each measurement and a column for each input."""
    terms = bestline.Terms(inputs, y)
    unit, spread = np.log(y.std()), terms.input_sd
    each = unit - 0.4 * np.log(inputs.shape[1])  # The inputs share the response's variance.
    with pm.Model() as model:
        sd = [
            [2.5 * y.std()],
            terms.line.weight_sd(slope_size=pm.LogNormal("slope_size", each - np.log(spread) - 0.5, 1)),
        ]
        if count := len(terms.curved):
            # One size for all of an input's curvature, so that a line stays one.
            curvature = pm.math.log(pm.LogNormal("nonlinearity", each - 0.6, 1.05, shape=count))
            length = np.log(spread[terms.curved])
            trend = terms.trend.weight_sd(
                bend_size=pm.LogNormal("bend_size", each - 1.5, 1.3, shape=count),
                quadratic_size=pm.LogNormal("quadratic_size", curvature - 1.2, 1.4),
                cubic_size=pm.LogNormal("cubic_size", curvature - 1.8, 2.3),
            )
            local, detailed = len(terms.smooth.local), len(terms.smooth.detailed)
            smooth = terms.smooth.weight_sd(
                smooth_slope=pm.LogNormal("smooth_slope", curvature - length - 0.9, 1.45),
                rough_slope=pm.LogNormal("rough_slope", curvature - length - 2.3, 1.8),
                length_scale=pm.LogNormal("length_scale", length + 0.3, 0.9),
                curve_tilt=pm.Normal("curve_tilt", 0, 0.35, shape=count),
                curve_power=pm.Normal("curve_power", 0, 0.7, shape=count),
                local_size=local and pm.LogNormal("local_size", -0.2, 1.1, shape=local),
                detail_size=detailed and pm.LogNormal("detail_size", unit - 2, 1.5, shape=detailed),
            )
            sd += [trend, smooth]
        if count := len(terms.interaction.names):
            size = pm.LogNormal("interaction_size", unit - 0.4 * np.log(count) - 1.8, 1.4, shape=count)
            decay = pm.LogNormal("interaction_decay", -0.3, 0.5, shape=count)
            sd.append(terms.interaction.weight_sd(interaction_size=size, interaction_decay=decay))
        if count := len(terms.season.names):
            sd.append(terms.season.weight_sd(season_size=pm.LogNormal("season_size", unit - 1, 1, shape=count)))

        noise_sd = pm.LogNormal("noise_sd", unit - 1.2, 1.9)
        noise_coefficients = pm.StudentT("noise_coefficients", nu=4, sigma=terms.noise_scales)
        sigma = noise_sd * pm.math.exp(features_at(terms.noise_basis, inputs) @ noise_coefficients)

        weights = terms.weights(
            pm.Deterministic("weight_sd", pm.math.concatenate(sd)), noise_sd, sigma
        )  # Normal(0, sd)
        basis, below, above = (features_at(part, inputs) for part in (terms.basis, terms.below, terms.above))
        # Beyond the data f may stop bending, or bend far more.
        basis += turn(pm.Normal("turn_below"), pm.math) * below + turn(pm.Normal("turn_above"), pm.math) * above
        f = pm.Deterministic("f", y.mean() + basis @ weights)
        pm.Normal("y", f, sigma, observed=y)
    return model


def exact(inputs, y, *, weight_sd, noise_sd, noise_coefficients, turn_below, turn_above):
    """Given the hyperparameters, it is Bayesian linear regression."""
    terms = bestline.Terms(inputs, y)

    def features(x):
        return terms.basis(x) + turn(turn_below) * terms.below(x) + turn(turn_above) * terms.above(x)

    sigma = noise_sd * np.exp(terms.noise_basis(inputs) @ noise_coefficients)
    return gls(features, inputs, y, np.diag(sigma**2), y.mean(), weight_sd)


if __name__ == "__main__":
    raise SystemExit(
        walk_through(build, bestline.Adaptive(), benchmarks.cubic, "y ~ 0 + x", {"x": stats.norm()}, exact=exact)
    )
