"""The prior sd of each feature's weight: in PyMC, and the tables that say which feature takes which hyperparameter."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bestline.parts.curve import constants as c
from bestline.parts.curve.features import Curve
from bestline.parts.variables import Given, Labels, vector

# The logarithm of a part that a feature lacks.
_NONE = -100.0


def weight_sd(given: Given) -> Any:
    """Add the curve's hyperparameters to the current PyMC model. `constants.PRIORS` names them."""
    import pymc as pm

    # One size for all of an input's curvature, so that a line stays one.
    nonlinearity = vector(pm.Normal, "log_nonlinearity", given["nonlinearity_centre"], given["nonlinearity_spread"])
    log_sizes = vector(pm.Normal, "log_sizes", given["centre"] + given["is_ratio"] @ nonlinearity, given["spread"])
    size, decay, rough = (given[f"{part}_powers"] @ log_sizes + given[part] for part in ("size", "decay", "rough"))
    # A smooth falls off below its length scale, as a squared-exponential kernel does, and an interaction with its
    # order. The rough part falls off slowly, as a Matérn kernel does, for kinks and steps.
    variance = pm.math.exp(2 * (size - pm.math.exp(decay))) + pm.math.exp(2 * rough)
    return pm.Deterministic("weight_sd", pm.math.sqrt(variance))


