import numpy as np
import pandas as pd
import pytest
from scipy import special
from support import fixed_gp, small_fit, textbook_gp

import bestline


@pytest.mark.parametrize("values", [(0, 1), (False, True), (1, 2), (-5, 5)])
def test_a_two_valued_input_gets_the_average_difference(values):
    rng, gap = np.random.default_rng(0), float(values[1]) - values[0]
    x, arm = rng.normal(size=40), rng.integers(2, size=40)
    data = pd.DataFrame({"x": x, "arm": np.array(values)[arm], "y": x + arm * (2 + x) + rng.normal(0, 0.1, 40)})
    fit = fixed_gp(data)
    low, high = (fit.predict(data.assign(arm=value))["mean"].mean() for value in values)
    found = fit.project("y ~ x + arm").average_derivative().filter(like="arm", axis=0)["mean"].item()
    assert found == pytest.approx((high - low) / gap, rel=1e-3) and found * gap == pytest.approx(2 + x.mean(), rel=0.1)


@pytest.mark.slow
def test_a_risk_difference_is_the_difference_of_the_risks():
    rng = np.random.default_rng(0)
    data = {"arm": (arm := np.arange(400) % 2), "y": rng.binomial(1, np.where(arm, 0.95, 0.05))}
    found = small_fit(data, "adaptive").project("y ~ arm").average_derivative().loc["arm"]
    assert found["lower"] < np.diff([data["y"][arm == k].mean() for k in (0, 1)]).item() < found["upper"] < 1


@pytest.mark.parametrize(("link", "inverse"), [("log", np.exp), ("logit", special.expit)])
def test_suggestions_narrow_the_coefficients_on_the_links_scale(link, inverse):
    """Against refitting each draw of f by Newton's method, with the covariance that one more row would leave."""
    x, at = np.linspace(0, 3, 7), np.linspace(0, 3, 13)
    data, noise = {"x": x, "y": inverse(x - 3)}, 0.002
    model = bestline.GaussianProcess(3, 0.5, noise)
    suggested = small_fit(data, model).project("y ~ x", {"x": at}, link=link).suggest(candidates={"x": at})

    mean, covariance = textbook_gp(x, data["y"], at, 3, 0.5, noise)
    terms, f = np.c_[at**0, at], np.random.default_rng(0).multivariate_normal(mean, covariance, 20_000)
    coefficients, fitted = np.tile([-3.0, 1.0], (len(f), 1)), inverse(at - 3)
    information = terms.T * (fitted if link == "log" else fitted * (1 - fitted)) @ terms
    for _ in range(20):
        coefficients += (f - inverse(coefficients @ terms.T)) @ terms @ np.linalg.inv(information)
    joint = np.cov(coefficients[:, 1], f.T)
    narrowing = 1 - np.sqrt(1 - joint[0, 1:] ** 2 / (np.diag(joint)[1:] + noise**2) / joint[0, 0])
    assert narrowing[at == suggested["x"].item()].item() == pytest.approx(narrowing.max(), abs=0.005)
    assert suggested["narrowing"].item() == pytest.approx(narrowing.max(), abs=0.01)
