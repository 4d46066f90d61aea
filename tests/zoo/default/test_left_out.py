"""Leave-one-out and the whole likelihood against dense algebra and brute force, at made-up draws."""

import numpy as np
import pytest
from kinds import KINDS, table
from numpy.testing import assert_allclose
from scipy import special, stats

from bestline import zoo
from bestline.api.fit_options import FitOptions
from bestline.data.reading import read
from bestline.posterior.basis import left_out
from bestline.posterior.basis.frame import Design
from bestline.posterior.basis.posterior import BasisPosterior
from bestline.terms.noise import Noise
from bestline.terms.term_list import TermList
from bestline.zoo.default.frame import SampledFrame

DESCRIBED = KINDS | {"plain": {"response": "y", "standard_errors": 0.1}}


def recorded(rows, point):
    return BasisPosterior(rows.data, rows.design, rows.scatter, point)


def made_up(kind, rows=48, count=3, effect_sd=0.5):
    given, rng = dict(DESCRIBED[kind]), np.random.default_rng(1)
    response, errors = given.pop("response"), given.pop("standard_errors", None)
    seen = read(
        table(rows),
        response,
        ["x"],
        None,
        errors,
        FitOptions(standard_errors=errors, **given).structure([zoo.Adaptive()]),
    ).sorted
    curve, family = TermList.of(seen, is_curved=True), seen.family
    scale = (seen.y.mean(), seen.y.std()) if family.has_units else (family.link(seen.y.mean()), 1.0)
    rows = SampledFrame(seen, Design(curve, Noise.of(curve, len(seen), varies=bool(family.scale)), *scale))
    point = {name: rng.normal(0, 0.2, (count, len(labels))) for name, labels in rows.labels.items()}
    point["weight_sd"] = np.exp(rng.normal(-1, 1, point["weights"].shape))
    point["weights"] /= 2
    point["weights"][:, 1] += 0.7
    sizes = {"noise_sd": 0.4, "dispersion": 0.15, "group_sd": effect_sd, "serial_sd": effect_sd, "time_scale": 1}
    sizes |= {"group_slope_sd": effect_sd / 2, "group_curve_sd": effect_sd / 4}
    return recorded(rows, point | {name: sizes[name] * np.exp(point[name]) for name in sizes if name in point})


def predicted(posterior, chosen=None):
    chosen = np.arange(len(posterior.rows)) if chosen is None else chosen
    return posterior.left_out(chosen, posterior.count, np.random.default_rng(0))


def shared(rows, point):
    """The random effects' covariance between rows, as the manual describes it."""
    group, covariance = rows.data.by_row.get("group", np.zeros(len(rows))), np.zeros((len(rows),) * 2)
    if "group_sd" in point:
        sd = np.r_[point["group_sd"], point["group_slope_sd"], point["group_curve_sd"]]
        with_level, terms = np.r_[1, point["group_correlation"]], rows.effects[0].loadings * sd
        covariance += terms @ (np.outer(with_level, with_level) + np.diag(1 - with_level**2)) @ terms.T
    if "serial_sd" in point:
        time = rows.data.by_row["time"]
        first = ((time[:, None] == time) & (group[:, None] == group)).argmax(axis=1)
        growth, length = rows.growth(point)[first], point["time_scale"] * rows.effects[-1].time_unit
        are_many = len(set(group)) >= 5
        sd = point["serial_sd"] * growth ** (are_many or rows.family.has_units)
        # Each time adds fresh noise, of its own size, which the later ones remember.
        for k in np.unique(first):
            step = time[k] - np.max(time, where=(group == group[k]) & (time < time[k]), initial=-np.inf)
            left = np.exp(-np.abs(time - time[k]) / length) * (time >= time[k]) * (group == group[k])
            left *= (growth / growth[k]) ** are_many
            covariance += np.outer(left, left) * sd[k] ** 2 * (1 - np.exp(-2 * step / length))
    return covariance * (group[:, None] == group)


def own(rows, point):
    return np.diag((point["noise_sd"] * rows.growth(point)) ** 2 + rows.size**2)


def conditionals(residuals, covariance, units):
    """Each unit's density given the others', and that of all."""

    def density(kept):
        return stats.multivariate_normal(cov=covariance[np.ix_(kept, kept)]).logpdf(residuals[kept])

    whole = density(every := np.arange(len(residuals)))
    return [whole - density(np.delete(every, unit)) for unit in units], whole


def units_of(rows):
    group = rows.data.by_row.get("group", np.arange(len(rows)))
    return [np.flatnonzero(group == code) for code in np.unique(group)]


@pytest.mark.parametrize("kind", ["groups", "time", "groups-time"])
def test_gaussian_effects_are_integrated_exactly(kind):
    rows, found = (posterior := made_up(kind)).rows, predicted(posterior)
    unit, wholes = rows.design.unit, []
    for draw, point in enumerate(map(posterior.at, range(3))):
        covariance, residuals = shared(rows, point) + own(rows, point), rows.y - rows.features @ point["weights"]
        expected, whole = conditionals(unit * residuals, unit**2 * covariance, units_of(rows))
        assert_allclose(found.log_density[draw], expected, atol=1e-6)
        wholes.append(whole)
    assert np.ptp(posterior.log_likelihood() - wholes) < 1e-6 < np.ptp(wholes)


