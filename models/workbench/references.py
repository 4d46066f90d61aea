"""The fast forms' leave-one-out without sampling, which the tests hold ArviZ's to."""

import numpy as np
import pandas as pd
from scipy import special

from bestline.diagnostics.exact import gridded
from bestline.diagnostics.predictive import checked_rows


def closed_form_loo(result):
    """Each row's exact `elpd` and `pit`, and how the hyperparameters were treated."""
    if hyper := gridded(result):
        grid = hyper.grid()
        values, weights, method = grid.values, grid.weights, "integrated on a grid"
    else:
        values = {h.name: np.median(result.draws.values[h.name], axis=0)[None] for h in result.model.hyperparameters}
        weights, method = np.ones(1), "held at their posterior medians"
    rows, chosen = checked_rows(result)
    conditionals = result.posterior_at(values).conditionals(chosen)
    # Dividing by a row's density gives the hyperparameters' posterior without that row.
    without = np.log(weights)[:, None] - conditionals.log_density()
    pit = np.sum(special.softmax(without, axis=0) * conditionals.cdf(), axis=0)
    index = result.observations.rows.index[rows]
    return pd.DataFrame({"elpd": -special.logsumexp(without, axis=0), "pit": pit}, index), method
