"""What is read from a table when the user says nothing: its sums, its categories and its inputs."""

import numpy as np
import pandas as pd
import pytest
from support import fixed_gp

import bestline
from bestline.data.reading import read
from bestline.data.structure import Structure
from bestline.data.tables import read_table


def observed(data, inputs=None, response="y", **options):
    return read(read_table(data), response, inputs, structure=Structure(), **options)


def shops(rows=24, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 10, rows).round(2)
    return pd.DataFrame({"shop": [f"s{k}" for k in range(rows)], "x": x, "y": rng.normal(20 + 2 * x).round(2)})


def with_row(table, label, values, at=None):
    row = pd.DataFrame([[label, *values]], columns=table.columns)
    at = len(table) if at is None else at
    return pd.concat([table[:at], row, table[at:]], ignore_index=True)


@pytest.mark.parametrize("at", [0, 7, None])
@pytest.mark.parametrize("label", ["All shops", "Total", None])
@pytest.mark.parametrize("response", ["y", "log(y)"])
def test_a_row_of_sums_is_skipped_wherever_it_stands(at, label, response):
    table = shops()
    found = observed(with_row(table, label, table[["x", "y"]].sum(), at), ["x"], response)
    assert list(found.x.ravel()) == list(table.x) and [w.code for w in found.warnings] == ["rows-skipped"]


def test_subtotals_margins_and_sums_of_one_column_are_skipped():
    table = shops()
    sums = [part[["x", "y"]].sum() for part in (table[:12], table[12:], table)]
    nested = with_row(with_row(with_row(table, "north", sums[0], 12), "south", sums[1]), "both", sums[2])
    margins = table.set_index("shop")
    margins = pd.concat([margins, margins.agg(["mean", "std"])])
    for each in (nested, margins, with_row(table, "all", [5.0, table.y.sum().round(1)])):
        assert list(observed(each, ["x"]).y) == list(table.y)


def test_a_sum_that_was_rounded_further_or_is_out_of_date_is_skipped():
    table = shops(60)
    sums = table[["x", "y"]].sum()
    for values in (sums.round(), 0.99 * sums, sums.astype("float32")):
        assert len(observed(with_row(table, "east", values), ["x"])) == 60


def test_a_sum_among_target_rows_is_skipped_too():
    table = shops()
    fit = fixed_gp(summed := with_row(table, "All shops", table[["x", "y"]].sum()), inputs=["x"])
    pd.testing.assert_frame_equal(fit.project("y ~ x", summed).summary(), fit.project("y ~ x").summary())


def test_ordinary_tables_have_no_sums():
    rng = np.random.default_rng(0)
    doubling = np.r_[1, 2.0 ** np.arange(12)]
    tables = [
        {"x": doubling, "y": 3 * doubling},
        {"x": [1, 2, 3], "y": [2, 4, 6]},
        {"x": [1, 2, 3, 6], "y": [1, 1, 2, 4]},
    ]
    tables += [{"x": rng.integers(-5, 20, rows), "y": rng.poisson(3, rows)} for rows in rng.integers(5, 500, 100)]
    tables += [{"x": rng.normal(size=40).round(1), "y": rng.lognormal(3, 2, 40).round()} for _ in range(100)]
    assert all(len(observed(table, ["x"])) == len(table["y"]) for table in tables)


def levels(labels, **options):
    return observed({"c": labels, "y": np.arange(len(labels))}, ["c"], **options).inputs[0].levels


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("control,control,Control,drug,DRUG,drug", ("control", "drug")),
        ("no,No,no,yes", ("no", "yes")),
        ("low dose,Low_dose,low dose,high", ("high", "low dose")),
        ("Zürich,Zurich,Zürich,Bern", ("Bern", "Zürich")),
        ("AA,Aa,aa", ("AA", "Aa", "aa")),
        ("AABB,AaBb,aabb,wild", ("AABB", "AaBb", "aabb", "wild")),
        ("A,a,a", ("A", "a")),
        ("A,A*,B", ("A", "A*", "B")),
    ],
)
def test_slips_of_spelling_are_merged_and_real_differences_are_not(labels, expected):
    assert levels(labels.split(",")) == levels(labels.split(",")[::-1]) == expected


def test_short_look_alikes_are_refused_until_they_are_named_as_categories():
    with pytest.raises(bestline.InputError, match=r"\['M', 'm'\].*categorical="):
        levels(["M", "m", "F"])
    assert levels(["M", "m", "F"], categorical=["c"]) == ("F", "M", "m")


def test_new_rows_may_have_the_slip_too():
    found = observed({"c": ["control", "control", "Control", "drug"], "y": [1, 2, 3, 5]})
    assert list(found.read_rows({"c": ["Control", "DRUG"]})["c"]) == ["control", "drug"]


