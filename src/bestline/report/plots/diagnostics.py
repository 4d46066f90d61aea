"""Figures of whether the fit can be trusted. Most are ArviZ's."""

import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from bestline.basics.errors import InputError
from bestline.diagnostics.checks import grid_conditionals
from bestline.diagnostics.exact import gridded
from bestline.diagnostics.predictive import loo_with_pit, predictive_tree
from bestline.diagnostics.trees import convergence_table, sampled_series
from bestline.inference.result import Result
from bestline.report.plots.canvas import BLUE, legend, literal, panels, users_axis
from bestline.report.plots.curves import histogram

_MOST_PANELS = 18
_SIMULATIONS = 50


def from_arviz(name: str, tree: Any, size: tuple[float, float], **options: Any) -> Figure:
    import arviz_plots
    import xarray as xr
    from matplotlib import pyplot

    if axis := users_axis(len(tree["posterior"].data_vars) if "col_wrap" in options and "posterior" in tree else 1):
        group = tree["posterior" if "col_wrap" in options else options.get("group", "posterior_predictive")]
        drawn = xr.DataTree(xr.Dataset({"figure": np.array(axis.figure, object), "plot": np.array(axis, object)}))
        options["plot_collection"] = arviz_plots.PlotCollection(group.to_dataset(), drawn, backend="matplotlib")
        options.pop("col_wrap", None)

    with warnings.catch_warnings(action="ignore"):  # Pareto k and convergence are reported in words elsewhere.
        layout = {"figsize": size, "layout": "constrained"}
        collection = getattr(arviz_plots, name)(tree, backend="matplotlib", figure_kwargs=layout, **options)
    figure = collection.viz["figure"].item()
    if not axis:
        pyplot.close(figure)
    return figure


