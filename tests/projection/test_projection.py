import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import integrate, stats
from support import MODELS, curve, fixed_gp, sites, small_fit, surface, textbook_gp

import bestline


@pytest.fixture(scope="module")
def cube():
    """A fit that knows f = x³ almost exactly."""
    return small_fit(curve(noise=1e-9, f=lambda x: x**3), "polynomial")


@pytest.mark.parametrize(
    "target",
    [
        stats.norm(1, 2),
        stats.uniform(-1, 2),
        stats.lognorm(0.4),
        stats.beta(0.5, 2),
        stats.t(12),
        stats.poisson(3),
        stats.poisson(3, loc=0.1),
        stats.rv_discrete(values=([1, 1.5, 2.5], [0.2, 0.3, 0.5]))(loc=1),
    ],
)
def test_the_slope_of_a_cube_follows_from_the_targets_moments(target, cube):
    expected = (target.moment(4) - target.mean() * target.moment(3)) / target.var()
    assert cube.project("y ~ x", {"x": target}).summary().loc["x", "mean"] == pytest.approx(expected, rel=1e-6)


def test_a_log_term_matches_adaptive_quadrature(cube):
    expected = integrate.quad(lambda x: x**3 * np.log(x), 0, 2)[0] / integrate.quad(lambda x: np.log(x) ** 2, 0, 2)[0]
    assert cube.project("y ~ 0 + log(x)", {"x": stats.uniform(0, 2)}).summary()["mean"].item() == pytest.approx(
        expected
    )


def test_the_best_slope_is_not_the_mean_derivative(cube):
    line = cube.project("y ~ x", {"x": stats.uniform(-1, 2)})
    assert_allclose([line.summary().loc["x", "mean"], line.average_derivative().loc["x", "mean"]], [0.6, 1], rtol=1e-6)
    assert line.explained == pytest.approx(0.6**2 / 3 * 7, rel=1e-5)
    assert cube.project("y ~ 1", {"x": stats.uniform(0, 2)}).summary()["mean"].item() == pytest.approx(2)


@pytest.mark.parametrize("model", MODELS)
def test_under_a_normal_target_they_agree(model, fitted):
    line = fitted(model).project("y ~ x", {"x": stats.norm(0, 0.6)})
    slope = line.summary().loc["x"]
    assert_allclose(line.average_derivative().loc["x"], slope, atol=0.15 * slope["sd"])


def test_target_rows_may_carry_weights():
    fit, rows = fixed_gp(curve()), pd.DataFrame({"x": [-1, 0, 0.5, 2, 9], "n": [1, 3, 2, 1, 0]})
    repeated = rows.loc[rows.index.repeat(rows["n"])]
    assert_allclose(fit.project("y ~ x", rows, weights="n").summary(), fit.project("y ~ x", repeated).summary())
    with pytest.raises(bestline.InputError, match="none negative"):
        fit.project("y ~ x", rows, weights=[1, 1, 1, 1, -1])
    with pytest.raises(bestline.InputError, match="another index"):
        fit.project("y ~ x", rows, weights=rows["n"].sort_values())


def test_inputs_left_out_of_the_target_keep_their_observed_values():
    data = surface(12)
    nodes, masses = np.polynomial.hermite_e.hermegauss(30)
    rows = pd.DataFrame({"a": np.repeat(0.3 + 0.5 * nodes, 12), "b": np.tile(data["b"], 30)})
    root = np.sqrt(np.repeat(masses, 12))
    operator = np.linalg.pinv(np.c_[np.ones(360), rows["a"]] * root[:, None]) * root
    mean, covariance = textbook_gp(data[["a", "b"]], data["y"], rows)
    sd = np.sqrt(np.diag(operator @ covariance @ operator.T))
    found = fixed_gp(data).project("y ~ a", {"a": stats.norm(0.3, 0.5)}).summary()
    assert_allclose(found[["mean", "sd"]].T, [operator @ mean, sd], atol=0.01 * sd.min())


def test_many_distributions_at_once():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 4)), columns=list("abcd"))
    data["y"] = data.eval("a * b + c**2 + d") + rng.normal(0, 1e-3, 60)
    fit = small_fit(data, bestline.Polynomial(2))
    projection = fit.project("y ~ a + c", dict.fromkeys("abcd", stats.norm(1, 0.5)))
    assert_allclose(projection.summary()["mean"], [0.25, 1, 2], atol=2e-3)


def test_the_share_beyond_the_data_is_one_of_variance():
    """Against the textbook's covariance of f at the target, and at its nearest points within the data."""
    data, target = curve(25), np.linspace(-1, 2, 12)
    covariance = textbook_gp(data["x"], data["y"], np.r_[target, target.clip(max=data["x"].max())])[1]
    slope = np.linalg.pinv(np.c_[np.ones(12), target])[1]
    beyond, within, whole = (
        w @ covariance @ w for w in (np.r_[slope, -slope], np.r_[0 * slope, slope], np.r_[slope, 0 * slope])
    )
    line = fixed_gp(data).project("y ~ x", {"x": target})
    assert line.beyond_data == pytest.approx(beyond / (beyond + max(within, whole - beyond)))
    # Only three of the twelve points lie beyond the data.
    assert line.beyond_data > 0.8 and line.warnings[0].code == "beyond-data"


