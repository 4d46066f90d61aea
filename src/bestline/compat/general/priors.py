"""The general model's hyperparameters.

Sizes are on the link's scale: log odds, log rates, or sds of a Gaussian response.
"""

import numpy as np

from bestline.compat.general import rows
from bestline.compat.general.design import Design
from bestline.compat.priors import Prior
from bestline.data.observations import Observations

_BY_PART = {
    rows.CURVE: (
        Prior("slope_size", 0.3, 0.7),
        Prior("nonlinearity", -1.0, 1.05),
        Prior("bend_size", -0.7, 1.35, parent="nonlinearity"),
        Prior("quadratic_size", -1.5, 1.2, parent="nonlinearity"),
        Prior("cubic_size", -3.0, 1.5, parent="nonlinearity"),
        Prior("wave_size", -2.3, 1.3, parent="nonlinearity", dimension="term"),
        Prior("wave_decay", 2.0, 0.6, positive=False),
        Prior("interaction_size", -1.3, 0.9),
        Prior("joint_wave_size", -3.0, 1.3, parent="nonlinearity"),
        Prior("season_size", -1.0, 1.0),
    ),
    rows.NOISE: (Prior("noise_sd", -1.2, 1.5), Prior("dispersion", -1.3, 1.2)),
    rows.TILT: (Prior("noise_tilt", 0, 0.3, positive=False, dimension="input"),),
    rows.GROUP_SD: (
        Prior("group_sd", -0.7, 1.1),
        Prior("group_slope_sd", -1.7, 1.2, dimension="term"),
        Prior("group_curve_sd", -3.0, 1.2, dimension="term"),
    ),
    rows.GROUP_LEAN: (Prior("group_lean", 0, 0.35, positive=False, dimension="term"),),
    rows.SERIAL: (Prior("serial_sd", -0.7, 1.1), Prior("time_scale", 0, 1.1)),
    rows.POPULATION: (
        Prior("input_centre", 0, 0.7, positive=False, dimension="term"),
        Prior("input_sd", -0.2, 0.6, dimension="term"),
        Prior("input_skew", 0, 0.4, positive=False, dimension="term"),
        Prior("input_tails", 0, 0.3, dimension="term"),
    ),
}
# A proportion's dispersion is the root of its trials' correlation, which moves its log odds by twice as much or more.
_BINOMIAL_DISPERSION = Prior("dispersion", -2.7, 1.2)
# Errors in an input hide f's detail, so rows that look smooth must not be taken to show that it is.
_BLURRED_DECAY = Prior("wave_decay", 1.4, 0.3, positive=False)
_IN_RESPONSE_UNITS = {"noise_sd", "serial_sd", "group_sd", "group_slope_sd", "group_curve_sd"}


def family_code(observations: Observations) -> int:
    family = observations.structure.family
    if family == "binomial":
        return rows.YES_NO if observations.by_row["size"].max() == 1 else rows.BINOMIAL
    return rows.COUNT if family == "count" else rows.GAUSSIAN


def labelled(observations: Observations, design: Design) -> dict[str, list[str]]:
    """The hyperparameters that these rows need, each with a label for every number in it."""
    labels, family, one = np.array(observations.labels), family_code(observations), [""]
    has, sizes = observations.by_row, {feature.size for feature in design.described()}
    noisy, exact = labels[design.blur > 0].tolist(), labels[design.blur == 0].tolist()
    wanted = {h.name: one * (h.name in sizes) for h in _BY_PART[rows.CURVE]} | {
        "nonlinearity": one * bool(design.waves.any()),
        "wave_size": labels[design.waves > 0].tolist(),
        "wave_decay": one * bool(design.waves.any()),
        "noise_sd": one * (family == rows.GAUSSIAN),
        "dispersion": one * (family in {rows.BINOMIAL, rows.COUNT}),
        "noise_tilt": labels.tolist() * (family != rows.YES_NO and bool(design.waves.any() or len(design.products))),
        "group_sd": one * ("group" in has),
        "group_slope_sd": labels[design.group_degree > 0].tolist(),
        "group_curve_sd": labels[design.group_degree > 1].tolist(),
        "group_lean": design.group_labels(observations.labels)[1:],
        **dict.fromkeys(("serial_sd", "time_scale"), one * ("time" in has)),
        "input_centre": [f"{name}: {by}" for k, name in enumerate(noisy) for by in ("level", *exact, *noisy[:k])],
        **dict.fromkeys(("input_sd", "input_skew", "input_tails"), noisy),
    }
    return {name: each for name, each in wanted.items() if each}


def chosen(names: tuple[str, ...], family: str) -> tuple[Prior, ...]:
    instead = [_BINOMIAL_DISPERSION] * (family == "binomial") + [_BLURRED_DECAY] * ("input_sd" in names)
    by_name = {h.name: h for part in (*_BY_PART.values(), instead) for h in part}
    return tuple(h for name, h in by_name.items() if name in names)


def unit_of(name: str, design: Design) -> float:
    return design.y_scale if name in _IN_RESPONSE_UNITS else design.time_unit if name == "time_scale" else 1.0


def parts(sizes: dict[str, int]) -> np.ndarray:
    """Where each part begins in the flat vector of hyperparameters."""
    return np.cumsum([0, *(sum(sizes.get(h.name, 0) for h in part) for part in _BY_PART.values())])


def powers(sizes: dict[str, int], design: Design) -> np.ndarray:
    """The log of each weight's sd is these · (the flat vector of hyperparameters, 1)."""
    first, features = dict(zip(sizes, np.cumsum([0, *sizes.values()]))), design.described()
    found = np.zeros((len(features), sum(sizes.values()) + 1))
    for row, feature in zip(found, features):
        row[-1] = np.log(feature.factor)
        if feature.size:
            row[first[feature.size] + feature.element] = 1
        if feature.fade != 1:
            row[first["wave_decay"]] = -np.log(feature.fade)
    return found
