"""What the Gaussian-process models share: scaling, the large-table form, conditioning and prior draws."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bestline import limits
from bestline.errors import require_integer
from bestline.gaussian import compression, dense
from bestline.gaussian.kernels import Points, gram
from bestline.gaussian.posterior import Posterior
from bestline.gaussian.process import Process, ProcessPosterior
from bestline.observations import Observations
from bestline.zoo.base import Data, Model, Values, steady
from bestline.zoo.large_tables import compressed

LIKELIHOOD_DATA = ("y", "errors", "coupling", "leftover_rows", "leftover_squares", "leftover_error")


@dataclass(frozen=True, eq=False)
class KernelModel(Model):
    """Tables of more than `exact_rows` rows are compressed onto at most `basis_size` landmarks."""

    exact_rows: int | None = field(default=None, kw_only=True)
    basis_size: int | None = field(default=None, kw_only=True)
    takes_standard_errors = True

    def __post_init__(self) -> None:
        for name in ("exact_rows", "basis_size"):
            if getattr(self, name) is not None:
                require_integer(name, getattr(self, name), 4, limits.EXACT_ROWS)
        super().__post_init__()

    @property
    @abstractmethod
    def orders(self) -> np.ndarray: ...

    @abstractmethod
    def process(self, x: np.ndarray, hyper: Values, data: Data) -> Process:
        """The kernel at scaled inputs (inputs, points), with draws on a leading axis."""

    @abstractmethod
    def noise(self, xp: Any, hyper: dict[str, Any], data: dict[str, Any]) -> Any:
        """The noise sd of each row of the data. `xp` is PyTensor, or NumPy with draws on a leading axis."""

    def noise_terms(self, x: np.ndarray) -> np.ndarray:
        """The functions of the scaled inputs that shape the log of the noise sd: (terms, points)."""
        return np.zeros((0, x.shape[1]))

    def noise_weights(self, xp: Any, hyper: dict[str, Any]) -> Any:
        return np.zeros((len(hyper["noise_sd"]), 0))

    def new_noise(self, x: np.ndarray, hyper: Values) -> np.ndarray:
        """The noise sd of an ordinary new measurement, known errors aside."""
        return hyper["noise_sd"][:, None] * np.exp(self.noise_weights(np, hyper) @ self.noise_terms(x))

    def leftover(self, xp: Any, hyper: dict[str, Any], data: dict[str, Any]) -> Any:
        """The log density of all that a compressed table says besides its values at the landmarks."""
        return compression.leftover(xp, hyper["noise_sd"], data)

    def has_square_root(self, data: Data) -> bool:
        return False

    @abstractmethod
    def _response_scale(self, y: np.ndarray) -> tuple[float, float]:
        """What to take from the response, and what to divide it by."""

    @abstractmethod
    def _own_data(self, observations: Observations, data: Data) -> dict[str, Any]:
        """The hyperparameters' units, and whatever else the model needs."""

    def _prepare(self, observations: Observations) -> dict[str, Any]:
        is_category = np.array([level is not None for _, level in observations.layout])
        # A rare category is not a far-away point.
        centre, scale = observations.x.mean(axis=0), np.where(is_category, 0.5, observations.x.std(axis=0))
        y_centre, y_scale = self._response_scale(observations.y)
        x, y = (observations.x - centre) / scale, (observations.y - y_centre) / y_scale
        errors = np.zeros(len(y)) if observations.errors is None else observations.errors / y_scale

        scaling: dict[str, Any] = {"x_centre": centre, "x_scale": scale, "y_centre": y_centre, "y_scale": y_scale}

        def described(rows: dict[str, Any]) -> Data:
            sampled = {"x": steady(rows["x_exact"]), "y": steady(rows["y_exact"]), "errors": steady(rows["errors"])}
            data = rows | sampled | scaling
            return self._completed(data | self._own_data(observations, data))

        whole = described(compression.uncompressed(x, y, errors))
        # Past these sizes, the compressed form is the quicker to sample. With nothing to sample, it is quick.
        most = (100 if x.shape[1] == 1 else 200) if self.has_free_variables else 500
        return whole if len(y) <= (self.exact_rows or most) else compressed(self, observations, whole, described)

    def posterior(self, observations: Observations, data: Data, values: Values) -> ProcessPosterior:
        hyper = self.scaled(data, values)

        def of(draws: np.ndarray) -> Values:
            return {name: value[draws] for name, value in hyper.items()}

        return ProcessPosterior(
            observations,
            data,
            self.orders,
            lambda x, draws: self.process(x, of(draws), data),
            np.ascontiguousarray(self.noise(np, hyper, data)),
            lambda x, draws: self.new_noise(x, of(draws)),
            self.leftover(np, hyper, data),
            self.has_square_root(data),
        )

    def prior_f(self, data: Data, values: Values, x: np.ndarray, rng: np.random.Generator) -> tuple[Values, np.ndarray]:
        scaled = ((x - data["x_centre"]) / data["x_scale"]).T
        points, amplitudes, rates = self.process(scaled, self.scaled(data, values), data)
        points = Points(*(np.ascontiguousarray(part[0]) for part in points))
        covariance = gram(self.orders, amplitudes[0].copy(), rates[0].copy(), points, points)
        f = rng.multivariate_normal(np.zeros(len(x)), covariance, method="eigh", check_valid="ignore")
        return {}, data["y_centre"] + data["y_scale"] * f

    def notes(self, observations: Observations, data: Data) -> list[str]:
        if not len(data["coupling"]):
            return []
        return [f"The {len(observations):,} rows were fitted through a basis of {len(data['y'])} landmark points."]

    def warnings(self, data: Data, values: Values, posterior: Posterior) -> list[str]:
        assert isinstance(posterior, ProcessPosterior)
        found = []
        if posterior.floor_share() > 0.05:
            found.append(
                f"The noise is at the numerical floor, {dense.NUGGET**0.5:.0e} of the function's prior sd. "
                "The true noise may be smaller, and the intervals wider than they need be."
            )
        if len(data["coupling"]) and (symptom := _coarseness(data, posterior)):
            found.append(
                f"The basis of {len(data['y'])} points is too coarse: {symptom}. Raise basis_size, or use fewer inputs."
            )
        return found


def _coarseness(data: Data, posterior: ProcessPosterior) -> str | None:
    if data["missed_share"] > 0.05:
        return f"about {data['missed_share']:.0%} of what it counts as noise is shared by neighbouring rows"
    if data["misses_a_feature"]:
        return "the rows that it misses by most lie side by side, as at a step"
    if posterior.doubt_between_landmarks() > 0.5:
        return "the model lets f vary between them about as much as the noise, or more"
    return None
