"""Which quantity an answer is, where rows are in groups, stand for many people, or carry weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import curve, fixed_gp, small_fit

import bestline


def sites(seed=0, gap=0.0, size=3):
    """The slope is −1 within sites, and their levels rise by `gap` with their mean input."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(60), size)
    x = rng.normal(size=60)[site] + rng.normal(0, 0.5, len(site))
    levels = gap * pd.Series(x).groupby(site).transform("mean") + rng.normal(0, 0.2, 60)[site]
    return pd.DataFrame({"x": x, "site": site, "y": levels - x + rng.normal(0, 0.5, len(site))})


def slope(table, formula="y ~ x"):
    return small_fit(table, "adaptive", groups="site").project(formula)


def test_the_slope_is_that_within_groups():
    table = sites(gap=2)
    within = table - table.groupby("site").transform("mean")
    found, expected = slope(table), np.polyfit(within.x, within.y, 1)[0]
    mean, sd = found.summary().loc["x", ["mean", "sd"]]
    assert abs(mean - expected) < 0.5 * sd and 0.8 < sd / (0.5 / np.linalg.norm(within.x)) < 1.5
    assert "x is that within groups of site" in " ".join(found.notes)


def test_predictions_have_the_slope_within_groups_too():
    fit = small_fit(sites(gap=2), "adaptive", groups="site")
    step = fit.contrast("x", [-1, 1]).summary().iloc[0]
    corrected, blend = (np.diff(fit.predict({"x": [-1, 1]}, debias=each)["mean"])[0] for each in (None, False))
    assert abs(corrected - step["mean"]) < 0.6 * step["sd"] and blend - step["mean"] > 1.5 * step["sd"]


def test_groups_that_agree_still_sharpen_the_slope():
    within = (table := sites()).x - table.groupby("site").x.transform("mean")
    assert slope(table).summary().loc["x", "sd"] < 0.85 * 0.5 / np.linalg.norm(within)


def test_the_groups_mean_as_an_input_gives_the_gap():
    table = sites(gap=2)
    found = slope(table.assign(usual=table.groupby("site").x.transform("mean")), "y ~ x + usual").summary()[1:]
    assert (np.abs(found["mean"] - [-1, 2]) < 3 * found["sd"]).all() and found["sd"].max() < 0.2


def ages():
    age, exposed = np.tile(np.arange(20, 90, 10), 2), np.repeat([0, 1], 7)
    people, effect = np.round(20000 * np.exp(-(age - 20) / 12)), 0.003 * (age - 20)
    y = np.random.default_rng(0).poisson(people * (0.02 + 0.004 * (age - 20) + exposed * effect))
    return pd.DataFrame({"age": age, "exposed": exposed, "n": people, "y": y}), np.average(effect, weights=people)


