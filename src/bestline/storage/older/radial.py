"""Version 3 of the default model as a list of terms, with the constants that it kept in its code."""

from dataclasses import replace
from typing import Any

import numpy as np

from bestline.basics.records import rebuild
from bestline.data.observations import Observations
from bestline.effects.serial import SerialSpec
from bestline.families.binomial import BetaBinomial
from bestline.families.count import NegativeBinomial
from bestline.families.student import Student
from bestline.posterior.basis.frame import Design, ModelFrame
from bestline.posterior.basis.posterior import BasisPosterior
from bestline.posterior.basis.summary import Summary
from bestline.storage.older.continuation import NormalTurns
from bestline.terms.axes import Axes
from bestline.terms.interaction import Interaction
from bestline.terms.line import Level, Line
from bestline.terms.monotone import Monotone, lifted
from bestline.terms.noise import Noise
from bestline.terms.season import Season
from bestline.terms.smooth import Smooth
from bestline.terms.term_list import TermList
from bestline.terms.trend import Trend
from bestline.terms.warping import Warping
from bestline.zoo.base import Values

_FAMILIES: dict[type, Any] = {type(each): each for each in (Student(4), BetaBinomial(1e-4), NegativeBinomial(1e-4))}


def _terms(data: Observations, arrays: Values) -> TermList:
    own = {name.removeprefix("design_curve_"): values for name, values in arrays.items()}
    counts = own["owner"].astype(int), own["orders"].astype(int)
    scales = own["centre"], own["scale"], own["to_orthogonal"]
    axes = Axes(data.names, data.labels, rebuild(Warping, own, "warping_"), *counts, *scales)
    curved = np.flatnonzero(own["is_curved"])
    terms = [
        Level(axes),
        Line(axes),
        Trend(axes, curved),
        Smooth(axes, curved, own["knots"], 0.75, own["noise_tilt"], data.is_blurred),
        Interaction(axes, own["products"]),
        Season(axes, np.pad(own["seasons"], [(0, 0), (0, 1)])),
    ]
    if "monotone_columns" in own:
        names = "columns", "directions", "slack", "falls", "additive", "polynomials", "rises", "is_case"
        tables: Any = {name: own[f"monotone_{name}"] for name in names}
        terms.append(Monotone(axes, **tables, is_warped=bool(len(curved))))
    beyond = NormalTurns(own["reach"], float(own["turning"]))
    return TermList(tuple(terms), own["means"], beyond)


def converted(data: Observations, arrays: Values, values: Values, *, is_straight: bool) -> BasisPosterior:
    curve = _terms(data, arrays)
    design = Design(curve, rebuild(Noise, arrays, "design_noise_"), arrays["design_centre"], arrays["design_unit"])
    frame = ModelFrame(data, design)
    point = frame.standardised(values)
    for name in (name for name in point if name.endswith("_slope_sd")):  # These were per sd of the input.
        point[name] *= frame.units[name] / design.unit
    if curve.monotone:
        tables = curve.monotone.arrays(0, curve.means) | {"turn": 0.7 * curve.beyond.share}
        point["weights"] = np.array([lifted(np, tables, *pair)[0] for pair in zip(point["weights"], point["turns"])])
    effects = tuple(SerialSpec(e.time_unit) if isinstance(e, SerialSpec) else e for e in frame.scatter.effects)
    scatter = replace(frame.scatter, family=_FAMILIES.get(type(frame.family), frame.family), effects=effects)
    summary = rebuild(Summary, arrays, "summary_") if "summary_exact" in arrays else None
    return BasisPosterior(data, design, scatter, point, summary, is_straight)
