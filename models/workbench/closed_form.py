"""The closed form of whatever model a graph states, if it is linear and Gaussian given some of its variables.

Those are its hyperparameters. The others are its weights: Normal or flat, with the response's mean and f linear in
them. A marginal GP has none, and its conditional gives f.
"""

from functools import cached_property

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph
from scipy import linalg, special

from bestline import InputError
from bestline.basics.batches import some_rows
from bestline.linalg.mixture import Mixture
from workbench.graph import LeftOut, depends, interpreted

_GRID_POINTS = {1: 101, 2: 41, 3: 19}


def gaussian(variable):
    """Its mean, and its sd or covariance matrix; None if it is not Gaussian."""
    op = variable.owner.op
    if isinstance(op, pm.Normal):
        return [pt.broadcast_to(p, variable.type.shape) if _is_sized(variable) else p for p in _parameters(variable)]
    return _parameters(variable) if isinstance(op, pm.MvNormal) and variable.ndim == 1 else None


def _is_sized(variable):
    return None not in variable.type.shape


def _parameters(variable):
    return list(variable.owner.op.dist_params(variable.owner))


def _whitener(spread, size, is_joint):
    """The inverse of the covariance's Cholesky factor; only its diagonal, where the rest is zero."""
    if is_joint:
        return linalg.solve_triangular(np.linalg.cholesky(spread), np.eye(size), lower=True, check_finite=False)
    return 1 / (np.ravel(spread) * np.ones(size))


class Given:
    """The weights' posterior given the hyperparameters, by least squares on the whitened rows and the prior."""

    def __init__(self, y, means, noise, priors):
        self._y, self._noise, design = y, noise, np.column_stack([(means[1:] - means[0]).T, y - means[0]])
        rows = noise @ design if noise.ndim == 2 else noise[:, None] * design
        root = linalg.block_diag(np.zeros((0, 0)), *(root for _, root in priors))
        rows = np.vstack([rows, np.column_stack([root, root @ np.concatenate([[], *(mean for mean, _ in priors)])])])
        self._basis, self.triangle = np.linalg.qr(rows[:, :-1])
        self.rows, projected = rows[:, :-1], self._basis.T @ rows[:, -1]
        self._residuals, self.mean = rows[:, -1] - self._basis @ projected, np.linalg.solve(self.triangle, projected)
        scales = np.concatenate([np.diag(noise) if noise.ndim == 2 else noise, np.diag(root)[np.diag(root) > 0]])
        self.log_evidence = np.log(scales).sum() - np.log(np.abs(np.diag(self.triangle))).sum()
        self.log_evidence -= self._residuals @ self._residuals / 2

    def left_out(self):
        """Each row's mean and sd given all the others, from the precision matrix of the response."""
        noise, count = self._noise, len(self._y)
        both = np.column_stack([self._residuals, self._basis])[:count]
        both = noise.T @ both if noise.ndim == 2 else noise[:, None] * both
        own = np.sum(np.atleast_2d(noise) ** 2, axis=0)
        precision = np.maximum(own - np.sum(both[:, 1:] ** 2, axis=1), 1e-14 * own)
        return self._y - both[:, 0] / precision, precision**-0.5


