"""Groups and series that the user has not named, on simulated rows."""

import numpy as np
import pandas as pd
import pytest
from noticing import SHAPES, wandering
from numpy.testing import assert_allclose
from scipy import stats
from support import curve, fixed_gp, small_fit

import bestline
from bestline.api.projections import answer_of
from bestline.data.candidates import candidates
from bestline.data.reading import read
from bestline.data.structure import Structure
from bestline.inference.components import MixedModel
from bestline.inference.dependence import allowing_for_dependence, find_dependence

CLINIC = np.repeat(np.arange(12), 12)


def observed(data, inputs=("x",), **structure):
    return read(pd.DataFrame(data), "y", list(inputs), structure=Structure(**structure))


def found(data, **options):
    return [(each.candidate.kind, each.candidate.name) for each in find_dependence(observed(data, **options))]


def clinics(seed=0, sd=1.0):
    rng = np.random.default_rng(seed)
    y = CLINIC % 2 + sd * rng.normal(size=12)[CLINIC] + rng.normal(size=144)
    return pd.DataFrame({"x": CLINIC % 2, "clinic": [f"c{k}" for k in CLINIC], "y": y})


def series(seed=0, correlation=0.8, rows=120):
    return pd.DataFrame({"x": np.arange(rows), "y": wandering(np.random.default_rng(seed), rows, correlation)})


@pytest.mark.parametrize("data", [clinics(), series()])
def test_the_evidence_is_the_dense_normal_density(data):
    rows = observed(data)
    model = MixedModel.of(rows)
    fitted = model.test(candidates(rows)[0], model.evidence(())).evidence
    loadings, root = (matrix.toarray() for matrix in fitted.components[0])
    shared = np.eye(len(rows)) + loadings @ np.linalg.inv(root.T @ root) @ loadings.T
    of_f = model.features * fitted.variances[model.blocks] @ model.features.T
    density = stats.multivariate_normal(cov=of_f + fitted.noise * shared * np.outer(model.sd, model.sd))
    assert fitted.value - len(rows) / 2 * np.log(2 * np.pi) == pytest.approx(density.logpdf(model.y), abs=1e-6)


@pytest.mark.parametrize("data", [clinics(), series()])
def test_units_and_row_order_do_not_matter(data):
    changed = data.assign(x=data.x * 1e3 + 5e4, y=data.y * -1e-4 + 7).sample(frac=1, random_state=0)
    (first,), (second,) = (find_dependence(observed(each)) for each in (data, changed))
    assert_allclose([second.chance, second.share], [first.chance, first.share], rtol=1e-3)


@pytest.mark.parametrize(("data", "argument"), [(clinics(), {"groups": "clinic"}), (series(), {"time": "x"})])
def test_what_is_found_is_as_if_it_had_been_named(data, argument):
    adopted, named = allowing_for_dependence(observed(data), takes_effects=True), observed(data, **argument)
    assert adopted.structure == named.structure and adopted.group_labels == named.group_labels
    assert_allclose(*(np.array(list(each.by_row.values())) for each in (adopted, named)))
    assert "independent=True" in adopted.notes[0]
    assert not allowing_for_dependence(observed(data, independent=True), takes_effects=True).by_row


def test_the_answer_is_that_of_groups_and_survives_saving(tmp_path):
    fit, named = (small_fit(clinics(), "adaptive", inputs=["x"], **more) for more in ({}, {"groups": "clinic"}))
    fit.save(tmp_path / "fit.nc")
    for each in (fit, bestline.load(tmp_path / "fit.nc")):
        assert_allclose(each.contrast("x").summary(), named.contrast("x").summary())
        assert "as groups='clinic' would" in repr(each)


def test_a_model_without_effects_warns_and_compare_still_ranks_it():
    (warning,) = fixed_gp(clinics(), inputs=["x"]).warnings
    assert warning.code == "clustered-rows" and "groups='clinic'" in warning
    both = bestline.compare(clinics(), "y ~ x", models=["adaptive", "gp"], method="optimize", seed=1, progress=False)
    sd = both.coefficients.loc["x", "sd"]
    assert set(both.loo.index) == {"adaptive", "gp"} and sd["adaptive"] > 2 * sd["gp"]


def test_a_row_without_a_label_is_kept():
    data = clinics()
    data.loc[[3, 50], "clinic"] = None
    adopted = allowing_for_dependence(observed(data), takes_effects=True)
    assert len(adopted) == 144 and len(adopted.group_labels) == 14