def test_a_row_counts_by_its_exposure():
    table, truth = ages()
    fit = small_fit(table, "adaptive", exposure="n", chains=4, draws=1000)
    found = fit.contrast("exposed").summary()
    assert abs(found["mean"].item() - truth) < 3 * found["sd"].item() < 0.03
    for over, weights in [(table, None), (table[["age"]], table["n"])]:
        assert_allclose(fit.contrast("exposed", over=over, weights=weights).summary(), found)
    assert fit.contrast("exposed", over=table[["age"]]).summary()["mean"].item() > 2 * truth
    overall = fit.project("y ~ 1", "population")
    assert overall.classical.coefficients.item() == pytest.approx(table.y.sum() / table.n.sum())
    assert overall.summary()["mean"].item() == pytest.approx(table.y.sum() / table.n.sum(), rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("size", ["trials", "exposure"])
def test_two_totals_get_the_textbook_interval(size, tmp_path):
    y = np.array([5000, 5600])
    fit = small_fit({"arm": ["a", "b"], "n": [50_000] * 2, "y": y}, "adaptive", **{size: "n"})
    expected = np.sqrt(np.sum(y * (1 - y / 50_000 * (size == "trials")))) / 50_000
    found = fit.contrast("arm").summary().iloc[0]
    assert found["mean"] == pytest.approx(0.012, abs=0.2 * expected) and 0.9 < found["sd"] / expected < 1.25
    assert "cannot show overdispersion" in repr(fit) and fit.check()["ok"].all()
    fit.save(tmp_path / "fit.nc")
    assert_allclose(bestline.load(tmp_path / "fit.nc").contrast("arm").summary().iloc[0], found)


def test_totals_that_disagree_still_show_overdispersion():
    table = {"arm": list("aaabbb"), "n": [50_000] * 6, "y": [4000, 5000, 6000, 4600, 5600, 6600]}
    assert small_fit(table, "adaptive", exposure="n").contrast("arm").summary()["sd"].item() > 0.01


@pytest.mark.parametrize("kind", ["groups", "student-censored-nested", "time"])
def test_equal_sampling_weights_change_nothing(kind):
    from kinds import fitted, line

    plain, weighted = (fitted(kind).project(line(kind), "population", weights=w) for w in (None, np.full(48, 3)))
    assert_allclose(weighted.summary(), plain.summary(), rtol=1e-6)


def test_a_row_without_weight_is_as_if_it_were_not_there():
    table = curve(40).assign(w=np.resize([1.0, 3.0], 40))
    padded = pd.concat([table, curve(5, seed=1).assign(w=0.0, y=[4, 5, 6, 7, 8])], ignore_index=True)
    first, second = (
        small_fit(each, "adaptive", inputs=["x"]).project("y ~ x", "population", weights="w")
        for each in (table, padded)
    )
    assert_allclose(second.summary(), first.summary())


@pytest.mark.parametrize("response", ["log(y)", "log10(y)", "I(log2(y / 7))"])
def test_the_ratio_for_a_logged_response_is_of_geometric_means(response):
    arm = np.repeat(["a", "b"], 40)
    y = 200 * np.where(arm == "b", 2, 1) * np.random.default_rng(0).lognormal(0, 0.1, 80)
    found = small_fit({"arm": arm, "y": y}, "adaptive", response=response).contrast("arm", scale="ratio")
    expected = stats.gmean(y[40:]) / stats.gmean(y[:40])
    assert_allclose(found.comparison()["estimate"], expected, rtol=0.005)
    assert found.summary()["sd"].item() == pytest.approx(expected * 0.1 * np.sqrt(2 / 40), rel=0.25)
    assert "geometric mean of y" in repr(found)


def test_a_column_of_logarithms_has_no_ratio():
    table = fixed_gp(np.exp(curve()).assign(t=np.arange(20) % 2), response="log(y)", inputs=["t"]).table
    with pytest.raises(bestline.InputError, match="seems to hold logarithms"):
        fixed_gp(table, response="log(y)").contrast("t", scale="ratio")


@pytest.mark.parametrize(("response", "scale"), [("log(y)", "odds"), ("I(log(y) + log(x))", "ratio")])
def test_a_ratio_that_would_depend_on_the_units_is_refused(response, scale):
    fit = fixed_gp(np.exp(curve()).assign(t=np.arange(20) % 2), response=response, inputs=["t"])
    with pytest.raises(bestline.InputError, match="change with the units"):
        fit.contrast("t", scale=scale)


def test_a_kernel_density_is_its_mixture_of_normals():
    fit, kde = fixed_gp(curve()), stats.gaussian_kde([-1.0, -0.6, 0.2, 1.5], 0.4, [1, 2, 3, 1])
    grid = np.linspace(-5, 5, 150)
    found, expected = fit.project("y ~ x", {"x": kde}), fit.project("y ~ x", {"x": grid}, weights=kde(grid))
    assert_allclose(found.summary(), expected.summary(), atol=0.02 * expected.summary()["sd"].min())
    with pytest.raises(bestline.InputError, match="several variables"):
        fit.project("y ~ x", {"x": stats.gaussian_kde(curve().T)})


@pytest.mark.parametrize("seed", range(4))
def test_a_broken_stick_converges_at_its_corner(seed):
    x = np.linspace(0, 10, 40)
    y = np.random.default_rng(seed).normal(1 + 0.3 * x + 1.5 * np.maximum(x - 6, 0), 0.3)
    fit = fixed_gp({"x": x, "y": y}, 3, 5, 0.3)
    stick = fit.project("y ~ a + b * x + c * maximum(x - k, 0)", start={"a": 0, "b": 1, "c": 1, "k": 5})
    assert not {"curve-not-converged", "two-solutions"} & {warning.code for warning in stick.warnings}
    assert abs(stick.summary().loc["k", "median"] - 6) < 0.5


def test_a_term_with_thousands_of_addends_is_refused_for_its_size():
    with pytest.raises(bestline.InputError, match="Too many operators"):
        fixed_gp(curve()).project(f"y ~ I({'+'.join(['x'] * 2000)})")