class ClosedForm:
    """Raises `LeftOut` if the response is not Gaussian. `point` is any at which the model is defined."""

    def __init__(self, graph, point):
        # Moved off any zeros, at which a product would look linear in everything.
        rng = np.random.default_rng(0)
        point = [np.asarray(v + rng.uniform(0.1, 0.4, v.shape)) if v.dtype.kind == "f" else v for v in point]
        self.graph, self._point = graph, dict(zip(graph.sampled, point))
        if not (moments := gaussian(y := graph.response())):
            raise LeftOut(
                f"The distribution of {y.name!r} is {y.owner.op.name or type(y.owner.op).__name__}, not normal."
            )
        self._mean, self._spread = moments
        self._f, self._f_scatter = self._split_f()
        self.weights = []
        for variable in sorted(graph.sampled, key=lambda v: -self._point[v].size):
            if self._is_linear_in([*self.weights, variable]):
                self.weights.append(variable)
        self.hyperparameters = [v for v in graph.sampled if v not in self.weights]
        model = graph.model
        others = [*self.hyperparameters, *(v for v in model.observed_RVs if v is not y), *model.potentials]
        priors = [part for v in self.weights for part in gaussian(v) or [pt.zeros(())] * 2]
        mean, *rest = model.replace_rvs_by_values([self._mean, self._spread, *priors])
        outputs = [graph.logp(others, jacobian=True), self._at_units(mean, self.weights), *rest]
        self._parts = interpreted(graph.values, outputs)

    def _split_f(self):
        """f with any conditional at its mean, and the conditional's covariance with what f changes by for a step."""
        graph = self.graph
        if not (drawn := [v for v in graph.conditionals if depends([graph.f], [v])]):
            return graph.f, []
        if len(drawn) > 1 or not isinstance(drawn[0].owner.op, pm.MvNormal):
            return None, []
        mean, covariance = _parameters(drawn[0])
        steps = [0, 1, 3 * pt.cos(pt.arange(mean.shape[0]))]
        f, *moved = (vectorize_graph(graph.f, {drawn[0]: mean + step}) for step in steps)
        return f, [covariance, moved[0] - f, (moved[1] - f) / steps[2]]

    def _at_units(self, output, weights, probes=None):
        """With the weights at zero and then at each unit vector, which gives a linear map whole."""
        sizes = [self._point[v].size for v in weights]
        rows = np.eye(sum(sizes) + 1)[:, 1:] if probes is None else probes
        parts = zip(weights, np.split(rows, np.cumsum(sizes)[:-1], axis=1))
        batches = {
            self.graph.model.rvs_to_values[v]: pt.as_tensor(p.reshape(-1, *self._point[v].shape)) for v, p in parts
        }
        batch = vectorize_graph(output, batches) if weights else output
        return batch + np.zeros((len(rows), 1))

    def _is_linear_in(self, weights):
        graph, model, new = self.graph, self.graph.model, weights[-1]
        if model.rvs_to_transforms[new] or not (gaussian(new) or isinstance(new.owner.op, pm.Flat)):
            return False
        others = [*graph.sampled, *(v for v in model.observed_RVs if v is not graph.y)]
        fixed = [self._spread, *self._f_scatter[:1], *model.potentials, *(p for v in others for p in v.owner.inputs)]
        if depends(fixed, weights):
            return False
        centre = np.concatenate([self._point[v].ravel() for v in weights])
        steps = np.random.default_rng(0).normal(size=len(centre)) * np.array([[0], [1], [-1], [1e4], [-1e4]])
        probes = centre + steps
        means = model.replace_rvs_by_values([self._mean, *([] if self._f is None else [self._f])])
        outputs = [self._at_units(mean, weights, rows) for mean in means for rows in (None, probes)]
        found = interpreted(graph.values, outputs)(*self._point.values())
        for units, probed in zip(found[::2], found[1::2]):
            slack = 1e-10 * (1 + np.abs(probes)) @ (np.abs(units[1:]) + np.abs(units[0])).max(axis=1, keepdims=True)
            if not np.all(np.abs(units[0] + probes @ (units[1:] - units[0]) - probed) <= slack):
                return False
        return True

    def given(self, point):
        """The log posterior density of the point's hyperparameters, and all else given them."""
        log_prior, means, spread, *parts = self._parts(*point)
        y, priors = self.graph.observed, []
        for variable, mean, sd in zip(self.weights, parts[::2], parts[1::2]):
            size, op = self._point[variable].size, variable.owner.op
            root = np.zeros(size) if isinstance(op, pm.Flat) else _whitener(sd, size, isinstance(op, pm.MvNormal))
            priors.append((np.ravel(mean) * np.ones(size), root if root.ndim == 2 else np.diag(root)))
        given = Given(y, means * np.ones(len(y)), _whitener(spread, len(y), self.is_joint), priors)
        return log_prior + given.log_evidence, given

    @cached_property
    def is_joint(self):
        return isinstance(self.graph.y.owner.op, pm.MvNormal)

    def require_proper(self):
        try:
            rows = self.given(self._point.values())[1].rows
            is_proper = not rows.size or np.linalg.matrix_rank(rows / np.linalg.norm(rows, axis=0)) == rows.shape[1]
        except np.linalg.LinAlgError:
            is_proper = False
        if not is_proper and (flat := [v.name for v in self.weights if isinstance(v.owner.op, pm.Flat)]):
            raise InputError(
                f"The rows do not determine {flat[0]!r}, whose prior is flat, so there is no posterior. Use fewer "
                "terms or a proper prior. Powers of a category's indicators, or of an input far from zero, are alike."
            )

    def f(self, x, operator, points):
        """operator · f(x), with a component for each point's hyperparameters."""
        graph = self.graph
        if self._f is None or not (self._f_scatter or depends([self._f], self.weights)):
            raise LeftOut(
                "f is not Gaussian given the hyperparameters: it is not linear in any normal or flat variable."
            )
        mean, *scatter = graph.at(x, [self._f, *self._f_scatter])
        parts, means, variances = interpreted(graph.values, [self._at_units(mean, self.weights), *scatter]), [], []
        for point in points:
            (units, *scatter), given = parts(*point), self.given(point)[1]
            slopes = (units[1:] - units[0]) @ operator.T
            means.append(operator @ units[0] + given.mean @ slopes)
            variances.append(np.sum(np.linalg.solve(given.triangle.T, slopes) ** 2, axis=0))
            if scatter:
                covariance, scale, again = scatter
                if not np.allclose(scale, again, 1e-4):
                    raise LeftOut("f is not Gaussian given the hyperparameters: it is not linear in its conditional.")
                variances[-1] += np.sum((operator * scale) @ covariance * (operator * scale), axis=1).clip(0)
        return Mixture(np.array(means), np.array(variances))

    def noise_sd(self, x, points):
        """A marginal GP's noise at each point, or None if it is uneven. `x` is the observed inputs.

        The graph holds only the sum of the covariances. But f's residuals are the noise variance times K⁻¹(y - mean).
        """
        y, rows = self.graph.observed, some_rows(len(x), 30)
        if self._f is None or not self._f_scatter:
            return None
        residuals = y[rows] - self.f(x[rows], np.eye(len(rows)), points).means
        mean, sd = np.moveaxis([self.given(point)[1].left_out() for point in points], 1, 0)
        scores = ((y - mean) / sd**2)[:, rows]
        variance = np.sum(residuals * scores, axis=1) / np.sum(scores**2, axis=1)
        misfit = np.linalg.norm(residuals - variance[:, None] * scores, axis=1) / np.linalg.norm(residuals, axis=1)
        return np.sqrt(variance.clip(0)) if np.median(misfit) < 0.01 else None


