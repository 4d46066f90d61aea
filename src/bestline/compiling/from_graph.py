"""A PyMC model's log density as a C function, compiled once for every data set.

`nutpie.compile_pymc_model` fixes the parameters' shapes and rebuilds its wrappers in every process.
Here shapes and data arrive at run time, through a table of addresses, and the wrapper is cached on disk.
"""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from itertools import batched, count
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from nutpie.compile_pymc import address_as_void_pointer
from pymc.initial_point import make_initial_point_expression
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.compile.ops import ViewOp
from pytensor.graph import graph_inputs, graph_replace, vectorize_graph
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS, compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit

from bestline.basics.threads import graphs
from bestline.compiling.density import RECOVERABLE, SIGNATURE, Density
from bestline.compiling.interpreter import Function, interpreted

_COMPILED: dict[Hashable, "Compiled"] = {}


@dataclass(frozen=True)
class Compiled:
    data_names: list[str]
    # The random variables, and the sampler's coordinates for them.
    random_names: list[str]
    free_names: list[str]
    reported_names: list[str]
    density: Any
    start: Function
    report: Function


def compiled_once(key: Hashable, build: Callable[[], pm.Model]) -> Compiled:
    """`key` must tell apart any two graphs that differ by more than their `pm.Data`."""
    with graphs():
        if key not in _COMPILED:
            _COMPILED[key] = _compile(build())
        return _COMPILED[key]


def on_data(compiled: Compiled, given: Mapping[str, np.ndarray], unstandardised: Collection[str]) -> Density:
    """The `unstandardised` random variables start where PyMC would put them, and the others at zero."""
    arrays = [np.array(given[name], float, order="C") for name in compiled.data_names]
    starts = [s * (n in unstandardised) for n, s in zip(compiled.random_names, compiled.start(*arrays))]
    offsets = np.cumsum([0, *map(np.size, starts)])
    entries = [(8 * offset, *np.shape(start)) for offset, start in zip(offsets, starts)]
    entries += [(array.ctypes.data, *array.shape) for array in arrays]

    def reported(free: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(compiled.reported_names, compiled.report(*free.values(), *arrays)))

    table = np.array([number for entry in entries for number in entry], np.int64)
    return Density(compiled.density, table, arrays, dict(zip(compiled.free_names, starts)), reported)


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

    logp = rewrite_pregrad(detached([model.logp()])[0])
    function = pm.compile([*free, *inputs], [logp, *pt.grad(logp, free)], mode="NUMBA", on_unused_input="ignore")
    starts = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies={},
        return_transformed=True,
    )
    stacked = {variable: pt.tensor(shape=(None, *variable.type.shape)) for variable in free}
    # A deterministic is a named view, which would be vectorised by a Python loop.
    values = [v.owner.inputs[0] if isinstance(v.owner.op, ViewOp) else v for v in model.deterministics]
    reported = vectorize_graph(detached(model.replace_rvs_by_values(values)), stacked)
    return Compiled(
        [variable.name for variable in inputs],
        [variable.name for variable in model.free_RVs],
        [variable.name for variable in free],
        [variable.name for variable in model.deterministics],
        _wrap(function, len(free)),
        interpreted(inputs, detached(starts)),
        interpreted([*stacked.values(), *inputs], reported),
    )


def _wrap(function: pytensor.compile.Function, free_count: int) -> Any:
    """The C function that nutpie calls: (size, position, gradient, log density, table) to an error code."""
    slots, arguments = count(), []
    for position, variable in enumerate(function.maker.fgraph.inputs):
        address = f"{'position + ' if position < free_count else ''}table[{next(slots)}]"
        shape = "".join(f"table[{next(slots)}], " for _ in range(variable.ndim))
        arguments.append(f"carray(pointer({address}), ({shape}), np.float64)")
    # Numba cannot read the bytecode that Python makes for a call with over thirty arguments.
    groups = " + ".join(f"({', '.join(group)},)" for group in batched(arguments, 20))
    gradients = "".join(f"g{k}, " for k in range(free_count))
    source = f"""
def density(size, position, gradient, value, table_address):
    table = carray(pointer(table_address), ({next(slots)},), np.int64)
    out = carray(pointer(gradient), (size,), np.float64)
    try:
        logp, {gradients} = graph(*({groups}))
    except Exception:
        return {RECOVERABLE}
    at = 0
"""
    for k, variable in enumerate(function.maker.fgraph.inputs[:free_count]):
        # Not `.flat`, which reads freed memory for a scalar.
        numbers = f"g{k}" if variable.ndim else f"(g{k}.item(),)"
        source += f"    for number in {numbers}:\n        out[at] = number\n        at += 1\n"
    source += f"""
    total = carray(pointer(value), (1,), np.float64)[0] = logp.item()
    for number in out:
        total += number
    return 0 if np.isfinite(total) else {RECOVERABLE}
"""
    graph = function.vm.jit_fn.py_func
    graph_key = CACHED_SRC_FUNCTIONS.get(graph)
    key = graph_key and sha256((graph_key + source).encode()).hexdigest()
    scope = {"np": np, "carray": numba.carray, "pointer": address_as_void_pointer, "graph": numba_njit(graph)}
    wrapper = compile_numba_function_src(source, "density", {"__name__": __name__, **scope}, cache_key=key)
    return numba.cfunc(SIGNATURE, cache=key is not None)(wrapper)
