"""Cut a variable out of a user's PyMC model, as a function of its inputs and of one draw from its trace."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.abstract import MeasurableOp
from pymc.model.fgraph import clone_model
from pymc.pytensorf import reseed_rngs
from pytensor.graph import clone_replace, graph_inputs
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from bestline.basics.errors import InputError
from bestline.basics.threads import graphs


class Cut:
    """`variable` with the `known` variables set from draws, and each container by an affine map of the inputs."""

    def __init__(
        self, model: pm.Model, variable: Any, columns: Mapping[str, np.ndarray], known: Mapping[str, np.ndarray]
    ) -> None:
        self._name, self._columns = variable.name, columns
        self._containers = [model[name] for name in columns]
        reached = set(ancestors([variable], blockers=[model[name] for name in known]))
        used = [model[name] for name in known if model[name] in reached]
        self._known = [np.asarray(known[v.name], v.dtype) for v in used]
        self.takes = [container.name for container in self._containers if container in reached]
        self.is_random = any(v.owner and isinstance(v.owner.op, MeasurableOp) for v in reached - set(used))
        inputs = {v: v.type() for v in [*self._containers, *used]}
        lengths = {
            model.dim_lengths[dims[0]]: inputs[container].shape[0]
            for container in self._containers
            if (dims := model.named_vars_to_dims.get(container.name)) and dims[0] in model.dim_lengths
        }
        output = clone_replace(variable, lengths | inputs, rebuild_strict=False)
        self._rngs = [v for v in graph_inputs([output]) if isinstance(v.type, RandomType)]
        self._function = pm.compile(list(inputs.values()), output, random_seed=0, on_unused_input="ignore")

    def __call__(self, x: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        arrays = []
        for container, affine in zip(self._containers, self._columns.values()):
            values = (x @ affine[:-1] + affine[-1])[:, slice(None) if container.ndim == 2 else 0]
            if not container.dtype.startswith("float") and np.any(values != values.astype(container.dtype)):
                raise InputError(
                    f"pm.Data {container.name!r} holds {container.dtype} values, so it cannot take these inputs. "
                    "Make it of floats, or give the target as rows of whole numbers."
                )
            arrays.append(np.ascontiguousarray(values, container.dtype))
        with graphs():
            reseed_rngs(self._rngs, int(rng.integers(2**31)))
            try:
                outputs = np.array([self._function(*arrays, *(v[s, ...] for v in self._known)) for s in draws], float)
            except (ValueError, IndexError, AssertionError, TypeError) as error:
                raise self._misshapen(str(error).splitlines()[0]) from error
        if outputs.shape[1:] not in {(len(x),), (len(x), 1)}:
            raise self._misshapen(f"it has shape {outputs.shape[1:]} for {len(x)} rows")
        return outputs.reshape(len(draws), len(x))

    def _misshapen(self, symptom: str) -> InputError:
        return InputError(
            f"{self._name!r} cannot be evaluated at new inputs ({symptom}). It needs one value for each row of "
            f"{', '.join(self._columns)}, and no other data of that length. For pm.gp.Marginal or pm.gp.Latent, "
            'add gp.conditional("f", pm.Data("x_new", ...)), and name that container in inputs.'
        )


def following(observed: Any, f: Any) -> Any:
    """An observed variable that is as long as f, not as its data."""
    return change_dist_size(observed, f.shape[:1])


def copy_of(model: pm.Model) -> pm.Model:
    """With data of its own. PyMC will not clone a model that has initial values, which nothing here needs."""
    bare = object.__new__(type(model))
    vars(bare).update(vars(model))
    bare.rvs_to_initial_values = dict.fromkeys(model.rvs_to_initial_values)
    return clone_model(bare)