class Integral:
    """The hyperparameters' posterior as weighted `points`: a grid if they are few, and else the sampler's draws."""

    def __init__(self, form, draws):
        self.form, sampled = form, form.graph.sampled
        positions = [sampled.index(v) for v in form.hyperparameters]
        self.draws = np.array([np.concatenate([[], *(point[k].ravel() for k in positions)]) for point in draws])
        size = self.draws.shape[1]
        self.is_grid = size <= max(_GRID_POINTS) and all(v.dtype.startswith("float") for v in form.hyperparameters)
        self.method = "integrated on a grid" if self.is_grid else "at the sampler's draws"
        self.points, volumes = draws, np.zeros(len(draws))
        if self.is_grid:
            self.nodes, volumes = _grid(self.draws)
            ends = np.cumsum([draws[0][k].size for k in positions], dtype=int)
            changes = (dict(zip(positions, np.split(node, ends))) for node in self.nodes)
            self.points = [[new.get(k, old).reshape(old.shape) for k, old in enumerate(draws[0])] for new in changes]
        densities, self._left_out = zip(*map(self._evaluated, self.points))
        self.log_weights = special.log_softmax(volumes + (np.array(densities) if self.is_grid else 0))

    def _evaluated(self, point):
        """A grid's far corners hold nothing, and are where the numerics give out."""
        try:
            with np.errstate(all="ignore"):
                density, given = self.form.given(point)
                if np.isfinite(density):
                    return density, given.left_out()
        except np.linalg.LinAlgError:
            pass
        return -np.inf, np.ones((2, len(self.form.graph.observed)))

    def coefficients(self, functional):
        keep = np.flatnonzero(self.log_weights > np.log(1e-8))
        found = self.form.f(functional.x, functional.operator, [self.points[k] for k in keep])
        return Mixture(found.means + functional.offset, found.variances, special.softmax(self.log_weights[keep]))

    def leave_one_out(self):
        mean, sd = np.moveaxis(self._left_out, 1, 0)
        z = (self.form.graph.observed - mean) / sd
        # Dividing by a row's density gives the hyperparameters' posterior without that row.
        without = self.log_weights[:, None] + z**2 / 2 + np.log(sd * np.sqrt(2 * np.pi))
        pit = np.sum(special.softmax(without, axis=0) * special.ndtr(z), axis=0)
        return pd.DataFrame({"elpd": -special.logsumexp(without, axis=0), "PIT": pit})


def _grid(draws):
    """Along the draws' own axes, dense at their centre and reaching 12 sd; with each node's log volume."""
    if not (size := draws.shape[1]):
        return np.zeros((1, 0)), np.zeros(1)
    axis = np.linspace(-2.5, 2.5, _GRID_POINTS[size])
    steps = axis[np.indices([len(axis)] * size).reshape(size, -1).T]
    steps = steps[np.linalg.norm(np.sinh(steps), axis=1) <= np.sinh(axis[-1])]
    root = np.linalg.cholesky(np.atleast_2d(np.cov(draws.T)) + 1e-12 * np.eye(size))
    return draws.mean(axis=0) + 2 * np.sinh(steps) @ root.T, np.log(np.cosh(steps)).sum(axis=1)
