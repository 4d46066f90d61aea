"""Power-scaling sensitivity of the coefficients, through ArviZ."""

import numpy as np
import pandas as pd
import xarray as xr

from bestline.basics.errors import InputError
from bestline.basics.threads import single_blas_thread
from bestline.diagnostics.exact import log_priors
from bestline.diagnostics.psis import by_psis
from bestline.diagnostics.trees import SAMPLE
from bestline.projection.answer import Answer


@single_blas_thread
def sensitivity(answer: Answer) -> pd.DataFrame:
    """Every hyperparameter's prior is scaled, and with them those of the weights and effects that they size."""
    result = answer.result.with_prior("sensitivity()")
    if not (result.model.has_proper_prior and (priors := log_priors(result))):
        raise InputError(
            "Sensitivity needs hyperparameters sampled by NUTS under proper priors that are not just saved text."
        )
    return power_scaling(answer, np.sum(list(priors.values()), axis=0), result.posterior.log_likelihood())


def power_scaling(answer: Answer, log_prior: np.ndarray, log_likelihood: np.ndarray) -> pd.DataFrame:
    shape = answer.draws.shape[:2]
    terms = {"log_prior": log_prior, "log_likelihood": log_likelihood}
    groups = {name: xr.Dataset({"all": (SAMPLE, values.reshape(shape))}) for name, values in terms.items()}
    tree = xr.DataTree.from_dict(
        {"posterior": xr.Dataset({"coefficients": ((*SAMPLE, "term"), answer.draws)}), **groups}
    )
    table = pd.DataFrame(
        {group: by_psis("psense", tree, group=group)["coefficients"].to_numpy() for group in ("prior", "likelihood")},
        pd.Index(answer.terms, name="term"),
    )
    # The threshold and the two readings are those of `arviz.psense_summary`.
    prior, likelihood = table["prior"] >= 0.05, table["likelihood"] >= 0.05
    readings = ["potential prior-data conflict", "strong prior, weak likelihood"]
    return table.assign(diagnosis=np.select([prior & likelihood, prior], readings, "fine"))
