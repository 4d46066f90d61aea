"""Censoring, Student t, crossed and nested groups, and monotone curves, against quadrature and classical fits."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from kinds import KINDS, fitted, line, table
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess
from support import SMALL, other_warnings, small_fit
from workbench import benchmarks

import bestline
from bestline import cli
from bestline.diagnostics.checks import _z

pytestmark = pytest.mark.slow
NEW = ["student", "censored", "crossed", "monotone"]


def codes(found):
    return {warning.code for warning in other_warnings(found)}


def assert_agrees(found, mean, sd):
    assert abs(found["mean"] - mean) < 0.5 * sd and 0.8 < found["sd"] / sd < 1.4, (found, mean, sd)


def log_rows(kind, data, f, sd):
    if kind == "student":
        return stats.t.logpdf(data["y"], 4, f, sd)
    return np.where(
        data["censored"] == "left", stats.norm.logcdf(data["y"], f, sd), stats.norm.logpdf(data["y"], f, sd)
    )


@pytest.mark.parametrize("kind", ["student", "censored"])
def test_a_lines_posterior_is_that_of_quadrature(kind):
    """On a grid over the level, the slope and the noise, with the slope's size summed out."""
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 25)
    y = 2 * x + rng.normal(0, 0.7, 25) + 8 * (kind == "student") * (x == x[20])
    data = pd.DataFrame({"x": x, "y": y if kind == "student" else np.maximum(y, -0.3)})
    data["censored"] = np.where(y < -0.3, "left", "none")
    options = {"family": "student"} if kind == "student" else {"censored": "censored"}
    fit = small_fit(data, "straight", inputs=["x"], draws=1500, **options)
    centre, unit = fit._result.data.design.centre, fit._result.data.design.unit
    level, slope, log_sd = np.meshgrid(*np.linspace([-1.5, 0, -2], [1.5, 5, 1], 61).T, indexing="ij")
    sizes = np.exp(stats.norm(-0.5, 1).ppf((np.arange(200) + 0.5) / 200))
    log_p = np.log(stats.norm.pdf(slope[:1, :, :1, None] * x.std() / unit, 0, sizes).mean(axis=-1))
    log_p = log_p + stats.norm.logpdf(level, centre, 2.5 * unit) + stats.norm.logpdf(log_sd, np.log(unit) - 1.2, 1.9)
    log_p += log_rows(kind, data, level[..., None] + slope[..., None] * x, np.exp(log_sd)[..., None]).sum(axis=-1)
    weights = np.exp(log_p - log_p.max()) / np.exp(log_p - log_p.max()).sum()
    draws = fit.project("y ~ x", debias=False).draws.to_numpy()
    noise = np.log(fit.trace["posterior"]["noise_sd"].to_numpy())
    for grid, sampled in ((level, draws[..., 0]), (slope, draws[..., 1]), (log_sd, noise)):
        mean = np.sum(weights * grid)
        assert abs(_z(sampled - mean)) < 4
        assert abs(_z((sampled - mean) ** 2 - np.sum(weights * (grid - mean) ** 2))) < 4


def test_censored_cells_agree_with_a_tobit_fit_where_that_is_true():
    rng, x = np.random.default_rng(0), np.linspace(0, 10, 200)
    y = rng.normal(0.5 * x, 1)
    low, high = np.where(np.arange(200) % 2, 1.0, 1.5), 4.5
    side, shown = (y > high) * 1 - (y < low), y.clip(low, high).round(4)
    cells = np.char.add(np.array(["", ">", "<"])[side], shown.astype(str))

    def cost(p):
        z = (shown - p[0] - p[1] * x) / np.exp(p[2])
        return -np.where(side == 0, stats.norm.logpdf(z) - p[2], stats.norm.logcdf(-side * z)).sum()

    best = optimize.minimize(cost, [0, 0.5, 0]).x
    sd = np.sqrt(np.linalg.inv(approx_hess(best, cost))[1, 1])
    found = small_fit({"x": x, "y": cells}, "straight").project("y ~ x")
    assert_allclose(found.classical.summary().loc["x", ["mean", "sd"]], [best[1], sd], rtol=1e-3)
    assert found.classical.name == "Tobit" and np.polyfit(x, shown, 1)[0] < best[1] - 3 * sd
    assert_agrees(found.summary().loc["x"], best[1], sd)


