"""Reading families, groups, times and input errors, in Python and from the command."""

import json

import numpy as np
import pandas as pd
import pytest
from kinds import fit_kind, table
from pandas.testing import assert_frame_equal

import bestline
from bestline import InputError, cli


def changed(column, value):
    data = table().astype({column: object})
    data.loc[7, column] = value
    return data.infer_objects()


@pytest.mark.parametrize(
    ("kind", "data", "options", "message"),
    [
        ("counts", changed("count", -1), {}, "-1 in row 7, but a count cannot be negative"),
        ("counts", changed("count", 2.5), {}, "2.5 in row 7, which is not a whole number"),
        ("counts", changed("hours", 0), {}, "exposure is 0 in row 7"),
        ("counts", table().eval("hours = hours * (index > 2)"), {}, "row 0, .* for 2 more: 1, 2"),
        ("counts", None, {"trials": "n"}, "exposure is for the count family"),
        ("counts", None, {"standard_errors": 1}, "standard_errors cannot be combined with the count"),
        ("counts", None, {"model": "gp"}, "gp model has one form .* exposure='hours'"),
        ("counts", None, {"family": "poisson"}, "family"),
        ("counts", None, {"exposure": np.ones(48)}, "column's name or one number"),
        ("proportions", changed("successes", 40), {}, "40 in row 7, which is more successes than"),
        ("proportions", changed("n", 0.5), {}, "trials is 0.5 in row 7"),
        ("proportions", None, {"trials": None, "family": "binomial"}, "Give trials"),
        ("proportions", None, {"inputs": ["x", "n"]}, "'n' describes the rows"),
        ("yes-no", table().assign(yes=0), {"family": "binomial"}, "constant"),
        ("yes-no", None, {"response": "unit"}, "two labels"),
        ("groups", table().assign(unit="a"), {}, "one group"),
        ("groups", table().assign(unit=range(48)), {}, "No two rows share"),
        ("groups", table().assign(y=lambda t: t["unit"].map(ord)), {}, "constant within each group"),
        ("groups", None, {"groups": ""}, "one column's name"),
        ("time", None, {"time": "y"}, "is the response"),
        ("groups", None, {"groups": "units"}, "unit"),
        ("groups", None, {"time": "unit"}, "both the groups and the time"),
        (
            "groups",
            table().assign(unit=[f"u{k}" for k in range(48)]),
            {"groups": None, "inputs": ["unit"]},
            "groups=",
        ),
        ("time", None, {"time": "unit"}, "numbers or dates"),
        ("groups-time", table().assign(day=lambda t: t["unit"].map(ord)), {}, "constant within each group"),
        ("input-errors", changed("x_se", -0.1), {}, "-0.1 in row 7"),
        ("input-errors", None, {"input_errors": {"x": 5}}, "as large as its whole spread"),
        ("input-errors", None, {"input_errors": {"z": 0.1}}, "Only the inputs"),
        ("input-errors", None, {"input_errors": 0.1}, "each input its standard error"),
        ("input-errors", None, {"groups": "unit"}, "cannot be combined with groups"),
        ("input-errors", None, {"family": "count"}, "cannot be combined with the count"),
        ("input-errors", None, {"inputs": ["unit"], "input_errors": {"unit": 1}}, "categorical"),
    ],
)
def test_refusals_name_the_cause(kind, data, options, message):
    with pytest.raises(InputError, match=message):
        fit_kind(kind, data, **options)


@pytest.mark.parametrize(
    "labels",
    [
        (False, True),
        ("no", "Yes"),
        ("FALSE", "TRUE"),
        ("alive", "dead"),
        ("control", "case"),
        ("not ill", "ill"),
        ("-", "+"),
    ],
)
def test_two_labels_are_binomial(labels):
    fit = fit_kind("yes-no", table().assign(yes=lambda t: np.array(labels)[t["yes"]]), method="optimize")
    assert_frame_equal(fit.predict(table()), fit_kind("yes-no", method="optimize").predict(table()))
    assert "binomial" in " ".join(fit.notes)
    assert isinstance(labels[0], bool) or f"{labels[1]!r} counts as 1" in " ".join(fit.notes)


