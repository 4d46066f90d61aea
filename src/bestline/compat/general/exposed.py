"""The general model as a `pm.Model` over the trace's variables, with every latent quantity spelt out."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bestline.compat.general.arrays import sequence
from bestline.compat.general.design import Design
from bestline.compat.general.families import LEAST_DISPERSION
from bestline.compat.general.priors import family_code
from bestline.compat.general.rows import BINOMIAL, COUNT, GAUSSIAN
from bestline.data.observations import Observations


def expose(seen: Observations, design: Design, values: dict[str, Any]) -> None:
    """`values` are the hyperparameters, in the user's units."""
    sds = [
        feature.factor
        * (values[feature.size].ravel()[feature.element] if feature.size else 1)
        * feature.fade ** -values.get("wave_decay", 0)
        for feature in design.described()
    ]
    weights = pm.Normal("weights", 0, pt.stack(sds))
    basis = design.basis(_true_inputs(seen, design, values), pt) if design.blur.any() else design.basis(seen.x)
    link = design.y_centre + design.y_scale * pt.dot(basis, weights)
    growth = pt.exp(pt.dot(design.tilt_terms(seen.x), values["noise_tilt"])) if "noise_tilt" in values else 1
    variance = 0
    if "group" in seen.by_row:
        terms = design.group_terms(seen.x)
        scores = pm.Normal("group_scores", shape=(len(seen.group_labels), terms.shape[1]))
        scores, level = scores[seen.by_row["group"].astype(int)], values["group_sd"]
        if "group_lean" in values:
            level = level * (1 + pt.dot(terms[:, 1:], values["group_lean"]))
            sd = pt.concatenate([values[name] for name in ("group_slope_sd", "group_curve_sd") if name in values])
            link += (scores[:, 1:] * sd * terms[:, 1:]).sum(axis=1)
            variance += ((sd * terms[:, 1:]) ** 2).sum(axis=1)
        link, variance = link + level * scores[:, 0], variance + level**2
    if "time" in seen.by_row:
        link += values["serial_sd"] * growth * _serial(seen, values["time_scale"])
        variance += (values["serial_sd"] * growth) ** 2

    if (family := family_code(seen)) == GAUSSIAN:
        known = 0 if seen.errors is None else seen.errors
        pm.Normal("y", link, pt.sqrt((values["noise_sd"] * growth) ** 2 + known**2), observed=seen.y)
        return
    size, p = seen.by_row["size"], pm.math.sigmoid(link)
    counts, shape = np.round(seen.y * size), 1 / ((values.get("dispersion", 0) * growth) ** 2 + LEAST_DISPERSION)
    if family == COUNT:
        pm.NegativeBinomial("y", mu=size * pt.exp(link - variance / 2), alpha=shape, observed=counts)
    elif family == BINOMIAL:
        pm.BetaBinomial("y", n=size.astype(int), alpha=shape * p, beta=shape * (1 - p), observed=counts)
    else:
        pm.Bernoulli("y", p, observed=counts)


def _serial(seen: Observations, time_scale: Any) -> Any:
    order = sequence(seen)
    time, group = seen.by_row["time"][order], seen.by_row.get("group", np.zeros(len(seen)))[order]
    goes_on = np.diff(group, prepend=-1) == 0
    memory = goes_on * pt.exp(-np.diff(time, prepend=time[0]) * goes_on / time_scale)
    fresh = pt.sqrt(1 - memory**2 + 1e-14) * pm.Normal("serial_scores", shape=len(seen))
    states = pytensor.scan(lambda m, new, last: m * last + new, [memory, fresh], pt.zeros(()), return_updates=False)
    return states[np.argsort(order)]


def _true_inputs(seen: Observations, design: Design, values: dict[str, Any]) -> Any:
    x, errors, first = pt.as_tensor(seen.x), seen.by_row["input_errors"], 0
    predictors = [np.ones(len(seen)), *((seen.x - design.centre) / design.scale).T[design.blur == 0]]
    for k, j in enumerate(np.flatnonzero(design.blur)):
        score, blur = (pm.Normal(f"{name}_{j}_scores", shape=len(seen)) for name in ("place", "blur"))
        tails, slopes = values["input_tails"][k], values["input_centre"][first : first + len(predictors)]
        shaped = values["input_sd"][k] * tails * pt.sinh((pt.arcsinh(score) + values["input_skew"][k]) / tails)
        first += len(predictors)
        predictors.append(slopes @ pt.stack(predictors) + shaped)
        true = design.centre[j] + design.scale[j] * predictors[-1] + design.blur[j] * errors[:, j] * blur
        pm.Normal(f"input_{j}", true, errors[:, j].clip(1e-9 * design.scale[j]), observed=seen.x[:, j])
        x = x[:, j].set(true)
    return x
