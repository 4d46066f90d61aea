"""The prior sd of each feature's weight: in PyMC, and the tables that say which feature takes which hyperparameter."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bestline.parts.curve import constants as c
from bestline.parts.curve.features import Curve
from bestline.parts.variables import Given, Labels, vector

# The logarithm of a part that a feature lacks.
_NONE = -100.0
# The sd of a ramp's sampled weight, which only holds the place of the one that `monotone.lifted` sets.
_IDLE = 1e-9


def weight_sd(given: Given) -> Any:
    """Add the curve's hyperparameters to the current PyMC model. `constants.PRIORS` names them."""
    import pymc as pm

    # One size for all of an input's curvature, so that a line stays one.
    nonlinearity = vector(pm.Normal, "log_nonlinearity", given["nonlinearity_centre"], given["nonlinearity_spread"])
    log_sizes = vector(pm.Normal, "log_sizes", given["centre"] + given["is_ratio"] @ nonlinearity, given["spread"])
    parts = (given["powers"] * log_sizes[given["powers_of"]]).sum(axis=-1) + given["log_factors"]
    size, decay, rough = parts[0], parts[1], parts[2]
    # A smooth falls off below its length scale, as a squared-exponential kernel does, and an interaction with its
    # order. The rough part falls off slowly, as a Matérn kernel does, for kinks and steps.
    variance = pm.math.exp(2 * (size - pm.math.exp(decay))) + pm.math.exp(2 * rough)
    return pm.Deterministic("weight_sd", pm.math.sqrt(variance))


def _members(curve: Curve) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns that have local detail, the interactions' inputs, and each product's interaction."""
    inputs = np.where(curve.products[:, 3:] > 0, curve.owner[curve.products[:, :3].astype(int)], -1)
    interactions, of_product = np.unique(inputs, axis=0, return_inverse=True)
    return np.unique(curve.knots[curve.knots[:, 3] > 0, 0]).astype(int), interactions.astype(int), of_product.ravel()


def terms(curve: Curve) -> np.ndarray:
    """For each feature, a code for its input or interaction. The level comes last, with any ramps."""
    owner, interaction = curve.owner.astype(int), _members(curve)[2] + len(curve.owner)
    found = np.r_[owner[curve.additive_columns], interaction, np.tile(owner[curve.seasons[:, 0].astype(int)], 4)]
    return np.pad(found, (1, len(curve.means) - len(found) - 1), constant_values=found.max() + 1)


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


def _powers(curve: Curve, first: Mapping[str, int], count: int) -> np.ndarray:
    """(size, decay or rough; features; hyperparameters): each one's power, and last the log of a fixed factor."""
    (detailed, _, interaction), warping, owner = _members(curve), curve.warping, curve.owner.astype(int)
    curves, season, skew = np.arange(len(curve.curved)), np.arange(len(curve.seasons)), np.abs(warping.skew)
    ends = np.cumsum([1, len(owner), *[len(curves)] * 4, len(curve.knots), len(interaction), 4 * len(season)])
    _, lines, bends, bowls, quadratics, cubics, knots, products, seasons = np.split(np.arange(ends[-1]), ends[:-1])
    size, decay, rough = tables = np.zeros((3, len(curve.means), count + 1))
    size[ends[-1] :, -1] = np.log(_IDLE)
    decay[:, -1] = rough[:, -1] = _NONE

    def give(table: np.ndarray, features: np.ndarray, name: str, element: Any, log_factor: Any = 0.0) -> None:
        table[features, first[name] + element], table[features, -1] = 1, log_factor

    size[0, -1], warped = np.log(c.LEVEL_SD), np.tanh(skew[curve.curved] / 3)
    give(size, lines, "slope_size", owner, -c.LINE_FADE * skew * bool(len(curves)))
    give(size, bends, "bend_size", curves, c.BEND_GAIN * warped)
    give(size, bowls, "quadratic_size", curves, np.log(c.WARPED_QUADRATIC * warped + 1e-3))
    give(size, quadratics, "quadratic_size", curves, -c.CURVE_FADE * skew[curve.curved])
    give(size, cubics, "cubic_size", curves, -c.CURVE_FADE * skew[curve.curved])
    give(size, products, "interaction_size", interaction)
    excess = (curve.products[:, 3:] - 1).clip(0).sum(axis=1)
    give(decay, products, "interaction_decay", interaction, np.log(excess + np.exp(_NONE)))
    give(size, seasons, "season_size", np.tile(season, 4), np.repeat(np.log([1, c.SEASON_DRIFT]), 2 * len(season)))

    column, resolution, place, is_detail = curve.knots.astype(int).T
    own, is_smooth = np.searchsorted(curve.curved, column), is_detail == 0
    # In sds of the warped input. Knots far apart get less, as the line and the polynomials do their work.
    spacing = 0.5**resolution / warping.sd[column]
    at = (place * spacing - (warping.mean / warping.sd)[column]).clip(-3, 3)
    smooth, length = knots[is_smooth], first["length_scale"] + own[is_smooth]
    give(size, smooth, "smooth_slope", own[is_smooth], np.log(np.minimum(2 / spacing[is_smooth], 1.5)))
    size[smooth, length], decay[smooth, length], decay[smooth, -1] = 1, 2, np.log(0.5 / spacing[is_smooth] ** 2)
    give(rough, knots, "rough_slope", own, c.ROUGHNESS * np.log(spacing / np.hypot(1, spacing)))
    tables[::2, knots, first["curve_tilt"] + own] = at
    tables[::2, knots, first["curve_power"] + own] = np.log1p(at**2) / 2 - 0.3  # Centred for a normal input.
    tables[::2, knots, -1] += c.FOLLOWS_NOISE * curve.noise_tilt[column] * at
    local = knots[is_smooth & (resolution >= c.LOCAL_FROM)]
    rough[local, first["local_size"] + np.arange(len(local))] = 1
    size[knots[~is_smooth], first["detail_size"] + np.searchsorted(detailed, column[~is_smooth])] = 1
    return tables


