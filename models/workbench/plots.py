"""The one figure that a script draws otherwise than the library."""

from bestline.report.plots.canvas import legend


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