@pytest.mark.parametrize("count", [30, 80])
def test_plain_rows_have_the_weights_integrated_out(count):
    """All weights for few rows. For more, a density that has the same harmonic mean over the weights' posterior."""
    rows, point, rng = (posterior := made_up("plain", count)).rows, posterior.at(0), np.random.default_rng(0)
    features, noise, unit = rows.features, own(rows, point), rows.design.unit
    covariance = features * point["weight_sd"] ** 2 @ features.T + noise
    expected = conditionals(unit * rows.y, unit**2 * covariance, range(count))[0]
    doubt = np.linalg.inv(features.T @ np.linalg.solve(noise, features) + np.diag(point["weight_sd"] ** -2))
    weights = rng.multivariate_normal(doubt @ features.T @ np.linalg.solve(noise, rows.y), doubt, 400)
    found = predicted(recorded(rows, posterior.at(np.zeros(400, int)) | {"weights": weights}))
    # With the hyperparameters fixed, the one direction is the only one that matters, and so is exact too.
    assert_allclose(found.log_density, np.tile(expected, (400, 1)), atol=1e-6)
    inverse = np.linalg.inv(covariance)
    scores = ((found.simulated - rows.data.y) / unit + inverse @ rows.y / np.diag(inverse)) * np.diag(inverse) ** 0.5
    assert stats.kstest(scores.ravel(), "norm").pvalue > 0.001


def log_rows(rows, point, link):
    count, size = np.round(rows.y * rows.size), rows.size
    if "dispersion" not in point:
        return stats.bernoulli.logpmf(count, special.expit(link))
    total = (point["dispersion"] * rows.growth(point)) ** -2
    if rows.data.structure.family == "count":
        return stats.nbinom.logpmf(count, total, total / (total + size * np.exp(link)))
    return stats.betabinom.logpmf(count, size, total * special.expit(link), total * special.expit(-link))


@pytest.mark.parametrize("kind", ["yes-no", "proportions", "counts"])
def test_counted_rows_have_their_familys_density(kind):
    rows, point, chosen = (posterior := made_up(kind)).rows, posterior.at(1), np.array([7, 2, 30])
    expected = log_rows(rows, point, rows.link_centre + rows.features @ point["weights"])
    assert_allclose(predicted(posterior, chosen).log_density[1], expected[chosen], atol=1e-4)
    assert_allclose(posterior.log_likelihood()[1], expected.sum(), atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "count"), [("yes-no-groups", 48), ("proportions-groups-time", 24), ("counts-time", 8)]
)
def test_laplaces_method_is_near_brute_force(kind, count):
    rows, point = (posterior := made_up(kind, count)).rows, posterior.at(0)
    covariance, rng = shared(rows, point), np.random.default_rng(0)
    link = rows.link_centre + rows.features @ point["weights"] - np.diag(covariance) / 2 * (kind == "counts-time")
    each = log_rows(rows, point, rng.multivariate_normal(link, covariance, 60_000))
    if kind == "counts-time":
        whole = each.sum(axis=1, keepdims=True)
        expected = special.logsumexp(whole) - special.logsumexp(whole - each, axis=0)
    else:
        expected = [special.logsumexp(each[:, unit].sum(axis=1), b=1 / len(each)) for unit in units_of(rows)]
    # The method's own error, which reaches 0.17 for one group of three rows here.
    errors = np.abs(predicted(posterior).log_density[0] - expected)
    assert errors.mean() < 0.1 and errors.max() < 0.2


def test_a_sample_of_a_long_series_is_predicted_as_from_all_of_it():
    posterior, chosen = made_up("time", 400), np.array([300, 5, 150])
    found, whole = predicted(posterior, chosen), predicted(posterior)
    assert_allclose(found.log_density, whole.log_density[:, chosen], atol=1e-4)
    assert_allclose(found.y, posterior.observations.y[chosen])


def test_a_sample_of_many_groups_has_the_densities_of_those_groups(monkeypatch):
    whole = predicted(posterior := made_up("groups-time"))
    monkeypatch.setattr(left_out, "_GROUP_ROWS", 1)
    monkeypatch.setattr(left_out, "_FEWEST_GROUPS", 3)
    found = predicted(posterior)
    at = [whole.labels.index(label) for label in found.labels]
    assert len(at) == 3 and np.allclose(found.y, whole.y[at])
    assert_allclose(found.log_density, whole.log_density[:, at])


def test_simulated_rows_have_the_effects_covariance():
    rows, point = (posterior := made_up("groups-time", 16)).rows, posterior.at(0)
    y = posterior.replicates(np.arange(16), np.zeros(500, int), np.random.default_rng(0))
    residuals = (y - rows.design.centre) / rows.design.unit - rows.features @ point["weights"]
    scores = np.linalg.solve(np.linalg.cholesky(shared(rows, point) + own(rows, point)), residuals.T)
    assert np.abs(scores @ scores.T / 500 - np.eye(16)).max() < 4.5 * np.sqrt(2 / 500)


def test_a_row_along_time_is_simulated_given_its_neighbours():
    rows, point = (posterior := made_up("time", 20, effect_sd=1.5)).rows, posterior.at(0)
    simulated = predicted(recorded(rows, posterior.at(np.zeros(300, int)))).simulated
    inverse = np.linalg.inv(shared(rows, point) + own(rows, point))
    miss = inverse @ (rows.y - rows.features @ point["weights"]) / np.diag(inverse)
    scores = ((simulated - rows.data.y) / rows.design.unit + miss) * np.diag(inverse) ** 0.5
    assert stats.kstest(scores.ravel(), "norm").pvalue > 0.001


@pytest.mark.parametrize("kind", ["yes-no-groups", "counts-time", "proportions-groups-time"])
def test_f_is_the_mean_of_simulated_rows(kind):
    posterior, rng = made_up(kind, 16, effect_sd=0.8), np.random.default_rng(0)
    y = posterior.replicates(np.arange(16), np.zeros(800, int), rng)
    z = (y.mean(axis=0) - posterior.draw(posterior.observations.x, np.zeros(1, int), rng)[0]) / stats.sem(y)
    assert np.abs(z).max() < 4.5
