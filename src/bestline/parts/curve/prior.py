"""The prior sd of each feature's weight: in PyMC, and the arrays and labels that say which feature has which."""

from typing import Any

import numpy as np

from bestline.parts.curve import constants as c
from bestline.parts.curve.features import Curve
from bestline.parts.variables import Given, Labels, vector


def weight_sd(given: Given) -> Any:
    """Add the curve's hyperparameters to the current PyMC model."""
    import pymc as pm
    import pytensor.tensor as pt

    def size(name: str, shift: Any) -> Any:
        centre, spread = c.PRIORS[name]
        return vector(pm.LogNormal, name, centre + shift, spread)

    slope_size, bend_size = size("slope_size", given["by_input"]), size("bend_size", given["by_curve"])
    curved = pt.log(size("nonlinearity", given["by_curve"]))
    quadratic_size, cubic_size = size("quadratic_size", curved), size("cubic_size", curved)
    smooth_slope, rough_slope = size("smooth_slope", curved), size("rough_slope", curved)
    length_scale, detail_size = size("length_scale", 0 * given["by_curve"]), size("detail_size", given["by_detail"])
    interaction_size = size("interaction_size", given["by_interaction"])
    interaction_decay = size("interaction_decay", 0 * given["by_interaction"])
    season_size = size("season_size", given["by_season"])
    curve_tilt = vector(pm.Normal, "curve_tilt", 0, given["tilt_sd"])

    sizes = [[1.0], slope_size, bend_size, quadratic_size, cubic_size, smooth_slope * length_scale]
    sizes = pt.concatenate([*sizes, detail_size, interaction_size, season_size])[given["size_of"]]
    # The smooth falls off below its length scale, as a squared-exponential kernel does, and interactions with order.
    decays = pt.concatenate([[0.0], length_scale**2, interaction_decay])[given["decay_of"]]
    smooth = given["factor"] * sizes * pt.exp(-decays * given["frequency"])
    rough = given["rough_factor"] * pt.concatenate([[0.0], rough_slope])[given["rough_of"]]
    return pm.Deterministic("weight_sd", pt.sqrt(smooth**2 + rough**2) * pt.exp(given["tilt_terms"] @ curve_tilt))


def _members(curve: Curve) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The columns that have local detail, and the interactions' inputs; and each knot's and product's among them."""
    inputs = np.where(curve.products[:, 3:] > 0, curve.owner[curve.products[:, :3].astype(int)], -1)
    detailed = np.unique(curve.knots[curve.knots[:, 3] > 0, 0]).astype(int)
    interactions, of_product = np.unique(inputs, axis=0, return_inverse=True)
    return detailed, interactions.astype(int), np.searchsorted(detailed, curve.knots[:, 0]), of_product.ravel()


