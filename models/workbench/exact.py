"""Posteriors for f without a sampler, given the hyperparameters. A script's `exact` returns one of these.

`features` and `kernel` take matrices of inputs. Nothing here looks at a PyMC model or at its draws.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, special, stats
from statsmodels.tools.numdiff import approx_hess

_NODES = 2**14


class Exact(NamedTuple):
    """`project(x, operator)` gives operator · f(x) as a mixture of normals: their means, variances and `weights`."""

    project: Callable
    weights: Any = (1.0,)
    # Only with Gaussian noise: of the table, and of each row given the others.
    log_evidence: Any = None
    left_out: Any = None


def powers_up_to(degree):
    """The features of a polynomial of this total degree."""

    def features(x):
        factors = np.c_[np.ones(len(x)), x].T
        return np.transpose([np.prod(each, axis=0) for each in combinations_with_replacement(factors, degree)])

    return features


def line_and_smooth(inputs, unit, size, length_scale, sines=20, reach=1.5):
    """Features for standard normal weights: a level and slopes with sds of 2 units, and a GP in the first input.

    Inputs run from -0.5 to 0.5. The GP is a sum of sines from -`reach` to `reach`, each with its share of the
    squared-exponential kernel's spectrum (Solin and Särkkä, 2020).
    """
    frequencies = np.pi * np.arange(1, sines + 1) / (2 * reach)
    spectrum = np.sqrt(2 * np.pi) * length_scale * np.exp(-((length_scale * frequencies) ** 2) / 2)

    def features(x):
        x = (x - inputs.min(axis=0)) / np.ptp(inputs, axis=0) - 0.5
        smooth = size * np.sqrt(spectrum / reach) * np.sin(frequencies * (x[:, :1] + reach))
        return np.column_stack([2 * unit * np.c_[np.ones(len(x)), x], smooth])

    return features


def _left_out(precision, scores):
    """`scores` are the response's precision matrix times its distance from the prior's mean."""
    return stats.norm.logpdf(scores / np.diag(precision), 0, np.diag(precision) ** -0.5)


def gls(features, inputs, y, covariance, mean=0.0, weight_sd=1.0):
    """y is `mean` + features · weights, plus noise with this `covariance`. An infinite `weight_sd` is a flat prior."""
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    design = whitening @ features(inputs)
    prior = np.eye(design.shape[1]) / weight_sd
    basis, triangle = np.linalg.qr(np.vstack([design, prior]))
    basis, response = basis[: len(y)], whitening @ (y - mean)
    weights = linalg.solve_triangular(triangle, response @ basis)
    residuals = response - design @ weights

    def project(x, operator):
        terms = operator @ features(x)
        spread = linalg.solve_triangular(triangle, terms.T, trans="T")
        return [mean * operator.sum(axis=1) + terms @ weights], [np.sum(spread**2, axis=0)]

    log_scales = np.log(np.r_[np.diag(whitening), prior[prior > 0], 1 / np.abs(np.diag(triangle))]).sum()
    evidence = log_scales - (residuals @ residuals + np.sum((prior @ weights) ** 2)) / 2
    precision = whitening.T @ (whitening - basis @ (basis.T @ whitening))
    return Exact(project, log_evidence=evidence, left_out=_left_out(precision, residuals @ whitening))


def kriging(kernel, inputs, y, noise_sd):
    """f is a Gaussian process with a mean of zero."""
    root = np.linalg.cholesky(kernel(inputs, inputs) + noise_sd**2 * np.eye(len(y)))
    whitening = linalg.solve_triangular(root, np.eye(len(y)), lower=True)
    response = whitening @ y

    def project(x, operator):
        explained = whitening @ kernel(inputs, x) @ operator.T
        return [response @ explained], [np.diag(operator @ kernel(x, x) @ operator.T - explained.T @ explained)]

    evidence = -np.log(np.diag(root)).sum() - response @ response / 2
    return Exact(project, log_evidence=evidence, left_out=_left_out(whitening.T @ whitening, response @ whitening))


def quadrature(f, size, log_likelihood):
    """`f(x, weights)` takes `size` standard normal weights for each node, and `log_likelihood` takes f at the nodes.

    The nodes are Sobol's, about the mode at first, and then about the mean that those give.
    """

    def log_density(nodes):
        return log_likelihood(lambda x: f(x, nodes)).sum(axis=1) - np.sum(nodes**2, axis=1) / 2

    def loss(node):
        return -log_density(node[None])[0]

    centre = optimize.minimize(loss, np.zeros(size)).x
    covariance = np.linalg.inv(approx_hess(centre, loss))
    scores = stats.qmc.MultivariateNormalQMC(np.zeros(size), rng=0).random(_NODES)
    for _ in range(3):
        nodes = centre + 1.15 * scores @ np.linalg.cholesky(covariance).T
        densities = np.concatenate([log_density(part) for part in np.split(nodes, 64)])
        weights = special.softmax(densities + np.sum(scores**2, axis=1) / 2)
        centre = weights @ nodes
        covariance = np.atleast_2d(np.cov(nodes.T, aweights=weights, bias=True))
    return Exact(lambda x, operator: (f(x, nodes) @ operator.T, np.zeros((_NODES, len(operator)))), weights)
