"""Figures of whether the fit can be trusted. Most are ArviZ's."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from bestline.checks import grid_weights, sampled_series
from bestline.errors import InputError
from bestline.exact import gridded
from bestline.plots.answer import histogram
from bestline.plots.canvas import legend, literal, panels

if TYPE_CHECKING:
    from bestline.fitting import Fit

_MOST_PANELS = 15


def from_arviz(name: str, tree: Any, size: tuple[float, float], **options: Any) -> Figure:
    import arviz_plots
    from matplotlib import pyplot

    with warnings.catch_warnings(action="ignore"):  # Pareto k and convergence are reported in words elsewhere.
        layout = {"figsize": size, "layout": "constrained"}
        collection = getattr(arviz_plots, name)(tree, backend="matplotlib", figure_kwargs=layout, **options)
    figure = collection.viz["figure"].item()
    pyplot.close(figure)
    return figure


def _of_chains(name: str, fit: "Fit") -> Figure:
    import xarray as xr

    if not fit._health:
        raise InputError("This fit was not sampled, so it has no chains to plot.")
    series = {k: v for k, v in sampled_series(fit).items() if not k.startswith(("rotated_weights", "noise_factor"))}
    positive = {h.name for h in fit.model.hyperparameters if h.positive}
    shown = {}
    for label, values in list(series.items())[:_MOST_PANELS]:
        is_log = label.split("[")[0] in positive
        # A DataTree reads a slash as a path.
        shown[literal("log " * is_log + label).replace("/", "∕")] = (
            ("chain", "draw"),
            np.log(values) if is_log else values,
        )
    stats = fit.trace["sample_stats"].to_dataset()
    tree = xr.DataTree.from_dict({"posterior": xr.Dataset(shown, stats.coords), "sample_stats": stats})
    return from_arviz(name, tree, (10, 0.5 + 2 * -(-len(shown) // 3)), col_wrap=3)


def trace(fit: "Fit") -> Figure:
    return _of_chains("plot_trace", fit)


def rank(fit: "Fit") -> Figure:
    if fit._settings.chains < 2:
        raise InputError("A rank plot compares chains. Fit with two or more.")
    return _of_chains("plot_rank", fit)


def _titled(figure: Figure, fit: "Fit") -> Figure:
    figure.axes[0].set_title(literal(fit._observations.response))
    return figure


def loo_pit(fit: "Fit") -> Figure:
    return _titled(from_arviz("plot_loo_pit", fit._loo_tree, (7, 3.5)), fit)


def coverage(fit: "Fit") -> Figure:
    return _titled(from_arviz("plot_loo_pit", fit._loo_tree, (7, 3.5), coverage=True), fit)


def _predictive(fit: "Fit", prior: bool) -> Figure:
    group = "prior_predictive" if prior else "posterior_predictive"
    options = {"group": group, "kind": "ecdf", "visuals": {"observed_dist": {"color": "black"}}}
    figure, y = (from_arviz("plot_ppc_dist", fit.predictive(prior=prior), (7, 3.5), **options), fit._observations.y)
    figure.axes[0].set_title(f"{group.replace('_', ' ').capitalize()} simulations, and the data in black")
    figure.axes[0].set(xlabel=literal(fit._observations.response), ylabel="cumulative share of rows")
    margin = np.ptp(y) * (2 if prior else 0.3)
    figure.axes[0].set_xlim(y.min() - margin, y.max() + margin)
    return figure


def predictive(fit: "Fit") -> Figure:
    return _predictive(fit, prior=False)


def prior_predictive(fit: "Fit") -> Figure:
    return _predictive(fit, prior=True)


def exact(fit: "Fit") -> Figure:
    """NUTS's draws against the exact marginal densities."""
    hyper, curves = gridded(fit), []
    if not hyper:
        raise InputError("Only a sampled fit with at most three hyperparameters has an exact posterior to plot.")
    series = sampled_series(fit)
    if marginals := fit.model.exact_marginals(fit._observations, fit._data):
        for label, marginal in marginals.items():
            at = np.linspace(marginal.ppf(0.003), marginal.ppf(0.997), 150)
            curves.append((label, series[label], at, marginal.pdf(at)))
    else:
        grids = [hyper.grid(k) for k in range(len(hyper.labels))]
        for k, (label, grid) in enumerate(zip(hyper.labels, grids)):
            _, first, slab = np.unique(grid.slab, return_index=True, return_inverse=True)
            at, draws = np.log(hyper.flat(grid.values)[first, k]), np.log(series[label])
            density = np.bincount(slab, grid.weights) / np.abs(np.gradient(at))
            fine = np.linspace(draws.min(), draws.max(), 150)
            curves.append((f"log {label}", draws, fine, np.interp(fine, np.sort(at), density[np.argsort(at)])))
        labels, mixture = grid_weights(fit, hyper, grids[0] if grids else hyper.grid())
        if mixture:
            at = np.linspace(*mixture.interval(0.994), 100)
            density = np.array([mixture.pdf(point) for point in at])
            curves += [(label, series[label], at[:, k], density[:, k]) for k, label in enumerate(labels)]
    figure, axes = panels(min(len(curves), _MOST_PANELS), columns=3, height=2.2)
    for axis, (label, draws, at, density) in zip(axes, curves):
        histogram(axis, draws.ravel(), at, density, "exact")
        axis.set_xlabel(literal(label))
    return legend(figure)
