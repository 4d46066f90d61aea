"""What a posterior over f can promise. Later layers ask which contract it meets, never which model made it.

`x` is encoded inputs in the user's units, and `draws` picks the sampler's draws by position.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bestline.basics.alerts import Alert
from bestline.basics.batches import chunks
from bestline.data.observations import Observations
from bestline.linalg.covariance import Covariance
from bestline.linalg.mixture import Empirical, Mixture
from bestline.linalg.normal import JointNormal, covariance_of, draw
from bestline.posterior.debiasing import Debiaser, Debiasing
from bestline.posterior.linearisation import Linearisation
from bestline.posterior.remainder import Remainder, fitted_remainder
from bestline.question.linear import Solver
from bestline.question.question import Quadrature

# Past this many points, a joint draw fixes f at a few of them and takes its mean given those at the rest.
_MOST_JOINT_POINTS = 1700
_ANCHORS = 500


class Posterior(ABC):
    """The draws contract: f can be drawn jointly at any inputs. Each kind is a dataclass of all that it needs."""

    # In their sorted order.
    observations: Observations
    count: int
    # Targets of more points than this are compressed.
    direct_points: float = 160
    # Quadrature is refined until it moves an answer by less than this share of its sd.
    tolerance = 0.01
    # Whether f has a mean and a covariance for each draw of the hyperparameters.
    is_gaussian = False
    # Whether each draw of f is a formula, so that the difference between two close points keeps its digits.
    is_parametric = False

    def is_debiased(self, rule: Quadrature, terms: Solver | None) -> bool:
        """Whether answers are debiased, unless the user says."""
        return False

    @abstractmethod
    def draw(self, x: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """f, once for each of `draws`: (draws, points)."""

    @abstractmethod
    def measurements(self, x: np.ndarray, draws: np.ndarray, f: Mixture, replicates: int = 1) -> Mixture:
        """The mean of some new measurements at each point, where `f` is `pointwise`."""

    def __reduce__(self) -> tuple:
        """Without what is cached."""
        record: Any = self
        return type(self), tuple(getattr(self, field.name) for field in fields(record))

    def warnings(self) -> list[Alert]:
        return []

    def decisions(self) -> list[str]:
        """What the model found by itself that a reader of any answer should know."""
        return []

    def notes(self) -> list[str]:
        return []

    def spread(self, most: int) -> np.ndarray:
        """Up to `most` draws, evenly spaced through the chains."""
        return np.unique(np.linspace(0, self.count - 1, most).astype(int))

    def pointwise(self, x: np.ndarray, draws: np.ndarray) -> Mixture:
        """f at each point on its own."""
        rng = np.random.default_rng(0)
        size = int(min(self.direct_points, 1024))
        return Empirical.of(np.hstack([self.draw(x[part], draws, rng) for part in chunks(len(x), size)]))

    def mapped(self, x: np.ndarray, operator: np.ndarray, draws: np.ndarray) -> Mixture:
        """operator · f(x), where there are no more than `direct_points` or so."""
        rng = np.random.default_rng(0)
        size = max(1, 4_000_000 // len(x))
        return Empirical.of(
            np.vstack([self.draw(x, draws[part], rng) @ operator.T for part in chunks(len(draws), size)])
        )

    def moments(self, x: np.ndarray, operator: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of operator · f(x) for each draw. Without a closed form, the draw and zero."""
        return self.mapped(x, operator, draws).means, np.zeros((len(draws), len(operator), len(operator)))

    def sample(self, x: np.ndarray, operator: np.ndarray, total: int, rng: np.random.Generator) -> np.ndarray:
        """operator · f(x) for `total` draws of f, in the order of the trace."""
        return self.mapped(x, operator, np.arange(total)).means

    @property
    def is_correctable(self) -> bool:
        return False

    @property
    def corrected(self) -> "Posterior":
        """With the remainder that the residuals show, if the model has one."""
        return self

    def linearised(self) -> Linearisation:
        """By default, without taking the model's word for which rows count or for what f may be."""
        data = self.observations
        draws = self.spread(int(np.clip(200_000 // len(self.observations), 2, 40)))
        residuals = data.y - np.hstack([self.pointwise(data.x[part], draws).mean for part in chunks(len(data))])
        sd = max(np.sqrt(np.mean(residuals**2)), 1e-15 * np.abs(data.y).max())
        noise = Covariance(np.full(len(data), sd**2))
        return Linearisation(data.x, residuals, noise, lambda x: (x[:, :0], np.full(len(x), sd)))

    @cached_property
    def _with_remainder(self) -> tuple[Linearisation, Remainder]:
        model = self.linearised()
        return model, fitted_remainder(model)

    @cached_property
    def _debiaser(self) -> Debiaser:
        return Debiaser(*self._with_remainder)

    def debiaser(self, sampling: np.ndarray | None = None) -> Debiaser | None:
        """With any `sampling` weights for the sorted rows. None if they have no residuals from f."""
        if self.observations.structure.input_errors:
            return None
        return self._debiaser if sampling is None else Debiaser(*self._with_remainder, sampling)

    def debiasing(self, rule: Quadrature, terms: Solver | None, sampling: np.ndarray | None = None) -> Debiasing | None:
        """For the rule's operator; `terms` is its formula on the rows, if it has one."""
        debiaser = self.debiaser(sampling)
        return debiaser(rule.x, rule.operator, terms) if debiaser else None


class LeftOut(NamedTuple):
    """For each unit, a row or a whole group: its mean response, and by draw, given all other units, its log density
    and a simulated mean response. `rows` are the units' positions among the sorted rows, if they are rows.
    """

    rows: np.ndarray | None
    labels: list
    y: np.ndarray
    log_density: np.ndarray
    simulated: np.ndarray


class NormalWeights(NamedTuple):
    """By draw: the sampled weights; their exact means and sds given its hyperparameters; and their squared
    Mahalanobis distance from those means.
    """

    sampled: np.ndarray
    means: np.ndarray
    sds: np.ndarray
    distances: np.ndarray


class Generative(Posterior):
    """The draws contract, with a likelihood of its own. `rows` are positions among the sorted observations."""

    @abstractmethod
    def simulate(self, index: int, rng: np.random.Generator) -> Observations:
        """The sorted observations as they might have been under one draw, with new groups and new noise."""

    @abstractmethod
    def left_out(self, rows: np.ndarray, total: int, rng: np.random.Generator) -> LeftOut:
        """For `total` draws: those rows, in any order; or with groups all groups, or a fixed sample of many."""

    @abstractmethod
    def log_likelihood(self) -> np.ndarray:
        """Of the whole table for each draw, up to a constant, with all that was not kept integrated out."""

    def simulate_with_f(self, x: np.ndarray, index: int, rng: np.random.Generator) -> tuple[np.ndarray, Observations]:
        """f at `x`, and observations that were simulated from that same f."""
        return self.draw(x, np.array([index]), rng)[0], self.simulate(index, rng)

    def replicates(self, rows: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """New responses: (draws, rows)."""
        return np.array([self.simulate(index, rng).y[rows] for index in draws])

    def normal_weights(self, draws: np.ndarray) -> NormalWeights | None:
        """If f's weights were sampled, although they are Gaussian given the hyperparameters."""
        return None


class GaussianPosterior(Generative):
    """The Gaussian contract: f also has a mean and a covariance for each draw of the hyperparameters."""

    is_gaussian = True

    @abstractmethod
    def gaussians(self, x: np.ndarray, draws: np.ndarray) -> Iterator[JointNormal]: ...

    @abstractmethod
    def noise_sd(self, x: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """The noise on a new measurement: (draws, points)."""

    @abstractmethod
    def row_noise(self, rows: np.ndarray, draws: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The noise sd, with any known error, of the sorted observations' `rows`: (draws, rows)."""

    @abstractmethod
    def log_evidence(self) -> np.ndarray:
        """log p(y | hyperparameters) for each draw, up to a constant."""

    @abstractmethod
    def leave_one_out(self, rows: np.ndarray) -> Mixture:
        """f at each of the sorted observations' `rows`, given all other rows: (draws, rows)."""

    def moments(self, x: np.ndarray, operator: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pairs = [(operator @ g.mean, covariance_of(g, operator)) for g in self.gaussians(x, draws)]
        return np.array([mean for mean, _ in pairs]), np.array([covariance for _, covariance in pairs])

    def mapped(self, x: np.ndarray, operator: np.ndarray, draws: np.ndarray) -> Mixture:
        means, covariances = self.moments(x, operator, draws)
        return Mixture(means, np.einsum("stt->st", covariances))

    def sample(self, x: np.ndarray, operator: np.ndarray, total: int, rng: np.random.Generator) -> np.ndarray:
        gaussians = self.gaussians(x, np.arange(self.count))
        return np.vstack([draw(g, rng, total // self.count) @ operator.T for g in gaussians])

    def pointwise(self, x: np.ndarray, draws: np.ndarray) -> Mixture:
        pairs = [(g.mean, g.variance()) for g in self.gaussians(x, draws)]
        return Mixture(np.array([mean for mean, _ in pairs]), np.array([variance for _, variance in pairs]))

    def draw(self, x: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if len(x) <= _MOST_JOINT_POINTS:
            return np.vstack([draw(gaussian, rng, 1) for gaussian in self.gaussians(x, draws)])
        anchors = x[np.linspace(0, len(x) - 1, _ANCHORS).astype(int)]
        f = np.empty((len(draws), len(x)))
        for k, gaussian in enumerate(self.gaussians(anchors, draws)):
            precision = np.linalg.pinv(gaussian.covariance(slice(None)), 1e-9, hermitian=True)
            pull = precision @ (draw(gaussian, rng, 1)[0] - gaussian.mean)
            for part in chunks(len(x)):
                (joint,) = self.gaussians(np.vstack([anchors, x[part]]), draws[k : k + 1])
                f[k, part] = (joint.mean + pull @ joint.covariance(slice(_ANCHORS)))[_ANCHORS:]
        return f

    def measurements(self, x: np.ndarray, draws: np.ndarray, f: Mixture, replicates: int = 1) -> Mixture:
        return Mixture(f.means, f.variances + self.noise_sd(x, draws) ** 2 / replicates)

    def draw_noise(self, rows: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Fresh noise for the sorted observations' `rows`: (draws, rows)."""
        return rng.normal(0, self.row_noise(rows, draws))

    def log_likelihood(self) -> np.ndarray:
        return self.log_evidence()

    def simulate(self, index: int, rng: np.random.Generator) -> Observations:
        return self.simulate_with_f(self.observations.x[:0], index, rng)[1]

    def simulate_with_f(self, x: np.ndarray, index: int, rng: np.random.Generator) -> tuple[np.ndarray, Observations]:
        data = self.observations
        draws = np.array([index])
        at_x, f = np.split(self.draw(np.vstack([x, data.x]), draws, rng)[0], [len(x)])
        return at_x, replace(data, y=f + self.draw_noise(np.arange(len(f)), draws, rng)[0], warnings=())

    def replicates(self, rows: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.draw(self.observations.x[rows], draws, rng) + self.draw_noise(rows, draws, rng)

    def left_out(self, rows: np.ndarray, total: int, rng: np.random.Generator) -> LeftOut:
        conditionals = self.conditionals(rows)
        labels = list(self.observations.rows.index[rows])
        log_density = np.broadcast_to(conditionals.log_density(), (total, len(rows)))
        return LeftOut(rows, labels, conditionals.y, log_density, conditionals.simulate(total, rng))

    def conditionals(self, rows: np.ndarray) -> "Conditionals":
        f = self.leave_one_out(rows)
        return Conditionals(self.observations.y[rows], f.means, np.sqrt(f.variances + self.row_noise(rows) ** 2))


@dataclass(frozen=True)
class Conditionals:
    """The distribution of each response `y`, given the other rows and each draw of the hyperparameters."""

    y: np.ndarray
    means: np.ndarray
    sds: np.ndarray

    def log_density(self) -> np.ndarray:
        return -np.log(np.sqrt(2 * np.pi) * self.sds) - 0.5 * ((self.y - self.means) / self.sds) ** 2

    def cdf(self) -> np.ndarray:
        return special.ndtr((self.y - self.means) / self.sds)

    def simulate(self, total: int, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(self.means, self.sds, (total, len(self.y)))


def without_own_row(fitted: Mixture, y: np.ndarray, noise_sd: np.ndarray) -> Mixture:
    """Divide each row's likelihood out of f's posterior at that row."""
    rest = np.maximum(1 - fitted.variances / noise_sd**2, 1e-14)
    return Mixture(y - (y - fitted.means) / rest, fitted.variances / rest)
