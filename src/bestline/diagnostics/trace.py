"""`Fit.trace`: the draws, with every group that ArviZ and PyMC look for."""

from typing import Any

import numpy as np
import xarray as xr

from bestline.basics.threads import single_blas_thread
from bestline.diagnostics.exact import log_priors
from bestline.diagnostics.predictive import as_recorded, loo_tree
from bestline.diagnostics.trees import SAMPLE, sampled_tree
from bestline.inference.result import ZooResult
from bestline.zoo.classic.closed_form import ClosedFormModel

_MOST_PANELS = 200


def _make_room(posterior: Any) -> None:
    """PyMC predicts from the weights in the trace, but ArviZ refuses to plot more variables than its limit."""
    from arviz_base import rcParams

    panels = sum(variable[0, 0].size for variable in posterior.values())
    if (limit := rcParams["plot.max_subplots"]) is not None:
        rcParams["plot.max_subplots"] = max(limit, min(panels, _MOST_PANELS))


@single_blas_thread
def full_tree(result: ZooResult) -> Any:
    settings = result.settings
    checked = loo_tree(result)
    groups = {name: node.to_dataset() for name, node in sampled_tree(result).children.items()}

    def by_draw(variables: dict[str, np.ndarray]) -> dict[str, Any]:
        return {name: (SAMPLE, values.reshape(settings.chains, -1)) for name, values in variables.items()}

    extras = {}
    if isinstance(result.model, ClosedFormModel) and result.has_prior:
        extras = result.model.for_pymc(settings.total, settings.rng("PyMC"))
    layout = result.draws.layout
    posterior = groups["posterior"].assign(by_draw(extras))
    data = result.observations
    incidental = [name for name in layout.incidental if name in posterior and name not in layout.untraced]
    groups["posterior"] = posterior[[*(name for name in posterior if name not in layout.incidental), *incidental]]
    if "weights" in incidental:
        _make_room(groups["posterior"])
    groups["observed_data"] = groups["observed_data"].assign(y=("row", as_recorded(data, data.y)))
    # Groups, or a large table's sample of rows, must line up with an observed variable of their own.
    rows = checked["observed_data"].sizes.get("row")
    is_whole = rows == len(result.observations)
    names = {} if is_whole else {"y": "y_checked", "row": "checked_row"} if rows else {"y": "y_group"}
    for group in ("log_likelihood", "posterior_predictive"):
        groups[group] = checked[group].to_dataset().rename(names)
    if not is_whole:  # As a coordinate the whole response can still be read, and ArviZ passes over it.
        sample = checked["observed_data"].to_dataset().rename(names)
        groups["observed_data"] = groups["observed_data"].set_coords("y").assign(sample)
    if priors := log_priors(result, in_units=True):
        groups["log_prior"] = xr.Dataset(by_draw(priors), groups["sample_stats"].coords)
    return xr.DataTree.from_dict(groups)
