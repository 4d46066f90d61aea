"""The default model in PyMC: terms × family × effects. NUTS samples this graph, and `Fit.pymc_model` is this graph."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bestline.compiling.coordinates import markov_effects, normal_weights
from bestline.effects import Effect
from bestline.families import censoring
from bestline.families.base import Family
from bestline.terms import monotone
from bestline.terms.variables import Arrays


class Priors(NamedTuple):
    """What the terms and the noise have declared: by name for users, and end to end for the compiled graph."""

    weight_sd: Any
    # What f does below and above the data.
    turns: Any
    noise_coefficients: Any


def compose(
    arrays: Arrays, priors: Priors, family: Family, effects: list[Effect], units: Mapping[str, Any]
) -> tuple[Family, Any, Any]:
    """Add the rest of what is not observed to the current model, with hyperparameters in any `units`.

    Returns the family with any shape of its own, and each row's link and scale, for a standardised response.
    """
    sd = pm.Deterministic("weight_sd", priors.weight_sd)
    level = pt.ones(())
    growth = pt.ones_like(arrays["size_of_row"])
    if scale := family.scale:
        unit = units.get(scale.name, 1.0)
        level = pm.LogNormal(scale.name, scale.centre + np.log(unit), scale.spread) / unit
        growth = pt.exp(arrays["noise_terms"] @ priors.noise_coefficients)
    family = family.declared()
    hyper = {name: value for effect in effects for name, value in effect.declare(arrays, units).items()}

    weights = curve_weights(arrays, sd, level, level * growth)
    if "rises" in arrays:
        weights, log_prior = monotone.lifted(pt, arrays, weights, priors.turns)
        pm.Potential("falls", log_prior)  # A large fall is unlikely, and ramps make up any that is left.
    link = arrays["link_centre"] + arrays["features"] @ weights
    if "summary_target" in arrays:
        misses = arrays["summary_weights"] @ weights - arrays["summary_target"]
        if family.scale:
            misses += arrays["summary_level"] * pt.log(level) + arrays["summary_noise"] @ priors.noise_coefficients
        pm.Potential("summarised_rows", -(misses**2) / 2)
    return family, _with_effects(arrays, family, effects, hyper, link, level * growth, growth), level * growth


def curve_weights(arrays: Arrays, sd: Any, level: Any, scale: Any) -> Any:
    """Normal(0, `sd`). The rest only sets the sampler's coordinates, which follow the noise's `level` and `scale`."""
    gain = 1 / (arrays["fixed_share"] + arrays["scaled_share"] * level**2)
    variance = arrays["followed_fixed"] + arrays["followed_scaled"] * scale[arrays["followed"]] ** 2
    fixed = "information", "linear", "followed_features", "followed_response", "block_order", "block_ends"
    return normal_weights("weights", sd, gain, variance, *(arrays[name] for name in fixed))


def _with_effects(
    arrays: Arrays, family: Family, effects: list[Effect], hyper: dict[str, Any], link: Any, scale: Any, growth: Any
) -> Any:
    variances = [effect.variance(pt, arrays[f"{effect.name}_loadings"], hyper, growth) for effect in effects]
    link += family.centring(sum(variances))
    for k, effect in enumerate(effects):
        lag, first, loadings = (arrays[f"{effect.name}_{name}"] for name in ("lag", "first", "loadings"))
        # For the coordinates alone: what the rows leave unexplained so far, and how noisy that is.
        noisy = arrays["fixed_variance"] + arrays["scaled_variance"] * scale**2 + sum(variances[k + 1 :])
        prior = effect.prior(pt, arrays, hyper, growth)
        drawn = markov_effects(f"{effect.name}_effects", *prior, noisy, arrays["working"] - link, lag, first, loadings)
        link += (loadings * drawn[first[:, None] + pt.arange(loadings.shape[1])]).sum(axis=1)
    return link


def observe(name: str, family: Family, link: Any, scale: Any, size: Any, count: Any, censored: Arrays) -> Any:
    """`censored` may have each row's `bounds`; and the positions of the rows `between` two, with their `half_width`."""
    size = pt.as_tensor(size)
    distribution, parameters = family.distribution(link, scale, size)
    if "bounds" not in censored:
        return distribution(name, **parameters, observed=count)
    if "between" in censored:
        at = censored["between"]
        some = distribution.dist(**family.distribution(link[at], scale[at], size[at])[1])
        censoring.observe_intervals(some, pt.as_tensor(count)[at], censored["half_width"])
    return censoring.observe(name, distribution.dist(**parameters), censored["bounds"], count)