def test_crossed_groups_are_both_found_also_beside_one_that_was_named():
    rng, subject, item = np.random.default_rng(0), np.repeat(np.arange(15), 16), np.tile(np.arange(16), 15)
    y = rng.normal(size=15)[subject] + rng.normal(size=16)[item] + rng.normal(size=240)
    data = {"x": item % 2, "subject": subject, "item": item, "y": y}
    assert sorted(found(data)) == [("groups", "item"), ("groups", "subject")]
    adopted = allowing_for_dependence(observed(data, groups="subject"), takes_effects=True)
    assert adopted.grouping_names == ("item", "subject") and list(adopted.groupings["subject"][::16][:2]) == [0, 1]


def test_a_date_that_is_no_input_is_a_time_and_its_years_are_no_groups():
    rng, dates = np.random.default_rng(0), pd.date_range("2000", periods=240, freq="MS")
    data = {"x": rng.normal(size=240), "y": wandering(rng, 240, 0.7), "date": dates, "year": dates.year}
    assert found(data) == [("time", "date")]


def test_covariates_and_bands_of_the_response_are_no_groups():
    rng, data = np.random.default_rng(0), curve(400, noise=1)
    data = data.assign(age=rng.integers(20, 70, 400), colour=rng.choice(list("DEFGHIJ"), 400))
    data["y"] += data["age"] / 20 + (data["colour"] > "F")
    data = data.assign(decile=pd.qcut(data["y"], 10, [f"d{k}" for k in range(10)]), raw=b"\xff", lists=[[1]] * 400)
    assert not candidates(observed(data.sort_values("y").assign(id=range(400))))


def test_labels_that_follow_the_response_do_not_take_the_effect_away():
    rng, x = np.random.default_rng(0), np.arange(300) % 2
    y = 2 * x + rng.normal(size=300)
    grade = pd.qcut(y + 0.5 * rng.normal(size=300), 6, [f"B{k}" for k in range(6)])
    rows = allowing_for_dependence(observed({"x": x, "y": y, "grade": grade}), takes_effects=True)
    assert not rows.by_row and [warning.code for warning in rows.warnings] == ["omitted-column"]
    assert not found({"x": x[np.argsort(y)], "y": np.sort(y), "order": range(300)})


def test_a_time_is_found_in_the_index_in_two_columns_and_with_a_blank():
    table = walks(0)
    months = pd.period_range("2000", periods=100, freq="M")
    for each, name in [
        (table.set_index("date").rename_axis(None), "index"),
        (table.assign(date=table["date"].mask(table.index == 40)), "date"),
        (table.drop(columns="date").assign(year=months.year, month=months.month), "year and month"),
    ]:
        assert found(each)[0] == ("time", name) and len(observed(each)) == 100
    assert found(clinics().set_index("clinic")) == [("groups", "clinic")]


def test_a_very_large_table_is_refused_until_the_user_chooses():
    rng, site = np.random.default_rng(0), np.arange(60_000) % 20
    data = {"x": rng.normal(size=60_000), "site": site, "y": rng.normal(rng.normal(size=20)[site])}
    with pytest.raises(bestline.InputError, match=r"groups='site'.*independent=True"):
        allowing_for_dependence(observed(data), takes_effects=True)


def test_a_bad_independent_is_refused():
    with pytest.raises(bestline.InputError, match="independent"):
        bestline.fit(clinics(), response="y", independent="yes")


def test_beside_a_named_time_independent_stops_the_search_for_groups():
    table = clinics().assign(day=np.tile(np.arange(12), 12) * 12 + CLINIC)
    for independent in (False, True):
        rows = allowing_for_dependence(observed(table, time="day", independent=independent), takes_effects=True)
        assert rows.structure.time == "day" and bool(rows.groupings) != independent


def test_a_table_that_was_pasted_in_twice_is_fitted_once():
    once, twice = fixed_gp(curve()), fixed_gp(pd.concat([curve()] * 2, ignore_index=True))
    assert_allclose(twice.project("y ~ x").summary(), once.project("y ~ x").summary())
    assert [warning.code for warning in twice.warnings] == ["copied-rows"]


