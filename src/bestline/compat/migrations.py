"""Bring what an older format holds up to the current one."""

from typing import Any

import numpy as np

_COMPRESSION = ("coupling", "row_factor", "checked_rows", "checked_basis", "missed_share", "misses_a_feature")
_KERNEL_NAMES = {
    "table_x": "x_exact",
    "table_y": "y_exact",
    "table_errors": "errors",
    **{f"table_leftover_{name}": f"leftover_{name}" for name in ("rows", "squares", "error")},
    **{f"table_leftover_{name}": f"noise_{name}" for name in ("centre", "pull", "curvature")},
    **{f"scaling_{name}": name for name in ("x_centre", "x_scale", "y_centre", "y_scale")},
}


def from_format_1(
    description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Format 1 had no model versions and no codes for warnings, and named the model's numbers otherwise."""
    warnings = [
        ["rows-left-out" if text[0].isdigit() else "look-alike-categories", text] for text in description["warnings"]
    ]
    if "coupling" in arrays:
        names = _KERNEL_NAMES | {f"table_compression_{n}": n for n in _COMPRESSION if arrays["coupling"].size}
        # A whole table with even noise had no terms for the noise's shape.
        arrays = arrays | {new: arrays.get(old, np.zeros(0)) for new, old in names.items()}
    else:
        arrays = {"y_scale": arrays["noise_sd_unit"]} | arrays
    return description | {"model_version": 1, "warnings": warnings, "reading": {"remarks": []}}, arrays
