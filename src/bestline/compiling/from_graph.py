"""A PyMC model's log density and its gradient, as a tape for any data set.

`nutpie.compile_pymc_model` compiles each model as a whole, which takes half a minute or more. A tape runs the same
graph by steps that were compiled once for all models.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.utils import local_check_parameter_to_ninf_switch, local_remove_check_parameter
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable, ViewOp
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph import (
    Apply,
    FunctionGraph,
    graph_inputs,
    graph_replace,
    node_rewriter,
    rewrite_graph,
)
from pytensor.graph.rewriting.basic import out2in

from bestline.basics.progress import step
from bestline.basics.threads import graphs
from bestline.compiling import machine
from bestline.compiling.density import Density
from bestline.compiling.interpreter import Function, interpreted
from bestline.compiling.operations import written
from bestline.compiling.tape import Tape, Tensor

_COMPILED: dict[Hashable, "Compiled"] = {}


@dataclass(frozen=True)
class Compiled:
    """`data` has each container's type. `free` has each random variable's name, and that of its coordinates."""

    data: dict[str, str]
    free: dict[str, str]
    # The rank of each variable whose value the density also gives.
    reported: dict[str, int]
    # From the coordinates and the data to the log density, its gradient and the reported variables.
    graph: FunctionGraph
    nodes: list[Apply]
    start: Callable[[], Function]


def compiled_once(key: Hashable, build: Callable[[], pm.Model]) -> Compiled:
    """`key` must tell apart any two graphs that differ by more than their `pm.Data`."""
    with graphs():
        if key not in _COMPILED:
            with step("Building the model"):
                _COMPILED[key] = _compile(build())
        return _COMPILED[key]


def initial_point(compiled: Compiled, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Where PyMC would start each random variable, in the sampler's coordinates."""
    return dict(zip(compiled.free, compiled.start()(*(np.asarray(arrays[name]) for name in compiled.data))))


def on_data(compiled: Compiled, given: Mapping[str, Any], starts: Mapping[str, np.ndarray], hidden: int = 0) -> Density:
    """`starts` gives each random variable its shape. The draws of the last `hidden` of them are not kept."""
    ordered = [starts[name] for name in compiled.free]
    tape = Tape(sum(map(np.size, ordered)))
    parts = np.split(tape.position.index, np.cumsum([np.size(start) for start in ordered])[:-1])
    inputs: list = [Tensor(0, part.reshape(np.shape(start))) for part, start in zip(parts, ordered)]
    inputs += [np.array(given[name], dtype, order="C", copy=None) for name, dtype in compiled.data.items()]
    values = dict(zip(compiled.graph.inputs, inputs))

    def value(variable: Any) -> Any:
        return values[variable] if variable in values else np.asarray(variable.data)

    with graphs():
        for node in compiled.nodes:
            values.update(zip(node.outputs, written(tape, node, list(map(value, node.inputs)))))
    outputs = list(map(value, compiled.graph.outputs))
    reported = outputs[1 + len(ordered) :]
    table, arrays = tape.finished(outputs[: 1 + len(ordered)], reported)
    shapes = {name: each.shape for name, each in zip(compiled.reported, reported)}
    return Density(machine.run, table, arrays, dict(zip(compiled.free.values(), ordered)), shapes, hidden)


@node_rewriter([ViewOp])
def _unnamed(_: Any, node: Apply) -> list | None:
    """A `Deterministic`'s name keeps equal parts of the graph from merging, so each would be differentiated apart."""
    return node.inputs if type(node.op) is ViewOp else None


@node_rewriter([OpFromGraph])
def _inlined(_: Any, node: Apply) -> list:
    return inline_ofg_node(node)


def _compile(model: pm.Model) -> Compiled:
    free = model.value_vars
    data = {variable.name: variable.type(variable.name) for variable in model.data_vars}
    inputs = list(data.values())

    def detached(outputs: list) -> list:
        # By name, because some of PyMC's graphs hold copies of the data containers.
        containers = [variable for variable in graph_inputs(outputs) if isinstance(variable, SharedVariable)]
        return graph_replace(
            outputs, {variable: data[variable.name] for variable in containers if variable.name in data}
        )

    def start() -> Function:
        with graphs():
            options = {"rvs_to_transforms": model.rvs_to_transforms, "initval_strategies": {}}
            point = make_initial_point_expression(free_rvs=model.free_RVs, return_transformed=True, **options)
            return interpreted(inputs, detached(point))

    reported = [*model.free_RVs, *model.deterministics]
    outputs = detached([model.logp(), *model.replace_rvs_by_values(reported)])
    checks = local_check_parameter_to_ninf_switch if model.check_bounds else local_remove_check_parameter
    logp, *values = rewrite_pregrad(rewrite_graph(outputs, include=(), custom_rewrite=out2in(_unnamed, checks)))
    graph = FunctionGraph([*free, *inputs], [logp, *pt.grad(logp, free), *values], clone=True)
    # The data's shapes agree as they are made, and the checks on that would be half of the graph.
    rewrites = "ShapeOpt", "canonicalize", "stabilize", "specialize", "local_remove_all_assert"
    rewrite_graph(graph, include=rewrites, exclude=("cxx_only",), custom_rewrite=out2in(_inlined))
    return Compiled(
        {variable.name: variable.dtype for variable in inputs},
        {variable.name: value.name for variable, value in zip(model.free_RVs, free)},
        {variable.name: variable.ndim for variable in reported},
        graph,
        graph.toposort(),
        cache(start),
    )
