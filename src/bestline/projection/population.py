"""The error of taking the observed rows for the population that they sample: a jackknife over rows, or over groups."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array

from bestline.basics.batches import chunks
from bestline.data.groupings import outermost
from bestline.posterior.contracts import Posterior
from bestline.posterior.robust_error import degrees_of_freedom, widest
from bestline.question.linear import Solver
from bestline.question.question import Question
from bestline.question.target import Sample

_PROBES = 20
_MOST_LEVERAGE = 0.9


def sampling_error(
    posterior: Posterior, question: Question, sample: Sample, misfit: Callable[[Solver, np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of the least-squares coefficients, and their degrees of freedom.

    `misfit` takes f less any offsets, by draw, and gives what the formula leaves of it at the sample's rows.
    """
    solver = question.solver(sample.rows, sample.weights)
    errors = []
    rests = misfit(
        solver, _draws(posterior, posterior.observations.encode(sample.rows)) - question.formula.known(sample.rows)
    )
    for members in _members(posterior, sample):
        # A unit draws the formula towards itself: a row by its leverage, and several by their largest share of a term.
        shares = members @ (solver.weights[:, None] * solver.basis**2)
        leverage = shares.sum(axis=1) if len(shares) == len(sample.rows) else shares.max(axis=1)
        errors.append(_jackknife(members, solver.operator.T, rests, leverage))
    return widest(errors)


def error_of_mean(
    posterior: Posterior, sample: Sample, x: np.ndarray, operator: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same for operator · f(x), where `x` is several moved copies of the sample's rows."""
    terms = _draws(posterior, x) * operator
    each = terms.reshape(len(terms), -1, len(sample.rows)).sum(axis=1) / sample.weights
    rests = each - (each @ sample.weights)[:, None]
    weights = sample.weights
    return widest([_jackknife(own, weights[:, None], rests, own @ weights) for own in _members(posterior, sample)])


def _draws(posterior: Posterior, x: np.ndarray) -> np.ndarray:
    return np.hstack([posterior.pointwise(x[part], posterior.spread(_PROBES)).means for part in chunks(len(x))])


def _members(posterior: Posterior, sample: Sample) -> Iterator[csr_array]:
    """Which of the sample's rows were drawn together, by each crossed grouping: (units, rows)."""
    data = posterior.observations
    count = len(sample.sources)
    for clusters in outermost(data) or [np.arange(len(data))]:
        units = np.unique(clusters[sample.sources], return_inverse=True)[1]
        yield csr_array((np.ones(count), (units, np.arange(count))))


def _jackknife(
    members: csr_array, operator: np.ndarray, rests: np.ndarray, leverage: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    covariance = np.zeros((operator.shape[1],) * 2)
    squares = np.zeros((len(leverage), operator.shape[1]))
    for rest in rests:
        steps = members @ (operator * rest[:, None]) / (1 - leverage.clip(0, _MOST_LEVERAGE))[:, None]
        covariance = covariance + steps.T @ steps / len(rests)
        squares = squares + steps**2
    shares = members @ operator**2
    standardised = np.mean(squares / shares.clip(1e-300), axis=1)[shares.any(axis=1)]
    return covariance, np.minimum(degrees_of_freedom(shares.T, standardised), max(len(shares) - 1, 3))