def given(curve: Curve, unit: float) -> Given:
    """`unit` is the size of a large change on the link's scale."""
    (detailed, interactions, detail_of, interaction_of), warping = _members(curve), curve.warping
    inputs, curves, seasons = int(curve.owner.max()) + 1, len(curve.curved), len(curve.seasons)
    first = np.cumsum([1, inputs, curves, curves, curves, curves, len(detailed), len(interactions)])
    column, resolution, place, is_detail = curve.knots.astype(int).T
    own, each = np.searchsorted(curve.curved, column), np.arange(curves)
    # In sds of the warped input.
    spacing, at = (
        0.5**resolution / warping.sd[column],
        (place * 0.5**resolution - warping.mean[column]) / warping.sd[column],
    )
    excess = (curve.products[:, 3:] - 1).clip(0).sum(axis=1)
    trend = 1 + len(curve.owner) + 3 * curves

    def by_feature(of_trend: Any, of_knots: Any, of_products: Any = 0, of_seasons: Any = 0) -> np.ndarray:
        parts = zip((of_trend, of_knots, of_products, of_seasons), (trend, len(own), len(excess), 4 * seasons))
        return np.concatenate([np.broadcast_to(values, count) for values, count in parts])

    tilt_terms = np.zeros((len(curve.means), 2, curves))
    tilt_terms[trend + np.arange(len(own)), :, own] = np.column_stack([at, np.log1p(at**2) / 2 - 0.3]).clip(-3, 3)
    tilt_terms, tilt_sd = tilt_terms.reshape(len(tilt_terms), -1), np.repeat([c.TILT_SD, c.POWER_SD], curves)
    if c.LOCAL_SD:
        local = np.flatnonzero(resolution > 2)
        tilt_terms, tilt_sd = (
            np.hstack([tilt_terms, np.eye(len(tilt_terms))[:, trend + local]]),
            np.r_[tilt_sd, np.full(len(local), c.LOCAL_SD)],
        )
    shared = -c.SHARING * np.log(inputs)
    return {
        "by_input": np.full(inputs, shared),
        "by_curve": np.full(curves, shared),
        "by_detail": np.zeros(len(detailed)),
        "by_interaction": np.full(len(interactions), -c.SHARING * np.log(max(len(interactions), 1))),
        "by_season": np.zeros(seasons),
        "size_of": by_feature(
            np.r_[0, first[0] + curve.owner.astype(int), first[1] + np.arange(3 * curves)],
            np.where(is_detail, first[5] + detail_of, first[4] + own),
            first[6] + interaction_of,
            first[7] + np.tile(np.arange(seasons), 4),
        ),
        "decay_of": by_feature(0, np.where(is_detail, 0, 1 + own), 1 + curves + interaction_of),
        "frequency": by_feature(0.0, 0.5 / spacing**2, excess),
        "factor": unit
        * by_feature(
            np.r_[c.LEVEL_SD, np.ones(trend - 1)],
            np.where(is_detail, 1, np.minimum(2 / spacing, 1.5)),
            1,
            np.repeat([1, c.SEASON_DRIFT], 2 * seasons),
        ),
        "rough_of": by_feature(0, 1 + own),
        "rough_factor": unit * by_feature(0.0, spacing**c.ROUGHNESS / (1 + spacing**2) ** (c.ROUGHNESS / 2)),
        "tilt_terms": tilt_terms,
        "tilt_sd": tilt_sd,
    }


def labels(curve: Curve, inputs: list[str], columns: list[str]) -> Labels:
    """For each hyperparameter in the order of `weight_sd`, and for the weights."""
    (detailed, interactions, _, _), curved = _members(curve), [columns[j] for j in curve.curved]
    terms = [" × ".join(inputs[j] for j in members if j >= 0) for members in interactions]
    seasons = [f"{columns[int(j)]}: season {k + 1}" for k, j in enumerate(curve.seasons[:, 0])]
    features = ["level", *(f"{column}: slope" for column in columns)]
    features += [f"{column}: {shape}" for shape in ("bend", "quadratic", "cubic") for column in curved]
    features += [f"{columns[j]}: {'detail' if d else 'knot'} {k}/{2**r}" for j, r, k, d in curve.knots.astype(int)]
    for row in curve.products.astype(int):
        features.append(" × ".join(f"{columns[j]} {order}" for j, order in zip(row[:3], row[3:]) if order))
    features += [f"{season} {wave}{end}" for end in ("", " drift") for wave in ("cos", "sin") for season in seasons]
    by_curve = "bend_size nonlinearity quadratic_size cubic_size smooth_slope rough_slope length_scale"
    return {
        "slope_size": inputs,
        **dict.fromkeys(by_curve.split(), curved),
        "detail_size": [columns[j] for j in detailed],
        "interaction_size": terms,
        "interaction_decay": terms,
        "season_size": seasons,
        "curve_tilt": [f"{column}: {shape}" for shape in ("slope", "power") for column in curved]
        + [f"l{k}" for k in range(int(np.sum(curve.knots[:, 1] > 2)) * bool(c.LOCAL_SD))],
        "weights": features,
    }
