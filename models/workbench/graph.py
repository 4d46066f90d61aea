"""What the walk-through does with a script's PyMC model: sample it, and read its log densities."""

import sys
from functools import lru_cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.model.transform.conditioning import remove_value_transforms
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.compile.ops import wrap_py
from pytensor.graph.traversal import ancestors

from bestline.compiling.own_graph import copy_of


def features_at(features, inputs):
    """A NumPy function from a matrix of inputs to a matrix of features, as a tensor that follows new inputs."""

    @lru_cache(1)  # Every draw asks for the same inputs.
    def remembered(values):
        return np.array(features(np.frombuffer(values).reshape(-1, inputs.shape[1])), float)

    @wrap_py([pt.dmatrix], [pt.dmatrix])
    def evaluated(x):
        return remembered(x.tobytes()).copy()

    model = pm.modelcontext(None)
    return evaluated(model["x"] if "x" in model.named_vars else pm.Data("x", np.asarray(inputs, float)))


def sampled(model):
    """All that is random, but for a GP's conditional, which explains no data and would only slow the sampler."""
    explains = set(ancestors([*model.observed_RVs, *model.potentials]))
    return [variable for variable in model.free_RVs if variable in explains or variable.name != "f"]


def sample(model, fixed, starts, target_accept, **options):
    """By NUTS, with any variables `fixed`. The trace has the deterministics too, but for f."""
    names = [variable.name for variable in sampled(model) + model.deterministics if variable.name not in {"f", *fixed}]
    starts = {v.name: start for v, start in model.rvs_to_initial_values.items()} | starts
    starts = {name: start for name, start in starts.items() if start is not None and name in names}
    if model["f"] in model.free_RVs:
        fixed = fixed | {"f": np.zeros(len(model["x"].get_value()))}
    model = freeze_dims_and_data(pm.do(copy_of(model), fixed))
    if not model.free_RVs:
        coords = {"chain": range(options["chains"]), "draw": range(options["draws"])}
        return xr.DataTree.from_dict({"posterior": xr.Dataset(coords=coords)})
    if model.continuous_value_vars == model.value_vars:
        options |= {"nuts_sampler": "nutpie", "nuts": {"target_accept": target_accept, "adaptation": "low_rank"}}
    return pm.sample(model=model, initvals=starts or None, var_names=names, progressbar=sys.stderr.isatty(), **options)


def log_density(model, names, values):
    """The sum of these variables' log densities and potentials, for each draw in `values`."""
    plain = remove_value_transforms(copy_of(model))
    # Compiling to machine code would take longer than these few thousand calls.
    inputs = [plain.rvs_to_values[variable] for variable in plain.free_RVs if variable.name in values]
    total = plain.logp([plain[name] for name in names])
    function = pm.compile(inputs, total, mode="FAST_COMPILE", on_unused_input="ignore")
    return np.array([function(*point) for point in zip(*(values[value.name] for value in inputs))])
