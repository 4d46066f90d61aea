"""What a plain model and its fast form are held against: each other's log density, and results without sampling."""

import numpy as np
import pandas as pd
from pymc.model.transform.conditioning import do, remove_value_transforms
from scipy import special

from bestline.diagnostics.exact import gridded
from bestline.diagnostics.predictive import Conditionals
from bestline.gaussian.mixture import Mixture


def to_sample(model):
    """The model without a conditional f, which explains no data and would only slow the sampler."""
    has_conditional = any(variable.name == "f" for variable in model.free_RVs)
    return do(model, {"f": np.zeros(len(model["x"].get_value()))}) if has_conditional else model


def log_density_gaps(plain, result, count=20):
    """The plain model's log density less the fast form's, at some of the fast form's draws, less their median.

    All are zero if the two are one model. None if the plain model has variables that the fast form lacks.
    """
    plain, density = (
        remove_value_transforms(to_sample(plain)),
        result.model.density(result.observations.sorted, result.data),
    )
    shapes = {name: np.shape(value) for name, value in plain.initial_point().items()}
    if any(np.size(result.draws.values.get(name, [[]])[0]) != np.prod(shape) for name, shape in shapes.items()):
        return None
    logp, gaps = plain.compile_logp(mode="FAST_COMPILE"), []
    positions = np.hstack([result.draws.free[name].reshape(result.settings.total, -1) for name in density.starts])

    def values(at):
        reported = density.report(at)
        return np.hstack([reported[name].reshape(len(at), -1) for name in shapes])

    for position in positions[result.posterior.spread(count)]:
        # The two differ in their coordinates, so the fast form's density needs the Jacobian.
        steps = 1e-4 * np.eye(len(position))
        jacobian = (values(position + steps) - values(position - steps)) / 2e-4
        if jacobian.shape[0] != jacobian.shape[1]:
            return None
        point = {
            name: value.reshape(shapes[name])
            for name, value in density.report(position[None]).items()
            if name in shapes
        }
        gaps.append(logp(point) + np.linalg.slogdet(jacobian)[1] - density(position)[0])
    finite = np.isfinite(gaps)
    return (
        np.where(finite, gaps - np.median(np.array(gaps)[finite]), np.inf) if finite.any() else np.full(count, np.inf)
    )


def closed_form_coefficients(answer):
    """The coefficients' posterior without draws of f, and how the hyperparameters were treated."""
    if not (hyper := gridded(answer.result)):
        posterior = answer.result.posterior
        return answer.of_f.mixture(posterior, np.arange(posterior.count)), "at the fast form's draws"
    grid = hyper.grid()
    keep = grid.weights > 1e-9
    posterior = answer.result.posterior_at({name: values[keep] for name, values in grid.values.items()})
    found = answer.functional.mixture(posterior, np.arange(posterior.count))
    return Mixture(found.means, found.variances, grid.weights[keep] / grid.weights[keep].sum()), "integrated on a grid"


def closed_form_loo(result):
    """Each row's exact `elpd` and `pit`, and how the hyperparameters were treated."""
    if hyper := gridded(result):
        grid = hyper.grid()
        values, weights, method = grid.values, grid.weights, "integrated on a grid"
    else:
        values = {h.name: np.median(result.draws.values[h.name], axis=0)[None] for h in result.model.hyperparameters}
        weights, method = np.ones(1), "held at their posterior medians"
    conditionals = Conditionals(result, result.posterior_at(values))
    # Dividing by a row's density gives the hyperparameters' posterior without that row.
    without = np.log(weights)[:, None] - conditionals.log_density()
    pit = np.sum(special.softmax(without, axis=0) * conditionals.cdf(), axis=0)
    index = result.observations.rows.index[conditionals.rows]
    return pd.DataFrame({"elpd": -special.logsumexp(without, axis=0), "pit": pit}, index), method
