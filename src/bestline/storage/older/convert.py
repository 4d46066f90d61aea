"""From what formats 1 to 3 hold to the current description and record of f."""

from typing import Any

import numpy as np

from bestline import zoo
from bestline.basics.records import rebuild
from bestline.data.observations import Observations
from bestline.inference.result import Draws
from bestline.linalg.table import Scaling, Table
from bestline.posterior.contracts import Posterior
from bestline.storage.hdf import Contents
from bestline.storage.older import cosines, radial
from bestline.storage.older.first_kernel import FirstKernel
from bestline.storage.older.process import ShapedPosterior
from bestline.storage.older.second_kernel import SecondKernel
from bestline.zoo.base import Values

# Format 1's names for a kernel model's numbers.
_COMPRESSION = ("coupling", "row_factor", "checked_rows", "checked_basis", "missed_share")
_KERNEL_NAMES = {
    "table_x": "x_exact",
    "table_y": "y_exact",
    "table_errors": "errors",
    **{f"table_leftover_{name}": f"leftover_{name}" for name in ("rows", "squares", "error")},
    **{f"scaling_{name}": name for name in ("x_centre", "x_scale", "y_centre", "y_scale")},
}
_INCIDENTAL = (
    *("weights", "weight_sd", "log_nonlinearity", "log_sizes", "turns", "local_size", "noise_coefficients"),
    *("group2_effects", "group3_effects"),
)


def upgraded(contents: Contents, description: dict[str, Any]) -> tuple[dict[str, Any], Values]:
    """The description, but for f, and the model's numbers, as the current format has them."""
    empty = {name: np.zeros(shape) for name, shape in description["empty_model_data"].items()}
    arrays = contents.groups["model_data"] | empty
    if "model_version" not in description:
        description, arrays = _from_format_1(description, arrays)
    layout = {"labels": contents.labels, "fixed": tuple(contents.groups["constant_data"])}
    layout["incidental"] = ("rotated_weights", "noise_factor")
    if description["model_version"] == 3:
        layout |= {"incidental": _INCIDENTAL, "untraced": ("weight_sd", "local_size")}
        # `general` was then another name for the default.
        description = description | {"model": description["model"].replace("general", "adaptive")}
    structure = description.get("structure", {})
    # Only the first grouping's labels were kept.
    others = contents.groups["table"].get("other_groups", np.zeros((0, 0))).T
    defaults = {
        "structure": structure,
        "group_labels": [],
        "other_group_labels": [list(map(str, range(int(codes.max()) + 1))) for codes in others],
        "grouping_names": [structure["groups"]] if structure.get("groups") else [],
    }
    return defaults | description | {"layout": layout}, arrays


def _from_format_1(description: dict[str, Any], arrays: Values) -> tuple[dict[str, Any], Values]:
    """It had no model versions and no codes for warnings."""
    warnings = [
        ["rows-left-out" if text[0].isdigit() else "look-alike-categories", text] for text in description["warnings"]
    ]
    if "coupling" in arrays:
        names = _KERNEL_NAMES | {f"table_compression_{n}": n for n in _COMPRESSION if arrays["coupling"].size}
        arrays = arrays | {new: arrays.get(old, np.zeros(0)) for new, old in names.items()}
    else:
        arrays = {"y_scale": arrays["noise_sd_unit"]} | arrays
    return description | {"model_version": 1, "warnings": warnings, "reading": {"remarks": []}}, arrays


def records(description: dict[str, Any], data: Observations, arrays: Values, draws: Draws) -> tuple[Posterior, Any]:
    """That of f, and what the model prepared if today's model can still use it."""
    name, version = description["model"], description["model_version"]
    if version == 3:
        return radial.converted(data, arrays, draws.values, is_straight=name == "straight"), None
    if name in {"general", "straight"}:
        return cosines.converted(data, arrays, draws.values, is_straight=name == "straight"), None
    if name == "adaptive":
        return _shaped(data, arrays, _distinct(draws, list(draws.values)), version), None
    # These three are textbook algebra, with no constant of their own.
    model: Any = zoo.MODELS[name].from_settings(description["model_settings"])
    prepared = rebuild(model.data_type, arrays)
    units = model.units(prepared)
    hyper = {name: v.reshape(len(v), *units[name].shape) for name, v in _distinct(draws, list(units)).items()}
    return model.posterior(data, prepared, draws.values | hyper), prepared


def _distinct(draws: Draws, names: list[str]) -> Values:
    """An optimised fit's one value of each hyperparameter was repeated for every draw."""
    varies = draws.statistics or any(np.any(draws.values[name] != draws.values[name][0]) for name in names)
    return {name: draws.values[name][: None if varies else 1] for name in names}


def _shaped(data: Observations, arrays: Values, values: Values, version: int) -> ShapedPosterior:
    table, scaling = rebuild(Table, arrays, "table_"), rebuild(Scaling, arrays, "scaling_")
    vectors = ("length_scale", "growth_tilt", "noise_tilt", "curve_tilt", "noise_factor")
    hyper = {name: v.reshape(len(v), v[0].size) if name in vectors else v for name, v in values.items()}
    hyper["noise_sd"] = hyper["noise_sd"] / scaling.y_scale
    hyper["length_scale"] = hyper["length_scale"] / scaling.x_scale
    errors = np.zeros(len(data)) if data.errors is None else data.errors
    kernel: Any
    if version == 1:
        hyper["length_scale"] /= np.sqrt(len(table.x))
        kernel = FirstKernel(hyper, arrays["x_low"], arrays["x_high"])
    else:
        names = ("low", "high", "even_centre", "even_width", "even_mean", "even_sd", "typical_error")
        kernel = SecondKernel(hyper, *(arrays[name] for name in names))
        errors = np.hypot(errors, _tie_errors(data))
    row_factor = arrays.get("table_compression_row_factor", np.ones(len(data)))
    return ShapedPosterior(data, table, scaling, kernel, hyper["noise_sd"], errors, row_factor)


def _tie_errors(data: Observations) -> np.ndarray:
    """The second default model gave responses that tie a share of the scatter about a line."""
    from bestline.data.spread import is_common

    x = (data.x - data.x.mean(axis=0)) / data.x.std(axis=0)
    scatter = np.std(data.y - x @ np.linalg.lstsq(x, data.y - data.y.mean())[0])
    return 0.3 * scatter * is_common(data.y)
