"""Leave-one-out and predictive checks: the groups that ArviZ needs, and the closed forms beside them.

With f integrated out the likelihood is one joint term, so the pointwise term for a row is its density
given all other rows and the hyperparameters. Importance sampling then reweights only the hyperparameters.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bestline.exact import gridded
from bestline.gaussian.compression import CHECKED_ROWS
from bestline.gaussian.landmarks import some_rows
from bestline.gaussian.posterior import Posterior, draw
from bestline.threads import single_blas_thread
from bestline.trace import SAMPLE

if TYPE_CHECKING:
    from bestline.fitting import Fit

_PREDICTIVE_DRAWS = 200


def checked_rows(fit: "Fit") -> tuple[np.ndarray, np.ndarray]:
    """All rows, or a fixed sample of a large table: their positions as given, and among the sorted rows."""
    order = fit._observations.order
    chosen = some_rows(len(order), CHECKED_ROWS)
    chosen = chosen[np.argsort(order[chosen])]
    return order[chosen], chosen


class _Conditionals:
    """Each checked row's predictive distribution, given the other rows and each draw of the hyperparameters."""

    def __init__(self, fit: "Fit", posterior: Posterior) -> None:
        self.rows, chosen = checked_rows(fit)
        self.y, self._f = fit._observations.y[self.rows], posterior.leave_one_out(chosen)
        self._factors, self._chances = fit.model.noise_factors()
        self._noise, self._known = posterior.row_noise(chosen)

    def _scale(self, factor: Any) -> np.ndarray:
        return np.sqrt(self._f.variances + (factor * self._noise) ** 2 + self._known**2)

    def log_density(self) -> np.ndarray:
        total = np.full(self._noise.shape, -np.inf)
        for factor, chance in zip(self._factors, self._chances):
            scale = self._scale(factor)
            total = np.logaddexp(total, np.log(chance / scale) - 0.5 * ((self.y - self._f.means) / scale) ** 2)
        return total - 0.5 * np.log(2 * np.pi)

    def cdf(self) -> np.ndarray:
        total = np.zeros(self._noise.shape)
        for factor, chance in zip(self._factors, self._chances):
            total += chance * special.ndtr((self.y - self._f.means) / self._scale(factor))
        return total

    def simulate(self, total: int, rng: np.random.Generator) -> np.ndarray:
        shape = (total, len(self.y))
        return self._f.means + self._scale(rng.choice(self._factors, shape, p=self._chances)) * rng.standard_normal(
            shape
        )


def _tree(fit: "Fit", rows: np.ndarray, groups: dict[str, np.ndarray], chains: int) -> Any:
    datasets = {"observed_data": xr.Dataset({"y": ("row", fit._observations.y[rows])}, {"row": rows})}
    for name, values in groups.items():
        values = values.reshape(chains, -1, len(rows))
        coords = {"chain": np.arange(chains), "draw": np.arange(values.shape[1]), "row": rows}
        datasets[name] = xr.Dataset({"y": ((*SAMPLE, "row"), values)}, coords)
    return xr.DataTree.from_dict(datasets)


@single_blas_thread
def loo_tree(fit: "Fit") -> Any:
    """The groups that `arviz.loo` and `arviz.loo_pit` read."""
    conditionals, settings = _Conditionals(fit, fit._posterior), fit._settings
    rng = settings.rng("leave-one-out")
    log_density = np.broadcast_to(conditionals.log_density(), (settings.total, len(conditionals.y)))
    # ArviZ cannot fit a Pareto tail to equal weights, as when no hyperparameter varies. This breaks the ties.
    log_density = log_density + 1e-9 * rng.random(log_density.shape)
    groups = {"log_likelihood": log_density, "posterior_predictive": conditionals.simulate(settings.total, rng)}
    tree = _tree(fit, conditionals.rows, groups, settings.chains)
    tree["posterior"] = xr.Dataset({"log_likelihood": tree["log_likelihood"]["y"].sum("row")})
    return tree


def loo(fit: "Fit") -> Any:
    import arviz_stats

    return arviz_stats.loo(fit._loo_tree, pointwise=True)


def loo_pit(fit: "Fit") -> pd.Series:
    import arviz_stats

    values = arviz_stats.loo_pit(fit._loo_tree, pareto_pit=True)["y"]
    return pd.Series(values.to_numpy(), fit._observations.rows.index[values["row"].to_numpy()], name="loo_pit")


@single_blas_thread
def closed_form_loo(fit: "Fit") -> tuple[pd.DataFrame, str]:
    """Each row's exact `elpd` and `pit`, and how the hyperparameters were treated."""
    if hyper := gridded(fit):
        grid = hyper.grid()
        values, weights, method = grid.values, grid.weights, "integrated on a grid"
    else:
        values = {h.name: np.median(fit._draws.values[h.name], axis=0)[None] for h in fit.model.hyperparameters}
        weights, method = np.ones(1), "held at their posterior medians"
    conditionals = _Conditionals(fit, fit.model.posterior(fit._observations.sorted, fit._data, values))
    # Dividing by a row's density gives the hyperparameters' posterior without that row.
    without = np.log(weights)[:, None] - conditionals.log_density()
    pit = np.sum(special.softmax(without, axis=0) * conditionals.cdf(), axis=0)
    index = fit._observations.rows.index[conditionals.rows]
    return pd.DataFrame({"elpd": -special.logsumexp(without, axis=0), "pit": pit}, index), method


def simulate_prior(fit: "Fit", x: np.ndarray, rng: np.random.Generator) -> tuple[dict, np.ndarray, Posterior]:
    """Hyperparameters and f(x) from the prior, and the model's noise under those hyperparameters."""
    model, data = fit.model, fit._data
    single: dict[str, np.ndarray] = {}
    for h in model.hyperparameters:
        single[h.name] = h.simulate(data[f"{h.name}_unit"], single, rng)
    values = {name: value[None] for name, value in single.items()}
    drawn, f = model.prior_f(data, values, x, rng)
    return values | drawn, f, model.posterior(fit._observations.sorted, data, values)


def simulate_noise(
    fit: "Fit", posterior: Posterior, index: int, rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Fresh noise for the sorted `rows`, under one draw of the hyperparameters."""
    factors, chances = fit.model.noise_factors()
    noise, known = posterior.row_noise(rows, np.array([index]))
    return np.hypot(noise[0] * rng.choice(factors, len(rows), p=chances), known) * rng.standard_normal(len(rows))


@single_blas_thread
def predictive_tree(fit: "Fit", prior: bool) -> Any:
    rows, chosen = checked_rows(fit)
    x, rng, simulated = fit._observations.x[rows], fit._settings.rng("predictive"), []
    if prior:
        for _ in range(_PREDICTIVE_DRAWS):
            _, f, posterior = simulate_prior(fit, x, rng)
            simulated.append(f + simulate_noise(fit, posterior, 0, chosen, rng))
    else:
        posterior = fit._posterior
        draws = np.resize(posterior.spread(_PREDICTIVE_DRAWS), _PREDICTIVE_DRAWS)
        for index, gaussian in zip(draws, posterior.gaussians(x, draws)):
            simulated.append(draw(gaussian, rng, 1)[0] + simulate_noise(fit, posterior, index, chosen, rng))
    return _tree(fit, rows, {"prior_predictive" if prior else "posterior_predictive": np.array(simulated)}, 1)
