"""What the Gaussian-process models share: scaling, the large-table form, conditioning and prior draws."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bestline import limits
from bestline.errors import require_integer
from bestline.gaussian import compression, dense
from bestline.gaussian.kernels import ORDERS, Points, gram
from bestline.gaussian.landmarks import some_rows
from bestline.gaussian.posterior import Posterior
from bestline.gaussian.process import Process, ProcessPosterior
from bestline.observations import Observations
from bestline.zoo.base import Data, Model, Values, steady

LIKELIHOOD_DATA = ("x", "y", "errors", "coupling", "leftover_rows", "leftover_squares")
_PILOT_ROWS = 200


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
    def process(self, xp: Any, x: Any, hyper: dict[str, Any], data: dict[str, Any]) -> Process:
        """The kernel at scaled inputs (inputs, points). `xp` is PyTensor, or NumPy with draws on a leading axis."""

    @abstractmethod
    def noise(self, xp: Any, hyper: dict[str, Any], data: dict[str, Any]) -> Any:
        """The noise sd of each row of the data."""

    @abstractmethod
    def new_noise(self, x: np.ndarray, hyper: Values, data: Data) -> np.ndarray:
        """The noise sd of an ordinary new measurement, known errors aside."""

    def has_square_root(self, data: Data) -> bool:
        return False

    def _scale(
        self,
        observations: Observations,
        y_centre: float,
        y_scale: float,
        noise_shape: Callable[[np.ndarray, np.ndarray, np.ndarray], dict[str, Any]] | None,
    ) -> dict[str, Any]:
        """Standardised data, compressed if large. `noise_shape` takes inputs, known errors and residuals."""
        is_category = np.array([level is not None for _, level in observations.layout])
        # A rare category is not a far-away point.
        centre, scale = observations.x.mean(axis=0), np.where(is_category, 0.5, observations.x.std(axis=0))
        x, y = (observations.x - centre) / scale, (observations.y - y_centre) / y_scale
        errors = np.zeros(len(y)) if observations.errors is None else observations.errors / y_scale
        data = compression.uncompressed(x, y, errors)
        if len(y) > (self.exact_rows or (100 if x.shape[1] == 1 else 200)):
            x, y, errors = steady(x), steady(y), steady(errors)
            kernel, noise_ratio = self._pilot_kernel(x, y)
            # The square-root form is exact, and linear in the rows, where interpolation would not be exact enough.
            if not (noise_ratio < 1e-4 and len(y) <= limits.EXACT_ROWS and self.has_square_root(data)):
                most = self.basis_size or (64 if x.shape[1] == 1 else 128)
                shape = (lambda residuals: noise_shape(x.T, errors, residuals)) if noise_shape else None
                data = compression.compress(x, y, kernel, most, min(1e-5, 0.1 * noise_ratio**2 / len(y)), shape)
        return data | {
            "x": steady(data["x_exact"]),
            "y": steady(data["y_exact"]),
            "errors": steady(data["errors"]),
            "x_centre": centre,
            "x_scale": scale,
            "y_centre": y_centre,
            "y_scale": y_scale,
        }

    def _pilot_kernel(self, x: np.ndarray, y: np.ndarray) -> tuple[compression.Kernel, float]:
        """A kernel to interpolate with, from a quick fit to a sample of rows, and that fit's noise over signal."""
        order = self.orders[:1] if len(self.orders) == 1 else np.array([ORDERS["matern52"]])
        rows = np.sort(some_rows(len(y), _PILOT_ROWS))
        standard = steady((y[rows] - y.mean()) / y.std())
        lengths, signal, noise = maximise_evidence(order, compression.uncompressed(x[rows], standard, 0 * standard))
        # The whole table can show finer detail than the sample does.
        lengths = np.minimum(lengths, max(3 * lengths.min(), 4))
        components = np.repeat(order, 3), np.array([1.0, 1.0, 0.03]), np.array([0.4, 1.0, 2.5])

        def points(at: np.ndarray) -> Points:
            line = np.vstack([np.ones(len(at)), at.T])
            return Points(np.ascontiguousarray((at / lengths).T), np.ones(len(at)), np.ascontiguousarray(line))

        return (lambda left, right: gram(*components, points(left), points(right))), noise / signal

    def posterior(self, observations: Observations, data: Data, values: Values) -> ProcessPosterior:
        hyper = self.scaled(data, values)

        def of(draws: np.ndarray) -> Values:
            return {name: value[draws] for name, value in hyper.items()}

        noise_sd = hyper["noise_sd"]
        return ProcessPosterior(
            observations,
            data,
            self.orders,
            lambda x, draws: self.process(np, x, of(draws), data),
            np.ascontiguousarray(self.noise(np, hyper, data)),
            lambda x, draws: self.new_noise(x, of(draws), data),
            -data["leftover_rows"] * np.log(noise_sd) - data["leftover_squares"] / (2 * noise_sd**2),
            self.has_square_root(data),
        )

    def prior_f(self, data: Data, values: Values, x: np.ndarray, rng: np.random.Generator) -> tuple[Values, np.ndarray]:
        scaled = ((x - data["x_centre"]) / data["x_scale"]).T
        points, amplitudes, rates = self.process(np, scaled, self.scaled(data, values), data)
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


