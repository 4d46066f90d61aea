"""Power-scaling sensitivity of the coefficients, through ArviZ."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bestline.errors import InputError
from bestline.exact import Hyperposterior
from bestline.threads import single_blas_thread
from bestline.trace import SAMPLE

if TYPE_CHECKING:
    from bestline.projection import Projection


@single_blas_thread
def sensitivity(projection: "Projection") -> pd.DataFrame:
    """Only the top-level priors are scaled, as is usual for a hierarchy; f stays integrated out."""
    import arviz_stats

    fit = projection._fit
    if not (fit.model.has_proper_prior and Hyperposterior.is_available(fit) and (hyper := Hyperposterior(fit)).labels):
        raise InputError(
            "Sensitivity needs hyperparameters sampled by NUTS under proper priors that are not just saved text."
        )
    positions = hyper.draws.copy()
    for h, part in hyper.free:
        if h.dimension == "row":
            positions[:, part] = 0
    shape = projection.draws.shape[:2]
    terms = {"log_prior": hyper.decode(positions)[1], "log_likelihood": fit._posterior.log_evidence()}
    groups = {name: xr.Dataset({"all": (SAMPLE, values.reshape(shape))}) for name, values in terms.items()}
    tree = xr.DataTree.from_dict({"posterior": projection.draws.to_dataset(), **groups})
    table = pd.DataFrame(
        {group: arviz_stats.psense(tree, group=group)["coefficients"].to_numpy() for group in ("prior", "likelihood")},
        pd.Index(projection.terms, name="term"),
    )
    # The threshold and the two readings are those of `arviz.psense_summary`.
    prior, likelihood = table["prior"] >= 0.05, table["likelihood"] >= 0.05
    readings = ["potential prior-data conflict", "strong prior, weak likelihood"]
    return table.assign(diagnosis=np.select([prior & likelihood, prior], readings, "fine"))
