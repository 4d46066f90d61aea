"""What the Gaussian-process models share: scaling, the large-table form, conditioning and prior draws."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bestline import limits
from bestline.errors import require_integer
from bestline.gaussian import compression, dense
from bestline.gaussian.evidence import maximise_evidence
from bestline.gaussian.kernels import ORDERS, Points, gram
from bestline.gaussian.landmarks import some_rows
from bestline.gaussian.posterior import Posterior, without_own_row
from bestline.gaussian.process import Process, ProcessPosterior
from bestline.gaussian.row_noise import Misses, RowNoise
from bestline.observations import Observations
from bestline.zoo.base import Data, Model, Values, steady

LIKELIHOOD_DATA = ("y", "errors", "coupling", "leftover_rows", "leftover_squares", "leftover_error")
_PILOT_ROWS = 200
_REWEIGHTINGS = 4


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

        def described(rows: dict[str, Any]) -> Data:
            data: dict[str, Any] = rows | {
                "x_centre": centre,
                "x_scale": scale,
                "y_centre": y_centre,
                "y_scale": y_scale,
            }
            data |= {"x": steady(rows["x_exact"]), "y": steady(rows["y_exact"]), "errors": steady(rows["errors"])}
            return self._completed(data | self._own_data(observations, data))

        data = described(compression.uncompressed(x, y, errors))
        if len(y) <= (self.exact_rows or (100 if x.shape[1] == 1 else 200)):
            return data
        x, y, errors = steady(x), steady(y), steady(errors)
        kernel, noise_ratio = self._pilot_kernel(x, y)
        # The square-root form is exact, and linear in the rows, where interpolation would not be exact enough.
        if noise_ratio < 1e-4 and len(y) <= limits.EXACT_ROWS and self.has_square_root(data):
            return data
        most = self.basis_size or (64 if x.shape[1] == 1 else 128)
        terms = self.noise_terms(x.T)
        # Where the noise and f's size vary, a stationary pilot cannot tell how few landmarks would do.
        basis = compression.Basis(x, kernel, most, 0 if len(terms) else min(1e-5, 0.1 * noise_ratio**2 / len(y)))
        data = described(basis.reduce(y, errors, RowNoise.guess(errors, len(terms)), terms))
        for step in range(_REWEIGHTINGS if len(terms) or errors.any() else 0):
            misses, hyper = self._misses(observations, data, basis, errors)
            estimate = hyper["noise_sd"][0], self.noise_weights(np, hyper)[0]
            # Each pass makes one Newton step on the noise's shape, which is too few at first.
            noise = misses.weigh(terms, *(misses.fit_noise(terms, *estimate) if len(terms) and step < 2 else estimate))
            data = described(basis.reduce(y, errors, noise, terms))
        return data

    def _misses(
        self, observations: Observations, data: Data, basis: compression.Basis, errors: np.ndarray
    ) -> tuple[Misses, Values]:
        """How the best fit to the table, as compressed so far, misses each row; and that fit's hyperparameters."""
        values, centre, scale = self.optimize(observations, data), data["y_centre"], data["y_scale"]
        posterior, hyper = self.posterior(observations, data, values), self.scaled(data, values)
        (f,) = posterior.gaussians(basis.landmarks * data["x_scale"] + data["x_centre"], np.zeros(1, int))
        fitted = basis.interpolate((f.mean - centre) / scale, f.covariance(slice(None)) / scale**2)
        y = (observations.y - centre) / scale
        others = without_own_row(fitted, y, posterior.compressed_noise(np.arange(len(y)))[0] / scale)
        return Misses(y - others.means, others.variances, errors, *self.noise_factors()), hyper

    def _pilot_kernel(self, x: np.ndarray, y: np.ndarray) -> tuple[compression.Kernel, float]:
        """A kernel to interpolate with, from a quick fit to a sample of rows, and that fit's noise over signal."""
        order = self.orders[:1] if len(self.orders) == 1 else np.array([ORDERS["matern52"]])
        rows = np.sort(some_rows(len(y), _PILOT_ROWS))
        standard = steady((y[rows] - y.mean()) / y.std())
        sample = compression.uncompressed(x[rows], standard, 0 * standard) | {"x": x[rows].T, "y": standard}
        lengths, signal, noise = maximise_evidence(order, sample)
        # The whole table can show finer detail than the sample does.
        lengths = np.minimum(lengths, max(3 * lengths.min(), 4))
        # The finest part is as rough as the model can be.
        components = np.r_[order, order, self.orders[-1]], np.array([1.0, 1.0, 0.03]), np.array([0.4, 1.0, 2.5])

        def points(at: np.ndarray) -> Points:
            line = np.vstack([np.ones(len(at)), at.T])
            return Points(np.ascontiguousarray((at / lengths).T), np.ones(len(at)), np.ascontiguousarray(line))

        return (lambda left, right: gram(*components, points(left), points(right))), noise / signal

    def posterior(self, observations: Observations, data: Data, values: Values) -> ProcessPosterior:
        hyper = self.scaled(data, values)
        noise, weights = np.ascontiguousarray(self.noise(np, hyper, data)), self.noise_weights(np, hyper)
        return ProcessPosterior(
            observations,
            data,
            self.orders,
            lambda x, draws: self.process(x, {name: value[draws] for name, value in hyper.items()}, data),
            noise,
            lambda x, draws: hyper["noise_sd"][draws, None] * np.exp(weights[draws] @ self.noise_terms(x)),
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
        if data.get("missed_share", 0) > 0.05:
            found.append(
                f"The basis of {len(data['y'])} points is too coarse: about {data['missed_share']:.0%} of what it "
                "counts as noise is shared by neighbouring rows. Raise basis_size, or use fewer inputs."
            )
        return found