def test_a_declared_order_sets_the_baseline():
    labels = ["high", "placebo", "low"] * 3
    assert levels(pd.Categorical(labels, ["unused", "placebo", "low", "high"])) == ("placebo", "low", "high")
    assert levels(pd.Categorical(["10", "2", "10"])) == ("2", "10")
    data = {"arm": pd.Categorical(labels, ["placebo", "low", "high"]), "y": [3, 0, 1] * 3}
    assert dict(bestline.least_squares(data, "y ~ arm").coefficients.round(9)) == {
        "Intercept": 0,
        "arm[T.low]": 1,
        "arm[T.high]": 3,
    }


def trial(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    t = np.arange(rows) % 2
    return pd.DataFrame({"t": t, "y": 2 * t + rng.normal(size=rows)})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", range(60)),
        ("Unnamed: 0", range(60)),
        ("PatientID", np.arange(60) * 7 + 1000),
        ("name", [f"p{k}" for k in range(60)]),
        ("k", range(1, 61)),
        ("Subject", np.arange(60) % 12 + 300),
        ("subject", [f"S{k % 12}" for k in range(60)]),
        ("order", range(60)),
        ("remark", ["late", "spilt"] + [None] * 58),
    ],
)
def test_what_only_names_a_row_is_no_default_input(name, values):
    found = observed(trial().sort_values("y").assign(**{name: values}))
    assert found.names == ["t"] and len(found) == 60 and f"{name} is no input" in found.notes[0]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("day", range(60)),
        ("x", range(60)),
        ("price index", np.arange(60) * 7 % 60 + 100),
        ("age group", np.arange(60) % 5),
        ("clinic size", np.arange(60) % 12),
        ("site", [f"s{k // 10}" for k in range(60)]),
        ("group", np.arange(60) % 3),
        ("date", pd.date_range("2020", periods=60).strftime("%b %d, %Y")),
    ],
)
def test_other_columns_stay_inputs(name, values):
    assert observed(trial().assign(**{name: values})).names == ["t", name]


def test_row_numbers_are_left_out_of_a_table_that_was_sorted_in_blocks_and_filtered():
    table = trial(120).assign(sex=np.arange(120) // 60).sort_values(["sex", "y"]).assign(X=range(120))
    assert observed(table[table["X"] % 5 > 0]).names == ["t", "sex"]


def test_labels_that_would_hide_an_input_are_left_to_be_groups():
    place = np.arange(60) % 6
    assert observed(trial().assign(place=np.array(list("abcdef"))[place])).names == ["t"]


def test_a_count_that_only_rises_keeps_its_day():
    rng = np.random.default_rng(0)
    assert "day" in observed({"day": range(30), "z": rng.normal(size=30), "y": rng.poisson(2, 30).cumsum()}).names


def test_a_lone_column_and_a_precise_curves_input_stay():
    assert observed({"id": range(20), "y": np.arange(20) ** 2}).names == ["id"]
    assert observed({"k": range(20), "t": np.arange(20) % 2, "y": np.arange(20) ** 2}).names == ["k", "t"]


def test_blanks_that_go_with_the_response_are_refused_unless_the_inputs_are_named():
    table = trial(200).assign(later=np.linspace(0, 1, 200))
    biased = table.assign(later=table["later"].where(table["y"] < 2))
    with pytest.raises(bestline.InputError, match=r"'later' is empty.*inputs=\['t'\]"):
        observed(biased)
    assert [len(observed(biased, inputs)) for inputs in (["t"], ["t", "later"])] == [200, biased["later"].count()]


def test_blanks_at_random_only_lose_their_rows():
    refused = 0
    for seed in range(40):
        table = trial(100, seed).assign(z=np.where(np.arange(100) % 7 == seed % 7, np.nan, np.arange(100) / 3))
        try:
            assert len(observed(table)) == table["z"].count()
        except bestline.InputError:
            refused += 1
    assert refused <= 2  # The test's level is 1%.


def test_the_printout_names_the_inputs_and_spells_out_escape_codes():
    labels = ["a\x1b[2J", "b\x1b]0;title\x07"] * 10
    fit = fixed_gp({"arm\x1b[1m": labels, "y": np.arange(20) % 2 + np.sin(np.arange(20))})
    contrast = fit.contrast("arm\x1b[1m")
    shown = "".join(map(str, (fit, contrast, contrast.summary(), fit.project("y ~ ."))))
    assert "f depends on arm\\x1b[1m." in shown and "a\\x1b[2J" in shown and not {"\x1b", "\x07"} & set(shown)
