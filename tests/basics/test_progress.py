import re
import time

import pytest
from support import curve, small_fit

import bestline
from bestline.api import commands
from bestline.basics.progress import counted, step, working
from bestline.cli import main
from bestline.projection import derivative


@pytest.fixture(autouse=True)
def quick_clock(monkeypatch):
    monkeypatch.setattr("bestline.basics.progress._TICK", 0.05)


def test_the_clock_goes_by_the_innermost_step(capsys):
    with working("Preparing", True):
        with step("Compiling"):
            time.sleep(0.4)
        with working("Choosing", False):
            time.sleep(0.4)
        time.sleep(0.4)
    shown = capsys.readouterr().err
    assert 0 < shown.index("Compiling") < shown.index("Choosing") < shown.index("Preparing")


def test_the_time_left_is_that_of_the_outermost_count(capsys):
    with working("Predicting", True):
        for part in counted(range(300)):
            for _ in counted(range(2)):
                time.sleep(0.1)
            if part == 2:
                break
        time.sleep(0.3)
    lines = [line.strip() for line in capsys.readouterr().err.split("\r") if line.strip()]
    left = [60 * int(m) + int(s) for m, s in re.findall(r"Predicting, about (\d+):(\d+) left", " ".join(lines))]
    assert left and all(55 < seconds < 200 for seconds in left) and lines[-1].endswith("Predicting")


def slowed(monkeypatch, owner, name):
    work = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **named: time.sleep(0.3) or work(*args, **named))


@pytest.mark.parametrize("progress", [False, True])
def test_a_slow_question_shows_its_name_if_the_fit_shows_progress(progress, monkeypatch, capsys, tmp_path):
    (fit := small_fit(curve(), method="optimize", progress=progress)).save(tmp_path / "fit.nc")
    slowed(monkeypatch, derivative, "converged_rule")
    for each in (fit, bestline.load(tmp_path / "fit.nc", progress=progress)):
        line = each.project("y ~ x")
        capsys.readouterr()
        line.average_derivative()
        shown = capsys.readouterr().err
        assert "Averaging the derivatives" in shown if progress else not shown


@pytest.mark.parametrize("quiet", [False, True])
def test_a_command_on_a_saved_fit_shows_progress_unless_quiet(quiet, monkeypatch, capsys, tmp_path):
    small_fit(curve(), method="optimize").save(tmp_path / "fit.nc")
    slowed(monkeypatch, commands, "project")
    assert main(["project", str(tmp_path / "fit.nc"), "y ~ x", *["--quiet"] * quiet]) == 0
    shown = capsys.readouterr().err
    assert not shown if quiet else "Projecting" in shown
