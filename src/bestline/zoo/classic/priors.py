"""Hyperparameters: fixed by a number, under the user's PyMC prior, or under a default scaled to the data."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np

from bestline.basics.errors import InputError
from bestline.compiling.interpreter import Function, interpreted


@dataclass(frozen=True)
class PriorText:
    """What a saved fit keeps of a PyMC prior."""

    text: str


@dataclass(frozen=True, eq=False)
class Hyperparameter:
    """By default, exp(`centre` + `spread` z) + `floor` for a standard normal z.

    That is in the model's scaled units; the model's `units` convert to the user's, and give the shape.
    """

    name: str
    centre: float
    spread: float
    floor: float = 0.0
    dimension: Literal["input"] | None = None
    setting: Any = None

    @cached_property
    def kind(self) -> Literal["default", "prior", "fixed"]:
        if self.setting is None:
            return "default"
        return "prior" if isinstance(self.setting, PriorText) or hasattr(self.setting, "owner") else "fixed"

    @cached_property
    def text(self) -> str:
        if self.kind == "prior":
            return self.setting.text if isinstance(self.setting, PriorText) else _describe(self.setting)
        return self.kind

    @property
    def signature(self) -> tuple:
        """All that shapes its graph. A fixed value does not, since it arrives as data."""
        return type(self), self.text, *(getattr(self, f.name) for f in fields(self) if f.name != "setting")

    @property
    def random_name(self) -> str:
        """The random variable that NUTS moves: a standard score, or the source of the user's prior."""
        return f"{self.name}_raw" if self.kind == "prior" else f"{self.name}_z"

    def coordinate_among(self, names: Iterable[str]) -> str:
        """PyMC adds the name of any transform to a variable's own."""
        return next(name for name in names if name.startswith(self.random_name))

    def arrays(self, unit: np.ndarray) -> dict[str, np.ndarray]:
        """The numbers that `declare` takes as data."""
        fixed = {f"{self.name}_fixed": self.fixed_value(unit)} if self.kind == "fixed" else {}
        return {f"{self.name}_unit": unit, **fixed}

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
        return xp.exp(self.centre + self.spread * score) + self.floor

    def _scaled(self, shape: Any) -> Any:
        import pymc as pm

        return self.default(pm.math, pm.Normal(self.random_name, shape=shape))

    def declare(self, unit_value: np.ndarray) -> Any:
        """Add this to the PyMC model that NUTS samples, reported in the user's units; return it in scaled ones."""
        import pymc as pm

        unit, *fixed = (pm.Data(name, value) for name, value in self.arrays(unit_value).items())
        if fixed:
            return fixed[0] / unit
        if self.kind == "default":
            scaled = self._scaled(unit.shape)
            pm.Deterministic(self.name, scaled * unit)
            return scaled
        from pymc.distributions.shape_utils import change_dist_size
        from pytensor.graph import vectorize_graph

        source = change_dist_size(self._source, unit.shape)
        pm.modelcontext(None).register_rv(source, self.random_name)
        return pm.Deterministic(self.name, vectorize_graph(self.setting, {self._source: source}).copy()) / unit

    def expose(self, unit: np.ndarray) -> Any:
        """Add this to the current PyMC model as the trace has it: by its own name, in the user's units.

        Returns it in the shape of `unit`.
        """
        import pymc as pm
        import pytensor.tensor as pt
        from pymc.distributions.shape_utils import change_dist_size
        from pytensor.graph import vectorize_graph

        if self.kind == "fixed":
            return pt.as_tensor(self.fixed_value(unit))
        shape = () if self.dimension == "input" and unit.size == 1 else unit.shape
        source = self._source if self.kind == "prior" else None

        def prior(size: Any) -> Any:
            if source is not None:
                return vectorize_graph(self.setting, {source: change_dist_size(source, shape)})
            return self.default(pt, pm.Normal.dist(size=shape)) * unit.reshape(shape)

        # PyMC knows the bounds of its own distributions, but not those of a transformed one.
        if source is self.setting is not None:
            variable = pm.modelcontext(None).register_rv(prior(shape), self.name)
        else:
            variable = pm.CustomDist(
                self.name, dist=prior, shape=shape, default_transform=pm.distributions.transforms.log
            )
        return variable.reshape(unit.shape)

    def decode(self, unconstrained: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value in the user's units, and the log prior density, at the sampler's coordinates."""
        if self.kind == "default":
            return self.default(np, unconstrained) * unit, -0.5 * unconstrained**2
        value, log_density = self._decoder(unconstrained.ravel())
        return value.reshape(unconstrained.shape), log_density.reshape(unconstrained.shape)

    def simulate(self, unit: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One draw from the prior, in the user's units."""
        if self.kind == "fixed":
            return self.fixed_value(unit)
        if self.kind == "default":
            return self.default(np, rng.standard_normal(unit.shape)) * unit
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
        if len(sources) != 1 or sources[0].ndim or self.setting.ndim or not sources[0].dtype.startswith("float"):
            raise InputError(
                f"The prior for {self.name} must be one continuous scalar .dist(...), or a transform of one."
            )
        return sources[0]

    @cached_property
    def _sampler(self) -> Function:
        from pymc.pytensorf import find_rng_nodes
        from pytensor.graph import graph_replace

        (shared, *_) = generators = find_rng_nodes([self.setting])
        generator = shared.type()
        return interpreted([generator], graph_replace([self.setting], dict.fromkeys(generators, generator)))

    @cached_property
    def _decoder(self) -> Function:
        source = self._source
        import pymc as pm
        import pytensor.tensor as pt
        from pytensor.graph import vectorize_graph

        model = pm.Model(model=None)
        transform = model.rvs_to_transforms[model.register_rv(source.owner.clone().default_output(), "source")]
        inputs = source.owner.inputs
        score = pt.dvector()
        value = transform.backward(score, *inputs) if transform else score
        log_density = pm.logp(source, value) + (transform.log_jac_det(score, *inputs) if transform else 0)
        return interpreted([score], [vectorize_graph(self.setting, {source: value}), log_density])


def _describe(variable: Any) -> str:
    """A graph as nested calls, with every constant in full: equal text means an equal prior."""
    if variable.owner is None:
        value = variable.get_value() if hasattr(variable, "get_value") else getattr(variable, "data", None)
        return repr(value.tolist()) if isinstance(value, np.ndarray | np.generic) and value.size else ""
    operation = variable.owner.op
    name = getattr(operation, "_print_name", [str(operation)])[0]
    return f"{name}({', '.join(filter(None, map(_describe, variable.owner.inputs)))})"