def test_a_target_among_censored_rows_is_named():
    fit = fitted("censored")
    assert "mostly-censored" in codes(fit.project("reading ~ x", {"x": stats.uniform(1.3, 0.5)}))
    assert "mostly-censored" not in codes(fit.project("reading ~ x"))


def test_censored_rows_do_not_pile_up_in_the_loo_pit():
    data = benchmarks.detection_limit(np.random.default_rng(0), 200).eval("x = x / 3")
    data = data.assign(censored=np.where(data["y"] < 4.1, "left", "none"), y=data["y"].clip(4.1))
    assert stats.kstest(small_fit(data, "adaptive", censored="censored").loo_pit(), "uniform").pvalue > 0.01


def test_wild_rows_are_named_and_debiasing_leaves_them_out():
    data = benchmarks.wild_rows(rng := np.random.default_rng(0))
    data["y"] = clean = rng.normal(data["x"], 0.2)
    data.loc[[3, 55], "y"] += [-30, 1e4]
    fit = small_fit(data, "adaptive", family="student")
    found, theirs = fit.project("y ~ x"), smf.rlm("y ~ x", data).fit()
    assert "rows 55, 3." in next(warning for warning in fit.warnings if warning.code == "discounted-rows")
    assert_allclose(found.classical.summary().loc["x", ["mean", "sd"]], [theirs.params["x"], theirs.bse["x"]], 1e-3)
    assert abs(found.summary().loc["x", "mean"] - np.polyfit(data["x"], clean, 1)[0]) < theirs.bse["x"]
    assert "debiased" in " ".join(found.notes) and found.summary().loc["x", "sd"] < 1.5 * theirs.bse["x"]
    for figure in (fit.plot(), found.plot(), found.plot("remainder")):
        assert figure.axes[0].get_ylim()[1] < 3 * clean.max()


def test_crossed_groups_agree_with_a_mixed_model_and_two_way_errors():
    data = benchmarks.subjects_and_items(rng := np.random.default_rng(0), 20, 24)
    data["y"] = rng.normal(data["x"] + rng.normal(size=20)[data["subject"]] + rng.normal(size=24)[data["item"]], 0.5)
    found = small_fit(data, "straight", groups=["subject", "item"]).project("y ~ x")
    parts = {name: f"0 + C({name})" for name in ("subject", "item")}
    mixed = smf.mixedlm("y ~ x", data, groups=np.ones(len(data)), vc_formula=parts).fit()
    assert_agrees(found.summary().loc["x"], mixed.params["x"], mixed.bse["x"])
    robust = smf.ols("y ~ x", data).fit(cov_type="cluster", cov_kwds={"groups": data[list(parts)].to_numpy()})
    assert found.classical.errors == "two-way cluster-robust"
    assert_allclose(found.classical.summary()["sd"], robust.bse, rtol=1e-6)


def test_crossed_weights_have_their_closed_form_by_dense_algebra():
    posterior = fitted("crossed")._result.posterior
    rows, point = posterior.rows, posterior.at(0)
    covariance = np.diag((point["noise_sd"] * rows.growth(point)) ** 2 + rows.size**2)
    for effect, name in zip(rows.effects[::-1], ("group", "group2")):
        assert effect.name == name
        sd = np.r_[point[f"{name}_sd"], point[f"{name}_slope_sd"], point[f"{name}_curve_sd"]]
        with_level, terms = np.r_[1, point[f"{name}_correlation"]], effect.loadings * sd
        shared = terms @ (np.outer(with_level, with_level) + np.diag(1 - with_level**2)) @ terms.T
        covariance += shared * (effect.clusters[:, None] == effect.clusters)
    weighted = np.linalg.solve(covariance, rows.features).T
    expected = np.linalg.solve(weighted @ rows.features + np.diag(point["weight_sd"] ** -2), weighted @ rows.y)
    assert_allclose(posterior.normal_weights(np.zeros(1, int)).means[0], expected, atol=1e-7)