def test_a_target_beyond_the_data_warns():
    fit = fixed_gp(curve(40))
    inside, outside = (fit.project("y ~ x", {"x": target}) for target in (stats.uniform(-1, 2), stats.norm(3, 1)))
    assert inside.beyond_data == 0 and not inside.warnings
    assert outside.beyond_data > 0.6 and "beyond the data" in outside.warnings[0]


@pytest.mark.parametrize(
    ("formula", "over", "message"),
    [
        ("y ~ log(x)", {"x": stats.norm(3, 1)}, "undefined"),
        ("y ~ I(1/x)", {"x": stats.norm(2.1, 0.5)}, "x passes through zero"),
        ("y ~ x", {"x": (1, 3)}, "ambiguous"),
        ("y ~ x", {"x": stats.cauchy()}, "finite variance"),
        ("y ~ I(x**2)", {"x": stats.t(3)}, "far tails"),
        ("y ~ x", {"x": stats.norm(0, -1)}, "invalid parameters"),
        ("y ~ x", {"z": stats.norm()}, "Unknown column"),
        ("y ~ x", {"site": stats.norm()}, "categorical"),
        ("y ~ x", stats.norm(), "over must be"),
        ("y ~ x", pd.DataFrame({"x": [1, 2], "site": ["north", "east"]}), "not seen in the data: 'east'"),
        ("y ~ x", pd.DataFrame({"x": [1, np.nan], "site": "north"}), "empty in row 1"),
        ("y ~ x", pd.DataFrame({"x": [1, 2]}), "need a column 'site'"),
        ("z ~ x", None, "response is 'y'"),
    ],
)
def test_bad_questions(formula, over, message):
    with pytest.raises(bestline.InputError, match=message):
        fixed_gp(sites()).project(formula, over)


def test_decisions_follow_from_the_posterior():
    line = fixed_gp(curve()).project("y ~ x")
    exact = stats.norm(*line.summary().loc["x", ["mean", "sd"]])
    assert line.decide("absolute")["x"] == pytest.approx(exact.median())
    assert line.decide("absolute", under=9)["x"] == pytest.approx(exact.ppf(0.9))
    assert line.probability("x", above=exact.ppf(0.3)) == pytest.approx(0.7)
    assert line.probability("x", above=exact.ppf(0.3), below=exact.ppf(0.5)) == pytest.approx(0.2)


def test_intervals_hold_the_mixtures_own_mass(fitted):
    line = fitted("adaptive").project("y ~ x", {"x": stats.norm()})
    lower, upper = line.summary(0.8).loc["x", ["lower", "upper"]]
    assert_allclose([line.probability("x", below=lower), line.probability("x", above=upper)], 0.1)


def test_suggestions_match_brute_force_refits():
    data, over, candidates = curve(8), {"x": stats.norm()}, np.linspace(-3, 3, 13)

    def sd(new):
        more = pd.concat([data, pd.DataFrame({"x": new, "y": 0.0})])
        return fixed_gp(more).project("y ~ x", over).summary().loc["x", "sd"]

    suggested = fixed_gp(data).project("y ~ x", over).suggest(2, candidates={"x": candidates})
    assert suggested["x"][0] == candidates[np.argmin([sd([x]) for x in candidates])]
    assert suggested["narrowing"][1] == pytest.approx(1 - sd(list(suggested["x"])) / sd(np.zeros(0)), abs=1e-3)


def test_suggestions_keep_categories():
    suggested = fixed_gp(sites(9)).project("y ~ x", {"x": stats.uniform(0, 6)}).suggest(4)
    assert set(suggested["site"]) <= {"north", "south", "west"} and suggested["narrowing"].is_monotonic_increasing


def test_draws_from_a_hand_written_model_can_be_projected():
    data, rows = curve(f=lambda x: x**2), pd.DataFrame({"x": np.linspace(0, 2, 9)})
    with pm.Model():
        size = pm.Normal("size", 0, 5)
        pm.Normal("y", size * data["x"].to_numpy() ** 2, 0.1, observed=data["y"].to_numpy())
        pm.Deterministic("f", size * rows["x"].to_numpy() ** 2)
        posterior = pm.sample(
            200,
            tune=200,
            chains=2,
            cores=1,
            nuts_sampler="pymc",
            random_seed=0,
            progressbar=False,
            compile_kwargs={"mode": "FAST_COMPILE"},
        )["posterior"]
    projection = bestline.project_draws(posterior["f"].T, rows, "y ~ x")
    assert_allclose(projection.draws.sel(term="x"), 2 * posterior["size"])
    assert projection.summary().loc["x", "mean"] == pytest.approx(2 * posterior["size"].mean().item())
    with pytest.raises(bestline.InputError, match="shape"):
        bestline.project_draws(posterior["f"], rows[:5], "y ~ x")


