import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import MODELS, curve, fixed_gp, small_fit, surface, textbook_gp

import bestline
from bestline.diagnostics.exact import gridded
from bestline.diagnostics.predictive import checked_rows


def closed_form_loo(fit):
    """Each row's exact `elpd` and `pit`, and how the hyperparameters were treated."""
    result = fit._result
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


pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")


@pytest.mark.parametrize("data", [curve(12), surface(12)])
def test_pointwise_terms_match_brute_force_refits(data):
    expected = []
    for row in data.index:
        rest, x = data.drop(index=row), data.drop(columns="y")
        mean, variance = textbook_gp(x.drop(index=row), rest["y"], x.loc[[row]])
        expected.append(stats.norm(mean[0], np.sqrt(variance[0, 0] + 0.01)).logpdf(data["y"][row]))
    assert_allclose(fixed_gp(data).loo().elpd_i, expected, atol=1e-6)


def test_a_row_that_f_must_pass_through_matches_its_refit():
    data = curve(12, 1e-9).assign(x=lambda d: d.x + 6 * (d.index == 0))
    refit = fixed_gp(data[1:], 2, 10, 1e-9).predict(data[:1]).iloc[0]
    expected = stats.norm(refit["mean"], refit["sd"]).logpdf(data["y"][0])
    assert closed_form_loo(fixed_gp(data, 2, 10, 1e-9))[0]["elpd"][0] == pytest.approx(expected, rel=1e-4)


def test_the_polynomials_leave_one_out_is_student_t(fitted):
    data, exact = curve(), closed_form_loo(fitted("polynomial"))[0]
    for row in data.index:
        design, y = np.vander(data["x"].drop(row), 4), data["y"].drop(row)
        (weights, squares, *_), new = np.linalg.lstsq(design, y), data["x"][row] ** np.arange(3, -1, -1)
        predictive = stats.t(
            15, new @ weights, np.sqrt(squares[0] / 15 * (1 + new @ np.linalg.solve(design.T @ design, new)))
        )
        assert_allclose(exact.loc[row], [predictive.logpdf(data["y"][row]), predictive.cdf(data["y"][row])], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["gp", "polynomial", "weight-prior"])
def test_arviz_agrees_with_the_closed_form(model, fitted):
    fit = fitted(model)
    loo, exact = fit.loo(), closed_form_loo(fit)[0]
    reliable = (loo.pareto_k < 0.5).to_numpy()
    ratios = np.exp(loo.elpd_i - fit.trace["log_likelihood"]["y"])
    error = ratios.std(["chain", "draw"]).to_numpy() / np.sqrt(fit._result.health.effective_draws)
    assert reliable.sum() > 12
    assert np.all((np.abs(loo.elpd_i.to_numpy() - exact["elpd"]) < 4 * error)[reliable])
    assert np.all(np.abs(fit.loo_pit() - exact["pit"])[reliable] < 4 * 0.5 / np.sqrt(500))


def test_the_adaptive_leave_one_out_matches_a_refit():
    data, model = curve(), bestline.Adaptive(response_mean=0, response_sd=1)
    row = data["x"].abs().idxmin()
    pit = small_fit(data, model, draws=1000).loo_pit()[row]
    band = small_fit(data.drop(index=row), model, draws=1000).predict(data.loc[[row]], abs(2 * pit - 1)).iloc[0]
    # Four Monte Carlo errors of the PIT, in units of y, where the noise sd is about 0.12.
    assert abs(band["y_upper" if pit > 0.5 else "y_lower"] - data["y"][row]) < 4 * 0.5 / np.sqrt(1000) * 0.12 / 0.3


@pytest.mark.parametrize("model", MODELS)
def test_posterior_simulations_look_like_the_data(model, fitted):
    simulated = fitted(model).predictive()["posterior_predictive"]["y"][0]
    scores = (curve()["y"].to_numpy() - simulated.mean("draw")) / simulated.std("draw")
    assert 0.4 < scores.std() < 1.2


def test_prior_simulations_have_the_priors_variance():
    simulated = fixed_gp(curve(), signal_sd=2, noise_sd=1).predictive(prior=True)["prior_predictive"]["y"][0, :, 0]
    assert abs(simulated.var() / 5 - 1) < 4 * np.sqrt(2 / simulated.size)
    with pytest.raises(bestline.InputError, match="flat prior"):
        small_fit(curve(), "polynomial").predictive(prior=True)


def test_sensitivity_is_larger_where_the_prior_speaks(fitted):
    inside, outside = (
        fitted("gp").project("y ~ x", {"x": stats.uniform(start, 1)}).sensitivity() for start in (-0.5, 6)
    )
    assert inside.loc["x", "diagnosis"] == "fine"
    assert outside.loc["x", "prior"] > inside.loc["x", "prior"]