def test_labels_as_they_are_typed_or_ordered():
    words = table().assign(yes=lambda t: np.array(["no", "yes"], object)[t["yes"]])
    words.loc[7, "yes"], words.loc[8, "yes"] = "NA", words.loc[8, "yes"].upper()
    ranked = table().drop(7).assign(yes=lambda t: pd.Categorical.from_codes(t["yes"], ["small", "big"], ordered=True))
    typed, ordered = (fit_kind("yes-no", data, method="optimize") for data in (words, ranked))
    assert_frame_equal(typed.predict(table()), ordered.predict(table()))
    assert "row 7" in typed.warnings[0] and "logit(E[yes == 'big'])" in repr(ordered.project("yes ~ x", link="logit"))


@pytest.mark.parametrize(
    "options",
    [{"model": "gp"}, {"family": "gaussian"}, {"standard_errors": 0.1}, {"model": bestline.Adaptive(0.5, 0.5)}],
)
def test_zeros_and_ones_stay_gaussian_where_other_arguments_need_that(options):
    assert fit_kind("yes-no", method="optimize", **options)._result.observations.structure.family == "gaussian"


@pytest.mark.slow
@pytest.mark.parametrize("column", ["unit", "day", "n"])
def test_an_empty_cell_in_a_describing_column_is_reported(column):
    fit = fit_kind("proportions-groups-time", changed(column, None), method="optimize")
    assert repr(column) in fit.warnings[0] and "row 7" in fit.warnings[0]
    whole = fit_kind("proportions-groups-time", table().drop(7), method="optimize")
    assert_frame_equal(fit.predict(table()), whole.predict(table()))


@pytest.mark.slow
def test_default_inputs_leave_out_the_describing_columns():
    def inputs(columns):
        return fit_kind("groups-time", table()[columns], inputs=None, method="optimize")._result.observations.names

    assert inputs(["x", "y", "unit", "day"]) == ["x"] and inputs(["y", "unit", "day"]) == ["day"]


def test_a_setting_of_the_default_model_keeps_zeros_and_ones_binomial():
    fit = fit_kind("yes-no", method="optimize", model=bestline.Adaptive(basis_size=100))
    chances = fit.predict({"x": [-6, 0, 6]})
    assert chances["lower"].min() > 0 and chances["upper"].max() <= 1


def test_groups_spelt_two_ways_are_merged_if_they_are_words():
    site = ["NORTH", "w1", *np.repeat(["North", "South", "East", "W1", "NA"], 4)]
    data = {"site": site, "x": np.arange(22) % 4, "y": np.random.default_rng(0).normal(size=22)}
    (warning,) = (fit := bestline.fit(data, response="y", groups="site", method="optimize")).warnings
    assert "'NA' is taken as one group's name" in repr(fit) and "these 6 of site" in " ".join(fit.notes)
    assert "'NORTH' as 'North'" in repr(fit)
    assert warning.code == "look-alike-categories" and "['W1', 'w1']" in warning


def test_few_groups_are_warned_of():
    fit = fit_kind("groups", table().assign(unit=np.arange(48) % 3), method="optimize")
    assert "few-groups" in [warning.code for warning in fit.warnings]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "kind", "baseline"),
    [
        (
            ["successes ~ x", "--trials", "n", "--groups", "unit", "--time", "day", "--link", "logit"],
            "proportions-groups-time",
            "cluster-robust",
        ),
        (
            ["count ~ x", "--family", "count", "--exposure", "hours", "--time", "day", "--link", "log"],
            "counts-time",
            "Newey-West",
        ),
        (["y ~ x", "--input-errors", "x=x_se", "--standard-errors", "0.1"], "input-errors", "HC3"),
    ],
)
def test_the_command_gives_pythons_answer(words, kind, baseline, tmp_path, capsys):
    table().to_csv(path := tmp_path / "table.csv", index=False)
    flags = ["--independent", "--method", "optimize", "--seed", "1", "--quiet", "--json"]
    assert cli.main(["fit", str(path), *words, *flags]) == 0
    found = json.loads(capsys.readouterr().out)
    expected = fit_kind(kind, method="optimize", chains=4, draws=1000).project(words[0], link=found["link"]).summary()
    assert (abs(pd.DataFrame(found["coefficients"]).T - expected).max(axis=1) < 0.05 * expected["sd"]).all()
    assert found["classical"]["errors"] == baseline and bool(found["ratios"]) == ("--link" in words)
