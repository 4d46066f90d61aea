"""The default model in PyMC: curve × family × effects. NUTS samples this graph, and `Fit.pymc_model` is this graph."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bestline.compiling.coordinates import markov_effects, normal_weights
from bestline.parts import censoring, noise
from bestline.parts.curve import monotone
from bestline.parts.curve.prior import weight_sd
from bestline.parts.effects import Effect
from bestline.parts.families import Family
from bestline.parts.variables import Given


def compose(given: Given, family: Family, effects: list[Effect], unit: float = 1.0) -> tuple[Any, Any]:
    """Add all that is not observed to the current model. Returns each row's link and scale, for the family.

    Those are for a standardised response, whose sd was `unit`.
    """
    sd = weight_sd(given)
    turns = pm.Normal("turns", shape=2)  # What f does below and above the data, of which the rows say nothing.
    level, growth = pt.ones(()), pt.ones_like(given["size_of_row"])
    if scale := family.scale:
        level = pm.LogNormal(scale.name, scale.centre + np.log(unit), scale.spread) / unit
        growth = pt.exp(given["noise_terms"] @ (coefficients := noise.coefficients(given)))
    hyper = {name: value for effect in effects for name, value in effect.declare(given, unit).items()}

    weights = curve_weights(given, sd, level, level * growth)
    if "rises" in given:
        weights = monotone_weights(given, weights, turns)
    link = given["link_centre"] + given["features"] @ weights
    if "summary_target" in given:
        found = given["summary_weights"] @ weights - given["summary_target"]
        if family.scale:
            found += given["summary_level"] * pt.log(level) + given["summary_noise"] @ coefficients
        pm.Potential("summarised_rows", -(found**2) / 2)
    return with_effects(given, family, effects, hyper, link, level * growth, growth), level * growth


def curve_weights(given: Given, sd: Any, level: Any, scale: Any) -> Any:
    """Normal(0, `sd`). The rest only sets the sampler's coordinates, which follow the noise's `level` and `scale`."""
    gain = 1 / (given["fixed_share"] + given["scaled_share"] * level**2)
    variance = given["followed_fixed"] + given["followed_scaled"] * scale[given["followed"]] ** 2
    fixed = "information", "linear", "followed_features", "followed_response", "block_order", "block_ends"
    return normal_weights("weights", sd, gain, variance, *(given[name] for name in fixed))


def monotone_weights(given: Given, weights: Any, turns: Any) -> Any:
    """With ramps that make up any fall of f. The prior makes a large fall unlikely."""
    weights, log_prior = monotone.lifted(pt, given, weights, turns)
    pm.Potential("falls", log_prior)
    return weights


def with_effects(
    given: Given, family: Family, effects: list[Effect], hyper: dict[str, Any], link: Any, scale: Any, growth: Any
) -> Any:
    variances = [effect.variance(pt, given[f"{effect.name}_loadings"], hyper, growth) for effect in effects]
    link += family.centring(sum(variances))
    for k, effect in enumerate(effects):
        lag, first, loadings = (given[f"{effect.name}_{name}"] for name in ("lag", "first", "loadings"))
        # For the coordinates alone: what the rows leave unexplained so far, and how noisy that is.
        noisy = given["fixed_variance"] + given["scaled_variance"] * scale**2 + sum(variances[k + 1 :])
        prior = effect.prior(pt, given, hyper, growth)
        drawn = markov_effects(f"{effect.name}_effects", *prior, noisy, given["working"] - link, lag, first, loadings)
        link += (loadings * drawn[first[:, None] + pt.arange(loadings.shape[1])]).sum(axis=1)
    return link


def observe(name: str, family: Family, link: Any, scale: Any, size: Any, count: Any, bounds: Any = None) -> Any:
    distribution, parameters = family.distribution(link, scale, pt.as_tensor(size))
    if bounds is not None:
        return censoring.observe(name, distribution.dist(**parameters), bounds, count)
    return distribution(name, **parameters, observed=count)