def _members(curve: Curve) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns that have local detail, the interactions' inputs, and each product's interaction."""
    inputs = np.where(curve.products[:, 3:] > 0, curve.owner[curve.products[:, :3].astype(int)], -1)
    interactions, of_product = np.unique(inputs, axis=0, return_inverse=True)
    return np.unique(curve.knots[curve.knots[:, 3] > 0, 0]).astype(int), interactions.astype(int), of_product.ravel()


def sizes(curve: Curve, inputs: list[str], columns: list[str]) -> Labels:
    """What `log_sizes` holds, in order."""
    (detailed, interactions, _), curved = _members(curve), [columns[j] for j in curve.curved]
    terms = [" × ".join(inputs[j] for j in members if j >= 0) for members in interactions]
    others = {
        "slope_size": inputs,
        "detail_size": [columns[j] for j in detailed],
        "interaction_size": terms,
        "interaction_decay": terms,
        "season_size": [f"{columns[int(j)]}: season {k + 1}" for k, j in enumerate(curve.seasons[:, 0])],
        "local_size": [
            f"{columns[j]} {k}/{2**r}" for j, r, k, d in curve.knots.astype(int) if r >= c.LOCAL_FROM and not d
        ],
    }
    return {name: others.get(name, curved) for name in c.PRIORS if name != "nonlinearity"}


def given(curve: Curve, unit: float, priors: Mapping[str, tuple[float, float]] = c.PRIORS) -> Given:
    """`unit` is the size of a large change on the link's scale."""
    (detailed, interactions, interaction), warping, owner = _members(curve), curve.warping, curve.owner.astype(int)
    counts = {name: len(each) for name, each in sizes(curve, [""] * (owner.max() + 1), [""] * len(owner)).items()}
    first, curves = dict(zip(counts, np.cumsum([0, *counts.values()]))), np.arange(len(curve.curved))
    column, resolution, place, is_detail = curve.knots.astype(int).T
    own, is_smooth, season = np.searchsorted(curve.curved, column), is_detail == 0, np.arange(len(curve.seasons))
    # In sds of the warped input.
    spacing = 0.5**resolution / warping.sd[column]
    at = (place * spacing - (warping.mean / warping.sd)[column]).clip(-3, 3)
    ends = np.cumsum([1, len(owner), *[len(curves)] * 4, len(own), len(interaction), 4 * len(season)])
    _, lines, bends, bowls, quadratics, cubics, knots, products, seasons = np.split(np.arange(ends[-1]), ends[:-1])
    # For each part of each feature's sd: the power of each hyperparameter, and last the log of a factor.
    size, decay, rough = tables = np.zeros((3, ends[-1], sum(counts.values()) + 1))
    decay[:, -1] = rough[:, -1] = _NONE
    size[0, -1] = np.log(c.LEVEL_SD)
    size[lines, first["slope_size"] + owner] = 1
    for features, name in (
        (bends, "bend_size"),
        (bowls, "quadratic_size"),
        (quadratics, "quadratic_size"),
        (cubics, "cubic_size"),
    ):
        size[features, first[name] + curves] = 1
    for features, power in ((quadratics, c.QUADRATIC_POWER), (cubics, c.CUBIC_POWER)):
        size[features, -1] = power * np.log(2 * curve.scale[curve.curved]) - c.SKEW_FADE * np.abs(
            warping.skew[curve.curved]
        )
    size[bowls, -1] = np.log(c.BOWL * np.tanh(np.abs(warping.skew[curve.curved]) / 3) + 1e-3)
    size[lines, -1] = -c.LINE_FADE * np.abs(warping.skew)
    size[bends, -1] = c.BEND_GAIN * np.tanh(np.abs(warping.skew[curve.curved]) / 3)
    smooth, length = knots[is_smooth], first["length_scale"] + own[is_smooth]
    size[smooth, first["smooth_slope"] + own[is_smooth]] = size[smooth, length] = 1
    size[smooth, -1] = np.log(np.minimum(c.COARSE / spacing[is_smooth], 1.5))
    decay[smooth, length], decay[smooth, -1] = 2, np.log(0.5 / spacing[is_smooth] ** 2)
    rough[knots, first["rough_slope"] + own] = 1
    rough[knots, -1] = c.ROUGHNESS * np.log(spacing / np.hypot(1, spacing / c.ROUGH_LENGTH))
    tables[::2, knots, first["curve_tilt"] + own] = at
    tables[::2, knots, first["curve_power"] + own] = np.log1p(at**2) / 2 - 0.3
    tables[::2, knots, -1] += c.FOLLOWS_NOISE * curve.noise_tilt[column] * at
    local = knots[is_smooth & (resolution >= c.LOCAL_FROM)]
    rough[local, first["local_size"] + np.arange(len(local))] = 1
    size[knots[~is_smooth], first["detail_size"] + np.searchsorted(detailed, column[~is_smooth])] = 1
    size[products, first["interaction_size"] + interaction] = decay[
        products, first["interaction_decay"] + interaction
    ] = 1
    decay[products, -1] = np.log((curve.products[:, 3:] - 1).clip(0).sum(axis=1) + np.exp(_NONE))
    size[seasons, first["season_size"] + np.tile(season, 4)] = 1
    size[seasons[2 * len(season) :], -1] = np.log(c.SEASON_DRIFT)
    tables[::2, :, -1] += np.log(unit)

    among = dict.fromkeys(("slope_size", "bend_size"), counts["slope_size"]) | {"interaction_size": len(interactions)}
    centres = [priors[name][0] - c.SHARING * np.log(max(among.get(name, 1), 1)) for name in counts]
    is_ratio = np.zeros((size.shape[1] - 1, len(curves)))
    for name in c.RATIOS:
        is_ratio[first[name] + curves, curves] = 1
    return {
        "nonlinearity_centre": np.full(
            len(curves), priors["nonlinearity"][0] - c.SHARING * np.log(among["slope_size"])
        ),
        "nonlinearity_spread": np.full(len(curves), priors["nonlinearity"][1]),
        "centre": np.repeat(centres, list(counts.values())),
        "spread": np.repeat([priors[name][1] for name in counts], list(counts.values())),
        "is_ratio": is_ratio,
        **{part: table[:, -1] for part, table in zip(("size", "decay", "rough"), tables)},
        **{f"{part}_powers": table[:, :-1] for part, table in zip(("size", "decay", "rough"), tables)},
    }


def features(curve: Curve, columns: list[str]) -> list[str]:
    """A label for each."""
    found = ["level", *(f"{column}: slope" for column in columns)]
    found += [
        f"{columns[j]}: {shape}" for shape in ("bend", "warped quadratic", "quadratic", "cubic") for j in curve.curved
    ]
    found += [f"{columns[j]}: {'detail' if d else 'knot'} {k}/{2**r}" for j, r, k, d in curve.knots.astype(int)]
    for row in curve.products.astype(int):
        found.append(" × ".join(f"{columns[j]} {order}" for j, order in zip(row[:3], row[3:]) if order))
    waves = ("cos", "sin", "cos drift", "sin drift")
    return found + [f"{columns[int(j)]}: {wave} {k + 1}" for wave in waves for k, j in enumerate(curve.seasons[:, 0])]
