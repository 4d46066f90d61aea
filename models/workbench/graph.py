"""A script's PyMC model, read from its graph: which variable is f, what is sampled, and the log densities."""

import sys
from functools import cached_property, lru_cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.model.transform.conditioning import do, remove_value_transforms
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.compile.ops import wrap_py
from pytensor.graph import clone_replace
from pytensor.graph.traversal import ancestors

from bestline import InputError
from bestline.compiling.own_graph import copy_of


class LeftOut(Exception):
    """A table or plot does not apply to this model. The message says why."""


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


def depends(outputs, variables):
    return not set(variables).isdisjoint(ancestors(outputs))


def interpreted(inputs, outputs):
    """Compiling to machine code would take longer than the few thousand calls that these functions get."""
    return pm.compile(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore", random_seed=0)


def without_scores(model):
    """A copy in which the default model's weights and effects are their own coordinates, as a `pm.Normal` is."""
    model = copy_of(model)
    scored = [v for v, transform in model.rvs_to_transforms.items() if transform and transform.name == "scores"]
    return remove_value_transforms(model, scored) if scored else model


class Densities:
    """Functions of a point, which lists the `sampled` variables' values in the sampler's coordinates."""

    def __init__(self, model, sampled):
        self.model, self.sampled = model, sampled
        self.values = [model.rvs_to_values[variable] for variable in sampled]
        transforms = [model.rvs_to_transforms[variable] for variable in sampled]
        free = [t.forward(v, *v.owner.inputs) if t else v.copy() for v, t in zip(sampled, transforms)]
        self._forward = interpreted(sampled, free)

    def points(self, trace):
        """One for each draw, chain by chain."""
        arrays = [np.concatenate(trace["posterior"][v.name].to_numpy()).astype(v.dtype) for v in self.sampled]
        shapes = [v.type.shape if None not in v.type.shape else a.shape[1:] for v, a in zip(self.sampled, arrays)]
        count = trace["posterior"].sizes["chain"] * trace["posterior"].sizes["draw"]
        return [self._forward(*(a[k].reshape(shape) for a, shape in zip(arrays, shapes))) for k in range(count)]

    def logp(self, variables, jacobian=False):
        return self.model.logp(variables, jacobian=jacobian) if variables else pt.zeros(())

    @cached_property
    def joint(self):
        return interpreted(self.values, self.logp([*self.sampled, *self.model.observed_RVs, *self.model.potentials]))


class Graph(Densities):
    """`x` is the `pm.Data` of the inputs, and `y` the observed variable that holds the response, if one does."""

    def __init__(self, written, inputs, y):
        self.written, model = written, without_scores(written)
        containers = [v for v in model.data_vars if _holds(v.get_value(), inputs)]
        explains = set(ancestors([*model.observed_RVs, *model.potentials]))
        # A GP's conditional explains no data, and would only slow the sampler.
        self.conditionals = [v for v in model.free_RVs if v not in explains and depends([v], containers)]
        self.f = _find_f(model, [v for v in [*model.deterministics, *self.conditionals] if depends([v], containers)])
        if len(containers := [v for v in containers if depends([self.f], [v])]) != 1:
            raise InputError(f'{self.f.name!r} must be computed from one pm.Data("x", inputs), of the inputs as given.')
        self.x, self.inputs = containers[0], inputs
        seen = {v: model.rvs_to_values[v].eval(mode="FAST_COMPILE") for v in model.observed_RVs}
        self.y = next((v for v, values in seen.items() if values.ndim == 1 and _holds(values, y)), None)
        self.observed = y
        super().__init__(model, [v for v in model.free_RVs if v not in self.conditionals])

    def response(self):
        if self.y is None:
            raise LeftOut("No observed variable holds y as it was given, with a value for each row.")
        return self.y

    def at(self, x, outputs):
        """`outputs` at other inputs, in terms of a point."""
        new = pt.as_tensor(x if self.x.ndim == 2 else x[:, 0])
        return clone_replace(self.model.replace_rvs_by_values(outputs), {self.x: new}, rebuild_strict=False)

    def sample(self, seed, size):
        if not self.sampled:
            coords = {"chain": range(size["chains"]), "draw": range(size["draws"])}
            return xr.DataTree.from_dict({"posterior": xr.Dataset(coords=coords)})
        starts = {v.name: start for v, start in self.written.rvs_to_initial_values.items() if start is not None}
        model = do(copy_of(self.written), {v.name: np.zeros(len(self.observed)) for v in self.conditionals})
        # A dense mass matrix pays for correlated weights, but not for hundreds of random effects.
        adaptation = "low_rank" if sum(np.prod([n or 1 for n in v.type.shape]) for v in self.sampled) < 25 else "diag"
        nuts = {"nuts_sampler": "nutpie", "nuts": {"target_accept": 0.9, "adaptation": adaptation}}
        return pm.sample(
            model=freeze_dims_and_data(model),
            random_seed=seed,
            initvals=starts or None,
            var_names=[v.name for v in self.sampled],
            progressbar=sys.stderr.isatty(),
            **({} if any(v.dtype.startswith("int") for v in self.sampled) else nuts),
            **size,
        )


def _holds(values, given):
    """To within the rounding of a response that was standardised and then put back."""
    slack = 1e-9 * np.ptp(given, axis=0)
    return np.size(values) == given.size and bool(np.all(np.abs(np.reshape(values, given.shape) - given) <= slack))


def _find_f(model, following):
    if "f" in model.named_vars:
        return model["f"]
    last = [v for v in following if not depends([other for other in following if other is not v], [v])]
    if len(last) != 1:
        raise InputError('Name the mean response "f", and compute it from pm.Data("x", inputs).')
    return last[0]