def resampled(seed):
    """As a join or a bootstrap leaves a table: each row is there one to three times."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(0, 3, (2, 24))
    once = pd.DataFrame({"x": x, "z": z, "f": np.sin(x) + z, "y": np.sin(x) + z + rng.normal(0, 0.3, 24)})
    return once, once.loc[once.index.repeat(rng.integers(1, 4, 24))].reset_index(drop=True)


def test_uneven_copies_are_fitted_once_and_count_in_the_target(tmp_path):
    once, copied = resampled(0)
    plain, fit = (small_fit(each[["x", "z", "y"]], "adaptive", draws=100) for each in (once, copied))
    fit.save(tmp_path / "fit.nc")
    expected = plain.project("y ~ x + z", over=copied[["x", "z"]]).summary()[["mean", "sd"]]
    for each in (fit, bestline.load(tmp_path / "fit.nc")):
        assert_allclose(each.project("y ~ x + z").summary()[["mean", "sd"]], expected, rtol=1e-6)
        assert "copied-rows" in [warning.code for warning in each.warnings]


@pytest.mark.parametrize("change", [lambda rows: rows[:7], lambda rows: rows.assign(y=rows.y.round())])
def test_copies_of_a_few_rows_or_of_whole_numbers_are_fitted_once(change):
    once = change(resampled(0)[0])
    copied = once.loc[once.index.repeat(np.resize([6, 7], len(once)))]
    assert len(allowing_for_dependence(observed(copied, ["x", "z"]), takes_effects=True)) == len(once)


def test_the_survey_weights_of_copies_add_up(tmp_path):
    once, copied = resampled(0)
    copied["w"] = np.random.default_rng(0).uniform(1, 9, len(copied))
    once["w"] = copied.groupby("y")["w"].sum()[once["y"]].to_numpy()
    plain, fit = (small_fit(each, "adaptive", inputs=["x", "z"], draws=100) for each in (once, copied))
    fit.save(tmp_path / "fit.nc")
    expected = plain.project("y ~ x", "population", weights="w").summary()
    for each, over in ((fit, "population"), (fit, copied[::-1]), (bestline.load(tmp_path / "fit.nc"), copied)):
        line = each.project("y ~ x", over, weights="w")
        assert_allclose(line.summary(), expected, rtol=1e-6)
        reference = np.polyfit(copied["x"], copied["y"], 1, w=np.sqrt(copied["w"]))[::-1]
        assert_allclose(answer_of(line).classical.coefficients, reference, rtol=1e-6)


def test_a_zero_that_most_repeats_share_is_no_copy():
    x = np.repeat(np.arange(30), 3)
    y = np.where(np.arange(90) % 45 == 44, x, 0) + np.where(x > 26, x, 0)
    assert len(allowing_for_dependence(observed({"x": x, "y": y}), takes_effects=True)) == 90


def test_idle_groups_are_taken_up_at_about_the_tests_level():
    # At a true 15%, more than 17 of 60 come once in 300 runs.
    assert sum(bool(found(clinics(seed, sd=0))) for seed in range(60)) <= 17


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES)
def test_the_shape_of_f_is_seldom_taken_for_a_series(name):
    rng, alarms = np.random.default_rng(0), 0
    for rows, noise in zip(rng.integers(30, 300, 40), 10 ** rng.uniform(-3, 0, 40)):
        t = np.linspace(0, 1, rows)
        alarms += bool(found({"x": t, "y": SHAPES[name](t) + noise * rng.standard_t(5, rows)}))
    assert alarms <= 12


def walks(seed):
    steps = np.random.default_rng(seed).normal(size=(2, 100)).cumsum(axis=1)
    return pd.DataFrame({"x": steps[0], "y": steps[1], "date": pd.date_range("2020", periods=100)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("simulate", "truth", "widest"),
    [
        (clinics, 1, 3.5),
        (lambda seed: clinics(seed, sd=0.35), 1, 1.6),
        (series, 0, 0.08),
        (lambda seed: series(seed, correlation=1, rows=100), 0, 0.6),
        (walks, 0, 0.8),
    ],
)
def test_intervals_hold_where_nothing_was_said(simulate, truth, widest):
    """Taking the rows as independent holds about half of the time, and 80% where the test is in doubt."""
    fits = (small_fit(simulate(seed), "adaptive", inputs=["x"], draws=150, tune=150) for seed in range(200, 230))
    slopes = pd.DataFrame([fit.project("y ~ x").summary().loc["x"] for fit in fits])
    assert ((slopes["lower"] < truth) & (truth < slopes["upper"])).sum() >= 24
    assert (slopes["upper"] - slopes["lower"]).median() < widest
