"""The figures that need more than a `Fit` has of a model that is not the library's."""

import numpy as np

from bestline.output.plots.canvas import legend, literal, panels
from bestline.output.plots.curves import histogram
from bestline.output.plots.diagnostics import from_arviz

_SIZE = (7, 3.5)
_MOST_PANELS = 18


def without_measurements(figure):
    """The plot of a fit, less its band for new measurements."""
    for axis in figure.axes:
        for artist, label in zip(*axis.get_legend_handles_labels()):
            if "new measurements" in label:
                artist.remove()
        axis.relim()
        for collection in axis.collections:
            axis.update_datalim(collection.get_datalim(axis.transData))
        axis.autoscale(axis="y")
    figure.legends.clear()
    return legend(figure)


def loo_pit(tree, response, **options):
    figure = from_arviz("plot_loo_pit", tree, _SIZE, **options)
    figure.axes[0].set_title(literal(response))
    return figure


def predictive(tree, response, title):
    group = "prior_predictive" if "prior_predictive" in tree.children else "posterior_predictive"
    options = {"group": group, "kind": "ecdf", "visuals": {"observed_dist": {"color": "black"}}}
    figure, y = from_arviz("plot_ppc_dist", tree, _SIZE, **options), tree["observed_data"]["y"].to_numpy()
    margin = np.ptp(y) * (2 if group == "prior_predictive" else 0.3)
    figure.axes[0].set_title(f"{title}, and the data in black")
    figure.axes[0].set(xlabel=literal(response), ylabel="cumulative share of rows")
    figure.axes[0].set_xlim(y.min() - margin, y.max() + margin)
    return figure


def exact(terms, draws, mixture):
    """The coefficients' draws against their density in closed form."""
    at = np.linspace(*mixture.interval(0.994), 100)
    density = np.array([mixture.pdf(point) for point in at])
    figure, axes = panels(min(len(terms), _MOST_PANELS), columns=3, height=2.6)
    for k, (axis, term) in enumerate(zip(axes, terms)):
        histogram(axis, draws[..., k].ravel(), at[:, k], density[:, k], "closed form")
        axis.set_xlabel(literal(f"coefficient of {term}"))
    return legend(figure)