@pytest.mark.parametrize(("noise", "warns"), [(0.1, False), (1e-7, True)])
def test_sobol_points_warn_when_their_error_matters(noise, warns):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, 4)), columns=list("abcd"))
    data["y"] = data["a"] ** 2 + data["b"] * data["c"] + rng.normal(0, noise, 40)
    line = small_fit(data, bestline.Polynomial(2), method="optimize").project(
        "y ~ a", dict.fromkeys("abcd", stats.norm())
    )
    assert ("only accurate to" in " ".join(line.warnings)) == warns


@pytest.mark.parametrize("others", [0, 3])
def test_a_target_on_which_the_answer_is_infinite_is_refused(others):
    rng, names = np.random.default_rng(0), list("xabc"[: others + 1])
    data = pd.DataFrame(rng.normal(size=(80, len(names))), columns=names).eval("y = x**3")
    fit = small_fit(data.assign(y=data["y"] + rng.normal(0, 0.01, 80)), "polynomial", method="optimize")
    with pytest.raises(bestline.InputError, match="infinite"):
        fit.project("y ~ x", dict.fromkeys(names, stats.norm()) | {"x": stats.t(4)})


@pytest.mark.parametrize("term", ["I((x > 0.1) * (x < 0.4))", "I(abs(x - 0.25) < 0.15)"])
def test_a_narrow_window_is_averaged_exactly(term, cube):
    inside = stats.norm.expect(lambda x: x**3, lb=0.1, ub=0.4, conditional=True)
    assert cube.project(f"y ~ 0 + {term}", {"x": stats.norm()}).summary()["mean"].item() == pytest.approx(
        inside, rel=1e-5
    )


@pytest.mark.parametrize("model", ["adaptive", "gp"])
def test_an_offset_is_a_coefficient_of_one(model, fitted):
    plain, offset = (
        fitted(model).project(f"y ~ x{more}", {"x": stats.norm()}) for more in ("", " + offset(3 * x + x**2)")
    )
    assert_allclose(plain.summary()["mean"] - offset.summary()["mean"], [1, 3], atol=1e-3)
    assert offset.check()["ok"].all() and repr(offset).split("\n")[0].endswith("+ (3 * x + x ** 2)")


def test_an_input_can_be_fixed_and_categories_have_average_differences():
    fit = small_fit(sites(), bestline.Polynomial(2))
    west = fit.project("y ~ x", {"site": "west", "x": stats.uniform(0, 4)})
    assert_allclose(west.summary()["mean"], [1, 3], atol=0.1)
    assert fit.project("y ~ 1", {"site": "south", "x": 2}).summary()["mean"].item() == pytest.approx(8, abs=0.1)
    changes = west.average_derivative()
    assert changes["mean"].to_dict() == pytest.approx({"x": 3, "site[south]": 3, "site[west]": 2}, abs=0.1)
    assert changes.attrs["units"]["x"] == "y per unit of x"


def test_a_transformed_response_says_its_scale(tmp_path):
    data = curve().eval("x = exp(x)").eval("y = exp(y)").assign(se=lambda d: 0.1 * d["y"])
    fixed_gp(data, response="log(y)", standard_errors="se").save(tmp_path / "fit.nc")
    fit, by_hand = (
        bestline.load(tmp_path / "fit.nc"),
        fixed_gp(data[["x", "y"]].eval("y = log(y)"), standard_errors=0.1),
    )
    assert_allclose(fit.project("log( y ) ~ log(x)").summary(), by_hand.project("y ~ log(x)").summary())
    assert fit.predict({"x": [1]}).columns.name == "log(y)" and "on that scale" in repr(fit) and fit.check()["ok"].all()
    with pytest.raises(bestline.InputError, match="the response is 'log"):
        fit.project("y ~ x")


def test_standard_errors_as_an_array():
    errors = np.linspace(0.1, 1, 20)
    fits = fixed_gp(curve(), standard_errors=errors), fixed_gp(curve().assign(se=errors), standard_errors="se")
    assert_allclose(*(fit.project("y ~ .").summary() for fit in fits))
    with pytest.raises(bestline.InputError, match="20 numbers"):
        fixed_gp(curve(), standard_errors=errors[1:])


def test_draws_are_turned_by_their_labels_and_never_unmasked():
    x, slopes = np.arange(4.0), np.array([1.0, 2, 3, 10])
    square = np.outer(x, slopes)
    labelled = [xr.DataArray(square, dims=dims) for dims in [("row", "draw"), ("x", "sample"), ("row", "s")]]
    for draws in [*labelled, pd.DataFrame(square).rename_axis(index="row", columns="draw")]:
        assert_allclose(bestline.project_draws(draws, {"x": x}, "y ~ x").draws.sel(term="x")[0], slopes)
    for draws, message in [(xr.DataArray(square), "Name the one"), (np.ma.masked_greater(square, 20), "masked")]:
        with pytest.raises(bestline.InputError, match=message):
            bestline.project_draws(draws, {"x": x}, "y ~ x")