def _of_chains(name: str, result: Result, most: int) -> Figure:
    """Of too many variables, those with the highest R-hat."""
    import xarray as xr

    if not result.health:
        raise InputError("This fit was not sampled, so it has no chains to plot.")
    shown = {}
    series = sampled_series(result)
    if len(series) > most:
        series = {label: series[label] for label in convergence_table(result)["r_hat"].nlargest(most).index}
    for label, values in series.items():
        is_log = bool(0 < values.min() < values.max() / 3)
        # A DataTree reads a slash as a path.
        shown[literal("log " * is_log + label).replace("/", "∕")] = (
            ("chain", "draw"),
            np.log(values) if is_log else values,
        )
    diverging = result.draws.statistics["diverging"]
    stats = xr.Dataset(
        {"diverging": (("chain", "draw"), diverging)}, dict(zip(("chain", "draw"), map(np.arange, diverging.shape)))
    )
    tree = xr.DataTree.from_dict({"posterior": xr.Dataset(shown, stats.coords), "sample_stats": stats})
    return from_arviz(name, tree, (10, 0.5 + 2 * -(-len(shown) // 3)), col_wrap=3)


def trace(result: Result, most: int = _MOST_PANELS) -> Figure:
    return _of_chains("plot_trace", result, most)


def rank(result: Result, most: int = _MOST_PANELS) -> Figure:
    if result.settings.chains < 2:
        raise InputError("A rank plot compares chains. Fit with two or more.")
    return _of_chains("plot_rank", result, most)


def _titled(figure: Figure, result: Result) -> Figure:
    (users_axis(1) or figure.axes[0]).set_title(literal(result.observations.response))
    return figure


def loo_pit(result: Result, pit: Any = None, *, is_coverage: bool = False) -> Figure:
    """`pit` has the values, if they are at hand."""
    import xarray as xr

    pit = loo_with_pit(result)[1] if pit is None else pit
    visuals = {"ylabel": {}, "remove_axis": False, "xlabel": {"text": "ETI %" if is_coverage else "LOO-PIT"}}
    options = {"group": "loo_pit", "sample_dims": list(pit.dims), "method": "pot_c", "visuals": visuals}
    tree = xr.DataTree.from_dict({"loo_pit": pit})
    return _titled(from_arviz("plot_ecdf_pit", tree, (7, 3.5), coverage=is_coverage, **options), result)


def coverage(result: Result) -> Figure:
    return loo_pit(result, is_coverage=True)


def _distributions(axis: Any, simulated: np.ndarray, observed: np.ndarray, margin: float) -> None:
    """The data are dots, between which the simulations stay in view."""
    for values in simulated[:: -(-len(simulated) // _SIMULATIONS)]:
        axis.ecdf(values, color=BLUE, alpha=0.25, linewidth=0.8, label="simulations")
    dots = np.unique(np.quantile(observed, np.linspace(0, 1, 40), method="inverted_cdf"))
    axis.plot(dots, np.mean(observed <= dots[:, None], axis=1), "o", color="black", markersize=3, label="data")
    drawn = axis.get_xlim()
    room = margin * np.ptp(observed)
    axis.set_xlim(max(drawn[0], observed.min() - room), min(drawn[1], observed.max() + room))
    axis.set(ylim=(-0.02, 1.02), ylabel="cumulative share of rows")


def _predictive(result: Result, prior: bool) -> Figure:
    """A precise fit's simulations lie on the data, so a second panel takes away each row's mean."""
    group = "prior_predictive" if prior else "posterior_predictive"
    tree = predictive_tree(result, prior)
    data = result.observations
    simulated = tree[group]["y"].to_numpy()[0]
    y = tree["observed_data"]["y"].to_numpy()
    figure, axes = panels(1 if prior or users_axis(1) else 2)
    name = literal(data.quantity if data.success else data.response)
    _distributions(axes[0], simulated, y, 2 if prior else 0.3)
    axes[0].set(xlabel=name, title=f"{group.replace('_', ' ').capitalize()} simulations")
    for axis in axes[1:]:
        mean = stats.trim_mean(simulated, 0.02)  # One simulation of heavy-tailed noise could move a plain mean.
        _distributions(axis, simulated - mean, y - mean, 0.3)
        axis.set(xlabel=f"{name} less its predicted mean", title="Their residuals")
    return legend(figure)


def predictive(result: Result) -> Figure:
    return _predictive(result, prior=False)


def prior_predictive(result: Result) -> Figure:
    return _predictive(result, prior=True)


def exact(result: Result) -> Figure:
    """NUTS's draws against the exact marginal densities."""
    result = result.closed_form("The exact plot")
    hyper = gridded(result)
    curves = []
    if not hyper:
        raise InputError("Only a sampled fit with at most three hyperparameters has an exact posterior to plot.")
    series = sampled_series(result)
    if marginals := hyper.model.exact_marginals(result.observations, result.data):
        for label, marginal in marginals.items():
            at = np.linspace(marginal.ppf(0.003), marginal.ppf(0.997), 150)
            curves.append((label, series[label], at, marginal.pdf(at)))
    else:
        grids = [hyper.grid(k) for k in range(len(hyper.labels))]
        for k, (label, grid) in enumerate(zip(hyper.labels, grids)):
            _, first, slab = np.unique(grid.slab, return_index=True, return_inverse=True)
            at = np.log(hyper.flat(grid.values)[first, k])
            draws = np.log(series[label])
            density = np.bincount(slab, grid.weights) / np.abs(np.gradient(at))
            fine = np.linspace(draws.min(), draws.max(), 150)
            curves.append((f"log {label}", draws, fine, np.interp(fine, np.sort(at), density[np.argsort(at)])))
        labels, mixture = grid_conditionals(hyper, grids[0] if grids else hyper.grid())
        if mixture:
            at = np.linspace(*mixture.interval(0.994), 100)
            density = np.array([mixture.pdf(point) for point in at])
            curves += [(label, series[label], at[:, k], density[:, k]) for k, label in enumerate(labels)]
    figure, axes = panels(min(len(curves), _MOST_PANELS), columns=3, height=2.2)
    for axis, (label, draws, at, density) in zip(axes, curves):
        histogram(axis, draws.ravel(), at, density, "exact")
        axis.set_xlabel(literal(label))
    return legend(figure)