def maximise_evidence(
    orders: np.ndarray, data: dict[str, Any], fixed: np.ndarray | None = None
) -> tuple[np.ndarray, float, float]:
    """A stationary kernel's length scales, signal sd and noise sd at the best of several local maxima.

    `fixed` holds those three in order, with NaN for the free ones. All are in scaled units.
    """
    from scipy.optimize import minimize

    from bestline.gaussian.square_root import log_density

    x, y, inputs = (np.ascontiguousarray(steady(data["x_exact"])), steady(data["y_exact"]), len(data["x_exact"]))
    ones, no_features, rate = np.ones(len(y)), np.zeros((0, len(y))), np.ones(1)
    rows, squares, known = data["leftover_rows"], data["leftover_squares"], data["errors"] ** 2
    logs = np.full(inputs + 2, np.nan) if fixed is None else np.log(fixed)
    free = np.isnan(logs)

    def loss(free_logs: np.ndarray) -> tuple[float, np.ndarray]:
        logs[free] = free_logs
        value = np.exp(logs)
        u, sd = x / value[:inputs, None], value[-1]
        noise = np.sqrt(sd**2 + known)
        density, by_u, _, _, by_signal, _, by_noise = log_density(
            orders, u, ones, no_features, value[-2:-1], rate, noise, data["coupling"], y, dense.NUGGET
        )
        if not np.isfinite(density):
            return 1e30, np.zeros(len(free_logs))
        gradient = np.empty(inputs + 2)
        gradient[:inputs], gradient[-2] = -np.sum(by_u * u, axis=1), by_signal[0] * value[-2]
        gradient[-1] = by_noise @ (sd**2 / noise) - rows + squares / sd**2
        # Per row, so that the optimiser's first step is of a sensible size.
        total = len(y) + rows
        return -(density - rows * logs[-1] - squares / (2 * sd**2)) / total, -gradient[free] / total

    if free.any():
        bounds = np.log([(1e-3, 1e3)] * inputs + [(1e-4, 1e8), (1e-9, 10)])[free]
        starts = [np.log([length * inputs**0.5] * inputs + [1, noise])[free] for length, noise in STARTS]
        results = [minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds) for start in starts]
        logs[free] = min(results, key=lambda result: result.fun).x
    best = np.exp(logs)
    return best[:inputs], best[-2], best[-1]


# Length scale and noise: a wiggly and exact start, a middling one, and a smooth and noisy one.
STARTS = ((0.3, 0.03), (1.0, 0.1), (3.0, 0.5))
