"""What the Gaussian-process models share: scaling, the likelihood, conditioning and prior draws."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bestline.basics import limits
from bestline.basics.alerts import Alert
from bestline.basics.errors import require_integer
from bestline.data.observations import Observations
from bestline.gaussian import dense
from bestline.gaussian.kernels import Points, Process, gram
from bestline.gaussian.table import Compression, Leftover, Scaling, Table, steady
from bestline.posterior.contracts import GaussianPosterior
from bestline.posterior.process import ProcessPosterior, folded
from bestline.zoo import large_tables
from bestline.zoo.base import Values, as_data
from bestline.zoo.closed_form import ClosedFormModel

# The trace leaves out f, which would swamp ArviZ's tables and plots. It holds a seed from which f follows.
_F_SEED = "f_seed"


@dataclass(frozen=True)
class KernelData:
    table: Table
    scaling: Scaling


@dataclass(frozen=True)
class KernelGiven:
    """The table as the likelihood takes it. `kernel` is the model's own record for `seen_process`."""

    y: Any
    errors: Any
    coupling: Any
    leftover: Leftover
    noise_terms: Any
    kernel: Any


@dataclass(frozen=True, eq=False)
class KernelModel[Data: KernelData](ClosedFormModel[Data]):
    """Tables of more than `exact_rows` rows are compressed onto at most `basis_size` landmarks.

    `xp` is PyTensor, or NumPy with draws on a leading axis. `x` is scaled inputs (inputs, points).
    """

    exact_rows: int | None = as_data(kw_only=True)
    basis_size: int | None = as_data(kw_only=True)
    takes_standard_errors = True
    is_stationary: ClassVar[bool] = False
    # Hyperparameters of mean zero that only scale what f does beyond the data.
    turns: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name in ("exact_rows", "basis_size"):
            if getattr(self, name) is not None:
                require_integer(name, getattr(self, name), 4, limits.EXACT_ROWS)
        super().__post_init__()

    @property
    @abstractmethod
    def orders(self) -> np.ndarray: ...

    @abstractmethod
    def _response_scale(self, y: np.ndarray) -> tuple[float, float]:
        """What to take from the response, and what to divide it by."""

    @abstractmethod
    def _describe(self, observations: Observations, table: Table, scaling: Scaling) -> Data:
        """The model's record of the whole table."""

    @abstractmethod
    def kernel_given(self, x: np.ndarray, data: Data) -> Any:
        """A record of what the kernel needs at the table's inputs, and that no hyperparameter changes."""

    @abstractmethod
    def seen_process(self, xp: Any, given: Any, hyper: dict[str, Any]) -> Process:
        """The kernel at the table's inputs."""

    def process(self, x: np.ndarray, hyper: Values, data: Data) -> Process:
        """The kernel at any inputs, and after them at their echoes."""
        return self.seen_process(np, self.kernel_given(x, data), hyper)

    def echoed(self, x: np.ndarray, data: Data) -> np.ndarray:
        """The positions of the inputs at which f is the sum of two of the kernel's points."""
        return np.zeros(0, int)

    def noise_terms(self, x: np.ndarray, data: Data) -> np.ndarray:
        """The functions of the inputs that shape the log of the noise sd: (terms, points)."""
        return np.zeros((0, x.shape[1]))

    def noise_weights(self, xp: Any, hyper: dict[str, Any]) -> Any:
        """The weights of those terms, or None for even noise."""
        return None

    def noise_factors(self) -> tuple[np.ndarray, np.ndarray]:
        return GaussianPosterior.noise_factors

    def unknown_noise(self, xp: Any, hyper: dict[str, Any], terms: Any) -> Any:
        """The noise sd of an ordinary measurement, known errors aside."""
        weights, level = self.noise_weights(xp, hyper), hyper["noise_sd"][..., None]
        if weights is None:
            return level * xp.ones(terms.shape[-1])
        return level * xp.exp(weights @ terms if xp is np else (weights[:, None] * terms).sum(axis=0))

    def noise(self, xp: Any, hyper: dict[str, Any], given: KernelGiven) -> Any:
        """The noise sd of each row of the table."""
        return xp.sqrt(self.unknown_noise(xp, hyper, given.noise_terms) ** 2 + given.errors**2)

    def has_square_root(self, data: Data) -> bool:
        return False

    def has_evidence(self, data: Data) -> bool:
        return not data.table.compression

    def _known_errors(self, observations: Observations) -> np.ndarray | None:
        return observations.errors

    def _prepare(self, observations: Observations) -> Data:
        is_category = np.array([level is not None for _, level in observations.layout])
        # A rare category is not a far-away point.
        x_scale = np.where(is_category, 0.5, observations.x.std(axis=0))
        scaling = Scaling(observations.x.mean(axis=0), x_scale, *self._response_scale(observations.y))
        x, y = scaling.inputs(observations.x), (observations.y - scaling.y_centre) / scaling.y_scale
        known = self._known_errors(observations)
        errors = np.zeros(len(y)) if known is None else steady(known / scaling.y_scale)
        whole = self._describe(observations, table := Table(x, y, errors, Leftover.none(0)), scaling)
        whole = replace(whole, table=replace(table, leftover=Leftover.none(len(self.noise_terms(x[:, :1], whole)))))
        return self._sized(observations, whole)

    def _sized(self, observations: Observations, whole: Data) -> Data:
        """The table whole, or compressed where that is the quicker to sample. With nothing to sample, all is quick."""
        inputs, rows = whole.table.x.shape
        most = (100 if inputs == 1 else 200) if self.has_free_variables else 500
        return whole if rows <= (self.exact_rows or most) else large_tables.compressed(self, observations, whole)

    def given_at(self, data: Data) -> tuple[np.ndarray, Any]:
        """The noise's terms and the kernel's record, at the table's inputs."""
        return self.noise_terms(x := steady(data.table.x), data), self.kernel_given(x, data)

    def given(self, data: Data) -> KernelGiven:
        table = data.table
        return KernelGiven(steady(table.y), table.errors, table.coupling, table.leftover, *self.given_at(data))

    def _log_likelihood(self, given: KernelGiven, hyper: dict[str, Any]) -> Any:
        import pytensor.tensor as pt

        from bestline.compiling.likelihood import log_density

        process, noise = self.seen_process(pt, given.kernel, hyper), self.noise(pt, hyper, given)
        leftover = given.leftover.log_density(pt, hyper["noise_sd"], self.noise_weights(pt, hyper))
        return (
            log_density(self.orders, process, noise, given.coupling, given.y, stationary=self.is_stationary) + leftover
        )

    def observe(self, given: KernelGiven, hyper: dict[str, Any]) -> None:
        import pymc as pm

        pm.Potential("likelihood", self._log_likelihood(given, hyper))

    def expose(self, observations: Observations, data: Data, values: dict[str, Any]) -> None:
        import pymc as pm
        import pytensor.tensor as pt
        from pytensor.raise_op import Assert

        observed = (observations.y - data.scaling.y_centre) / data.scaling.y_scale

        def logp(y: Any, _: Any, __: Any, *parameters: Any) -> Any:
            given, hyper = self.given(data), self.scaled(data, dict(zip(values, parameters)))
            if not data.table.compression:
                return self._log_likelihood(replace(given, y=y[observations.order]), hyper)
            same_rows = Assert("A compressed table has the likelihood of its own response only.")
            return same_rows(self._log_likelihood(given, hyper), pt.eq(y, observed).all())

        cores = "".join(f",({name}_size)" if value.ndim else ",()" for name, value in values.items())
        pm.CustomDist(
            "y_scaled",
            observed,
            pm.Deterministic(_F_SEED, pt.as_tensor(np.float64(-1))),
            *values.values(),
            logp=logp,
            random=partial(self._simulate, observations, data),
            signature=f"(n),(){cores}->(n)",
            observed=observed,
        )

    def _simulate(
        self, observations: Observations, data: Data, _: Any, seed: Any, *parameters: Any, rng: Any, size: Any
    ) -> np.ndarray:
        """A scaled response: with f given the data for a draw of the trace, and else with f from its prior."""
        values = {h.name: np.array(value, float)[None] for h, value in zip(self.hyperparameters, parameters)}
        ordered, draws = observations.sorted, np.zeros(int(np.prod(size or 1)), int)
        posterior = self.posterior(ordered, data, values)
        if seed >= 0:
            f = posterior.draw(ordered.x, draws, np.random.default_rng(int(seed * 2.0**53)))
        else:
            limits.require_at_most("rows for the prior", len(ordered), limits.EXACT_ROWS, "Use predictive(prior=True).")
            f = np.array([self.prior_f(data, values, ordered.x, rng)[1] for _ in draws])
        y = f + posterior.draw_noise(np.arange(len(ordered)), draws, rng)
        scaled = (y[:, np.argsort(observations.order)] - data.scaling.y_centre) / data.scaling.y_scale
        return scaled.reshape(*(size or ()), -1)

    def for_pymc(self, total: int, rng: np.random.Generator) -> Values:
        return {_F_SEED: rng.random(total)}

    def posterior(self, observations: Observations, data: Data, values: Values) -> ProcessPosterior:
        hyper = self.scaled(data, values)

        def of(draws: np.ndarray) -> Values:
            return {name: value[draws] for name, value in hyper.items()}

        def unturned(draws: np.ndarray) -> Values:
            return of(draws) | dict.fromkeys(self.turns, np.zeros(len(draws)))

        return ProcessPosterior(
            observations,
            self._known_errors(observations),
            data.table,
            data.scaling,
            self.orders,
            lambda x, draws: self.process(x, of(draws), data),
            lambda x, draws: self.process(x, unturned(draws), data),
            partial(self.echoed, data=data),
            np.ascontiguousarray(self.noise(np, hyper, self.given(data))),
            lambda x, draws: self.unknown_noise(np, of(draws), self.noise_terms(x, data)),
            data.table.leftover.log_density(np, hyper["noise_sd"], self.noise_weights(np, hyper)),
            self.has_square_root(data),
            self.noise_factors(),
            self.trusts_residuals,
        )

    def prior_f(self, data: Data, values: Values, x: np.ndarray, rng: np.random.Generator) -> tuple[Values, np.ndarray]:
        points, amplitudes, rates = self.process(scaled := data.scaling.inputs(x), self.scaled(data, values), data)
        points = Points(*(np.ascontiguousarray(part[0]) for part in points))
        covariance = gram(self.orders, amplitudes[0].copy(), rates[0].copy(), points, points)
        f = rng.multivariate_normal(np.zeros(len(covariance)), covariance, method="eigh", check_valid="ignore")
        return {}, data.scaling.y_centre + data.scaling.y_scale * folded(f, self.echoed(scaled, data))

    def notes(self, observations: Observations, data: Data) -> list[str]:
        if not data.table.compression:
            return []
        return [f"The {len(observations):,} rows were fitted through a basis of {len(data.table.y)} landmark points."]

    def warnings(self, data: Data, values: Values, posterior: GaussianPosterior) -> list[Alert]:
        assert isinstance(posterior, ProcessPosterior)
        found, size = [], len(data.table.y)
        if posterior.floor_share() > 0.05:
            message = (
                f"The noise is at the numerical floor, {dense.NUGGET**0.5:.0e} of the function's prior sd. "
                "The true noise may be smaller, and the intervals wider than they need be."
            )
            found.append(Alert("noise-floor", message))
        if data.table.compression and (symptom := _coarseness(data.table.compression, posterior)):
            message = f"The basis of {size} points is too coarse: {symptom}. Raise basis_size, or use fewer inputs."
            found.append(Alert("coarse-basis", message))
        return found


def _coarseness(compression: Compression, posterior: ProcessPosterior) -> str | None:
    if compression.missed_share > 0.05:
        return f"about {compression.missed_share:.0%} of what it counts as noise is shared by neighbouring rows"
    if compression.misses_a_feature:
        return "the rows that it misses by most lie side by side, as at a step"
    if posterior.doubt_between_landmarks() > 0.5:
        return "the model lets f vary between them about as much as the noise, or more"
    return None
