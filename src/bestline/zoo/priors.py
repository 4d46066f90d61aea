"""Hyperparameters: fixed by a number, under the user's PyMC prior, or under a default scaled to the data."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bestline.errors import InputError


@dataclass(frozen=True)
class PriorText:
    """What a saved fit keeps of a PyMC prior."""

    text: str


@dataclass(frozen=True, eq=False)
class Hyperparameter:
    """By default, `centre` + `spread` z for a standard normal z, exponentiated if `positive`.

    That is in the model's scaled units; the data's `<name>_unit` converts to the user's, and gives the shape.
    `skew` stretches the upper tail (or, when negative, the lower), and `floor` is added last.
    With a `parent`, an earlier hyperparameter, the prior is for the ratio to it. The sampler still moves the value
    itself, since that is what the data pin down.
    """

    name: str
    centre: float
    spread: float
    skew: float = 0.0
    parent: str | None = None
    positive: bool = True
    floor: float = 0.0
    dimension: str | None = None
    setting: Any = None

    @cached_property
    def kind(self) -> str:
        if self.setting is None:
            return "default"
        return "prior" if isinstance(self.setting, PriorText) or hasattr(self.setting, "owner") else "fixed"

    @cached_property
    def text(self) -> str:
        if self.kind == "prior":
            return self.setting.text if isinstance(self.setting, PriorText) else _describe(self.setting)
        return self.kind

    def validate(self) -> None:
        if self.kind == "fixed":
            try:
                values = np.asarray(self.setting, float)
            except (TypeError, ValueError):
                values = np.array(np.nan)
            if values.ndim > bool(self.dimension) or not np.all((values > 0) & np.isfinite(values)):
                raise InputError(f"{self.name} must be a positive number or a PyMC .dist(...), not {self.setting!r}.")
        elif self.kind == "prior" and not isinstance(self.setting, PriorText):
            scores = np.array([-30.0, -3, 0, 3, 30])
            try:
                with np.errstate(all="ignore"):
                    values, log_density = self._decoder(scores)
            except InputError:
                raise
            except (ValueError, NotImplementedError) as error:
                raise InputError(f"The prior for {self.name} is invalid: {str(error).splitlines()[0]}.") from error
            if np.any(~(values >= 0) & (log_density > -np.inf)):
                raise InputError(f"The prior for {self.name} allows negative values. Use one such as LogNormal.")

    def fixed_value(self, unit: np.ndarray) -> np.ndarray:
        values = np.asarray(self.setting, float)
        if values.size not in {1, unit.size}:
            raise InputError(f"{self.name} has {values.size} values for {unit.size} inputs. Give one, or one each.")
        return np.broadcast_to(values, unit.shape).copy()

    def default(self, xp: Any, score: Any) -> Any:
        value = self.centre + self.spread * (xp.expm1(self.skew * score) / self.skew if self.skew else score)
        return xp.exp(value) + self.floor if self.positive else value

    def _mean_score(self, xp: Any, earlier: dict[str, Any]) -> Any:
        return xp.log(earlier[self.parent]) / self.spread if self.parent else 0.0

    def declare(self, data: dict[str, Any], earlier: dict[str, Any]) -> Any:
        """Add this to the current PyMC model, reported in the user's units; return it in scaled ones."""
        import pymc as pm
        import pytensor.tensor as pt

        unit = data[f"{self.name}_unit"]
        if self.kind == "fixed":
            return data[f"{self.name}_fixed"] / unit
        if self.kind == "default":
            scaled = self.default(pt, pm.Normal(f"{self.name}_z", self._mean_score(pt, earlier), shape=unit.shape))
            pm.Deterministic(self.name, scaled * unit)
            return scaled
        from pymc.distributions.shape_utils import change_dist_size
        from pytensor.graph import vectorize_graph

        source = change_dist_size(self._source, unit.shape)
        pm.modelcontext(None).register_rv(source, f"{self.name}_raw")
        return pm.Deterministic(self.name, vectorize_graph(self.setting, {self._source: source}).copy()) / unit

    def decode(self, unconstrained: np.ndarray, unit: np.ndarray, earlier: dict) -> tuple[np.ndarray, np.ndarray]:
        """The value in the user's units, and the log prior density, at the sampler's coordinates."""
        if self.kind == "default":
            return self.default(np, unconstrained) * unit, -0.5 * (unconstrained - self._mean_score(np, earlier)) ** 2
        value, log_density = self._decoder(unconstrained.ravel())
        return value.reshape(unconstrained.shape), log_density.reshape(unconstrained.shape)

    def simulate(self, unit: np.ndarray, earlier: dict, rng: np.random.Generator) -> np.ndarray:
        """One draw from the prior, in the user's units."""
        if self.kind == "fixed":
            return self.fixed_value(unit)
        if self.kind == "default":
            return self.default(np, self._mean_score(np, earlier) + rng.standard_normal(unit.shape)) * unit
        return np.reshape(
            [self._sampler(np.random.default_rng(rng.integers(2**63)))[0] for _ in range(unit.size)], unit.shape
        )

    @cached_property
    def _source(self) -> Any:
        """The one random variable that the user's prior is, or transforms."""
        if isinstance(self.setting, PriorText):
            raise InputError(f"A saved fit keeps the prior for {self.name} only as text. Fit again to use it.")
        from pymc.logprob.abstract import MeasurableOp
        from pytensor.compile.builders import OpFromGraph
        from pytensor.graph.traversal import ancestors, walk

        def is_random(variable: Any) -> bool:
            return variable.owner is not None and isinstance(variable.owner.op, MeasurableOp)

        reached = walk([self.setting], lambda v: [] if is_random(v) or not v.owner else v.owner.inputs)
        sources = [variable for variable in reached if is_random(variable)]
        # Their text would not tell two of them apart, and it decides which compiled code is reused.
        if re.search("CustomDist|DensityDist|Flat", self.text):
            raise InputError(f"The prior for {self.name} must be one of PyMC's own proper distributions.")
        if any(
            is_random(v) and not isinstance(s.owner.op, OpFromGraph) for s in sources for v in ancestors(s.owner.inputs)
        ):
            raise InputError(f"The prior for {self.name} has random parameters. Give them as numbers.")
        if len(sources) != 1 or sources[0].ndim or self.setting.ndim or sources[0].dtype != "float64":
            raise InputError(
                f"The prior for {self.name} must be one continuous scalar .dist(...), or a transform of one."
            )
        return sources[0]

    @cached_property
    def _sampler(self) -> Callable[..., list[np.ndarray]]:
        from pymc.pytensorf import find_rng_nodes
        from pytensor.graph import graph_replace

        (shared, *_) = generators = find_rng_nodes([self.setting])
        generator = shared.type()
        return interpreted([generator], graph_replace([self.setting], dict.fromkeys(generators, generator)))

    @cached_property
    def _decoder(self) -> Callable[..., list[np.ndarray]]:
        source = self._source
        import pymc as pm
        import pytensor.tensor as pt
        from pymc.distributions.transforms import _default_transform
        from pytensor.graph import vectorize_graph

        transform, inputs = _default_transform(source.owner.op, source), source.owner.inputs
        score = pt.dvector()
        value = transform.backward(score, *inputs) if transform else score
        log_density = pm.logp(source, value) + (transform.log_jac_det(score, *inputs) if transform else 0)
        return interpreted([score], [vectorize_graph(self.setting, {source: value}), log_density])


def interpreted(inputs: list, outputs: list) -> Callable[..., list[np.ndarray]]:
    """A PyTensor function that runs on NumPy, for graphs used too seldom to repay compiling."""
    import pytensor

    return pytensor.function(
        inputs, outputs, mode=pytensor.compile.Mode("py", None), on_unused_input="ignore", accept_inplace=True
    )


def _describe(variable: Any) -> str:
    """A graph as nested calls, with every constant in full: equal text means an equal prior."""
    if variable.owner is None:
        value = variable.get_value() if hasattr(variable, "get_value") else getattr(variable, "data", None)
        return repr(value.tolist()) if isinstance(value, np.ndarray | np.generic) and value.size else ""
    operation = variable.owner.op
    name = getattr(operation, "_print_name", [str(operation)])[0]
    return f"{name}({', '.join(filter(None, map(_describe, variable.owner.inputs)))})"
