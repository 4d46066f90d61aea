"""Whether the library's fast form is the model that a script states: one log density, and one f."""

import numpy as np

from bestline.api.fits import result_of
from workbench.graph import Densities, LeftOut, interpreted, without_scores

_PROBES = 20
_LOG_DENSITY_TOLERANCE = 1e-3
_F_TOLERANCE = 0.05  # In posterior sds.


def require_same(graph, form, fitted):
    """Raises `LeftOut` unless `fitted` is of the graph's model. `form` is the graph's closed form, or None."""
    model = without_scores(fitted.pymc_model)
    theirs, start = Densities(model, model.free_RVs), graph.model.initial_point()
    posterior, rng = fitted.trace["posterior"].to_dataset(), np.random.default_rng(0)
    # The trace leaves random effects out. One model has one density at any values of them.
    for name in [variable.name for variable in model.free_RVs if variable.name not in posterior]:
        shape = posterior.sizes["chain"], posterior.sizes["draw"], model.initial_point()[name].size
        posterior[name] = ("chain", "draw", f"{name}_of"), rng.normal(0, 0.1, shape)
    trace = {"posterior": posterior}
    for variable, value in zip(graph.sampled, graph.values):
        if variable.name not in posterior or posterior[variable.name][0, 0].size != start[value.name].size:
            raise LeftOut(f"It has no variable {variable.name!r} of this size, so it is not the model in this file.")
    ours, others = graph.points(trace), theirs.points(trace)
    flat = np.array([np.concatenate([[], *map(np.ravel, point)]) for point in ours])
    if flat.shape[1] != sum(value.size for value in others[0]):
        raise LeftOut("It samples variables that the model in this file does not, so it is another model.")
    spread = np.linspace(0, len(ours) - 1, _PROBES).astype(int)
    # The extremes show a prior that was cut short.
    probes = np.unique([*spread, *flat.argmin(axis=0), *flat.argmax(axis=0)])
    if not np.isfinite(flat).all():
        raise LeftOut("It allows values that this file's priors rule out, so it is another model.")
    gaps = np.array([graph.joint(*ours[k]) - theirs.joint(*others[k]) for k in probes])
    rounding = np.array([_rounding(graph, ours[k]) for k in probes])
    if np.median(rounding) > 0.01:
        raise LeftOut(
            "Whether it is the model in this file cannot be told, because rounding moves this file's log density by "
            f"{np.median(rounding):.2g}. Stock PyMC has run out of digits, as it does with very precise data."
        )
    gaps = np.abs(gaps - gaps[rounding.argmin()])
    if not np.all(gaps <= _LOG_DENSITY_TOLERANCE + 10 * (rounding + rounding.min())):
        by = f"by up to {gaps.max():.2g}" if np.isfinite(gaps).all() else "without limit"
        raise LeftOut(f"It is not the model in this file: their log densities differ {by}, beyond any constant.")
    _require_same_f(graph, form, result_of(fitted), [ours[k] for k in spread], spread)


def _rounding(graph, point):
    """How far the log density moves for changes too small to matter: a covariance matrix can be nearly singular."""
    found = [graph.joint(*(np.asarray(value * (1 + k * 1e-13)) for value in point)) for k in range(5)]
    return np.ptp(found) if np.isfinite(found).all() else 0.0


def _require_same_f(graph, form, result, points, draws):
    """Within the data and beyond, where an edit to f may leave the log density as it was."""
    seen = result.observations
    rows = seen.x[np.linspace(0, len(seen) - 1, 7).astype(int)]
    is_number = np.array([level is None for _, level in seen.layout])
    x = np.vstack([rows, rows + is_number * (rows - seen.x.mean(axis=0))])
    theirs = result.posterior.pointwise(x, draws)
    if theirs.variances.any() or graph.conditionals:
        if not form:
            raise LeftOut("Its f is Gaussian given the hyperparameters, and this file's is not.")
        ours = form.f(x, np.eye(len(x)), points)
        gaps = np.abs(ours.means - theirs.means) + np.abs(ours.scales - theirs.scales)
    else:
        f = interpreted(graph.values, graph.at(x, [graph.f])[0])
        gaps = np.abs([f(*point) for point in points] - theirs.means)
    if not np.all(np.median(gaps, axis=0) <= _F_TOLERANCE * theirs.sd):
        raise LeftOut(f"It has the same log density, but its f is not this file's {graph.f.name!r}.")
