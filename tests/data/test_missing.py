import json
import re

import numpy as np
import pandas as pd
import pytest
from support import fixed_gp

import bestline
from bestline import cli

X = np.arange(1.0, 21)
TABLE = pd.DataFrame({"x": X, "y": 300 + 2 * X})


def coded(*codes, column="y"):
    table = TABLE.astype(object if isinstance(codes[0], str) else float)
    table.loc[range(3, 3 + len(codes)), column] = codes
    return table


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize(
    "codes", [(-999, -999), (-99.99,), (9999, 9999), (-999, 9999), (-888, -888, -777, -777), (-1, -1), (8888,)]
)
def test_a_far_code_is_refused_until_na_values_settles_it(codes, column):
    table = coded(*codes, column=column).eval("x = x + 5 * (x > 0) * (x < 99)")
    with pytest.raises(bestline.InputError, match=re.escape(f"na_values={sorted(set(codes))}")):
        bestline.least_squares(table, "y ~ x")
    found = bestline.least_squares(table, "y ~ x", na_values=codes)
    assert found.coefficients["x"] == pytest.approx(2) and [w.code for w in found.warnings] == ["rows-left-out"]
    measured = bestline.least_squares(table, "y ~ x", na_values=[])
    assert measured.coefficients["x"] == pytest.approx(np.polyfit(table.x, table.y, 1)[0]) and not measured.warnings


@pytest.mark.parametrize("code", [-999.25, 9.96921e36, -3.4028235e38])
def test_a_fill_value_is_a_code_among_values_of_either_sign(code):
    with pytest.raises(bestline.InputError, match="If that means missing"):
        bestline.least_squares({"x": [*(X - 10), code], "y": [*X, 3]}, "y ~ x")


def test_a_code_is_named_as_the_table_has_it():
    with pytest.raises(bestline.InputError, match="'y' has 99999"):
        bestline.least_squares(coded(99999, 99999), "sqrt(y) ~ x")


def test_a_few_zeros_among_large_values_are_a_code_and_many_are_a_result():
    with pytest.raises(bestline.InputError, match="'y' has 0 in 2"):
        bestline.least_squares(coded(0, 0), "y ~ x")
    assert len(bestline.least_squares(coded(*[0] * 7), "y ~ x").residuals) == 20


def test_a_near_code_is_refused_only_if_it_changes_the_answer():
    rng = np.random.default_rng(0)
    x = np.r_[rng.integers(1, 46, 100), 99, 99]
    (warning,) = bestline.least_squares({"x": x, "y": rng.normal(x)}, "y ~ x").warnings
    assert warning.code == "missing-value-code"
    with pytest.raises(bestline.InputError, match="'x' has 99"):
        bestline.least_squares({"x": x, "y": rng.normal(np.where(x < 99, x, 20))}, "y ~ x")
    wide = pd.DataFrame(rng.uniform(10, 40, (20, 11)), columns=[*"abcdefghijy"])
    wide.loc[0, "a"] = 99
    with pytest.raises(bestline.InputError, match="'a' has 99"):  # The rows are too few to tell.
        bestline.least_squares(wide, "y ~ " + " + ".join("abcdefghij"))


def test_a_far_standard_is_fitted_with_a_warning():
    (warning,) = bestline.least_squares(coded(500, 500, column="x"), "y ~ x").warnings
    assert warning.code == "missing-value-code"


def test_a_code_among_target_rows_is_refused():
    fit = fixed_gp(table := coded(-999, -999, column="x"), na_values=-999)
    with pytest.raises(bestline.InputError, match="target rows, 'x' has -999"):
        fit.project("y ~ x", table)


@pytest.mark.parametrize(
    "x",
    [
        [0, 1],
        [0, 1, 10, 100, 1000],
        10.0 ** np.arange(-4, 6),
        [0, *3.0 ** np.arange(9)],
        range(90, 100),
        range(-1, 12),
        [19, 29, 49, 99],
        [95, 96, 97, 99.9],
        [-7, *range(9)],
    ],
)
def test_ordinary_designs_have_no_codes(x):
    x = np.repeat(x, 3)
    assert not bestline.least_squares({"x": x, "y": np.arange(len(x))}, "y ~ x").warnings


def test_the_forms_of_na_values(tmp_path):
    coded("ND", "−999,0", "-999.00").to_csv(tmp_path / "t.csv", sep=";", index=False)
    assert len(bestline.least_squares(tmp_path / "t.csv", "y ~ x", na_values=["ND", -999]).residuals) == 17
    table = coded(7)
    for na_values, rows in [(7, 18), ("7", 18), ({"y": 7}, 19), ({"Y": [7, 8]}, 19), ([], 20)]:
        assert len(bestline.least_squares(table, "y ~ x", na_values=na_values).residuals) == rows
    assert table.notna().all(axis=None)
    for na_values, message in [({"z": 7}, "Unknown column 'z'"), ([[7]], "numbers or texts"), (True, "numbers or")]:
        with pytest.raises(bestline.InputError, match=message):
            bestline.least_squares(table, "y ~ x", na_values=na_values)


@pytest.mark.parametrize("flags", [["--na-values", "-999", "ND"], ["--na-values=-999,ND"]])
def test_the_flags(flags, tmp_path, capsys):
    table = coded("-999", "ND").assign(x=X + np.sin(X) / 100)
    (tmp_path / "t.csv").write_text("x,y\n5,5\n\n" + table.to_csv(index=False) + "#21,4\n\nResults\n1,1\n")
    fitting = ["--model", "weight-prior", "--method", "optimize", "--json", "--quiet"]
    assert cli.main(["fit", str(tmp_path / "t.csv"), "y ~ x", "--lines", "4:25", *flags, *fitting]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["rows"] == 18 and found["least_squares"]["x"]["mean"] == pytest.approx(2, rel=0.01)
    assert found["warning_codes"][:2] == ["rows-skipped", "rows-left-out"]


def test_the_flag_alone_says_that_nothing_is_missing(tmp_path, capsys):
    coded(-999, -999).to_csv(tmp_path / "t.csv", index=False)
    words = ["fit", str(tmp_path / "t.csv"), "y ~ x", "--model", "polynomial", "--method", "optimize", "--json"]
    assert cli.main(words) == 2 and "--na-values -999" in capsys.readouterr().err
    assert cli.main([*words, "--na-values"]) == 0 and json.loads(capsys.readouterr().out)["rows"] == 20