def test_nested_labels_may_repeat():
    data = table().assign(unique=lambda rows: rows["unit"] + "/" + rows["half"])
    nested, spelt = (
        small_fit(data, "adaptive", inputs=["x"], groups=groups, method="optimize").project("y ~ x")
        for groups in ("unit/half", ["unit", "unique"])
    )
    assert_allclose(nested.summary(), spelt.summary(), rtol=1e-6)
    assert nested.classical.errors == "cluster-robust"


def test_every_draw_keeps_its_directions_within_the_data_and_beyond():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(0, 1, (80, 3)), columns=list("abc"))
    data["y"] = rng.normal(data.eval("(a > 0.5) * (a - 0.5) * 4 * c - b ** 4"), 0.2)
    posterior = small_fit(data, "adaptive", monotone={"a": "increasing", "b": "decreasing"})._result.posterior
    for column, sign in ((0, 1), (1, -1)):
        for others in rng.uniform(-1, 2, (20, 3)):
            x = np.where(np.arange(3) == column, np.linspace(-2, 3, 400)[:, None], others)
            assert (sign * np.diff(posterior.draw(x, np.arange(posterior.count), rng))).min() > -1e-6


def test_a_constraint_that_never_binds_leaves_the_answer_alone():
    x = np.linspace(0, 1, 40)
    data = {"x": x, "y": np.random.default_rng(0).normal(np.exp(x), 0.02)}
    free, held = (small_fit(data, "adaptive", monotone=way) for way in (None, {"x": "increasing"}))
    expected = free.project("y ~ x", debias=False).summary().loc["x"]
    assert_agrees(held.project("y ~ x", debias=False).summary().loc["x"], expected["mean"], expected["sd"])
    assert "not-monotone" not in codes(held)


def test_a_reading_has_one_solution_and_a_contradiction_is_named():
    data = benchmarks.plateau(np.random.default_rng(0))
    found = small_fit(data, "adaptive", monotone={"x": "increasing"}).invert([0.5, 1.0])
    assert found["lower"][0] < np.arctanh(0.5) < found["upper"][0] < 1.2
    assert "two-solutions" not in {warning.code for warning in found["warning"] if warning}
    humped = data.eval("y = y - (x > 4)")
    assert "not-monotone" in codes(small_fit(humped, "adaptive", monotone={"x": "increasing"}, draws=50, tune=100))


@pytest.mark.parametrize("kind", NEW)
def test_every_question_can_be_asked(kind, tmp_path):
    fit, described = fitted(kind), dict(KINDS[kind])
    found, step = fit.project(line(kind)), fit.contrast("x", [-0.5, 0.5]).summary().iloc[0]
    assert abs(step["mean"] - 3 * (1 + 0.6 * np.sin(1))) < 3.5 * step["sd"] < 3
    found.report(tmp_path / "report.html")
    assert found.classical.name in (tmp_path / "report.html").read_text()
    assert not bestline.calibrate(found, 2, draws=50, workers=1, progress=False).failures
    del described["response"]
    compared = bestline.compare(table(), line(kind), **described, **SMALL | {"draws": 50, "tune": 100})
    assert set(compared.projections) == {"adaptive", "straight"} and np.isfinite(compared.loo["elpd"]).all()


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("student", "--family student"),
        ("censored", "--censored off_scale"),
        ("crossed", "--groups unit,room"),
        ("monotone", "--monotone x=increasing"),
    ],
)
def test_the_command_gives_the_librarys_answer(kind, flags, tmp_path, capsys):
    table().to_parquet(tmp_path / "table.parquet")
    words = f"{flags} --independent --seed 1 --chains 2 --draws 300 --tune 300 --json".split()
    assert cli.main(["fit", str(tmp_path / "table.parquet"), line(kind), *words]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out)["coefficients"]).T
    assert_allclose(found, fitted(kind).project(line(kind)).summary(), rtol=1e-6)