def given(curve: Curve, unit: float, priors: Mapping[str, tuple[float, float]] = c.PRIORS) -> Given:
    """`unit` is the size of a large change on the link's scale."""
    inputs, curves = int(curve.owner.max()) + 1, np.arange(len(curve.curved))
    counts = {name: len(each) for name, each in sizes(curve, [""] * inputs, [""] * len(curve.owner)).items()}
    first = dict(zip(counts, np.cumsum([0, *counts.values()])))
    tables, is_ratio = _powers(curve, first, sum(counts.values())), np.zeros((sum(counts.values()), len(curves)))
    tables[::2, :, -1] += np.log(unit)
    for name in c.RATIOS:
        is_ratio[first[name] + curves, curves] = 1
    among = dict.fromkeys(("slope_size", "bend_size", "nonlinearity"), inputs)
    among["interaction_size"] = max(counts["interaction_size"], 1)
    centres = {name: centre - c.SHARING * np.log(among.get(name, 1)) for name, (centre, _) in priors.items()}
    # A feature takes only a few of the hyperparameters.
    taken = np.argsort(is_idle := tables[..., :-1] == 0, kind="stable")[..., : np.sum(~is_idle, axis=-1).max()]
    return {
        "nonlinearity_centre": np.full(len(curves), centres["nonlinearity"]),
        "nonlinearity_spread": np.full(len(curves), priors["nonlinearity"][1]),
        "centre": np.repeat([centres[name] for name in counts], list(counts.values())),
        "spread": np.repeat([priors[name][1] for name in counts], list(counts.values())),
        "is_ratio": is_ratio,
        "log_factors": tables[..., -1],
        "powers": np.take_along_axis(tables, taken, -1),
        "powers_of": taken,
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
    found += [f"{columns[int(j)]}: {wave} {k + 1}" for wave in waves for k, j in enumerate(curve.seasons[:, 0])]
    return found + [f"ramp {k + 1}" for k in range(len(curve.means) - len(found))]
