"""Sampling against closed forms, in Monte Carlo standard errors."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bestline.exact import MOST_GRID_DIMENSIONS, Grid, Hyperposterior
from bestline.gaussian.weights import WeightPosterior
from bestline.mixture import Mixture
from bestline.threads import single_blas_thread

if TYPE_CHECKING:
    from bestline.fitting import Fit
    from bestline.projection import Projection

Z_LIMIT = 4.0
_QUANTILES = (0.1, 0.9)
_SCORE_DRAWS = 1000


class Row(NamedTuple):
    quantity: str
    sampled: float
    closed_form: float
    z: float


def _effective(series: np.ndarray) -> float:
    from arviz_stats.base import array_stats

    size = array_stats.ess(series.astype(float), method="mean") if np.ptp(series.astype(float)) else series.size
    return float(min(size, series.size))


def _z(differences: np.ndarray) -> float:
    """How far a series (chain, draw) whose expectation is zero averages from it."""
    error = differences.std() / np.sqrt(_effective(differences))
    return float(differences.mean() / error) if error else 0.0 if not differences.any() else np.inf


def _moment_rows(label: str, draws: np.ndarray, mean: float, sd: float) -> Iterator[Row]:
    yield Row(f"{label} mean", draws.mean(), mean, _z(draws - mean))
    yield Row(f"{label} sd", draws.std(), sd, _z((draws - mean) ** 2 - sd**2))


def _quantile_row(label: str, draws: np.ndarray, share: float, quantile: float, expected: Any = None) -> Row:
    """Judged by the share of draws below the exact quantile, which needs no moments."""
    excess = (draws <= quantile) - (share if expected is None else expected)
    z = -excess.mean() / np.sqrt(share * (1 - share) / _effective(excess))
    return Row(f"{label} {share:.0%}", float(np.quantile(draws, share)), quantile, float(z))


def sampled_series(fit: "Fit") -> dict[str, np.ndarray]:
    """Each scalar in the trace, by label: (chain, draw)."""
    series = {}
    for name, variable in fit.trace["posterior"].data_vars.items():
        if variable.ndim == 2:
            series[name] = variable.to_numpy()
        else:
            labels = variable[variable.dims[-1]].to_numpy()
            series |= {f"{name}[{label}]": variable.to_numpy()[..., k] for k, label in enumerate(labels)}
    return series


def grid_weights(fit: "Fit", hyper: Hyperposterior, grid: Grid) -> tuple[list[str], Mixture | None]:
    """The exact posterior of the weights, for a model that has them."""
    posterior = hyper.posterior(grid.values)
    if not isinstance(posterior, WeightPosterior):
        return [], None
    to_weights, (_, terms) = (fit._data["to_weights"], fit.model.coordinates(fit._observations, fit._data)["weights"])
    mixture = Mixture(posterior.means @ to_weights.T, posterior.sds**2 @ to_weights.T**2, grid.weights)
    return [f"weights[{term}]" for term in terms], mixture


def _against_formulas(fit: "Fit", marginals: dict[str, Any]) -> Iterator[Row]:
    series = sampled_series(fit)
    for label, exact in marginals.items():
        # The standard error of an sd needs moments well beyond the fourth.
        with np.errstate(all="ignore"):
            has_moments = 0 < exact.std() < np.inf and -2 < exact.stats("k") < 1
        if has_moments:
            yield from _moment_rows(label, series[label], exact.mean(), exact.std())
        else:
            yield from (_quantile_row(label, series[label], q, exact.ppf(q)) for q in (0.1, 0.5, 0.9))


def _against_grid(fit: "Fit", hyper: Hyperposterior) -> Iterator[Row]:
    grid, series = hyper.grid(), sampled_series(fit)
    # On the log scale, where these have light tails.
    for label, values in zip(hyper.labels, np.log(hyper.flat(grid.values)).T if hyper.labels else []):
        mean = grid.weights @ values
        yield from _moment_rows(
            f"log {label}", np.log(series[label]), mean, np.sqrt(grid.weights @ (values - mean) ** 2)
        )
    labels, mixture = grid_weights(fit, hyper, grid)
    if mixture:
        quantiles = {share: mixture.ppf(share) for share in (0.1, 0.5, 0.9)}
        for k, label in enumerate(labels):
            yield from (_quantile_row(label, series[label], share, at[k]) for share, at in quantiles.items())


def _against_scores(fit: "Fit", hyper: Hyperposterior) -> Iterator[Row]:
    """Under any density p, the slope of log p averages 0, and its product with any g averages minus g's slope."""
    chains = fit._settings.chains
    draws = hyper.draws.reshape(chains, fit._settings.draws, -1)[:, :: max(fit._settings.total // _SCORE_DRAWS, 1)]
    positions = draws.reshape(-1, draws.shape[-1])
    for h, part in hyper.free:
        if h.dimension == "row":
            continue
        for k in range(part.start, part.stop):
            step = 0.01 * positions[:, k].std() * np.eye(positions.shape[1])[k]
            change = hyper.log_density(positions + step) - hyper.log_density(positions - step)
            score = change.reshape(chains, -1) / (2 * step[k])
            # g is the coordinate, faded in the tails: a steep wall there would skew the product, and so its z.
            centred = draws[..., k] - draws[..., k].mean()
            squared = centred**2 / (4 * centred.var())
            product, slope = score * centred * np.exp(-squared), (1 - 2 * squared) * np.exp(-squared)
            yield Row(f"{hyper.labels[k]} score", score.mean(), 0.0, _z(score))
            yield Row(f"{hyper.labels[k]} score × value", product.mean(), -slope.mean(), _z(product + slope))


def _projection_rows(label: str, draws: np.ndarray, mixture: Mixture, k: int) -> Iterator[Row]:
    """Each draw is set against its own hyperparameters' Gaussian, which cancels the sampler's share of the error."""
    means, scales = (np.resize(part[:, k], draws.size).reshape(draws.shape) for part in (mixture.means, mixture.scales))
    if np.median(scales) < 1e-13 * np.abs(means).max():
        return  # Known to rounding error: there is no Monte Carlo error to measure in.
    yield Row(f"{label} mean", draws.mean(), mixture.mean[k], _z(draws - means))
    for share in _QUANTILES:
        quantile = mixture.ppf(share)[k]
        yield _quantile_row(label, draws, share, quantile, special.ndtr((quantile - means) / scales))


def _table(rows: list[Row]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=Row._fields).set_index("quantity").astype(float)
    return table.assign(ok=table["z"].abs() <= Z_LIMIT)


def check_projection(projection: "Projection") -> pd.DataFrame:
    draws = projection.draws.to_numpy()
    return _table(
        [
            row
            for k, term in enumerate(projection.terms)
            for row in _projection_rows(f"coefficient[{term}]", draws[..., k], projection._distribution, k)
        ]
    )


@single_blas_thread
def check_sampler(fit: "Fit") -> pd.DataFrame:
    rows: list[Row] = []
    if Hyperposterior.is_available(fit):
        hyper = Hyperposterior(fit)
        if marginals := fit.model.exact_marginals(fit._observations, fit._data):
            rows += _against_formulas(fit, marginals)
        elif len(hyper.labels) <= MOST_GRID_DIMENSIONS:
            rows += _against_grid(fit, hyper)
        else:
            rows += _against_scores(fit, hyper)
    return _table(rows)


def check_fit(fit: "Fit") -> pd.DataFrame:
    from bestline.errors import InputError

    try:
        projection = fit.project(f"`{fit._observations.response}` ~ .")
    except InputError:  # The inputs are collinear, but f's mean is always defined.
        projection = fit.project(f"`{fit._observations.response}` ~ 1")
    return pd.concat([check_sampler(fit), projection.check()])
