"""The commands for follow-up questions, and what the printout leaves to the notes."""

import json

import numpy as np
import pandas as pd
import pytest
from support import curve, small_fit

from bestline import cli
from bestline.basics.advice import as_flags, spelt

FAST = ["--chains", "2", "--draws", "300", "--seed", "1", "--quiet"]


@pytest.fixture
def run(capsys):
    def printed(*words, status=0):
        assert cli.main(list(map(str, words))) == status
        return capsys.readouterr()[bool(status)]

    return printed


@pytest.fixture
def subjects(tmp_path):
    rng = np.random.default_rng(0)
    subject, day = np.repeat(np.arange(18), 10), np.tile(np.arange(10), 18)
    y = rng.normal(rng.normal(250, 25, 18)[subject] + rng.normal(10, 6, 18)[subject] * day, 25)
    pd.DataFrame({"subject": subject, "day": day, "y": y}).to_csv(tmp_path / "subjects.csv", index=False)
    return tmp_path / "subjects.csv"


def test_the_printout_is_short_and_the_notes_are_for_the_asking(run, subjects):
    words = "fit", subjects, "y ~ day", "--groups", "subject", *FAST
    short, long = run(*words), run(*words, "--verbose")
    assert len(short.split()) <= 130 and "debiased" not in short and "debiased" in long
    assert "--over population" in long and "over=" not in long
    assert "--over population" in " ".join(json.loads(run(*words, "--json"))["notes"])


@pytest.mark.slow
def test_each_group_from_the_shell(run, subjects, tmp_path):
    words = "fit", subjects, "y ~ day", "--groups", "subject", "--by", "subject", "--variance-components"
    record = json.loads(run(*words, *FAST, "--json", "--derive", "day[3] - day[4]", "--out", tmp_path))
    assert len(record["coefficients"]) == 36 and 3 < record["variance_components"]["subject: day"]["median"] < 10
    one = json.loads(run("project", tmp_path / "fit.nc", "y ~ day", "--over", "subject=3", "--json"))["coefficients"]
    assert abs(one["day"]["mean"] - record["coefficients"]["day[3]"]["mean"]) < 0.3 * one["day"]["sd"]
    (tmp_path / "new.csv").write_text("subject,day\n3,9\n4,9\n5,\n")
    f = json.loads(run("predict", tmp_path / "fit.nc", "--rows", tmp_path / "new.csv", "--json"))["f"]
    assert f[0]["mean"] != f[1]["mean"] and f[2]["mean"] is None


@pytest.mark.slow
def test_the_best_setting_and_a_reading_from_the_shell(run, tmp_path):
    curve(40, f=lambda x: -((x - 0.5) ** 2)).to_csv(path := tmp_path / "runs.csv", index=False)
    record = json.loads(run("optimum", path, "y ~ x", "--suggest", 2, *FAST, "--json", "--out", tmp_path))
    assert record["optimum"][0]["median"] == pytest.approx(0.5, abs=0.15) and len(record["suggestions"]) == 2
    assert "The best setting" in (tmp_path / "report.html").read_text()
    assert "[at-edge]" in run("optimum", path, "y ~ x", "--goal", "minimum", *FAST)
    by_line = json.loads(run("invert", path, "y ~ x", "--readings=-1", "--through-formula", *FAST, "--json"))
    line = np.polyfit(*pd.read_csv(path).to_numpy().T, 1)
    assert np.polyval(line, by_line["inverted"][0]["estimate"]) == pytest.approx(-1, abs=0.01)


def test_an_error_advises_a_flag(run, subjects):
    assert "--groups or --time" in run("fit", subjects, "y ~ day", "--independent", "--variance-components", status=2)
    assert "--over treated is for a contrast" in run(
        "fit", subjects, "y ~ day", "--over", "treated", "--quiet", status=2
    )


def test_advice_is_respelt_only_for_the_command():
    advice = "Give lines=(1, 8), cycles=False or groups='ward 2', and look at the groups."
    with as_flags({"lines", "cycles", "groups"}):
        assert spelt(advice) == "Give --lines 1:8, --no-cycles or --groups 'ward 2', and look at the groups."
    assert spelt(advice) == advice


def test_each_number_of_a_moved_equation_is_in_the_table():
    year = np.arange(1871, 1971)
    line = small_fit({"year": year, "y": np.random.default_rng(0).normal(900 - 3 * (year - 1920), 100)}, "straight")
    lines = repr(line.project("y ~ year")).splitlines()
    (row,) = (each for each in lines if each.startswith("Intercept at year = 1920"))
    assert float(row.split()[5]) == pytest.approx(float(lines[0].split()[2]), abs=1)


def test_a_readings_warning_is_printed_whole(fitted):
    table = fitted("adaptive").invert([100])
    assert table["warning"][0] in repr(table) and "..." not in repr(table)


def test_a_formula_is_drawn_through_f_whatever_the_other_inputs():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 200))
    fit = small_fit({"a": a, "b": b, "y": rng.normal(a + 3 * b**2, 0.1)}, "adaptive", method="optimize")
    f, formula = (each.get_ydata() for each in fit.project("y ~ a").plot().axes[0].lines[:2])
    # At the typical b, f lies 3 below the line.
    assert abs(np.mean(f - formula)) < 0.7
