"""A PyMC model's log density as a C function, compiled once for every data set.

`nutpie.compile_pymc_model` fixes the parameters' shapes and rebuilds its wrappers in every process.
Here shapes and data arrive at run time, through a table of addresses, and the wrapper is cached on disk.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cache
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
from pytensor.compile import SharedVariable, get_mode
from pytensor.graph import graph_inputs, graph_replace
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS, compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit

from bestline.basics.progress import step
from bestline.basics.threads import graphs
from bestline.compiling.density import RECOVERABLE, SIGNATURE, Density
from bestline.compiling.interpreter import Function, interpreted
from bestline.compiling.jitted import for_gradient

_COMPILED: dict[Hashable, "Compiled"] = {}


@dataclass(frozen=True)
class Compiled:
    """`data` has each container's type. `free` has each random variable's name, and that of its coordinates."""

    data: dict[str, str]
    free: dict[str, str]
    # The rank of each variable whose value the density also gives.
    reported: dict[str, int]
    density: Any
    start: Callable[[], Function]


def compiled_once(key: Hashable, build: Callable[[], pm.Model]) -> Compiled:
    """`key` must tell apart any two graphs that differ by more than their `pm.Data`."""
    with graphs():
        if key not in _COMPILED:
            with step("Compiling the model, which is slow only once on a machine"):
                _COMPILED[key] = _compile(build())
        return _COMPILED[key]


def initial_point(compiled: Compiled, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Where PyMC would start each random variable, in the sampler's coordinates."""
    return dict(zip(compiled.free, compiled.start()(*(np.asarray(arrays[name]) for name in compiled.data))))


def on_data(compiled: Compiled, given: Mapping[str, Any], starts: Mapping[str, np.ndarray], hidden: int = 0) -> Density:
    """`starts` gives each random variable its shape. The draws of the last `hidden` of them are not kept."""
    arrays = [np.array(given[name], dtype, order="C", copy=None) for name, dtype in compiled.data.items()]
    ordered = [starts[name] for name in compiled.free]
    offsets = np.cumsum([0, *map(np.size, ordered)])
    entries = [(8 * offset, *np.shape(start)) for offset, start in zip(offsets, ordered)]
    entries += [(array.ctypes.data, *array.shape) for array in arrays]
    table = np.array([number for entry in entries for number in entry], np.int64)
    return Density(
        compiled.density, table, arrays, dict(zip(compiled.free.values(), ordered)), compiled.reported, hidden
    )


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
    logp, *values = for_gradient(outputs)
    outputs = [pytensor.Out(output, borrow=True) for output in (logp, *pt.grad(logp, free), *values)]
    # The data's shapes agree as they are made, and the checks on that would be half of the graph.
    mode = get_mode("NUMBA").including("local_remove_all_assert")
    function = pm.compile([*free, *inputs], outputs, mode=mode, on_unused_input="ignore")
    return Compiled(
        {variable.name: variable.dtype for variable in inputs},
        {variable.name: value.name for variable, value in zip(model.free_RVs, free)},
        {variable.name: variable.ndim for variable in reported},
        _wrap(function, len(free)),
        cache(start),
    )


def _wrap(function: pytensor.compile.Function, free_count: int) -> Any:
    """The C function that nutpie calls: (size, position, gradient, log density, table) to an error code.

    Given room past the gradient, it goes on with the reported variables, and puts their lengths after the density.
    """
    slots = count()
    arguments = []
    for position, variable in enumerate(function.maker.fgraph.inputs):
        # The sampler's position is in double precision, even where a user's prior is not.
        base, dtype = ("position + ", "float64") if position < free_count else ("", variable.dtype)
        address = f"{base}table[{next(slots)}]"
        shape = "".join(f"table[{next(slots)}], " for _ in range(variable.ndim))
        arguments.append(f"carray(pointer({address}), ({shape}), np.{dtype})")
    # Numba cannot read the bytecode that Python makes for a call with over thirty arguments.
    groups = " + ".join(f"({', '.join(group)},)" for group in batched(arguments, 20))
    outputs = function.maker.fgraph.outputs[1:]
    source = f"""
def density(size, position, gradient, value, table_address):
    table = carray(pointer(table_address), ({next(slots)},), np.int64)
    out = carray(pointer(gradient), (size,), np.float64)
    totals = carray(pointer(value), ({len(outputs) + 1},), np.float64)
    try:
        logp, {"".join(f"g{k}, " for k in range(len(outputs)))} = graph(*({groups}))
    except Exception:
        return {RECOVERABLE}
    at, total = 0, logp.item()
    totals[0] = total
"""
    for k, variable in enumerate(outputs):
        # Not `.flat`, which reads freed memory for a scalar.
        numbers = f"g{k}" if variable.ndim else f"(g{k}.item(),)"
        if k < free_count:
            source += f"    for number in {numbers}:\n        out[at], at, total = number, at + 1, total + number\n"
            continue
        if k == free_count:
            source += (
                f"    if not np.isfinite(total):\n        return {RECOVERABLE}\n    if at == size:\n        return 0\n"
            )
        source += f"    totals[{1 + k - free_count}] = g{k}.size\n"
        source += f"    for number in {numbers}:\n        out[min(at, size - 1)], at = number, at + 1\n"
    source += "    return 0\n"
    graph = function.vm.jit_fn.py_func
    graph_key = CACHED_SRC_FUNCTIONS.get(graph)
    key = graph_key and sha256((graph_key + source).encode()).hexdigest()
    # Each function around the graph optimises all of it again, so PyTensor's own, which only caches it, is left out.
    graph = graph.__globals__.get("jitable_func") or numba_njit(graph)
    scope = {"np": np, "carray": numba.carray, "pointer": address_as_void_pointer, "graph": graph}
    wrapper = compile_numba_function_src(source, "density", {"__name__": __name__, **scope}, cache_key=key)
    return numba.cfunc(SIGNATURE, cache=key is not None)(wrapper)
