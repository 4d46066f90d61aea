"""NUTS against a script's `exact`, with the hyperparameters on a grid if they are few, and else fixed for both."""

import inspect
from contextlib import suppress

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from matplotlib.figure import Figure
from scipy import linalg, special

from bestline import InputError
from bestline.api.projections import answer_of
from bestline.report.plots.canvas import BLUE, GREY, ORANGE, legend, literal
from workbench.graph import log_density

Z_LIMIT = 4
_GRID_POINTS = {1: 101, 2: 41, 3: 19}
_SHARES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_MOST_PANELS = 4


class Check:
    """`exact` takes the hyperparameters by keyword. `resample` samples the model again, with some variables fixed."""

    def __init__(self, exact, fit, resample, question):
        posterior = fit.trace["posterior"]
        names = [name for name, each in inspect.signature(exact).parameters.items() if each.kind == each.KEYWORD_ONLY]
        for name in set(names) - set(posterior):
            raise InputError(f"The closed form needs {name!r}, which is no variable of the model.")
        draws = {name: np.concatenate(posterior[name].to_numpy()) for name in names}
        fixed = {name: np.median(values, axis=0) for name, values in draws.items()}
        self._solutions, self._weights = [exact(**fixed)], np.ones(1)
        self.rows, self.left_out = {}, None
        if self._solutions[0].log_evidence is not None and sum(map(np.size, fixed.values())) in _GRID_POINTS:
            self.method = f"with {', '.join(names)} on a grid"
            self._on_grid(exact, draws, fit)
        else:
            self.method = f"with {', '.join(names)} fixed for both"
            fit = resample(fixed)
        self._compare(answer_of(fit.project(**question)))
        self.table = pd.DataFrame(self.rows, ["sampled", "closed_form", "z"]).T
        self.table["ok"] = self.table["z"].abs() <= Z_LIMIT

    def _on_grid(self, exact, draws, fit):
        """In their logarithms, dense at the centre and 12 sds wide. The draws only say where to lay it."""
        logs = np.log(np.column_stack(list(draws.values())))
        size = logs.shape[1]
        axis = np.linspace(-2.5, 2.5, _GRID_POINTS[size])
        steps = axis[np.indices([len(axis)] * size).reshape(size, -1).T]
        steps = steps[np.linalg.norm(np.sinh(steps), axis=1) <= np.sinh(axis[-1])]
        nodes = logs.mean(axis=0) + 2 * np.sinh(steps) @ np.linalg.cholesky(np.atleast_2d(np.cov(logs.T))).T
        parts = np.hsplit(np.exp(nodes), np.cumsum([values[0].size for values in draws.values()]))
        grid = {name: part.reshape(-1, *draws[name].shape[1:]) for name, part in zip(draws, parts)}
        model = fit.pymc_model
        log_prior = log_density(model, [*grid, *(potential.name for potential in model.potentials)], grid)
        solved = {}
        for k in range(len(nodes)):
            with suppress(np.linalg.LinAlgError):  # The far corners hold nothing, and the numerics give out there.
                solved[k] = exact(**{name: values[k] for name, values in grid.items()})
        log_volumes = np.sum(nodes + np.log(np.cosh(steps)), axis=1)
        self._solutions = list(solved.values())
        evidence = [solution.log_evidence for solution in self._solutions]
        log_weights = special.log_softmax((log_prior + log_volumes)[list(solved)] + evidence)
        self._weights = np.exp(log_weights)
        left_out = np.nan_to_num([solution.left_out for solution in self._solutions], nan=np.inf)
        self.left_out = -special.logsumexp(log_weights[:, None] - left_out, axis=0)
        labels = [name for name, values in draws.items() for _ in range(values[0].size)]
        for k, (values, mean) in enumerate(zip(logs.T, self._weights @ nodes[list(solved)])):
            error = array_stats.mcse(values.reshape(fit.trace["posterior"].sizes["chain"], -1))
            self.rows[f"mean of log {labels[k]}" + "'" * labels[:k].count(labels[k])] = (
                values.mean(),
                mean,
                (values.mean() - mean) / error,
            )

    def _compare(self, answer):
        """The coefficients, and f at two of the rows, by the share of draws below each of some exact quantiles."""
        result, functional = answer.result, answer.of_f
        x = np.vstack([functional.x, result.observations.sorted.x[[0, len(result.observations) // 2]]])
        operator = linalg.block_diag(functional.operator, np.eye(2))
        labels = [*(f"coefficient[{term}]" for term in answer.terms), "f at the first row", "f at the middle row"]
        drawn = result.posterior.sample(x, operator, result.settings.total, np.random.default_rng(0))
        kept = [(weight, each) for weight, each in zip(self._weights, self._solutions) if weight > 1e-8]
        means, variances = np.concatenate([each.project(x, operator) for _, each in kept], axis=1)
        weights = np.concatenate([weight * np.array(each.weights) for weight, each in kept])
        # Quadrature has an error too, though less than so many independent draws would.
        node_error = 0 if variances.any() else np.sum(weights**2)
        self._curves = []
        for k, (label, offset) in enumerate(zip(labels, [*functional.offset, 0, 0])):
            draws = drawn[:, k].reshape(result.settings.chains, -1)
            at = np.linspace(*np.quantile(draws, [0.002, 0.998]), 200)
            cdf = special.ndtr((at[:, None] - means[:, k]) / np.sqrt(variances[:, k].clip(1e-300))) @ weights
            quantiles = np.quantile(draws, _SHARES)
            effective = [min(array_stats.ess(1.0 * (draws <= q), method="mean"), draws.size) for q in quantiles]
            errors = np.sqrt(_SHARES * (1 - _SHARES) * (1 / np.array(effective) + node_error))
            z = (np.interp(quantiles, at, cdf) - _SHARES) / errors
            rows = zip(quantiles + offset, np.interp(_SHARES, cdf, at) + offset, z)
            self.rows |= zip((f"{label} {share:.0%}" for share in _SHARES), rows)
            band = (
                Z_LIMIT
                * np.sqrt(cdf * (1 - cdf).clip(0))
                * np.interp(cdf, _SHARES, errors / np.sqrt(_SHARES * (1 - _SHARES)))
            )
            self._curves.append((label, at + offset, np.mean(draws.ravel() <= at[:, None], axis=1), cdf, band))

    def plot(self):
        """The two distribution functions, and their difference within its Monte Carlo band."""
        shown = self._curves[:_MOST_PANELS]
        figure = Figure((3 * len(shown), 4.6), layout="constrained")
        axes = figure.subplots(2, len(shown), sharex="col", sharey="row", height_ratios=[3, 2])
        for (above, below), (label, at, sampled, exact, band) in zip(axes.T, shown):
            above.plot(at, sampled, color=BLUE, linewidth=2.5, label="NUTS")
            above.plot(at, exact, "--", color=ORANGE, label="closed form")
            below.fill_between(at, -band, band, color=GREY, alpha=0.2, label=f"{Z_LIMIT} Monte Carlo standard errors")
            below.plot(at, sampled - exact, color=BLUE)
            below.set_xlabel(literal(label))
            below.locator_params("x", nbins=3)
            below.ticklabel_format(axis="x", useOffset=False)
        axes[0, 0].set_ylabel("cumulative probability")
        axes[1, 0].set_ylabel("difference")
        return legend(figure)
